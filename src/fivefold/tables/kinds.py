"""Detects whether a column is a constant, an identifier, free text or a category."""

import numpy as np
import polars as pl

from fivefold.tables.cells.number import Number
from fivefold.tables.names import named_as_identifier, named_as_quantity, named_as_record
from fivefold.tables.private import named_as_person
from fivefold.tables.rows import LARGEST
from fivefold.tables.table import Table, floats

_SAMPLE = 1000
_FEWEST = 20  # with fewer rows, the values may all be distinct by chance
_NEARLY_ALL = 0.95
# A target is a smooth function of a column if the log of its slope changes by less than this from
# row to row, at the median. For a sorted random sample the median change is 1.1.
_SMOOTH = 0.6
# Sorted values are a measurement if their mean spacing differs between quintiles by this ratio.
# In a normal sample, the outer quintiles are over three times as sparse as the middle one.
_STRETCHES = 5
_UNEVEN = 2.5
_LONG = 10**6  # smaller numbers may be counts, and not ids or phone numbers
_OPENING = 1000  # words are counted in this much of each cell
# Two characters of a script that is written without spaces, or a letter after a space.
_WORD = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}]{2}|(?:^|\s)\W*\p{L}\w*"


def _sample(cells: pl.Series) -> pl.Series:
    cells = cells.alias("").drop_nulls()
    return cells.sample(_SAMPLE, seed=0) if len(cells) > _SAMPLE else cells


def is_constant(column: pl.Series) -> bool:
    """Whether a numeric or date column is the same in every row.

    One value mixed with missing values is not constant, as in a tick box.
    """
    if len(column) > 1 and column.dtype.is_float():
        first, second = column.to_numpy()[:2].tolist()
        if first != second and abs(first) + abs(second) <= LARGEST:
            return False
    for part in (column.head(_SAMPLE), column):  # the first rows nearly always decide
        values = floats(part)
        values = values[np.abs(values) <= LARGEST]
        if len(values) and (len(values) < len(part) or (values != values[0]).any()):
            return False
    return True


def is_text(cells: pl.Series) -> bool:
    """Whether a string column is free text: several words per cell, and many distinct cells."""
    sample = _sample(cells)
    different = sample.n_unique()
    if different <= 10:
        return False
    words = sample.str.head(_OPENING).str.count_matches(_WORD).sum() / len(sample)
    if 2 * different > len(sample):
        return words >= 1.8
    return (words >= 5 and different > 30) or (words >= 3 and different > 100)


def is_identifier(column: pl.Series, table: Table) -> bool:
    """Whether a column is an id: nearly unique strings other than text, or integers that label the
    rows."""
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
    if not _is_bare_number(column, table) or not is_whole_and_distinct(column):
        return False
    values = floats(column)
    unnamed = column.name == "column_1" and table.name and table.layout.reading.header
    if unnamed or named_as_identifier(column.name):
        return True
    # With smaller values, a column such as `visitor` may be a count.
    if named_as_person(column.name) and values.min() >= _LONG:
        return True
    if _are_years(values):
        return False
    steps = np.diff(values)
    in_order = (steps > 0).all() or (steps < 0).all()
    return bool(np.ptp(values) < (1.25 if in_order else 1) * table.rows_read)


def is_whole_and_distinct(numbers: pl.Series) -> bool:
    if len(numbers) < _FEWEST or numbers.has_nulls() or numbers.item(0) % 1:
        return False
    first = numbers.head(_FEWEST).to_list()  # enough to rule out most columns
    if any(value % 1 for value in first) or len(set(first)) < _FEWEST:
        return False
    values = floats(numbers)
    whole = (np.isfinite(values) & (values == np.floor(values))).all()
    return bool(whole and numbers.n_unique() == len(numbers))


def record_numbers(table: Table) -> set[str]:
    """Returns the columns that number the rows of a table sorted by a target, and so leak that
    target.

    A real measurement also rises or falls down such a table if it alone determines the target. Such
    a column is not returned.
    """
    targets = [table.frame[name] for name in table.layout.targets if name in table.frame.columns]
    if len(table.frame) < _FEWEST:
        return set()
    return {
        column.name
        for target in targets
        if _in_order(target.alias(""))
        for column in table.frame
        if _is_bare_number(column, table) and _counts_on(column) and not _measures(column, target)
    }


def _is_bare_number(column: pl.Series, table: Table) -> bool:
    """Whether a column holds one number per cell, with no unit."""
    plain = isinstance(table.layout.readers.get(column.name, Number()), Number)
    return plain and column.dtype.is_numeric() and column.name not in table.parts


def _is_continuous(target: pl.Series) -> bool:
    return target.dtype.is_numeric() and target.n_unique() > _FEWEST


def _measures(column: pl.Series, target: pl.Series) -> bool:
    """Whether a monotonic integer column is a measurement and not a row number, by its name or
    spacing."""
    values = floats(column)
    known = np.isfinite(values)
    if named_as_identifier(column.name) or named_as_record(column.name):
        return False
    if named_as_quantity(column.name) or _are_years(values[known]):
        return True
    steps = np.abs(np.diff(values[known]))
    if _is_continuous(target):  # the target is then a smooth function of a measurement
        with np.errstate(all="ignore"):
            slopes = np.log(np.abs(np.diff(floats(target)[known])) / steps)
            bends = np.nan_to_num(np.abs(np.diff(slopes)), nan=np.inf)
        return bool(np.median(bends) < _SMOOTH)
    # Measurements thin out in a tail. Row numbers are evenly spaced, except between classes.
    within = np.diff(target.rle_id().to_numpy()[known]) == 0
    means = [part.mean() for part in np.array_split(steps[within], _STRETCHES) if len(part)]
    return bool(max(means, default=0) > _UNEVEN * min(means, default=0))


def _are_years(values: np.ndarray) -> bool:
    return bool(values.min() >= 1700 and values.max() <= 2100)


def _in_order(labels: pl.Series) -> bool:
    if _is_continuous(labels):
        return labels.is_sorted() or labels.is_sorted(descending=True)
    # Each class is in one run, or in two, as where two sorted files were joined.
    return bool(labels.rle_id()[-1] < min(2 * labels.n_unique(), len(labels) / 2))


def _counts_on(column: pl.Series) -> bool:
    """Whether a column holds integers that rise, or fall, from nearly every row to the next."""
    values = floats(column)
    values = values[np.isfinite(values)]
    steps = np.diff(values)
    steady = max((steps > 0).sum(), (steps < 0).sum()) >= max(_NEARLY_ALL * len(steps), _FEWEST - 1)
    return bool(steady and (values == np.floor(values)).all())
