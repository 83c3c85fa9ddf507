"""Converts a user's tables into series (a history, the known future), and forecasts into tables."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.errors import InputError, Notice
from fivefold.runtime.ranges import Ranges
from fivefold.series.grid import Grid
from fivefold.series.history import History
from fivefold.series.reading import Name, SeriesReader, as_text, with_index
from fivefold.tables import Schema, Table, limits
from fivefold.tables.inputs import Input, schema_inputs
from fivefold.tables.levels import digest, is_tag, tag
from fivefold.tables.names import listed
from fivefold.tables.rows import Rows

ANSWERS = "prediction", "low", "high"


def are_numbers(cells: list[Any]) -> bool:
    """Whether all the cells are integers whose text survives a round trip, unlike "007"."""
    column = pl.Series(cells, dtype=pl.String)
    return column.cast(pl.Int64, strict=False).cast(pl.String).equals(column)


def group_labels(column: pl.Series, rows: Array) -> list[str]:
    """Returns a hash of each row's group label, since the label itself may be a person's name."""
    return [digest(cell or "") for cell in as_text(column.gather(rows))]


def known_schema(table: Table, known: list[str]) -> tuple[Schema | None, list[Notice]]:
    """Learns the kinds of the known columns. A constant column is left out, with a warning."""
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


class Placed(NamedTuple):
    """The series and the step ahead that each row of a table refers to, relative to a history."""

    series: Array  # −1 if the history has no series of that name
    step: Array  # 0 for the first step after the series' last


@dataclass(frozen=True, eq=False)
class SeriesSource:
    """Reads later tables in the same way as the fitted table, and labels the forecasts."""

    reader: SeriesReader
    grid: Grid
    known: tuple[str, ...]
    schema: Schema | None  # of the known columns that are used
    numbered: tuple[str, ...]  # the series-name columns that hold integers
    ranges: Ranges | None = None  # the known columns' ranges in training
    grouping: str | None = None  # the column that defines the peer groups
    described: bool = False  # whether some column describes the series, so new ones are allowed

    def with_totals(self, history: History) -> History:
        return history.with_totals(self.grid.step) if self.grid.together else history

    def table(self, source: Any, role: str, needed: list[str]) -> Table:
        """Reads the `needed` and series-name columns. `role` names a nameless table in errors."""
        layout, needed = self.reader.layout, [*self.reader.series, *needed]
        wanted = [*self.reader.time, *filter(None, [self.grouping])]
        with limits.of_series():
            loaded = layout.load(with_index(source, needed + wanted), needed or wanted)
        layout.matched(replace(loaded, name=loaded.name or role), needed)
        return layout.read(loaded, needed, wanted).data()

    def known_values(self, table: Table) -> tuple[Array, list[Notice]]:
        """Returns each row's known columns, encoded as in `Rows`, and any warnings."""
        if self.schema is None or not len(table.frame):
            return np.empty((len(table.frame), len(self.schema.columns) if self.schema else 0)), []
        rows, notices = self.schema.rows(table)
        return rows.values, notices

    def history(self, source: Any, fitted: History) -> tuple[History, list[Notice]]:
        """Reads a newer history. Without the grouping column, series keep their `fitted` groups."""
        reader, grid = self.reader, self.grid
        table = self.table(source, "history", [*reader.time, reader.target, *self.known])
        records = reader.records(table)
        repeats, (earlier, later, _) = reader.check_repeats(records), records.neighbours()
        panel, places, absent = grid.panel(reader, records, self.described)
        steps = grid.step.between(earlier, later)
        if len(steps) and grid.absent == "unknown" and not np.any(steps == 1):
            raise InputError(
                f"No two rows of history are one step apart. The forecaster's step is {grid.step}."
            )
        known, odd = self.known_values(table)
        names, panel = (
            records.names[: len(panel)],
            grid.with_known(panel, places, known[records.positions]),
        )
        groups = self._groups(table, records.rows[: len(panel)], names, fitted)
        return History(names, panel, groups), [*table.notices, *repeats, *odd, *absent]

    def _groups(self, table: Table, rows: Array, names: list[Name], fitted: History) -> Any:
        if self.grouping is None or fitted.groups is None:
            return None
        if self.grouping in table.frame.columns:
            return group_labels(table.frame[self.grouping], rows)
        earlier = dict(zip(map(_hashed, fitted.names), fitted.groups, strict=True))
        return [earlier.get(_hashed(name), repr(_hashed(name))) for name in names]

    def named_as_in(self, history: History, table: Table) -> History:
        """Replaces each hashed series name in the history by the real name, if the table has it."""
        if not any(is_tag(cell or "") for name in history.names for cell in name):
            return history
        spelt = {tag(cell): cell for name in self.reader.names(table)[0] for cell in name if cell}
        names = [tuple(spelt.get(cell, cell) for cell in name) for name in history.names]
        return replace(history, names=names)

    def with_new(self, history: History, table: Table, fewest: int) -> History:
        """Adds the series that only the table has, if they can be forecast from peers.

        A new series needs at least `min_rows` rows after the end of the history.
        """
        (names, which), old = self.reader.names(table), set(history.names)
        later = np.ones(len(which), bool)
        if self.has_times(table):
            later = self.reader.times(table) > history.panel.times[history.panel.ends - 1].max()
        counts = np.bincount(which[later], minlength=len(names))
        new = [k for k, name in enumerate(names) if name not in old and counts[k] >= fewest]
        new = [k for k in new if self.described and None not in names[k]]
        if not new:
            return history
        rows, names = np.unique(which, return_index=True)[1][new], [names[k] for k in new]
        return history.with_new(names, self._groups(table, rows, names, history))

    def inputs(self, history: History) -> list[Input]:
        """Describes the columns that a row of the `future` table has."""
        reader, inputs = self.reader, []
        for j, name in enumerate(reader.series):
            cells = dict.fromkeys(own[j] for own in history.names)
            levels = tuple(cell for cell in cells if cell and not is_tag(cell))
            inputs.append(Input(name, "category", "a series' name", levels))
        dated = reader.timeline.dated and not reader.timeline.patterns
        inputs += [
            Input(name, "date" if dated else "number", "the step ahead") for name in reader.time
        ]
        used = (
            {one.name: one for one in schema_inputs(self.schema, reader.layout)}
            if self.schema
            else {}
        )
        return inputs + [used.get(name, Input(name, "category", "not used")) for name in self.known]

    def has_times(self, table: Table) -> bool:
        return all(n in table.frame.columns and table.frame[n].count() for n in self.reader.time)

    def placed(self, history: History, table: Table, names: list[Name] | None = None) -> Placed:
        """Finds each row's series and step ahead.

        `names` may list the totals after the history's series. Totals are taken to end when the
        history's last series ends.
        """
        numbers = {name: number for number, name in enumerate(names or history.names)}
        own, which = self.reader.names(table)
        series = np.array([numbers.get(name, -1) for name in own], np.int64)[which]
        if not self.has_times(table):
            return Placed(series, np.full(len(series), -1))
        last = history.panel.times[history.panel.ends - 1][series.clip(max=len(history) - 1)]
        return Placed(series, self.grid.step.between(last, self.reader.times(table)) - 1)

    def extended(
        self, history: History, steps: int, table: Table | None = None, whole: bool = True
    ) -> tuple[History, list[Notice]]:
        """Appends future steps to each series, with the known columns that the table gives for
        them.

        With `require_all`, the table must have a row for every such step.
        """
        panel, reader = history.panel, self.reader
        last = panel.times[panel.ends - 1]
        times = self.grid.step.after(last[:, None], np.arange(1, steps + 1)).astype(float)
        known, notices = np.full((*times.shape, panel.known.shape[1]), np.nan), list[Notice]()
        if self.known and table is None and whole:
            raise InputError(
                f"This forecast needs the known {listed(self.known)} of the {steps} steps ahead. "
                f"Give them as future, beside {listed([*reader.series, *reader.time])}."
            )
        if self.known and table is not None:
            series, ahead = self.placed(history, table)
            used = np.flatnonzero((series >= 0) & (ahead >= 0) & (ahead < steps))
            counts = np.zeros(times.shape, int)
            np.add.at(counts, (series[used], ahead[used]), 1)
            for wrong, what in (
                (whole & (counts == 0), "no row"),
                (counts > 1, "more than one row"),
            ):
                if len(cells := np.argwhere(wrong & ~reader.clocks_change(times))):
                    first, step = cells[0]
                    raise InputError(
                        f"future has {what} for {len(cells):,} of the steps ahead, such as "
                        f"{reader.timeline.shown(times[first, step])}"
                        f"{reader.whose(history.names[first])}. "
                        f"Give {listed(self.known)} once for each."
                    )
            values, odd = self.known_values(table.take(used))
            known[series[used], ahead[used]], notices = values, table.notices + odd
            if self.ranges and self.schema and len(used):
                notices += self.ranges.notices(Rows(self.schema.columns, values))
        return replace(history, panel=panel.followed_by(times, known)), notices

    def keys(self, history: History, series: Array, positions: Array) -> pl.DataFrame:
        """Returns the series-name and time columns that identify these steps of a history."""
        columns = {}
        for j, name in enumerate(self.reader.series):
            cells = [names[j] for names in history.names]
            kind = pl.Int64 if name in self.numbered and are_numbers(cells) else pl.String
            columns[name] = pl.Series(cells, dtype=pl.String).cast(kind)[series]
        times = history.panel.times[history.panel.starts[series] + positions]
        return pl.DataFrame(columns | self.reader.timeline.columns(times, self.reader.time))


def _hashed(name: Name) -> Name:
    return tuple(tag(cell or "") for cell in name)
