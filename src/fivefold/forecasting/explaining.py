"""Splits a forecast into components that add up to it."""

from dataclasses import replace

import numpy as np
import polars as pl

from fivefold.forecasting.asking import Question
from fivefold.series.bands import LEVEL
from fivefold.series.methods import row_quantile
from fivefold.series.snapshot import Snapshot
from fivefold.tables import Table

_USUAL_STEPS = 200  # a known column's usual value is its median over these


def reasons(question: Question, future: Table | None) -> pl.DataFrame:
    """Returns the components of each forecast, one per column.

    The known columns are set to their usual values one after another, and each is credited with the
    resulting fall in the forecast. The level, season and holiday components are then those of the
    classical methods.
    """
    snapshot, effects = question.snapshot(future), {}
    found = before = question.outcomes(snapshot, LEVEL)
    for name in question.source.known:
        after = question.outcomes(snapshot := _at_usual(snapshot, name), LEVEL)
        effects[name], before = before.forecasts.prediction - after.forecasts.prediction, after
    plain, history = before.windows, snapshot.history
    parts = {"level": plain.base - plain.season - plain.holiday}
    parts |= {"season": plain.season, "holiday": plain.holiday}
    parts |= {name: effect + parts.get(name, 0) for name, effect in effects.items()}
    if history.hierarchy:
        rows, dense = (plain.series, plain.step), np.zeros((len(history), question.horizon))
        for name, part in parts.items():
            dense[rows] = part
            parts[name] = history.hierarchy.added_up(dense[: history.parts])[rows]
    rest = found.forecasts.prediction - sum(parts.values())
    parts["adjustment"] = rest + parts.get("adjustment", 0)
    keys = question.source.keys(history, found.forecasts.series, found.forecasts.position)
    named = (pl.Series(name + "_part" * (name in keys.columns), own) for name, own in parts.items())
    return keys.with_columns(named)


def _at_usual(snapshot: Snapshot, name: str) -> Snapshot:
    """Sets a known column to its recent median, or its commonest level, in the steps ahead."""
    panel, framing = snapshot.history.panel, snapshot.framing
    places = panel.places(
        np.arange(len(panel)), snapshot.pasts, np.arange(-_USUAL_STEPS, framing.horizon)
    )
    (past, ahead), known = np.hsplit(places, [_USUAL_STEPS]), panel.known.copy()
    for j, column in enumerate(framing.known):
        if column.source == name:
            median = row_quantile(np.where(past >= 0, known[past, j], np.nan), 0.5)
            known[ahead, j] = median if column.kind == "number" else 0
    return replace(snapshot, history=replace(snapshot.history, panel=replace(panel, known=known)))
