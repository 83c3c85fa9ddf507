"""What a score is judged against: the best guess that ignores the columns, and perfect answers."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.budget.loops import sampled
from fivefold.metrics.metric import Metric
from fivefold.runtime.heads import EVEN
from fivefold.targets import Targets
from fivefold.task import HeldOut, Task

_ROWS = 10_000  # enough to choose one number, and few enough for a slow metric
GRID = 17  # numbers tried over the target's range, and then again round the best of them
_TIME_SHARE, _FEWEST_TRIED = 0.15, 3  # of what is left of a budget; guesses, however late it is


def guessing(held: HeldOut, constant: Array) -> HeldOut:
    """The same rows, each given the constant; with an exposure, the constant is a rate."""
    guesses = held.targets.exposed(np.broadcast_to(constant, held.predictions.shape))
    return replace(held, predictions=guesses, threshold=EVEN)


def prefers_errors(task: Task, metric: Metric, training: Targets, constant: Array) -> bool:
    """Whether perfect answers lose to the constant, or to the same answers in random order.

    If they beat either, the metric does reward being right, whatever else it charges for.
    """
    targets = thinned(training)
    if metric.needs == "predictions":
        truth, constant = targets.y, task.decide(constant, EVEN)
    else:
        truth = task.perfect(targets.y)
    wrong = np.broadcast_to(constant, truth.shape), np.random.default_rng(0).permutation(truth)
    perfect, *others = (_loss(task, metric, targets, answers) for answers in (truth, *wrong))
    differences = [perfect - other for other in others if not np.isclose(perfect, other, atol=0)]
    defined = [difference for difference in differences if not np.isnan(difference)]
    return bool(defined) and min(defined) > 0


def thinned(targets: Targets) -> Targets:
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


def best_guess(task: Task, metric: Metric, targets: Targets, candidates: Array) -> int:
    """The position of the best, and of equals the first."""

    def losses_at(some: Any) -> Array:
        each = (np.broadcast_to(one, (len(targets), *one.shape)) for one in candidates[some])
        return np.array([_loss(task, metric, targets, targets.exposed(one)) for one in each])

    least = len(candidates) if metric.vectorised else _FEWEST_TRIED
    tried, losses = sampled(losses_at, len(candidates), _TIME_SHARE, least)
    return int(tried[np.argmin(np.where(np.isnan(losses), np.inf, losses))])


def best_on_grid(task: Task, metric: Metric, targets: Targets, usual: Array, grid: Array) -> Array:
    """The best of `usual`, the rising `grid`, and a finer grid round the best of that."""
    best = best_guess(task, metric, targets, grid)
    finer = np.linspace(grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)], GRID)
    candidates = np.concatenate([[usual, grid[best]], finer])
    return candidates[best_guess(task, metric, targets, candidates)]
