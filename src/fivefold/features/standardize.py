"""Standardisation of columns to z-scores."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils.sparsefuncs import mean_variance_axis

from fivefold.arrays import Array, Matrix
from fivefold.features.base import (
    Transformer,
    to_dense,
    validate_fit_input,
    validate_predict_input,
    validate_sample_weight,
)
from fivefold.kernels.threads import block_slices, parallel_map

_CELLS_PER_BLOCK = 2**16
# A standard deviation this small, relative to the mean, is only rounding error.
_MIN_RELATIVE_STD = 8 * np.finfo(float).eps


class Standardize(OneToOneFeatureMixin, Transformer):
    """Computes z = (x − mean_) / scale_, from each column's weighted mean and standard deviation.

    The population standard deviation is used, and a weight acts like repeating the row. A constant
    column has scale 1. After fitting on a sparse matrix, `mean_` is zero, so zeros stay zeros.
    """

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        X = validate_fit_input(self, X)
        weights = validate_sample_weight(sample_weight, X.shape[0])
        if sparse.issparse(X):
            mean, variance = mean_variance_axis(X.astype(float), axis=0, weights=weights)
        else:
            mean, variance = _mean_and_variance(X, np.ones(len(X)) if weights is None else weights)
        self.mean_ = np.zeros_like(mean) if sparse.issparse(X) else mean
        self.scale_ = safe_standard_deviations(mean, variance)
        return self

    def transform(self, X: Any) -> Matrix:
        X = validate_predict_input(self, X)
        if sparse.issparse(X) and not self.mean_.any():
            Z = X.copy()
            Z.data /= self.scale_[Z.indices]
            return Z
        Z = np.subtract(to_dense(X), self.mean_, out=np.empty(X.shape, X.dtype))
        Z /= self.scale_
        return Z


def safe_standard_deviations(mean: Array, variance: Array) -> Array:
    """Returns standard deviations, with 1 for a column that varies only by rounding error."""
    spread = np.sqrt(np.maximum(variance, 0))
    return np.where(spread > _MIN_RELATIVE_STD * np.abs(mean), spread, 1.0)


def _mean_and_variance(X: Array, weights: Array) -> tuple[Array, Array]:
    """Returns each column's mean and variance, in float64, in two passes and with no copy of X."""
    parts = block_slices(len(X), max(16, _CELLS_PER_BLOCK // X.shape[1]))

    def moment(about: Array, power: int) -> Array:
        sums = parallel_map(lambda part: weights[part] @ (X[part] - about) ** power, parts)
        return np.sum(sums, axis=0) / weights.sum()

    origin = X[weights.argmax()].astype(float)  # so a constant column gives exactly zero
    mean = origin + moment(origin, 1)
    return mean, moment(mean, 2)
