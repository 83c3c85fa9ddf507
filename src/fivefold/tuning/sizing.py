"""Reduces a trial's effort and rows until the trial fits its time limit."""

from dataclasses import replace

import numpy as np

from fivefold.tuning.evaluator import TrialEvaluator
from fivefold.tuning.family import BaseFamily
from fivefold.tuning.outcome import Plan, Settings

_FEWEST_ROWS = 200
_EFFORT_STEP = 2**0.25
ROUNDING = 1.01  # efforts or costs within this ratio count as equal


def sized(
    evaluator: TrialEvaluator,
    family: BaseFamily,
    number: int,
    settings: Settings,
    allowance: float,
    effort: float = 1.0,
    insist: bool = False,
) -> Plan | None:
    """Plan a trial that fits in `max_seconds`, by reducing first its `effort` and then its rows.

    If even the smallest trial does not fit, return None, or with `required` that smallest trial.
    """
    stats, folds = evaluator.stats, len(evaluator.data.folds)
    rows = stats.rows
    while True:
        cost = folds * family.cost(settings, replace(stats, rows=rows), effort)
        least = effort <= family.least_effort * ROUNDING
        smallest = least and rows < 2 * _FEWEST_ROWS
        if cost <= allowance or (smallest and insist and np.isfinite(cost)):
            return Plan(number, family.name, settings, effort, rows, float(cost))
        if smallest:
            return None
        if least:
            rows //= 2
        else:
            effort /= _EFFORT_STEP
