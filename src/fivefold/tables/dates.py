"""Parses dates from text: day, month and year in any order, a time of day, and a time zone."""

from datetime import datetime, timedelta
from functools import cache

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.errors import InputError
from fivefold.tables import numbers

DAY_FIRST, MONTH_FIRST, YEAR_FIRST = FIELD_ORDERS = "day first", "month first", "year first"
EXCEL_DATE_FORMAT = "excel"  # the date_format that means Excel's serial day numbers
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTH_NUMBERS = {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES.split(), start=1)
    for length in (3, 4, len(name))
}
TIME_OF_DAY_PATTERN = r"""
    (?<hour>[01]?[0-9]|2[0-4])
    (?:[:.](?<minute>[0-5][0-9]) (?:[:.](?<second>[0-5][0-9](?:[.,][0-9]+)?))?)?
    \ * (?: (?<half>[aApP])\.?\ ?[mM]\.? | Uhr )?
    \ * (?: \(?(?<zone>z|Z|utc|gmt|[A-Z]{1,3}T|UTC|MES?Z|MSK|WIB)\)? )?
    \ ? (?: (?<sign>[-+]) (?<hours>0?[0-9]|1[0-4]) (?::?(?<minutes>[0-5][0-9]))?
            (?:\ *(?:\(.*\)|[A-Z]{3,5}))? )?
    \ * (?: \[?(?<region>[A-Z][a-zA-Z]+/[\w/+-]+)\]? )?"""
_DATE_PATTERN = rf"""(?x)^
    (?i:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]?\ +)?
    (?<a>[0-9]{{4}}|[0-9][0-9]?|[a-zA-Z]{{3,9}}) (?i:st|nd|rd|th)? (?:[-/年]|[.,]?\ +|\.)
    (?<b>[0-9]{{4}}|[0-9][0-9]?|[a-zA-Z]{{3,9}}) (?i:st|nd|rd|th|月)?
    (?: (?:[-/月]|[.,]?\ +|\.) (?<c>[0-9]{{4}}|[0-9][0-9]?) 日?
        (?: (?:[Tt:]|,?\ +(?:at\ )?) {TIME_OF_DAY_PATTERN} )? )?$"""
_DOTTED_NUMBER_NOT_DATE_PATTERN = r"^(?:\d\.\d\d?\.\d\d|\d\d\.\d\.\d\d|\d+\.\d+)$"
_DATE_LAYOUT_REWRITES = [
    (r"^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)", "$1-$2-${3}T$4:$5:$6"),
    (r"^(\w{3} \w{3}) +(\d\d?) (\d\d:\d\d:\d\d)(.*) (\d{4})$", "$1 $2 $5 $3$4"),  # `date`
    (r"^([QMWqmw]\d\d?)[-/ ]*(\d{4})$", "$2$1"),
]
_PERIOD_PATTERN = r"(?i)^\d{4}[-/ ]*[QMW]\d\d?$|^\d{4}-\d\d-\d\d/"
_ISO_DATE_PATTERN = (
    r"^[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]{2}:[0-9]{2}:[0-5][0-9](?:\.[0-9]{1,6})?)?$"
)


def field_order_of_format(date_format: str | None) -> str | None:
    """Returns the order of day, month and year in a strptime pattern, or None if the order is
    unambiguous."""
    date_format = date_format or ""
    day, month = (date_format.replace("%-", "%").find(code) for code in ("%d", "%m"))
    if min(day, month) < 0 or date_format.startswith("%Y"):
        return None
    return YEAR_FIRST if date_format.startswith("%y") else DAY_FIRST if day < month else MONTH_FIRST


def parse_with_format(cells: pl.Series, date_format: str) -> pl.Series:
    """Parses cells with a strptime pattern into UTC datetimes. A cell that does not match becomes
    null."""
    try:
        datetimes = cells.str.to_datetime(
            date_format.replace(".%f", "%.f"), time_unit="us", strict=False
        )
    except pl.exceptions.PolarsError as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"date_format {date_format!r} cannot be used: {reason}") from None
    return datetimes.dt.replace_time_zone(None)


def parse_if_all_iso(cells: pl.Series) -> pl.Series | None:
    """Parses the cells if all are ISO 8601 dates or datetimes without a time zone; otherwise
    returns None."""
    if not cells.str.contains(_ISO_DATE_PATTERN).all():
        return None
    timed = parse_with_format(cells.str.replace("T", " ", literal=True), "%Y-%m-%d %H:%M:%S%.f")
    return timed.fill_null(parse_with_format(cells, "%Y-%m-%d"))


def parse_in_every_field_order(cells: pl.Series) -> pl.DataFrame:
    """Parses each cell as a local datetime under each of the `FIELD_ORDERS`, with a column for each
    order.

    Two-digit years fall in 1969 to 2068. Further columns give whether the year is `short`, the UTC
    `offset` in seconds, the `zone` abbreviation, the IANA `region`, and the first and third fields
    as written, `a` and `c`.
    """
    cells = numbers.normalise_characters(cells).alias("cell")
    for pattern, spelling in _DATE_LAYOUT_REWRITES:
        cells = cells.str.replace(pattern, spelling)
    if cells.str.contains(_PERIOD_PATTERN).any():
        cells = _period_first_days(cells).cast(pl.String).fill_null(cells)
    cell = pl.when(~pl.first().str.contains(_DOTTED_NUMBER_NOT_DATE_PATTERN)).then(pl.first())
    found = (
        cells.to_frame().select(cell.str.extract_groups(_DATE_PATTERN)).to_series().struct.unnest()
    )
    return found.lazy().select("a", "c", "zone", "region", **_datetime_expressions()).collect()


