"""Reads a table's rows as records, each with a series, a time and a value."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.errors import InputError, Notice
from fivefold.kernels.threads import block_slices
from fivefold.series.frequency import DAY, HOUR
from fivefold.series.panel import STEPS_PER_BATCH
from fivefold.series.time_codec import TimeCodec
from fivefold.tables import Layout, Table
from fivefold.tables.column_names import quoted_list
from fivefold.tables.frames import is_pandas, to_strings
from fivefold.tables.rows import MAX_MAGNITUDE
from fivefold.tables.table import to_float_array

SeriesName: TypeAlias = tuple[Any, ...]  # the cells that identify a series, as text

# Clocks change early on a Sunday, in these months (from 0) of either hemisphere.
_CLOCK_CHANGE_MONTHS = 2, 3, 8, 9, 10
_CLOCK_CHANGE_END_HOUR = 4
_SUNDAY_EPOCH_DAY_MOD_7 = 3  # in days since 1970, modulo 7


def with_index_as_columns(source: Any, names: list[Any]) -> Any:
    """Turns the named levels of a pandas index into columns, as pandas keeps times in the index."""
    if not is_pandas(source):
        return source
    levels = [name for name in source.index.names if name in names and name not in source.columns]
    return source.reset_index(levels) if levels else source


def to_stripped_strings(column: pl.Series) -> pl.Series:
    return to_strings(column).str.strip_chars()


@dataclass(frozen=True, eq=False)
class Records:
    """The rows of a table that have a target value, sorted by series and then by time."""

    series_names: list[SeriesName]  # in order of appearance; series with no value come last
    row_index_per_series: Array  # the number of one table row of each series
    series_indices: Array
    times: Array
    values: Array
    table_row_indices: Array  # each record's row number in the table
    series_and_times_without_value: tuple[Array, Array]  # of the rows with no target value

    @cached_property
    def record_count_per_series(self) -> Array:
        """The number of records in each series that has any."""
        return np.diff(
            np.searchsorted(
                self.series_indices, np.arange(self.series_indices[-1] + 2, dtype=np.int32)
            )
        )

    def consecutive_time_pairs(self) -> tuple[Array, Array, Array]:
        """Returns (earlier, later, series) for each pair of consecutive distinct times in a series.

        In a very large table, only the first series are looked at.
        """
        series = self.series_indices[: 2 * STEPS_PER_BATCH]
        times = self.times[: 2 * STEPS_PER_BATCH]
        follows = (np.diff(series) == 0) & (np.diff(times) > 0)
        return times[:-1][follows], times[1:][follows], series[1:][follows]


@dataclass(frozen=True, eq=False)
class SeriesReader:
    """Reads the fitted table, a newer history and the known future in the same way."""

    layout: Layout
    target: str
    time: tuple[str, ...]  # one column, or the parts of a date
    series: tuple[str, ...]
    timeline: TimeCodec

    def series_suffix_for_message(self, name: SeriesName) -> str:
        """Returns words such as " of shop '2'" for a message, or "" if there is only one series."""
        parts = [f"{column} {cell!r}" for column, cell in zip(self.series, name, strict=True)]
        return " of " + ", ".join(parts) if parts else ""

    def read_times(self, table: Table) -> Array:
        return self.timeline.read_times(table, self.time)

    def series_names_and_indices(self, table: Table) -> tuple[list[SeriesName], Array]:
        """Returns the series' names in order of appearance, and each row's index among them."""
        numbers, which = dict[SeriesName, int](), np.zeros(len(table.frame), np.int32)
        if not self.series:
            return [()], which
        for rows in block_slices(len(which), STEPS_PER_BATCH):
            cells = pl.DataFrame({f"_{j}": table.frame[n][rows] for j, n in enumerate(self.series)})
            distinct = cells.unique(maintain_order=True)
            spellings = zip(*map(to_stripped_strings, distinct), strict=True)
            distinct_numbers = [numbers.setdefault(name, len(numbers)) for name in spellings]
            distinct = distinct.with_columns(number=pl.Series(distinct_numbers, dtype=pl.Int32))
            joined = cells.join(
                distinct, cells.columns, "left", nulls_equal=True, maintain_order="left"
            )
            which[rows] = joined["number"].to_numpy()
        return list(numbers), which

    def is_in_clock_change(self, times: Array) -> Array:
        """Whether each time is in the hours that daylight saving may skip or repeat."""
        if self.timeline.kind != "moment" or self.timeline.zone:
            return np.zeros(times.shape, bool)
        days = (times // DAY).astype(np.int64)
        months = days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64) % 12
        night = (times % DAY >= HOUR) & (times % DAY < _CLOCK_CHANGE_END_HOUR * HOUR)
        return (days % 7 == _SUNDAY_EPOCH_DAY_MOD_7) & np.isin(months, _CLOCK_CHANGE_MONTHS) & night

    def target_values(self, table: Table) -> Array:
        """Returns each row's target as a float, with NaN for a missing value."""
        column = table.frame[self.target]
        if not (column.dtype.is_numeric() or column.dtype == pl.Boolean or not column.count()):
            cells = column.drop_nulls().cast(pl.String)
            example = cells[cells.cast(pl.Float64, strict=False).is_null().arg_max() or 0]
            raise InputError(
                f"To be forecast, {self.target!r} must hold numbers, not {example!r:.60}."
            )
        values = to_float_array(column)
        values[(values > MAX_MAGNITUDE) | (values < -MAX_MAGNITUDE)] = np.nan
        return values

    def read_records(self, table: Table) -> Records:
        names, series = self.series_names_and_indices(table)
        times = self.read_times(table)
        values = self.target_values(table)
        if (missing := np.isnan(values)).all():
            raise InputError(f"No row has a value of {self.target!r} to forecast from.")
        positions, rows = np.arange(len(times), dtype=np.uint32), np.zeros(len(names), np.uint32)
        rows[series] = positions
        if missing.any():
            valued = np.bincount(series[~missing], minlength=len(names)) > 0
            order = np.argsort(~valued, kind="stable")
            names, rows = [names[k] for k in order], rows[order]
            series = np.argsort(order).astype(np.int32)[series]
        without_value = series[missing], times[missing]
        if missing.any() or not _is_sorted_by_series_and_time(series, times):
            positions = positions[~missing]
            for key in (times, series.astype(np.min_scalar_type(len(names)))):
                positions = positions[np.argsort(key[positions], kind="stable")]
            series = series[positions]
            times = times[positions]
            values = values[positions]
        return Records(names, rows, series, times, values, positions, without_value)

    def check_repeated_times(self, records: Records) -> list[Notice]:
        """Refuses a time that occurs twice in a series, except in the hour when clocks go back."""
        series, times = records.series_indices, records.times
        again = np.flatnonzero((series[1:] == series[:-1]) & (times[1:] == times[:-1]))
        if not len(again):
            return []
        changed = self.is_in_clock_change(times[again]) & ~np.isin(again + 1, again)
        if changed.all():
            message = (
                f"{len(again):,} times occur twice, as the clocks go back. Each pair was averaged."
            )
            return [Notice("clock_change", message, self.time)]
        first = again[changed.argmin()]
        rows = " and ".join(f"{row + 1:,}" for row in records.table_row_indices[first : first + 2])
        raise InputError(
            f"The {quoted_list(self.time)} {self.timeline.format_time(times[first])}"
            f"{self.series_suffix_for_message(records.series_names[series[first]])} is "
            f"repeated, in rows {rows}. If the table holds several series, name every column that "
            f"tells them apart, as series. Otherwise add up or remove the repeated rows."
        )


def _is_sorted_by_series_and_time(series: Array, times: Array) -> bool:
    later = (series[1:] == series[:-1]) & (times[1:] >= times[:-1])
    return bool(np.all(later | (series[1:] > series[:-1])))
