"""A forecaster, asked about one history."""

import warnings
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.errors import InputError, Notice
from fivefold.forecasting.pipeline import ForecastPipeline, Outcomes
from fivefold.series.bands import Forecasts
from fivefold.series.history import History
from fivefold.series.snapshot import Snapshot
from fivefold.series.source import ANSWERS, SeriesSource
from fivefold.tables import Table


@dataclass(frozen=True, eq=False)
class Question:
    """Of one history. What is odd on the way gathers in `notices`."""

    source: SeriesSource
    pipeline: ForecastPipeline
    history: History
    notices: list[Notice]
    told: Collection[str] = ()  # the codes of those that the summary has given already

    @property
    def horizon(self) -> int:
        return self.pipeline.framing.horizon

    def warn(self) -> None:
        if news := dict.fromkeys(n.message for n in self.notices if n.code not in self.told):
            warnings.warn(" ".join(news), stacklevel=3)

    def snapshot(self, future: Table | None, whole: bool = True) -> Snapshot:
        """Of now, with the horizon ahead."""
        extended, odd = self.source.extended(self.history, self.horizon, future, whole)
        self.notices.extend(odd)
        return self.before(extended, self.horizon)

    def before(self, history: History, steps: int) -> Snapshot:
        """As it was so many steps before its end."""
        history = self.source.with_totals(history)
        pasts = history.panel.lengths - steps
        return Snapshot(self.pipeline.framing, self.source.grid.step, history, pasts)

    def outcomes(self, snapshot: Snapshot, level: float, wanted: Array | None = None) -> Outcomes:
        """Of the series with a `wanted` step; or of all, as totals need them."""
        every = wanted is None or snapshot.history.hierarchy
        series = np.flatnonzero(snapshot.pasts if every or wanted is None else wanted.any(axis=1))
        found = self.pipeline.forecasts(snapshot, self.source.reader, series, level, wanted)
        self.notices.extend(found.notices)
        return found

    def frame(self, snapshot: Snapshot, forecasts: Forecasts) -> pl.DataFrame:
        keys = self.source.keys(snapshot.history, forecasts.series, forecasts.position)
        return keys.with_columns(pl.Series(name, getattr(forecasts, name)) for name in ANSWERS)

    def of_rows(self, table: Table, level: float) -> tuple[pl.DataFrame, Array]:
        """The forecast of each row's series and time, or without times, of all its steps. With the
        row that each answers."""
        source, reader = self.source, self.source.reader
        snapshot = self.snapshot(table, whole=source.grid.together or not source.has_times(table))
        series, step = source.placed(self.history, table, snapshot.history.names)
        if (series < 0).any():
            names, which = reader.names(table)
            row = int(series.argmin())
            raise InputError(
                f"Row {row + 1} names no known series: that{reader.whose(names[which[row]])}."
            )
        rows = np.arange(len(series))
        if not source.has_times(table):
            rows, step = rows.repeat(self.horizon), np.tile(np.arange(self.horizon), len(rows))
        if len(outside := np.flatnonzero((step < 0) | (step >= self.horizon))):
            one, panel = series[outside[0]], snapshot.history.panel
            first, last = map(
                reader.timeline.shown, panel.times[panel.ends[one] - [self.horizon, 1]]
            )
            raise InputError(
                f"Row {outside[0] + 1} is outside the horizon, which is {first} to {last}."
            )
        wanted = np.zeros((len(snapshot.pasts), self.horizon), bool)
        wanted[series[rows], step] = True
        found, at = self.outcomes(snapshot, level, wanted), np.full(wanted.shape, -1)
        at[found.windows.series, found.windows.step] = np.arange(len(found.windows))
        if ((picked := at[series[rows], step]) < 0).any():
            raise InputError(
                f"The series of row {rows[picked.argmin()] + 1} has no value to go by."
            )
        return self.frame(snapshot, found.forecasts[picked]), rows
