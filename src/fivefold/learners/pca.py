"""Principal component analysis."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import linalg, sparse
from sklearn.utils import check_array
from sklearn.utils.sparsefuncs import mean_variance_axis
from sklearn.utils.validation import check_is_fitted

from fivefold.arrays import Array, Matrix
from fivefold.budget import check_deadline
from fivefold.errors import InputError, check_count, check_share
from fivefold.features.base import (
    FLOAT_DTYPES,
    Transformer,
    reraise_as_input_error,
    to_dense,
    validate_fit_input,
    validate_predict_input,
)
from fivefold.kernels.threads import block_slices

_MAX_EXACT_SVD_COST = 2e10  # in rows × columns × min(rows, columns)
_OVERSAMPLED_DIRECTIONS = 20
_POWER_ITERATIONS = 7
_CELLS_PER_BLOCK = 2**20
_MAX_DENSIFIED_CELLS = 2**28


class PCA(Transformer):
    """Projects rows onto the directions of greatest variance: (x − mean_) @ components_.T.

    `n_components` is a count, a share of the variance to keep, or None for all. The decomposition
    is exact, except that a few components of a large table are found by randomised SVD (Halko,
    Martinsson and Tropp, 2011). Each component's largest entry is positive.
    """

    def __init__(self, n_components: float | None = None, random_state: Any = 0) -> None:
        self.n_components = n_components
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        X = validate_fit_input(self, X)
        count, freedom = self._max_component_count(*X.shape), max(X.shape[0] - 1, 1)
        mean, total = _mean_and_sum_of_squares(X)
        work = np.prod(X.shape, dtype=float) * min(X.shape)
        if work > _MAX_EXACT_SVD_COST and count + _OVERSAMPLED_DIRECTIONS < min(X.shape) / 5:
            rng = np.random.default_rng(self.random_state)
            values, directions = _randomised_svd(X, mean.astype(X.dtype), count, rng)
        else:
            values, directions = _exact_svd(X, mean)
        shares = values**2 / (total or 1)
        if not isinstance(self.n_components, Integral | None):
            count = min(
                count, int(np.searchsorted(shares.cumsum(), self.n_components, "right")) + 1
            )

        directions = directions[:count]
        signs = np.sign(directions[np.arange(count), np.abs(directions).argmax(axis=1)])
        self.n_components_, self.mean_ = count, mean.astype(X.dtype)
        self.components_ = (directions * signs[:, None]).astype(X.dtype, order="C")
        self.singular_values_, self.explained_variance_ratio_ = values[:count], shares[:count]
        self.explained_variance_ = values[:count] ** 2 / freedom
        return self

    def transform(self, X: Any) -> Array:
        X = validate_predict_input(self, X)
        if sparse.issparse(X):
            Z = X @ self.components_.T - self.components_ @ self.mean_
        else:
            Z = (X - self.mean_) @ self.components_.T
        return Z.astype(X.dtype, copy=False)

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def inverse_transform(self, Z: Any) -> Array:
        """Reconstructs rows from their principal-component coordinates."""
        check_is_fitted(self)
        with reraise_as_input_error():
            Z = check_array(Z, dtype=FLOAT_DTYPES, ensure_min_samples=0)
        if Z.shape[1] != self.n_components_:
            raise InputError(f"Give {self.n_components_} coordinates per row, not {Z.shape[1]}.")
        return Z @ self.components_ + self.mean_

    def _max_component_count(self, rows: int, columns: int) -> int:
        if not isinstance(self.n_components, Integral):
            if self.n_components is not None:
                check_share("n_components, unless it is a count,", self.n_components)
            return min(rows, columns)
        check_count("n_components", self.n_components, 1)
        if int(self.n_components) > min(rows, columns):
            raise InputError(
                f"A table with n_samples={rows} and n_features={columns} has no more than "
                f"{min(rows, columns)} components. Ask for fewer than {self.n_components}."
            )
        return int(self.n_components)


def _row_block_slices(X: Matrix) -> list[slice]:
    return block_slices(X.shape[0], max(256, _CELLS_PER_BLOCK // X.shape[1]))


def _mean_and_sum_of_squares(X: Matrix) -> tuple[Array, float]:
    """Returns the column means, and the total sum of squares Σ |x − mean|²."""
    if sparse.issparse(X):
        mean, variance = mean_variance_axis(X.astype(float), axis=0)
        return mean, X.shape[0] * variance.sum()
    mean = X.mean(axis=0, dtype=float)
    return mean, sum(np.square(X[part] - mean).sum() for part in _row_block_slices(X))


def _exact_svd(X: Matrix, mean: Array) -> tuple[Array, Array]:
    """Returns the singular values of X − mean, largest first, and the right singular vectors as
    rows."""
    rows, columns = X.shape
    if sparse.issparse(X) and min(rows, 10 * columns) * columns > _MAX_DENSIFIED_CELLS:
        raise InputError("This sparse matrix is too large for so many components. Ask for fewer.")
    if rows < 10 * columns:
        return linalg.svd(to_dense(X) - mean, full_matrices=False, overwrite_a=True)[1:]
    # For a tall table, decomposing the scatter matrix is far quicker and needs no copy of X.
    centred = (to_dense(X[part]) - mean for part in _row_block_slices(X))
    squares, vectors = np.linalg.eigh(sum(part.T @ part for part in centred))
    return np.sqrt(squares.clip(0))[::-1], vectors.T[::-1]


def _randomised_svd(
    X: Matrix, mean: Array, count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Approximates the leading `count` singular values and right singular vectors of X − mean, by
    power iteration on a few more than `count` directions."""
    if not sparse.issparse(X):  # a sparse matrix is centred only within each product
        X, mean = X - mean, np.zeros_like(mean)
    V = rng.standard_normal((X.shape[1], count + _OVERSAMPLED_DIRECTIONS), X.dtype)
    for _ in range(_POWER_ITERATIONS):
        check_deadline()
        U = linalg.qr(X @ V - mean @ V, mode="economic")[0]
        V = X.T @ U - np.outer(mean, U.sum(axis=0))
        V /= np.abs(V).max() or 1
    return linalg.svd(U.T @ X - np.outer(U.sum(axis=0), mean), full_matrices=False)[1:]
