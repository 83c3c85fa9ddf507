"""The fitted forecaster that `forecast` returns and `load` reads. It needs no training library."""

import os
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from fivefold import storage
from fivefold.arrays import Array
from fivefold.errors import InputError, Notice, check_share
from fivefold.forecasting.evaluating import evaluate_forecaster
from fivefold.forecasting.explaining import forecast_components
from fivefold.forecasting.pipeline import ForecastPipeline
from fivefold.forecasting.request import ForecastRequest
from fivefold.options import check_keep_rows_flag
from fivefold.series.hierarchy import Hierarchy
from fivefold.series.history import History
from fivefold.series.prediction_bands import DEFAULT_COVERAGE, Forecasts
from fivefold.series.reading import SeriesName
from fivefold.series.snapshot import SUSPECT_VALUE_WARNING_CODES
from fivefold.series.table_adapter import SeriesTableAdapter
from fivefold.summary import ForecastSummary
from fivefold.tables import Table, as_query_if_url, attach_query_if_database
from fivefold.tables.levels import hash_name
from fivefold.tables.privacy import (
    has_email_or_phone,
    has_given_names,
    is_named_like_person,
    redact_cell_values,
)
from fivefold.urls import is_url

_HASHED_NAMES_NOTICE = Notice(
    "hashed_names",
    "The series' names may be people's, so the file holds only their hashes. "
    "To see the names, give the table as history, or save with rows=True.",
)


