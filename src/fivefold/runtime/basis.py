"""Fitted basis expansions: polynomial features and Gaussian radial basis functions (RBFs)."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import ClassVar

import numpy as np

from fivefold.arrays import Array, Matrix, is_sparse
from fivefold.kernels.threads import block_slices, parallel_map
from fivefold.storage import stored

# Batches of this many output cells stay in the processor's cache.
_POLYNOMIAL_CELLS_PER_BATCH = 2**16
_RBF_CELLS_PER_BATCH = 2**17
# With many input columns the matrix product dominates the time, and is faster on more rows. A batch
# then has as many rows as there are columns, up to this limit.
_WIDE_INPUT_ROWS_PER_BATCH = 512
# float32 loses digits of an RBF's exponent. Up to this many columns, float64 is cheap enough.
_MAX_COLUMNS_FOR_FLOAT64 = 64


@stored("PolynomialBasis", "degree")
@dataclass(frozen=True)
class PolynomialBasis:
    """Expands a dense matrix into every product of up to `degree` columns."""

    degree: int

    def __call__(self, X: Array) -> Array:
        Z = np.empty((len(X), math.comb(X.shape[1] + self.degree, self.degree) - 1), X.dtype)
        parts = block_slices(len(X), max(1, _POLYNOMIAL_CELLS_PER_BATCH // Z.shape[1]))
        parallel_map(lambda part: _write_polynomial_terms(X[part], self.degree, Z[part]), parts)
        return Z


@lru_cache(maxsize=16)
def _lower_term_and_column_indices(columns: int, degree: int) -> list[tuple[Array, Array]]:
    """Returns, for each degree from 2, how to build each term of that degree: the index of a term
    of the degree below, and the column to multiply that term by."""
    steps, last = [], np.arange(columns)
    for _ in range(degree - 1):
        lower = np.repeat(np.arange(len(last)), columns - last)
        last = np.concatenate([np.arange(column, columns) for column in last])
        steps.append((lower, last))
    return steps


def _write_polynomial_terms(X: Array, degree: int, out: Array) -> None:
    terms, end = X, X.shape[1]
    out[:, :end] = X
    pure, powers = np.arange(end), X
    for lower, column in _lower_term_and_column_indices(X.shape[1], degree):
        terms = terms.take(lower, axis=1) * X.take(column, axis=1)
        if degree > 2:
            # An ill-conditioned fit is sensitive to rounding, so pure powers are rounded only once.
            pure, powers = np.searchsorted(lower, pure), powers * X.astype(np.longdouble)
            terms[:, pure] = powers
        out[:, end : end + len(lower)] = terms
        end += len(lower)


@stored("RadialBasis", "centres width")
@dataclass(frozen=True, eq=False)
class RadialBasis:
    """Gaussian RBF features: exp(−|x − c|² / (2 width²)) for each centre c."""

    centres: Array
    width: float
    holds_rows: ClassVar[bool] = True

    @cached_property
    def _origin_and_exponent_map(self) -> tuple[Array, Array]:
        """Returns an origin, and the matrix that maps (u, |u|², 1) to −|u − v|² / 2 for each centre
        v.

        The row u and the centre v are measured from the origin in units of `width`. The origin is
        the mean of the centres, which limits cancellation error.
        """
        narrow = self.centres.shape[1] <= _MAX_COLUMNS_FOR_FLOAT64
        origin = self.centres.mean(axis=0, dtype=float if narrow else None)
        V = (self.centres - origin) / self.width
        halves = np.einsum("ij,ij->i", V, V) / 2
        return origin, np.column_stack([V, np.full_like(halves, -0.5), -halves])

    def __call__(self, X: Matrix) -> Array:
        origin, expansion = self._origin_and_exponent_map
        Z = np.empty((X.shape[0], len(expansion)), X.dtype)
        # Below this exponent, a product of two features would be a subnormal float, which is slow.
        floor = np.log(np.finfo(X.dtype).tiny) / 2

        def fill(part: slice) -> None:
            out, rows = Z[part], X[part].toarray() if is_sparse(X) else X[part]
            U = np.ones((len(out), expansion.shape[1]), expansion.dtype)
            u = np.divide(rows - origin, self.width, out=U[:, :-2])
            U[:, -2] = np.einsum("ij,ij->i", u, u)
            np.matmul(U, expansion.T, out=out)
            np.exp(out.clip(floor, 0, out=out), out=out)

        size = max(_RBF_CELLS_PER_BATCH // Z.shape[1], min(X.shape[1], _WIDE_INPUT_ROWS_PER_BATCH))
        parallel_map(fill, block_slices(len(Z), size))
        return Z
