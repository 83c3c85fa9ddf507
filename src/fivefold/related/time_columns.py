"""Reads a table's time column as seconds since 1970, or as plain numbers if it holds no dates."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.checks.time_column_guesses import NUMERIC_TIMESTAMP_RANGES, may_be_row_time_column
from fivefold.kernels.threads import block_slices
from fivefold.related.time_zones import utc_to_local
from fivefold.tables import dates
from fivefold.tables.kind_detection import YEAR_RANGE
from fivefold.tables.table import to_float_array
from fivefold.tables.units import SECONDS_PER_DAY, SECONDS_PER_YEAR

# Ways to write a date as a number: (range of values, period covered, most seconds in one unit).
_NUMERIC_DATE_FORMS = {
    "year": (YEAR_RANGE, "1y", 366 * SECONDS_PER_DAY),
    "yyyymm": (NUMERIC_TIMESTAMP_RANGES[0], "1mo", 31 * SECONDS_PER_DAY),
    "yyyymmdd": (NUMERIC_TIMESTAMP_RANGES[1], "1d", SECONDS_PER_DAY),
    "seconds": (NUMERIC_TIMESTAMP_RANGES[2], None, 1),
    "milliseconds": (NUMERIC_TIMESTAMP_RANGES[3], None, 1e-3),
}
# The factor and the addend that turn such a number into the yyyymmdd of its first day.
_YYYYMMDD_FACTOR_AND_ADDEND = {"year": (10_000, 101), "yyyymm": (100, 1), "yyyymmdd": (1, 0)}
MONTHS_PER_PERIOD = {"1y": 12, "1q": 3, "1mo": 1}
SECONDS_PER_WEEK = 7 * SECONDS_PER_DAY
_MIN_DATES_TO_INFER_MONTHLY = 3  # distinct dates needed to call a column monthly or longer
_MIN_DATES_TO_INFER_WEEKLY = 5
_MAX_SAMPLE_ROWS = 10_000
_ROWS_PER_CHUNK = 2**17
_MAX_OUTLIER_SHARE = 0.05  # share of the events, at each end of a log


@dataclass(frozen=True)
class TimeColumn:
    """Describes a table's time column. A date with no time of day stands for a whole `period`, such
    as a day or a month, and its row counts as known only when that period ends."""

    column: str
    form: str  # "date", "number", or a key of `_NUMERIC_DATE_FORMS`
    period: str | None
    zone: str | float | None = None  # the time zone that Unix timestamps are converted to

    @classmethod
    def from_column(cls, column: pl.Series) -> "TimeColumn":
        sample = column.alias("").gather_every(len(column) // _MAX_SAMPLE_ROWS + 1).drop_nulls()
        if column.dtype.is_temporal():
            moments = sample.cast(pl.Datetime("us"))
            return cls(column.name, "date", _guess_period(moments))
        for form, (span, period, _) in (
            _NUMERIC_DATE_FORMS.items() if may_be_row_time_column(column) else ()
        ):
            if sample.drop_nans().is_between(*span).all():
                return cls(column.name, form, period)
        return cls(column.name, "number", None)

    def with_zone(self, zone: str | float | None) -> "TimeColumn":
        return replace(self, zone=zone) if self.form in ("seconds", "milliseconds") else self

    @property
    def is_date(self) -> bool:
        return self.form != "number"

    @property
    def seconds_per_unit(self) -> float:
        """The time that passes when the column's value goes up by one, in seconds for dates."""
        return _NUMERIC_DATE_FORMS[self.form][2] if self.form in _NUMERIC_DATE_FORMS else 1

    def period_start_times(self, column: pl.Series, events: bool = False) -> Array:
        """Returns the time at which each row's period starts, or NaN for a row with no time."""
        times = to_float_array(self._as_dates(column))
        times *= 1 if self.form in _YYYYMMDD_FACTOR_AND_ADDEND else self.seconds_per_unit
        times[np.isinf(times)] = np.nan
        return times if self.zone is None else utc_to_local(times, self.zone, events)

    def period_end_times(self, column: pl.Series) -> Array:
        """Returns the last instant at which each row may have happened."""
        times = np.empty(len(column))
        for part in block_slices(len(column), _ROWS_PER_CHUNK):
            times[part] = self._chunk_end_times(column[part])
        return times

    def _chunk_end_times(self, column: pl.Series) -> Array:
        times = self.period_start_times(column, events=True)
        if period := self.period or ("1d" if column.dtype == pl.Date else None):
            days = times % SECONDS_PER_DAY == 0
            ends = times + SECONDS_PER_DAY * (7 if period == "1w" else 1)
            if period in MONTHS_PER_PERIOD:
                moments = self._as_dates(column).cast(pl.Datetime("us"))
                starts_period = _is_period_start(moments, period).fill_null(False).to_numpy()
                np.copyto(ends, to_float_array(moments.dt.offset_by(period)), where=starts_period)
            np.nextafter(ends, -np.inf, out=times, where=days)
        return times

    def times_to_column(self, times: Array) -> pl.Series:
        """Writes times in this column's format. This is the inverse of `period_start_times`."""
        if self.form in ("number", "seconds", "milliseconds"):
            return pl.Series(self.column, times / self.seconds_per_unit, nan_to_null=True)
        moments = dates.from_epoch_seconds(times).alias(self.column)
        if self.form == "date":
            return dates.to_dates_if_all_midnight(moments)
        return (
            moments.dt.to_string("%Y%m%d").cast(pl.Int64)
            // _YYYYMMDD_FACTOR_AND_ADDEND[self.form][0]
        )

    def _as_dates(self, column: pl.Series) -> pl.Series:
        if self.form not in _YYYYMMDD_FACTOR_AND_ADDEND:
            return column
        scale, rest = _YYYYMMDD_FACTOR_AND_ADDEND[self.form]
        days = column.cast(pl.Int64, strict=False) * scale + rest
        return dates.parse_with_format(days.cast(pl.String), "%Y%m%d")


