"""The design matrix Z = [X − mean, 1], with the products that the iterative solvers need."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from fivefold.arrays import Array, Matrix, take
from fivefold.budget import check_deadline
from fivefold.kernels.sparse_rows import (
    add_half_gram,
    csr_matvec,
    csr_transposed_matvec,
    fill_csr_minus_typical_row,
)
from fivefold.kernels.threads import block_slices, parallel_map
from fivefold.objective.linear import LinearProblem
from fivefold.optimizers.linear.moments import cache_sized_row_slices, sampled_column_medians

_ROWS_PER_TASK = 10_000
_MEAN_SAMPLE_CELLS = 100_000
# The largest share of nonzero cells at which sparse form is faster, by the bytes in a cell.
_MAX_SPARSE_DENSITY_BY_ITEMSIZE = {4: 0.25, 8: 0.45}


def _approximate_column_means(problem: LinearProblem) -> Array:
    """Estimates the column means from a sample of rows. A constant column's mean is exact."""
    X, rows = problem.X, np.flatnonzero(problem.row_weights)
    typical = sampled_column_medians(X, rows).astype(float)
    some = rows[:: 1 + len(rows) // max(32, _MEAN_SAMPLE_CELLS // X.shape[1])]
    return (
        typical + problem.row_weights[some] @ (X[some] - typical) / problem.row_weights[some].sum()
    )


@dataclass(frozen=True, eq=False)
class DesignMatrix:
    """The centred columns of X, followed by a column of ones for the bias.

    Centring keeps the bias from being nearly collinear with a column. A sparse X is not centred, so
    it stays sparse.
    """

    X: Matrix
    column_offsets: Array  # the row that has been subtracted from X
    bias_column_value: float  # the value in the last column: 1, or 0 if there is no bias

    @classmethod
    def from_problem(cls, problem: LinearProblem, dtype: Any = np.float64) -> "DesignMatrix":
        X, mean = problem.X, np.zeros(problem.X.shape[1])
        if sparse.issparse(X):
            return cls(sparse.csr_array(X), mean, float(problem.has_bias))
        if not problem.has_bias:
            return cls(np.ascontiguousarray(X, dtype), mean, 0.0)
        mean = _approximate_column_means(problem)
        centred = np.empty(X.shape, dtype)
        parallel_map(
            lambda cut: np.subtract(X[cut], mean, out=centred[cut], casting="same_kind"),
            block_slices(len(X), _ROWS_PER_TASK),
        )
        return cls(centred, mean, 1.0)

    @classmethod
    def try_sparse(cls, problem: LinearProblem) -> "DesignMatrix | None":
        """Returns Z in sparse float64 form, or None if too many cells differ from the median row.

        Subtracting the median row makes one-hot columns sparse again, even after z-scoring has made
        their zeros nonzero.
        """
        X, one = problem.X, float(problem.has_bias)
        if sparse.issparse(X):
            return cls(sparse.csr_array(X, dtype=float), np.zeros(X.shape[1]), one)
        typical = one * sampled_column_medians(X, np.flatnonzero(problem.row_weights)).astype(float)
        density = np.mean(X[:: 1 + len(X) // 500] != typical)
        capacity = int((1.2 * density + 0.01) * X.size) + X.shape[1]
        if density > _MAX_SPARSE_DENSITY_BY_ITEMSIZE[X.itemsize] or capacity >= 2**31:
            return None
        starts, columns = np.zeros(len(X) + 1, np.int32), np.empty(capacity, np.int32)
        values = np.empty(capacity)
        if not fill_csr_minus_typical_row(
            np.ascontiguousarray(X), typical, starts, columns, values
        ):
            return None
        return cls(sparse.csr_array((values, columns, starts), X.shape), typical, one)

    def select_columns(self, columns: Array) -> "DesignMatrix":
        """Returns the design matrix of the given columns of X, with the bias column."""
        X = self.X[:, columns] if sparse.issparse(self.X) else self.X.take(columns, axis=1)
        return replace(self, X=X, column_offsets=self.column_offsets[columns])

    def to_uncentred_theta(self, theta: Array) -> Array:
        """Converts θ for the centred columns to the θ that gives the same scores from raw X."""
        return np.vstack([theta[:-1], theta[-1] - self.column_offsets @ theta[:-1]])

    def to_centred_theta(self, theta: Array) -> Array:
        """Converts θ for raw X to the θ that gives the same scores from the centred columns."""
        return np.vstack([theta[:-1], theta[-1] + self.column_offsets @ theta[:-1]])

    def times(self, theta: Array) -> Array:
        """Returns the scores Z θ, [rows, outputs]."""
        if self._csr_arrays and theta.shape[1] == 1:
            scores, w = np.empty(self.X.shape[0]), np.ascontiguousarray(theta[:, 0], float)
            csr_matvec(*self._csr_arrays, w, self.bias_column_value * w[-1], scores)
            return scores[:, None]
        return (
            self.X @ theta[:-1].astype(self.X.dtype, copy=False)
            + self.bias_column_value * theta[-1]
        )

    def transposed_times(self, R: Array) -> Array:
        """Returns Zᵀ R, [columns + 1, outputs]."""
        if self._csr_arrays and R.shape[1] == 1:
            products = np.zeros(self.X.shape[1] + 1)
            csr_transposed_matvec(*self._csr_arrays, np.ascontiguousarray(R[:, 0], float), products)
            products[-1] *= self.bias_column_value
            return products[:, None]
        products = self._transposed @ R.astype(self.X.dtype, copy=False)
        return np.concatenate([products, self.bias_column_value * R.sum(axis=0, keepdims=True)])

    @cached_property
    def _csr_arrays(self) -> tuple[Array, Array, Array] | None:
        """X's CSR arrays, if X suits the compiled products, which are quicker than SciPy's."""
        X = self.X
        suits = sparse.issparse(X) and X.format == "csr" and X.dtype == float
        return (X.indptr, X.indices, X.data) if suits else None

    @cached_property
    def _transposed(self) -> Matrix:
        return self.X.T  # cached: transposing a sparse matrix costs more than a small product

    @cached_property
    def _squared_transposed(self) -> Matrix:
        X = self.X
        return sparse.csr_array((X.data**2, X.indices, X.indptr), X.shape).T

    def weighted_gram_diagonal(self, weights: Array) -> Array:
        """Returns the diagonal of the weighted Gram matrix Zᵀ diag(weights) Z."""
        if sparse.issparse(self.X):
            sums = self._squared_transposed @ weights.astype(self.X.dtype)
        else:
            sums = np.einsum("ij,ij,i->j", self.X, self.X, weights)
        return np.append(sums, self.bias_column_value * weights.sum())

    def weighted_gram(self, weights: Array) -> Array:
        """Returns the weighted Gram matrix Zᵀ diag(weights) Z. No weight may be negative."""
        size = self.X.shape[1] + 1
        if sparse.issparse(self.X):
            half, X = np.zeros((size, size)), self.X
            add_half_gram(X.indptr, X.indices, X.data.astype(float, copy=False), weights, half)
            half[-1] = self.bias_column_value * self.transposed_times(weights[:, None])[:, 0]
            half[-1, -1] /= 2
            return half + half.T
        roots = np.sqrt(weights)[:, None]

        def piece(rows: slice) -> Array:
            X, root, total = self.X[rows], roots[rows].astype(self.X.dtype), np.zeros((size, size))
            for cut in cache_sized_row_slices(*X.shape):
                check_deadline()
                Z = np.empty((len(X[cut]), size), X.dtype)
                np.multiply(X[cut], root[cut], out=Z[:, :-1])
                Z[:, -1:] = self.bias_column_value * root[cut]
                total += Z.T @ Z
            return total

        first, *others = parallel_map(
            piece, block_slices(len(roots), max(_ROWS_PER_TASK, 16 * size))
        )
        return sum(others, first)


class LazilyCentredDesignMatrix(DesignMatrix):
    """A design matrix that avoids copying a dense X, for solvers that use working sets.

    X is stored uncentred, and products correct for the mean. Only selected columns are copied and
    centred.
    """

    @classmethod
    def from_problem(cls, problem: LinearProblem, dtype: Any = np.float64) -> DesignMatrix:
        if sparse.issparse(problem.X) or not problem.has_bias:
            return DesignMatrix.from_problem(problem, dtype)
        return cls(problem.X, _approximate_column_means(problem), 1.0)

    def select_columns(self, columns: Array) -> DesignMatrix:
        X = take(self.X, columns, axis=1).astype(float, copy=False)
        X -= self.column_offsets[columns]
        return DesignMatrix(X, self.column_offsets[columns], self.bias_column_value)

    def times(self, theta: Array) -> Array:
        return super().times(self.to_uncentred_theta(theta))

    def transposed_times(self, R: Array) -> Array:
        sums = R.sum(axis=0, keepdims=True)
        products = super().transposed_times(R)
        products[:-1] -= self.column_offsets[:, None] * sums
        return products
