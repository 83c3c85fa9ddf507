"""One request to a forecaster for forecasts from one history."""

import warnings
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.errors import InputError, Notice
from fivefold.forecasting.pipeline import ForecastPipeline, ForecastResult
from fivefold.series.history import History
from fivefold.series.prediction_bands import Forecasts
from fivefold.series.snapshot import Snapshot
from fivefold.series.table_adapter import FORECAST_COLUMN_NAMES, SeriesTableAdapter
from fivefold.tables import Table


@dataclass(frozen=True, eq=False)
class ForecastRequest:
    """A request for forecasts from one history. Warnings collect in `notices` along the way."""

    table_adapter: SeriesTableAdapter
    pipeline: ForecastPipeline
    history: History
    notices: list[Notice]
    reported_warning_codes: Collection[str] = ()  # warnings that the summary has given already

    @property
    def horizon(self) -> int:
        return self.pipeline.framing.horizon

    def emit_warnings(self) -> None:
        if messages := dict.fromkeys(
            n.message for n in self.notices if n.code not in self.reported_warning_codes
        ):
            warnings.warn(" ".join(messages), stacklevel=3)

    def current_snapshot(self, future: Table | None, require_all: bool = True) -> Snapshot:
        """Returns the snapshot at the end of the history, with the horizon's steps appended."""
        extended, known_notices = self.table_adapter.with_future_steps(
            self.history, self.horizon, future, require_all
        )
        self.notices.extend(known_notices)
        return self.snapshot_before_end(extended, self.horizon)

    def snapshot_before_end(self, history: History, steps: int) -> Snapshot:
        """Returns the history, with its totals, as it was known `steps` steps before its end."""
        history = self.table_adapter.with_totals_if_wanted(history)
        past_lengths = history.panel.lengths - steps
        return Snapshot(self.pipeline.framing, self.table_adapter.grid.step, history, past_lengths)

    def run_pipeline(
        self, snapshot: Snapshot, level: float, wanted: Array | None = None
    ) -> ForecastResult:
        """Forecasts the series that have a `wanted` step; or all series, if totals need them."""
        every = wanted is None or snapshot.history.hierarchy
        series = np.flatnonzero(
            snapshot.past_lengths if every or wanted is None else wanted.any(axis=1)
        )
        result = self.pipeline.forecast(snapshot, self.table_adapter.reader, series, level, wanted)
        self.notices.extend(result.notices)
        return result

    def to_frame(self, snapshot: Snapshot, forecasts: Forecasts) -> pl.DataFrame:
        keys = self.table_adapter.name_and_time_columns(
            snapshot.history, forecasts.series, forecasts.position
        )
        return keys.with_columns(
            pl.Series(name, getattr(forecasts, name)) for name in FORECAST_COLUMN_NAMES
        )

    def forecast_requested_rows(self, table: Table, level: float) -> tuple[pl.DataFrame, Array]:
        """Forecasts each row's series at the row's time, or at every step if there are no times.

        Also returns the number of the row that each forecast answers.
        """
        source, reader = self.table_adapter, self.table_adapter.reader
        snapshot = self.current_snapshot(
            table, require_all=source.grid.together or not source.has_times(table)
        )
        series, step = source.locate_rows(self.history, table, snapshot.history.names)
        if (series < 0).any():
            names, which = reader.series_names_and_indices(table)
            row = int(series.argmin())
            raise InputError(
                f"Row {row + 1} names no known series: "
                f"the series{reader.series_suffix_for_message(names[which[row]])} is not in the "
                "history."
            )
        rows = np.arange(len(series))
        if not source.has_times(table):
            rows, step = rows.repeat(self.horizon), np.tile(np.arange(self.horizon), len(rows))
        if len(outside := np.flatnonzero((step < 0) | (step >= self.horizon))):
            one, panel = series[outside[0]], snapshot.history.panel
            first, last = map(
                reader.timeline.format_time, panel.times[panel.end_indices[one] - [self.horizon, 1]]
            )
            raise InputError(
                f"Row {outside[0] + 1} is outside the horizon, which is {first} to {last}."
            )
        wanted = np.zeros((len(snapshot.past_lengths), self.horizon), bool)
        wanted[series[rows], step] = True
        result, at = self.run_pipeline(snapshot, level, wanted), np.full(wanted.shape, -1)
        at[result.windows.series_indices, result.windows.step_ahead] = np.arange(
            len(result.windows)
        )
        if ((picked := at[series[rows], step]) < 0).any():
            raise InputError(
                f"The series of row {rows[picked.argmin()] + 1} has no past value to forecast from."
            )
        return self.to_frame(snapshot, result.forecasts[picked]), rows