def _guess_period(moments: pl.Series) -> str | None:
    """Returns the longest calendar period whose start the dates fall on, as the dates of weekly or
    monthly totals do. Returns None if most dates have a time of day."""
    count, days = moments.n_unique(), _is_period_start(moments, "1d")
    for period in MONTHS_PER_PERIOD if count >= _MIN_DATES_TO_INFER_MONTHLY else ():
        if _is_period_start(moments, period).all():
            return period
    if days.all() and count >= _MIN_DATES_TO_INFER_WEEKLY and moments.dt.weekday().n_unique() == 1:
        return "1w"
    return "1d" if 2 * int(days.sum()) > len(moments) else None


def mean_period_seconds(period: str) -> float:
    """Returns the average length in seconds of a week, month, quarter or year."""
    return (
        MONTHS_PER_PERIOD[period] * SECONDS_PER_YEAR / 12
        if period in MONTHS_PER_PERIOD
        else SECONDS_PER_WEEK
    )


def start_of_later_month(times: Array, months: int | Array) -> Array:
    """Returns, for each time, the start of the calendar month that comes `months` later."""
    later = times.astype("datetime64[s]").astype("datetime64[M]") + months
    return later.astype("datetime64[s]").astype(float)


def _is_period_start(moments: pl.Series, period: str) -> pl.Series:
    return moments.dt.truncate(period) == moments


@dataclass(frozen=True)
class TimeRange:
    """The time range that a log covers, ignoring a few outlying events far from all the others."""

    start: float
    end: float
    longest_pause: float  # the longest wait between two events, in the later half of the log

    @classmethod
    def from_times(cls, times: Array, at_fit: "TimeRange | None" = None) -> "TimeRange | None":
        """Returns the range of these times, or None if there are none. Sorts `times` in place.

        `at_fit` is the same log's range when the model was fitted.
        """
        times.sort()
        if not len(times := times[: np.searchsorted(times, np.inf)]):
            return None
        max_outliers = max(2, int(_MAX_OUTLIER_SHARE * len(times))) * (len(times) > 8)
        middle = times[max_outliers : len(times) - max_outliers]
        central = cls(middle[0], middle[-1], np.diff(middle[len(middle) // 2 :]).max(initial=0))
        outlier_distance = max(
            max((one.end - one.start) / 4, 3 * one.longest_pause)
            for one in (central, at_fit or central)
        )
        early, late = times[: max_outliers + 1], times[len(times) - max_outliers - 1 :]
        start = early[1:][np.diff(early) > outlier_distance].max(initial=times[0])
        end = late[:-1][np.diff(late) > outlier_distance].min(initial=times[-1])
        return cls(float(start), float(end), float(central.longest_pause))

    @property
    def just_after_end(self) -> float:
        """The first whole second, or whole number, after the last event."""
        return float(np.floor(self.end) + 1)


def format_time(time: float, dated: bool) -> str | float:
    """Formats a time for display. Fractions of a second are dropped, and the last instant of a day
    is shown as just the date."""
    if not dated:
        return dates.to_iso_date_or_number(time, dated)
    return str(dates.to_iso_date_or_number(np.floor(time), dated)).removesuffix("T23:59:59")
