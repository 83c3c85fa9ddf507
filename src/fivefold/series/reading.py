"""From a table's rows to series: their names, their times on an even grid, and their values."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.errors import InputError, Notice
from fivefold.series.panel import Panel, ranges
from fivefold.series.steps import DAY, HOUR, Step
from fivefold.series.timeline import Timeline
from fivefold.tables import Layout, Table
from fivefold.tables.frames import is_pandas, spelt
from fivefold.tables.rows import LARGEST
from fivefold.tables.table import floats

_MOST_STEPS, _MOST_STEPS_A_ROW = 1_000_000, 20  # a grid past both is nearly all absent times
# Clocks go back early on a Sunday: in these months (from 0), north and south, before this hour.
_CLOCK_MONTHS, _CLOCK_HOUR, _SUNDAY = (2, 3, 8, 9, 10), 4, 3


def whose(columns: tuple[str, ...], name: tuple[Any, ...]) -> str:
    """Words that say which series is meant, if there are several."""
    parts = [f"{column} {cell!r}" for column, cell in zip(columns, name, strict=True)]
    return " of " + ", ".join(parts) if parts else ""


def with_index(source: Any, names: list[Any]) -> Any:
    """pandas keeps times in a frame's index. Those of its levels that are named become columns."""
    if not is_pandas(source):
        return source
    levels = [name for name in source.index.names if name in names and name not in source.columns]
    return source.reset_index(levels) if levels else source


@dataclass(frozen=True, eq=False)
class Records:
    """A table's rows that have a value, in order of series and then of time."""

    names: list[tuple[Any, ...]]  # of the series, in order of appearance
    series: Array
    times: Array
    values: Array
    positions: Array  # in the table
    empty: list[tuple[Any, ...]]  # the names of the series that have no value

    def neighbours(self) -> tuple[Array, Array]:
        """Each pair of different times that follow one another in a series."""
        follows = (np.diff(self.series) == 0) & (np.diff(self.times) > 0)
        return self.times[:-1][follows], self.times[1:][follows]


@dataclass(frozen=True, eq=False)
class SeriesReader:
    """Reads the fitted table, a newer history and the known future in the same way."""

    layout: Layout
    target: str
    time: str
    series: tuple[str, ...]
    timeline: Timeline

    def names(self, table: Table) -> list[tuple[Any, ...]]:
        """The cells that name each row's series, as text."""
        cells = [spelt(table.frame[name]).str.strip_chars().to_list() for name in self.series]
        return list(zip(*cells, strict=True)) if cells else [()] * len(table.frame)

    def _whose(self, records: Records, series: int) -> str:
        return whose(self.series, records.names[series])

    def clocks_change(self, times: Array) -> Array:
        """Whether each time is in the hours that a clock may skip or repeat."""
        if self.timeline.kind != "moment" or self.timeline.zone:
            return np.zeros(times.shape, bool)
        days = (times // DAY).astype(np.int64)
        months = days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64) % 12
        night = (times % DAY >= HOUR) & (times % DAY < _CLOCK_HOUR * HOUR)
        return (days % 7 == _SUNDAY) & np.isin(months, _CLOCK_MONTHS) & night

    def records(self, table: Table) -> Records:
        names, times = self.names(table), self.timeline.times(table, self.time)
        column = table.frame[self.target]
        if not (column.dtype.is_numeric() or column.dtype == pl.Boolean or not column.count()):
            cells = column.drop_nulls().cast(pl.String)
            example = cells[cells.cast(pl.Float64, strict=False).is_null().arg_max() or 0]
            raise InputError(
                f"To be forecast, {self.target!r} must hold numbers, not {example!r:.60}."
            )
        values = floats(column)
        if not len(kept := np.flatnonzero(np.abs(values) <= LARGEST)):
            raise InputError(f"No row has a value of {self.target!r} to forecast from.")
        numbers: dict[tuple[Any, ...], int] = {}
        series = np.array([numbers.setdefault(names[row], len(numbers)) for row in kept.tolist()])
        order = np.lexsort((times[kept], series))
        rows, empty = kept[order], [name for name in dict.fromkeys(names) if name not in numbers]
        return Records(list(numbers), series[order], times[rows], values[rows], rows, empty)

    def check_repeats(self, records: Records) -> list[Notice]:
        """A time may come twice only in the hour that the clocks repeat."""
        times, timeline = records.times, self.timeline
        again = np.flatnonzero((np.diff(records.series) == 0) & (np.diff(times) == 0))
        if not len(again):
            return []
        changed = self.clocks_change(times[again]) & ~np.isin(again + 1, again)
        if changed.all():
            message = f"{len(again):,} times come twice as the clocks go back, and were averaged."
            return [Notice("clock_change", message, (self.time,))]
        first = again[changed.argmin()]
        owned = self._whose(records, records.series[first])
        rows = " and ".join(f"{row + 1:,}" for row in records.positions[first : first + 2])
        raise InputError(
            f"The {self.time!r} {timeline.shown(times[first])}{owned} is "
            f"repeated, in rows {rows}. If the table holds several series, name every column that "
            f"tells them apart, as series. Otherwise add up or remove the repeated rows."
        )

    def panel(self, records: Records, step: Step, known: Array) -> tuple[Panel, list[Notice]]:
        """The records on a grid of steps. `known` has a row for each of the table's."""
        series, times, timeline = records.series, records.times, self.timeline
        firsts = np.flatnonzero(np.diff(series, prepend=-1))
        at = step.between(times[firsts][series], times)
        lengths = np.maximum.reduceat(at, firsts) + 1
        crowded = np.flatnonzero((np.diff(series) == 0) & (np.diff(at) == 0) & (np.diff(times) > 0))
        uneven = f"The {self.time!r} is not evenly spaced: its usual step is {step}, but"
        if len(crowded):
            pair = " and ".join(map(timeline.shown, times[crowded[0] : crowded[0] + 2]))
            owned = self._whose(records, series[crowded[0]])
            raise InputError(
                f"{uneven} {pair}{owned} fall in one step. Add up or average such rows; or for a "
                "calendar of your own, number the steps and give season."
            )
        if lengths.sum() > max(_MOST_STEPS, _MOST_STEPS_A_ROW * len(times)):
            widest = np.diff(at).argmax()
            pair = " and ".join(map(timeline.shown, times[widest : widest + 2]))
            raise InputError(
                f"{uneven} nearly all steps are absent, as between {pair}. Check the dates."
            )
        owner, position = ranges(lengths)
        place = (np.cumsum(lengths) - lengths)[series] + at
        totals, counts = (np.bincount(place, w, len(owner)) for w in (records.values, None))
        values = np.divide(totals, counts, out=np.full(len(owner), np.nan), where=counts > 0)
        grid = step.after(times[firsts][owner], position).astype(float)
        columns = np.full((len(owner), known.shape[1]), np.nan)
        grid[place], columns[place] = times, known[records.positions]
        notices = []
        if records.empty:
            message = (
                f"A series with no {self.target} at all gets no forecast. That leaves out "
                f"{len(records.empty):,}, such as that{whose(self.series, records.empty[0])}."
            )
            notices.append(Notice("empty_series", message, self.series))
        if absent := int(np.sum(counts == 0)):
            owned = self._whose(records, owner[counts.argmin()])
            message = (
                f"{absent:,} of {len(values):,} steps have no {self.target}, such as "
                f"{timeline.shown(grid[counts.argmin()])}{owned}. They "
                "are taken as unknown. If they are zeros, add those rows."
            )
            notices.append(Notice("absent_times", message, (self.time,)))
        return Panel(lengths, values, grid, columns), notices
