"""Which columns may name the person or thing that each row is of. The target is never looked at.

Three signs count: the column's name; other columns that are constant within it, its *traits*; and
another column, such as a visit's number, that comes once for each of its values, in a *grid*.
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
_PLACE = re.compile(  # few enough that a model is as often for the same ones as for new ones
    r"\b(region|state|country|county|province|district|city|town|neighbou?rhood|zip"
    r"|postcode|store|shop|branch|site|station|school|hospital|clinic|cent(er|re)|plant|farm|firm"
    rf"|company|team|location|group){_CODE}"
)
_COUNT = re.compile(r"^(n|num|number|total|count|years|months|days) |\b(per|at|in|to|of|with) ")
_CALENDAR = re.compile(r"(year|yr|quarter|season|month|mnth|week|day|date|hour|hr|time|age)s?\b")
_FEWEST_OPEN, _FEWEST_PLAIN = 8, 15  # values
_FEW_ROWS = 1.2, 30  # that a value has on average
_CROWDED = 0.25  # of the rows: a value with more stands for "none" or "other"
_BEYOND_CHANCE = 8  # breaches of a pattern that chance would give, where there are none
_NEARLY_ALL, _FULL_GRID = 0.99, 0.3
_MANY_ITEMS, _FEW_COLUMNS = 50, 6  # as in a table of ratings
_MOST_KEYS, _MOST_COLUMNS, _MOST_ROWS, _GLANCE = 10, 40, 4000, 200  # that are looked at


class Entity(NamedTuple):
    """Sorts by how likely it is."""

    plain: bool
    subject: bool  # by its name
    grid: bool
    coded: bool  # named as an identifier or a place
    traits: int
    values: int
    name: str


def named_as_subject(name: str) -> bool:
    """Whether it seems to say whose row this is."""
    return _says(_SUBJECT, name)


def rows_each(sizes: Array, share: float) -> float:
    """The mean rows of a value, in a table of which this random `share` has values of such sizes.

    The values that it missed are counted by the estimate of Chao and Lin (2012).
    """
    once, twice = (np.count_nonzero(sizes == size) for size in (1, 2))
    missed = once**2 / (2 * twice + once * share / (1 - share)) if share < 1 and once else 0
    return float(sizes.sum() / share / (len(sizes) + missed))


def likely_keys(
    frame: pl.DataFrame, names: Iterable[str], fewest: int = _FEWEST_OPEN, share: float = 1.0
) -> list[str]:
    """Columns of words or whole numbers whose values repeat; those named as keys first."""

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
    """Of these columns, the likeliest first. The frame is that random `share` of a table."""
    names = list(names)
    keys = likely_keys(frame, names, share=share)
    found = (_entity(frame, key, names, keys, share) for key in keys)
    return sorted(filter(None, found), reverse=True)


def completes_grid(key: pl.Series, index: pl.Series) -> bool:
    """Whether each key has each index at most once, and has a fair share of them."""
    fills = _fills_grid(key.n_unique(), index.n_unique(), len(key))
    return fills and _pairs(key, index) >= _NEARLY_ALL * len(key)


def _fills_grid(keys: int, indices: int, rows: int, seen: float = 1.0) -> bool:
    """Whether so many rows could, and would not by chance. They are the share `seen` of all."""
    repeats = rows * (rows / keys - 1) / 2 / indices
    filled = rows / (keys * indices)
    return _FULL_GRID * seen <= filled <= 1 / _NEARLY_ALL and repeats >= _BEYOND_CHANCE


def named_as_key(name: str) -> bool:
    return named_as_subject(name) or named_as_identifier(name) or _says(_PLACE, name)


def _says(pattern: re.Pattern[str], name: str) -> bool:
    """Years at a company name no company."""
    return bool(pattern.search(words(name))) and not _COUNT.search(words(name))


def _pairs(one: pl.Series, other: pl.Series) -> int:
    return pl.DataFrame({"one": one, "other": other}).n_unique()


def _entity(
    frame: pl.DataFrame, name: str, names: list[str], keys: list[str], share: float
) -> Entity | None:
    whole = frame[name].alias("")
    distinct = whole.drop_nulls().unique(maintain_order=True)
    values, rows = len(distinct), whole.count()
    sizes = whole.drop_nulls().unique_counts().to_numpy()
    each = rows_each(sizes, share)
    if share < 1 and (repeated := sizes > 1).sum() > 1:  # a lone row shows no pattern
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
    seen = min(1.0, len(key) / len(kept) / each) if share < 1 else 1.0  # of those values' rows
    few = (part[j] for j, count in counts.items() if _fills_grid(len(kept), count, len(key), seen))
    grid = any(_pairs(ordered, index) >= _NEARLY_ALL * len(key) for index in few)
    in_runs = bool(key.rle_id()[-1] < len(kept))
    subject, place = named_as_subject(name), _says(_PLACE, name)
    coded, worded = place or named_as_identifier(name), whole.dtype == pl.String
    if not (subject or coded or ((grid or in_runs) and (worded or traits)) or worded * traits > 1):
        return None
    # In a table of little but users and items, all that a model can learn is about the same ones.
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
    """Whether it is no chance that it is constant within each key, nor a mere code for that."""
    shares, keys = column.alias("").unique_counts().to_numpy() / len(column), key.n_unique()
    if (len(key) - keys) * (1 - shares @ shares) < _BEYOND_CHANCE:
        return False
    measured = column.dtype.is_float() and bool(np.any(column.to_numpy() % 1 > 0))
    return measured or len(shares) < keys
