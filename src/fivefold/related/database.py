"""Holds the related tables in memory, so that each is read, sorted and joined only once."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.errors import InputError
from fivefold.related.histories import SortedEvents
from fivefold.related.keys import EncodedKeys, keys_are_in, with_common_dtype
from fivefold.related.loaded_table import LoadedTable, prefix_errors_with_table_name
from fivefold.related.paths import Field, Join, TablePath, TableSpec
from fivefold.related.stores import LATEST_ROWS_TO_READ, TableStore, TableTooLarge
from fivefold.related.time_columns import TimeColumn, TimeRange
from fivefold.related.time_zones import with_local_times
from fivefold.related.where_conditions import condition_row_mask
from fivefold.tables import non_data_rows
from fivefold.tables.raw import RawTable


class Database:
    """The related tables, with their sorted events and joins cached.

    The `oversized_table_names` are not held in memory. `narrowed_to_main_rows` returns a database
    with just the rows of those tables that some main-table rows need.
    """

    def __init__(
        self,
        stores: Mapping[str, TableStore],
        specs: Mapping[str, TableSpec],
        tables: Mapping[str, LoadedTable],
    ) -> None:
        self.stores, self.table_specs, self.tables = stores, dict(specs), dict(tables)
        self.oversized_table_names = [name for name in specs if name not in tables]
        self._sorted_events_cache: dict[TablePath, SortedEvents] = {}
        self._joined_positions_cache: dict[tuple[str, tuple[Join, ...]], Array] = {}
        self._time_range_cache: dict[str, TimeRange | None] = {}

    @classmethod
    def read(cls, stores: Mapping[str, TableStore], specs: Mapping[str, TableSpec]) -> "Database":
        """Reads the tables with the same parsing as at the fit, skipping any that are too large."""
        tables = {}
        for name, spec in specs.items():
            with prefix_errors_with_table_name(name):
                try:
                    tables[name] = _parse_table(
                        name, stores[name].read_all(spec.layout.reading), spec
                    )
                except TableTooLarge:
                    continue
        return cls(stores, specs, tables)

    def with_specs(self, specs: Mapping[str, TableSpec]) -> "Database":
        """Returns a database of the same loaded tables, under the specs that a model keeps."""
        other = Database(self.stores, specs, {n: t for n, t in self.tables.items() if n in specs})
        other._sorted_events_cache = self._sorted_events_cache
        other._joined_positions_cache = self._joined_positions_cache
        other._time_range_cache = {name: spec.extent for name, spec in specs.items()}
        return other

    def row_availability_times(self, table: str) -> Array:
        """Returns the last instant at which each row of a table may have become known; −inf if the
        table has no times."""
        spec, frame = self.table_specs[table], self.tables[table].frame
        if spec.clock:
            times = spec.clock.period_end_times(frame[spec.clock.column])
            return np.add(times, spec.delay, out=times)
        each = [self.joined_row_times(table, (join,)) for join in spec.parents]
        return np.maximum.reduce(each) if each else np.full(len(frame), -np.inf)

    def joined_row_times(self, table: str, joins: tuple[Join, ...]) -> Array:
        """Returns, for each row of a table, the time of the row that the joins lead to; NaN if they
        lead to none."""
        return np.append(self.row_availability_times(joins[-1].table), np.nan)[
            self.joined_row_positions(table, joins)
        ]

    def joined_row_positions(self, table: str, joins: tuple[Join, ...]) -> Array:
        """Returns, for each row of a table, the position of the row that the joins lead to; −1 if
        they lead to none."""
        if (table, joins) not in self._joined_positions_cache:
            last = joins[-1]
            target = self.sorted_events(TablePath("", "", last.table, Field(last.key)))
            self._joined_positions_cache[table, joins] = target.first_event_positions(
                self.encoded_keys_of_field(table, Field(last.column, joins[:-1])).decoded()
            )
        return self._joined_positions_cache[table, joins]

    def encoded_keys_of_field(self, table: str, field: Field) -> EncodedKeys:
        keys = self.table_of_field(table, field).encoded_keys(field.column)
        return (
            keys.take_rows(self.joined_row_positions(table, field.joins)) if field.joins else keys
        )

    def table_of_field(self, table: str, field: Field) -> LoadedTable:
        return self.tables[field.joins[-1].table if field.joins else table]

    def joined_positions_if_available(self, table: str, field: Field) -> Array | None:
        """Returns, for each event, the position of the joined row that holds the field; −1 if that
        row was not yet known at the event's time. Returns None if the field needs no join."""
        if not field.joins:
            return None
        rows = self.joined_row_positions(table, field.joins)
        for count, join in enumerate(field.joins, start=1):
            if self.table_specs[join.table].has_times:
                known = self.joined_row_times(
                    table, field.joins[:count]
                ) <= self.row_availability_times(table)
                rows = np.where(known, rows, -1)
        return rows

    def sorted_events(self, path: TablePath) -> SortedEvents:
        cache_key = replace(path, name="", column="", through=None, single=False)
        if cache_key not in self._sorted_events_cache:
            table, times = self.tables[path.table], self.row_availability_times(path.table)
            for count, join in enumerate(path.key.joins, start=1):
                if self.table_specs[join.table].has_times:
                    times = np.maximum(
                        times, self.joined_row_times(table.name, path.key.joins[:count])
                    )
            if path.later:
                times = np.maximum(
                    times, path.later.period_end_times(table.frame[path.later.column])
                )
            if path.where is not None:
                times[~condition_row_mask(path.where, table.name, table.frame, table.raw_cells)] = (
                    np.nan
                )
            self._sorted_events_cache[cache_key] = SortedEvents.from_keys_and_times(
                self.encoded_keys_of_field(table.name, path.key), times
            )
        return self._sorted_events_cache[cache_key]

    def time_range(self, table: str) -> TimeRange | None:
        """Returns the time range of a table's events, or None if it has no times. For a large table
        only the end is measured, and the start is the one recorded at the fit."""
        spec = self.table_specs[table]
        if table not in self._time_range_cache:
            if spec.parents:
                self._time_range_cache[table] = self.time_range(spec.parents[0].table)
            elif spec.clock and table in self.oversized_table_names:
                with prefix_errors_with_table_name(table):
                    latest = TimeRange.from_times(
                        self._read_newest_rows_times(table, spec.clock) + spec.delay, spec.extent
                    )
                self._time_range_cache[table] = latest and replace(
                    spec.extent or latest, end=latest.end
                )
            else:
                self._time_range_cache[table] = (
                    TimeRange.from_times(self.row_availability_times(table), spec.extent)
                    if spec.clock
                    else None
                )
        return self._time_range_cache[table]

    def _read_newest_rows_times(self, table: str, clock: TimeColumn) -> Array:
        layout, latest = self.table_specs[table].layout, np.empty(0)
        for batch in self.stores[table].batches_including_latest_rows(layout.reading, clock.column):
            cells = pl.DataFrame(layout.raw_series_by_fitted_name(batch, [clock.column]))
            parsed = LoadedTable(table, cells, layout.parse(batch, [clock.column]))
            times = clock.period_end_times(
                with_local_times(parsed, self.table_specs[table].zone, True).frame[clock.column]
            )
            latest = np.sort(np.append(latest, times[np.isfinite(times)]))[-LATEST_ROWS_TO_READ:]
        return latest

    def row_batches_with_databases(
        self, main: LoadedTable, needs: Sequence[tuple[TablePath, Iterable[Field]]]
    ) -> Iterator[tuple[Array, "Database"]]:
        """Yields batches of main-table rows, each with a database that holds all that the batch
        needs.

        Each batch is a random sample, except that rows with the same key stay together.
        """
        rows, count = np.arange(len(main.raw_cells)), 1
        if not self.oversized_table_names:
            yield rows, self
            return
        if not len(rows):
            yield rows, self.narrowed_to_main_rows(main, rows, needs)
            return
        hashes = main.keys_in_column(needs[0][0].main_column).hash().to_numpy() / 2.0**64
        while len(rows):
            batch = rows[hashes[rows] <= np.quantile(hashes[rows], 1 / count, method="lower")]
            try:
                narrowed = self.narrowed_to_main_rows(main, batch, needs)
            except TableTooLarge:
                if np.ptp(hashes[batch]) == 0:
                    raise InputError(
                        f"In {' or '.join(self.oversized_table_names)}, the events of a single key "
                        "do not fit in memory. Give hourly or daily totals for each key instead."
                    ) from None
                count *= 2
                continue
            yield batch, narrowed
            rows, count = np.setdiff1d(rows, batch, assume_unique=True), max(count - 1, 1)

    def narrowed_to_main_rows(
        self, main: LoadedTable, rows: Array, needs: Sequence[tuple[TablePath, Iterable[Field]]]
    ) -> "Database":
        """Returns a database in which the large tables have only the rows that these main-table
        rows can reach, through the paths and fields in `needs`."""
        tables = dict(self.tables)
        wanted: dict[str, dict[str, pl.Series]] = {name: {} for name in self.oversized_table_names}

        def rows_with_keys(
            name: str, column: str, keys: pl.Series
        ) -> tuple[LoadedTable, pl.Series]:
            """Returns the table, loaded for these keys, and a mask of its rows that have them."""
            keys = keys.unique().drop_nulls()
            if name in wanted:
                old = wanted[name].get(column)
                if old is None or not keys_are_in(keys, old).all():
                    wanted[name][column] = pl.concat(
                        with_common_dtype(keys, keys if old is None else old)
                    ).unique()
                    spec = self.table_specs[name]
                    with prefix_errors_with_table_name(name):
                        cells = self.stores[name].read_with_keys(spec.layout.reading, wanted[name])
                        tables[name] = _parse_table(name, cells, spec)
            return tables[name], keys_are_in(tables[name].keys_in_column(column), keys)

        def follow(table: LoadedTable, chosen: pl.Series, joins: Iterable[Join]) -> None:
            for join in joins:
                table, chosen = rows_with_keys(
                    join.table, join.key, table.keys_in_column(join.column).filter(chosen)
                )
                for parent in self.table_specs[join.table].parents:
                    follow(table, chosen, [parent])

        def reach(path: TablePath) -> tuple[LoadedTable, pl.Series]:
            source, chosen = reach(path.through) if path.through else (main, rows)
            keys, column = source.keys_in_column(path.column), path.key.column
            keys = keys.filter(chosen) if path.through else keys.gather(chosen)
            for join in reversed(path.key.joins):  # from the key's own table down to the events
                parent, chosen = rows_with_keys(join.table, column, keys)
                keys, column = parent.keys_in_column(join.key).filter(chosen), join.column
            reached = rows_with_keys(path.table, column, keys)
            for joins in [path.key.joins, *([one] for one in self.table_specs[path.table].parents)]:
                follow(*reached, joins)
            return reached

        for path, fields in needs:
            reached = reach(path)
            for joins in {field.joins for field in fields}:
                follow(*reached, joins)
        return Database(self.stores, self.table_specs, tables)


def _parse_table(name: str, cells: RawTable, spec: TableSpec) -> LoadedTable:
    layout, needed = spec.layout, list(spec.layout.readers)
    cells = replace(cells, frame=pl.DataFrame(layout.raw_series_by_fitted_name(cells, needed)))
    data = non_data_rows.blank_non_data_rows(cells, layout.reading.missing, layout.kinds)
    return with_local_times(
        LoadedTable(name, cells.frame, layout.parse(data, needed)), spec.zone, True
    )
