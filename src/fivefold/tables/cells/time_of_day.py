"""Reads times of day: 14:30, 08:24:53 PM, 8 am."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from fivefold.errors import InputError
from fivefold.tables import dates, numbers
from fivefold.tables.cells.column import ColumnCells
from fivefold.tables.cells.reader import MAIN_VALUE_KEY, CellReader

# A time needs a colon, am, pm or Uhr, since 8.30 alone is a number.
_TIME_PATTERN = r"(?i)^\d\d?(?::\d|[.\d]*\s*(?:[ap]\.?\s?m\b|uhr))"
# 25:00, 1:02.5
_DURATION_NOT_CLOCK_TIME_PATTERN = r"^-?(?:2[5-9]|[3-9]\d|\d{3}):[0-5]\d|^\d+:\d\d\.\d+$"
_TIME_RANGE_PATTERN = r"^\d\d?:\d\d ?-"  # 09:00-17:00 is a range, not a time with a UTC offset


@dataclass(frozen=True)
class TimeOfDayReader(CellReader):
    """Reads a time of day as seconds since midnight. Any time zone in the cell is ignored."""

    rank, kind = 40, "number"

    @classmethod
    def detect(cls, cells: ColumnCells) -> Self | None:
        if cells.raw.dtype == pl.Time:
            return cls()
        if (
            not cells.most_have_digits
            or cells.share_matching(_TIME_PATTERN) <= 0.5
            or cells.share_matching(_TIME_RANGE_PATTERN) > 0.5
        ):
            return None
        if cells.distinct.str.contains(
            _DURATION_NOT_CLOCK_TIME_PATTERN
        ).any() or _look_like_elapsed_times(cells.distinct):
            return None
        return (
            cls() if cells.is_mostly_parsed(cells.compute_once(_seconds_since_midnight)) else None
        )

    def parse(self, cells: ColumnCells) -> dict[str, pl.Series]:
        if cells.column.dtype.is_numeric():
            return {MAIN_VALUE_KEY: cells.column}
        seconds = cells.compute_once(_seconds_since_midnight)
        if not cells.context.is_fitting:
            if _look_like_elapsed_times(cells.distinct) and cells.share_matching(r"^\d+:\d\d$") > 0:
                raise InputError(
                    f"{cells.name!r} held times of day at fit, and now has durations such as 59:11 "
                    "beside 1:10:10. Write each with its hours, as 0:59:11, and fit again."
                )
            # Plain numbers are seconds, as `read_table` gave them.
            seconds = seconds.fill_null(numbers.parse_unformatted(cells.distinct).cast(pl.Float64))
        return {MAIN_VALUE_KEY: cells.expand_to_rows(seconds)}

    @property
    def unit_names(self) -> tuple[str, ...]:
        return ("seconds",)

    def __str__(self) -> str:
        return "time of day, in seconds"


def _look_like_elapsed_times(strings: pl.Series) -> bool:
    """Whether the cells look like elapsed times, because every h:mm:ss cell has few hours."""
    full = strings.filter(strings.str.contains(r"^\d+:\d\d:\d\d"))
    short = r"^(?:0?[0-5]|[6-9])" if len(full) < strings.count() else r"^0?[0-5]"
    return len(full) > 0 and full.str.contains(short + r":[\d:.,]+$").all()


def _seconds_since_midnight(cells: ColumnCells) -> pl.Series:
    cell = pl.first().str.replace("(?i)^noon$", "12:00").str.replace("(?i)^midnight$", "0:00")
    clocks = pl.when(cell.str.contains(_TIME_PATTERN)).then(cell)
    fields = clocks.str.extract_groups(f"(?x)^{dates.TIME_OF_DAY_PATTERN}$")
    strings = numbers.normalise_characters(cells.distinct).to_frame()
    return (
        strings.select(fields)[:, 0]
        .struct.unnest()
        .select(dates.seconds_since_midnight_expr())
        .to_series()
    )
