"""Recognises time-to-event data: a duration, its event column, and dates that leak the event."""

import re

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.errors import InputError
from fivefold.tables import Table
from fivefold.tables.cells.boolean import BOOLEAN_SPELLINGS
from fivefold.tables.frames import spelt
from fivefold.tables.levels import folded
from fivefold.tables.names import words
from fivefold.tables.target import labels_in

_ENDED = (
    r"churn\w*|events?|dead|deaths?|died|deceased|fail\w*|broken?|cancel\w*|left|lost|exit\w*|"
    r"quit|attrit\w*|resign\w*|terminat\w*|ended|closed|lapsed?|default\w*|relaps\w*|recur\w*|"
    r"(re)?arrest\w*|progress\w*|converted|sold|unsubscribed|inactive|dropout|observed"
)
_GOING = (
    r"still|active|alive|living|censored|stayed|retained|current|ongoing|running|working|surviv\w*"
)
_CENSOR = r"cens|censor|cnsr"  # 1 means the event in some files, censoring in others
_EITHER = rf"{_CENSOR}|subscrib\w*|employ\w*|renew\w*|enrol\w*|member|customer|open|in service"
_STATE = r"\w*status|f?u?stat|outcome|delta"
_UNIT = r"(hour|day|week|month|year|cycle)s?"
_DURATION = (
    r"tenure|\w*survival|surv|lifetime|lifespan|longevity|follow ?up|spell|tte|"
    rf"^(duration|\w{{0,3}}time|{_UNIT})( (in )?{_UNIT})?$|"
    rf"(time|{_UNIT}) (to|until|at|as|with|in|since|active|watched|observed)"
)


def _says(pattern: str, text: str) -> bool:
    return bool(re.search(rf"\b({pattern})\b", words(text)))


def _has_ended(text: str) -> bool | None:
    """Whether a label or column name means that the event has happened; None if it is unclear."""
    ended, going = _says(_ENDED, text), _says(_GOING, text)
    return None if ended == going else ended != _says("not?|non|never", text)


def event_label(name: str, labels: pl.Series) -> int | None:
    """Returns the position of the label that means "the event happened", or None if it is unclear.

    There are one or two `labels`. If they are 1 and 2, the event is 2, as in R.
    """
    typed = [folded(label) for label in spelt(labels)]
    said = [_has_ended(label) for label in typed]
    named = _has_ended(name)
    plain = named is not None or not _says(_EITHER, name)
    if plain and set(typed) <= BOOLEAN_SPELLINGS.keys():
        said = [BOOLEAN_SPELLINGS[label] == (named is not False) for label in typed]
    elif plain and typed in (["1", "2"], ["1.0", "2.0"]) and named is not False:
        said = [False, True]
    if said.count(True) == 1:
        return said.index(True)
    return said.index(None) if len(said) == 2 and set(said) == {False, None} else None


def likely_event(table: Table, target: str) -> str | None:
    """Returns a two-valued column that seems to say whether the target, a duration, has ended."""
    durations = table.frame[target]
    if not (_says(_DURATION, target) and durations.dtype.is_numeric()):
        return None
    if durations.n_unique() <= 3 or (durations < 0).any():
        return None
    for pattern in (f"{_ENDED}|{_CENSOR}|censored", f"{_STATE}|{_GOING}"):
        for name in table.frame.columns:
            own = name != target and name not in table.derived and _says(pattern, name)
            two = own and len(labels := labels_in(table, name)[0]) == 2
            if two and (event_label(name, labels) is not None or _says(_CENSOR, name)):
                return name
    return None


def check_is_start(name: str, times: Array, y: Array) -> None:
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
