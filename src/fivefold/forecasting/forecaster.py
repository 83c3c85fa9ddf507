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
from fivefold.forecasting.asking import Question
from fivefold.forecasting.evaluating import evaluated
from fivefold.forecasting.explaining import reasons
from fivefold.forecasting.pipeline import ForecastPipeline
from fivefold.options import check_rows
from fivefold.series.bands import LEVEL, Forecasts
from fivefold.series.history import History
from fivefold.series.reading import Name
from fivefold.series.snapshot import DOUBTS
from fivefold.series.source import SeriesSource
from fivefold.series.totals import Hierarchy
from fivefold.summary import ForecastSummary
from fivefold.tables import Table, queried
from fivefold.tables.levels import is_tag, tag
from fivefold.tables.private import hold_given_names, is_contact, named_as_person, without_cells
from fivefold.urls import is_url

_HASHED_NAMES = Notice(
    "hashed_names",
    "The series' names may be people's, so the file holds only their hashes. "
    "To see the names, give the table as history, or save with rows=True.",
)


def _has_tags(history: History) -> bool:
    return any(is_tag(cell or "") for name in history.names for cell in name)


@dataclass(eq=False, repr=False)
class Forecaster:
    """A fitted forecaster. It holds its series' history, so it can forecast without a table."""

    _summary: ForecastSummary
    _source: SeriesSource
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
        level: float = LEVEL,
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
        question, table = self._question(future, history, query)
        snapshot = question.snapshot(table)
        forecasts = question.outcomes(snapshot, level).forecasts
        question.warn()
        return question.frame(snapshot, forecasts)

    def explain(
        self, future: Any = None, history: Any = None, *, query: str | None = None
    ) -> pl.DataFrame:
        """Split each forecast of `predict` into components that add up to it.

        The components are the `level`, the `season`, the `holiday` or other special day, the effect
        of each known column against its usual value, and the `adjustment` that learners, limits and
        totals make to the rest.
        """
        question, table = self._question(future, history, query)
        found = reasons(question, table)
        question.warn()
        return found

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
        table = source.table(queried(rows, query), "rows", needed)
        question = Question(source, self._pipeline, source.named_as_in(self._history, table), [])
        scores = evaluated(question, table, self._summary, strict)
        question.warn()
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
        storage.write_atomically(path, storage.encode(self._saved(rows)))

    def __repr__(self) -> str:
        summary = self._summary
        problem = f"{summary.series_count:,} series, {summary.horizon} steps of {summary.step}"
        return f"<Forecaster of {summary.target!r}: {problem}>"

    def _repr_html_(self) -> str:
        from fivefold.report import notebook_html

        return notebook_html(self._page())

    def _saved(self, rows: bool | None = None) -> "Forecaster":
        check_rows(rows)
        saved, source, found = copy(self), self._source, self._summary.as_dict()
        saved._added = {key: value for key, value in self.summary.items() if key not in found}
        if rows:
            return saved
        if source.schema is not None:
            saved._source = replace(source, schema=(schema := source.schema.hashed()))
            framing = replace(self._pipeline.framing, known=schema.columns)
            saved._pipeline = replace(self._pipeline, framing=framing)
        names = self._private(self._history.names)
        saved._history = replace(self._history, names=names)
        readable = [*source.reader.layout.readers, *(cell for name in names for cell in name)]
        saved._summary = self._summary.with_warnings(
            without_cells(self._summary.warnings, readable)
        )
        return saved

    def _private(self, names: list[Name]) -> list[Name]:
        """Returns the series' names, with a hash in place of each cell that may name a person."""
        personal = [
            named_as_person(column) or hold_given_names(column, {name[j] or "" for name in names})
            for j, column in enumerate(self._source.reader.series)
        ]
        return [
            tuple(
                tag(cell) if cell and (always or is_contact(cell)) else cell
                for cell, always in zip(name, personal, strict=True)
            )
            for name in names
        ]

    def _question(
        self, future: Any, history: Any, query: str | None = None, fewest: int | None = None
    ) -> tuple[Question, Table | None]:
        """Returns the request, and the table of the steps ahead if that table is of any use.

        A new series needs `min_rows` rows in that table. The default is the whole horizon if there
        are known columns, and otherwise one row.
        """
        if query is not None and not (is_url(future) or is_url(history)):
            raise InputError("query is for a database, so give its URL as future or history.")
        future, history = (queried(t, query) if is_url(t) else t for t in (future, history))
        source, past, notices, table = self._source, self._history, list[Notice](), None
        if history is not None:
            past, notices = source.history(history, past)
            future = history if future is None and source.known else future
        if future is not None and (source.known or source.described or fewest or _has_tags(past)):
            table = source.table(
                future, "future", [*source.reader.time, *source.known] * bool(source.known)
            )
            fewest = fewest or (self._summary.horizon if source.known else 1)
            past = source.with_new(source.named_as_in(past, table), table, fewest)
        notices += [_HASHED_NAMES] * _has_tags(past)
        told = {w["code"] for w in self._summary.warnings if history is None} & DOUBTS
        return Question(source, self._pipeline, past, notices, told), table

    def _answers(
        self, rows: Any, history: Any = None, level: float = LEVEL
    ) -> tuple[pl.DataFrame, Array]:
        """Returns the forecasts that the rows ask for, and the number of the row that each answers.

        With no rows, it returns everything that `predict` does.
        """
        if not len(rows):
            return (answers := self.predict(None, history, level)), np.full(len(answers), -1)
        check_share("level", level)
        question, table = self._question(rows, history, fewest=1)
        assert table is not None
        found = question.of_rows(table, level)
        question.warn()
        return found

    def _warmed_up(self) -> pl.DataFrame:
        """Forecasts the first series, to load kernels and weights and show the output's types."""
        question = Question(self._source, self._pipeline, self._history, [])
        snapshot = question.snapshot(None, whole=False)
        none = np.zeros((len(snapshot.pasts), question.horizon), bool)
        found = self._pipeline.forecasts(snapshot, self._source.reader, np.arange(1), LEVEL, none)
        return question.frame(snapshot, found.forecasts)

    def _page(self, future: Any = None, rows: bool | None = None) -> str:
        from fivefold.report import forecast_page

        (question, table), source = self._question(future, None), self._source
        snapshot, ahead = question.snapshot(table, whole=table is not None), None
        if table is not None or not source.known:
            ahead = question.outcomes(snapshot, LEVEL).forecasts
        history, fitted = snapshot.history, question.history.names[: len(self._history)]
        # New series come between the fitted ones and their totals.
        numbers = {name: number for number, name in enumerate(history.names)}
        moved = [numbers[n] for n in (Hierarchy.of(fitted)[1] if history.hierarchy else fitted)]
        backtest = replace(self._backtest, series=np.array(moved)[self._backtest.series])
        history = history if rows else replace(history, names=self._private(history.names))
        zone = None if source.reader.timeline.local else source.reader.timeline.zone
        reader = source.reader.layout.readers[source.reader.target]
        return forecast_page(self._saved(rows)._summary, history, zone, backtest, ahead, reader)
