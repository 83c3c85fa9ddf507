"""Telling a duration, and a column that says whether it has ended, by their names and labels."""

import re

import polars as pl

from fivefold.tables import Table
from fivefold.tables.cells.boolean import YES_NO
from fivefold.tables.frames import spelt
from fivefold.tables.levels import folded
from fivefold.tables.names import words
from fivefold.tables.target import labels_in

_ENDED = (
    r"churn\w*|events?|dead|deaths?|died|deceased|fail\w*|broken?|cancel\w*|left|lost|exit\w*|"
    r"quit|attrit\w*|resign\w*|terminat\w*|ended|closed|lapsed?|default\w*|relaps\w*|recur\w*|"
    r"(re)?arrest\w*|progress\w*|converted|sold|unsubscribed|inactive|dropout|observed"
)
_GOING = r"active|alive|living|censored|stayed|retained|current|ongoing|running|working|surviv\w*"
_EITHER = r"cens|censor|cnsr"  # 1 is the event in some trials' files, and censoring in others'
_STATE = r"\w*status|f?u?stat|outcome|delta"
_DURATION = (
    r"tenure|duration|\w*time|\w*survival|surv|life\w*|longevity|follow ?up|spell|tte|"
    r"(hour|day|week|month|year|cycle)s?"
)
_FLAGS = YES_NO | {"1": True, "1.0": True, "0": False, "0.0": False}


def _says(pattern: str, text: str) -> bool:
    return bool(re.search(rf"\b({pattern})\b", words(text)))


def _has_ended(text: str) -> bool | None:
    """What a label, or the name of a flag, says; None if it does not."""
    ended, going = _says(_ENDED, text), _says(_GOING, text)
    return None if ended == going else ended != _says("not?|non|never", text)


def event_label(name: str, labels: pl.Series) -> int | None:
    """The position of the one of one or two labels that says the event has happened, if that is
    plain. Of 1 and 2 it is 2, as in R."""
    typed = [folded(label) for label in spelt(labels)]
    said = [_has_ended(label) for label in typed]
    if set(typed) <= _FLAGS.keys() and not _says(_EITHER, name):
        said = [_FLAGS[label] == (_has_ended(name) is not False) for label in typed]
    elif typed in (["1", "2"], ["1.0", "2.0"]) and _has_ended(name) is not False:
        said = [False, True]
    if said.count(True) == 1:
        return said.index(True)
    return said.index(None) if len(said) == 2 and set(said) == {False, None} else None


def likely_event(table: Table, target: str) -> str | None:
    """A column of two labels that seems to say whether the target, a duration, has ended."""
    durations = table.frame[target]
    if not (_says(_DURATION, target) and durations.dtype.is_numeric()):
        return None
    if durations.n_unique() <= 3 or (durations < 0).any():
        return None
    for pattern in (f"{_ENDED}|{_EITHER}|censored", f"{_STATE}|{_GOING}"):
        for name in table.frame.columns:
            own = name != target and name not in table.derived and _says(pattern, name)
            two = own and len(labels := labels_in(table, name)[0]) == 2
            if two and (event_label(name, labels) is not None or _says(_EITHER, name)):
                return name
    return None
