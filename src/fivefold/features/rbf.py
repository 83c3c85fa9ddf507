"""Radial basis functions."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.spatial.distance import pdist

from fivefold.arrays import Array, Matrix
from fivefold.errors import check_count
from fivefold.features.base import Transformer, to_dense, validate_fit_input, validate_predict_input
from fivefold.kernels import kmeans
from fivefold.kernels.threads import block_slices
from fivefold.objective.setting_checks import check_positive
from fivefold.runtime.basis import RadialBasis

_MAX_KMEANS_SAMPLE_CELLS = 2**24  # k-means runs on a sample of any larger table
_KMEANS_ITERATIONS = 20


class RBF(Transformer):
    """Gaussian radial basis features, one for each centre c: exp(−|x − c|² / (2 width²)).

    `centres_` are found by k-means, or with `refine=False` are random training rows, which is far
    cheaper. There are never more centres than distinct rows. By default, `width_` is `scale` times
    half the median distance between rows in a sample of the training rows.
    """

    def __init__(
        self,
        centres: int = 100,
        width: float | None = None,
        scale: float = 1.0,
        refine: bool = True,
        random_state: Any = 0,
    ) -> None:
        self.centres = centres
        self.width = width
        self.scale = scale
        self.refine = refine
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        check_count("centres", self.centres, 1)
        check_positive("scale", self.scale)
        if self.width is not None:
            check_positive("width", self.width)
        X, rng = validate_fit_input(self, X), np.random.default_rng(self.random_state)
        order = rng.permutation(X.shape[0])
        self.centres_ = _first_distinct_rows(X, order, self.centres)
        if self.refine and len(self.centres_) == self.centres:
            sample = to_dense(
                X[order[: max(2 * self.centres, _MAX_KMEANS_SAMPLE_CELLS // X.shape[1])]]
            )
            self.centres_ = _cluster_centres(sample, self.centres, rng)
        self.width_ = float(self.width or self.scale * _median_distance(X, order) / 2)
        self._cached_radial_basis = RadialBasis(self.centres_, self.width_)
        return self

    @property
    def runtime(self) -> RadialBasis:
        return self._cached_radial_basis

    @cached_property
    def _cached_radial_basis(self) -> RadialBasis:
        """The fitted basis, which is not saved and so is rebuilt after loading."""
        return RadialBasis(self.centres_, self.width_)

    @property
    def _n_features_out(self) -> int:
        return len(self.centres_)

    def transform(self, X: Any) -> Array:
        X = validate_predict_input(self, X)
        return self.runtime(X)


def _first_distinct_rows(X: Matrix, order: Array, count: int) -> Array:
    """Returns the first `count` distinct rows in `order`, or all of them if there are fewer."""
    found: dict[bytes, Array] = {}
    for part in block_slices(len(order), max(count, 256)):
        for row in to_dense(X[order[part]]) + 0.0:  # adding zero makes −0.0 the same as 0.0
            found[row.tobytes()] = row
        if len(found) >= count:
            break
    return np.array(list(found.values())[:count])


def _cluster_centres(X: Array, count: int, rng: np.random.Generator) -> Array:
    mean, weights = X.mean(axis=0), np.ones(len(X))
    X = np.subtract(X, mean, order="C")
    start = kmeans.kmeans_plus_plus(X, weights, count, rng)
    return kmeans.lloyd(X, weights, start, _KMEANS_ITERATIONS, tolerance=0.0).centres + mean


def _median_distance(X: Matrix, order: Array) -> float:
    """Returns the median distance between the first few hundred rows in `order`.

    If most of the distances are zero, the median is taken over the non-zero ones.
    """
    count = int(np.clip(np.sqrt(2e7 / X.shape[1]), 100, 600))
    distances = pdist(to_dense(X[order[:count]]))
    if not distances.any():
        return 2.0
    return float(np.median(distances) or np.median(distances[distances > 0]))
