"""Converts a k-nearest-neighbours model to ONNX, with the same rules for weights and ties as
fivefold's own prediction."""

import numpy as np

from fivefold.arrays import Array
from fivefold.export.graph import Tensor, in_blocks, take, where
from fivefold.kernels.neighbours import TIE

_CELLS_AT_ONCE = 2**21
# As a share of |q|² + |x|², this exceeds a matrix product's rounding error and the width of a tie.
_ROUNDING = 1e-11


def _kth(squared: Tensor, weights: Tensor, k: int) -> Tensor:
    """Returns the squared distance at which the neighbours' cumulative weight reaches k. Each row
    of `squared` must be in increasing order."""
    return where(weights.apply("CumSum", 1) * TIE >= k, squared, np.inf).min()


def _nearest(Q: Tensor, X: Array, weights: Array, k: int) -> tuple[Tensor, Tensor]:
    """Returns the sorted squared distances and the positions of enough nearby training rows to
    include every row that gets a vote.

    A matrix product finds the rows. The product has rounding error, so the distances are then
    recomputed from coordinate differences.
    """
    points, norms = Q.like(X), np.einsum("ij,ij->i", X, X, dtype=float)
    rough = norms - 2 * Q.apply("Gemm", points, transB=1)  # the query's own |q|² is left out
    enough = min(len(X), np.searchsorted(np.cumsum(np.sort(weights)), k) + 1)
    least, rows = rough.smallest(Q.graph.constant([enough], np.int64))
    limit = _kth(least, take(weights, rows), k) + _ROUNDING * ((Q * Q).sum() + norms.max())
    count = (rough <= limit).astype(np.int64).sum().apply("ReduceMax", [0], keepdims=0)
    rows = rough.smallest(count)[1]
    differences = points.apply("Gather", rows) - Q.with_axis(1)
    squared, order = (differences * differences).sum(2, keepdims=False).smallest(count)
    return squared, rows.apply("GatherElements", order, axis=1)


def mean_votes(
    Z: Tensor, X: Array, y: Array, weights: Array | None, k: int, by_distance: bool, classes: int
) -> Tensor:
    """Returns each class's share of the vote, [rows, classes], or for regression the neighbours'
    mean y, [rows, 1]."""
    weights = np.ones(len(X)) if weights is None else weights

    def vote(Q: Tensor) -> Tensor:
        squared, rows = _nearest(Q.astype(float), X, weights, k)
        weight = take(weights, rows)
        radius, nearest = _kth(squared, weight, k), squared.min()
        inside = where(squared * TIE < radius, weight, 0)
        ring = where(squared <= radius * TIE, weight, 0) - inside
        say = inside + ring * (k - inside.sum()) / ring.sum()
        if by_distance:  # relative to the nearest, so that rows at distance 0 take the whole vote
            say = say * where(squared > nearest, np.sqrt(nearest / squared), 1)
        targets = take(y, rows).with_axis(2)
        ballots = targets == np.arange(classes) if classes else targets
        return (say.with_axis(2) * ballots).sum(keepdims=False) / say.sum()

    cells = max(len(X), 2 * k * max(X.shape[1], classes))  # the memory that one query row needs
    return in_blocks(vote, Z, X.shape[1], max(1, _CELLS_AT_ONCE // cells))
