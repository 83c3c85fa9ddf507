"""Means and covariances of [X y]: all that least squares needs to know of the rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.budget import check_deadline
from fivefold.kernels.threads import blocks, parallel_map

_CACHED_CELLS = 2**16  # a chunk of this size is still in the cache when BLAS reads it
_WIDEST_DOUBLE = 512  # float32 columns beyond this count are multiplied in float32


def chunks(rows: int, columns: int) -> list[slice]:
    """Slices of rows that fit the cache, or, for many columns, that keep BLAS at full speed."""
    return blocks(rows, max(_CACHED_CELLS // max(columns, 1), 2 * columns))


def typical_row(X: Array, rows: Array) -> Array:
    """The median of a few rows. Taking it away leaves exact zeros in a constant column."""
    few = np.sort(X[rows[:: 1 + len(rows) // 32]], axis=0)
    return few[len(few) // 2]


def product_type(X: Array) -> type:
    """The precision in which X's Gram matrix is multiplied out."""
    return np.float32 if X.dtype == np.float32 and X.shape[1] > _WIDEST_DOUBLE else np.float64


@dataclass(frozen=True, eq=False)
class Moments:
    """The rows' total weight, and the weighted mean and covariance of their [X y]."""

    weight: float
    mean: Array
    covariance: Array
    columns: int  # those of X

    @property
    def nbytes(self) -> int:
        return int(self.covariance.nbytes)

    def about_zero(self) -> "Moments":
        """What a model without a bias sees: nothing is centred."""
        raw = self.covariance + np.outer(self.mean, self.mean)
        return replace(self, mean=np.zeros_like(self.mean), covariance=raw)

    def standardized(self, mean: Array, scale: Array) -> "Moments":
        """The moments of [(X − mean) / scale, y]."""
        outputs = len(self.mean) - self.columns
        mean, scale = np.append(mean, np.zeros(outputs)), np.append(scale, np.ones(outputs))
        covariance = self.covariance / np.outer(scale, scale)
        return replace(self, mean=(self.mean - mean) / scale, covariance=covariance)

    def with_biases(self, W: Array) -> Array:
        """θ for weights [candidates, columns, outputs]: each fit passes through the mean."""
        biases = self.mean[self.columns :] - self.mean[: self.columns] @ W
        return np.concatenate([W, biases[:, None]], axis=1)

    def squared_errors(self, theta: Array) -> tuple[Array, Array]:
        """Mean (y − x W − b)², and the size of the terms that cancelled to give it.

        θ is [candidates, columns + 1, outputs]; both results are [candidates, outputs].
        """
        p, (count, _, outputs) = self.columns, theta.shape
        W, variance = theta[:, :-1], np.diag(self.covariance)
        flat = W.transpose(1, 0, 2).reshape(p, count * outputs)
        spread = np.sum(flat * (self.covariance[:p, :p] @ flat), axis=0).reshape(count, outputs)
        shared = np.sum(W * self.covariance[:p, p:], axis=1)
        offset = self.mean[p:] - self.mean[:p] @ W - theta[:, -1]
        errors = variance[p:] - 2 * shared + spread + offset**2
        return errors, variance[p:] + variance[:p] @ W**2


def pooled(parts: Sequence[Moments]) -> Moments:
    """The moments of all the parts' rows: covariance within parts, plus that between them."""
    parts = [part for part in parts if part.weight > 0] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    weights = np.array([part.weight for part in parts])
    shares = weights / weights.sum()
    offsets = np.array([part.mean for part in parts]) - parts[0].mean
    centre = shares @ offsets
    covariance = (shares * (offsets - centre).T) @ (offsets - centre)
    for share, part in zip(shares, parts, strict=True):
        covariance += share * part.covariance
    return Moments(weights.sum(), parts[0].mean + centre, covariance, parts[0].columns)


def with_outputs(moments: Moments, X: Array, y: Array, weights: Array) -> Moments:
    """The moments of [X y] from those of X, with no new Gram matrix. The weights sum to 1."""
    Y, p = y.reshape(len(y), -1), moments.columns
    mean, centre = moments.mean[:p], weights @ Y
    weighted = (Y - centre) * weights[:, None]
    cross: Any = sum((X[cut] - mean).T @ weighted[cut] for cut in chunks(len(Y), p))
    corners = [[moments.covariance[:p, :p], cross], [cross.T, weighted.T @ (Y - centre)]]
    return Moments(moments.weight, np.append(mean, centre), np.block(corners), p)


def _rows_of(X: Array, rows: Array) -> Array:
    """`take` is the quicker, but would first copy all of an array that is not in row order."""
    return X.take(rows, axis=0) if X.flags.c_contiguous else X[rows]


def _piece(X: Array, Y: Array, weights: Array | None, rows: Array) -> Moments:
    p, size, dtype = X.shape[1], X.shape[1] + Y.shape[1], product_type(X)
    rows = rows if weights is None else rows[weights[rows] > 0]
    if len(rows) == 0:
        return Moments(0.0, np.zeros(size), np.zeros((size, size)), p)
    # Sums about a typical row do not cancel. A last column of ones makes the product hold the
    # sums and the total weight too.
    shift: Array = np.concatenate([typical_row(X, rows), typical_row(Y, rows)]).astype(dtype)
    cuts = chunks(len(rows), p)
    buffer, sums = np.empty((cuts[0].stop, size + 1), dtype), np.zeros((size + 1, size + 1))
    unit = 1.0 if weights is None else weights[rows].mean()
    for cut in cuts:
        check_deadline()
        some = rows[cut]
        chunk = buffer[: len(some)]
        np.subtract(_rows_of(X, some), shift[:p], out=chunk[:, :p])
        chunk[:, p:size], chunk[:, size] = Y[some] - shift[p:], 1
        if weights is not None:
            chunk *= np.sqrt(weights[some] / unit).astype(dtype)[:, None]
        sums += chunk.T @ chunk
    total = sums[size, size]
    offset, covariance = sums[size, :size] / total, sums[:size, :size] / total
    covariance -= np.outer(offset, offset)
    return Moments(total * unit, shift + offset, covariance, p)


def moments_of(X: Array, y: Array, weights: Array | None, sets: Sequence[Array]) -> list[Moments]:
    """The moments of each set of row positions, in one pass spread over the threads."""
    Y, size = y.reshape(len(y), -1), max(5000, 16 * X.shape[1])
    pieces = [[rows[cut] for cut in blocks(len(rows), size)] for rows in sets]
    flat = [rows for each in pieces for rows in each]
    done = iter(parallel_map(lambda rows: _piece(X, Y, weights, rows), flat))
    return [pooled([next(done) for _ in each]) for each in pieces]