@dataclass(eq=False, repr=False)
class Forecaster:
    """A fitted forecaster. It holds its series' history, so it can forecast without a table."""

    _summary: ForecastSummary
    _source: SeriesTableAdapter
    _history: History
    _pipeline: ForecastPipeline
    _backtest: Forecasts  # the test's forecasts, or else those of the latest backtest origin
    _added: dict[str, Any] = field(default_factory=dict)  # keys that the user added to the summary

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The problem, the scores, the leaderboard and the warnings, as plain data."""
        return self._summary.as_dict() | self._added

    def predict(
        self,
        future: Any = None,
        history: Any = None,
        level: float = DEFAULT_COVERAGE,
        *,
        query: str | None = None,
    ) -> pl.DataFrame:
        """Forecast the next `horizon` steps of each series, as `prediction`, `low` and `high`.

        Each row also has the series' name and the time.

        Args:
            future: A table with the `known` columns for the steps ahead; other rows are ignored.
                It may add new series, if their names or other columns say what they are like.
            history: A newer table to forecast from, in place of the fitted one. It may hold other
                series. Without `future`, its rows with an empty target give the known columns.
            level: The share of values that should fall between `low` and `high`.
            query: The rows to read from a database, if `future` or `history` is a URL.
        """
        check_share("level", level)
        request, table = self._prepare_request(future, history, query)
        snapshot = request.current_snapshot(table)
        forecasts = request.run_pipeline(snapshot, level).forecasts
        request.emit_warnings()
        return request.to_frame(snapshot, forecasts)

    def explain(
        self, future: Any = None, history: Any = None, *, query: str | None = None
    ) -> pl.DataFrame:
        """Split each forecast of `predict` into components that add up to it.

        The components are the `level`, the `season`, the `holiday` or other special day, the effect
        of each known column against its usual value, and the `adjustment` that learners, limits and
        totals make to the rest.
        """
        request, table = self._prepare_request(future, history, query)
        explanation = forecast_components(request, table)
        request.emit_warnings()
        return explanation

    def evaluate(
        self, rows: Any, *, query: str | None = None, strict: bool = False
    ) -> dict[str, dict[str, Any]]:
        """Score the forecaster on actual values that came after its history; others are ignored.

        Beyond the horizon, new forecasts are made from the values that had arrived by then.

        Returns:
            For each metric, `bias`, and the `coverage` of the 80% bands: the `value`, the `low` and
            `high` end of a 95% interval, and the value that the test `expected`. With `strict`,
            also whether the chosen metric is clearly `worse` than expected.
        """
        source, reader = self._source, self._source.reader
        needed = [*reader.time, reader.target, *source.known]
        table = source.read_columns_as_table(as_query_if_url(rows, query), "rows", needed)
        request = ForecastRequest(
            source, self._pipeline, source.history_with_unhashed_names(self._history, table), []
        )
        scores = evaluate_forecaster(request, table, self._summary, strict)
        request.emit_warnings()
        return scores

    def report(
        self, path: str | os.PathLike[str], future: Any = None, *, rows: bool | None = None
    ) -> None:
        """Write one HTML page with the history, the test and the bands of every series.

        Args:
            path: Where to write.
            future: As in `predict`. If there are known columns, it is needed to draw the forecast.
            rows: As in `save`.
        """
        storage.write_atomically(path, self._page(future, rows).encode())

    def save(self, path: str | os.PathLike[str], *, rows: bool | None = None) -> None:
        """Write the forecaster, with its series, to a file that `load` reads.

        Args:
            path: Where to write. An old file there is replaced in one step.
            rows: Names of series and levels that may identify people are hashed, unless True.
        """
        storage.write_atomically(path, storage.encode(self._copy_for_saving(rows)))

    def __repr__(self) -> str:
        summary = self._summary
        problem = f"{summary.series_count:,} series, {summary.horizon} steps of {summary.step}"
        return f"<Forecaster of {summary.target!r}: {problem}>"

    def _repr_html_(self) -> str:
        from fivefold.report import notebook_html

        return notebook_html(self._page())

    def _copy_for_saving(self, rows: bool | None = None) -> "Forecaster":
        """Returns the copy to save, with personal names and levels hashed unless `rows`."""
        check_keep_rows_flag(rows)
        saved, source, standard = copy(self), self._source, self._summary.as_dict()
        saved._added = {key: value for key, value in self.summary.items() if key not in standard}
        if rows:
            return saved
        if source.schema is not None:
            saved._source = replace(
                source, schema=(schema := source.schema.with_private_levels_hashed())
            )
            framing = replace(self._pipeline.framing, known=schema.columns)
            saved._pipeline = replace(self._pipeline, framing=framing)
        names = self._hash_personal_names(self._history.names)
        saved._history = replace(self._history, names=names)
        readable = [*source.reader.layout.readers, *(cell for name in names for cell in name)]
        saved._summary = self._summary.with_warnings(
            redact_cell_values(self._summary.warnings, readable)
        )
        return saved

    def _hash_personal_names(self, names: list[SeriesName]) -> list[SeriesName]:
        """Returns the series' names, with a hash in place of each cell that may name a person."""
        personal = [
            is_named_like_person(column)
            or has_given_names(column, {name[j] or "" for name in names})
            for j, column in enumerate(self._source.reader.series)
        ]
        return [
            tuple(
                hash_name(cell) if cell and (always or has_email_or_phone(cell)) else cell
                for cell, always in zip(name, personal, strict=True)
            )
            for name in names
        ]

    def _prepare_request(
        self, future: Any, history: Any, query: str | None = None, min_rows: int | None = None
    ) -> tuple[ForecastRequest, Table | None]:
        """Returns the request, and the table of the steps ahead if that table is of any use.

        A new series needs `min_rows` rows in that table. The default is the whole horizon if there
        are known columns, and otherwise one row.
        """
        if query is not None and not (is_url(future) or is_url(history)):
            raise InputError("query is for a database, so give its URL as future or history.")
        future, history = (attach_query_if_database(t, query) for t in (future, history))
        source, past, notices, table = self._source, self._history, list[Notice](), None
        if history is not None:
            past, notices = source.read_history(history, past)
            future = history if future is None and source.known else future
        if future is not None and (
            source.known or source.described or min_rows or past.has_hashed_names
        ):
            table = source.read_columns_as_table(
                future, "future", [*source.reader.time, *source.known] * bool(source.known)
            )
            min_rows = min_rows or (self._summary.horizon if source.known else 1)
            past = source.history_with_new_series(
                source.history_with_unhashed_names(past, table), table, min_rows
            )
        notices += [_HASHED_NAMES_NOTICE] * past.has_hashed_names
        already_reported = {
            w["code"] for w in self._summary.warnings if history is None
        } & SUSPECT_VALUE_WARNING_CODES
        return ForecastRequest(source, self._pipeline, past, notices, already_reported), table

    def _predict_for_server(
        self, rows: Any, history: Any = None, level: float = DEFAULT_COVERAGE
    ) -> tuple[pl.DataFrame, Array]:
        """Returns the forecasts that the rows ask for, and the number of the row that each answers.

        With no rows, it returns everything that `predict` does.
        """
        if not len(rows):
            return (answers := self.predict(None, history, level)), np.full(len(answers), -1)
        check_share("level", level)
        request, table = self._prepare_request(rows, history, min_rows=1)
        assert table is not None
        result = request.forecast_requested_rows(table, level)
        request.emit_warnings()
        return result

    def _warm_up_forecast(self) -> pl.DataFrame:
        """Forecasts the first series, to load kernels and weights and show the output's types."""
        request = ForecastRequest(self._source, self._pipeline, self._history, [])
        snapshot = request.current_snapshot(None, require_all=False)
        none = np.zeros((len(snapshot.past_lengths), request.horizon), bool)
        result = self._pipeline.forecast(
            snapshot, self._source.reader, np.arange(1), DEFAULT_COVERAGE, none
        )
        return request.to_frame(snapshot, result.forecasts)

    def _page(self, future: Any = None, rows: bool | None = None) -> str:
        from fivefold.report import forecast_page

        (request, table), source = self._prepare_request(future, None), self._source
        snapshot, ahead = request.current_snapshot(table, require_all=table is not None), None
        if table is not None or not source.known:
            ahead = request.run_pipeline(snapshot, DEFAULT_COVERAGE).forecasts
        history, fitted = snapshot.history, request.history.names[: len(self._history)]
        # New series come between the fitted ones and their totals.
        numbers = {name: number for number, name in enumerate(history.names)}
        moved = [
            numbers[n] for n in (Hierarchy.from_names(fitted)[1] if history.hierarchy else fitted)
        ]
        backtest = replace(self._backtest, series=np.array(moved)[self._backtest.series])
        history = (
            history if rows else replace(history, names=self._hash_personal_names(history.names))
        )
        zone = None if source.reader.timeline.local else source.reader.timeline.zone
        reader = source.reader.layout.readers[source.reader.target]
        return forecast_page(
            self._copy_for_saving(rows)._summary, history, zone, backtest, ahead, reader
        )
