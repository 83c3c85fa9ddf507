"""Reads a table's rows as records, each with a series, a time and a value."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.errors import InputError, Notice
from fivefold.kernels.threads import blocks
from fivefold.series.panel import STEPS_AT_ONCE
from fivefold.series.steps import DAY, HOUR
from fivefold.series.timeline import Timeline
from fivefold.tables import Layout, Table
from fivefold.tables.frames import is_pandas, spelt
from fivefold.tables.names import listed
from fivefold.tables.rows import LARGEST
from fivefold.tables.table import floats

Name: TypeAlias = tuple[Any, ...]  # the cells that identify a series, as text

# Clocks change early on a Sunday, in these months (from 0) of either hemisphere.
_CLOCK_MONTHS = 2, 3, 8, 9, 10
_CLOCK_HOUR = 4
_SUNDAY = 3  # in days since 1970, modulo 7


def with_index(source: Any, names: list[Any]) -> Any:
    """Turns the named levels of a pandas index into columns, as pandas keeps times in the index."""
    if not is_pandas(source):
        return source
    levels = [name for name in source.index.names if name in names and name not in source.columns]
    return source.reset_index(levels) if levels else source


def as_text(column: pl.Series) -> pl.Series:
    return spelt(column).str.strip_chars()


@dataclass(frozen=True, eq=False)
class Records:
    """The rows of a table that have a target value, sorted by series and then by time."""

    names: list[Name]  # in order of appearance; series with no value come last
    rows: Array  # the number of one table row of each series
    series: Array
    times: Array
    values: Array
    positions: Array  # each record's row number in the table
    blank: tuple[Array, Array]  # their series and their times

    @cached_property
    def counts(self) -> Array:
        """The number of records in each series that has any."""
        return np.diff(np.searchsorted(self.series, np.arange(self.series[-1] + 2, dtype=np.int32)))

    def neighbours(self) -> tuple[Array, Array, Array]:
        """Returns (earlier, later, series) for each pair of consecutive distinct times in a series.

        In a very large table, only the first series are looked at.
        """
        series, times = self.series[: 2 * STEPS_AT_ONCE], self.times[: 2 * STEPS_AT_ONCE]
        follows = (np.diff(series) == 0) & (np.diff(times) > 0)
        return times[:-1][follows], times[1:][follows], series[1:][follows]


@dataclass(frozen=True, eq=False)
class SeriesReader:
    """Reads the fitted table, a newer history and the known future in the same way."""

    layout: Layout
    target: str
    time: tuple[str, ...]  # one column, or the parts of a date
    series: tuple[str, ...]
    timeline: Timeline

    def whose(self, name: Name) -> str:
        """Returns words such as " of shop '2'" for a message, or "" if there is only one series."""
        parts = [f"{column} {cell!r}" for column, cell in zip(self.series, name, strict=True)]
        return " of " + ", ".join(parts) if parts else ""

    def times(self, table: Table) -> Array:
        return self.timeline.times(table, self.time)

    def names(self, table: Table) -> tuple[list[Name], Array]:
        """Returns the series' names in order of appearance, and each row's index among them."""
        numbers, which = dict[Name, int](), np.zeros(len(table.frame), np.int32)
        if not self.series:
            return [()], which
        for rows in blocks(len(which), STEPS_AT_ONCE):
            cells = pl.DataFrame({f"_{j}": table.frame[n][rows] for j, n in enumerate(self.series)})
            distinct = cells.unique(maintain_order=True)
            spellings = zip(*map(as_text, distinct), strict=True)
            own = [numbers.setdefault(name, len(numbers)) for name in spellings]
            distinct = distinct.with_columns(number=pl.Series(own, dtype=pl.Int32))
            found = cells.join(
                distinct, cells.columns, "left", nulls_equal=True, maintain_order="left"
            )
            which[rows] = found["number"].to_numpy()
        return list(numbers), which

    def clocks_change(self, times: Array) -> Array:
        """Whether each time is in the hours that daylight saving may skip or repeat."""
        if self.timeline.kind != "moment" or self.timeline.zone:
            return np.zeros(times.shape, bool)
        days = (times // DAY).astype(np.int64)
        months = days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64) % 12
        night = (times % DAY >= HOUR) & (times % DAY < _CLOCK_HOUR * HOUR)
        return (days % 7 == _SUNDAY) & np.isin(months, _CLOCK_MONTHS) & night

    def values(self, table: Table) -> Array:
        """Returns each row's target as a float, with NaN for a missing value."""
        column = table.frame[self.target]
        if not (column.dtype.is_numeric() or column.dtype == pl.Boolean or not column.count()):
            cells = column.drop_nulls().cast(pl.String)
            example = cells[cells.cast(pl.Float64, strict=False).is_null().arg_max() or 0]
            raise InputError(
                f"To be forecast, {self.target!r} must hold numbers, not {example!r:.60}."
            )
        values = floats(column)
        values[(values > LARGEST) | (values < -LARGEST)] = np.nan
        return values

    def records(self, table: Table) -> Records:
        (names, series), times, values = self.names(table), self.times(table), self.values(table)
        if (blank := np.isnan(values)).all():
            raise InputError(f"No row has a value of {self.target!r} to forecast from.")
        positions, rows = np.arange(len(times), dtype=np.uint32), np.zeros(len(names), np.uint32)
        rows[series] = positions
        if blank.any():
            valued = np.bincount(series[~blank], minlength=len(names)) > 0
            order = np.argsort(~valued, kind="stable")
            names, rows = [names[k] for k in order], rows[order]
            series = np.argsort(order).astype(np.int32)[series]
        blanks = series[blank], times[blank]
        if blank.any() or not _in_order(series, times):
            positions = positions[~blank]
            for key in (times, series.astype(np.min_scalar_type(len(names)))):
                positions = positions[np.argsort(key[positions], kind="stable")]
            series = series[positions]
            times = times[positions]
            values = values[positions]
        return Records(names, rows, series, times, values, positions, blanks)

    def check_repeats(self, records: Records) -> list[Notice]:
        """Refuses a time that occurs twice in a series, except in the hour when clocks go back."""
        series, times = records.series, records.times
        again = np.flatnonzero((series[1:] == series[:-1]) & (times[1:] == times[:-1]))
        if not len(again):
            return []
        changed = self.clocks_change(times[again]) & ~np.isin(again + 1, again)
        if changed.all():
            message = (
                f"{len(again):,} times occur twice, as the clocks go back. Each pair was averaged."
            )
            return [Notice("clock_change", message, self.time)]
        first = again[changed.argmin()]
        rows = " and ".join(f"{row + 1:,}" for row in records.positions[first : first + 2])
        raise InputError(
            f"The {listed(self.time)} {self.timeline.shown(times[first])}"
            f"{self.whose(records.names[series[first]])} is "
            f"repeated, in rows {rows}. If the table holds several series, name every column that "
            f"tells them apart, as series. Otherwise add up or remove the repeated rows."
        )


def _in_order(series: Array, times: Array) -> bool:
    later = (series[1:] == series[:-1]) & (times[1:] >= times[:-1])
    return bool(np.all(later | (series[1:] > series[:-1])))
