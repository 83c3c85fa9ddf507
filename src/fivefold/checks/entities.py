"""Finds columns that may identify the person or thing behind each row, without using the target.

Three kinds of evidence count: the column's name; *attributes*, which are other columns that are
constant for each of its values; and a *panel*, in which each value of another column, such as a
visit number, occurs once for each of its values.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.tables.names import named_as_identifier, named_as_quantity, words

_CODE = r" ?(id|no|nr|num|number|code|key|ref|name)?$"
_SUBJECT = re.compile(
    r"^(id|pid|uid)$|(\b(patient|pat|subject|subj|participant|person|individual|respondent|customer"
    r"|cust|client|user|member|account|household|family|employee|student|pupil|child|player|speaker"
    rf"|session|animal|device|machine|vehicle|specimen)){_CODE}"
)
# Places are few, so a model is as likely to be used on the same places as on new ones.
_PLACE = re.compile(
    r"\b(region|state|country|county|province|district|city|town|neighbou?rhood|zip"
    r"|postcode|store|shop|branch|site|station|school|hospital|clinic|cent(er|re)|plant|farm|firm"
    rf"|company|team|location|group){_CODE}"
)
_COUNT = re.compile(r"^(n|num|number|total|count|years|months|days) |\b(per|at|in|to|of|with) ")
_CALENDAR = re.compile(r"(year|yr|quarter|season|month|mnth|week|day|date|hour|hr|time|age)s?\b")
_FEWEST_OPEN = 8
_FEWEST_PLAIN = 15  # distinct values
_FEW_ROWS = 1.2, 30  # on average
_CROWDED = 0.25  # a value in more of the rows stands for "none" or "other"
# A pattern with no exceptions counts only if chance alone would have given this many.
_BEYOND_CHANCE = 8
_NEARLY_ALL = 0.99
_FULL_GRID = 0.3
# A table of users' ratings of items has many items and few columns.
_MANY_ITEMS = 50
_FEW_COLUMNS = 6
_MOST_KEYS = 10
_MOST_COLUMNS = 40
_MOST_ROWS = 4000
_GLANCE = 200


class Entity(NamedTuple):
    """A column that may identify a person or thing. The fields are ordered so the likelier is
    greater."""

    plain: bool  # whether the evidence is strong enough to split by it unasked
    subject: bool  # whether it is named like a patient, customer or device
    grid: bool
    coded: bool  # whether it is named like an identifier or a place
    traits: int
    values: int
    name: str


def named_as_subject(name: str) -> bool:
    """Whether a column's name suggests the person or thing that a row is about, as "patient"."""
    return _says(_SUBJECT, name)


def rows_each(sizes: Array, share: float) -> float:
    """Estimates the mean number of rows per distinct value in a table, from a random sample.

    `sizes` counts each value's rows in the sample, which is `share` of the table. The number of
    values that the sample missed is estimated as by Chao and Lin (2012).
    """
    once, twice = (np.count_nonzero(sizes == size) for size in (1, 2))
    missed = once**2 / (2 * twice + once * share / (1 - share)) if share < 1 and once else 0
    return float(sizes.sum() / share / (len(sizes) + missed))


def likely_keys(
    frame: pl.DataFrame, names: Iterable[str], fewest: int = _FEWEST_OPEN, share: float = 1.0
) -> list[str]:
    """Returns the string or integer columns whose values repeat, with key-like names first."""

    def is_key(column: pl.Series) -> bool:
        first = column.head(_GLANCE).alias("").drop_nulls()
        if not (first.dtype == pl.String or (first.dtype.is_numeric() and (first % 1 == 0).all())):
            return False
        if not named_as_key(column.name) and (
            named_as_quantity(column.name) or _CALENDAR.search(words(column.name))
        ):
            return False
        sizes = column.alias("").drop_nulls().unique_counts().to_numpy()
        repeats = len(sizes) >= fewest and rows_each(sizes, share) >= _FEW_ROWS[0]
        crowded = max(_CROWDED, 1.5 / fewest) * len(column)
        return bool(repeats and sizes.max() <= crowded and 2 * sizes.sum() > len(column))

    ranked = sorted(
        names, key=lambda name: (not named_as_key(name), frame[name].dtype != pl.String)
    )
    return [name for name in ranked[:_MOST_COLUMNS] if is_key(frame[name])][:_MOST_KEYS]


def entities(frame: pl.DataFrame, names: Iterable[str], share: float = 1.0) -> list[Entity]:
    """Returns the columns among `names` that may identify a person or thing, likeliest first.

    `frame` is a random sample, and `share` is its fraction of the whole table.
    """
    names = list(names)
    keys = likely_keys(frame, names, share=share)
    found = (_entity(frame, key, names, keys, share) for key in keys)
    return sorted(filter(None, found), reverse=True)


