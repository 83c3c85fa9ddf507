"""The vote of the k nearest rows in ONNX, with the same rule for weights and ties as our own."""

import numpy as np

from fivefold.arrays import Array
from fivefold.export.graph import Tensor, in_blocks, take, where
from fivefold.kernels.neighbours import TIE

_CELLS_AT_ONCE = 2**21
_ROUNDING = 1e-11  # as a share of |q|² + |x|², more than a product can lose or a tie can span


def _kth(squared: Tensor, weights: Tensor, k: int) -> Tensor:
    """The squared distance at which the weight reaches k. Each row of `squared` rises."""
    return where(weights.apply("CumSum", 1) * TIE >= k, squared, np.inf).min()


def _nearest(Q: Tensor, X: Array, weights: Array, k: int) -> tuple[Tensor, Tensor]:
    """Squared distances, rising, and positions of rows that include all those with a vote.

    A matrix product finds them. It rounds, so they are then measured again by their differences.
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
    """[rows, classes]: each class's share of the vote; or with no classes the mean y, [rows, 1]."""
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

    cells = max(len(X), 2 * k * max(X.shape[1], classes))  # that one query needs
    return in_blocks(vote, Z, X.shape[1], max(1, _CELLS_AT_ONCE // cells))
