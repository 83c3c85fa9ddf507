"""Scores a forecaster on the values that came after its history, and compares with its test."""

from dataclasses import replace
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import InputError, Notice
from fivefold.forecasting.asking import Question
from fivefold.forecasting.scoring import Scored, with_actuals
from fivefold.series.bands import LEVEL, Forecasts
from fivefold.series.panel import STEPS_AT_ONCE
from fivefold.series.windows import Windows
from fivefold.summary import ForecastSummary, plain
from fivefold.tables import Table
from fivefold.tables.names import listed

_NOTABLE = 0.25  # as a share of the test's error
_UNSURE = 0.3  # assumed for a score that has no interval
_RECENT = 30
_CHANCE = 0.01  # below it, a series should appear in a sales log
_MOST_GROWTH = 20  # by which actual values may lengthen a history


def evaluated(
    question: Question, table: Table, summary: ForecastSummary, strict: bool
) -> dict[str, dict[str, Any]]:
    scored, test = _scored(question, table, summary.metric), summary.test or {}
    stated = test.get("scores", {}) | {"coverage": {"value": test.get("coverage")}}
    coverage = {"value": scored.coverage, "low": None, "high": None}
    scores = plain(scored.scores() | {"coverage": coverage})
    for name, score in scores.items():
        score["expected"] = stated.get(name, {}).get("value")
        if strict:
            score["worse"] = _worse(score, stated.get(name, {})) if name == summary.metric else None
    return scores


def _actuals(question: Question, table: Table) -> Array:
    """Returns the values after the history, or NaN, as [series, steps] for whole horizons."""
    source, reader, history = question.source, question.source.reader, question.history
    (series, step), values = source.placed(history, table), reader.values(table)
    later, given = (series >= 0) & (step >= 0), ~np.isnan(values)
    if strangers := int(np.sum((series < 0) & given)):
        message = f"{strangers:,} rows are of unknown series, so are not scored."
        question.notices.append(Notice("unknown_series", message, reader.series))
    if not len(new := np.flatnonzero(later & given)):
        if strangers:
            names, which = reader.names(table)
            whose = reader.whose(names[which[series.argmin()]])
            raise InputError(
                f"No later row is of a series that the forecaster knows. The series{whose} is new."
            )
        raise InputError(
            f"No row has a {reader.target} that comes after its series' history, which ends at "
            f"{reader.timeline.shown(history.panel.times.max())}. "
            "The forecaster has already learned from every value up to then."
        )
    question.notices.extend(table.notices + reader.check_repeats(reader.records(table)))
    first, last = step[new].min(), step[new].max()
    steps = (last // question.horizon + 1) * question.horizon
    most = _MOST_GROWTH * (len(history.panel.values) + len(new)) + STEPS_AT_ONCE
    if steps * len(history) > most:
        row = new[step[new].argmax()] + 1
        raise InputError(
            f"Row {row:,} lies too far in the future. Check its {listed(reader.time)}."
        )
    actual, rows = np.full((len(history), steps), np.nan), later & (step <= last)
    if source.grid.absent == "zero":
        actual[_logged(question, series[new], last + 1 - first), first : last + 1] = 0
    actual[series[rows], step[rows]] = values[rows]
    return actual


def _logged(question: Question, series: Array, steps: int) -> Array:
    """Returns the series that a sales log of this many steps is taken to cover.

    That is every series, unless the log lacks most of those that were almost certain to sell. Then
    it is only the series that the log names.
    """
    panel, every = question.history.panel, np.arange(len(question.history))
    past = panel.values_at(panel.places(every, panel.lengths, np.arange(-_RECENT, 0)))
    sure, named = np.mean(~(past > 0), axis=1) ** steps < _CHANCE, np.isin(every, series)
    if 2 * np.sum(sure & ~named) <= sure.sum():
        return every
    message = f"Only the {named.sum():,} series that these rows name are scored."
    question.notices.append(Notice("some_series", message))
    return every[named]


def _scored(question: Question, table: Table, metric: str) -> Scored:
    """Forecasts one horizon after another, each from the values that had arrived by then."""
    history, horizon, actual = question.history, question.horizon, _actuals(question, table)
    steps, parts = actual.shape[1], np.arange(len(history))
    extended, odd = question.source.extended(history, steps, table, whole=False)
    question.notices.extend(odd)
    extended.panel.values[extended.panel.places(parts, history.panel.lengths, np.arange(steps))] = (
        actual
    )
    first, windows, forecasts = question.before(extended, steps), [], []
    for start in range(0, steps, horizon):
        wanted = np.zeros((len(first.pasts), horizon), bool)
        wanted[parts] = ~np.isnan(actual[:, start : start + horizon])
        if wanted.any():
            snapshot = replace(first, pasts=first.pasts + start)
            found = question.outcomes(snapshot, LEVEL, wanted)
            windows.append(with_actuals(snapshot, found.windows))
            forecasts.append(found.forecasts)
    scored = Scored.of(first, Windows.joined(windows), Forecasts.joined(forecasts), metric)
    return scored.among(0, len(history))


def _worse(score: dict[str, Any], stated: dict[str, Any]) -> bool | None:
    """Whether an error is clearly worse than the test's error.

    Each error comes from a few dates that all the series share, so the two differ by more than
    their intervals suggest, and a margin is added.
    """
    if score["value"] is None or stated.get("value") is None:
        return None
    reaches = (
        _UNSURE * one["value"] if one["low"] is None else one["high"] - one["value"]
        for one in (score, stated)
    )
    return bool(score["value"] - stated["value"] > np.hypot(*reaches) + _NOTABLE * stated["value"])
