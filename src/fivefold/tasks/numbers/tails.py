"""Measures how much a few large errors dominate a regression score."""

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import Notice
from fivefold.metrics.metric import Builtin, Metric
from fivefold.targets import Targets
from fivefold.task import HeldOut, PseudoRows

# From a tail index of ½ up, the variance of the losses is infinite. Among n normal errors the
# estimate seldom exceeds 0.55 + 30 / n; at a further 0.2 the tail is certainly heavy.
_HEAVY = 0.55
_LUCK = 30
_CERTAIN = 0.2
# A score is uncertain if this many rows account for more than this share of the loss.
_FEW = 3
_DECISIVE = 2 / 3
_NEGLIGIBLE = 1e-3  # relative to the target's variance; such errors need no warning
# A bad pseudo-row's error is the worst observed error times the first factor. A heavy tail hides
# much of the loss in rarer rows, so it raises that factor by up to the second, divided by the
# fourth root of the number of clusters. Both were set by simulation.
_WORSE = 1.3
_HIDDEN = 5.0


def squared_errors(held: HeldOut) -> Array:
    return held.targets.weights * (held.targets.y - held.predictions) ** 2


def heaviness(held: HeldOut) -> float:
    """How heavy the tail of the errors is, from 0 (light) to 1, by Hill's estimator."""
    losses = np.bincount(held.clusters, squared_errors(held))
    losses = np.sort(losses[losses > 0])
    if not (count := min(int(2 * np.sqrt(len(losses))), len(losses) // 3)):
        return 0.0
    index = np.log(losses[-count:] / losses[-count - 1]).mean()
    return float(np.clip((index - _HEAVY - _LUCK / len(losses)) / _CERTAIN, 0, 1))


def number_pseudo_rows(held: HeldOut) -> tuple[PseudoRows, PseudoRows]:
    """Badly predicted and perfectly predicted pseudo-rows, the prior of a score's confidence
    interval.

    The bad rows are the cluster with the largest squared error, with that error enlarged. The
    perfect rows are the cluster whose predictions are furthest from the mean, with targets equal to
    the predictions.
    """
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
    # The target is moved, so that a constant guess also scores worse. But a target that is never
    # negative is not lowered: the prediction is raised instead.
    falls = np.minimum(beyond, 0) * (y.min() >= 0)
    come_true = np.clip(predictions[bold], y.min(), y.max())
    return (
        as_one(worst, y[worst] + beyond - falls, predictions[worst] - falls),
        as_one(bold, come_true, come_true),
    )


def uncertain_score(out_of_fold: HeldOut, test: HeldOut | None, metric: Metric) -> list[Notice]:
    """A warning if a few of the out-of-fold and test rows account for most of the loss."""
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
        f"A few rows decide the score: {_FEW} of {len(y):,} account for "
        f"{share:.0%} of the loss, so {metric.name} on new rows may lie outside its interval. "
        "Check the largest errors, or get more rows."
    )
    return [Notice("uncertain_score", message)]
