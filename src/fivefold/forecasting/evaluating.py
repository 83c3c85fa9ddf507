"""Scores a forecaster on the values that came after its history, and compares with its test."""

from dataclasses import replace
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import InputError, Notice
from fivefold.forecasting.request import ForecastRequest
from fivefold.forecasting.scoring import ForecastsWithActuals, window_rows_with_actuals
from fivefold.series.panel import STEPS_PER_BATCH
from fivefold.series.prediction_bands import DEFAULT_COVERAGE, Forecasts
from fivefold.series.windows import WindowRows
from fivefold.summary import ForecastSummary, to_json_types
from fivefold.tables import Table
from fivefold.tables.column_names import quoted_list

_MIN_NOTABLE_ERROR_RISE = 0.25  # as a share of the test's error
_DEFAULT_RELATIVE_HALF_WIDTH = 0.3  # assumed for a score that has no interval
_SALE_FREQUENCY_LOOKBACK_STEPS = 30
_MAX_NO_SALE_PROBABILITY = 0.01  # below it, a series should appear in a sales log
_MAX_HISTORY_GROWTH_FACTOR = 20  # by which actual values may lengthen a history


def evaluate_forecaster(
    request: ForecastRequest, table: Table, summary: ForecastSummary, strict: bool
) -> dict[str, dict[str, Any]]:
    scored, test = _rolling_forecasts(request, table, summary.metric), summary.test or {}
    expected = test.get("scores", {}) | {"coverage": {"value": test.get("coverage")}}
    coverage = {"value": scored.band_coverage, "low": None, "high": None}
    scores = to_json_types(scored.scores() | {"coverage": coverage})
    for name, score in scores.items():
        score["expected"] = expected.get(name, {}).get("value")
        if strict:
            score["worse"] = (
                _is_worse_than_test(score, expected.get(name, {}))
                if name == summary.metric
                else None
            )
    return scores


def _actual_values_after_history(request: ForecastRequest, table: Table) -> Array:
    """Returns the values after the history, or NaN, as [series, steps] for whole horizons."""
    source, reader, history = request.table_adapter, request.table_adapter.reader, request.history
    (series, step), values = source.locate_rows(history, table), reader.target_values(table)
    later, given = (series >= 0) & (step >= 0), ~np.isnan(values)
    if unknown_rows := int(np.sum((series < 0) & given)):
        message = f"{unknown_rows:,} rows are of unknown series, so are not scored."
        request.notices.append(Notice("unknown_series", message, reader.series))
    if not len(new := np.flatnonzero(later & given)):
        if unknown_rows:
            names, which = reader.series_names_and_indices(table)
            whose = reader.series_suffix_for_message(names[which[series.argmin()]])
            raise InputError(
                f"No later row is of a series that the forecaster knows. The series{whose} is new."
            )
        raise InputError(
            f"No row has a {reader.target} that comes after its series' history, which ends at "
            f"{reader.timeline.format_time(history.panel.times.max())}. "
            "The forecaster has already learned from every value up to then."
        )
    request.notices.extend(table.notices + reader.check_repeated_times(reader.read_records(table)))
    first, last = step[new].min(), step[new].max()
    steps = (last // request.horizon + 1) * request.horizon
    most = _MAX_HISTORY_GROWTH_FACTOR * (len(history.panel.values) + len(new)) + STEPS_PER_BATCH
    if steps * len(history) > most:
        row = new[step[new].argmax()] + 1
        raise InputError(
            f"Row {row:,} lies too far in the future. Check its {quoted_list(reader.time)}."
        )
    actual, rows = np.full((len(history), steps), np.nan), later & (step <= last)
    if source.grid.absent == "zero":
        actual[
            _sales_log_series_indices(request, series[new], last + 1 - first), first : last + 1
        ] = 0
    actual[series[rows], step[rows]] = values[rows]
    return actual


def _sales_log_series_indices(request: ForecastRequest, series: Array, steps: int) -> Array:
    """Returns the series that a sales log of this many steps is taken to cover.

    That is every series, unless the log lacks most of those that were almost certain to sell. Then
    it is only the series that the log names.
    """
    panel, every = request.history.panel, np.arange(len(request.history))
    past = panel.values_at(
        panel.flat_indices(every, panel.lengths, np.arange(-_SALE_FREQUENCY_LOOKBACK_STEPS, 0))
    )
    should_sell = np.mean(~(past > 0), axis=1) ** steps < _MAX_NO_SALE_PROBABILITY
    named = np.isin(every, series)
    if 2 * np.sum(should_sell & ~named) <= should_sell.sum():
        return every
    message = f"Only the {named.sum():,} series that these rows name are scored."
    request.notices.append(Notice("some_series", message))
    return every[named]


def _rolling_forecasts(request: ForecastRequest, table: Table, metric: str) -> ForecastsWithActuals:
    """Forecasts one horizon after another, each from the values that had arrived by then."""
    history = request.history
    horizon = request.horizon
    actual = _actual_values_after_history(request, table)
    steps, parts = actual.shape[1], np.arange(len(history))
    extended, known_notices = request.table_adapter.with_future_steps(
        history, steps, table, require_all=False
    )
    request.notices.extend(known_notices)
    extended.panel.values[
        extended.panel.flat_indices(parts, history.panel.lengths, np.arange(steps))
    ] = actual
    first, windows, forecasts = request.snapshot_before_end(extended, steps), [], []
    for start in range(0, steps, horizon):
        wanted = np.zeros((len(first.past_lengths), horizon), bool)
        wanted[parts] = ~np.isnan(actual[:, start : start + horizon])
        if wanted.any():
            snapshot = replace(first, past_lengths=first.past_lengths + start)
            result = request.run_pipeline(snapshot, DEFAULT_COVERAGE, wanted)
            windows.append(window_rows_with_actuals(snapshot, result.windows))
            forecasts.append(result.forecasts)
    scored = ForecastsWithActuals.with_error_scales_from_past(
        first, WindowRows.concatenate(windows), Forecasts.concatenate(forecasts), metric
    )
    return scored.for_series_range(0, len(history))


def _is_worse_than_test(score: dict[str, Any], expected: dict[str, Any]) -> bool | None:
    """Whether an error is clearly worse than the test's error.

    Each error comes from a few dates that all the series share, so the two differ by more than
    their intervals suggest, and a margin is added.
    """
    if score["value"] is None or expected.get("value") is None:
        return None
    half_widths = (
        _DEFAULT_RELATIVE_HALF_WIDTH * one["value"]
        if one["low"] is None
        else one["high"] - one["value"]
        for one in (score, expected)
    )
    return bool(
        score["value"] - expected["value"]
        > np.hypot(*half_widths) + _MIN_NOTABLE_ERROR_RISE * expected["value"]
    )
