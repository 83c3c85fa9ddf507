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
from fivefold.tables.column_names import is_named_like_id, is_named_like_quantity, name_as_words

_ID_SUFFIX = r" ?(id|no|nr|num|number|code|key|ref|name)?$"
_SUBJECT_NAME = re.compile(
    r"^(id|pid|uid)$|(\b(patient|pat|subject|subj|participant|person|individual|respondent|customer"
    r"|cust|client|user|member|account|household|family|employee|student|pupil|child|player|speaker"
    rf"|session|animal|device|machine|vehicle|specimen)){_ID_SUFFIX}"
)
# Places are few, so a model is as likely to be used on the same places as on new ones.
_PLACE_NAME = re.compile(
    r"\b(region|state|country|county|province|district|city|town|neighbou?rhood|zip"
    r"|postcode|store|shop|branch|site|station|school|hospital|clinic|cent(er|re)|plant|farm|firm"
    rf"|company|team|location|group){_ID_SUFFIX}"
)
_NON_KEY_COUNT_NAME_PATTERN = re.compile(
    r"^(n|num|number|total|count|years|months|days) |\b(per|at|in|to|of|with) "
)
_NON_KEY_CALENDAR_NAME_PATTERN = re.compile(
    r"(year|yr|quarter|season|month|mnth|week|day|date|hour|hr|time|age)s?\b"
)
_MIN_DISTINCT_KEYS = 8
_MIN_KEYS_FOR_CONFIDENCE = 15  # distinct values
_ROWS_PER_KEY_RANGE = 1.2, 30  # on average
_MAX_ROW_SHARE_PER_KEY = 0.25  # a value in more of the rows stands for "none" or "other"
# A pattern with no exceptions counts only if chance alone would have given this many.
_MIN_EXCEPTIONS_EXPECTED_BY_CHANCE = 8
_MIN_PANEL_UNIQUE_PAIR_SHARE = 0.99
_MIN_PANEL_FILL_SHARE = 0.3
# A table of users' ratings of items has many items and few columns.
_MIN_RATINGS_TABLE_ITEMS = 50
_MAX_RATINGS_TABLE_COLUMNS = 6
_MAX_KEY_CANDIDATES = 10
_MAX_COLUMNS_EXAMINED = 40
_MAX_ROWS_EXAMINED = 4000
_TYPE_CHECK_ROWS = 200


class EntityColumnGuess(NamedTuple):
    """A column that may identify a person or thing. The fields are ordered so the likelier is
    greater."""

    is_confident: bool  # whether the evidence is strong enough to split by it unasked
    has_subject_name: bool  # whether it is named like a patient, customer or device
    forms_panel: bool
    has_id_or_place_name: bool  # whether it is named like an identifier or a place
    columns_constant_per_key_count: int
    distinct_count: int
    name: str


def is_named_as_subject(name: str) -> bool:
    """Whether a column's name suggests the person or thing that a row is about, as "patient"."""
    return _name_matches_and_is_no_count(_SUBJECT_NAME, name)


def estimate_rows_per_value(sizes: Array, share: float) -> float:
    """Estimates the mean number of rows per distinct value in a table, from a random sample.

    `sizes` counts each value's rows in the sample, which is `share` of the table. The number of
    values that the sample missed is estimated as by Chao and Lin (2012).
    """
    once, twice = (np.count_nonzero(sizes == size) for size in (1, 2))
    missed = once**2 / (2 * twice + once * share / (1 - share)) if share < 1 and once else 0
    return float(sizes.sum() / share / (len(sizes) + missed))


def likely_key_columns(
    frame: pl.DataFrame,
    names: Iterable[str],
    min_values: int = _MIN_DISTINCT_KEYS,
    share: float = 1.0,
) -> list[str]:
    """Returns the string or integer columns whose values repeat, with key-like names first."""

    def is_key(column: pl.Series) -> bool:
        first = column.head(_TYPE_CHECK_ROWS).alias("").drop_nulls()
        if not (first.dtype == pl.String or (first.dtype.is_numeric() and (first % 1 == 0).all())):
            return False
        if not is_named_as_key(column.name) and (
            is_named_like_quantity(column.name)
            or _NON_KEY_CALENDAR_NAME_PATTERN.search(name_as_words(column.name))
        ):
            return False
        sizes = column.alias("").drop_nulls().unique_counts().to_numpy()
        repeats = (
            len(sizes) >= min_values
            and estimate_rows_per_value(sizes, share) >= _ROWS_PER_KEY_RANGE[0]
        )
        crowded = max(_MAX_ROW_SHARE_PER_KEY, 1.5 / min_values) * len(column)
        return bool(repeats and sizes.max() <= crowded and 2 * sizes.sum() > len(column))

    ranked = sorted(
        names, key=lambda name: (not is_named_as_key(name), frame[name].dtype != pl.String)
    )
    return [name for name in ranked[:_MAX_COLUMNS_EXAMINED] if is_key(frame[name])][
        :_MAX_KEY_CANDIDATES
    ]


def guess_entity_columns(
    frame: pl.DataFrame, names: Iterable[str], share: float = 1.0
) -> list[EntityColumnGuess]:
    """Returns the columns among `names` that may identify a person or thing, likeliest first.

    `frame` is a random sample, and `share` is its fraction of the whole table.
    """
    names = list(names)
    keys = likely_key_columns(frame, names, share=share)
    found = (_assess_entity_column(frame, key, names, keys, share) for key in keys)
    return sorted(filter(None, found), reverse=True)


