"""Exact k-nearest-neighbour search, and the neighbours' weighted vote.

The search has two stages. First, float32 matrix products give a lower bound on every squared
distance, one tile of rows at a time. Only the smallest bound in each small group of rows is kept,
by a branch-free elementwise minimum. A query's k best groups hold at least k rows, which limits how
far away its k-th neighbour can be. Second, exact float64 distances are computed for only the groups
within that limit.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fivefold.kernels.jit import jit_kernel, strict_math_kernel
from fivefold.kernels.threads import block_slices

QUERIES_PER_BATCH = 256
_CELLS_PER_TILE = 96 * 1024  # a tile and its minima fit in the L2 cache together
_MAX_SMALL_MATMUL_OPERATIONS = 10**6  # up to this, OpenBLAS does not copy its operands
MAX_RATIO_FOR_TIE = 1 + 1e-12  # two sums within this ratio differ only by rounding
_UNDERFLOW_MARGIN = 1e-30  # exceeds any error from float32 underflow


class NeighbourLists(NamedTuple):
    """The neighbours found for a slice of the queries, each query's sorted nearest first.

    Query `query_slice.start + i` has the entries from `list_offsets[i]` to `list_offsets[i + 1]`.
    They are all the rows within some distance of that query.
    """

    query_slice: slice
    list_offsets: np.ndarray
    row_indices: np.ndarray
    squared_distances: np.ndarray


def _kth_distance_upper_bounds(
    bounds: np.ndarray, count: int, norms: np.ndarray, error: float
) -> np.ndarray:
    """Returns, for each query v, a squared distance within which lie at least `count` rows.

    This follows from two facts about a row u: its bound is at least |u − v|² − 2 error (|u|² +
    |v|²), and |u|² ≤ 2 |v|² + 2 |u − v|².
    """
    if count > bounds.shape[1]:
        return np.full(len(bounds), np.inf)
    kth = np.partition(bounds, count - 1, axis=1)[:, count - 1].astype(float)
    return (kth + 6 * error * norms + _UNDERFLOW_MARGIN) / (1 - 4 * error) + _UNDERFLOW_MARGIN


class DenseIndex:
    """A nearest-neighbour index of a dense X, which shortlists rows in a centred float32 copy.

    Exact distances are computed from X itself, which is kept by reference.
    """

    def __init__(self, X: np.ndarray) -> None:
        self.X = np.ascontiguousarray(X)
        rows, columns = X.shape
        self.origin = np.median(X[:: 1 + rows // 64], axis=0).astype(float)
        reach = max(float(X.max()) - self.origin.min(), self.origin.max() - float(X.min()))
        self.scale = 2.0 ** -np.clip(math.frexp(reach)[1], -500, 500)
        # Rounding moves |u|² + |v|² − 2 u·v by less than this share of |u|² + |v|².
        self.error = 2 * (columns + 8) * 2.0**-24
        # Each centred row u is stored as the column (u, (1 − error) |u|², 1).
        self.augmented_rows = np.ones((columns + 2, rows), np.float32)
        for part in block_slices(rows, 1 + _CELLS_PER_TILE // columns):
            U, norms = self._scaled_rows_and_squared_norms(X[part])
            self.augmented_rows[:-2, part] = U.T
            self.augmented_rows[-2, part] = norms * (1 - self.error)

    def _scaled_rows_and_squared_norms(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        U = (X - self.origin) * self.scale
        return U, np.einsum("ij,ij->i", U, U)

    def search(self, queries: Any, count: int) -> Iterator[NeighbourLists]:
        """Yields at least the `count` nearest rows to each query, and all rows tied with them."""
        Q = np.array(queries.toarray() if sparse.issparse(queries) else queries, float, order="C")
        rows, columns = self.X.shape
        # Larger groups mean fewer bounds to scan, but more exact distances to compute.
        depth = max(1, int(math.sqrt(rows / (count * (5 + 0.3 * columns)))))
        width = min(_CELLS_PER_TILE // len(Q), -(-rows // depth))
        with np.errstate(over="ignore", invalid="ignore"):  # after an overflow, no row is ruled out
            V, norms = self._scaled_rows_and_squared_norms(Q)
            bounds = self._distance_lower_bounds_by_group(V, norms, width, depth)
            least = bounds.min(axis=1)  # any grouping gives a limit; a coarser one is faster
            sets = least if width > 4 * count else bounds.reshape(len(Q), -1)
            limits = _kth_distance_upper_bounds(sets, count, norms, self.error)
        done, capacity = 0, rows + 2 * count * len(Q)
        near = np.empty(bounds[0].size + width, np.int64)
        while done < len(Q):  # repeats only if ties fill the output buffers
            starts = np.zeros(len(Q) - done + 1, np.int64)
            neighbours, squared = np.empty(capacity, np.int64), np.empty(capacity)
            left = Q[done:], bounds[done:], least[done:], limits[done:]
            more = _collect_exact_neighbours(
                self.X, *left, self.scale**2, depth, starts, neighbours, squared, near
            )
            end = starts[more]
            yield NeighbourLists(
                slice(done, done + more), starts[: more + 1], neighbours[:end], squared[:end]
            )
            done += more

    def _distance_lower_bounds_by_group(
        self, V: np.ndarray, norms: np.ndarray, width: int, depth: int
    ) -> np.ndarray:
        """Returns each group's lower bound on the squared distance, [queries, stacks, places].

        A tile is `width` consecutive rows, and a stack is `depth` consecutive tiles. A group is the
        rows at the same place in every tile of one stack.
        """
        size, rows = self.augmented_rows.shape
        left = np.ones((len(V), size), np.float32)
        left[:, :-2], left[:, -1] = -2 * V, norms * (1 - self.error)
        small = (
            n
            for n in (64, 32)
            if len(V) % n == 0 and n * width * size <= _MAX_SMALL_MATMUL_OPERATIONS
        )
        left = left.reshape(-1, next(small, len(V)), size)
        stacks = block_slices(rows, width * depth)
        bounds = np.empty((*left.shape[:2], len(stacks) * width), np.float32)
        bounds[..., -width:] = np.inf  # the last stack may have less than one whole tile
        least, tile = np.empty((2, *left.shape[:2], width), np.float32)
        for number, stack in enumerate(stacks):
            for start in range(stack.start, stack.stop, width):
                right = self.augmented_rows[:, start : start + width]
                some = np.s_[..., : right.shape[1]]
                if start == stack.start:
                    first = np.matmul(left, right, out=least[some])
                else:
                    np.minimum(least[some], np.matmul(left, right, out=tile[some]), out=least[some])
            bounds[..., number * width : number * width + first.shape[2]] = first
        return bounds.reshape(len(V), -1, width)


class SparseIndex:
    """A nearest-neighbour index of a sparse X, whose bounds come from sparse float64 products."""

    def __init__(self, X: Any) -> None:
        self.X = sparse.csr_array(X, dtype=float)
        self.transposed, self.norms = self.X.T.tocsr(), (self.X * self.X).sum(axis=1)
        self.error = 2 * (X.shape[1] + 8) * 2.0**-53 + (MAX_RATIO_FOR_TIE - 1)

    def search(self, queries: Any, count: int) -> Iterator[NeighbourLists]:
        queries = sparse.csr_array(queries, dtype=float)
        for part in block_slices(queries.shape[0], 1 + _CELLS_PER_TILE // len(self.norms)):
            Q = queries[part]
            norms = (Q * Q).sum(axis=1)
            bounds = (norms[:, None] + self.norms) * (1 - self.error)
            bounds -= 2 * (Q @ self.transposed).toarray()
            limits = _kth_distance_upper_bounds(bounds, count, norms, self.error)
            query, rows = np.nonzero(~(bounds > limits[:, None]))
            squared = (Q[query] - self.X[rows]).power(2).sum(axis=1)
            order = np.lexsort((squared, query))
            starts = np.searchsorted(query, np.arange(len(norms) + 1))
            yield NeighbourLists(part, starts, rows[order], squared[order])


@jit_kernel
def _collect_exact_neighbours(
    X: np.ndarray,
    Q: np.ndarray,
    bounds: np.ndarray,
    least: np.ndarray,
    limits: np.ndarray,
    unit: float,
    depth: int,
    starts: np.ndarray,
    neighbours: np.ndarray,
    squared: np.ndarray,
    near: np.ndarray,
) -> int:
    """Lists the rows within each query's distance limit, with their exact squared distances.

    Returns how many queries were finished before the output buffers filled. Comparisons are
    negated, so that a bound that overflowed to NaN rules nothing out. The candidate places and
    groups (in the scratch array `near`), and then the rows, are listed before any is measured, so
    that no memory read waits on a branch.
    """
    size, index = starts[0], np.uint64  # unsigned indices skip Numba's check for negatives
    _, stacks, width = bounds.shape
    for q in range(len(Q)):
        if size + len(X) > len(neighbours):
            return q
        limit, places, listed = limits[q], index(0), size
        for place in range(width):
            near[places] = place
            places += index(not least[q, place] > limit)
        groups = places
        for stack in range(stacks):
            for i in range(places):
                near[groups] = stack * width * depth + near[i]
                groups += index(not bounds[q, stack, index(near[i])] > limit)
        for i in range(places, groups):
            for tile in range(depth):
                if near[i] + tile * width < len(X):
                    neighbours[listed] = near[i] + tile * width
                    listed += 1
        for i in range(size, listed):
            total, source = 0.0, index(neighbours[i])
            for j in range(X.shape[1]):
                difference = X[source, j] - Q[q, j]
                total += difference * difference
            squared[i] = total
        for i in range(size, listed):
            neighbours[size], squared[size] = neighbours[i], squared[i]
            size += not squared[i] * unit > limit
        _shell_sort(squared, neighbours, starts[q], size)
        starts[q + 1] = size
    return len(Q)


@jit_kernel
def _shell_sort(keys: np.ndarray, rows: np.ndarray, start: int, end: int) -> None:
    """Sorts `keys[start:end]`, and `rows` with them, by Shell sort.

    Shell sort is quick on short lists, and on long ones that are full of ties.
    """
    gap = end - start
    while gap > 1:
        gap = gap // 5 | 1
        for i in range(start + gap, end):
            key, row, place = keys[i], rows[i], i
            while place - gap >= start and keys[place - gap] > key:
                keys[place], rows[place] = keys[place - gap], rows[place - gap]
                place -= gap
            keys[place], rows[place] = key, row


@strict_math_kernel
def fill_mean_votes_for_each_k(
    starts: np.ndarray,
    squared: np.ndarray,
    weights: np.ndarray,
    offsets: np.ndarray,
    values: np.ndarray,
    ks: np.ndarray,
    by_distance: bool,
    sums: np.ndarray,
    out: np.ndarray,
) -> None:
    """Sets out[query, i] to the mean vote of the nearest ks[i] units of row weight.

    `ks` must ascend. Entry e of a `NeighbourLists` votes `values[e]` for the outputs from
    `offsets[e]` on. Rows at the same distance form a ring that votes together, with a fractional
    vote if only part of its weight is needed. `sums` is scratch space, [2, outputs]. Where the
    neighbours found weigh less than k, `out` is left unchanged.
    """
    inside, ring = sums[0], sums[1]
    for q in range(len(out)):
        for c in range(len(inside)):
            inside[c] = ring[c] = 0
        e, end, i, taken, mass, nearest = starts[q], starts[q + 1], 0, 0.0, 0.0, 0.0
        while e < end and i < len(ks):
            radius, weight = squared[e], 0.0
            while e < end and squared[e] <= radius * MAX_RATIO_FOR_TIE:
                for c in range(values.shape[1]):
                    ring[offsets[e] + c] += weights[e] * values[e, c]
                e, weight = e + 1, weight + weights[e]
            if taken == 0:
                nearest = radius
            # The weight is 1 / distance relative to the nearest, so exact matches take every vote.
            distance_weight = np.sqrt(nearest / radius) if by_distance and radius > nearest else 1.0
            while i < len(ks) and ks[i] <= (taken + weight) * MAX_RATIO_FOR_TIE:
                share = distance_weight * (ks[i] - taken) / weight
                for c in range(len(inside)):
                    out[q, i, c] = (inside[c] + share * ring[c]) / (mass + share * weight)
                i += 1
            for c in range(len(inside)):
                inside[c], ring[c] = inside[c] + distance_weight * ring[c], 0
            taken, mass = taken + weight, mass + distance_weight * weight
