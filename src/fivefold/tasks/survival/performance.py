"""A model's curves beside Kaplan and Meier's, for groups of rows that it never saw."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fivefold.arrays import Array
from fivefold.metrics.survival import LifeTable
from fivefold.runtime.survival import SurvivalHead
from fivefold.task import HeldOut

_POINTS = 120  # along a curve
_RISK_GROUPS, _CALIBRATION_GROUPS, _ROWS_A_GROUP = 4, 10, 30
_STILL_WATCHED = 5  # rows, for a group's own curve to be drawn


@dataclass(frozen=True, eq=False)
class SurvivalPerformance:
    """Groups run from the highest risk. What was observed is NaN where too few were watched."""

    times: Array
    predicted: Array  # [groups, times]: the mean chance of no event yet
    observed: Array
    checked_times: Array
    checked: Array  # [checked times, groups, 2]: the same two, in groups by the chance at that time
    horizon: float  # of the scores

    def without_rows(self) -> Self:
        return self


def survival_performance(held: HeldOut, head: SurvivalHead) -> SurvivalPerformance:
    baseline, targets, curves = head.baseline, held.targets, held.predictions
    table = LifeTable.of(targets.y, targets.weight)

    def compared(ranking: Array, most: int, times: Array) -> Array:
        """[2, groups, times]. Rows that rank alike stay together."""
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
