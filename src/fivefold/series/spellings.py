"""Date formats that only a time column allows: 202409, Jan-23, or a year and a month column."""

import re

import numpy as np
import polars as pl

from fivefold.errors import InputError
from fivefold.tables import dates
from fivefold.tables.frames import spelt
from fivefold.tables.names import listed, words

UNIX = {"seconds": 1, "milliseconds": 10**3, "microseconds": 10**6, "nanoseconds": 10**9}
QUARTER = "quarter"  # strptime has no code for a quarter
_UNIX_SECONDS = 3e8, 4e9  # 1979 to 2096
_PARTS = {
    "%Y": r"y(ea)?r|jahr|ann[ée]e|año|ano",
    QUARTER: r"quarter|qtr|q|quartal",
    "%m": r"month|mon|mo|mnth|monat|mois|mes",
    "%V": r"week|wk|kw|woche|semaine",
    "%d": r"day|dom|tag|jour|d[íi]a",
    "%H": r"hour|hr|stunde|heure|hora|time",
    "%M": r"min(ute)?",
}
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_PERIODS = {
    "years": r"^\d{4}$",
    "quarters": r"(?i)^\d{4}\W*Q\d$|^Q\d\W*\d{4}$",
    "months": rf"^\d{{4}}\W*(?:{_MONTH}|[Mm]\d\d?)$|^{_MONTH}\W*\d{{4}}$|^\d{{4}}-\d\d$",
}
_MONTH_DAYS = 28


def check_one_kind(name: str, cells: pl.Series, distinct: pl.Series) -> None:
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
    found = {kind: distinct.filter(distinct.str.contains(form)) for kind, form in _PERIODS.items()}
    kinds = [f"{kind} (such as {own[0]!r})" for kind, own in found.items() if len(own)]
    if len(kinds) > 1:
        notes = notes_above(
            cells.str.contains("|".join(f"(?:{p})" for p in _PERIODS.values())), cells
        )
        raise InputError(
            f"The time {name!r} mixes {' and '.join(kinds)}. Keep the rows of one kind."
            + (f" {notes}" if notes else "")
        )


def notes_above(is_time: pl.Series, cells: pl.Series) -> str:
    """Returns a message about the rows above the first time if they hold words, or else ""."""
    above = cells[: is_time.fill_null(False).arg_max() or 0].drop_nulls().cast(pl.String)
    if not above.str.contains(r"[^\W\d]{2}").any():
        return ""
    return f"The rows under the header are notes, not times: {listed(above)}. Remove them."


def month_and_year(name: str, distinct: pl.Series) -> str | None:
    """Returns the `date_format` of months as a spreadsheet shows them (Jan-23), or None."""
    for form, pattern in ((rf"^{_MONTH}(\W+)\d\d$", "%B{}%y"), (rf"^\d\d(\W+){_MONTH}$", "%y{}%B")):
        if (between := distinct.str.extract(form).drop_nulls()).len() > len(distinct) / 2:
            numbers = distinct.str.extract(r"(\d\d)").drop_nulls().cast(pl.Int64).unique()
            months = distinct.str.extract(f"({_MONTH})").drop_nulls().n_unique()
            many = len(numbers) >= _MONTH_DAYS or (months <= 2 < len(numbers))
            if many and numbers.is_between(1, 31).all():
                raise InputError(
                    f"In {name!r}, {distinct[0]!r} looks like a day without its year. "
                    "Add the year; or for a month and a year, "
                    f"pass date_format={pattern.format(between[0])!r}."
                )
            return pattern.format(between[0])
    return None


def of_numbers(name: str, numbers: np.ndarray) -> tuple[str, ...]:
    """Returns the date pattern of numbers that encode dates, or () if they only count steps.

    For example, 202412 and 202501 are one month apart, not 89 steps.
    """
    least, most = numbers.min(), numbers.max()
    for unit, ticks in UNIX.items():
        if _UNIX_SECONDS[0] * ticks <= least and most <= _UNIX_SECONDS[1] * ticks:
            return (unit,)
    if least >= 1900_01_01 and most <= 2100_12_31:
        return ("%Y%m%d",) * bool(np.all(np.isin(numbers // 100 % 100, range(1, 13))))
    if not (least >= 1900_00 and most <= 2100_53 and np.all((within := numbers % 100) <= 53)):
        return ()
    if within.max() <= 12 and least // 100 == most // 100 and within.min():
        raise InputError(
            f"The time {name!r} holds numbers such as {least:.0f}, which could be months or weeks. "
            "Pass date_format='%Y%m', or write weeks as 2024-W09."
        )
    counter = least // 100 == most // 100 and not within.min()
    return () if counter else ("%Y%m",) if within.max() <= 12 else ("%G%V",)


def of_parts(columns: list[pl.Series]) -> tuple[str, ...]:
    """Returns each column's strptime pattern, guessed from its name. One may be a whole date."""
    patterns = []
    for column in columns:
        named = (
            p for p, names in _PARTS.items() if re.search(rf"\b({names})s?\b", words(column.name))
        )
        patterns.append("%F" if column.dtype.is_temporal() else next(named, ""))
    if "" in patterns or len(set(patterns)) < len(patterns) or not {"%F", "%Y"} & {*patterns}:
        raise InputError(
            f"Cannot tell what part of a time each of {listed(c.name for c in columns)} is. Give a "
            "year or a date, and name the others quarter, month, week, day, hour or minute."
        )
    return tuple("%G" if p == "%Y" and "%V" in patterns else p for p in patterns)


def parsed(columns: list[pl.Series], patterns: tuple[str, ...]) -> pl.Series:
    """Parses the columns into datetimes. An omitted part, such as the day, is its first value."""
    if patterns[0] in UNIX:
        return dates.from_seconds(
            columns[0].cast(pl.Float64, strict=False).to_numpy() / UNIX[patterns[0]]
        )
    parts = dict(zip(patterns, (spelt(c).str.strip_chars() for c in columns), strict=True))
    if QUARTER in parts:
        quarter = parts.pop(QUARTER).str.extract(r"(\d+)").cast(pl.Int64, strict=False)
        parts.setdefault("%m", (3 * quarter - 2).cast(pl.String))
    if "%m" in parts:
        named = dates.by_format(parts["%m"] + " 1 2000", "%B %d %Y").dt.month()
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
        return dates.by_format(cells + " 0", pattern + " %M")
    return dates.by_format(cells, pattern)


def written(moments: pl.Series, pattern: str) -> pl.Series:
    """Turns datetimes back into one input column of `parse_times`, as integers or dates."""
    if pattern in UNIX:
        return (
            moments.dt.epoch("ms") * max(1, UNIX[pattern] // 1000) // max(1, 1000 // UNIX[pattern])
        )
    if pattern == QUARTER:
        return moments.dt.quarter().cast(pl.Int64)
    return (
        moments.cast(pl.Date) if pattern == "%F" else moments.dt.to_string(pattern).cast(pl.Int64)
    )
