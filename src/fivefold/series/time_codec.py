"""Converts a table's time columns to floats, and floats back to columns of the same form."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.errors import InputError
from fivefold.series import time_formats
from fivefold.series.frequency import DAY, HOUR
from fivefold.tables import Table, dates, time_zones
from fivefold.tables.column_names import quoted_list

_ROWS_TO_COUNT_DISTINCT_HOURS = 100_000  # to see which hours of the day occur


@dataclass(frozen=True)
class TimeCodec:
    """How a table writes its times. Zoned times count by the local clock if `local`, or else in
    UTC.

    Daily data follows the local clock, so that all days have one length. Hourly data follows UTC,
    so that no hour occurs twice.
    """

    kind: Literal["date", "moment", "whole", "number"]
    zone: str | None = None
    local: bool = False
    patterns: tuple[str, ...] = ()  # each column's date pattern, if its numbers encode a date

    @classmethod
    def infer(cls, table: Table, names: tuple[str, ...], zone: str | None) -> "TimeCodec":
        """Infers the form of the time columns. `zone` is the time zone of the original cells."""
        dtype, patterns = table.frame[names[0]].dtype, tuple[str, ...]()
        if len(names) > 1:
            patterns = time_formats.guess_date_part_formats([table.frame[name] for name in names])
        elif not dtype.is_temporal():
            times = np.unique(cls("number").read_times(table, names))
            if np.any(times % 1) or not len(times):
                return cls("number")
            if not (patterns := time_formats.detect_numeric_date_format(names[0], times)):
                return cls("whole")
        if patterns:
            clock = cls("moment", patterns=patterns).read_times(table, names) % DAY
            return cls("moment" if clock.any() else "date", patterns=patterns)
        if not zone:
            return cls("date" if dtype == pl.Date else "moment")
        some = table.take(np.arange(min(_ROWS_TO_COUNT_DISTINCT_HOURS, len(table.frame))))
        hours = cls("moment", zone, local=True).read_times(some, names) % DAY // HOUR
        return cls("moment", zone, local=len(np.unique(hours)) < DAY // HOUR)

    @property
    def is_dated(self) -> bool:
        return self.kind in ("date", "moment")

    def read_times(self, table: Table, names: tuple[str, ...]) -> Array:
        if self.patterns:
            return self._parse_times_by_patterns(table, names)
        [name] = names
        column = table.frame[name]
        if column.null_count() or column.dtype == pl.String:
            is_time = pl.Series(np.isfinite(table.times(name)))
            if notes := time_formats.notes_under_header_message(is_time, column):
                raise InputError(f"In {name!r}: {notes}")
        times = table.required_times(name)
        if self.local and self.zone and column.dtype != pl.Date:
            return times + time_zones.utc_offsets(column, self.zone).to_numpy()
        return times

    def _parse_times_by_patterns(self, table: Table, names: tuple[str, ...]) -> Array:
        cells = pl.DataFrame([table.frame[name] for name in names])
        moments = time_formats.parse_columns_to_datetimes(cells.get_columns(), self.patterns)
        if moments.null_count():
            row = int(moments.is_null().arg_max() or 0)
            raise InputError(
                f"In row {table.original_positions()[row] + 1:,}, {quoted_list(cells.row(row))} is "
                f"not a valid time, though {quoted_list(names)} reads as {' '.join(self.patterns)} "
                "elsewhere. Weeks are ISO weeks; for a calendar of your own, number the steps and "
                "give season."
            )
        return dates.to_epoch_seconds(moments).to_numpy()

    def times_to_columns(self, times: Array, names: tuple[str, ...]) -> dict[str, pl.Series]:
        """Returns the times as columns in the same form as the fitted table's."""
        if not self.patterns:
            return {names[0]: self._to_column(times)}
        moments = dates.from_epoch_seconds(times)
        return {
            n: time_formats.extract_time_part(moments, p)
            for n, p in zip(names, self.patterns, strict=True)
        }

    def _to_column(self, times: Array) -> pl.Series:
        if not self.is_dated:
            return pl.Series(np.rint(times).astype(np.int64) if self.kind == "whole" else times)
        moments = dates.from_epoch_seconds(times)
        if self.zone is None:
            return moments.cast(pl.Date) if self.kind == "date" else moments
        if not self.local:
            return moments.dt.convert_time_zone(self.zone)
        # A time that the clocks skip becomes the one an hour later.
        exact, later = (
            each.dt.replace_time_zone(self.zone, ambiguous="earliest", non_existent="null")
            for each in (moments, moments.dt.offset_by("1h"))
        )
        return exact.fill_null(later)

    def format_time(self, time: float) -> str:
        return str(self._to_column(np.array([time]))[0]).removesuffix(" 00:00:00")
