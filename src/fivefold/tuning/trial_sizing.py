"""Reduces a trial's effort and rows until the trial fits its time limit."""

from dataclasses import replace

import numpy as np

from fivefold.tuning.evaluator import TrialEvaluator
from fivefold.tuning.family import BaseFamily
from fivefold.tuning.outcome import Settings, TrialPlan

_MIN_TRAINING_ROWS = 200
_EFFORT_REDUCTION_FACTOR = 2**0.25
MAX_RATIO_TREATED_AS_EQUAL = 1.01  # efforts or costs within this ratio count as equal


def plan_within_time(
    evaluator: TrialEvaluator,
    family: BaseFamily,
    number: int,
    settings: Settings,
    max_seconds: float,
    effort: float = 1.0,
    required: bool = False,
) -> TrialPlan | None:
    """Plan a trial that fits in `max_seconds`, by reducing first its `effort` and then its rows.

    If even the smallest trial does not fit, return None, or with `required` that smallest trial.
    """
    stats, folds = evaluator.stats, len(evaluator.data.folds)
    rows = stats.max_train_rows
    while True:
        cost = folds * family.cost(settings, replace(stats, max_train_rows=rows), effort)
        at_min_effort = effort <= family.min_effort * MAX_RATIO_TREATED_AS_EQUAL
        smallest = at_min_effort and rows < 2 * _MIN_TRAINING_ROWS
        if cost <= max_seconds or (smallest and required and np.isfinite(cost)):
            return TrialPlan(number, family.name, settings, effort, rows, float(cost))
        if smallest:
            return None
        if at_min_effort:
            rows //= 2
        else:
            effort /= _EFFORT_REDUCTION_FACTOR
