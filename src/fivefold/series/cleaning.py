"""Finds values that would mislead a forecast, which are then treated as missing.

They are shocks (temporary departures from a series' usual course) and suspect last values.
"""

from dataclasses import dataclass, replace

import numpy as np

from fivefold.arrays import Array
from fivefold.kernels.seasons import interpolate_missing
from fivefold.kernels.shocks import shock_mask
from fivefold.kernels.threads import block_slices, parallel_map
from fivefold.series.classical_methods import LARGE_CHANGE_QUANTILE, PastValues, row_quantile
from fivefold.series.framing import WindowFraming
from fivefold.series.frequency import WEEK
from fivefold.series.panel import Panel

_MIN_STEPS_TO_FIND_SHOCKS = 16
_SERIES_PER_BATCH = 64
_MIN_SHOCK_SECONDS_IF_HOLIDAYS = 3 * WEEK  # a shorter one may be a moving holiday
# A known column explains a shock if its mean during the shock is this far from its overall mean.
_KNOWN_COLUMN_SHIFT_STDS = 1.5
# A last value is compared with this many recent steps or short seasons, whichever is longer.
_RECENT_STEPS_COMPARED = 40
_RECENT_SEASONS_COMPARED = 4
_MIN_CHANGES_TO_JUDGE_LAST = 8
# A last value is suspect if its jump exceeds both multiples: of a large earlier change, and of the
# largest. A fall must also lose a share of the level.
_SUSPECT_RISE_MULTIPLES = 10.0, 3.0
_SUSPECT_FALL_MULTIPLES = 2.5, 1.25
_MIN_SUSPECT_FALL_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class SuspectValueMasks:
    """Masks over a panel's steps, of the values in a shock and of the suspect last values."""

    in_shock: Array
    is_suspect_last: Array

    @classmethod
    def find(
        cls, panel: Panel, past_lengths: Array, framing: WindowFraming, last_incomplete: Array
    ) -> "SuspectValueMasks":
        """Searches the first `past_lengths` steps of each series.

        `last_incomplete` marks the series whose last period is already known to be incomplete.
        """
        shocks, last = np.zeros((2, len(panel.values)), bool)
        if "shocks" in framing.corrections:
            parts = block_slices(len(panel), _SERIES_PER_BATCH)
            parallel_map(
                lambda batch: _mark_shocks(shocks, panel, past_lengths, framing, batch), parts
            )
        if "last value" in framing.corrections:
            rest = replace(panel, values=np.where(shocks, np.nan, panel.values))
            suspect = (last_value_jump_signs(rest, past_lengths, framing) != 0) | last_incomplete
            last[(panel.start_indices + past_lengths - 1)[suspect & (past_lengths > 1)]] = True
        return cls(shocks, last & ~np.isnan(panel.values))

    def set_to_missing(self, panel: Panel) -> Panel:
        return replace(
            panel, values=np.where(self.in_shock | self.is_suspect_last, np.nan, panel.values)
        )


def _mark_shocks(
    shocks: Array, panel: Panel, past_lengths: Array, framing: WindowFraming, batch: slice
) -> None:
    calendar, longest = framing.calendar, max(framing.seasons, default=0)
    short = framing.shortest_season if len(framing.seasons) > 1 else 1
    shortest = short + 1
    if calendar and calendar.holidays:
        shortest = max(shortest, round(_MIN_SHOCK_SECONDS_IF_HOLIDAYS / calendar.step))
    for start, count in zip(
        panel.start_indices[batch].tolist(), past_lengths[batch].tolist(), strict=True
    ):
        y, recurs = panel.values[None, start : start + count], count + framing.horizon > longest > 0
        lag = longest // short * short * recurs
        if count < max(_MIN_STEPS_TO_FIND_SHOCKS, 4 * shortest, 1.5 * lag) or np.isnan(y[0, 0]):
            continue
        half_width = (
            max(lag, _MIN_STEPS_TO_FIND_SHOCKS // 2)
            if lag
            else min(count // 4, max(longest, _RECENT_STEPS_COMPARED))
        )
        in_shock = shock_mask(
            interpolate_missing(y, np.zeros(1, np.intp))[0], short // 2, half_width, lag, shortest
        )
        if in_shock.any():
            known = np.ma.masked_invalid(panel.known[start : start + count])
            apart = np.abs(known[in_shock].mean(axis=0) - known.mean(axis=0))
            if not (apart > _KNOWN_COLUMN_SHIFT_STDS * known.std(axis=0)).filled(False).any():
                shocks[start : start + count] = in_shock & ~np.isnan(y[0])


def last_value_jump_signs(panel: Panel, past_lengths: Array, framing: WindowFraming) -> Array:
    """Returns 1 for a series whose last value is far above expectation, −1 if far below, or 0."""
    season, jumps = framing.shortest_season, np.zeros(len(panel))
    offsets = np.arange(-max(_RECENT_STEPS_COMPARED, _RECENT_SEASONS_COMPARED * season) - 1, 0)
    values = panel.values_at(panel.flat_indices(np.arange(len(panel)), past_lengths, offsets))
    enough = np.sum(~np.isnan(np.diff(values[:, :-1])), axis=1) >= _MIN_CHANGES_TO_JUDGE_LAST
    values = values[rows := np.flatnonzero(enough & ~np.isnan(values[:, -2:]).any(axis=1))]
    seasons = framing.seasons[:1]
    adjusted = values - PastValues.with_missing_filled(
        values[:, :-1].copy(), seasons
    ).seasonal_component(seasons, 1)
    changes, jump = np.hsplit(np.diff(adjusted), [-1])
    sizes = np.abs(changes)
    large, largest = row_quantile(sizes, LARGE_CHANGE_QUANTILE), row_quantile(sizes, 1.0)
    # The last value must also be far from the previous value, and from that of a season before.
    others = values[:, -1:] - values[:, [-2, -1 - season]]
    rise, fall = (np.fmin.reduce(np.hstack([jump, others]) * way, axis=1) for way in (1, -1))
    up, down = (
        np.maximum(a * large, b * largest)[:, 0]
        for a, b in (_SUSPECT_RISE_MULTIPLES, _SUSPECT_FALL_MULTIPLES)
    )
    lost = fall > _MIN_SUSPECT_FALL_SHARE * np.abs(values[:, -1] + fall)
    jumps[rows] = (1.0 * (rise > up) - ((fall > down) & lost)) * (large[:, 0] > 0)
    return jumps
