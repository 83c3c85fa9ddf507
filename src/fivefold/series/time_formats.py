"""Date formats that only a time column allows: 202409, Jan-23, or a year and a month column."""

import re

import numpy as np
import polars as pl

from fivefold.errors import InputError
from fivefold.tables import dates
from fivefold.tables.column_names import name_as_words, quoted_list
from fivefold.tables.frames import to_strings

UNIX_UNITS_PER_SECOND = {
    "seconds": 1,
    "milliseconds": 10**3,
    "microseconds": 10**6,
    "nanoseconds": 10**9,
}
QUARTER_FORMAT_CODE = "quarter"  # strptime has no code for a quarter
_PLAUSIBLE_UNIX_SECONDS_RANGE = 3e8, 4e9  # 1979 to 2096
_COLUMN_NAME_REGEX_BY_FORMAT = {
    "%Y": r"y(ea)?r|jahr|ann[ée]e|año|ano",
    QUARTER_FORMAT_CODE: r"quarter|qtr|q|quartal",
    "%m": r"month|mon|mo|mnth|monat|mois|mes",
    "%V": r"week|wk|kw|woche|semaine",
    "%d": r"day|dom|tag|jour|d[íi]a",
    "%H": r"hour|hr|stunde|heure|hora|time",
    "%M": r"min(ute)?",
}
_MONTH_NAME_REGEX = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_PERIOD_REGEXES = {
    "years": r"^\d{4}$",
    "quarters": r"(?i)^\d{4}\W*Q\d$|^Q\d\W*\d{4}$",
    "months": rf"^\d{{4}}\W*(?:{_MONTH_NAME_REGEX}|[Mm]\d\d?)$"
    rf"|^{_MONTH_NAME_REGEX}\W*\d{{4}}$|^\d{{4}}-\d\d$",
}
_MIN_DAYS_IN_MONTH = 28


def check_single_period_kind(name: str, cells: pl.Series, distinct: pl.Series) -> None:
    """Refuses a time column that mixes years, quarters and months, or has years such as 2009/10.

    Statistical offices publish tables with notes under the header, followed by all three kinds of
    period.
    """
    years = distinct.str.extract_groups(r"^\d\d(\d\d)[-/](\d\d)$").struct.unnest().cast(pl.Int64)
    if len(distinct) > 2 and ((years[:, 0] + 1) % 100 == years[:, 1]).fill_null(False).all():
        raise InputError(
            f"The time {name!r} holds years that span two, such as {distinct[0]!r}. "
            "Keep only the first year of each pair."
        )
    by_kind = {
        kind: distinct.filter(distinct.str.contains(form)) for kind, form in _PERIOD_REGEXES.items()
    }
    kinds = [
        f"{kind} (such as {cells_of_kind[0]!r})"
        for kind, cells_of_kind in by_kind.items()
        if len(cells_of_kind)
    ]
    if len(kinds) > 1:
        notes = notes_under_header_message(
            cells.str.contains("|".join(f"(?:{p})" for p in _PERIOD_REGEXES.values())), cells
        )
        raise InputError(
            f"The time {name!r} mixes {' and '.join(kinds)}. Keep the rows of one kind."
            + (f" {notes}" if notes else "")
        )


def notes_under_header_message(is_time: pl.Series, cells: pl.Series) -> str:
    """Returns a message about the rows above the first time if they hold words, or else ""."""
    above = cells[: is_time.fill_null(False).arg_max() or 0].drop_nulls().cast(pl.String)
    if not above.str.contains(r"[^\W\d]{2}").any():
        return ""
    return f"The rows under the header are notes, not times: {quoted_list(above)}. Remove them."


def detect_month_year_format(name: str, distinct: pl.Series) -> str | None:
    """Returns the `date_format` of months as a spreadsheet shows them (Jan-23), or None."""
    for form, pattern in (
        (rf"^{_MONTH_NAME_REGEX}(\W+)\d\d$", "%B{}%y"),
        (rf"^\d\d(\W+){_MONTH_NAME_REGEX}$", "%y{}%B"),
    ):
        if (between := distinct.str.extract(form).drop_nulls()).len() > len(distinct) / 2:
            numbers = distinct.str.extract(r"(\d\d)").drop_nulls().cast(pl.Int64).unique()
            months = distinct.str.extract(f"({_MONTH_NAME_REGEX})").drop_nulls().n_unique()
            many = len(numbers) >= _MIN_DAYS_IN_MONTH or (months <= 2 < len(numbers))
            if many and numbers.is_between(1, 31).all():
                raise InputError(
                    f"In {name!r}, {distinct[0]!r} looks like a day without its year. "
                    "Add the year; or for a month and a year, "
                    f"pass date_format={pattern.format(between[0])!r}."
                )
            return pattern.format(between[0])
    return None


