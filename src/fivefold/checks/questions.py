"""What a user is likely to ask of a table, before they have said."""

import re
from collections.abc import Mapping, Sequence
from itertools import combinations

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
    for log, events in sorted(frames.items(), key=lambda item: -len(item[1])):
        if not any(map(holds_times, events)):
            continue
        for main, rows in sorted(frames.items(), key=lambda item: -len(item[1])):
            shared = (
                name for name in rows.columns if name in events.columns and named_as_key(name)
            )
            if any(
                rows[name].is_unique().all() and events[name].is_duplicated().any()
                for name in shared
            ):
                return main, log
    return None
