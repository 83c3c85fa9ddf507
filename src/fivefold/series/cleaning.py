"""Values that would mislead a forecast, and so count as unknown: shocks, and doubtful last ones."""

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

_FEWEST_STEPS, _SERIES_AT_ONCE = 16, 64
_HOLIDAY_SEASON = 3 * WEEK  # a shorter spell may be the effect of a holiday that moves
_EXPLAINED = 1.5  # deviations of a known column, whose mean in a spell then accounts for it
_RECENT, _CYCLES, _FEWEST_CHANGES = 40, 4, 8  # steps or short seasons, that judge a last value
# A last value is doubted if it moves by so many large changes, and so many times the largest: up,
# and down, where it must also lose a share of the level.
_LARGE_CHANGE, _RISE, _FALL, _LOST = 0.9, (10.0, 3.0), (2.5, 1.25), 0.2


@dataclass(frozen=True, eq=False)
class Doubts:
    """Masks of a panel's steps."""

    shocks: Array
    last: Array

    @classmethod
    def of(cls, panel: Panel, pasts: Array, framing: Framing, begun: Array) -> "Doubts":
        """Of so many steps of each series. The last is known to be only `begun` in some."""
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
    """For each series: 1 if its last value is far above all that its past leads one to expect, −1
    if far below, and otherwise 0."""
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
    # Nor may the value before it, or that of a season before, be like it.
    others = values[:, -1:] - values[:, [-2, -1 - season]]
    rise, fall = (np.fmin.reduce(np.hstack([jump, others]) * way, axis=1) for way in (1, -1))
    up, down = (np.maximum(a * large, b * largest)[:, 0] for a, b in (_RISE, _FALL))
    lost = fall > _LOST * np.abs(values[:, -1] + fall)
    jumps[rows] = (1.0 * (rise > up) - ((fall > down) & lost)) * (large[:, 0] > 0)
    return jumps
