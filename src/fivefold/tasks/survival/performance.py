"""Predicted survival curves beside Kaplan-Meier curves, for groups of held-out rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fivefold.arrays import Array
from fivefold.metrics.survival import LifeTable
from fivefold.runtime.survival import SurvivalHead
from fivefold.task import HeldOutPredictions

_POINTS_PER_CURVE = 120
_MAX_RISK_GROUPS = 4
_MAX_CALIBRATION_GROUPS = 10
_MIN_ROWS_PER_GROUP = 30
_MIN_ROWS_AT_RISK = 5  # for a group's Kaplan-Meier curve to be drawn


@dataclass(frozen=True, eq=False)
class SurvivalPerformance:
    """Predicted and observed survival for groups of rows, from the highest risk to the lowest. An
    observed value is NaN where too few rows were still at risk."""

    times: Array
    predicted: Array  # [groups, times]: the mean probability of no event yet
    observed: Array
    checked_times: Array  # the times of the calibration figure
    # [checked times, groups, 2]: predicted and observed, grouped by the prediction at that time
    checked: Array
    horizon: float  # the time up to which scores are computed

    def without_per_row_predictions(self) -> Self:
        return self


def survival_performance(held: HeldOutPredictions, head: SurvivalHead) -> SurvivalPerformance:
    baseline, targets, curves = head.baseline, held.targets, held.predictions
    table = LifeTable.from_outcomes(targets.y, targets.weight)

    def compared(ranking: Array, most: int, times: Array) -> Array:
        """Predicted and observed survival, [2, groups, times]. Tied rows stay in one group."""
        count = int(np.clip(len(ranking) // _MIN_ROWS_PER_GROUP, 1, most))
        cuts = np.quantile(ranking, np.arange(1, count) / count)
        groups, found = np.searchsorted(cuts, ranking), np.full((2, count, len(times)), np.nan)
        for group in np.unique(groups):
            members = targets[rows := groups == group]
            mean = np.average(curves[rows], axis=0, weights=members.weight)
            life_table = LifeTable.from_outcomes(members.y, members.weight)
            last = np.sort(abs(members.y))[-min(_MIN_ROWS_AT_RISK, len(members))]
            known = (times <= last) | (life_table.survival[-1] == 0)
            found[0, group] = baseline.survival_at(mean[None], times)[0]
            found[1, group, known] = life_table.survival[life_table.count_times_until(times[known])]
        return found

    times = np.linspace(0, min(baseline.longest, table.times[-1]), _POINTS_PER_CURVE)
    checked = [
        compared(baseline.survival_at(curves, at)[:, 0], _MAX_CALIBRATION_GROUPS, at)[..., 0].T
        for at in np.array(head.times)[:, None]
    ]
    predicted, observed = compared(baseline.expected_time(curves), _MAX_RISK_GROUPS, times)
    return SurvivalPerformance(
        times, predicted, observed, np.array(head.times), np.array(checked), table.last_scored_time
    )
