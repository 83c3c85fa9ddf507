"""The baselines for judging a score: the best constant guess, and perfect predictions."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.budget.loops import evaluate_grid_within_budget
from fivefold.metrics.metric import Metric
from fivefold.runtime.heads import DEFAULT_THRESHOLD
from fivefold.targets import Targets
from fivefold.task import HeldOutPredictions, Task

_MAX_TARGET_SUBSAMPLE_ROWS = 10_000  # enough to choose one number, and few enough for a slow metric
CONSTANT_GRID_SIZE = 17  # tried over the target's range, then again around the best one
_CONSTANT_SEARCH_TIME_SHARE = 0.15
_MIN_CONSTANTS_TRIED = 3  # even if the budget has run out


def with_constant_predictions(held_out: HeldOutPredictions, constant: Array) -> HeldOutPredictions:
    """Returns the same rows with the constant as every prediction; with an exposure, as a rate."""
    guesses = held_out.targets.scale_by_exposure(
        np.broadcast_to(constant, held_out.predictions.shape)
    )
    return replace(held_out, predictions=guesses, threshold=DEFAULT_THRESHOLD)


def metric_direction_seems_reversed(
    task: Task, metric: Metric, training: Targets, constant: Array
) -> bool:
    """Whether perfect predictions score worse than both the constant guess and a shuffle of them.

    If they beat either, the metric does reward being right, whatever else it penalises. Ties and
    undefined scores are ignored.
    """
    targets = subsample_targets_by_rank(training)
    if metric.needs == "predictions":
        truth, constant = targets.y, task.point_predictions(constant, DEFAULT_THRESHOLD)
    else:
        truth = task.perfect_predictions(targets.y)
    wrong = np.broadcast_to(constant, truth.shape), np.random.default_rng(0).permutation(truth)
    perfect, *others = (
        _loss_or_nan(task, metric, targets, predictions) for predictions in (truth, *wrong)
    )
    differences = [perfect - other for other in others if not np.isclose(perfect, other, atol=0)]
    defined = [difference for difference in differences if not np.isnan(difference)]
    return bool(defined) and min(defined) > 0


def subsample_targets_by_rank(targets: Targets) -> Targets:
    """Returns a subsample evenly spaced in the order of y, which keeps y's distribution."""
    step = -(-len(targets) // _MAX_TARGET_SUBSAMPLE_ROWS)
    return targets[np.sort(np.argsort(targets.y)[step // 2 :: step])]


def _loss_or_nan(task: Task, metric: Metric, targets: Targets, predictions: Array) -> float:
    """Returns the loss of predictions given in the form that the metric needs; NaN if undefined."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return metric.sign * float(
                metric.score(targets.y, predictions, targets.weight, task.class_count)
            )
        except Exception:  # a user's metric may raise anything
            return np.nan


def best_constant_index(task: Task, metric: Metric, targets: Targets, candidates: Array) -> int:
    """Returns the index of the candidate constant that scores best; the first, in a tie."""

    def losses_at(some: Any) -> Array:
        each = (np.broadcast_to(one, (len(targets), *one.shape)) for one in candidates[some])
        return np.array(
            [_loss_or_nan(task, metric, targets, targets.scale_by_exposure(one)) for one in each]
        )

    min_tried = len(candidates) if metric.vectorised else _MIN_CONSTANTS_TRIED
    tried, losses = evaluate_grid_within_budget(
        losses_at, len(candidates), _CONSTANT_SEARCH_TIME_SHARE, min_tried
    )
    return int(tried[np.argmin(np.where(np.isnan(losses), np.inf, losses))])


def best_constant_on_grid(
    task: Task, metric: Metric, targets: Targets, default: Array, grid: Array
) -> Array:
    """Returns the best among `default`, the ascending `grid`, and a finer grid around its best."""
    best = best_constant_index(task, metric, targets, grid)
    finer = np.linspace(
        grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)], CONSTANT_GRID_SIZE
    )
    candidates = np.concatenate([[default, grid[best]], finer])
    return candidates[best_constant_index(task, metric, targets, candidates)]
