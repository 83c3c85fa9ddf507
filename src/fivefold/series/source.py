"""The way between a user's tables and series: a history in, the known future in, a forecast out."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.errors import InputError, Notice
from fivefold.series.bands import Forecasts
from fivefold.series.panel import Panel
from fivefold.series.reading import SeriesReader, whose, with_index
from fivefold.series.steps import Step
from fivefold.tables import Schema, Table
from fivefold.tables.names import listed

ANSWERS = "prediction", "low", "high"


@dataclass(frozen=True, eq=False)
class History:
    names: list[tuple[Any, ...]]  # of each series: its cells, as text
    panel: Panel


def are_numbers(cells: list[Any]) -> bool:
    """Whether the cells are whole numbers, written as they would be written back."""
    column = pl.Series(cells, dtype=pl.String)
    return column.cast(pl.Int64, strict=False).cast(pl.String).equals(column)


def known_values(table: Table, schema: Schema | None) -> tuple[Array, list[Notice]]:
    """The known columns of each row, as `Rows` holds them."""
    if schema is None or not len(table.frame):
        return np.empty((len(table.frame), len(schema.columns) if schema else 0)), []
    rows, notices = schema.rows(table)
    return rows.values, notices


def known_schema(table: Table, known: list[str]) -> tuple[Schema | None, list[Notice]]:
    """What the known columns are. One that never varies teaches nothing, and is left out."""
    varied = [name for name in known if table.frame[name].n_unique() > 1]
    notices = []
    if same := [name for name in known if name not in varied]:
        message = f"Left out as the same in every training row: {listed(same)}."
        notices.append(Notice("constant", message, tuple(same)))
    if not varied:
        return None, notices
    kinds: dict[str, Any] = {
        name: "category" if table.frame[name].dtype == pl.String else "number" for name in varied
    }
    table = replace(table, layout=replace(table.layout, kinds=kinds))
    schema, found = Schema.learn(table, set(table.frame.columns) - set(varied))
    return schema, notices + found


@dataclass(frozen=True, eq=False)
class SeriesSource:
    reader: SeriesReader
    step: Step
    known: tuple[str, ...]
    schema: Schema | None  # of those known columns that are used
    numbered: tuple[str, ...]  # the columns that name series by whole numbers

    def _table(self, source: Any, role: str, *more: str) -> Table:
        """A table that has no name of its own is called by its `role` in errors."""
        layout, needed = (
            self.reader.layout,
            [*self.reader.series, self.reader.time, *more, *self.known],
        )
        loaded = layout.load(with_index(source, needed), needed)
        layout.matched(replace(loaded, name=loaded.name or role), needed)
        return layout.read(loaded, needed).data()

    def history(self, source: Any) -> tuple[History, list[Notice]]:
        table = self._table(source, "history", self.reader.target)
        records = self.reader.records(table)
        repeats = self.reader.check_repeats(records)
        known, odd = known_values(table, self.schema)
        panel, absent = self.reader.panel(records, self.step, known)
        if len(records.times) > len(panel) and not np.any(
            self.step.between(*records.neighbours()) == 1
        ):
            raise InputError(
                f"No two rows of history are one step apart. The forecaster's step is {self.step}."
            )
        return History(records.names, panel), [*table.notices, *repeats, *odd, *absent]

    def extended(self, history: History, horizon: int, future: Any) -> tuple[Panel, list[Notice]]:
        """The series, followed by the steps ahead with their known columns."""
        panel, reader = history.panel, self.reader
        last = panel.times[panel.ends - 1]
        times = self.step.after(last[:, None], np.arange(1, horizon + 1)).astype(float)
        known = np.full((*times.shape, panel.known.shape[1]), np.nan)
        if not self.known:
            return panel.followed_by(times, known), []
        if future is None:
            raise InputError(
                f"This forecast needs the known {listed(self.known)} of the {horizon} steps ahead. "
                f"Give them as future, beside {listed([*reader.series, reader.time])}."
            )
        table = self._table(future, "future")
        numbers = {name: number for number, name in enumerate(history.names)}
        series = np.array([numbers.get(name, -1) for name in reader.names(table)], np.int64)
        ahead = self.step.between(last[series], reader.timeline.times(table, reader.time)) - 1
        used = np.flatnonzero((series >= 0) & (ahead >= 0) & (ahead < horizon))
        counts = np.zeros(times.shape, int)
        np.add.at(counts, (series[used], ahead[used]), 1)
        for wrong, what in ((counts == 0, "no row"), (counts > 1, "more than one row")):
            if len(cells := np.argwhere(wrong & ~reader.clocks_change(times))):
                first, step = cells[0]
                raise InputError(
                    f"future has {what} for {len(cells):,} of the steps ahead, such as "
                    f"{reader.timeline.shown(times[first, step])}"
                    f"{whose(reader.series, history.names[first])}. "
                    f"Give {listed(self.known)} once for each."
                )
        known[series[used], ahead[used]], odd = known_values(table.take(used), self.schema)
        return panel.followed_by(times, known), [*table.notices, *odd]

    def frame(self, history: History, panel: Panel, forecasts: Forecasts) -> pl.DataFrame:
        """A row for each forecast. `panel` is the history, extended."""
        columns = {}
        for j, name in enumerate(self.reader.series):
            cells = [names[j] for names in history.names]
            kind = pl.Int64 if name in self.numbered and are_numbers(cells) else pl.String
            columns[name] = pl.Series(cells, dtype=pl.String).cast(kind)[forecasts.series]
        places = (panel.ends - panel.lengths)[forecasts.series] + forecasts.position
        columns[self.reader.time] = self.reader.timeline.column(panel.times[places])
        return pl.DataFrame(columns | {name: getattr(forecasts, name) for name in ANSWERS})