def _period_first_days(cells: pl.Series) -> pl.Series:
    """Returns the first day of periods such as 2024Q1, 2024M03, 2024-W09 or the week
    2024-03-04/2024-03-10."""
    text = cells.str.to_uppercase().str.replace(r"^(\d{4})[-/ ]*([QMW])", "$1 $2") + " 1"
    text = text.str.replace_many({f"Q{j + 1} ": f"M{3 * j + 1} " for j in range(4)})
    days = parse_with_format(text, "%Y M%m %d").fill_null(parse_with_format(text, "%G W%V %u"))
    ends = cells.str.splitn("/", 2).struct.unnest()
    first, last = (parse_with_format(end, "%Y-%m-%d") for end in ends)
    week = ((last - first).dt.total_days() == 6).fill_null(False)
    return first.zip_with(week, days).cast(pl.Date)


def _field_as_float(field: str) -> pl.Expr:
    return pl.col(field).str.replace(",", ".").cast(pl.Float64)


def seconds_since_midnight_expr() -> pl.Expr:
    """Returns an expression for seconds since midnight, from the groups of `TIME_OF_DAY_PATTERN`.

    A time that does not exist gives null.
    """
    hour, afternoon = _field_as_float("hour"), pl.col("half").is_in(["p", "P"])
    plain = pl.when(pl.col("half").is_null()).then(hour)
    hours = plain.when(afternoon | (hour <= 12)).then(hour % 12 + 12 * afternoon)
    total = (
        3600 * hours
        + 60 * _field_as_float("minute").fill_null(0)
        + _field_as_float("second").fill_null(0)
    )
    return pl.when(pl.coalesce("minute", "half").is_not_null() & (total <= 86_400)).then(total)


@cache
def _datetime_expressions() -> dict[str, pl.Expr]:
    a, b, c = (pl.col(field).cast(pl.Int32, strict=False) for field in "abc")
    long_a, long_b, long_c = (pl.col(field).str.contains(r"^\d{4}$") for field in "abc")
    name_a, name_b = (
        pl.col(field).str.to_lowercase().replace_strict(_MONTH_NUMBERS, default=None)
        for field in "ab"
    )

    def year(field: str) -> pl.Expr:
        digits, value = pl.col(field).str.len_bytes(), pl.col(field).cast(pl.Int32, strict=False)
        return pl.when(digits == 4).then(value).when(digits == 2).then((value + 31) % 100 + 1969)

    def joined_date(*parts: pl.Expr) -> pl.Expr:
        return pl.concat_str(parts[0].cast(pl.String).str.zfill(4), *parts[1:], separator="-")

    no_day, day_first = pl.col("c").is_null(), joined_date(year("c"), b, a)
    unambiguous = (
        pl.when(long_a & (~no_day | (a.is_between(1800, 2200) & (pl.col("b").str.len_bytes() > 1))))
        .then(joined_date(a, pl.coalesce(name_b, b), c.fill_null(1)))
        .when(long_b & no_day & b.is_between(1800, 2200))
        .then(joined_date(b, pl.coalesce(name_a, a), pl.lit(1)))
        .when(name_a.is_not_null())
        .then(joined_date(year("c"), name_a, b))
        .when(name_b.is_not_null())
        .then(joined_date(year("c"), name_b, a))
    )
    year_first = pl.when(~long_c).then(joined_date(year("a"), b, c))
    clock = pl.when(pl.col("hour").is_null()).then(0).otherwise(seconds_since_midnight_expr())
    clock = (1e6 * clock).round().cast(pl.Int64).cast(pl.Duration("us"))
    datetimes = {
        order: unambiguous.otherwise(day).str.to_datetime("%Y-%m-%d", time_unit="us", strict=False)
        + clock
        for order, day in zip(
            FIELD_ORDERS, [day_first, joined_date(year("c"), a, b), year_first], strict=True
        )
    }
    minutes = 60 * _field_as_float("hours") + _field_as_float("minutes").fill_null(0)
    offset = 60 * pl.when(pl.col("sign") == "-").then(-minutes).otherwise(minutes)
    return datetimes | {"offset": offset, "short": ~(long_a | long_b | long_c)}


def to_dates_if_all_midnight(datetimes: pl.Series) -> pl.Series:
    """Casts datetimes to dates if all of them are at midnight."""
    return (
        datetimes.cast(pl.Date) if (datetimes.dt.truncate("1d") == datetimes).all() else datetimes
    )


def to_epoch_seconds(column: pl.Series) -> pl.Series:
    """Converts dates or microsecond datetimes to seconds since 1970, clipped to the years 1 to
    9999."""
    ticks = column.cast(pl.Int64).cast(pl.Float64).to_numpy()
    elapsed = ticks * 86_400 if column.dtype == pl.Date else ticks / 1e6
    return pl.Series(elapsed.clip(-62_135_596_800, 253_402_300_799))


def from_epoch_seconds(times: Array) -> pl.Series:
    """Converts seconds since 1970 to datetimes. NaN becomes null."""
    ticks = pl.Series(np.rint(1e6 * times), nan_to_null=True)
    return ticks.cast(pl.Int64).cast(pl.Datetime("us"))


def to_iso_date_or_number(time: float, dated: bool) -> str | float:
    """Formats a time for display: an ISO date if it is in seconds since 1970 (`dated`), or else a
    number."""
    if not dated:
        return int(time) if float(time).is_integer() else float(time)
    moment = datetime(1970, 1, 1) + timedelta(seconds=float(time))
    return moment.isoformat().removesuffix("T00:00:00")
