"""Guesses which column of a related table says when each row happened."""

import re
from collections.abc import Collection

import numpy as np
import polars as pl

from fivefold.checks.time_column_guesses import (
    ENTITY_DATE_NAME,
    GENERIC_TIME_NAME,
    guess_time_columns,
    may_be_row_time_column,
)
from fivefold.errors import InputError
from fivefold.related.loaded_table import LoadedTable
from fivefold.related.time_columns import TimeColumn
from fivefold.tables.column_names import name_as_words, normalise_name
from fivefold.tables.table import to_float_array

_BIRTH_DATE_NAME_PATTERN = re.compile(r"birth|\b(born|dob|bday|built)\b")
# Names that suggest a column is overwritten as time goes on. The first pattern is for date columns.
OVERWRITTEN_DATE_NAME_PATTERN = re.compile(
    r"\b(last|latest|recent|updated?|modified|next|until|renewal|renews)\b|expir"
)
_FORWARD_LOOKING_NAME_REGEX = (
    r"^next \w|\b(days|weeks|months|years|hours|time) (to|until|till|before) (next|churn|end)"
)
FORWARD_LOOKING_NAME_PATTERN = re.compile(_FORWARD_LOOKING_NAME_REGEX)
_OVERWRITTEN_VALUE_NAME_PATTERN = re.compile(
    rf"{_FORWARD_LOOKING_NAME_REGEX}"
    r"|^(is )?(last|latest|current|currently|most recent) (?!name|mile)\w|\bsince last\b"
    r"|\b(recency|lifetime|ltv|clv|ytd|to date)\b"
)
MODIFIED_DATE_NAME_PATTERN = re.compile(r"\b(updated?|modified|as of)\b")
_UNPARSED_TIME_NAME_PATTERN = re.compile(r"\b(date|time|timestamp|datetime|ts|at|when)$")
_TIME_STEP_NAME_PATTERN = re.compile(r"\b(day|week|month|time|t|step|period|tick|cycle|round)$")
_MAX_SAMPLE_ROWS = 20_000


def is_named_as_overwritten(column: pl.Series, name: str) -> bool:
    """Whether a column's name suggests that it is overwritten as time goes on, as `last_order`
    does."""
    return bool(
        (
            OVERWRITTEN_DATE_NAME_PATTERN
            if column.dtype.is_temporal()
            else _OVERWRITTEN_VALUE_NAME_PATTERN
        ).search(name_as_words(name))
    )


def guess_time_column(
    table: LoadedTable, keys: Collection[str], is_look_up: bool, step_column: str | None
) -> TimeColumn | None:
    """Returns the table's most likely time column, or None. `keys` are its linking columns.

    `is_look_up` says that the table has one row for each key. `step_column` is None if times must
    be dates; otherwise times may be plain numbers, and it names the main table's time column.
    """
    frame = table.frame.gather_every(len(table.frame) // _MAX_SAMPLE_ROWS + 1)
    kinds = table.parsed_table.layout.kinds
    names = [n for n in frame.columns if n not in keys and kinds.get(n) != "ignored"]
    dates = [
        n
        for n in names
        if frame[n].dtype.is_temporal() and not _BIRTH_DATE_NAME_PATTERN.search(name_as_words(n))
    ]
    dates = [name for name in dates if table.frame[name].count()]
    if is_look_up:  # skip dates that describe the subject, or that are updated later
        event_dates = [
            n
            for n in dates
            if not (
                ENTITY_DATE_NAME.search(name_as_words(n))
                or OVERWRITTEN_DATE_NAME_PATTERN.search(name_as_words(n))
            )
        ]
        candidates = [n for n in event_dates if 2 * frame[n].count() > len(frame)]
    elif dates:
        candidates = [one.name for one in guess_time_columns(frame, dates)] or dates
        varying = [name for name in candidates if _varies_within_key(frame, name, keys)]
        candidates = varying or candidates
    else:
        numbers = [name for name in names if frame[name].dtype.is_numeric()]
        candidates = [name for name in numbers if may_be_row_time_column(frame[name])]
        candidates.sort(key=lambda name: -frame[name].n_unique())
        if step_column is not None:
            candidates += [
                name for name in numbers if normalise_name(name) == normalise_name(step_column)
            ]
            candidates += [
                n
                for n in numbers
                if GENERIC_TIME_NAME.fullmatch(name_as_words(n))
                or _TIME_STEP_NAME_PATTERN.search(name_as_words(n))
            ]
    if is_look_up and candidates:
        candidates.sort(key=lambda name: np.nanmedian(to_float_array(frame[name])))
    return TimeColumn.from_column(table.frame[candidates[0]]) if candidates else None


def checked_time_column(table: LoadedTable, name: str) -> TimeColumn:
    column = table.frame[name]
    if not (column.dtype.is_temporal() or column.dtype.is_numeric()):
        raise _unparsed_time_error(table, column)
    return TimeColumn.from_column(column)


def check_no_unparsed_time(table: LoadedTable) -> None:
    """Refuses a text column that looks like a time column but was not parsed as one. Treating its
    events as having no time would leak the future."""
    for column in table.frame:
        named = column.dtype == pl.String and _UNPARSED_TIME_NAME_PATTERN.search(
            name_as_words(column.name)
        )
        if named and column.head(_MAX_SAMPLE_ROWS).str.contains(r"\d").any():
            raise _unparsed_time_error(table, column)


def _unparsed_time_error(table: LoadedTable, column: pl.Series) -> InputError:
    return InputError(
        f"{table.qualified_name(column.name)} should say when each row happened, but its cells "
        "could not be read as dates or numbers: the first is "
        f"{next(iter(column.drop_nulls()), '')!r:.60}. "
        "Write them as 2025-03-01, or pass date_format."
    )


def _varies_within_key(frame: pl.DataFrame, name: str, keys: Collection[str]) -> bool:
    """Whether a date column varies among the rows of one key. A date that is the same in all of a
    customer's rows describes the customer, not the event."""
    cells = [frame[key].alias("key") for key in keys]
    return any(
        key.n_unique() < pl.DataFrame([key, frame[name].alias("date")]).n_unique() for key in cells
    )
