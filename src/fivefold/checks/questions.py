"""What a user is likely to ask of a table, before they have said."""

import re
from collections.abc import Mapping, Sequence
from itertools import combinations, permutations, product

import polars as pl

from fivefold.checks.entities import likely_keys, named_as_key
from fivefold.checks.event_times import holds_times
from fivefold.tables.names import words

# Names of what is predicted, from the least likely.
_ANSWERS = (
    r".*\b(price|sales|revenue|value|amount|demand|count|quantity|rating|score|quality|income)",
    r"(sale price|price|sales|value|churn\w*|surviv\w*|default\w*|fraud|spam|species|letter)",
    r"(target|label|class|outcome|y)",
)
_MOST_SERIES_COLUMNS, _MOST_TRIED = 3, 6


def likely_target(names: Sequence[str]) -> str:
    """By its name; or else the last."""

    def likelihood(name: str) -> list[bool]:
        return [bool(re.fullmatch(pattern, words(name))) for pattern in reversed(_ANSWERS)]

    return max(reversed(names), key=likelihood)


def likely_series(frame: pl.DataFrame) -> tuple[str, list[str]] | None:
    """A column of times, with the fewest that tell apart the rows of one time; if there are any."""
    for time in [column.name for column in frame if holds_times(column)][:2]:
        others = [name for name in frame.columns if name != time]
        keys = likely_keys(frame, others, fewest=2)[:_MOST_TRIED]
        for count in range(_MOST_SERIES_COLUMNS + 1):
            for series in combinations(keys, count):
                if (
                    not pl.DataFrame([frame[name] for name in (time, *series)])
                    .is_duplicated()
                    .any()
                ):
                    return time, [name for name in others if name in series]
    return None


def likely_log(frames: Mapping[str, pl.DataFrame]) -> tuple[str, str] | None:
    """A table with a row for each key, and one with times in which that key repeats."""
    largest = sorted(frames, key=lambda name: -len(frames[name]))
    for log, main in permutations(largest, 2):
        keys = (one for one in frames[main] if named_as_key(one.name) and one.is_unique().all())
        pairs = product(keys, frames[log])
        if any(map(holds_times, frames[log])) and any(_refers(*pair) for pair in pairs):
            return main, log
    return None


def _refers(key: pl.Series, column: pl.Series) -> bool:
    """Whether the column repeats a good many of the keys, and holds little else."""
    values = column.drop_nulls().unique()
    if column.dtype != key.dtype or not len(key) / 10 <= len(values) < column.count():
        return False
    return bool(values.is_in(key.implode()).sum() >= 0.9 * len(values))
