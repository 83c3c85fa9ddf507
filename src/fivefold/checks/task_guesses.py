"""Guesses what a user wants from a table: the target, a series to forecast, or an event log."""

import re
from collections.abc import Mapping, Sequence
from itertools import combinations, permutations, product

import polars as pl

from fivefold.checks.entities import is_named_as_key, likely_key_columns
from fivefold.checks.time_column_guesses import may_be_row_time_column
from fivefold.tables.column_names import name_as_words

# Patterns for the names of target columns, from the least likely to the most.
_TARGET_NAME_PATTERNS = (
    r".*\b(price|sales|revenue|value|amount|demand|count|quantity|rating|score|quality|income)",
    r"(sale price|price|sales|value|churn\w*|surviv\w*|default\w*|fraud|spam|species|letter)",
    r"(target|label|class|outcome|y)",
)
_MAX_SERIES_KEY_COLUMNS = 3
_MAX_KEY_CANDIDATES = 6


def likely_target(names: Sequence[str]) -> str:
    """Returns the column whose name is most like a target's, or else the last column."""

    def likelihood(name: str) -> list[bool]:
        return [
            bool(re.fullmatch(pattern, name_as_words(name)))
            for pattern in reversed(_TARGET_NAME_PATTERNS)
        ]

    return max(reversed(names), key=likelihood)


def likely_time_and_series_columns(frame: pl.DataFrame) -> tuple[str, list[str]] | None:
    """Returns a time column and the fewest key columns that, with it, make every row unique.

    Returns None if the table does not look like a set of time series.
    """
    for time in [column.name for column in frame if may_be_row_time_column(column)][:2]:
        others = [name for name in frame.columns if name != time]
        keys = likely_key_columns(frame, others, min_values=2)[:_MAX_KEY_CANDIDATES]
        for count in range(_MAX_SERIES_KEY_COLUMNS + 1):
            for series in combinations(keys, count):
                if (
                    not pl.DataFrame([frame[name] for name in (time, *series)])
                    .is_duplicated()
                    .any()
                ):
                    return time, [name for name in others if name in series]
    return None


def likely_main_and_event_tables(frames: Mapping[str, pl.DataFrame]) -> tuple[str, str] | None:
    """Returns the names of a main table and its event log, if two tables look like such a pair.

    The main table has one row for each key. The log has a time column, and repeats those keys.
    """
    largest = sorted(frames, key=lambda name: -len(frames[name]))
    for log, main in permutations(largest, 2):
        keys = (one for one in frames[main] if is_named_as_key(one.name) and one.is_unique().all())
        pairs = product(keys, frames[log])
        if any(map(may_be_row_time_column, frames[log])) and any(
            _is_foreign_key(*pair) for pair in pairs
        ):
            return main, log
    return None


def _is_foreign_key(key: pl.Series, column: pl.Series) -> bool:
    """Whether the column repeats at least about a tenth of the keys, and holds little else."""
    values = column.drop_nulls().unique()
    if column.dtype != key.dtype or not len(key) / 10 <= len(values) < column.count():
        return False
    return bool(values.is_in(key.implode()).sum() >= 0.9 * len(values))
