"""Finds the columns that may say when each row happened, without looking at the target."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.checks.entities import completes_grid, likely_keys
from fivefold.tables.names import words
from fivefold.tables.table import floats

# Names of dates that are useless to split by: a birth, or something after the row's own time.
_NEVER = re.compile(
    r"birth|geburt|geboorte|naissance|nacimiento|nasci|expir|\b(born|dob|bday|due|until|last|next"
    r"|deadline|maturity|death|died|cancel\w*|churn\w*|renewal|retire\w*|built|remod\w*)\b"
)
# Names of dates that usually describe the person or thing, such as a sign-up, and not the row.
OF_A_SUBJECT = re.compile(
    r"\b(since|first|join\w*|sign ?(ed ?)?up|regist\w*|hire\w*|member\w*|enrol\w*|found\w*"
    r"|launch\w*|releas\w*|open\w*|account|customer|end|updated?|modified|manufactur\w*)\b"
)
BARE = re.compile(r"(date|day|datetime|time|timestamp|time stamp|month|week|period|ts|ds|dt)")
_YEAR = re.compile(r"\b(year|yr|jahr|anno|année|año)\b|^(time|date)$")
_STAMP = re.compile(r"\b(date|time|timestamp|ts|epoch|unixtime|month|period|yyyymm\w*|at)$")
YEARS = 1700, 2100
# Numbers in these ranges are times if the column's name agrees: 202401, 20240131, and seconds or
# milliseconds since 1970.
STAMPS = (190001, 210012), (19000101, 21001231), (3e8, 4e9), (3e11, 4e12)
_FEWEST_OPEN = 4
_FEWEST_PLAIN = 5  # distinct times
_MOST_BLANK = 0.02
_MOST_AT_ONCE = 0.5  # of the rows
_IN_ORDER = 0.6  # the mean sign of row-to-row steps, as in sorted runs of five or more
_TOGETHER = 0.9  # two dates this correlated would give much the same split
_LIFETIME = 30 * 365 * 86_400  # a longer span is more like that of birth dates
_MOST_TRIED = 12
_SAMPLE = 20_000


class EventTime(NamedTuple):
    name: str
    plain: bool  # whether the evidence is strong enough to split by it unasked


def event_times(frame: pl.DataFrame, names: Iterable[str]) -> list[EventTime]:
    """Returns the possible time columns among `names`, best first.

    Only the first can be confident enough to split by.
    """
    names = list(names)
    timed = [name for name in names if holds_times(frame[name])][:_MOST_TRIED]
    found = {name: times for name in timed if _can_split(times := floats(frame[name]))}
    own = [name for name in found if not OF_A_SUBJECT.search(words(name))]

    def likelihood(name: str) -> tuple[float, ...]:
        """Returns a sort key. Earlier dates win a tie, as an order comes before its delivery."""
        times, bare = found[name], bool(BARE.fullmatch(words(name)))
        return name in own, not _are_years(times), _in_order(times), bare, -np.nanmedian(times)

    if not (ranked := sorted(found, key=likelihood, reverse=True)):
        return []
    first, times = ranked[0], found[ranked[0]]
    if _are_years(times):  # a year may be an attribute, as of a car or a wine
        plain = _indexes_series(frame, first, names)
    elif _in_order(times) or BARE.fullmatch(words(first)):
        plain = True
    else:
        rivals = [found[name] for name in own if not _are_years(found[name])]
        brief = np.nanmax(times) - np.nanmin(times) < _LIFETIME
        plain = brief and all(_correlation(times, other) > _TOGETHER for other in rivals)
    plain = plain and first in own and len(np.unique(times[~np.isnan(times)])) >= _FEWEST_PLAIN
    return [EventTime(name, bool(plain) and name == first) for name in ranked]


def holds_times(column: pl.Series) -> bool:
    name, dtype = words(column.name), column.dtype
    if not (dtype.is_temporal() or dtype.is_numeric()) or _NEVER.search(name):
        return False
    if dtype.is_temporal():
        return True
    spans = [*[YEARS] * bool(_YEAR.search(name)), *STAMPS * bool(_STAMP.search(name))]
    return any(column.drop_nans().is_between(*span).all() for span in spans)


def _can_split(times: Array) -> bool:
    known = times[np.isfinite(times)]
    if len(known) < (1 - _MOST_BLANK) * len(times):
        return False
    counts = np.unique(known, return_counts=True)[1]
    return len(counts) >= _FEWEST_OPEN and counts.max() <= _MOST_AT_ONCE * len(known)


def _are_years(times: Array) -> bool:
    return bool(YEARS[0] <= np.nanmin(times) and np.nanmax(times) <= YEARS[1])


def _in_order(times: Array) -> bool:
    signs = np.sign(np.diff(times[~np.isnan(times)]))
    return bool(abs(signs[signs != 0].mean()) >= _IN_ORDER)


def _correlation(one: Array, other: Array) -> float:
    known = ~np.isnan(one + other)
    return float(np.corrcoef(one[known][:_SAMPLE], other[known][:_SAMPLE])[0, 1])


def _indexes_series(frame: pl.DataFrame, time: str, names: list[str]) -> bool:
    """Whether each time occurs once in the table, or once for each value of some key column."""
    if frame[time].n_unique() == len(frame):
        return True
    keys = likely_keys(frame, (name for name in names if name != time), fewest=2)
    return any(completes_grid(frame[key], frame[time]) for key in keys)