def completes_grid(key: pl.Series, index: pl.Series) -> bool:
    """Whether the rows form a panel: each key has many of the index values, and none twice."""
    fills = _fills_grid(key.n_unique(), index.n_unique(), len(key))
    return fills and _pairs(key, index) >= _NEARLY_ALL * len(key)


def _fills_grid(keys: int, indices: int, rows: int, seen: float = 1.0) -> bool:
    """Whether the row count suits a keys × indices grid whose pairs would not be unique by chance.

    `sampled_share` is the fraction of those keys' rows that the sample holds.
    """
    repeats = rows * (rows / keys - 1) / 2 / indices
    filled = rows / (keys * indices)
    return _FULL_GRID * seen <= filled <= 1 / _NEARLY_ALL and repeats >= _BEYOND_CHANCE


def named_as_key(name: str) -> bool:
    return named_as_subject(name) or named_as_identifier(name) or _says(_PLACE, name)


def _says(pattern: re.Pattern[str], name: str) -> bool:
    """Whether a name matches the pattern and is not a count, such as "years at company"."""
    return bool(pattern.search(words(name))) and not _COUNT.search(words(name))


def _pairs(one: pl.Series, other: pl.Series) -> int:
    return pl.DataFrame({"one": one, "other": other}).n_unique()


def _entity(
    frame: pl.DataFrame, name: str, names: list[str], keys: list[str], share: float
) -> Entity | None:
    """Gathers the evidence that a column identifies an entity; None if there is too little."""
    whole = frame[name].alias("")
    distinct = whole.drop_nulls().unique(maintain_order=True)
    values, rows = len(distinct), whole.count()
    sizes = whole.drop_nulls().unique_counts().to_numpy()
    each = rows_each(sizes, share)
    if share < 1 and (repeated := sizes > 1).sum() > 1:  # a single row shows no pattern
        distinct, rows = distinct.filter(repeated), int(sizes[repeated].sum())
    kept = distinct.head(max(2, len(distinct) * _MOST_ROWS // rows))
    chosen = whole.is_in(kept.implode()).fill_null(False).arg_true()
    key, some = whole.gather(chosen), [other for other in names[:_MOST_COLUMNS] if other != name]
    part = pl.DataFrame({str(j): frame[other] for j, other in enumerate(some)} | {"key": whole})
    part = part[chosen].sort("key")
    ordered = part.drop_in_place("key")
    changes = pl.all().ne_missing(pl.all().shift()) & (ordered == ordered.shift())
    constant = [c for c in part.select(changes.any()) if not c.item()] if some else []
    traits = sum(_is_trait(ordered, part[column.name]) for column in constant)
    counts = {c.name: c.item() for c in part.select(pl.all().n_unique())}
    seen = min(1.0, len(key) / len(kept) / each) if share < 1 else 1.0
    few = (part[j] for j, count in counts.items() if _fills_grid(len(kept), count, len(key), seen))
    grid = any(_pairs(ordered, index) >= _NEARLY_ALL * len(key) for index in few)
    in_runs = bool(key.rle_id()[-1] < len(kept))
    subject, place = named_as_subject(name), _says(_PLACE, name)
    coded, worded = place or named_as_identifier(name), whole.dtype == pl.String
    if not (subject or coded or ((grid or in_runs) and (worded or traits)) or worded * traits > 1):
        return None
    # If the table holds little but users and items, a model can only learn about those same ones.
    crossed = len(names) <= _FEW_COLUMNS and any(
        other in keys
        and (named_as_key(other) or frame[other].dtype == pl.String)
        and counts[str(j)] >= _MANY_ITEMS
        and _pairs(ordered, part[str(j)]) > 1.2 * max(len(kept), counts[str(j)])
        for j, other in enumerate(some)
    )
    small = values >= _FEWEST_PLAIN and each <= _FEW_ROWS[1]
    shown = subject or (traits > 0 and (grid or (coded and in_runs)))
    return Entity(
        small and shown and not (place or crossed), subject, grid, coded, traits, values, name
    )


def _is_trait(key: pl.Series, column: pl.Series) -> bool:
    """Whether a column that is constant within each key is a real attribute of the key.

    It is not if chance could explain the constancy, or if the column is just another code for the
    key.
    """
    shares, keys = column.alias("").unique_counts().to_numpy() / len(column), key.n_unique()
    if (len(key) - keys) * (1 - shares @ shares) < _BEYOND_CHANCE:
        return False
    measured = column.dtype.is_float() and bool(np.any(column.to_numpy() % 1 > 0))
    return measured or len(shares) < keys
