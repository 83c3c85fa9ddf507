"""The means and covariances of [X y], which are sufficient statistics for least squares."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fivefold.arrays import Array, take
from fivefold.budget import check_deadline
from fivefold.kernels.threads import block_slices, parallel_map

_CELLS_PER_CHUNK = 2**16  # such a chunk is still in the CPU cache when BLAS reads it
_MAX_FLOAT64_GRAM_COLUMNS = 512  # a wider float32 X has its Gram matrix computed in float32


def cache_sized_row_slices(rows: int, columns: int) -> list[slice]:
    """Returns row slices that fit the CPU cache or, for a wide X, keep BLAS at full speed."""
    return block_slices(rows, max(_CELLS_PER_CHUNK // max(columns, 1), 2 * columns))


def sampled_column_medians(X: Array, rows: Array) -> Array:
    """Returns each column's median over a small sample of `rows`.

    Subtracting this row leaves exact zeros in a constant column.
    """
    few = np.sort(X[rows[:: 1 + len(rows) // 32]], axis=0)
    return few[len(few) // 2]


def gram_dtype(X: Array) -> type:
    """Returns the dtype in which the Gram matrix of X is computed."""
    return (
        np.float32
        if X.dtype == np.float32 and X.shape[1] > _MAX_FLOAT64_GRAM_COLUMNS
        else np.float64
    )


@dataclass(frozen=True, eq=False)
class Moments:
    """The total weight of a set of rows, and the weighted mean and covariance of their [X y]."""

    total_weight: float
    mean: Array
    covariance: Array
    feature_count: int  # the number of columns of X; the rest are outputs

    @property
    def nbytes(self) -> int:
        return int(self.covariance.nbytes)

    def uncentred(self) -> "Moments":
        """Returns the uncentred second moments with a zero mean, for a model without a bias."""
        raw = self.covariance + np.outer(self.mean, self.mean)
        return replace(self, mean=np.zeros_like(self.mean), covariance=raw)

    def standardized(self, mean: Array, scale: Array) -> "Moments":
        """Returns the moments of [(X − mean) / scale, y]."""
        outputs = len(self.mean) - self.feature_count
        mean, scale = np.append(mean, np.zeros(outputs)), np.append(scale, np.ones(outputs))
        covariance = self.covariance / np.outer(scale, scale)
        return replace(self, mean=(self.mean - mean) / scale, covariance=covariance)

    def append_biases(self, W: Array) -> Array:
        """Returns θ for the weights W, [candidates, columns, outputs], by appending the biases.

        Each bias makes its fit pass through the mean of the rows.
        """
        biases = self.mean[self.feature_count :] - self.mean[: self.feature_count] @ W
        return np.concatenate([W, biases[:, None]], axis=1)

    def mse_and_term_sizes(self, theta: Array) -> tuple[Array, Array]:
        """Returns the mean of (y − x W − b)², and the size of the terms that cancel in it.

        An error that is tiny beside those terms is inaccurate. θ is [candidates, columns + 1,
        outputs]; both results are [candidates, outputs].
        """
        p, (count, _, outputs) = self.feature_count, theta.shape
        W, variance = theta[:, :-1], np.diag(self.covariance)
        flat = W.transpose(1, 0, 2).reshape(p, count * outputs)
        spread = np.sum(flat * (self.covariance[:p, :p] @ flat), axis=0).reshape(count, outputs)
        shared = np.sum(W * self.covariance[:p, p:], axis=1)
        offset = self.mean[p:] - self.mean[:p] @ W - theta[:, -1]
        errors = variance[p:] - 2 * shared + spread + offset**2
        return errors, variance[p:] + variance[:p] @ W**2


def pool_moments(parts: Sequence[Moments]) -> Moments:
    """Combines the moments of disjoint sets of rows, by the law of total covariance."""
    parts = [part for part in parts if part.total_weight > 0] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    weights = np.array([part.total_weight for part in parts])
    shares = weights / weights.sum()
    offsets = np.array([part.mean for part in parts]) - parts[0].mean
    centre = shares @ offsets
    covariance = (shares * (offsets - centre).T) @ (offsets - centre)
    for share, part in zip(shares, parts, strict=True):
        covariance += share * part.covariance
    return Moments(weights.sum(), parts[0].mean + centre, covariance, parts[0].feature_count)


def add_target_moments(moments: Moments, X: Array, y: Array, weights: Array) -> Moments:
    """Extends the moments of X to those of [X y], without recomputing the Gram matrix.

    The row weights must sum to 1.
    """
    Y, p = y.reshape(len(y), -1), moments.feature_count
    mean, centre = moments.mean[:p], weights @ Y
    weighted = (Y - centre) * weights[:, None]
    cross: Any = sum((X[cut] - mean).T @ weighted[cut] for cut in cache_sized_row_slices(len(Y), p))
    corners = [[moments.covariance[:p, :p], cross], [cross.T, weighted.T @ (Y - centre)]]
    return Moments(moments.total_weight, np.append(mean, centre), np.block(corners), p)


def _moments_of_rows(X: Array, Y: Array, weights: Array | None, rows: Array) -> Moments:
    p, size, dtype = X.shape[1], X.shape[1] + Y.shape[1], gram_dtype(X)
    rows = rows if weights is None else rows[weights[rows] > 0]
    if len(rows) == 0:
        return Moments(0.0, np.zeros(size), np.zeros((size, size)), p)
    # Subtracting the median row avoids cancellation. A last column of ones makes the Gram matrix
    # hold the column sums and the total weight too.
    shift: Array = np.concatenate(
        [sampled_column_medians(X, rows), sampled_column_medians(Y, rows)]
    ).astype(dtype)
    cuts = cache_sized_row_slices(len(rows), p)
    buffer, sums = np.empty((cuts[0].stop, size + 1), dtype), np.zeros((size + 1, size + 1))
    unit = 1.0 if weights is None else weights[rows].mean()
    for cut in cuts:
        check_deadline()
        some = rows[cut]
        chunk = buffer[: len(some)]
        np.subtract(take(X, some, axis=0), shift[:p], out=chunk[:, :p])
        chunk[:, p:size], chunk[:, size] = Y[some] - shift[p:], 1
        if weights is not None:
            chunk *= np.sqrt(weights[some] / unit).astype(dtype)[:, None]
        sums += chunk.T @ chunk
    total = sums[size, size]
    offset, covariance = sums[size, :size] / total, sums[:size, :size] / total
    covariance -= np.outer(offset, offset)
    return Moments(total * unit, shift + offset, covariance, p)


def moments_of_row_sets(
    X: Array, y: Array, weights: Array | None, sets: Sequence[Array]
) -> list[Moments]:
    """Returns the moments of each set of row positions in `sets`, in one multi-threaded pass."""
    Y, size = y.reshape(len(y), -1), max(5000, 16 * X.shape[1])
    pieces = [[rows[cut] for cut in block_slices(len(rows), size)] for rows in sets]
    flat = [rows for each in pieces for rows in each]
    done = iter(parallel_map(lambda rows: _moments_of_rows(X, Y, weights, rows), flat))
    return [pool_moments([next(done) for _ in each]) for each in pieces]
