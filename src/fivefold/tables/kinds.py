"""Telling apart constants, identifiers, free text and categories."""

import re

import numpy as np
import polars as pl

from fivefold.tables.rows import LARGEST
from fivefold.tables.table import Table, floats

_SAMPLE = 1000
_FEWEST = 20  # with fewer rows, values are all different by chance
_NEARLY_ALL = 0.95
_ID_NAME = re.compile(
    r"(?i:(?:^|[\W_])(?:id|uuid|key)$|^id[\W_]|^(?:index|idx|no\.?|nr|#|row[\W_]?(?:num\w*|names?|id)?"
    r"|unnamed: \d+)$)|[a-z]I[dD]$"
)
# Two characters of a script that is written without spaces, or a letter after a space.
_WORD = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}]{2}|(?:^|\s)\W*\p{L}\w*"


def _sample(cells: pl.Series) -> pl.Series:
    cells = cells.alias("").drop_nulls()
    return cells.sample(_SAMPLE, seed=0) if len(cells) > _SAMPLE else cells


def is_constant(column: pl.Series) -> bool:
    """For numbers and dates. One value and gaps are two things, as in a tick box."""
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
    words = sample.str.count_matches(_WORD).sum() / len(sample)
    if 2 * different > len(sample):
        return words >= 1.8
    return (words >= 5 and different > 30) or (words >= 3 and different > 100)


def is_identifier(column: pl.Series, table: Table) -> bool:
    """Strings that hardly repeat and are not text; whole numbers that count or name the rows."""
    if column.dtype == pl.String:
        sample = _sample(column)
        return (
            len(sample) >= _FEWEST
            and sample.n_unique() >= _NEARLY_ALL * len(sample)
            and column.n_unique() - column.has_nulls() >= _NEARLY_ALL * column.count()
            and not is_text(column)
        )
    if len(column) < _FEWEST or not column.dtype.is_numeric() or column.has_nulls():
        return False
    first = column.head(_FEWEST).to_list()  # enough to clear nearly every column
    if any(value % 1 for value in first) or len(set(first)) < _FEWEST:
        return False
    if column.n_unique() < len(column):
        return False
    values = floats(column)
    if not (np.isfinite(values) & (values == np.floor(values))).all():
        return False
    unnamed = column.name == "column_1" and table.name and table.layout.reading.header
    if unnamed or named_as_identifier(column.name):
        return True
    if values.min() >= 1700 and values.max() <= 2100:  # years
        return False
    steps = np.diff(values)
    in_order = (steps > 0).all() or (steps < 0).all()
    return bool(np.ptp(values) < (1.25 if in_order else 1) * table.rows_read)


def named_as_identifier(name: str) -> bool:
    return bool(_ID_NAME.search(name))
