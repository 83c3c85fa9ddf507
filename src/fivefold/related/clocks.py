"""When a table's rows happened, as seconds since 1970 or as plain numbers."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.checks.event_times import STAMPS, YEARS, holds_times
from fivefold.kernels.threads import blocks
from fivefold.related.local_time import in_zone
from fivefold.tables import dates
from fivefold.tables.table import floats
from fivefold.tables.units import DAY, YEAR

# Numbers that are dates: their range, the period that each stands for, and the most seconds in one.
_FORMS = {
    "year": (YEARS, "1y", 366 * DAY),
    "yyyymm": (STAMPS[0], "1mo", 31 * DAY),
    "yyyymmdd": (STAMPS[1], "1d", DAY),
    "seconds": (STAMPS[2], None, 1),
    "milliseconds": (STAMPS[3], None, 1e-3),
}
_TO_A_DAY = {"year": (10_000, 101), "yyyymm": (100, 1), "yyyymmdd": (1, 0)}
MONTHS = {"1y": 12, "1q": 3, "1mo": 1}  # in each period
WEEK = 7 * DAY
_FEWEST_PERIODS, _FEWEST_WEEKS, _GLANCE = 3, 5, 10_000
_AT_ONCE = 2**17  # rows
_STRAYS = 0.05  # of the events at each end, at most


@dataclass(frozen=True)
class Clock:
    """A column of times. One with no hour stands for a `period`, and is over only at its end."""

    column: str
    form: str  # date, number, or a key of `_FORMS`
    period: str | None
    zone: str | float | None = None  # that seconds since 1970 are put into

    @classmethod
    def of(cls, column: pl.Series) -> "Clock":
        some = column.alias("").gather_every(len(column) // _GLANCE + 1).drop_nulls()
        if column.dtype.is_temporal():
            moments = some.cast(pl.Datetime("us"))
            return cls(column.name, "date", _period(moments))
        for form, (span, period, _) in _FORMS.items() if holds_times(column) else ():
            if some.drop_nans().is_between(*span).all():
                return cls(column.name, form, period)
        return cls(column.name, "number", None)

    def with_zone(self, zone: str | float | None) -> "Clock":
        return replace(self, zone=zone) if self.form in ("seconds", "milliseconds") else self

    @property
    def dated(self) -> bool:
        return self.form != "number"

    @property
    def step(self) -> float:
        """How much later a row is whose cell is larger by one."""
        return _FORMS[self.form][2] if self.form in _FORMS else 1

    def starts(self, column: pl.Series, events: bool = False) -> Array:
        """NaN for a row with no time."""
        times = floats(self._moments(column))
        times *= 1 if self.form in _TO_A_DAY else self.step
        times[np.isinf(times)] = np.nan
        return times if self.zone is None else in_zone(times, self.zone, events)

    def ends(self, column: pl.Series) -> Array:
        """The last instant at which each row may have happened."""
        times = np.empty(len(column))
        for part in blocks(len(column), _AT_ONCE):
            times[part] = self._ends(column[part])
        return times

    def _ends(self, column: pl.Series) -> Array:
        times = self.starts(column, events=True)
        if period := self.period or ("1d" if column.dtype == pl.Date else None):
            days, ends = times % DAY == 0, times + DAY * (7 if period == "1w" else 1)
            if period in MONTHS:
                moments = self._moments(column).cast(pl.Datetime("us"))
                whole = _starts(moments, period).fill_null(False).to_numpy()
                np.copyto(ends, floats(moments.dt.offset_by(period)), where=whole)
            np.nextafter(ends, -np.inf, out=times, where=days)
        return times

    def cells(self, times: Array) -> pl.Series:
        """The column that has these `starts`."""
        if self.form in ("number", "seconds", "milliseconds"):
            return pl.Series(self.column, times / self.step, nan_to_null=True)
        moments = dates.from_seconds(times).alias(self.column)
        if self.form == "date":
            return dates.as_days_if_whole(moments)
        return moments.dt.to_string("%Y%m%d").cast(pl.Int64) // _TO_A_DAY[self.form][0]

    def _moments(self, column: pl.Series) -> pl.Series:
        if self.form not in _TO_A_DAY:
            return column
        scale, rest = _TO_A_DAY[self.form]
        days = column.cast(pl.Int64, strict=False) * scale + rest
        return dates.by_format(days.cast(pl.String), "%Y%m%d")


def _period(moments: pl.Series) -> str | None:
    """The longest that each of them starts, as the rows of a weekly or a monthly total do."""
    count, days = moments.n_unique(), _starts(moments, "1d")
    for period in MONTHS if count >= _FEWEST_PERIODS else ():
        if _starts(moments, period).all():
            return period
    if days.all() and count >= _FEWEST_WEEKS and moments.dt.weekday().n_unique() == 1:
        return "1w"
    return "1d" if 2 * int(days.sum()) > len(moments) else None


def mean_length(period: str) -> float:
    """Of a week or more, in seconds."""
    return MONTHS[period] * YEAR / 12 if period in MONTHS else WEEK


def months_later(times: Array, months: int | Array) -> Array:
    """The starts of the months that are so many after those of these times."""
    later = times.astype("datetime64[s]").astype("datetime64[M]") + months
    return later.astype("datetime64[s]").astype(float)


def _starts(moments: pl.Series, period: str) -> pl.Series:
    return moments.dt.truncate(period) == moments


@dataclass(frozen=True)
class Extent:
    """The stretch of time that a log covers. A few events that lie far from the rest are strays."""

    start: float
    end: float
    longest_pause: float  # between two events, in its later half

    @classmethod
    def of(cls, times: Array, usual: "Extent | None" = None) -> "Extent | None":
        """None if there is no time. It sorts the `times`. `usual` is the log's at the fit."""
        times.sort()
        if not len(times := times[: np.searchsorted(times, np.inf)]):
            return None
        few = max(2, int(_STRAYS * len(times))) * (len(times) > 8)
        middle = times[few : len(times) - few]
        own = cls(middle[0], middle[-1], np.diff(middle[len(middle) // 2 :]).max(initial=0))
        far = max(
            max((one.end - one.start) / 4, 3 * one.longest_pause) for one in (own, usual or own)
        )
        early, late = times[: few + 1], times[len(times) - few - 1 :]
        start = early[1:][np.diff(early) > far].max(initial=times[0])
        end = late[:-1][np.diff(late) > far].min(initial=times[-1])
        return cls(float(start), float(end), float(own.longest_pause))

    @property
    def after(self) -> float:
        """Just after the last event."""
        return float(np.floor(self.end) + 1)


def written(time: float, dated: bool) -> str | float:
    """A date is cut to the second, and the last instant of a day is that day."""
    if not dated:
        return dates.as_plain(time, dated)
    return str(dates.as_plain(np.floor(time), dated)).removesuffix("T23:59:59")
