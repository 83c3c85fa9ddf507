"""What a score is judged against: the best guess that ignores the columns, and perfect answers."""

import warnings
from dataclasses import replace
from functools import singledispatch
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.kernels.pacing import sampled
from fivefold.metrics.metric import Builtin, Metric
from fivefold.runtime.heads import EVEN
from fivefold.scoring.held_out import HeldOut
from fivefold.targets import Targets
from fivefold.tasks import Classification, Task

_ROWS = 10_000  # enough to choose one number, and few enough for a slow metric
_CLASSES = 20  # of many classes, only the commonest are tried as the guess
_GRID = 17  # numbers tried over the target's range, and then again round the best of them
_TIME_SHARE, _FEWEST_TRIED = 0.15, 3  # of what is left of a budget; guesses, however late it is
_DOUBT = 1e-6  # left in a sure probability, so that its log is finite


def best_constant(task: Task, metric: Metric, training: Targets) -> Array:
    """The one prediction that scores best on the training rows."""
    calls_classes = task.classes and metric.needs == "predictions"
    usual = task.constant(training, task.default_loss(metric))
    if isinstance(metric, Builtin) and metric.reported and not calls_classes:
        return usual
    return _searched(task, metric, _thinned(training), usual)


def guessing(held: HeldOut, constant: Array) -> HeldOut:
    """The same rows, each given the constant; with an exposure, the constant is a rate."""
    guesses = held.targets.exposed(np.broadcast_to(constant, held.predictions.shape))
    return replace(held, predictions=guesses, threshold=EVEN)


def prefers_errors(task: Task, metric: Metric, training: Targets, constant: Array) -> bool:
    """Whether perfect answers lose to the constant, or to the same answers in random order.

    If they beat either, the metric does reward being right, whatever else it charges for.
    """
    targets = _thinned(training)
    if metric.needs == "predictions":
        truth, constant = targets.y, task.decide(constant, EVEN)
    else:
        truth = _sure(task, targets.y)
    wrong = np.broadcast_to(constant, truth.shape), np.random.default_rng(0).permutation(truth)
    perfect, *others = (_loss(task, metric, targets, answers) for answers in (truth, *wrong))
    differences = [perfect - other for other in others if not np.isclose(perfect, other, atol=0)]
    defined = [difference for difference in differences if not np.isnan(difference)]
    return bool(defined) and min(defined) > 0


def _thinned(targets: Targets) -> Targets:
    """Rows evenly spaced in the order of y, which keeps its distribution."""
    step = -(-len(targets) // _ROWS)
    return targets[np.sort(np.argsort(targets.y)[step // 2 :: step])]


def _loss(task: Task, metric: Metric, targets: Targets, answers: Array) -> float:
    """Of answers in the form that the metric needs; NaN where it is undefined."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return metric.sign * float(
                metric.score(targets.y, answers, targets.weight, task.classes)
            )
        except Exception:  # a user's metric may raise anything
            return np.nan


def _best(task: Task, metric: Metric, targets: Targets, candidates: Array) -> int:
    """The position of the best, and of equals the first."""

    def losses_at(some: Any) -> Array:
        each = (np.broadcast_to(one, (len(targets), *one.shape)) for one in candidates[some])
        return np.array([_loss(task, metric, targets, targets.exposed(one)) for one in each])

    least = len(candidates) if metric.vectorised else _FEWEST_TRIED
    tried, losses = sampled(losses_at, len(candidates), _TIME_SHARE, least)
    return int(tried[np.argmin(np.where(np.isnan(losses), np.inf, losses))])


def _on_grid(task: Task, metric: Metric, targets: Targets, usual: Array, grid: Array) -> Array:
    """The best of `usual`, the rising `grid`, and a finer grid round the best of that."""
    best = _best(task, metric, targets, grid)
    finer = np.linspace(grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)], _GRID)
    candidates = np.concatenate([[usual, grid[best]], finer])
    return candidates[_best(task, metric, targets, candidates)]


@singledispatch
def _searched(task: Task, metric: Metric, targets: Targets, usual: Array) -> Array:
    quantiles = np.quantile(
        targets.y / targets.exposure, np.linspace(0, 1, _GRID), method="nearest"
    )
    return _on_grid(task, metric, targets, usual, np.unique(quantiles))


@_searched.register
def _among_classes(task: Classification, metric: Metric, targets: Targets, usual: Array) -> Array:
    if metric.needs != "predictions" and task.outputs == 1:
        return _on_grid(task, metric, targets, usual, np.linspace(_DOUBT, 1 - _DOUBT, _GRID))
    commonest = np.argsort(-np.bincount(targets.y, targets.weight, task.classes))[:_CLASSES]
    if metric.needs == "predictions":
        return _sure(task, commonest)[_best(task, metric, targets, commonest)]
    candidates = np.concatenate([[usual], _sure(task, commonest)])
    return candidates[_best(task, metric, targets, candidates)]


@singledispatch
def _sure(task: Task, y: Array) -> Array:
    """Predictions that answer y."""
    return y


@_sure.register
def _of_classes(task: Classification, y: Array) -> Array:
    probabilities = np.full((len(y), task.classes), _DOUBT / (task.classes - 1))
    probabilities[np.arange(len(y)), y] = 1 - _DOUBT
    return task.compact(probabilities)
