"""The decision rule that turns probabilities into a class: misclassification costs, and the
threshold."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.budget.loops import evaluate_grid_within_budget
from fivefold.errors import InputError, Notice
from fivefold.metrics.metric import Metric
from fivefold.tables import Target
from fivefold.tables.column_names import quoted_list
from fivefold.targets import Targets
from fivefold.task import HeldOutPredictions
from fivefold.tasks.custom_losses import CustomLossTask, wrap_custom_loss

_THRESHOLD_GRID_SIZE = 60  # evenly spaced in log odds
# the share of the remaining budget that tuning the threshold may use
_THRESHOLD_TUNING_TIME_SHARE = 0.3
_MIN_THRESHOLDS_TRIED = 8  # even if no time is left
_GRID_END_QUANTILES = (0.01, 0.999)  # positives may be very rare
_THRESHOLD_LIMITS = (1e-4, 1 - 1e-4)
_FLAG_SHARE_TOLERANCE = 0.25  # relative to the share that was asked for
_SMOOTHING_WEIGHTS = (1, 2, 3, 2, 1)  # over neighbouring thresholds, so that a chance spike loses


def threshold_from_costs(false_alarm: float, miss: float) -> float:
    """The threshold that minimises expected cost: above this probability p, (1 − p) × false_alarm
    is less than p × miss."""
    return false_alarm / (false_alarm + miss)


def threshold_for_flag_share(share: float, targets: Targets, predictions: Array) -> float:
    """The threshold that flags as nearly `share` of the rows, by weight, as ties allow."""
    values, place = np.unique(predictions.astype(float), return_inverse=True)
    above = 1 - np.cumsum(np.bincount(place, targets.weights)) / targets.weights.sum()
    last = int(np.abs(above - share).argmin())  # the highest value that is not flagged
    return float(values[last] + np.append(values, 1)[last + 1]) / 2


def missed_flag_share_notices(share: float, held: HeldOutPredictions) -> list[Notice]:
    """A warning if the share of rows flagged is far from the requested `share`."""
    flagged = float(np.average(held.predictions > held.threshold, weights=held.targets.weights))
    if abs(flagged - share) <= _FLAG_SHARE_TOLERANCE * share:
        return []
    message = (
        f"No threshold flags {100 * share:g}% of the rows, as too many have the same probability, "
        f"or they are too few. The nearest flags {flagged:.1%}. For an exact count, use --top."
    )
    return [Notice("flag_share", message)]


def best_threshold(metric: Metric, targets: Targets, predictions: Array) -> float:
    low, high = np.clip(np.quantile(predictions, _GRID_END_QUANTILES), *_THRESHOLD_LIMITS)
    logits = np.linspace(np.log(low / (1 - low)), np.log(high / (1 - high)), _THRESHOLD_GRID_SIZE)
    grid = 1 / (1 + np.exp(-logits))

    def losses_at(some: Any) -> Array:
        calls = (predictions > grid[some, None]).astype(np.intp)
        scores = metric.score(targets.y, calls, targets.weight, 2)
        return np.nan_to_num(metric.sign * scores, nan=np.inf)

    least = _THRESHOLD_GRID_SIZE if metric.vectorised else _MIN_THRESHOLDS_TRIED
    tried, losses = evaluate_grid_within_budget(
        losses_at, _THRESHOLD_GRID_SIZE, _THRESHOLD_TUNING_TIME_SHARE, least
    )
    losses = np.interp(np.arange(_THRESHOLD_GRID_SIZE), tried, losses)
    smooth = np.convolve(
        np.pad(losses, len(_SMOOTHING_WEIGHTS) // 2, "edge"), _SMOOTHING_WEIGHTS, "valid"
    )
    best = np.flatnonzero(smooth <= smooth.min() + 1e-12)
    return float(grid[best[len(best) // 2]])


def costs_implied_by_loss(loss: Any, task: CustomLossTask) -> tuple[float, ...] | None:
    """The class costs that a user's loss implies, or None if they are equal. Probabilities are
    calibrated, so a loss's class weights can take effect only in the decision rule."""
    if loss is None:
        return None
    costs = wrap_custom_loss(loss, task, Targets(np.arange(task.class_count))).implied_class_costs(
        task.class_count
    )
    return tuple(costs.tolist()) if np.ptp(costs) else None


def ordered_class_costs(
    given: Mapping[str, float] | None, target: Target
) -> tuple[float, ...] | None:
    """The `costs` option, validated and put in the order of the target's classes."""
    if given is None:
        return None
    named = {target.class_position(label, "A key of costs"): cost for label, cost in given.items()}
    if len(named) < len(given):
        raise InputError(f"costs names one class twice, among {', '.join(map(repr, given))}.")
    if lacking := [
        label for k, label in enumerate(np.asarray(target.classes).tolist()) if k not in named
    ]:
        raise InputError(
            f"costs gives no cost for {quoted_list(lacking)}. Name every class, with what it costs "
            "to get one of its rows wrong: only their ratio decides what is predicted."
        )
    costs = tuple(named[k] for k in range(len(named)))
    if not any(costs):
        raise InputError("Every class has a cost of 0. Give at least one class a higher cost.")
    return costs