def forms_panel(key: pl.Series, index: pl.Series) -> bool:
    """Whether the rows form a panel: each key has many of the index values, and none twice."""
    fills = _could_form_panel(key.n_unique(), index.n_unique(), len(key))
    return fills and _count_distinct_pairs(key, index) >= _MIN_PANEL_UNIQUE_PAIR_SHARE * len(key)


def _could_form_panel(keys: int, indices: int, rows: int, sampled_share: float = 1.0) -> bool:
    """Whether the row count suits a keys × indices grid whose pairs would not be unique by chance.

    `sampled_share` is the fraction of those keys' rows that the sample holds.
    """
    repeats = rows * (rows / keys - 1) / 2 / indices
    filled = rows / (keys * indices)
    return (
        _MIN_PANEL_FILL_SHARE * sampled_share <= filled <= 1 / _MIN_PANEL_UNIQUE_PAIR_SHARE
        and repeats >= _MIN_EXCEPTIONS_EXPECTED_BY_CHANCE
    )


def is_named_as_key(name: str) -> bool:
    return (
        is_named_as_subject(name)
        or is_named_like_id(name)
        or _name_matches_and_is_no_count(_PLACE_NAME, name)
    )


def _name_matches_and_is_no_count(pattern: re.Pattern[str], name: str) -> bool:
    """Whether a name matches the pattern and is not a count, such as "years at company"."""
    return bool(pattern.search(name_as_words(name))) and not _NON_KEY_COUNT_NAME_PATTERN.search(
        name_as_words(name)
    )


def _count_distinct_pairs(one: pl.Series, other: pl.Series) -> int:
    return pl.DataFrame({"one": one, "other": other}).n_unique()


def _assess_entity_column(
    frame: pl.DataFrame, name: str, names: list[str], keys: list[str], share: float
) -> EntityColumnGuess | None:
    """Gathers the evidence that a column identifies an entity; None if there is too little."""
    whole = frame[name].alias("")
    distinct = whole.drop_nulls().unique(maintain_order=True)
    values, rows = len(distinct), whole.count()
    sizes = whole.drop_nulls().unique_counts().to_numpy()
    each = estimate_rows_per_value(sizes, share)
    if share < 1 and (repeated := sizes > 1).sum() > 1:  # a single row shows no pattern
        distinct, rows = distinct.filter(repeated), int(sizes[repeated].sum())
    kept = distinct.head(max(2, len(distinct) * _MAX_ROWS_EXAMINED // rows))
    chosen = whole.is_in(kept.implode()).fill_null(False).arg_true()
    key = whole.gather(chosen)
    some = [other for other in names[:_MAX_COLUMNS_EXAMINED] if other != name]
    part = pl.DataFrame({str(j): frame[other] for j, other in enumerate(some)} | {"key": whole})
    part = part[chosen].sort("key")
    ordered = part.drop_in_place("key")
    changes = pl.all().ne_missing(pl.all().shift()) & (ordered == ordered.shift())
    constant = [c for c in part.select(changes.any()) if not c.item()] if some else []
    traits = sum(_is_constancy_real_evidence(ordered, part[column.name]) for column in constant)
    counts = {c.name: c.item() for c in part.select(pl.all().n_unique())}
    sampled_share = min(1.0, len(key) / len(kept) / each) if share < 1 else 1.0
    few = (
        part[j]
        for j, count in counts.items()
        if _could_form_panel(len(kept), count, len(key), sampled_share)
    )
    grid = any(
        _count_distinct_pairs(ordered, index) >= _MIN_PANEL_UNIQUE_PAIR_SHARE * len(key)
        for index in few
    )
    in_runs = bool(key.rle_id()[-1] < len(kept))
    subject, place = is_named_as_subject(name), _name_matches_and_is_no_count(_PLACE_NAME, name)
    coded, worded = place or is_named_like_id(name), whole.dtype == pl.String
    if not (subject or coded or ((grid or in_runs) and (worded or traits)) or worded * traits > 1):
        return None
    # If the table holds little but users and items, a model can only learn about those same ones.
    crossed = len(names) <= _MAX_RATINGS_TABLE_COLUMNS and any(
        other in keys
        and (is_named_as_key(other) or frame[other].dtype == pl.String)
        and counts[str(j)] >= _MIN_RATINGS_TABLE_ITEMS
        and _count_distinct_pairs(ordered, part[str(j)]) > 1.2 * max(len(kept), counts[str(j)])
        for j, other in enumerate(some)
    )
    small = values >= _MIN_KEYS_FOR_CONFIDENCE and each <= _ROWS_PER_KEY_RANGE[1]
    shown = subject or (traits > 0 and (grid or (coded and in_runs)))
    return EntityColumnGuess(
        small and shown and not (place or crossed), subject, grid, coded, traits, values, name
    )


def _is_constancy_real_evidence(key: pl.Series, column: pl.Series) -> bool:
    """Whether a column that is constant within each key is a real attribute of the key.

    It is not if chance could explain the constancy, or if the column is just another code for the
    key.
    """
    shares, keys = column.alias("").unique_counts().to_numpy() / len(column), key.n_unique()
    if (len(key) - keys) * (1 - shares @ shares) < _MIN_EXCEPTIONS_EXPECTED_BY_CHANCE:
        return False
    measured = column.dtype.is_float() and bool(np.any(column.to_numpy() % 1 > 0))
    return measured or len(shares) < keys
