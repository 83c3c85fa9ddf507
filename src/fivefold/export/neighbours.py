"""Converts a k-nearest-neighbours model to ONNX, with the same rules for weights and ties as
fivefold's own prediction."""

import numpy as np

from fivefold.arrays import Array
from fivefold.export.graph import Tensor, map_in_batches, take, where
from fivefold.kernels.neighbours import MAX_RATIO_FOR_TIE

_CELLS_PER_BATCH = 2**21
# As a share of |q|² + |x|², this exceeds a matrix product's rounding error and the width of a tie.
_DISTANCE_TOLERANCE = 1e-11


def _kth_squared_distance(squared: Tensor, weights: Tensor, k: int) -> Tensor:
    """Returns the squared distance at which the neighbours' cumulative weight reaches k. Each row
    of `squared` must be in increasing order."""
    return where(weights.apply("CumSum", 1) * MAX_RATIO_FOR_TIE >= k, squared, np.inf).min_per_row()


def _neighbour_distances_and_indices(
    Q: Tensor, X: Array, weights: Array, k: int
) -> tuple[Tensor, Tensor]:
    """Returns the sorted squared distances and the positions of enough nearby training rows to
    include every row that gets a vote.

    A matrix product finds the rows. The product has rounding error, so the distances are then
    recomputed from coordinate differences.
    """
    points, norms = Q.cast_operand(X), np.einsum("ij,ij->i", X, X, dtype=float)
    rough = norms - 2 * Q.apply("Gemm", points, transB=1)  # the query's own |q|² is left out
    enough = min(len(X), np.searchsorted(np.cumsum(np.sort(weights)), k) + 1)
    least, rows = rough.k_smallest_per_row(Q.graph.add_constant([enough], np.int64))
    limit = _kth_squared_distance(least, take(weights, rows), k) + _DISTANCE_TOLERANCE * (
        (Q * Q).sum() + norms.max()
    )
    count = (rough <= limit).astype(np.int64).sum().apply("ReduceMax", [0], keepdims=0)
    rows = rough.k_smallest_per_row(count)[1]
    differences = points.apply("Gather", rows) - Q.expand_dims(1)
    squared, order = (differences * differences).sum(2, keepdims=False).k_smallest_per_row(count)
    return squared, rows.apply("GatherElements", order, axis=1)


def mean_votes(
    Z: Tensor, X: Array, y: Array, weights: Array | None, k: int, by_distance: bool, classes: int
) -> Tensor:
    """Returns each class's share of the vote, [rows, classes], or for regression the neighbours'
    mean y, [rows, 1]."""
    weights = np.ones(len(X)) if weights is None else weights

    def vote(Q: Tensor) -> Tensor:
        squared, rows = _neighbour_distances_and_indices(Q.astype(float), X, weights, k)
        weight = take(weights, rows)
        radius, nearest = _kth_squared_distance(squared, weight, k), squared.min_per_row()
        inside = where(squared * MAX_RATIO_FOR_TIE < radius, weight, 0)
        tied = where(squared <= radius * MAX_RATIO_FOR_TIE, weight, 0) - inside
        vote_weight = inside + tied * (k - inside.sum()) / tied.sum()
        if by_distance:  # relative to the nearest, so that rows at distance 0 take the whole vote
            vote_weight = vote_weight * where(squared > nearest, np.sqrt(nearest / squared), 1)
        targets = take(y, rows).expand_dims(2)
        ballots = targets == np.arange(classes) if classes else targets
        return (vote_weight.expand_dims(2) * ballots).sum(keepdims=False) / vote_weight.sum()

    cells = max(len(X), 2 * k * max(X.shape[1], classes))  # the memory that one query row needs
    return map_in_batches(vote, Z, X.shape[1], max(1, _CELLS_PER_BATCH // cells))
