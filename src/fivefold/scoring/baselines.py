"""The baselines for judging a score: the best constant guess, and perfect predictions."""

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
GRID = 17  # tried over the target's range, then again around the best one
_TIME_SHARE = 0.15
_FEWEST_TRIED = 3  # even if the budget has run out


def guessing(held: HeldOut, constant: Array) -> HeldOut:
    """Returns the same rows with the constant as every prediction; with an exposure, as a rate."""
    guesses = held.targets.exposed(np.broadcast_to(constant, held.predictions.shape))
    return replace(held, predictions=guesses, threshold=EVEN)


def prefers_errors(task: Task, metric: Metric, training: Targets, constant: Array) -> bool:
    """Whether perfect predictions score worse than both the constant guess and a shuffle of them.

    If they beat either, the metric does reward being right, whatever else it penalises. Ties and
    undefined scores are ignored.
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
    """Returns a subsample evenly spaced in the order of y, which keeps y's distribution."""
    step = -(-len(targets) // _ROWS)
    return targets[np.sort(np.argsort(targets.y)[step // 2 :: step])]


def _loss(task: Task, metric: Metric, targets: Targets, answers: Array) -> float:
    """Returns the loss of predictions given in the form that the metric needs; NaN if undefined."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return metric.sign * float(
                metric.score(targets.y, answers, targets.weight, task.classes)
            )
        except Exception:  # a user's metric may raise anything
            return np.nan


def best_guess(task: Task, metric: Metric, targets: Targets, candidates: Array) -> int:
    """Returns the index of the candidate constant that scores best; the first, in a tie."""

    def losses_at(some: Any) -> Array:
        each = (np.broadcast_to(one, (len(targets), *one.shape)) for one in candidates[some])
        return np.array([_loss(task, metric, targets, targets.exposed(one)) for one in each])

    least = len(candidates) if metric.vectorised else _FEWEST_TRIED
    tried, losses = sampled(losses_at, len(candidates), _TIME_SHARE, least)
    return int(tried[np.argmin(np.where(np.isnan(losses), np.inf, losses))])


def best_on_grid(task: Task, metric: Metric, targets: Targets, usual: Array, grid: Array) -> Array:
    """Returns the best among `default`, the ascending `grid`, and a finer grid around its best."""
    best = best_guess(task, metric, targets, grid)
    finer = np.linspace(grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)], GRID)
    candidates = np.concatenate([[usual, grid[best]], finer])
    return candidates[best_guess(task, metric, targets, candidates)]
