"""Splits a forecast into components that add up to it."""

from dataclasses import replace

import numpy as np
import polars as pl

from fivefold.forecasting.request import ForecastRequest
from fivefold.series.classical_methods import row_quantile
from fivefold.series.prediction_bands import DEFAULT_COVERAGE
from fivefold.series.snapshot import Snapshot
from fivefold.tables import Table

_KNOWN_MEDIAN_LOOKBACK_STEPS = 200  # a known column's usual value is its median over these


def forecast_components(request: ForecastRequest, future: Table | None) -> pl.DataFrame:
    """Returns the components of each forecast, one per column.

    The known columns are set to their usual values one after another, and each is credited with the
    resulting fall in the forecast. The level, season and holiday components are then those of the
    classical methods.
    """
    snapshot, effects = request.current_snapshot(future), {}
    result = before = request.run_pipeline(snapshot, DEFAULT_COVERAGE)
    for name in request.table_adapter.known:
        after = request.run_pipeline(
            snapshot := _with_usual_known_value(snapshot, name), DEFAULT_COVERAGE
        )
        effects[name], before = before.forecasts.prediction - after.forecasts.prediction, after
    plain, history = before.windows, snapshot.history
    parts = {"level": plain.classical_forecast - plain.seasonal_effect - plain.holiday_effect}
    parts |= {"season": plain.seasonal_effect, "holiday": plain.holiday_effect}
    parts |= {name: effect + parts.get(name, 0) for name, effect in effects.items()}
    if history.hierarchy:
        rows = (plain.series_indices, plain.step_ahead)
        dense = np.zeros((len(history), request.horizon))
        for name, part in parts.items():
            dense[rows] = part
            parts[name] = history.hierarchy.append_totals(dense[: history.bottom_series_count])[
                rows
            ]
    rest = result.forecasts.prediction - sum(parts.values())
    parts["adjustment"] = rest + parts.get("adjustment", 0)
    keys = request.table_adapter.name_and_time_columns(
        history, result.forecasts.series, result.forecasts.position
    )
    named = (
        pl.Series(name + "_part" * (name in keys.columns), values) for name, values in parts.items()
    )
    return keys.with_columns(named)


def _with_usual_known_value(snapshot: Snapshot, name: str) -> Snapshot:
    """Sets a known column to its recent median, or its commonest level, in the steps ahead."""
    panel, framing = snapshot.history.panel, snapshot.framing
    places = panel.flat_indices(
        np.arange(len(panel)),
        snapshot.past_lengths,
        np.arange(-_KNOWN_MEDIAN_LOOKBACK_STEPS, framing.horizon),
    )
    (past, ahead), known = np.hsplit(places, [_KNOWN_MEDIAN_LOOKBACK_STEPS]), panel.known.copy()
    for j, column in enumerate(framing.known):
        if column.source == name:
            median = row_quantile(np.where(past >= 0, known[past, j], np.nan), 0.5)
            known[ahead, j] = median if column.kind == "number" else 0
    return replace(snapshot, history=replace(snapshot.history, panel=replace(panel, known=known)))
