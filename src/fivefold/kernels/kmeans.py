"""k-means clustering: greedy k-means++ initialisation and Lloyd's algorithm.

Distances come from matrix products, so X should be centred for accuracy. X must be C-contiguous,
[rows, columns].
"""

from typing import NamedTuple

import numpy as np

from fivefold.budget import check_deadline
from fivefold.kernels.jit import jit_kernel
from fivefold.kernels.threads import block_slices, parallel_map

_ROWS_PER_TASK = 16_384  # fixed, so that sums do not depend on the number of threads
_CELLS_PER_TILE = 2**15


class KMeansResult(NamedTuple):
    centres: np.ndarray
    labels: np.ndarray
    inertia: float  # Σ weight · |x − its centre|²
    iteration_count: int


def kmeans_plus_plus(
    X: np.ndarray, weights: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Returns `count` initial centres, chosen by greedy k-means++.

    For each centre, a few rows are drawn with probability proportional to weight · distance², and
    the one that lowers the inertia most is kept.
    """
    # Rows are drawn in order of a random projection. The result then depends neither on their order
    # in X, nor on whether a row is repeated or given more weight.
    order = np.argsort(X @ np.asarray(rng.standard_normal(X.shape[1]), X.dtype))
    norms, shares = np.einsum("ij,ij->i", X, X), (weights / weights.max()).astype(X.dtype)
    chosen: list[int] = []
    nearest, odds = np.full(len(X), np.inf, X.dtype), weights
    for _ in range(count):
        check_deadline()
        running = np.cumsum(odds[order])
        draws = rng.random(2 + int(np.log(count)) if chosen else 1) * running[-1]
        tried = order[np.searchsorted(running, draws)]
        squared = (-2 * X[tried]) @ X.T
        squared += norms
        squared += norms[tried, None]
        np.minimum(squared, nearest, out=squared)
        best = np.argmin(squared @ shares)
        chosen.append(tried[best])
        nearest = np.maximum(squared[best], 0)
        odds = weights * nearest
    return X[chosen]


def lloyd(
    X: np.ndarray, weights: np.ndarray, centres: np.ndarray, max_steps: int, tolerance: float
) -> KMeansResult:
    """Runs Lloyd's algorithm, which repeatedly moves each centre to the mean of its rows.

    The algorithm stops when the centres' squared moves sum to at most `tolerance`.
    """
    labels, sums, masses = labels_and_cluster_totals(X, weights, centres)
    steps, moved = 0, np.inf
    while steps < max_steps and moved > tolerance:
        means = (sums / np.where(masses > 0, masses, 1)[:, None]).astype(X.dtype)
        empty = np.flatnonzero(masses == 0)
        if len(empty):  # an empty cluster restarts at one of the rows furthest from their centres
            errors = _squared_distances_to_own_centre(X, centres, labels) * (weights > 0)
            worst = np.argsort(-errors)[: len(empty)]
            means[empty] = np.where(errors[worst, None] > 0, X[worst], centres[empty])
        moved, centres, steps = np.square(means - centres).sum(), means, steps + 1
        if moved > 0:
            labels, sums, masses = labels_and_cluster_totals(X, weights, centres)
    return KMeansResult(
        centres,
        labels,
        float(weights @ _squared_distances_to_own_centre(X, centres, labels)),
        steps,
    )


def labels_and_cluster_totals(
    X: np.ndarray, weights: np.ndarray, centres: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns each row's nearest centre, and each cluster's weighted row sum and total weight."""
    labels, half_norms = np.zeros(len(X), np.int32), np.einsum("ij,ij->i", centres, centres) / 2

    tile, centres = max(128, _CELLS_PER_TILE // len(centres)), np.ascontiguousarray(centres)

    def task(part: slice) -> tuple[np.ndarray, np.ndarray]:
        sums, masses = np.zeros(centres.shape), np.zeros(len(centres))
        _assign_in_tiles(
            X[part], weights[part], centres, half_norms, tile, labels[part], sums, masses
        )
        return sums, masses

    done = parallel_map(task, block_slices(len(X), _ROWS_PER_TASK))
    return labels, np.sum([d[0] for d in done], axis=0), np.sum([d[1] for d in done], axis=0)


def _squared_distances_to_own_centre(
    X: np.ndarray, centres: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    def task(part: slice) -> np.ndarray:
        errors = X[part] - centres[labels[part]]
        return np.einsum("ij,ij->i", errors, errors)

    return np.concatenate(parallel_map(task, block_slices(len(X), _ROWS_PER_TASK)))


@jit_kernel
def _assign_in_tiles(
    X: np.ndarray,
    weights: np.ndarray,
    centres: np.ndarray,
    half_norms: np.ndarray,
    tile: int,
    labels: np.ndarray,
    sums: np.ndarray,
    masses: np.ndarray,
) -> None:
    """Assigns rows to their nearest centres and adds them to the cluster totals, tile by tile.

    The matrix products are inside the kernel too: a tile is so quick that threads would otherwise
    queue for the GIL.
    """
    for start in range(0, len(X), tile):
        rows, nearest = X[start : start + tile], labels[start : start + tile]
        _label_nearest_centre(
            np.dot(centres, rows.T), half_norms, np.full(len(rows), np.inf, X.dtype), nearest
        )
        _add_to_cluster_totals(rows, weights[start : start + tile], nearest, sums, masses)


@jit_kernel
def _label_nearest_centre(
    products: np.ndarray, half_norms: np.ndarray, best: np.ndarray, labels: np.ndarray
) -> None:
    """Sets each row's label to the centre c that minimises |c|² / 2 − c·x.

    The inner loop runs over rows, so that many rows are compared at once.
    """
    for centre in range(len(half_norms)):
        half, row = half_norms[centre], products[centre]
        for i in range(len(labels)):
            score, least, label = half - row[i], best[i], labels[i]
            labels[i] = centre if score < least else label
            best[i] = score if score < least else least


@jit_kernel
def _add_to_cluster_totals(
    X: np.ndarray, weights: np.ndarray, labels: np.ndarray, sums: np.ndarray, masses: np.ndarray
) -> None:
    for i in range(len(X)):
        label, weight = labels[i], weights[i]
        masses[label] += weight
        for j in range(X.shape[1]):
            sums[label, j] += weight * X[i, j]
