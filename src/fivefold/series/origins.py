"""Chooses the forecast origins for training and for the backtest, from the series' lengths alone.

Distances count back from each series' own end, so series of unequal length share their folds.
"""

from dataclasses import dataclass

import numpy as np

from fivefold.arrays import Array
from fivefold.series.framing import WindowFraming
from fivefold.series.panel import Panel, run_indices_and_positions

BACKTEST_FOLD_COUNT = 3
_DESIRED_BACKTEST_WINDOW_COUNT = 3000  # over all series: enough to rank candidates
_MAX_ORIGINS_PER_SERIES = 48  # in the backtest
_MAX_SERIES_SHARE_BACKTESTED = 0.45  # of a typical series' length
_MIN_CYCLES_BEFORE_BACKTEST = 1.75  # of each season, if the series are long enough
_MIN_STEPS_BEFORE_ORIGIN = 3
# A shorter share of a series is too unlike the whole past from which the final forecast is made.
_MIN_SHARE_BEFORE_ORIGIN = 0.3


@dataclass(frozen=True, eq=False)
class ForecastOrigins:
    series_indices: Array
    origins: Array
    wanted_step_mask: Array  # [windows, horizon]: the steps ahead that become rows


def backtest_origin_steps_from_end(
    lengths: Array, framing: WindowFraming, max_origins: int
) -> Array:
    """Returns each rolling origin's distance from the end of a series, farthest first.

    Origins are a horizon apart if there is room. The fewer series there are, the more origins each
    gets, up to `max_origins`.
    """
    horizon = framing.horizon
    typical = np.median(lengths[lengths >= min(2 * horizon, lengths.max())])
    # A past too short to show a season says little about forecasts from a past that shows it.
    spare = (typical - _MIN_CYCLES_BEFORE_BACKTEST * season for season in framing.seasons)
    reach = int(
        min(
            [
                _MAX_SERIES_SHARE_BACKTESTED * typical,
                *(s for s in spare if s >= horizon + BACKTEST_FOLD_COUNT),
            ]
        )
    )
    count = int(
        np.clip(
            -(-_DESIRED_BACKTEST_WINDOW_COUNT // len(lengths)),
            BACKTEST_FOLD_COUNT,
            min(max_origins, _MAX_ORIGINS_PER_SERIES),
        )
    )
    nearest = min(horizon, max(1, reach - BACKTEST_FOLD_COUNT + 1))
    farthest = max(nearest, min(reach, count * horizon))
    return np.unique(np.linspace(nearest, farthest, count).astype(int))[::-1]


def sample_origins(
    panel: Panel, horizon: int, backtest: Array, windows: int, rows: int, rng: np.random.Generator
) -> ForecastOrigins:
    """Returns the backtest's origins with all their steps, plus random origins for training.

    The random origins give about `windows` windows and `rows` rows. Later origins are likelier.
    """
    series, position = run_indices_and_positions(panel.lengths)
    lengths = panel.lengths[series]
    distance, possible = lengths - position, position >= _MIN_STEPS_BEFORE_ORIGIN
    held_out = possible & np.isin(distance, backtest)
    others = np.flatnonzero(possible & ~held_out & (position >= _MIN_SHARE_BEFORE_ORIGIN * lengths))
    # Each series gets about the same number of origins, and later positions are likelier.
    weight = (position / lengths)[others] ** 2 / lengths[others]
    drawn = others[np.argsort(rng.exponential(size=len(others)) / weight)[:windows]]
    picked = np.sort(np.append(np.flatnonzero(held_out), drawn))
    share = rows / max(1, np.minimum(distance[drawn], horizon).sum())
    wanted = held_out[picked, None] | (rng.random((len(picked), horizon)) < share)
    wanted &= np.arange(horizon) < distance[picked, None]
    return ForecastOrigins(series[picked], position[picked], wanted)
