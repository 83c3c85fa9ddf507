"""A fitted forecaster: what `forecast` returns and `load` reads. It needs no training library."""

import os
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from fivefold import storage
from fivefold.arrays import Array
from fivefold.errors import InputError, Notice, check_share
from fivefold.runtime.blend import Blend
from fivefold.series.bands import LEVEL, Bands, Forecasts
from fivefold.series.panel import Panel
from fivefold.series.source import History, SeriesSource
from fivefold.series.windows import Framing, Windows
from fivefold.tables import queried
from fivefold.urls import is_url


def corrections(blend: Blend | None, framing: Framing, windows: Windows) -> Array:
    """How far the blend moves each row from the classical combination, in spreads."""
    if blend is None or not len(windows):
        return np.zeros(len(windows))
    return blend.predict(framing.rows(windows))


@dataclass(eq=False, repr=False)
class Forecaster:
    """What `forecast` found. It holds the series, so it needs no table to forecast from.

    Attributes:
        summary: The problem, the scores, the leaderboard and the warnings, as plain data.
    """

    summary: dict[str, Any]
    _source: SeriesSource
    _history: History
    _framing: Framing
    _blend: Blend | None
    _bands: Bands
    _backtest: Forecasts  # the latest, of the series that the report draws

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
        panel, odd = self._source.extended(
            past, self._framing.horizon, history if future is None else future
        )
        if found := notices + odd:
            warnings.warn(" ".join(notice.message for notice in found), stacklevel=2)
        return self._source.frame(past, panel, self._ahead(panel, np.arange(len(panel)), level))

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML page with the history, the backtest and the bands."""
        storage.write_atomically(path, self._page().encode())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the forecaster, with its series, to a file that `load` reads."""
        storage.save(self, path)

    def __repr__(self) -> str:
        summary = self.summary
        problem = (
            f"{summary['series_count']:,} series, {summary['horizon']} steps of {summary['step']}"
        )
        return f"<Forecaster of {summary['target']!r}: {problem}>"

    def _repr_html_(self) -> str:
        from fivefold.report import notebook_html

        return notebook_html(self._page())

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
        return forecast_page(self.summary, history, drawn, self._backtest, ahead)
