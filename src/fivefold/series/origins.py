"""Which windows are learned from, and which are the backtest. Only the series' lengths decide.

Distances count back from each series' own end, so series of unequal length share their folds.
"""

from dataclasses import dataclass

import numpy as np

from fivefold.arrays import Array
from fivefold.series.framing import Framing
from fivefold.series.panel import Panel, ranges

FOLDS = 3
_BACKTEST_WINDOWS = 3000  # over all series: enough to tell candidates apart
_MOST_ORIGINS = 48  # of one series' backtest
_BACKTEST_SHARE = 0.45  # of a typical series: the most that the backtest reaches back
_CYCLES = 1.75  # of a season, that the backtest leaves in the past if it can
_SHORTEST_PAST = 3  # values
_EARLIEST = 0.3  # of a series: a shorter past is too unlike the one that will be forecast from


@dataclass(frozen=True, eq=False)
class Origins:
    series: Array
    origins: Array
    wanted: Array  # [windows, horizon]: the steps ahead that become rows


def backtest_distances(lengths: Array, framing: Framing, most: int) -> Array:
    """How far from the end each rolling origin is, farthest first: a horizon apart if there is
    room. Few series get many origins, up to `most`."""
    horizon = framing.horizon
    typical = np.median(lengths[lengths >= min(2 * horizon, lengths.max())])
    # A past that is too short to show a season would be no guide to one that shows it.
    spare = (typical - _CYCLES * season for season in framing.seasons)
    reach = int(min([_BACKTEST_SHARE * typical, *(s for s in spare if s >= horizon + FOLDS)]))
    count = int(np.clip(-(-_BACKTEST_WINDOWS // len(lengths)), FOLDS, min(most, _MOST_ORIGINS)))
    nearest = min(horizon, max(1, reach - FOLDS + 1))
    farthest = max(nearest, min(reach, count * horizon))
    return np.unique(np.linspace(nearest, farthest, count).astype(int))[::-1]


def chosen_origins(
    panel: Panel, horizon: int, backtest: Array, windows: int, rows: int, rng: np.random.Generator
) -> Origins:
    """Every step of the origins at the `backtest` distances; and about so many further windows and
    rows, drawn at random, with later origins likelier."""
    series, position = ranges(panel.lengths)
    lengths = panel.lengths[series]
    distance, possible = lengths - position, position >= _SHORTEST_PAST
    held = possible & np.isin(distance, backtest)
    others = np.flatnonzero(possible & ~held & (position >= _EARLIEST * lengths))
    # Each series gets about as many as the next, and the chance grows with the origin's place.
    chance = (position / lengths)[others] ** 2 / lengths[others]
    drawn = others[np.argsort(rng.exponential(size=len(others)) / chance)[:windows]]
    picked = np.sort(np.append(np.flatnonzero(held), drawn))
    share = rows / max(1, np.minimum(distance[drawn], horizon).sum())
    wanted = held[picked, None] | (rng.random((len(picked), horizon)) < share)
    wanted &= np.arange(horizon) < distance[picked, None]
    return Origins(series[picked], position[picked], wanted)
