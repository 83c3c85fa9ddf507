"""Holds the related tables in memory, so that each is read, sorted and joined only once."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.errors import InputError
from fivefold.related.clocks import Clock, Extent
from fivefold.related.conditions import satisfied
from fivefold.related.histories import Events
from fivefold.related.keys import Coded, alike, found_in
from fivefold.related.loaded import Loaded, naming
from fivefold.related.local_time import localised
from fivefold.related.paths import Field, Join, Path, TableSpec
from fivefold.related.stores import LATEST_ROWS, Store, TooLarge
from fivefold.tables import nondata
from fivefold.tables.raw import RawTable


class Database:
    """The related tables, with their sorted events and joins cached.

    The `large_tables` are not held in memory. `for_rows` returns a database with just the rows of
    those tables that some main-table rows need.
    """

    def __init__(
        self,
        stores: Mapping[str, Store],
        specs: Mapping[str, TableSpec],
        tables: Mapping[str, Loaded],
    ) -> None:
        self.stores, self.specs, self.tables = stores, dict(specs), dict(tables)
        self.large = [name for name in specs if name not in tables]
        self._events: dict[Path, Events] = {}
        self._joined: dict[tuple[str, tuple[Join, ...]], Array] = {}
        self._extents: dict[str, Extent | None] = {}

    @classmethod
    def read(cls, stores: Mapping[str, Store], specs: Mapping[str, TableSpec]) -> "Database":
        """Reads the tables with the same parsing as at the fit, skipping any that are too large."""
        tables = {}
        for name, spec in specs.items():
            with naming(name):
                try:
                    tables[name] = _loaded(name, stores[name].whole(spec.layout.reading), spec)
                except TooLarge:
                    continue
        return cls(stores, specs, tables)

    def read_as(self, specs: Mapping[str, TableSpec]) -> "Database":
        """Returns a database of the same loaded tables, under the specs that a model keeps."""
        other = Database(self.stores, specs, {n: t for n, t in self.tables.items() if n in specs})
        other._events, other._joined = self._events, self._joined
        other._extents = {name: spec.extent for name, spec in specs.items()}
        return other

    def times(self, table: str) -> Array:
        """Returns the last instant at which each row of a table may have become known; −inf if the
        table has no times."""
        spec, frame = self.specs[table], self.tables[table].frame
        if spec.clock:
            times = spec.clock.ends(frame[spec.clock.column])
            return np.add(times, spec.delay, out=times)
        each = [self.times_through(table, (join,)) for join in spec.parents]
        return np.maximum.reduce(each) if each else np.full(len(frame), -np.inf)

    def times_through(self, table: str, joins: tuple[Join, ...]) -> Array:
        """Returns, for each row of a table, the time of the row that the joins lead to; NaN if they
        lead to none."""
        return np.append(self.times(joins[-1].table), np.nan)[self.joined(table, joins)]

    def joined(self, table: str, joins: tuple[Join, ...]) -> Array:
        """Returns, for each row of a table, the position of the row that the joins lead to; −1 if
        they lead to none."""
        if (table, joins) not in self._joined:
            last = joins[-1]
            target = self.events(Path("", "", last.table, Field(last.key)))
            self._joined[table, joins] = target.first_rows(
                self.keys(table, Field(last.column, joins[:-1])).keys()
            )
        return self._joined[table, joins]

    def keys(self, table: str, field: Field) -> Coded:
        keys = self.holder(table, field).coded(field.column)
        return keys.at(self.joined(table, field.joins)) if field.joins else keys

    def holder(self, table: str, field: Field) -> Loaded:
        return self.tables[field.joins[-1].table if field.joins else table]

    def rows_holding(self, table: str, field: Field) -> Array | None:
        """Returns, for each event, the position of the joined row that holds the field; −1 if that
        row was not yet known at the event's time. Returns None if the field needs no join."""
        if not field.joins:
            return None
        rows = self.joined(table, field.joins)
        for count, join in enumerate(field.joins, start=1):
            if self.specs[join.table].timed:
                known = self.times_through(table, field.joins[:count]) <= self.times(table)
                rows = np.where(known, rows, -1)
        return rows

    def events(self, path: Path) -> Events:
        own = replace(path, name="", column="", through=None, single=False)
        if own not in self._events:
            table, times = self.tables[path.table], self.times(path.table)
            for count, join in enumerate(path.key.joins, start=1):
                if self.specs[join.table].timed:
                    times = np.maximum(
                        times, self.times_through(table.name, path.key.joins[:count])
                    )
            if path.later:
                times = np.maximum(times, path.later.ends(table.frame[path.later.column]))
            if path.where is not None:
                times[~satisfied(path.where, table.name, table.frame, table.cells)] = np.nan
            self._events[own] = Events.of(self.keys(table.name, path.key), times)
        return self._events[own]

    def extent(self, table: str) -> Extent | None:
        """Returns the time range of a table's events, or None if it has no times. For a large table
        only the end is measured, and the start is the one recorded at the fit."""
        spec = self.specs[table]
        if table not in self._extents:
            if spec.parents:
                self._extents[table] = self.extent(spec.parents[0].table)
            elif spec.clock and table in self.large:
                with naming(table):
                    found = Extent.of(self._latest(table, spec.clock) + spec.delay, spec.extent)
                self._extents[table] = found and replace(spec.extent or found, end=found.end)
            else:
                self._extents[table] = (
                    Extent.of(self.times(table), spec.extent) if spec.clock else None
                )
        return self._extents[table]

    def _latest(self, table: str, clock: Clock) -> Array:
        layout, latest = self.specs[table].layout, np.empty(0)
        for batch in self.stores[table].latest(layout.reading, clock.column):
            cells = pl.DataFrame(layout.matched(batch, [clock.column]))
            parsed = Loaded(table, cells, layout.parse(batch, [clock.column]))
            times = clock.ends(localised(parsed, self.specs[table].zone, True).frame[clock.column])
            latest = np.sort(np.append(latest, times[np.isfinite(times)]))[-LATEST_ROWS:]
        return latest

    def parts(
        self, main: Loaded, needs: Sequence[tuple[Path, Iterable[Field]]]
    ) -> Iterator[tuple[Array, "Database"]]:
        """Yields batches of main-table rows, each with a database that holds all that the batch
        needs.

        Each batch is a random sample, except that rows with the same key stay together.
        """
        rows, count = np.arange(len(main.cells)), 1
        if not self.large:
            yield rows, self
            return
        if not len(rows):
            yield rows, self.narrowed(main, rows, needs)
            return
        hashes = main.keys(needs[0][0].root).hash().to_numpy() / 2.0**64
        while len(rows):
            own = rows[hashes[rows] <= np.quantile(hashes[rows], 1 / count, method="lower")]
            try:
                narrowed = self.narrowed(main, own, needs)
            except TooLarge:
                if np.ptp(hashes[own]) == 0:
                    raise InputError(
                        f"In {' or '.join(self.large)}, the events of a single key do not "
                        "fit in memory. Give hourly or daily totals for each key instead."
                    ) from None
                count *= 2
                continue
            yield own, narrowed
            rows, count = np.setdiff1d(rows, own, assume_unique=True), max(count - 1, 1)

    def narrowed(
        self, main: Loaded, rows: Array, needs: Sequence[tuple[Path, Iterable[Field]]]
    ) -> "Database":
        """Returns a database in which the large tables have only the rows that these main-table
        rows can reach, through the paths and fields in `needs`."""
        tables = dict(self.tables)
        wanted: dict[str, dict[str, pl.Series]] = {name: {} for name in self.large}

        def having(name: str, column: str, keys: pl.Series) -> tuple[Loaded, pl.Series]:
            """Returns the table, loaded for these keys, and a mask of its rows that have them."""
            keys = keys.unique().drop_nulls()
            if name in wanted:
                old = wanted[name].get(column)
                if old is None or not found_in(keys, old).all():
                    wanted[name][column] = pl.concat(
                        alike(keys, keys if old is None else old)
                    ).unique()
                    spec = self.specs[name]
                    with naming(name):
                        cells = self.stores[name].having(spec.layout.reading, wanted[name])
                        tables[name] = _loaded(name, cells, spec)
            return tables[name], found_in(tables[name].keys(column), keys)

        def follow(table: Loaded, chosen: pl.Series, joins: Iterable[Join]) -> None:
            for join in joins:
                table, chosen = having(join.table, join.key, table.keys(join.column).filter(chosen))
                for parent in self.specs[join.table].parents:
                    follow(table, chosen, [parent])

        def reach(path: Path) -> tuple[Loaded, pl.Series]:
            source, chosen = reach(path.through) if path.through else (main, rows)
            keys, column = source.keys(path.column), path.key.column
            keys = keys.filter(chosen) if path.through else keys.gather(chosen)
            for join in reversed(path.key.joins):  # from the key's own table down to the events
                parent, chosen = having(join.table, column, keys)
                keys, column = parent.keys(join.key).filter(chosen), join.column
            found = having(path.table, column, keys)
            for joins in [path.key.joins, *([one] for one in self.specs[path.table].parents)]:
                follow(*found, joins)
            return found

        for path, fields in needs:
            found = reach(path)
            for joins in {field.joins for field in fields}:
                follow(*found, joins)
        return Database(self.stores, self.specs, tables)


def _loaded(name: str, cells: RawTable, spec: TableSpec) -> Loaded:
    layout, needed = spec.layout, list(spec.layout.readers)
    cells = replace(cells, frame=pl.DataFrame(layout.matched(cells, needed)))
    data = nondata.set_aside(cells, layout.reading.missing, layout.kinds)
    return localised(Loaded(name, cells.frame, layout.parse(data, needed)), spec.zone, True)
