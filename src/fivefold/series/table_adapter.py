"""Converts a user's tables into series (a history, the known future), and forecasts into tables."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.errors import InputError, Notice
from fivefold.runtime.training_ranges import TrainingRanges
from fivefold.series.grid import TimeGrid
from fivefold.series.history import History
from fivefold.series.reading import (
    SeriesName,
    SeriesReader,
    to_stripped_strings,
    with_index_as_columns,
)
from fivefold.tables import Schema, Table, limits
from fivefold.tables.column_names import quoted_list
from fivefold.tables.inputs import InputColumn, required_input_columns
from fivefold.tables.levels import hash_name, is_hashed_name, murmur_hash
from fivefold.tables.rows import Rows

FORECAST_COLUMN_NAMES = "prediction", "low", "high"


def are_plain_integers(cells: list[Any]) -> bool:
    """Whether all the cells are integers whose text survives a round trip, unlike "007"."""
    column = pl.Series(cells, dtype=pl.String)
    return column.cast(pl.Int64, strict=False).cast(pl.String).equals(column)


def hashed_group_labels(column: pl.Series, rows: Array) -> list[str]:
    """Returns a hash of each row's group label, since the label itself may be a person's name."""
    return [murmur_hash(cell or "") for cell in to_stripped_strings(column.gather(rows))]


def learn_known_schema(table: Table, known: list[str]) -> tuple[Schema | None, list[Notice]]:
    """Learns the kinds of the known columns. A constant column is left out, with a warning."""
    varied = [name for name in known if table.frame[name].n_unique() > 1]
    notices = []
    if constant := [name for name in known if name not in varied]:
        message = f"Left out as the same in every training row: {quoted_list(constant)}."
        notices.append(Notice("constant", message, tuple(constant)))
    if not varied:
        return None, notices
    kinds: dict[str, Any] = {
        name: "category" if table.frame[name].dtype == pl.String else "number" for name in varied
    }
    table = replace(table, layout=replace(table.layout, kinds=kinds))
    schema, schema_notices = Schema.learn(table, set(table.frame.columns) - set(varied))
    return schema, notices + schema_notices


class RowSeriesAndSteps(NamedTuple):
    """The series and the step ahead that each row of a table refers to, relative to a history."""

    series_indices: Array  # −1 if the history has no series of that name
    step_ahead: Array  # 0 for the first step after the series' last; −1 if there are no times


@dataclass(frozen=True, eq=False)
class SeriesTableAdapter:
    """Reads later tables in the same way as the fitted table, and labels the forecasts."""

    reader: SeriesReader
    grid: TimeGrid
    known: tuple[str, ...]
    schema: Schema | None  # of the known columns that are used
    numbered: tuple[str, ...]  # the series-name columns that hold integers
    ranges: TrainingRanges | None = None  # the known columns' ranges in training
    grouping: str | None = None  # the column that defines the peer groups
    described: bool = False  # whether some column describes the series, so new ones are allowed

    def with_totals_if_wanted(self, history: History) -> History:
        return history.with_totals(self.grid.step) if self.grid.together else history

    def read_columns_as_table(self, source: Any, role: str, needed: list[str]) -> Table:
        """Reads the `needed` and series-name columns. `role` names a nameless table in errors."""
        layout, needed = self.reader.layout, [*self.reader.series, *needed]
        wanted = [*self.reader.time, *filter(None, [self.grouping])]
        with limits.time_series_row_limit_context():
            loaded = layout.load_raw(
                with_index_as_columns(source, needed + wanted), needed or wanted
            )
        layout.raw_series_by_fitted_name(replace(loaded, name=loaded.name or role), needed)
        return layout.read(loaded, needed, wanted).without_non_data_rows()

    def encode_known_columns(self, table: Table) -> tuple[Array, list[Notice]]:
        """Returns each row's known columns, encoded as in `Rows`, and any warnings."""
        if self.schema is None or not len(table.frame):
            return np.empty((len(table.frame), len(self.schema.columns) if self.schema else 0)), []
        rows, notices = self.schema.to_rows(table)
        return rows.values, notices

    def read_history(self, source: Any, fitted: History) -> tuple[History, list[Notice]]:
        """Reads a newer history. Without the grouping column, series keep their `fitted` groups."""
        reader, grid = self.reader, self.grid
        table = self.read_columns_as_table(
            source, "history", [*reader.time, reader.target, *self.known]
        )
        records = reader.read_records(table)
        repeats = reader.check_repeated_times(records)
        earlier, later, _ = records.consecutive_time_pairs()
        panel, places, absent = grid.build_panel(reader, records, self.described)
        steps = grid.step.steps_between(earlier, later)
        if len(steps) and grid.absent == "unknown" and not np.any(steps == 1):
            raise InputError(
                f"No two rows of history are one step apart. The forecaster's step is {grid.step}."
            )
        known, known_notices = self.encode_known_columns(table)
        names = records.series_names[: len(panel)]
        panel = grid.with_known_columns(panel, places, known[records.table_row_indices])
        groups = self._peer_group_labels(
            table, records.row_index_per_series[: len(panel)], names, fitted
        )
        return History(names, panel, groups), [*table.notices, *repeats, *known_notices, *absent]

    def _peer_group_labels(
        self, table: Table, rows: Array, names: list[SeriesName], fitted: History
    ) -> Any:
        if self.grouping is None or fitted.groups is None:
            return None
        if self.grouping in table.frame.columns:
            return hashed_group_labels(table.frame[self.grouping], rows)
        earlier = dict(zip(map(_hashed_name, fitted.names), fitted.groups, strict=True))
        return [earlier.get(_hashed_name(name), repr(_hashed_name(name))) for name in names]

    def history_with_unhashed_names(self, history: History, table: Table) -> History:
        """Replaces each hashed series name in the history by the real name, if the table has it."""
        if not history.has_hashed_names:
            return history
        cell_by_hash = {
            hash_name(cell): cell
            for name in self.reader.series_names_and_indices(table)[0]
            for cell in name
            if cell
        }
        names = [tuple(cell_by_hash.get(cell, cell) for cell in name) for name in history.names]
        return replace(history, names=names)

    def history_with_new_series(self, history: History, table: Table, min_rows: int) -> History:
        """Adds the series that only the table has, if they can be forecast from peers.

        A new series needs at least `min_rows` rows after the end of the history.
        """
        (names, which), old = self.reader.series_names_and_indices(table), set(history.names)
        later = np.ones(len(which), bool)
        if self.has_times(table):
            later = (
                self.reader.read_times(table)
                > history.panel.times[history.panel.end_indices - 1].max()
            )
        counts = np.bincount(which[later], minlength=len(names))
        new = [k for k, name in enumerate(names) if name not in old and counts[k] >= min_rows]
        new = [k for k in new if self.described and None not in names[k]]
        if not new:
            return history
        rows, names = np.unique(which, return_index=True)[1][new], [names[k] for k in new]
        return history.with_new_series(names, self._peer_group_labels(table, rows, names, history))

    def future_table_column_specs(self, history: History) -> list[InputColumn]:
        """Describes the columns that a row of the `future` table has."""
        reader, inputs = self.reader, []
        for j, name in enumerate(reader.series):
            cells = dict.fromkeys(series_name[j] for series_name in history.names)
            levels = tuple(cell for cell in cells if cell and not is_hashed_name(cell))
            inputs.append(InputColumn(name, "category", "a series' name", levels))
        dated = reader.timeline.is_dated and not reader.timeline.patterns
        inputs += [
            InputColumn(name, "date" if dated else "number", "the step ahead")
            for name in reader.time
        ]
        used = (
            {one.name: one for one in required_input_columns(self.schema, reader.layout)}
            if self.schema
            else {}
        )
        return inputs + [
            used.get(name, InputColumn(name, "category", "not used")) for name in self.known
        ]

    def has_times(self, table: Table) -> bool:
        return all(n in table.frame.columns and table.frame[n].count() for n in self.reader.time)

    def locate_rows(
        self, history: History, table: Table, names: list[SeriesName] | None = None
    ) -> RowSeriesAndSteps:
        """Finds each row's series and step ahead.

        `names` may list the totals after the history's series. Totals are taken to end when the
        history's last series ends.
        """
        numbers = {name: number for number, name in enumerate(names or history.names)}
        table_names, which = self.reader.series_names_and_indices(table)
        series = np.array([numbers.get(name, -1) for name in table_names], np.int64)[which]
        if not self.has_times(table):
            return RowSeriesAndSteps(series, np.full(len(series), -1))
        last = history.panel.times[history.panel.end_indices - 1][series.clip(max=len(history) - 1)]
        return RowSeriesAndSteps(
            series, self.grid.step.steps_between(last, self.reader.read_times(table)) - 1
        )

    def with_future_steps(
        self, history: History, steps: int, table: Table | None = None, require_all: bool = True
    ) -> tuple[History, list[Notice]]:
        """Appends future steps to each series, with the known columns that the table gives for
        them.

        With `require_all`, the table must have a row for every such step.
        """
        panel, reader = history.panel, self.reader
        last = panel.times[panel.end_indices - 1]
        times = self.grid.step.add_steps(last[:, None], np.arange(1, steps + 1)).astype(float)
        known, notices = np.full((*times.shape, panel.known.shape[1]), np.nan), list[Notice]()
        if self.known and table is None and require_all:
            raise InputError(
                f"This forecast needs the known {quoted_list(self.known)} of the {steps} steps "
                f"ahead. Give them as future, beside {quoted_list([*reader.series, *reader.time])}."
            )
        if self.known and table is not None:
            series, ahead = self.locate_rows(history, table)
            used = np.flatnonzero((series >= 0) & (ahead >= 0) & (ahead < steps))
            counts = np.zeros(times.shape, int)
            np.add.at(counts, (series[used], ahead[used]), 1)
            for wrong, what in (
                (require_all & (counts == 0), "no row"),
                (counts > 1, "more than one row"),
            ):
                if len(cells := np.argwhere(wrong & ~reader.is_in_clock_change(times))):
                    first, step = cells[0]
                    raise InputError(
                        f"future has {what} for {len(cells):,} of the steps ahead, such as "
                        f"{reader.timeline.format_time(times[first, step])}"
                        f"{reader.series_suffix_for_message(history.names[first])}. "
                        f"Give {quoted_list(self.known)} once for each."
                    )
            values, known_notices = self.encode_known_columns(table.take(used))
            known[series[used], ahead[used]], notices = values, table.notices + known_notices
            if self.ranges and self.schema and len(used):
                notices += self.ranges.out_of_range_notices(Rows(self.schema.columns, values))
        return replace(history, panel=panel.with_future_steps(times, known)), notices

    def name_and_time_columns(
        self, history: History, series: Array, positions: Array
    ) -> pl.DataFrame:
        """Returns the series-name and time columns that identify these steps of a history."""
        columns = {}
        for j, name in enumerate(self.reader.series):
            cells = [names[j] for names in history.names]
            kind = pl.Int64 if name in self.numbered and are_plain_integers(cells) else pl.String
            columns[name] = pl.Series(cells, dtype=pl.String).cast(kind)[series]
        times = history.panel.times[history.panel.start_indices[series] + positions]
        return pl.DataFrame(
            columns | self.reader.timeline.times_to_columns(times, self.reader.time)
        )


def _hashed_name(name: SeriesName) -> SeriesName:
    return tuple(hash_name(cell or "") for cell in name)
