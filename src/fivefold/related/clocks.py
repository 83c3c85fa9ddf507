"""Reads a table's time column as seconds since 1970, or as plain numbers if it holds no dates."""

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

# Ways to write a date as a number: (range of values, period covered, most seconds in one unit).
_FORMS = {
    "year": (YEARS, "1y", 366 * DAY),
    "yyyymm": (STAMPS[0], "1mo", 31 * DAY),
    "yyyymmdd": (STAMPS[1], "1d", DAY),
    "seconds": (STAMPS[2], None, 1),
    "milliseconds": (STAMPS[3], None, 1e-3),
}
# The factor and the addend that turn such a number into the yyyymmdd of its first day.
_TO_A_DAY = {"year": (10_000, 101), "yyyymm": (100, 1), "yyyymmdd": (1, 0)}
MONTHS = {"1y": 12, "1q": 3, "1mo": 1}
WEEK = 7 * DAY
_FEWEST_PERIODS = 3  # distinct dates needed to call a column monthly or longer
_FEWEST_WEEKS = 5
_GLANCE = 10_000
_AT_ONCE = 2**17
_STRAYS = 0.05  # share of the events, at each end of a log


@dataclass(frozen=True)
class Clock:
    """Describes a table's time column. A date with no time of day stands for a whole `period`, such
    as a day or a month, and its row counts as known only when that period ends."""

    column: str
    form: str  # "date", "number", or a key of `_NUMERIC_DATE_FORMS`
    period: str | None
    zone: str | float | None = None  # the time zone that Unix timestamps are converted to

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
        """The time that passes when the column's value goes up by one, in seconds for dates."""
        return _FORMS[self.form][2] if self.form in _FORMS else 1

    def starts(self, column: pl.Series, events: bool = False) -> Array:
        """Returns the time at which each row's period starts, or NaN for a row with no time."""
        times = floats(self._moments(column))
        times *= 1 if self.form in _TO_A_DAY else self.step
        times[np.isinf(times)] = np.nan
        return times if self.zone is None else in_zone(times, self.zone, events)

    def ends(self, column: pl.Series) -> Array:
        """Returns the last instant at which each row may have happened."""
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
        """Writes times in this column's format. This is the inverse of `start_times`."""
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
    """Returns the longest calendar period whose start the dates fall on, as the dates of weekly or
    monthly totals do. Returns None if most dates have a time of day."""
    count, days = moments.n_unique(), _starts(moments, "1d")
    for period in MONTHS if count >= _FEWEST_PERIODS else ():
        if _starts(moments, period).all():
            return period
    if days.all() and count >= _FEWEST_WEEKS and moments.dt.weekday().n_unique() == 1:
        return "1w"
    return "1d" if 2 * int(days.sum()) > len(moments) else None


def mean_length(period: str) -> float:
    """Returns the average length in seconds of a week, month, quarter or year."""
    return MONTHS[period] * YEAR / 12 if period in MONTHS else WEEK


def months_later(times: Array, months: int | Array) -> Array:
    """Returns, for each time, the start of the calendar month that comes `months` later."""
    later = times.astype("datetime64[s]").astype("datetime64[M]") + months
    return later.astype("datetime64[s]").astype(float)


def _starts(moments: pl.Series, period: str) -> pl.Series:
    return moments.dt.truncate(period) == moments


@dataclass(frozen=True)
class Extent:
    """The time range that a log covers, ignoring a few outlying events far from all the others."""

    start: float
    end: float
    longest_pause: float  # the longest wait between two events, in the later half of the log

    @classmethod
    def of(cls, times: Array, usual: "Extent | None" = None) -> "Extent | None":
        """Returns the range of these times, or None if there are none. Sorts `times` in place.

        `at_fit` is the same log's range when the model was fitted.
        """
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
        """The first whole second, or whole number, after the last event."""
        return float(np.floor(self.end) + 1)


def written(time: float, dated: bool) -> str | float:
    """Formats a time for display. Fractions of a second are dropped, and the last instant of a day
    is shown as just the date."""
    if not dated:
        return dates.as_plain(time, dated)
    return str(dates.as_plain(np.floor(time), dated)).removesuffix("T23:59:59")
