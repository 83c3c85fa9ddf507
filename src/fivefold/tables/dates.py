"""Dates as people write them, read with the day first and with the month first."""

from functools import cache

import polars as pl

from fivefold.errors import InputError

DAY_FIRST, MONTH_FIRST = "day first", "month first"
EXCEL = "excel"  # as a date_format
_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    name[:length]: number
    for number, name in enumerate(_NAMES.split(), start=1)
    for length in (3, 4, len(name))
}
_DATE = r"""(?xi)^
    (?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]?\s+)?
    (?<a>\d{4}|\d\d?|[a-z]{3,9}) (?:st|nd|rd|th)? (?:[-/年]|[.,]?\s+|\.)
    (?<b>\d{4}|\d\d?|[a-z]{3,9}) (?:st|nd|rd|th|月)?
    (?: (?:[-/月]|[.,]?\s+|\.) (?<c>\d{4}|\d\d?) 日?
        (?: (?:T|,?\s+(?:at\s)?) (?<hour>\d\d?) [:.] (?<minute>[0-5]\d)
            (?: [:.] (?<second>[0-5]\d(?:[.,]\d+)?) )? \s* (?<half>[ap]\.?m\.?)?
            \s* (?<utc>Z|UTC|GMT)? (?: (?<sign>[-+]) (?<hours>\d\d) :? (?<minutes>\d\d)? )?
        )?
    )?$"""
_NOT_DATES = r"^(?:\d\.\d\d?\.\d\d|\d\d\.\d\.\d\d|\d+\.\d+)$"  # versions and decimals


def order_of(date_format: str | None) -> str | None:
    """The order of day and month in a strptime pattern, if it could be mistaken."""
    date_format = date_format or ""
    day, month = (date_format.replace("%-", "%").find(code) for code in ("%d", "%m"))
    if min(day, month) < 0 or date_format.startswith("%Y"):
        return None
    return DAY_FIRST if day < month else MONTH_FIRST


def by_format(cells: pl.Series, date_format: str) -> pl.Series:
    """The cells that follow a strptime pattern, as moments in UTC. The rest are null."""
    try:
        moments = cells.str.to_datetime(
            date_format.replace(".%f", "%.f"), time_unit="us", strict=False
        )
    except pl.exceptions.PolarsError as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"date_format {date_format!r} cannot be used: {reason}") from None
    return moments.dt.replace_time_zone(None)


def _day(order: str) -> pl.Expr:
    """Year, month and day from the fields a, b and c, whichever is which."""
    a, b, c = (pl.col(field).cast(pl.Int32, strict=False) for field in "abc")
    long_a, long_b = (pl.col(field).str.contains(r"^\d{4}$") for field in "ab")
    name_a, name_b = (
        pl.col(field).str.to_lowercase().replace_strict(_MONTHS, default=None) for field in "ab"
    )
    digits = pl.col("c").str.len_bytes()
    year = pl.when(digits == 4).then(c).when(digits == 2).then((c + 31) % 100 + 1969)

    def written(*parts: pl.Expr) -> pl.Expr:
        return pl.concat_str(parts[0].cast(pl.String).str.zfill(4), *parts[1:], separator="-")

    no_day = pl.col("c").is_null()
    return (
        pl.when(long_a & (~no_day | (a.is_between(1800, 2200) & (pl.col("b").str.len_bytes() > 1))))
        .then(written(a, pl.coalesce(name_b, b), c.fill_null(1)))
        .when(long_b & no_day & b.is_between(1800, 2200))
        .then(written(b, pl.coalesce(name_a, a), pl.lit(1)))
        .when(name_a.is_not_null())
        .then(written(year, name_a, b))
        .when(name_b.is_not_null())
        .then(written(year, name_b, a))
        .otherwise(written(year, b, a) if order == DAY_FIRST else written(year, a, b))
        .str.to_datetime("%Y-%m-%d", time_unit="us", strict=False)
    )


def _figure(field: str) -> pl.Expr:
    return pl.col(field).str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)


def _minutes_ahead() -> pl.Expr:
    sign = pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    return sign * (60 * _figure("hours") + _figure("minutes"))


def _clock() -> pl.Expr:
    """The time since midnight in UTC; null for an hour that does not exist."""
    hour, minute, second = map(_figure, ("hour", "minute", "second"))
    afternoon = pl.col("half").str.contains("^[pP]")
    hour = pl.when(hour <= 24).then(pl.coalesce(hour % 12 + 12 * afternoon, hour))
    seconds = 60 * (60 * hour + minute - _minutes_ahead()) + second
    return (1e6 * seconds).round().cast(pl.Int64).cast(pl.Duration("us"))


def both_ways(cells: pl.Series) -> pl.DataFrame:
    """The cells as moments in UTC in each order, and any `offset` in seconds. The rest is null."""
    cell = pl.when(~pl.first().str.contains(_NOT_DATES)).then(pl.first())
    fields = cells.to_frame().select(cell.str.extract_groups(_DATE)).to_series().struct.unnest()
    return fields.lazy().select(**_from_fields()).collect()


@cache
def _from_fields() -> dict[str, pl.Expr]:
    offset = pl.when(pl.coalesce("sign", "utc").is_not_null()).then(60 * _minutes_ahead())
    return {way: _day(way) + _clock() for way in (DAY_FIRST, MONTH_FIRST)} | {"offset": offset}


def as_days_if_whole(moments: pl.Series) -> pl.Series:
    return moments.cast(pl.Date) if (moments.dt.truncate("1d") == moments).all() else moments


def seconds(column: pl.Series) -> pl.Series:
    """A simplified column of dates as seconds since 1970, within the years 1 to 9999."""
    ticks = column.cast(pl.Int64).cast(pl.Float64).to_numpy()
    elapsed = ticks * 86_400 if column.dtype == pl.Date else ticks / 1e6
    return pl.Series(elapsed.clip(-62_135_596_800, 253_402_300_799))
