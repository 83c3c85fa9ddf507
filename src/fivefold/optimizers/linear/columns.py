"""The design matrix Z = [X − mean, 1], with the products that the iterative solvers need."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from fivefold.arrays import Array, Matrix
from fivefold.budget import check_deadline
from fivefold.kernels.sparse_rows import departures, half_gram, times, transposed_times
from fivefold.kernels.threads import blocks, parallel_map
from fivefold.objective.linear import LinearProblem
from fivefold.optimizers.linear.moments import chunks, typical_row

_PIECE_ROWS = 10_000
_CENTRING_CELLS = 100_000
# The largest share of nonzero cells at which sparse form is faster, by the bytes in a cell.
_SPARSE_SHARES = {4: 0.25, 8: 0.45}


def _centre(problem: LinearProblem) -> Array:
    """Estimates the column means from a sample of rows. A constant column's mean is exact."""
    X, rows = problem.X, np.flatnonzero(problem.weights)
    typical = typical_row(X, rows).astype(float)
    some = rows[:: 1 + len(rows) // max(32, _CENTRING_CELLS // X.shape[1])]
    return typical + problem.weights[some] @ (X[some] - typical) / problem.weights[some].sum()


@dataclass(frozen=True, eq=False)
class Columns:
    """The centred columns of X, followed by a column of ones for the bias.

    Centring keeps the bias from being nearly collinear with a column. A sparse X is not centred, so
    it stays sparse.
    """

    X: Matrix
    mean: Array  # the row that has been subtracted from X
    one: float  # the value in the last column: 1, or 0 if there is no bias

    @classmethod
    def of(cls, problem: LinearProblem, dtype: Any = np.float64) -> "Columns":
        X, mean = problem.X, np.zeros(problem.X.shape[1])
        if sparse.issparse(X):
            return cls(sparse.csr_array(X), mean, float(problem.bias))
        if not problem.bias:
            return cls(np.ascontiguousarray(X, dtype), mean, 0.0)
        mean = _centre(problem)
        centred = np.empty(X.shape, dtype)
        parallel_map(
            lambda cut: np.subtract(X[cut], mean, out=centred[cut], casting="same_kind"),
            blocks(len(X), _PIECE_ROWS),
        )
        return cls(centred, mean, 1.0)

    @classmethod
    def compact(cls, problem: LinearProblem) -> "Columns | None":
        """Returns Z in sparse float64 form, or None if too many cells differ from the median row.

        Subtracting the median row makes one-hot columns sparse again, even after z-scoring has made
        their zeros nonzero.
        """
        X, one = problem.X, float(problem.bias)
        if sparse.issparse(X):
            return cls(sparse.csr_array(X, dtype=float), np.zeros(X.shape[1]), one)
        typical = one * typical_row(X, np.flatnonzero(problem.weights)).astype(float)
        share = np.mean(X[:: 1 + len(X) // 500] != typical)
        room = int((1.2 * share + 0.01) * X.size) + X.shape[1]
        if share > _SPARSE_SHARES[X.itemsize] or room >= 2**31:
            return None
        starts, columns = np.zeros(len(X) + 1, np.int32), np.empty(room, np.int32)
        values = np.empty(room)
        if not departures(np.ascontiguousarray(X), typical, starts, columns, values):
            return None
        return cls(sparse.csr_array((values, columns, starts), X.shape), typical, one)

    def only(self, columns: Array) -> "Columns":
        """Returns the design matrix of the given columns of X, with the bias column."""
        X = self.X[:, columns] if sparse.issparse(self.X) else self.X.take(columns, axis=1)
        return replace(self, X=X, mean=self.mean[columns])

    def uncentred(self, theta: Array) -> Array:
        """Converts θ for the centred columns to the θ that gives the same scores from raw X."""
        return np.vstack([theta[:-1], theta[-1] - self.mean @ theta[:-1]])

    def centred(self, theta: Array) -> Array:
        """Converts θ for raw X to the θ that gives the same scores from the centred columns."""
        return np.vstack([theta[:-1], theta[-1] + self.mean @ theta[:-1]])

    def times(self, theta: Array) -> Array:
        """Returns the scores Z θ, [rows, outputs]."""
        if self._csr and theta.shape[1] == 1:
            scores, w = np.empty(self.X.shape[0]), np.ascontiguousarray(theta[:, 0], float)
            times(*self._csr, w, self.one * w[-1], scores)
            return scores[:, None]
        return self.X @ theta[:-1].astype(self.X.dtype, copy=False) + self.one * theta[-1]

    def transposed_times(self, R: Array) -> Array:
        """Returns Zᵀ R, [columns + 1, outputs]."""
        if self._csr and R.shape[1] == 1:
            products = np.zeros(self.X.shape[1] + 1)
            transposed_times(*self._csr, np.ascontiguousarray(R[:, 0], float), products)
            products[-1] *= self.one
            return products[:, None]
        products = self._transposed @ R.astype(self.X.dtype, copy=False)
        return np.concatenate([products, self.one * R.sum(axis=0, keepdims=True)])

    @cached_property
    def _csr(self) -> tuple[Array, Array, Array] | None:
        """X's CSR arrays, if X suits the compiled products, which are quicker than SciPy's."""
        X = self.X
        suits = sparse.issparse(X) and X.format == "csr" and X.dtype == float
        return (X.indptr, X.indices, X.data) if suits else None

    @cached_property
    def _transposed(self) -> Matrix:
        return self.X.T  # cached: transposing a sparse matrix costs more than a small product

    @cached_property
    def _squares(self) -> Matrix:
        X = self.X
        return sparse.csr_array((X.data**2, X.indices, X.indptr), X.shape).T

    def diagonal(self, weights: Array) -> Array:
        """Returns the diagonal of the weighted Gram matrix Zᵀ diag(weights) Z."""
        if sparse.issparse(self.X):
            sums = self._squares @ weights.astype(self.X.dtype)
        else:
            sums = np.einsum("ij,ij,i->j", self.X, self.X, weights)
        return np.append(sums, self.one * weights.sum())

    def gram(self, weights: Array) -> Array:
        """Returns the weighted Gram matrix Zᵀ diag(weights) Z. No weight may be negative."""
        size = self.X.shape[1] + 1
        if sparse.issparse(self.X):
            half, X = np.zeros((size, size)), self.X
            half_gram(X.indptr, X.indices, X.data.astype(float, copy=False), weights, half)
            half[-1] = self.one * self.transposed_times(weights[:, None])[:, 0]
            half[-1, -1] /= 2
            return half + half.T
        roots = np.sqrt(weights)[:, None]

        def piece(rows: slice) -> Array:
            X, root, total = self.X[rows], roots[rows].astype(self.X.dtype), np.zeros((size, size))
            for cut in chunks(*X.shape):
                check_deadline()
                Z = np.empty((len(X[cut]), size), X.dtype)
                np.multiply(X[cut], root[cut], out=Z[:, :-1])
                Z[:, -1:] = self.one * root[cut]
                total += Z.T @ Z
            return total

        first, *others = parallel_map(piece, blocks(len(roots), max(_PIECE_ROWS, 16 * size)))
        return sum(others, first)


class UncopiedColumns(Columns):
    """A design matrix that avoids copying a dense X, for solvers that use working sets.

    X is stored uncentred, and products correct for the mean. Only selected columns are copied and
    centred.
    """

    @classmethod
    def of(cls, problem: LinearProblem, dtype: Any = np.float64) -> Columns:
        if sparse.issparse(problem.X) or not problem.bias:
            return Columns.of(problem, dtype)
        return cls(problem.X, _centre(problem), 1.0)

    def only(self, columns: Array) -> Columns:
        # `take` is faster, but would first copy the whole of an array that is not C-contiguous.
        X = self.X.take(columns, axis=1) if self.X.flags.c_contiguous else self.X[:, columns]
        X = X.astype(float, copy=False)
        X -= self.mean[columns]
        return Columns(X, self.mean[columns], self.one)

    def times(self, theta: Array) -> Array:
        return super().times(self.uncentred(theta))

    def transposed_times(self, R: Array) -> Array:
        sums = R.sum(axis=0, keepdims=True)
        products = super().transposed_times(R)
        products[:-1] -= self.mean[:, None] * sums
        return products
