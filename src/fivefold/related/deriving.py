"""Computes the features of one path, for main-table rows that each have a key and a time."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.related.clocks import Clock
from fivefold.related.database import Database
from fivefold.related.features import OF_A_ROW, STATISTICS, Amounts, Feature, Past
from fivefold.related.histories import Histories
from fivefold.related.keys import taken
from fivefold.related.loaded import Loaded
from fivefold.related.paths import Field, Path
from fivefold.tables.table import floats
from fivefold.tables.units import DAY


@dataclass(frozen=True, eq=False)
class Moments:
    """Main-table rows, each with the time as of which its features are computed. One row may appear
    with several times."""

    main: Loaded
    rows: Array
    at: Array  # inf if the problem has no time; NaN if the row has none

    def __getitem__(self, chosen: Array) -> "Moments":
        return Moments(self.main, self.rows[chosen], self.at[chosen])

    def __len__(self) -> int:
        return len(self.rows)

    def as_of(self, time: float) -> "Moments":
        return Moments(self.main, self.rows, np.full(len(self), time))

    def keys(self, path: Path, database: Database) -> pl.Series:
        if path.through is None:
            return self.main.keys(path.column, self.rows)
        rows = self.last_rows(path.through, database)
        return database.tables[path.through.table].keys(path.column, rows)

    def last_rows(self, path: Path, database: Database) -> Array:
        """Returns the position of each row's latest earlier event in the path's table, or −1."""
        [rows] = self.measured(path, database, lambda one: [Past(one, 1, 0).last_row(0)], 1)
        return np.nan_to_num(rows, nan=-1).astype(np.int64)

    def measured(
        self,
        path: Path,
        database: Database,
        measure: Callable[[Histories], list[Array]],
        count: int,
    ) -> Array:
        return database.events(path).measured(self.keys(path, database), self.at, measure, count)


@dataclass(frozen=True)
class FeatureGroup:
    """The features derived along one path. Features of the same field are adjacent."""

    path: Path
    features: tuple[Feature, ...]
    unit: float = DAY  # the unit in which times are given

    @property
    def fields(self) -> list[Field]:
        return list(dict.fromkeys(one.field for one in self.features if one.field))

    def without(self, columns: Collection[str]) -> "FeatureGroup":
        """Returns the group without the features of these columns of the path's table."""
        fields = set(map(Field, columns))
        return replace(self, features=tuple(f for f in self.features if f.field not in fields))

    def columns(self, moments: Moments, database: Database) -> list[pl.Series]:
        cells = [one for one in self.features if one.statistic in OF_A_ROW]
        others = [one for one in self.features if one.statistic not in OF_A_ROW]
        found = self._statistics(others, moments, database) if others else []
        if cells:
            rows = moments.last_rows(self.path, database)
            table = database.tables[self.path.table]
            found += [cell_of(one, table, rows, moments.at, self.unit) for one in cells]
        return found

    def _statistics(
        self, features: Sequence[Feature], moments: Moments, database: Database
    ) -> list[pl.Series]:
        path, clock = self.path, self.path.later or database.specs[self.path.table].clock
        runs = [list(run) for _, run in groupby(features, lambda f: (f.field, f.measure, f.level))]
        sources = [
            values_of(run[0], path, database, self.unit) if run[0].field else None for run in runs
        ]
        lag = DAY * bool(clock and clock.period == "1d")  # so that yesterday is one day ago

        def measure(histories: Histories) -> list[Array]:
            past, found = Past(histories, self.unit, lag), []
            for run, source in zip(runs, sources, strict=True):
                subject = Amounts(histories, source(histories.positions)) if source else past
                found += [STATISTICS[one.statistic].of(subject, one.span) for one in run]
            return found

        def column(feature: Feature, values: Array) -> pl.Series:
            if feature.statistic != "last code" or feature.field is None:
                return pl.Series(feature.name, values, nan_to_null=True)
            levels = database.holder(path.table, feature.field).distinct(feature.field.column)
            codes = np.nan_to_num(values, nan=-1).astype(np.int64)
            return taken(levels.cast(pl.String), codes).alias(feature.name)

        return list(map(column, features, moments.measured(path, database, measure, len(features))))


def values_of(
    feature: Feature, path: Path, database: Database, unit: float = 1
) -> Callable[[Array], Array]:
    """Returns a function from events' positions in the path's table to their values for this
    feature."""
    assert feature.field is not None
    holder, name = database.holder(path.table, feature.field), feature.field.column
    through, column = database.rows_holding(path.table, feature.field), holder.frame[name]

    def cells(every: Array, positions: Array, none: float) -> Array:
        if through is None:
            return every[positions]
        rows = through[positions]
        return np.where(rows < 0, none, every[rows] if len(every) else none)

    if feature.measure in ("code", "level"):
        levels, codes = holder.coded(name)
        numbers = np.append(np.arange(len(levels)), -1.0)
        if feature.measure == "level":
            numbers = np.append(1.0 * (level_names(levels) == feature.level).to_numpy(), 0)
        return lambda positions: numbers[cells(codes, positions, -1)]
    if feature.measure == "delay":
        clock = database.specs[path.table].clock
        assert clock is not None
        return np.round((floats(column) - clock.starts(holder.frame[clock.column])) / unit, 6).take
    every = holder.numbers(name)

    def amounts(positions: Array) -> Array:
        values = cells(every, positions, np.nan).astype(float)
        missing = ~np.isfinite(values)
        return 1.0 * missing if feature.measure == "missing" else np.where(missing, np.nan, values)

    return amounts


def level_names(keys: pl.Series) -> pl.Series:
    return keys.cast(pl.String).str.to_lowercase()


def cell_of(feature: Feature, table: Loaded, rows: Array, at: Array, unit: float) -> pl.Series:
    """Returns a feature that is read directly from these rows of a look-up or of the main table.

    A date gives the time since that date, and a missing value if the date has not yet passed.
    """
    assert feature.field is not None
    name = feature.field.column
    coded = feature.measure == "code"
    column = table.keys(name, rows).cast(pl.String) if coded else taken(table.frame[name], rows)
    if feature.statistic == "cell":
        return column.alias(feature.name)
    clock = Clock(name, "date", feature.level)
    since = np.where(clock.ends(column) < at, at - clock.starts(column), np.nan)
    return pl.Series(feature.name, np.round(since / unit, 6), nan_to_null=True)
