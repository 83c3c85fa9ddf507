"""How far a few large errors rule a score of numbers."""

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import Notice
from fivefold.metrics.metric import Builtin, Metric
from fivefold.targets import Targets
from fivefold.task import HeldOut, PseudoRows

# From a tail index of ½ up, the variance of the losses is infinite. Among n normal errors the
# estimate seldom passes 0.55 + 30 / n; a further 0.2 leaves no doubt.
_HEAVY, _LUCK, _CERTAIN = 0.55, 30, 0.2
_FEW, _DECISIVE = 3, 2 / 3  # rows, and the share of the loss with which they decide a score
_NEGLIGIBLE = 1e-3  # of the target's variance: nobody asks just how small such errors are
# A bad pseudo-row's error, beside the worst that was seen. A heavy tail hides much of the loss in
# rarer rows, and adds up to so much over the fourth root of the count. Both are set by simulation.
_WORSE, _HIDDEN = 1.3, 5.0


def squared_errors(held: HeldOut) -> Array:
    return held.targets.weights * (held.targets.y - held.predictions) ** 2


def heaviness(held: HeldOut) -> float:
    """From 0, for errors whose tail is light, to 1. By Hill's estimator."""
    losses = np.bincount(held.clusters, squared_errors(held))
    losses = np.sort(losses[losses > 0])
    if not (count := min(int(2 * np.sqrt(len(losses))), len(losses) // 3)):
        return 0.0
    index = np.log(losses[-count:] / losses[-count - 1]).mean()
    return float(np.clip((index - _HEAVY - _LUCK / len(losses)) / _CERTAIN, 0, 1))


def number_pseudo_rows(held: HeldOut) -> tuple[PseudoRows, PseudoRows]:
    """The bad rows are the cluster that added most to the squared error, but further off. The
    perfect ones are the cluster whose predictions were boldest, come true."""
    y, weights, predictions = held.targets.y, held.targets.weights, held.predictions

    def greatest(values: Array) -> Array:
        return held.clusters == np.bincount(held.clusters, values).argmax()

    def as_one(rows: Array, truth: Array, said: Array) -> PseudoRows:
        return PseudoRows(
            Targets(truth, weights[rows]), said, np.zeros(len(truth), int), np.ones(1)
        )

    worst = greatest(squared_errors(held))
    bold = greatest(weights * (predictions - np.average(y, weights=weights)) ** 2)
    hidden = max(held.heaviness, heaviness(held)) * _HIDDEN / (held.clusters.max() + 1) ** 0.25
    beyond = (_WORSE + hidden - 1) * (y - predictions)[worst]
    # The truth moves, so that a constant guess suffers too; but not towards a floor of zero.
    falls = np.minimum(beyond, 0) * (y.min() >= 0)
    come_true = np.clip(predictions[bold], y.min(), y.max())
    return (
        as_one(worst, y[worst] + beyond - falls, predictions[worst] - falls),
        as_one(bold, come_true, come_true),
    )


def uncertain_score(out_of_fold: HeldOut, test: HeldOut | None, metric: Metric) -> list[Notice]:
    """A warning if a few of all the rows that were ever held out bear most of the loss."""
    task, targets, predictions = out_of_fold.task, out_of_fold.targets, out_of_fold.predictions
    if not isinstance(metric, Builtin):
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
