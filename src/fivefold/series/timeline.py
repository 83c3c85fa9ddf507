"""A time column as floats, and floats as a column like it."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.errors import InputError
from fivefold.series.steps import DAY, HOUR
from fivefold.tables import Table, dates, zones

_PACKED = (1900_01_01, 2100_12_31, 10_000, "%Y%m%d"), (1900_01, 2100_12, 100, "%Y%m")


@dataclass(frozen=True)
class Timeline:
    """Times in a `zone` are counted by its clocks if they are `local`, and otherwise in UTC.

    Days follow the clocks, and so have one length. Hours follow UTC, and so none comes twice.
    """

    kind: Literal["date", "moment", "whole", "number"]
    zone: str | None = None
    local: bool = False

    @classmethod
    def of(cls, table: Table, name: str, source: Any) -> "Timeline":
        dtype, times = table.frame[name].dtype, table.moments(name)
        if not dtype.is_temporal():
            whole = bool(np.all(times % 1 == 0))
            if whole and len(times):
                _check_not_packed(name, times)
            return cls("whole" if whole else "number")
        given = dtype if table.name else table.layout.cells(source, [name]).dtypes[0]
        if not (zone := getattr(given, "time_zone", None)):
            return cls("date" if dtype == pl.Date else "moment")
        clock = cls("moment", zone, local=True).times(table, name) % DAY
        return cls("moment", zone, local=len(np.unique(clock)) < DAY // HOUR)

    @property
    def dated(self) -> bool:
        return self.kind in ("date", "moment")

    def times(self, table: Table, name: str) -> Array:
        times = table.moments(name)
        if self.local and self.zone and table.frame[name].dtype != pl.Date:
            return times + zones.offsets(table.frame[name], self.zone).to_numpy()
        return times

    def column(self, times: Array) -> pl.Series:
        if not self.dated:
            return pl.Series(np.rint(times).astype(np.int64) if self.kind == "whole" else times)
        moments = dates.from_seconds(times)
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

    def shown(self, time: float) -> str:
        return str(self.column(np.array([time]))[0])


def _check_not_packed(name: str, times: Array) -> None:
    """202412 and 202501 are not 89 steps apart."""
    for least, most, year, pattern in _PACKED:
        months = times % year // (year // 100)
        if least <= times.min() and times.max() <= most and np.all((months >= 1) & (months <= 12)):
            raise InputError(
                f"The time {name!r} holds numbers that look like dates, such as {times[0]:.0f}. "
                f"Pass date_format={pattern!r}."
            )
