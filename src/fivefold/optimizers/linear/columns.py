"""The matrix Z = [X − mean, 1], through the products that iterative solvers ask of it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from fivefold.arrays import Array, Matrix
from fivefold.kernels.threads import blocks, check_deadline, parallel_map
from fivefold.objective.linear import LinearProblem
from fivefold.optimizers.linear.moments import chunks, typical_row

_PIECE_ROWS = 10_000


@dataclass(frozen=True, eq=False)
class Columns:
    """Centring keeps the bias from being nearly a copy of a column. Sparse X is left as it is."""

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
        rows = np.flatnonzero(problem.weights)
        mean += typical_row(X, rows)
        some = rows[:: 1 + len(rows) // 2000]  # any point near the mean serves
        mean += np.average(X[some] - mean, axis=0, weights=problem.weights[some])
        centred = np.empty(X.shape, dtype)
        parallel_map(
            lambda cut: np.subtract(X[cut], mean, out=centred[cut], casting="same_kind"),
            blocks(len(X), _PIECE_ROWS),
        )
        return cls(centred, mean, 1.0)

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
        return self.X @ theta[:-1].astype(self.X.dtype, copy=False) + self.one * theta[-1]

    def transposed_times(self, R: Array) -> Array:
        """Zᵀ R: [columns + 1, outputs]."""
        products = self._transposed @ R.astype(self.X.dtype, copy=False)
        return np.vstack([products, self.one * R.sum(axis=0)])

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
        roots, size = np.sqrt(weights)[:, None], self.X.shape[1] + 1
        if sparse.issparse(self.X):
            Z = sparse.hstack([self.X.multiply(roots), self.one * roots], format="csr")
            return np.ascontiguousarray((Z.T @ Z).toarray())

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
