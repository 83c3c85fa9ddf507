"""Finds duplicate rows, which would inflate a score if they fell on both sides of a split."""

from collections.abc import Collection, Iterator
from itertools import islice

import numpy as np
import polars as pl
import scipy

from fivefold.arrays import Array
from fivefold.errors import Notice
from fivefold.tables.kind_detection import is_identifier, is_text
from fivefold.tables.table import Table, to_float_array

_MIN_DUPLICATE_SHARE_TO_WARN = 0.1
_MIN_RATIO_TO_CHANCE = 10  # equal rows are duplicates if this much more common than by chance
_MAX_SAMPLE_ROWS = 5000
_QUICK_CHECK_COLUMN_COUNT = 16  # if all rows differ in this many columns, the rest are not read
_MAX_VALUES_IF_DISCRETE = 20


def _iter_feature_series(table: Table, exclude: Collection[str]) -> Iterator[pl.Series]:
    kinds = table.layout.kinds
    return (
        column
        for column in table.frame
        if column.name not in exclude
        and kinds.get(column.name) != "ignored"
        and (column.name in kinds or not is_identifier(column, table))
    )


def _hash_rows(columns: list[pl.Series]) -> Array:
    return pl.DataFrame({str(j): column for j, column in enumerate(columns)}).hash_rows().to_numpy()


def _equal_rows_probability(columns: list[pl.Series]) -> float:
    """Returns the probability that two rows are equal if the columns are independent.

    It is Π_column Σ_value p².
    """
    probability = 1.0
    for column in columns:
        cells = column.alias("").gather_every(len(column) // _MAX_SAMPLE_ROWS + 1)
        if _is_free_text_or_precise_floats(cells):
            return 0.0
        shares = cells.unique_counts().to_numpy() / len(cells)
        probability *= float(shares @ shares)
        if probability < 1e-18:
            break
    return probability


def _is_free_text_or_precise_floats(cells: pl.Series) -> bool:
    """Whether a column is free text or a many-digit measurement, so never equal by chance."""
    if cells.dtype == pl.String:
        return 2 * cells.count() > len(cells) and is_text(cells)
    if cells.dtype != pl.Float64 or cells.n_unique() < 50:
        return False
    values = to_float_array(cells)
    return bool(np.mean(np.abs(np.modf(values)[0] - np.modf(values)[0].round(4)) > 1e-9) > 0.5)


def max_copies_of_a_duplicate_row(rows: int) -> float:
    """Returns the most equal rows that still count as duplicates, in a table of `rows` rows.

    A row that occurs more often is a common case, which every side of a split needs.
    """
    return max(5, 0.05 * rows)


def group_duplicate_rows(
    table: Table, units: Array, y: Array, exclude: Collection[str]
) -> tuple[Array, list[Notice]]:
    """Merges the `units` of duplicate rows, so that duplicates stay on one side of every split.

    Rows with equal features count as duplicates only if there are more than chance explains.
    """
    features, rows = _iter_feature_series(table, exclude), len(units)
    columns = list(islice(features, _QUICK_CHECK_COLUMN_COUNT))
    if not columns or pl.Series(_hash_rows(columns)).n_unique() == rows:
        return units, []
    columns += features
    _, original, sizes = np.unique(_hash_rows(columns), return_inverse=True, return_counts=True)
    pairs = float(sizes @ (sizes - 1.0))
    if pairs == 0 or pairs < _MIN_RATIO_TO_CHANCE * _equal_rows_probability(columns) * rows * (
        rows - 1
    ):
        return units, []
    copied = np.flatnonzero(
        (sizes[original] > 1) & (sizes[original] <= max_copies_of_a_duplicate_row(rows))
    )
    if len(copied) == 0:
        return units, []
    different = len(np.unique(original[copied]))
    repeats = len(copied) - pl.DataFrame({"row": original[copied], "y": y[copied]}).n_unique()
    # Correlated discrete columns also give more equal rows than chance. Those are not duplicates,
    # and are recognised by repeating very often or by having different targets.
    natural = rows > 10 * len(sizes) or repeats < 0.9 * (len(copied) - different)
    if natural and all(column.n_unique() <= _MAX_VALUES_IF_DISCRETE for column in columns):
        return units, []
    message = (
        f"{repeats:,} of {rows:,} rows repeat another row. Copies were kept on one side of every "
        "split. If they are there by mistake, remove them."
    )
    notices = (
        [Notice("duplicates", message)]
        if repeats >= max(_MIN_DUPLICATE_SHARE_TO_WARN * rows, 5)
        else []
    )
    return _merge_units_sharing_a_duplicate(units, copied, original[copied]), notices


def _merge_units_sharing_a_duplicate(units: Array, rows: Array, originals: Array) -> Array:
    """Merges units that share a duplicate row, by finding the connected components of a graph."""
    from scipy.sparse.csgraph import connected_components

    _, units = np.unique(units, return_inverse=True)
    first = units.max() + 1
    size = first + originals.max() + 1
    links = scipy.sparse.coo_array(
        (np.ones(len(rows)), (units[rows], first + originals)), (size, size)
    )
    return connected_components(links, directed=False)[1][units].astype(np.intp)


def mask_of_test_rows_in_training(train: Table, test: Table, exclude: Collection[str]) -> Array:
    """Returns a mask of the test rows that equal a training row, unless chance explains them."""
    present, none = set(test.frame.columns), np.zeros(len(test.frame), bool)
    columns = [column for column in _iter_feature_series(train, exclude) if column.name in present]
    if not columns or len(test.frame) == 0:
        return none
    train_hashes, test_hashes = (
        row_hashes(side, [c.name for c in columns]) for side in (train, test)
    )
    shared = np.isin(test_hashes, train_hashes)
    by_chance = min(1.0, _equal_rows_probability(columns) * len(train_hashes))
    # Rows that repeat at the same rate within the training rows are no sign of overlap.
    usual = 1 - len(np.unique(train_hashes)) / len(train_hashes)
    return (
        shared
        if shared.mean() > max(_MIN_RATIO_TO_CHANCE * by_chance, min(3 * usual, 0.5))
        else none
    )


def duplicate_check_columns(sample: Table, exclude: Collection[str], rows: int) -> list[str]:
    """Returns the columns to compare when looking for duplicates in a table of `rows` rows.

    Returns an empty list if the rows of so large a table would often be equal by chance.
    """
    columns = list(_iter_feature_series(sample, exclude))
    return (
        []
        if _MIN_RATIO_TO_CHANCE * _equal_rows_probability(columns) * rows > 1
        else [c.name for c in columns]
    )


def row_hashes(table: Table, names: list[str]) -> Array:
    """Hashes each row's cells in the named columns. A row has the same hash in any batch."""
    return _hash_rows([_cast_for_hashing(table.frame[name]) for name in names])


def overly_common_row_hashes(hashes: Array) -> Array:
    """Returns the row hashes that occur too often to count as duplicates."""
    distinct, sizes = np.unique(hashes, return_counts=True)
    return distinct[sizes > max_copies_of_a_duplicate_row(len(hashes))]


def _cast_for_hashing(column: pl.Series) -> pl.Series:
    """Casts a column to strings or floats, so that its type does not depend on the batch."""
    if column.dtype == pl.String:
        return column
    return pl.Series(column.name, to_float_array(column), nan_to_null=True)
