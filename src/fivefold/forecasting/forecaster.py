"""A fitted forecaster: what `forecast` returns and `load` reads. It needs no training library."""

import os
import warnings
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from fivefold import storage
from fivefold.arrays import Array
from fivefold.errors import InputError, Notice, check_share
from fivefold.options import check_rows
from fivefold.runtime.blend import Blend
from fivefold.series.bands import LEVEL, Bands, Forecasts
from fivefold.series.panel import Panel
from fivefold.series.source import History, SeriesSource
from fivefold.series.windows import Framing, Windows
from fivefold.summary import ForecastSummary
from fivefold.tables import queried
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


def corrections(blend: Blend | None, framing: Framing, windows: Windows) -> Array:
    """How far the blend moves each row from the classical combination, in spreads."""
    if blend is None or not len(windows):
        return np.zeros(len(windows))
    return blend.predict(framing.rows(windows))


@dataclass(eq=False, repr=False)
class Forecaster:
    """What `forecast` found. It holds the series, so it needs no table to forecast from."""

    _summary: ForecastSummary
    _source: SeriesSource
    _history: History
    _framing: Framing
    _blend: Blend | None
    _bands: Bands
    _backtest: Forecasts  # the latest, of the series that the report draws
    _added: dict[str, Any] = field(default_factory=dict)  # the user's own keys of the summary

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
        """The next `horizon` steps of each series: its name, the time, `prediction`, `low`, `high`.

        Args:
            future: A table with the `known` columns of those steps. Its other rows are ignored.
            history: A newer table to forecast from, in place of the fitted one. It may hold other
                series; and without `future`, the known columns, in rows whose target is empty.
            level: The share of values that should fall between `low` and `high`.
            query: The rows to read from a database, for whichever of the two is a URL.
        """
        check_share("level", level)
        if query is not None and not (is_url(future) or is_url(history)):
            raise InputError("query is for a database, so give its URL as future or history.")
        future, history = (queried(t, query) if is_url(t) else t for t in (future, history))
        past, notices = self._history, list[Notice]()
        if history is not None:
            past, notices = self._source.history(history)
        elif _has_tags(past):
            past = past if future is None else self._named_as_in(future)
            notices = [_HASHED_NAMES] * _has_tags(past)
        panel, odd = self._source.extended(
            past, self._framing.horizon, history if future is None else future
        )
        if found := notices + odd:
            warnings.warn(" ".join(notice.message for notice in found), stacklevel=2)
        return self._source.frame(past, panel, self._ahead(panel, np.arange(len(panel)), level))

    def report(self, path: str | os.PathLike[str], *, rows: bool | None = None) -> None:
        """Write one HTML page with the history, the backtest and the bands. See `save`."""
        storage.write_atomically(path, self._saved(rows)._page().encode())

    def save(self, path: str | os.PathLike[str], *, rows: bool | None = None) -> None:
        """Write the forecaster, with its series, to a file that `load` reads.

        Args:
            path: Where to write. An old file there is replaced in one step.
            rows: True writes the names of series and levels that may be people's, not their hashes.
        """
        storage.write_atomically(path, storage.encode(self._saved(rows)))

    def __repr__(self) -> str:
        summary = self._summary
        problem = f"{summary.series_count:,} series, {summary.horizon} steps of {summary.step}"
        return f"<Forecaster of {summary.target!r}: {problem}>"

    def _repr_html_(self) -> str:
        from fivefold.report import notebook_html

        return notebook_html(self._saved()._page())

    def _saved(self, rows: bool | None = None) -> "Forecaster":
        check_rows(rows)
        saved, source, found = copy(self), self._source, self._summary.as_dict()
        saved._added = {key: value for key, value in self.summary.items() if key not in found}
        if rows:
            return saved
        if source.schema is not None:
            saved._source = replace(source, schema=(schema := source.schema.hashed()))
            saved._framing = replace(self._framing, known=schema.columns)
        personal = [
            named_as_person(column)
            or hold_given_names(column, {name[j] or "" for name in self._history.names})
            for j, column in enumerate(source.reader.series)
        ]
        names = [
            tuple(
                tag(cell) if cell and (always or is_contact(cell)) else cell
                for cell, always in zip(name, personal, strict=True)
            )
            for name in self._history.names
        ]
        saved._history = replace(self._history, names=names)
        readable = [*source.reader.layout.readers, *(cell for name in names for cell in name)]
        saved._summary = self._summary.with_warnings(
            without_cells(self._summary.warnings, readable)
        )
        return saved

    def _named_as_in(self, future: Any) -> History:
        """The history, in which each hash gives way to its name if that table has it."""
        source = self._source
        names = source.reader.names(source._table(future, "future"))
        spelt = {tag(cell): cell for name in set(names) for cell in name if cell}
        names = [tuple(spelt.get(cell, cell) for cell in name) for name in self._history.names]
        return replace(self._history, names=names)

    def _ahead(self, panel: Panel, series: Array, level: float) -> Forecasts:
        """`panel` ends with the steps ahead."""
        framing = self._framing
        windows = framing.windows(panel, series, panel.lengths[series] - framing.horizon)
        return self._bands.around(windows, corrections(self._blend, framing, windows), level)

    def _page(self) -> str:
        from fivefold.report import forecast_page

        history, ahead = self._history, None
        drawn = np.unique(self._backtest.series) if len(self._backtest.series) else np.arange(1)
        if not self._source.known:
            panel = self._source.extended(history, self._framing.horizon, None)[0]
            history, ahead = History(history.names, panel), self._ahead(panel, drawn, LEVEL)
        return forecast_page(self._summary, history, drawn, self._backtest, ahead)
