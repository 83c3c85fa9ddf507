"""How far a few large errors rule a score of numbers."""

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import Notice
from fivefold.metrics.metric import Builtin, Metric
from fivefold.scoring.held_out import HeldOut

# From a tail index of ½ up, the variance of the losses is infinite. Among n normal errors the
# estimate seldom passes 0.55 + 30 / n; a further 0.2 leaves no doubt.
_HEAVY, _LUCK, _CERTAIN = 0.55, 30, 0.2
_FEW, _DECISIVE = 3, 2 / 3  # rows, and the share of the loss with which they decide a score
_NEGLIGIBLE = 1e-3  # of the target's variance: nobody asks just how small such errors are


def squared_errors(held: HeldOut) -> Array:
    return held.targets.weights * (held.targets.y - held.predictions) ** 2


def heaviness(held: HeldOut) -> float:
    """From 0, for errors whose tail is light or for classes, to 1. By Hill's estimator."""
    if held.task.classes:
        return 0.0
    losses = np.bincount(held.clusters, squared_errors(held))
    losses = np.sort(losses[losses > 0])
    if not (count := min(int(2 * np.sqrt(len(losses))), len(losses) // 3)):
        return 0.0
    index = np.log(losses[-count:] / losses[-count - 1]).mean()
    return float(np.clip((index - _HEAVY - _LUCK / len(losses)) / _CERTAIN, 0, 1))


def uncertain_score(out_of_fold: HeldOut, test: HeldOut | None, metric: Metric) -> list[Notice]:
    """A warning if a few of all the rows that were ever held out bear most of the loss."""
    task, targets, predictions = out_of_fold.task, out_of_fold.targets, out_of_fold.predictions
    if task.classes or not isinstance(metric, Builtin):
        return []
    if test is not None:
        targets, predictions = (
            targets.joined(test.targets),
            np.append(predictions, test.predictions),
        )
    y, weights = targets.y, targets.weights
    if len(y) <= _FEW or np.mean((y - predictions) ** 2) <= _NEGLIGIBLE * y.var():
        return []
    # Each row is scored as a table of its own.
    losses = weights * task.steering(metric).function(y[:, None], predictions[:, None], None, 0)
    share = np.partition(losses, -_FEW)[-_FEW:].sum() / losses.sum()
    if share <= _DECISIVE:
        return []
    message = (
        f"A few rows decide the score: {_FEW} of {len(y):,} bear {share:.0%} of the loss, so "
        f"{metric.name} on new rows may lie outside its interval. Check the largest errors, "
        "or get more rows."
    )
    return [Notice("uncertain_score", message)]
