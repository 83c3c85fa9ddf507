"""Times of day: 14:30, 08:24:53 PM, 8 am."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from fivefold.tables import numbers
from fivefold.tables.cells.column import Cells
from fivefold.tables.cells.reader import MAIN, Reader

_TIME = r"""(?x)^ (?<hour>[01]?[0-9]|2[0-4])
    (?: [:.] (?<minute>[0-5][0-9]) (?: [:.] (?<second>[0-5][0-9](?:[.,][0-9]+)?) )? )?
    \s* (?: (?<half>[aApP])\.?\s?[mM]\.? | Uhr )?
    \s* (?: Z | UTC | [A-Z]{1,3}T )? (?: [-+][01][0-9](?::?[0-9][0-9])? )? $"""
_SIGN = r"(?i)^\d\d?(?::\d|[.\d]*\s*(?:[ap]\.?\s?m\b|uhr))"  # 8.30 alone is a number
_LONG = r"^(?:2[5-9]|[3-9]\d|\d{3}):[0-5]\d|^\d+:\d\d\.\d+$"  # as only a duration is written


@dataclass(frozen=True)
class TimeOfDay(Reader):
    """Seconds since midnight on the clock that is written: a zone is passed over."""

    rank, kind = 40, "number"

    @classmethod
    def detect(cls, cells: Cells) -> Self | None:
        if cells.given.dtype == pl.Time:
            return cls()
        if not cells.has_figures or cells.share(_SIGN) <= 0.5:
            return None
        if cells.distinct.str.contains(_LONG).any():
            return None
        return cls() if cells.mostly(cells.once(_seconds)) else None

    def parse(self, cells: Cells) -> dict[str, pl.Series]:
        if cells.column.dtype.is_numeric():
            return {MAIN: cells.column}
        seconds = cells.once(_seconds)
        if not cells.context.fitting:  # as `read_table` gave them
            seconds = seconds.fill_null(numbers.plain(cells.distinct).cast(pl.Float64))
        return {MAIN: cells.spread(seconds)}

    def __str__(self) -> str:
        return "time of day, in seconds"


def _seconds(cells: Cells) -> pl.Series:
    cell = pl.first().str.replace("(?i)^noon$", "12:00").str.replace("(?i)^midnight$", "0:00")
    fields = pl.when(cell.str.contains(_SIGN)).then(cell).str.extract_groups(_TIME)
    hour, minute = pl.col("hour").cast(pl.Float64), pl.col("minute").cast(pl.Float64)
    second = pl.col("second").str.replace(",", ".").cast(pl.Float64)
    hour = pl.coalesce(hour % 12 + 12 * pl.col("half").is_in(["p", "P"]), hour)
    seconds = 3600 * hour + 60 * minute.fill_null(0) + second.fill_null(0)
    return cells.distinct.to_frame().select(fields.struct.unnest()).select(seconds).to_series()