def detect_numeric_date_format(name: str, numbers: np.ndarray) -> tuple[str, ...]:
    """Returns the date pattern of numbers that encode dates, or () if they only count steps.

    For example, 202412 and 202501 are one month apart, not 89 steps.
    """
    smallest, largest = numbers.min(), numbers.max()
    for unit, ticks in UNIX_UNITS_PER_SECOND.items():
        if (
            _PLAUSIBLE_UNIX_SECONDS_RANGE[0] * ticks <= smallest
            and largest <= _PLAUSIBLE_UNIX_SECONDS_RANGE[1] * ticks
        ):
            return (unit,)
    if smallest >= 1900_01_01 and largest <= 2100_12_31:
        return ("%Y%m%d",) * bool(np.all(np.isin(numbers // 100 % 100, range(1, 13))))
    if not (smallest >= 1900_00 and largest <= 2100_53 and np.all((within := numbers % 100) <= 53)):
        return ()
    if within.max() <= 12 and smallest // 100 == largest // 100 and within.min():
        raise InputError(
            f"The time {name!r} holds numbers such as {smallest:.0f}, which could be months or "
            "weeks. Pass date_format='%Y%m', or write weeks as 2024-W09."
        )
    counter = smallest // 100 == largest // 100 and not within.min()
    return () if counter else ("%Y%m",) if within.max() <= 12 else ("%G%V",)


def guess_date_part_formats(columns: list[pl.Series]) -> tuple[str, ...]:
    """Returns each column's strptime pattern, guessed from its name. One may be a whole date."""
    patterns = []
    for column in columns:
        named = (
            p
            for p, names in _COLUMN_NAME_REGEX_BY_FORMAT.items()
            if re.search(rf"\b({names})s?\b", name_as_words(column.name))
        )
        patterns.append("%F" if column.dtype.is_temporal() else next(named, ""))
    if "" in patterns or len(set(patterns)) < len(patterns) or not {"%F", "%Y"} & {*patterns}:
        raise InputError(
            f"Cannot tell what part of a time each of {quoted_list(c.name for c in columns)} is. "
            "Give a year or a date, and name the others quarter, month, week, day, hour or minute."
        )
    return tuple("%G" if p == "%Y" and "%V" in patterns else p for p in patterns)


def parse_columns_to_datetimes(columns: list[pl.Series], patterns: tuple[str, ...]) -> pl.Series:
    """Parses the columns into datetimes. An omitted part, such as the day, is its first value."""
    if patterns[0] in UNIX_UNITS_PER_SECOND:
        return dates.from_epoch_seconds(
            columns[0].cast(pl.Float64, strict=False).to_numpy()
            / UNIX_UNITS_PER_SECOND[patterns[0]]
        )
    parts = dict(zip(patterns, (to_strings(c).str.strip_chars() for c in columns), strict=True))
    if QUARTER_FORMAT_CODE in parts:
        quarter = parts.pop(QUARTER_FORMAT_CODE).str.extract(r"(\d+)").cast(pl.Int64, strict=False)
        parts.setdefault("%m", (3 * quarter - 2).cast(pl.String))
    if "%m" in parts:
        named = dates.parse_with_format(parts["%m"] + " 1 2000", "%B %d %Y").dt.month()
        parts["%m"] = named.cast(pl.String).fill_null(parts["%m"])
    given = "".join(parts).replace("%F", "%Y%m%d")
    rest = ["%u"] if "%V" in given else ["%m", "%d"]
    rest = [code for code in rest if code not in given]
    cells = pl.select(
        pl.concat_str(*parts.values(), *[pl.lit("1")] * len(rest), separator=" ")
    ).to_series()
    clock = [code for code in ("%H", "%M") if code in parts]
    pattern = " ".join([*parts, *rest])
    if clock == ["%H"]:
        return dates.parse_with_format(cells + " 0", pattern + " %M")
    return dates.parse_with_format(cells, pattern)


def extract_time_part(moments: pl.Series, pattern: str) -> pl.Series:
    """Turns datetimes back into one of the columns they were parsed from, as integers or dates."""
    if pattern in UNIX_UNITS_PER_SECOND:
        return (
            moments.dt.epoch("ms")
            * max(1, UNIX_UNITS_PER_SECOND[pattern] // 1000)
            // max(1, 1000 // UNIX_UNITS_PER_SECOND[pattern])
        )
    if pattern == QUARTER_FORMAT_CODE:
        return moments.dt.quarter().cast(pl.Int64)
    return (
        moments.cast(pl.Date) if pattern == "%F" else moments.dt.to_string(pattern).cast(pl.Int64)
    )
