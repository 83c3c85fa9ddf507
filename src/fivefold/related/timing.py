"""Guesses which column of a related table says when each row happened."""

import re
from collections.abc import Collection

import numpy as np
import polars as pl

from fivefold.checks.event_times import BARE, OF_A_SUBJECT, event_times, holds_times
from fivefold.errors import InputError
from fivefold.related.clocks import Clock
from fivefold.related.loaded import Loaded
from fivefold.tables.names import plain, words
from fivefold.tables.table import floats

_BIRTH = re.compile(r"birth|\b(born|dob|bday|built)\b")
# Names that suggest a column is overwritten as time goes on. The first pattern is for date columns.
UPDATED = re.compile(r"\b(last|latest|recent|updated?|modified|next|until|renewal|renews)\b|expir")
_AHEAD = r"^next \w|\b(days|weeks|months|years|hours|time) (to|until|till|before) (next|churn|end)"
LOOKS_AHEAD = re.compile(_AHEAD)
_AS_OF_TODAY = re.compile(
    rf"{_AHEAD}|^(is )?(last|latest|current|currently|most recent) (?!name|mile)\w|\bsince last\b"
    r"|\b(recency|lifetime|ltv|clv|ytd|to date)\b"
)
MODIFIED = re.compile(r"\b(updated?|modified|as of)\b")
_TIME_NAME = re.compile(r"\b(date|time|timestamp|datetime|ts|at|when)$")
_STEP_NAME = re.compile(r"\b(day|week|month|time|t|step|period|tick|cycle|round)$")
_SAMPLE = 20_000


def named_as_updated(column: pl.Series, name: str) -> bool:
    """Whether a column's name suggests that it is overwritten as time goes on, as `last_order`
    does."""
    return bool((UPDATED if column.dtype.is_temporal() else _AS_OF_TODAY).search(words(name)))


def guessed_clock(
    table: Loaded, keys: Collection[str], single: bool, counter: str | None
) -> Clock | None:
    """Returns the table's most likely time column, or None. `keys` are its linking columns.

    `is_look_up` says that the table has one row for each key. `step_column` is None if times must
    be dates; otherwise times may be plain numbers, and it names the main table's time column.
    """
    frame = table.frame.gather_every(len(table.frame) // _SAMPLE + 1)
    kinds = table.table.layout.kinds
    names = [n for n in frame.columns if n not in keys and kinds.get(n) != "ignored"]
    dates = [n for n in names if frame[n].dtype.is_temporal() and not _BIRTH.search(words(n))]
    dates = [name for name in dates if table.frame[name].count()]
    if single:  # skip dates that describe the subject, or that are updated later
        own = [n for n in dates if not (OF_A_SUBJECT.search(words(n)) or UPDATED.search(words(n)))]
        found = [n for n in own if 2 * frame[n].count() > len(frame)]
    elif dates:
        found = [one.name for one in event_times(frame, dates)] or dates
        varying = [name for name in found if _varies_by_key(frame, name, keys)]
        found = varying or found
    else:
        numbers = [name for name in names if frame[name].dtype.is_numeric()]
        found = [name for name in numbers if holds_times(frame[name])]
        found.sort(key=lambda name: -frame[name].n_unique())
        if counter is not None:
            found += [name for name in numbers if plain(name) == plain(counter)]
            found += [n for n in numbers if BARE.fullmatch(words(n)) or _STEP_NAME.search(words(n))]
    if single and found:
        found.sort(key=lambda name: np.nanmedian(floats(frame[name])))
    return Clock.of(table.frame[found[0]]) if found else None


def given_clock(table: Loaded, name: str) -> Clock:
    column = table.frame[name]
    if not (column.dtype.is_temporal() or column.dtype.is_numeric()):
        raise _unread(table, column)
    return Clock.of(column)


def check_no_unread_time(table: Loaded) -> None:
    """Refuses a text column that looks like a time column but was not parsed as one. Treating its
    events as having no time would leak the future."""
    for column in table.frame:
        named = column.dtype == pl.String and _TIME_NAME.search(words(column.name))
        if named and column.head(_SAMPLE).str.contains(r"\d").any():
            raise _unread(table, column)


def _unread(table: Loaded, column: pl.Series) -> InputError:
    return InputError(
        f"{table.qualified(column.name)} should say when each row happened, but its cells "
        "could not be read as dates or numbers: the first is "
        f"{next(iter(column.drop_nulls()), '')!r:.60}. "
        "Write them as 2025-03-01, or pass date_format."
    )


def _varies_by_key(frame: pl.DataFrame, name: str, keys: Collection[str]) -> bool:
    """Whether a date column varies among the rows of one key. A date that is the same in all of a
    customer's rows describes the customer, not the event."""
    cells = [frame[key].alias("key") for key in keys]
    return any(
        key.n_unique() < pl.DataFrame([key, frame[name].alias("date")]).n_unique() for key in cells
    )
