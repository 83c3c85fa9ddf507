"""Packs the data of every series for the forecast report's script, which draws the chosen one."""

from base64 import b64encode
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.series.history import History
from fivefold.series.prediction_bands import Forecasts

_PAST_HORIZONS_DRAWN = 6
_MIN_PAST_STEPS = 40
# over all series; above this, a third as many steps are drawn
_PAST_VALUE_COUNT_SOFT_LIMIT = 2_000_000
# Values are quantised to the 16-bit codes below this one, from each series' minimum to its maximum.
_MISSING_VALUE_CODE = 2**16 - 1


def past_step_count_to_draw(history: History, horizon: int) -> int:
    """Returns how many past steps of each series are drawn."""
    steps = max(_PAST_HORIZONS_DRAWN * horizon, _MIN_PAST_STEPS)
    steps = steps // 3 if steps * len(history) > _PAST_VALUE_COUNT_SOFT_LIMIT else steps
    return min(steps, int(history.panel.lengths.max()) - horizon)


def _starts_and_forecast_matrix(
    forecasts: Forecasts | None, count: int, horizon: int
) -> tuple[Array, Array]:
    """Returns each series' first forecast position, and its forecasts from there.

    The forecasts are [series, 3 × horizon]: the predictions, the lower ends, then the upper ends.
    """
    first, dense = np.full(count, np.iinfo(np.int32).max), np.full((count, 3, horizon), np.nan)
    if forecasts:
        np.minimum.at(first, series := forecasts.series, forecasts.position)
        ends = forecasts.prediction, forecasts.low, forecasts.high
        dense[series, :, forecasts.position - first[series]] = np.column_stack(ends)
    return first, dense.reshape(count, -1)


def pack_chart_data(
    history: History, horizon: int, backtest: Forecasts, ahead: Forecasts | None
) -> dict[str, Any]:
    """Returns the history, backtest and forecast of every series as compact data for JSON.

    `history` ends with the future steps. Series that end at the same time share one list of times.
    """
    panel, count, steps = history.panel, len(history), past_step_count_to_draw(history, horizon)
    pasts = panel.lengths - horizon
    places = panel.flat_indices(np.arange(count), pasts, np.arange(-steps, horizon))
    (first, tested), (_, coming) = (
        _starts_and_forecast_matrix(one, count, horizon) for one in (backtest, ahead)
    )
    values = np.hstack([panel.values_at(places[:, :steps]), tested, coming])
    minimum, maximum = (np.nan_to_num(end.reduce(values, axis=1)) for end in (np.fmin, np.fmax))
    unit = (maximum - minimum) / (_MISSING_VALUE_CODE - 1)
    levels = (values - minimum[:, None]) / np.where(unit > 0, unit, 1)[:, None]
    longest = np.argsort(-panel.lengths, kind="stable")
    _, owners, axis = np.unique(panel.times[panel.end_indices - 1][longest], True, True)
    return {
        "steps": steps,
        "horizon": horizon,
        "times": [panel.times[row[row >= 0]].tolist() for row in places[longest[owners]]],
        "axis": axis[np.argsort(longest)].tolist(),
        "tested": (first - pasts + steps).clip(max=steps).tolist(),
        "least": minimum.tolist(),
        "unit": unit.tolist(),
        "levels": b64encode(
            np.rint(np.nan_to_num(levels, nan=_MISSING_VALUE_CODE)).astype("<u2")
        ).decode(),
    }
