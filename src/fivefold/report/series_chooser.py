"""Packs the data of every series for the forecast report's script, which draws the chosen one."""

from base64 import b64encode
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.series.bands import Forecasts
from fivefold.series.history import History

_HORIZONS = 6
_FEWEST_STEPS = 40
_MANY_VALUES = 2_000_000  # over all series; above this, a third as many steps are drawn
# Values are quantised to the 16-bit codes below this one, from each series' minimum to its maximum.
_MISSING = 2**16 - 1


def drawn_steps(history: History, horizon: int) -> int:
    """Returns how many past steps of each series are drawn."""
    steps = max(_HORIZONS * horizon, _FEWEST_STEPS)
    steps = steps // 3 if steps * len(history) > _MANY_VALUES else steps
    return min(steps, int(history.panel.lengths.max()) - horizon)


def _dense(forecasts: Forecasts | None, count: int, horizon: int) -> tuple[Array, Array]:
    """Returns each series' first forecast position, and its forecasts from there.

    The forecasts are [series, 3 × horizon]: the predictions, the lower ends, then the upper ends.
    """
    first, dense = np.full(count, np.iinfo(np.int32).max), np.full((count, 3, horizon), np.nan)
    if forecasts:
        np.minimum.at(first, series := forecasts.series, forecasts.position)
        ends = forecasts.prediction, forecasts.low, forecasts.high
        dense[series, :, forecasts.position - first[series]] = np.column_stack(ends)
    return first, dense.reshape(count, -1)


def packed(
    history: History, horizon: int, backtest: Forecasts, ahead: Forecasts | None
) -> dict[str, Any]:
    """Returns the history, backtest and forecast of every series as compact data for JSON.

    `history` ends with the future steps. Series that end at the same time share one list of times.
    """
    panel, count, steps = history.panel, len(history), drawn_steps(history, horizon)
    pasts = panel.lengths - horizon
    places = panel.places(np.arange(count), pasts, np.arange(-steps, horizon))
    (first, tested), (_, coming) = (_dense(one, count, horizon) for one in (backtest, ahead))
    values = np.hstack([panel.values_at(places[:, :steps]), tested, coming])
    least, most = (np.nan_to_num(end.reduce(values, axis=1)) for end in (np.fmin, np.fmax))
    unit = (most - least) / (_MISSING - 1)
    levels = (values - least[:, None]) / np.where(unit > 0, unit, 1)[:, None]
    longest = np.argsort(-panel.lengths, kind="stable")
    _, owners, axis = np.unique(panel.times[panel.ends - 1][longest], True, True)
    return {
        "steps": steps,
        "horizon": horizon,
        "times": [panel.times[own[own >= 0]].tolist() for own in places[longest[owners]]],
        "axis": axis[np.argsort(longest)].tolist(),
        "tested": (first - pasts + steps).clip(max=steps).tolist(),
        "least": least.tolist(),
        "unit": unit.tolist(),
        "levels": b64encode(np.rint(np.nan_to_num(levels, nan=_MISSING)).astype("<u2")).decode(),
    }
