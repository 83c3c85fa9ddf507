"""One request to a forecaster for forecasts from one history."""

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
    """A request for forecasts from one history. Warnings collect in `notices` along the way."""

    source: SeriesSource
    pipeline: ForecastPipeline
    history: History
    notices: list[Notice]
    told: Collection[str] = ()  # warnings that the summary has given already

    @property
    def horizon(self) -> int:
        return self.pipeline.framing.horizon

    def warn(self) -> None:
        if news := dict.fromkeys(n.message for n in self.notices if n.code not in self.told):
            warnings.warn(" ".join(news), stacklevel=3)

    def snapshot(self, future: Table | None, whole: bool = True) -> Snapshot:
        """Returns the snapshot at the end of the history, with the horizon's steps appended."""
        extended, odd = self.source.extended(self.history, self.horizon, future, whole)
        self.notices.extend(odd)
        return self.before(extended, self.horizon)

    def before(self, history: History, steps: int) -> Snapshot:
        """Returns the history, with its totals, as it was known `steps` steps before its end."""
        history = self.source.with_totals(history)
        pasts = history.panel.lengths - steps
        return Snapshot(self.pipeline.framing, self.source.grid.step, history, pasts)

    def outcomes(self, snapshot: Snapshot, level: float, wanted: Array | None = None) -> Outcomes:
        """Forecasts the series that have a `wanted` step; or all series, if totals need them."""
        every = wanted is None or snapshot.history.hierarchy
        series = np.flatnonzero(snapshot.pasts if every or wanted is None else wanted.any(axis=1))
        found = self.pipeline.forecasts(snapshot, self.source.reader, series, level, wanted)
        self.notices.extend(found.notices)
        return found

    def frame(self, snapshot: Snapshot, forecasts: Forecasts) -> pl.DataFrame:
        keys = self.source.keys(snapshot.history, forecasts.series, forecasts.position)
        return keys.with_columns(pl.Series(name, getattr(forecasts, name)) for name in ANSWERS)

    def of_rows(self, table: Table, level: float) -> tuple[pl.DataFrame, Array]:
        """Forecasts each row's series at the row's time, or at every step if there are no times.

        Also returns the number of the row that each forecast answers.
        """
        source, reader = self.source, self.source.reader
        snapshot = self.snapshot(table, whole=source.grid.together or not source.has_times(table))
        series, step = source.placed(self.history, table, snapshot.history.names)
        if (series < 0).any():
            names, which = reader.names(table)
            row = int(series.argmin())
            raise InputError(
                f"Row {row + 1} names no known series: "
                f"the series{reader.whose(names[which[row]])} is not in the history."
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
                f"The series of row {rows[picked.argmin()] + 1} has no past value to forecast from."
            )
        return self.frame(snapshot, found.forecasts[picked]), rows
