"""Telling apart constants, identifiers, free text and categories."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from fivefold.tables.cells.number import Number
from fivefold.tables.names import named_as_identifier
from fivefold.tables.rows import LARGEST
from fivefold.tables.table import Table, floats

_SAMPLE = 1000
_FEWEST = 20  # with fewer rows, values are all different by chance
_NEARLY_ALL = 0.95
_OPENING = 1000  # characters of a cell, in which its words are counted
# Two characters of a script that is written without spaces, or a letter after a space.
_WORD = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}]{2}|(?:^|\s)\W*\p{L}\w*"


def _sample(cells: pl.Series) -> pl.Series:
    cells = cells.alias("").drop_nulls()
    return cells.sample(_SAMPLE, seed=0) if len(cells) > _SAMPLE else cells


def is_constant(column: pl.Series) -> bool:
    """For numbers and dates. One value and gaps are two things, as in a tick box."""
    if len(column) > 1 and column.dtype.is_float():
        first, second = column.to_numpy()[:2].tolist()
        if first != second and abs(first) + abs(second) <= LARGEST:
            return False
    for part in (column.head(_SAMPLE), column):  # the first rows settle nearly every column
        values = floats(part)
        values = values[np.abs(values) <= LARGEST]
        if len(values) and (len(values) < len(part) or (values != values[0]).any()):
            return False
    return True


def is_text(cells: pl.Series) -> bool:
    """Free text has several words to a cell and many different cells."""
    sample = _sample(cells)
    different = sample.n_unique()
    if different <= 10:
        return False
    words = sample.str.head(_OPENING).str.count_matches(_WORD).sum() / len(sample)
    if 2 * different > len(sample):
        return words >= 1.8
    return (words >= 5 and different > 30) or (words >= 3 and different > 100)


def is_identifier(column: pl.Series, table: Table) -> bool:
    """Strings that hardly repeat and are not text; whole numbers that count or name the rows."""
    if column.name in table.parts:
        return False
    if column.dtype == pl.String:
        sample = _sample(column)
        return (
            len(sample) >= _FEWEST
            and sample.n_unique() >= _NEARLY_ALL * len(sample)
            and column.n_unique() - column.has_nulls() >= _NEARLY_ALL * column.count()
            and not is_text(column)
        )
    if not column.dtype.is_numeric() or not is_whole_and_distinct(column):
        return False
    if not isinstance(table.layout.readers.get(column.name, Number()), Number):
        return False  # they have a unit
    values = floats(column)
    unnamed = column.name == "column_1" and table.name and table.layout.reading.header
    if unnamed or named_as_identifier(column.name):
        return True
    if values.min() >= 1700 and values.max() <= 2100:  # years
        return False
    steps = np.diff(values)
    in_order = (steps > 0).all() or (steps < 0).all()
    return bool(np.ptp(values) < (1.25 if in_order else 1) * table.rows_read)


def is_whole_and_distinct(numbers: pl.Series) -> bool:
    if len(numbers) < _FEWEST or numbers.has_nulls() or numbers.item(0) % 1:
        return False
    first = numbers.head(_FEWEST).to_list()  # enough to clear nearly every column
    if any(value % 1 for value in first) or len(set(first)) < _FEWEST:
        return False
    values = floats(numbers)
    whole = (np.isfinite(values) & (values == np.floor(values))).all()
    return bool(whole and numbers.n_unique() == len(numbers))


def rising_with_sorted_target(table: Table, names: Iterable[str]) -> list[str]:
    """The columns of whole numbers that rise or fall down a table that is sorted by a target."""
    targets = [table.frame[name] for name in table.layout.targets if name in table.frame.columns]
    if len(table.frame) < _FEWEST or not any(_in_order(one.alias("")) for one in targets):
        return []
    return [name for name in names if _counts_on(table.frame[name])]


def _in_order(labels: pl.Series) -> bool:
    if labels.dtype.is_numeric() and labels.n_unique() > _FEWEST:
        return labels.is_sorted() or labels.is_sorted(descending=True)
    # Each class is in one run, or in two, as where two sorted files were joined.
    return bool(labels.rle_id()[-1] < min(2 * labels.n_unique(), len(labels) / 2))


def _counts_on(column: pl.Series) -> bool:
    if not column.dtype.is_numeric():
        return False
    values = floats(column)
    values = values[np.isfinite(values)]
    steps = np.diff(values)
    steady = max((steps > 0).sum(), (steps < 0).sum()) >= max(_NEARLY_ALL * len(steps), _FEWEST - 1)
    return bool(steady and (values == np.floor(values)).all())
