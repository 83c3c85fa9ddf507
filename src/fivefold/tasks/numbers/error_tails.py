"""Measures how much a few large errors dominate a regression score."""

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import Notice
from fivefold.metrics.metric import BuiltinMetric, Metric
from fivefold.targets import Targets
from fivefold.task import HeldOutPredictions, PseudoRows

# From a tail index of ½ up, the variance of the losses is infinite. Among n normal errors the
# estimate seldom exceeds 0.55 + 30 / n; at a further 0.2 the tail is certainly heavy.
_HEAVY_TAIL_INDEX = 0.55
_TAIL_INDEX_SMALL_SAMPLE_MARGIN = 30
_TAIL_INDEX_RAMP_WIDTH = 0.2
# A score is uncertain if this many rows account for more than this share of the loss.
_WORST_ROW_COUNT = 3
_MAX_WORST_ROWS_LOSS_SHARE = 2 / 3
_NEGLIGIBLE_RELATIVE_MSE = 1e-3  # relative to the target's variance; such errors need no warning
# A bad pseudo-row's error is the worst observed error times the first factor. A heavy tail hides
# much of the loss in rarer rows, so it raises that factor by up to the second, divided by the
# fourth root of the number of clusters. Both were set by simulation.
_PSEUDO_ROW_ERROR_FACTOR = 1.3
_HEAVY_TAIL_ERROR_FACTOR = 5.0


def weighted_squared_errors(held: HeldOutPredictions) -> Array:
    return held.targets.weights * (held.targets.y - held.predictions) ** 2


def tail_heaviness(held: HeldOutPredictions) -> float:
    """How heavy the tail of the errors is, from 0 (light) to 1, by Hill's estimator."""
    losses = np.bincount(held.cluster_ids, weighted_squared_errors(held))
    losses = np.sort(losses[losses > 0])
    if not (count := min(int(2 * np.sqrt(len(losses))), len(losses) // 3)):
        return 0.0
    index = np.log(losses[-count:] / losses[-count - 1]).mean()
    return float(
        np.clip(
            (index - _HEAVY_TAIL_INDEX - _TAIL_INDEX_SMALL_SAMPLE_MARGIN / len(losses))
            / _TAIL_INDEX_RAMP_WIDTH,
            0,
            1,
        )
    )


def number_pseudo_rows(held: HeldOutPredictions) -> tuple[PseudoRows, PseudoRows]:
    """Badly predicted and perfectly predicted pseudo-rows, the prior of a score's confidence
    interval.

    The bad rows are the cluster with the largest squared error, with that error enlarged. The
    perfect rows are the cluster whose predictions are furthest from the mean, with targets equal to
    the predictions.
    """
    y, weights, predictions = held.targets.y, held.targets.weights, held.predictions

    def top_cluster(values: Array) -> Array:
        return held.cluster_ids == np.bincount(held.cluster_ids, values).argmax()

    def as_one(rows: Array, truth: Array, predicted: Array) -> PseudoRows:
        return PseudoRows(
            Targets(truth, weights[rows]), predicted, np.zeros(len(truth), int), np.ones(1)
        )

    worst = top_cluster(weighted_squared_errors(held))
    most_extreme = top_cluster(weights * (predictions - np.average(y, weights=weights)) ** 2)
    hidden = (
        max(held.tail_heaviness, tail_heaviness(held))
        * _HEAVY_TAIL_ERROR_FACTOR
        / (held.cluster_ids.max() + 1) ** 0.25
    )
    beyond = (_PSEUDO_ROW_ERROR_FACTOR + hidden - 1) * (y - predictions)[worst]
    # The target is moved, so that a constant guess also scores worse. But a target that is never
    # negative is not lowered: the prediction is raised instead.
    falls = np.minimum(beyond, 0) * (y.min() >= 0)
    exact = np.clip(predictions[most_extreme], y.min(), y.max())
    return (
        as_one(worst, y[worst] + beyond - falls, predictions[worst] - falls),
        as_one(most_extreme, exact, exact),
    )


def uncertain_score_notices(
    out_of_fold: HeldOutPredictions, test: HeldOutPredictions | None, metric: Metric
) -> list[Notice]:
    """A warning if a few of the out-of-fold and test rows account for most of the loss."""
    task, targets, predictions = out_of_fold.task, out_of_fold.targets, out_of_fold.predictions
    if not isinstance(metric, BuiltinMetric):
        return []
    if test is not None:
        targets = targets.concatenate(test.targets)
        predictions = np.append(predictions, test.predictions)
    y, weights = targets.y, targets.weights
    if (
        len(y) <= _WORST_ROW_COUNT
        or np.mean((y - predictions) ** 2) <= _NEGLIGIBLE_RELATIVE_MSE * y.var()
    ):
        return []
    # Each row is scored as a table of its own.
    losses = weights * task.search_metric(metric).function(
        y[:, None], predictions[:, None], None, 0
    )
    share = np.partition(losses, -_WORST_ROW_COUNT)[-_WORST_ROW_COUNT:].sum() / losses.sum()
    if share <= _MAX_WORST_ROWS_LOSS_SHARE:
        return []
    message = (
        f"A few rows decide the score: {_WORST_ROW_COUNT} of {len(y):,} account for "
        f"{share:.0%} of the loss, so {metric.name} on new rows may lie outside its interval. "
        "Check the largest errors, or get more rows."
    )
    return [Notice("uncertain_score", message)]
