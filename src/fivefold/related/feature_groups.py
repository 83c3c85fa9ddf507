"""Computes the features of one path, for main-table rows that each have a key and a time."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.related.database import Database
from fivefold.related.features import (
    LOOK_UP_STATISTICS,
    ROUNDING_DECIMALS,
    STATISTICS,
    Feature,
    TimingStatistics,
    ValueStatistics,
)
from fivefold.related.histories import EventHistories
from fivefold.related.keys import gather_or_null
from fivefold.related.loaded_table import LoadedTable
from fivefold.related.paths import Field, TablePath
from fivefold.related.time_columns import TimeColumn
from fivefold.tables.table import to_float_array
from fivefold.tables.units import SECONDS_PER_DAY


@dataclass(frozen=True, eq=False)
class RowsAsOf:
    """Main-table rows, each with the time as of which its features are computed. One row may appear
    with several times."""

    main_table: LoadedTable
    row_positions: Array
    as_of_times: Array  # inf if the problem has no time; NaN if the row has none

    def __getitem__(self, chosen: Array) -> "RowsAsOf":
        return RowsAsOf(self.main_table, self.row_positions[chosen], self.as_of_times[chosen])

    def __len__(self) -> int:
        return len(self.row_positions)

    def with_as_of_time(self, time: float) -> "RowsAsOf":
        return RowsAsOf(self.main_table, self.row_positions, np.full(len(self), time))

    def row_keys_for_path(self, path: TablePath, database: Database) -> pl.Series:
        if path.through is None:
            return self.main_table.keys_in_column(path.column, self.row_positions)
        rows = self.last_event_positions(path.through, database)
        return database.tables[path.through.table].keys_in_column(path.column, rows)

    def last_event_positions(self, path: TablePath, database: Database) -> Array:
        """Returns the position of each row's latest earlier event in the path's table, or −1."""
        [rows] = self.compute_event_statistics(
            path, database, lambda one: [TimingStatistics(one, 1, 0).last_event_position(0)], 1
        )
        return np.nan_to_num(rows, nan=-1).astype(np.int64)

    def compute_event_statistics(
        self,
        path: TablePath,
        database: Database,
        compute: Callable[[EventHistories], list[Array]],
        count: int,
    ) -> Array:
        return database.sorted_events(path).compute_statistics_per_row(
            self.row_keys_for_path(path, database), self.as_of_times, compute, count
        )


@dataclass(frozen=True)
class FeatureGroup:
    """The features derived along one path. Features of the same field are adjacent."""

    path: TablePath
    features: tuple[Feature, ...]
    unit: float = SECONDS_PER_DAY  # the unit in which times are given

    @property
    def fields(self) -> list[Field]:
        return list(dict.fromkeys(one.field for one in self.features if one.field))

    def without_columns(self, columns: Collection[str]) -> "FeatureGroup":
        """Returns the group without the features of these columns of the path's table."""
        fields = set(map(Field, columns))
        return replace(self, features=tuple(f for f in self.features if f.field not in fields))

    def compute_columns(self, moments: RowsAsOf, database: Database) -> list[pl.Series]:
        cells = [one for one in self.features if one.statistic in LOOK_UP_STATISTICS]
        others = [one for one in self.features if one.statistic not in LOOK_UP_STATISTICS]
        columns = self._aggregate_columns(others, moments, database) if others else []
        if cells:
            rows = moments.last_event_positions(self.path, database)
            table = database.tables[self.path.table]
            columns += [
                look_up_feature_column(one, table, rows, moments.as_of_times, self.unit)
                for one in cells
            ]
        return columns

    def _aggregate_columns(
        self, features: Sequence[Feature], moments: RowsAsOf, database: Database
    ) -> list[pl.Series]:
        path, clock = self.path, self.path.later or database.table_specs[self.path.table].clock
        runs = [list(run) for _, run in groupby(features, lambda f: (f.field, f.measure, f.level))]
        sources = [
            event_value_getter(run[0], path, database, self.unit) if run[0].field else None
            for run in runs
        ]
        # So that yesterday is one day ago.
        lag = SECONDS_PER_DAY * bool(clock and clock.period == "1d")

        def measure(histories: EventHistories) -> list[Array]:
            past, results = TimingStatistics(histories, self.unit, lag), []
            for run, source in zip(runs, sources, strict=True):
                subject = (
                    ValueStatistics(histories, source(histories.table_positions))
                    if source
                    else past
                )
                results += [STATISTICS[one.statistic].compute(subject, one.span) for one in run]
            return results

        def column(feature: Feature, values: Array) -> pl.Series:
            if feature.statistic != "last code" or feature.field is None:
                return pl.Series(feature.name, values, nan_to_null=True)
            levels = database.table_of_field(path.table, feature.field).distinct_keys(
                feature.field.column
            )
            codes = np.nan_to_num(values, nan=-1).astype(np.int64)
            return gather_or_null(levels.cast(pl.String), codes).alias(feature.name)

        return list(
            map(
                column,
                features,
                moments.compute_event_statistics(path, database, measure, len(features)),
            )
        )


def event_value_getter(
    feature: Feature, path: TablePath, database: Database, unit: float = 1
) -> Callable[[Array], Array]:
    """Returns a function from events' positions in the path's table to their values for this
    feature."""
    assert feature.field is not None
    table, name = database.table_of_field(path.table, feature.field), feature.field.column
    joined_rows = database.joined_positions_if_available(path.table, feature.field)
    column = table.frame[name]

    def cells(all_values: Array, positions: Array, none: float) -> Array:
        if joined_rows is None:
            return all_values[positions]
        rows = joined_rows[positions]
        return np.where(rows < 0, none, all_values[rows] if len(all_values) else none)

    if feature.measure in ("code", "level"):
        levels, codes = table.encoded_keys(name)
        numbers = np.append(np.arange(len(levels)), -1.0)
        if feature.measure == "level":
            numbers = np.append(1.0 * (lowercase_levels(levels) == feature.level).to_numpy(), 0)
        return lambda positions: numbers[cells(codes, positions, -1)]
    if feature.measure == "delay":
        clock = database.table_specs[path.table].clock
        assert clock is not None
        return np.round(
            (to_float_array(column) - clock.period_start_times(table.frame[clock.column])) / unit, 6
        ).take
    all_values = table.numeric_values(name)

    def amounts(positions: Array) -> Array:
        values = cells(all_values, positions, np.nan).astype(float)
        missing = ~np.isfinite(values)
        return 1.0 * missing if feature.measure == "missing" else np.where(missing, np.nan, values)

    return amounts


def lowercase_levels(keys: pl.Series) -> pl.Series:
    return keys.cast(pl.String).str.to_lowercase()


def look_up_feature_column(
    feature: Feature, table: LoadedTable, rows: Array, at: Array, unit: float
) -> pl.Series:
    """Returns a feature that is read directly from these rows of a look-up or of the main table.

    A date gives the time since that date, and a missing value if the date has not yet passed.
    """
    assert feature.field is not None
    name = feature.field.column
    coded = feature.measure == "code"
    column = (
        table.keys_in_column(name, rows).cast(pl.String)
        if coded
        else gather_or_null(table.frame[name], rows)
    )
    if feature.statistic == "cell":
        return column.alias(feature.name)
    clock = TimeColumn(name, "date", feature.level)
    since = np.where(
        clock.period_end_times(column) < at, at - clock.period_start_times(column), np.nan
    )
    return pl.Series(feature.name, np.round(since / unit, ROUNDING_DECIMALS), nan_to_null=True)
