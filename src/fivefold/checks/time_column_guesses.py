"""Finds the columns that may say when each row happened, without looking at the target."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.checks.entities import forms_panel, likely_key_columns
from fivefold.tables.column_names import name_as_words
from fivefold.tables.kind_detection import YEAR_RANGE, are_years
from fivefold.tables.table import to_float_array

# Names of dates that are useless to split by: a birth, or something after the row's own time.
_DATE_NAME_NEVER_SPLIT_BY = re.compile(
    r"birth|geburt|geboorte|naissance|nacimiento|nasci|expir|\b(born|dob|bday|due|until|last|next"
    r"|deadline|maturity|death|died|cancel\w*|churn\w*|renewal|retire\w*|built|remod\w*)\b"
)
# Names of dates that usually describe the person or thing, such as a sign-up, and not the row.
ENTITY_DATE_NAME = re.compile(
    r"\b(since|first|join\w*|sign ?(ed ?)?up|regist\w*|hire\w*|member\w*|enrol\w*|found\w*"
    r"|launch\w*|releas\w*|open\w*|account|customer|end|updated?|modified|manufactur\w*)\b"
)
GENERIC_TIME_NAME = re.compile(
    r"(date|day|datetime|time|timestamp|time stamp|month|week|period|ts|ds|dt)"
)
_YEAR_NAME = re.compile(r"\b(year|yr|jahr|anno|année|año)\b|^(time|date)$")
_TIMESTAMP_NAME = re.compile(
    r"\b(date|time|timestamp|ts|epoch|unixtime|month|period|yyyymm\w*|at)$"
)
# Numbers in these ranges are times if the column's name agrees: 202401, 20240131, and seconds or
# milliseconds since 1970.
NUMERIC_TIMESTAMP_RANGES = (190001, 210012), (19000101, 21001231), (3e8, 4e9), (3e11, 4e12)
_MIN_DISTINCT_TIMES = 4
_MIN_TIMES_FOR_CONFIDENCE = 5  # distinct times
_MAX_MISSING_SHARE = 0.02
_MAX_SHARE_AT_ONE_TIME = 0.5  # of the rows
_MIN_SORTEDNESS = 0.6  # the mean sign of row-to-row steps, as in sorted runs of five or more
_MIN_CORRELATION_WITH_OTHER_DATES = 0.9  # two dates this correlated would give much the same split
# a longer span is more like that of birth dates
_MAX_SPAN_SECONDS_FOR_CONFIDENCE = 30 * 365 * 86_400
_MAX_COLUMNS_TRIED = 12
_MAX_CORRELATION_ROWS = 20_000


class TimeColumnGuess(NamedTuple):
    name: str
    is_confident: bool  # whether the evidence is strong enough to split by it unasked


def guess_time_columns(frame: pl.DataFrame, names: Iterable[str]) -> list[TimeColumnGuess]:
    """Returns the possible time columns among `names`, best first.

    Only the first can be confident enough to split by.
    """
    names = list(names)
    timed = [name for name in names if may_be_row_time_column(frame[name])][:_MAX_COLUMNS_TRIED]
    candidates = {
        name: times
        for name in timed
        if _can_split_by_these_times(times := to_float_array(frame[name]))
    }
    row_dates = [name for name in candidates if not ENTITY_DATE_NAME.search(name_as_words(name))]

    def likelihood(name: str) -> tuple[float, ...]:
        """Returns a sort key. Earlier dates win a tie, as an order comes before its delivery."""
        times, bare = candidates[name], bool(GENERIC_TIME_NAME.fullmatch(name_as_words(name)))
        return (
            name in row_dates,
            not are_years(times),
            _is_mostly_sorted(times),
            bare,
            -np.nanmedian(times),
        )

    if not (ranked := sorted(candidates, key=likelihood, reverse=True)):
        return []
    first, times = ranked[0], candidates[ranked[0]]
    if are_years(times):  # a year may be an attribute, as of a car or a wine
        confident = _is_series_time_index(frame, first, names)
    elif _is_mostly_sorted(times) or GENERIC_TIME_NAME.fullmatch(name_as_words(first)):
        confident = True
    else:
        rivals = [candidates[name] for name in row_dates if not are_years(candidates[name])]
        brief = np.nanmax(times) - np.nanmin(times) < _MAX_SPAN_SECONDS_FOR_CONFIDENCE
        confident = brief and all(
            _correlation(times, other) > _MIN_CORRELATION_WITH_OTHER_DATES for other in rivals
        )
    confident = (
        confident
        and first in row_dates
        and len(np.unique(times[~np.isnan(times)])) >= _MIN_TIMES_FOR_CONFIDENCE
    )
    return [TimeColumnGuess(name, bool(confident) and name == first) for name in ranked]


def may_be_row_time_column(column: pl.Series) -> bool:
    """Whether a column holds dates, or numbers named and sized like dates. A date that cannot be
    the row's own time, such as a birth or due date, does not count."""
    name, dtype = name_as_words(column.name), column.dtype
    if not (dtype.is_temporal() or dtype.is_numeric()) or _DATE_NAME_NEVER_SPLIT_BY.search(name):
        return False
    if dtype.is_temporal():
        return True
    spans = [
        *[YEAR_RANGE] * bool(_YEAR_NAME.search(name)),
        *NUMERIC_TIMESTAMP_RANGES * bool(_TIMESTAMP_NAME.search(name)),
    ]
    return any(column.drop_nans().is_between(*span).all() for span in spans)


def _can_split_by_these_times(times: Array) -> bool:
    known = times[np.isfinite(times)]
    if len(known) < (1 - _MAX_MISSING_SHARE) * len(times):
        return False
    counts = np.unique(known, return_counts=True)[1]
    return len(counts) >= _MIN_DISTINCT_TIMES and counts.max() <= _MAX_SHARE_AT_ONE_TIME * len(
        known
    )


def _is_mostly_sorted(times: Array) -> bool:
    signs = np.sign(np.diff(times[~np.isnan(times)]))
    return bool(abs(signs[signs != 0].mean()) >= _MIN_SORTEDNESS)


def _correlation(one: Array, other: Array) -> float:
    known = ~np.isnan(one + other)
    return float(
        np.corrcoef(one[known][:_MAX_CORRELATION_ROWS], other[known][:_MAX_CORRELATION_ROWS])[0, 1]
    )


def _is_series_time_index(frame: pl.DataFrame, time: str, names: list[str]) -> bool:
    """Whether each time occurs once in the table, or once for each value of some key column."""
    if frame[time].n_unique() == len(frame):
        return True
    keys = likely_key_columns(frame, (name for name in names if name != time), min_values=2)
    return any(forms_panel(frame[key], frame[time]) for key in keys)
