"""Detects whether a column is a constant, an identifier, free text or a category."""

import numpy as np
import polars as pl

from fivefold.tables.cells.number import NumberReader
from fivefold.tables.column_names import (
    is_named_like_id,
    is_named_like_quantity,
    is_named_like_record_number,
)
from fivefold.tables.privacy import is_named_like_person
from fivefold.tables.rows import MAX_MAGNITUDE
from fivefold.tables.table import Table, to_float_array

_SAMPLE_ROWS = 1000
YEAR_RANGE = 1700, 2100
_MIN_ROWS_FOR_ID = 20  # with fewer rows, the values may all be distinct by chance
_MIN_DISTINCT_SHARE_FOR_ID = 0.95
# A target is a smooth function of a column if the log of its slope changes by less than this from
# row to row, at the median. For a sorted random sample the median change is 1.1.
_MAX_LOG_SLOPE_CHANGE_IF_SMOOTH = 0.6
# Sorted values are a measurement if their mean spacing differs between quintiles by this ratio.
# In a normal sample, the outer quintiles are over three times as sparse as the middle one.
_SPACING_BLOCK_COUNT = 5
_MIN_SPACING_RATIO_IF_MEASUREMENT = 2.5
_MIN_PERSON_ID_VALUE = 10**6  # smaller numbers may be counts, and not ids or phone numbers
_MAX_CHARACTERS_FOR_WORD_COUNT = 1000  # words are counted in this much of each cell
# Two characters of a script that is written without spaces, or a letter after a space.
_WORD_PATTERN = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}]{2}|(?:^|\s)\W*\p{L}\w*"


def _sample_non_null(cells: pl.Series) -> pl.Series:
    cells = cells.alias("").drop_nulls()
    return cells.sample(_SAMPLE_ROWS, seed=0) if len(cells) > _SAMPLE_ROWS else cells


def is_constant(column: pl.Series) -> bool:
    """Whether a numeric or date column is the same in every row.

    One value mixed with missing values is not constant, as in a tick box.
    """
    if len(column) > 1 and column.dtype.is_float():
        first, second = column.to_numpy()[:2].tolist()
        if first != second and abs(first) + abs(second) <= MAX_MAGNITUDE:
            return False
    for part in (column.head(_SAMPLE_ROWS), column):  # the first rows nearly always decide
        values = to_float_array(part)
        values = values[np.abs(values) <= MAX_MAGNITUDE]
        if len(values) and (len(values) < len(part) or (values != values[0]).any()):
            return False
    return True


def is_text(cells: pl.Series) -> bool:
    """Whether a string column is free text: several words per cell, and many distinct cells."""
    sample = _sample_non_null(cells)
    distinct_count = sample.n_unique()
    if distinct_count <= 10:
        return False
    words = sample.str.head(_MAX_CHARACTERS_FOR_WORD_COUNT).str.count_matches(
        _WORD_PATTERN
    ).sum() / len(sample)
    if 2 * distinct_count > len(sample):
        return words >= 1.8
    return (words >= 5 and distinct_count > 30) or (words >= 3 and distinct_count > 100)


def is_identifier(column: pl.Series, table: Table) -> bool:
    """Whether a column is an id: nearly unique strings other than text, or integers that label the
    rows."""
    if column.name in table.cell_parts_by_column:
        return False
    if column.dtype == pl.String:
        sample = _sample_non_null(column)
        return (
            len(sample) >= _MIN_ROWS_FOR_ID
            and sample.n_unique() >= _MIN_DISTINCT_SHARE_FOR_ID * len(sample)
            and column.n_unique() - column.has_nulls()
            >= _MIN_DISTINCT_SHARE_FOR_ID * column.count()
            and not is_text(column)
        )
    if not _is_unitless_number(column, table) or not are_distinct_integers(column):
        return False
    values = to_float_array(column)
    unnamed = column.name == "column_1" and table.name and table.layout.reading.header
    if unnamed or is_named_like_id(column.name):
        return True
    # With smaller values, a column such as `visitor` may be a count.
    if is_named_like_person(column.name) and values.min() >= _MIN_PERSON_ID_VALUE:
        return True
    if are_years(values):
        return False
    steps = np.diff(values)
    in_order = (steps > 0).all() or (steps < 0).all()
    return bool(np.ptp(values) < (1.25 if in_order else 1) * table.original_row_count)


