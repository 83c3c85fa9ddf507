"""How thorough a trial can be for what it may cost."""

from dataclasses import replace

import numpy as np

from fivefold.tuning.evaluator import TrialEvaluator
from fivefold.tuning.family import BaseFamily
from fivefold.tuning.outcome import Plan, Settings

_FEWEST_ROWS = 200  # that a sample trains on
_EFFORT_STEP, ROUNDING = 2**0.25, 1.01


def sized(
    evaluator: TrialEvaluator,
    family: BaseFamily,
    number: int,
    settings: Settings,
    allowance: float,
    effort: float = 1.0,
    insist: bool = False,
) -> Plan | None:
    """A trial of at most this `effort`. If that is too costly it gets less, and then fewer rows."""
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
