"""The matrix Z = [X − mean, 1], through the products that iterative solvers ask of it."""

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

_PIECE_ROWS, _CENTRING_CELLS = 10_000, 100_000
_SPARSE_SHARES = {4: 0.25, 8: 0.45}  # of cells of so many bytes; with more, dense is as quick


def _centre(problem: LinearProblem) -> Array:
    """A point near the mean of the rows, which is exactly a constant column's value."""
    X, rows = problem.X, np.flatnonzero(problem.weights)
    typical = typical_row(X, rows).astype(float)
    some = rows[:: 1 + len(rows) // max(32, _CENTRING_CELLS // X.shape[1])]
    return typical + problem.weights[some] @ (X[some] - typical) / problem.weights[some].sum()


@dataclass(frozen=True, eq=False)
class Columns:
    """Centring keeps the bias from being nearly a copy of a column. Sparse X stays sparse."""

    X: Matrix
    mean: Array  # what has been taken from X
    one: float  # the entries of the last column: 0 without a bias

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
        """In sparse float64 form, if few cells differ from the typical row's.

        That finds one-hot columns even after z-scores have filled in their zeros.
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
        """Some of X's columns, and the ones."""
        X = self.X[:, columns] if sparse.issparse(self.X) else self.X.take(columns, axis=1)
        return replace(self, X=X, mean=self.mean[columns])

    def uncentred(self, theta: Array) -> Array:
        """The θ that gives the same scores from the original X."""
        return np.vstack([theta[:-1], theta[-1] - self.mean @ theta[:-1]])

    def centred(self, theta: Array) -> Array:
        """The inverse of `uncentred`."""
        return np.vstack([theta[:-1], theta[-1] + self.mean @ theta[:-1]])

    def times(self, theta: Array) -> Array:
        """Z θ: [rows, outputs]."""
        if self._csr and theta.shape[1] == 1:
            scores, w = np.empty(self.X.shape[0]), np.ascontiguousarray(theta[:, 0], float)
            times(*self._csr, w, self.one * w[-1], scores)
            return scores[:, None]
        return self.X @ theta[:-1].astype(self.X.dtype, copy=False) + self.one * theta[-1]

    def transposed_times(self, R: Array) -> Array:
        """Zᵀ R: [columns + 1, outputs]."""
        if self._csr and R.shape[1] == 1:
            products = np.zeros(self.X.shape[1] + 1)
            transposed_times(*self._csr, np.ascontiguousarray(R[:, 0], float), products)
            products[-1] *= self.one
            return products[:, None]
        products = self._transposed @ R.astype(self.X.dtype, copy=False)
        return np.concatenate([products, self.one * R.sum(axis=0, keepdims=True)])

    @cached_property
    def _csr(self) -> tuple[Array, Array, Array] | None:
        """For the kernels, whose call costs far less than SciPy's."""
        X = self.X
        suits = sparse.issparse(X) and X.format == "csr" and X.dtype == float
        return (X.indptr, X.indices, X.data) if suits else None

    @cached_property
    def _transposed(self) -> Matrix:
        return self.X.T  # for a sparse matrix this costs more than a small product

    @cached_property
    def _squares(self) -> Matrix:
        X = self.X
        return sparse.csr_array((X.data**2, X.indices, X.indptr), X.shape).T

    def diagonal(self, weights: Array) -> Array:
        """The diagonal of Zᵀ diag(weights) Z."""
        if sparse.issparse(self.X):
            sums = self._squares @ weights.astype(self.X.dtype)
        else:
            sums = np.einsum("ij,ij,i->j", self.X, self.X, weights)
        return np.append(sums, self.one * weights.sum())

    def gram(self, weights: Array) -> Array:
        """Zᵀ diag(weights) Z, for weights that are not negative."""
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
    """For choosing working sets from a dense X. It keeps its mean; only a chosen set is centred."""

    @classmethod
    def of(cls, problem: LinearProblem, dtype: Any = np.float64) -> Columns:
        if sparse.issparse(problem.X) or not problem.bias:
            return Columns.of(problem, dtype)
        return cls(problem.X, _centre(problem), 1.0)

    def only(self, columns: Array) -> Columns:
        # `take` is the quicker, but would first copy all of an array that is not in row order.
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
