"""Chooses the forecast origins for training and for the backtest, from the series' lengths alone.

Distances count back from each series' own end, so series of unequal length share their folds.
"""

from dataclasses import dataclass

import numpy as np

from fivefold.arrays import Array
from fivefold.series.framing import Framing
from fivefold.series.panel import Panel, ranges

FOLDS = 3
_BACKTEST_WINDOWS = 3000  # over all series: enough to rank candidates
_MOST_ORIGINS = 48  # in the backtest
_BACKTEST_SHARE = 0.45  # of a typical series' length
_CYCLES = 1.75  # of each season, if the series are long enough
_SHORTEST_PAST = 3
# A shorter share of a series is too unlike the whole past from which the final forecast is made.
_EARLIEST = 0.3


@dataclass(frozen=True, eq=False)
class Origins:
    series: Array
    origins: Array
    wanted: Array  # [windows, horizon]: the steps ahead that become rows


def backtest_distances(lengths: Array, framing: Framing, most: int) -> Array:
    """Returns each rolling origin's distance from the end of a series, farthest first.

    Origins are a horizon apart if there is room. The fewer series there are, the more origins each
    gets, up to `max_origins`.
    """
    horizon = framing.horizon
    typical = np.median(lengths[lengths >= min(2 * horizon, lengths.max())])
    # A past too short to show a season says little about forecasts from a past that shows it.
    spare = (typical - _CYCLES * season for season in framing.seasons)
    reach = int(min([_BACKTEST_SHARE * typical, *(s for s in spare if s >= horizon + FOLDS)]))
    count = int(np.clip(-(-_BACKTEST_WINDOWS // len(lengths)), FOLDS, min(most, _MOST_ORIGINS)))
    nearest = min(horizon, max(1, reach - FOLDS + 1))
    farthest = max(nearest, min(reach, count * horizon))
    return np.unique(np.linspace(nearest, farthest, count).astype(int))[::-1]


def chosen_origins(
    panel: Panel, horizon: int, backtest: Array, windows: int, rows: int, rng: np.random.Generator
) -> Origins:
    """Returns the backtest's origins with all their steps, plus random origins for training.

    The random origins give about `windows` windows and `rows` rows. Later origins are likelier.
    """
    series, position = ranges(panel.lengths)
    lengths = panel.lengths[series]
    distance, possible = lengths - position, position >= _SHORTEST_PAST
    held = possible & np.isin(distance, backtest)
    others = np.flatnonzero(possible & ~held & (position >= _EARLIEST * lengths))
    # Each series gets about the same number of origins, and later positions are likelier.
    chance = (position / lengths)[others] ** 2 / lengths[others]
    drawn = others[np.argsort(rng.exponential(size=len(others)) / chance)[:windows]]
    picked = np.sort(np.append(np.flatnonzero(held), drawn))
    share = rows / max(1, np.minimum(distance[drawn], horizon).sum())
    wanted = held[picked, None] | (rng.random((len(picked), horizon)) < share)
    wanted &= np.arange(horizon) < distance[picked, None]
    return Origins(series[picked], position[picked], wanted)
