"""Finds values that would mislead a forecast, which are then treated as missing.

They are shocks (temporary departures from a series' usual course) and suspect last values.
"""

from dataclasses import dataclass, replace

import numpy as np

from fivefold.arrays import Array
from fivefold.kernels.seasons import interpolated
from fivefold.kernels.shocks import shocked
from fivefold.kernels.threads import blocks, parallel_map
from fivefold.series.framing import Framing
from fivefold.series.methods import Pasts, row_quantile
from fivefold.series.panel import Panel
from fivefold.series.steps import WEEK

_FEWEST_STEPS = 16
_SERIES_AT_ONCE = 64
_HOLIDAY_SEASON = 3 * WEEK  # a shorter one may be a moving holiday
# A known column explains a shock if its mean during the shock is this far from its overall mean.
_EXPLAINED = 1.5
# A last value is compared with this many recent steps or short seasons, whichever is longer.
_RECENT = 40
_CYCLES = 4
_FEWEST_CHANGES = 8
# A last value is suspect if its jump exceeds both multiples: of a large earlier change, and of the
# largest. A fall must also lose a share of the level.
_LARGE_CHANGE = 0.9
_RISE = 10.0, 3.0
_FALL = 2.5, 1.25
_LOST = 0.2


@dataclass(frozen=True, eq=False)
class Doubts:
    """Masks over a panel's steps, of the values in a shock and of the suspect last values."""

    shocks: Array
    last: Array

    @classmethod
    def of(cls, panel: Panel, pasts: Array, framing: Framing, begun: Array) -> "Doubts":
        """Searches the first `past_lengths` steps of each series.

        `last_incomplete` marks the series whose last period is already known to be incomplete.
        """
        shocks, last = np.zeros((2, len(panel.values)), bool)
        if "shocks" in framing.corrections:
            parts = blocks(len(panel), _SERIES_AT_ONCE)
            parallel_map(lambda some: _mark_shocks(shocks, panel, pasts, framing, some), parts)
        if "last value" in framing.corrections:
            rest = replace(panel, values=np.where(shocks, np.nan, panel.values))
            doubted = (last_jumps(rest, pasts, framing) != 0) | begun
            last[(panel.starts + pasts - 1)[doubted & (pasts > 1)]] = True
        return cls(shocks, last & ~np.isnan(panel.values))

    def applied(self, panel: Panel) -> Panel:
        return replace(panel, values=np.where(self.shocks | self.last, np.nan, panel.values))


def _mark_shocks(shocks: Array, panel: Panel, pasts: Array, framing: Framing, some: slice) -> None:
    calendar, longest = framing.calendar, max(framing.seasons, default=0)
    short = framing.season if len(framing.seasons) > 1 else 1
    shortest = short + 1
    if calendar and calendar.holidays:
        shortest = max(shortest, round(_HOLIDAY_SEASON / calendar.step))
    for start, count in zip(panel.starts[some].tolist(), pasts[some].tolist(), strict=True):
        y, recurs = panel.values[None, start : start + count], count + framing.horizon > longest > 0
        lag = longest // short * short * recurs
        if count < max(_FEWEST_STEPS, 4 * shortest, 1.5 * lag) or np.isnan(y[0, 0]):
            continue
        reach = max(lag, _FEWEST_STEPS // 2) if lag else min(count // 4, max(longest, _RECENT))
        found = shocked(interpolated(y, np.zeros(1, np.intp))[0], short // 2, reach, lag, shortest)
        if found.any():
            known = np.ma.masked_invalid(panel.known[start : start + count])
            apart = np.abs(known[found].mean(axis=0) - known.mean(axis=0))
            if not (apart > _EXPLAINED * known.std(axis=0)).filled(False).any():
                shocks[start : start + count] = found & ~np.isnan(y[0])


def last_jumps(panel: Panel, pasts: Array, framing: Framing) -> Array:
    """Returns 1 for a series whose last value is far above expectation, −1 if far below, or 0."""
    season, jumps = framing.season, np.zeros(len(panel))
    offsets = np.arange(-max(_RECENT, _CYCLES * season) - 1, 0)
    values = panel.values_at(panel.places(np.arange(len(panel)), pasts, offsets))
    enough = np.sum(~np.isnan(np.diff(values[:, :-1])), axis=1) >= _FEWEST_CHANGES
    values = values[rows := np.flatnonzero(enough & ~np.isnan(values[:, -2:]).any(axis=1))]
    seasons = framing.seasons[:1]
    adjusted = values - Pasts.of(values[:, :-1].copy(), seasons).seasonal(seasons, 1)
    changes, jump = np.hsplit(np.diff(adjusted), [-1])
    sizes = np.abs(changes)
    large, largest = row_quantile(sizes, _LARGE_CHANGE), row_quantile(sizes, 1.0)
    # The last value must also be far from the previous value, and from that of a season before.
    others = values[:, -1:] - values[:, [-2, -1 - season]]
    rise, fall = (np.fmin.reduce(np.hstack([jump, others]) * way, axis=1) for way in (1, -1))
    up, down = (np.maximum(a * large, b * largest)[:, 0] for a, b in (_RISE, _FALL))
    lost = fall > _LOST * np.abs(values[:, -1] + fall)
    jumps[rows] = (1.0 * (rise > up) - ((fall > down) & lost)) * (large[:, 0] > 0)
    return jumps