def are_distinct_integers(numbers: pl.Series) -> bool:
    if len(numbers) < _MIN_ROWS_FOR_ID or numbers.has_nulls() or numbers.item(0) % 1:
        return False
    first = numbers.head(_MIN_ROWS_FOR_ID).to_list()  # enough to rule out most columns
    if any(value % 1 for value in first) or len(set(first)) < _MIN_ROWS_FOR_ID:
        return False
    values = to_float_array(numbers)
    whole = (np.isfinite(values) & (values == np.floor(values))).all()
    return bool(whole and numbers.n_unique() == len(numbers))


def leaking_row_number_columns(table: Table) -> set[str]:
    """Returns the columns that number the rows of a table sorted by a target, and so leak that
    target.

    A real measurement also rises or falls down such a table if it alone determines the target. Such
    a column is not returned.
    """
    targets = [table.frame[name] for name in table.layout.targets if name in table.frame.columns]
    if len(table.frame) < _MIN_ROWS_FOR_ID:
        return set()
    return {
        column.name
        for target in targets
        if _is_sorted_by_target(target.alias(""))
        for column in table.frame
        if _is_unitless_number(column, table)
        and _is_running_counter(column)
        and not _is_measurement_not_row_number(column, target)
    }


def _is_unitless_number(column: pl.Series, table: Table) -> bool:
    """Whether a column holds one number per cell, with no unit."""
    plain = isinstance(table.layout.readers.get(column.name, NumberReader()), NumberReader)
    return plain and column.dtype.is_numeric() and column.name not in table.cell_parts_by_column


def _is_continuous(target: pl.Series) -> bool:
    return target.dtype.is_numeric() and target.n_unique() > _MIN_ROWS_FOR_ID


def _is_measurement_not_row_number(column: pl.Series, target: pl.Series) -> bool:
    """Whether a monotonic integer column is a measurement and not a row number, by its name or
    spacing."""
    values = to_float_array(column)
    known = np.isfinite(values)
    if is_named_like_id(column.name) or is_named_like_record_number(column.name):
        return False
    if is_named_like_quantity(column.name) or are_years(values[known]):
        return True
    steps = np.abs(np.diff(values[known]))
    if _is_continuous(target):  # the target is then a smooth function of a measurement
        with np.errstate(all="ignore"):
            slopes = np.log(np.abs(np.diff(to_float_array(target)[known])) / steps)
            bends = np.nan_to_num(np.abs(np.diff(slopes)), nan=np.inf)
        return bool(np.median(bends) < _MAX_LOG_SLOPE_CHANGE_IF_SMOOTH)
    # Measurements thin out in a tail. Row numbers are evenly spaced, except between classes.
    within = np.diff(target.rle_id().to_numpy()[known]) == 0
    means = [
        part.mean() for part in np.array_split(steps[within], _SPACING_BLOCK_COUNT) if len(part)
    ]
    return bool(max(means, default=0) > _MIN_SPACING_RATIO_IF_MEASUREMENT * min(means, default=0))


def are_years(values: np.ndarray) -> bool:
    return bool(YEAR_RANGE[0] <= np.nanmin(values) and np.nanmax(values) <= YEAR_RANGE[1])


def _is_sorted_by_target(labels: pl.Series) -> bool:
    if _is_continuous(labels):
        return labels.is_sorted() or labels.is_sorted(descending=True)
    # Each class is in one run, or in two, as where two sorted files were joined.
    return bool(labels.rle_id()[-1] < min(2 * labels.n_unique(), len(labels) / 2))


def _is_running_counter(column: pl.Series) -> bool:
    """Whether a column holds integers that rise, or fall, from nearly every row to the next."""
    values = to_float_array(column)
    values = values[np.isfinite(values)]
    steps = np.diff(values)
    steady = max((steps > 0).sum(), (steps < 0).sum()) >= max(
        _MIN_DISTINCT_SHARE_FOR_ID * len(steps), _MIN_ROWS_FOR_ID - 1
    )
    return bool(steady and (values == np.floor(values)).all())
