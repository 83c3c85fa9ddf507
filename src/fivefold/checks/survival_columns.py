"""Recognises time-to-event data: a duration, its event column, and dates that leak the event."""

import re

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.errors import InputError
from fivefold.tables import Table
from fivefold.tables.cells.boolean import BOOLEAN_BY_ANY_SPELLING
from fivefold.tables.column_names import name_as_words
from fivefold.tables.frames import to_strings
from fivefold.tables.levels import fold_case_and_spaces
from fivefold.tables.target import label_counts

_EVENT_WORDS = (
    r"churn\w*|events?|dead|deaths?|died|deceased|fail\w*|broken?|cancel\w*|left|lost|exit\w*|"
    r"quit|attrit\w*|resign\w*|terminat\w*|ended|closed|lapsed?|default\w*|relaps\w*|recur\w*|"
    r"(re)?arrest\w*|progress\w*|converted|sold|unsubscribed|inactive|dropout|observed"
)
_ONGOING_WORDS = (
    r"still|active|alive|living|censored|stayed|retained|current|ongoing|running|working|surviv\w*"
)
_CENSORING_WORDS = r"cens|censor|cnsr"  # 1 means the event in some files, censoring in others
_AMBIGUOUS_EVENT_WORDS = (
    rf"{_CENSORING_WORDS}|subscrib\w*|employ\w*|renew\w*|enrol\w*|member|customer|open|in service"
)
_STATUS_WORDS = r"\w*status|f?u?stat|outcome|delta"
_TIME_UNIT_WORDS = r"(hour|day|week|month|year|cycle)s?"
_DURATION_WORDS = (
    r"tenure|\w*survival|surv|lifetime|lifespan|longevity|follow ?up|spell|tte|"
    rf"^(duration|\w{{0,3}}time|{_TIME_UNIT_WORDS})( (in )?{_TIME_UNIT_WORDS})?$|"
    rf"(time|{_TIME_UNIT_WORDS}) (to|until|at|as|with|in|since|active|watched|observed)"
)


def _contains_word(pattern: str, text: str) -> bool:
    return bool(re.search(rf"\b({pattern})\b", name_as_words(text)))


def _means_event_happened(text: str) -> bool | None:
    """Whether a label or column name means that the event has happened; None if it is unclear."""
    ended, going = _contains_word(_EVENT_WORDS, text), _contains_word(_ONGOING_WORDS, text)
    return None if ended == going else ended != _contains_word("not?|non|never", text)


def event_label_position(name: str, labels: pl.Series) -> int | None:
    """Returns the position of the label that means "the event happened", or None if it is unclear.

    There are one or two `labels`. If they are 1 and 2, the event is 2, as in R.
    """
    typed = [fold_case_and_spaces(label) for label in to_strings(labels)]
    is_event = [_means_event_happened(label) for label in typed]
    named = _means_event_happened(name)
    unambiguous = named is not None or not _contains_word(_AMBIGUOUS_EVENT_WORDS, name)
    if unambiguous and set(typed) <= BOOLEAN_BY_ANY_SPELLING.keys():
        is_event = [BOOLEAN_BY_ANY_SPELLING[label] == (named is not False) for label in typed]
    elif unambiguous and typed in (["1", "2"], ["1.0", "2.0"]) and named is not False:
        is_event = [False, True]
    if is_event.count(True) == 1:
        return is_event.index(True)
    return is_event.index(None) if len(is_event) == 2 and set(is_event) == {False, None} else None


def likely_event_column(table: Table, target: str) -> str | None:
    """Returns a two-valued column that seems to say whether the target, a duration, has ended."""
    durations = table.frame[target]
    if not (_contains_word(_DURATION_WORDS, target) and durations.dtype.is_numeric()):
        return None
    if durations.n_unique() <= 3 or (durations < 0).any():
        return None
    for pattern in (
        f"{_EVENT_WORDS}|{_CENSORING_WORDS}|censored",
        f"{_STATUS_WORDS}|{_ONGOING_WORDS}",
    ):
        for name in table.frame.columns:
            candidate = (
                name != target
                and name not in table.derived_columns
                and _contains_word(pattern, name)
            )
            two = candidate and len(labels := label_counts(table, name)[0]) == 2
            if two and (
                event_label_position(name, labels) is not None
                or _contains_word(_CENSORING_WORDS, name)
            ):
                return name
    return None


def check_time_is_start_time(name: str, times: Array, y: Array) -> None:
    """Raises if the time column seems to hold when each row ended or was last seen, not its start.

    A split by such a column would separate the events from the censored rows. It is recognised
    because most censored rows are among the latest, yet have long durations; by start time, the
    latest rows would have short ones. y is each duration, negated if the row is censored.
    """
    latest, censored = times >= times.max() - 0.02 * np.ptp(times), y < 0
    if censored.all() or 2 * np.sum(latest & censored) <= censored.sum():
        return
    old = np.quantile(-y[latest & censored], 0.9) >= np.quantile(y[~censored], 0.75)
    if old and 2 * np.mean(~censored[latest]) < np.mean(~censored):
        raise InputError(
            f"{name!r} seems to say when each row ended or was last seen, so it gives the event "
            "away. Drop it. For the time option, name a column of each row's start, or give none."
        )
