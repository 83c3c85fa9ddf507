"""Predicted survival curves beside Kaplan-Meier curves, for groups of held-out rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fivefold.arrays import Array
from fivefold.metrics.survival import LifeTable
from fivefold.runtime.survival import SurvivalHead
from fivefold.task import HeldOut

_POINTS = 120
_RISK_GROUPS = 4
_CALIBRATION_GROUPS = 10
_ROWS_A_GROUP = 30
_STILL_WATCHED = 5  # for a group's Kaplan-Meier curve to be drawn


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

    def without_rows(self) -> Self:
        return self


def survival_performance(held: HeldOut, head: SurvivalHead) -> SurvivalPerformance:
    baseline, targets, curves = head.baseline, held.targets, held.predictions
    table = LifeTable.of(targets.y, targets.weight)

    def compared(ranking: Array, most: int, times: Array) -> Array:
        """Predicted and observed survival, [2, groups, times]. Tied rows stay in one group."""
        count = int(np.clip(len(ranking) // _ROWS_A_GROUP, 1, most))
        cuts = np.quantile(ranking, np.arange(1, count) / count)
        groups, found = np.searchsorted(cuts, ranking), np.full((2, count, len(times)), np.nan)
        for group in np.unique(groups):
            own = targets[rows := groups == group]
            mean = np.average(curves[rows], axis=0, weights=own.weight)
            seen = LifeTable.of(own.y, own.weight)
            last = np.sort(abs(own.y))[-min(_STILL_WATCHED, len(own))]
            known = (times <= last) | (seen.survival[-1] == 0)
            found[0, group] = baseline.at(mean[None], times)[0]
            found[1, group, known] = seen.survival[seen.passed(times[known])]
        return found

    times = np.linspace(0, min(baseline.longest, table.times[-1]), _POINTS)
    checked = [
        compared(baseline.at(curves, at)[:, 0], _CALIBRATION_GROUPS, at)[..., 0].T
        for at in np.array(head.times)[:, None]
    ]
    predicted, observed = compared(baseline.expected(curves), _RISK_GROUPS, times)
    return SurvivalPerformance(
        times, predicted, observed, np.array(head.times), np.array(checked), table.horizon
    )
