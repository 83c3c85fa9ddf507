"""Finds duplicate rows, which would inflate a score if they fell on both sides of a split."""

from collections.abc import Collection, Iterator
from itertools import islice

import numpy as np
import polars as pl
import scipy

from fivefold.arrays import Array
from fivefold.errors import Notice
from fivefold.tables.kinds import is_identifier, is_text
from fivefold.tables.table import Table, floats

_WORTH_A_WARNING = 0.1
_BEYOND_CHANCE = 10  # equal rows are duplicates if this much more common than by chance
_SAMPLE = 5000
_FIRST_COLUMNS = 16  # if all rows differ in this many columns, the rest are not read
_DISCRETE = 20


def _features(table: Table, exclude: Collection[str]) -> Iterator[pl.Series]:
    kinds = table.layout.kinds
    return (
        column
        for column in table.frame
        if column.name not in exclude
        and kinds.get(column.name) != "ignored"
        and (column.name in kinds or not is_identifier(column, table))
    )


def _fingerprints(columns: list[pl.Series]) -> Array:
    return pl.DataFrame({str(j): column for j, column in enumerate(columns)}).hash_rows().to_numpy()


def _chance(columns: list[pl.Series]) -> float:
    """Returns the probability that two rows are equal if the columns are independent.

    It is Π_column Σ_value p².
    """
    chance = 1.0
    for column in columns:
        cells = column.alias("").gather_every(len(column) // _SAMPLE + 1)
        if _never_by_chance(cells):
            return 0.0
        shares = cells.unique_counts().to_numpy() / len(cells)
        chance *= float(shares @ shares)
        if chance < 1e-18:
            break
    return chance


def _never_by_chance(cells: pl.Series) -> bool:
    """Whether a column is free text or a many-digit measurement, so never equal by chance."""
    if cells.dtype == pl.String:
        return 2 * cells.count() > len(cells) and is_text(cells)
    if cells.dtype != pl.Float64 or cells.n_unique() < 50:
        return False
    values = floats(cells)
    return bool(np.mean(np.abs(np.modf(values)[0] - np.modf(values)[0].round(4)) > 1e-9) > 0.5)


def most_copies(rows: int) -> float:
    """Returns the most equal rows that still count as duplicates, in a table of `rows` rows.

    A row that occurs more often is a common case, which every side of a split needs.
    """
    return max(5, 0.05 * rows)


def join_copies(
    table: Table, units: Array, y: Array, exclude: Collection[str]
) -> tuple[Array, list[Notice]]:
    """Merges the `units` of duplicate rows, so that duplicates stay on one side of every split.

    Rows with equal features count as duplicates only if there are more than chance explains.
    """
    features, rows = _features(table, exclude), len(units)
    columns = list(islice(features, _FIRST_COLUMNS))
    if not columns or pl.Series(_fingerprints(columns)).n_unique() == rows:
        return units, []
    columns += features
    _, original, sizes = np.unique(_fingerprints(columns), return_inverse=True, return_counts=True)
    pairs = float(sizes @ (sizes - 1.0))
    if pairs == 0 or pairs < _BEYOND_CHANCE * _chance(columns) * rows * (rows - 1):
        return units, []
    copied = np.flatnonzero((sizes[original] > 1) & (sizes[original] <= most_copies(rows)))
    if len(copied) == 0:
        return units, []
    different = len(np.unique(original[copied]))
    repeats = len(copied) - pl.DataFrame({"row": original[copied], "y": y[copied]}).n_unique()
    # Correlated discrete columns also give more equal rows than chance. Those are not duplicates,
    # and are recognised by repeating very often or by having different targets.
    natural = rows > 10 * len(sizes) or repeats < 0.9 * (len(copied) - different)
    if natural and all(column.n_unique() <= _DISCRETE for column in columns):
        return units, []
    message = (
        f"{repeats:,} of {rows:,} rows repeat another row. Copies were kept on one side of every "
        "split. If they are there by mistake, remove them."
    )
    notices = [Notice("duplicates", message)] if repeats >= max(_WORTH_A_WARNING * rows, 5) else []
    return _merged(units, copied, original[copied]), notices


def _merged(units: Array, rows: Array, originals: Array) -> Array:
    """Merges units that share a duplicate row, by finding the connected components of a graph."""
    from scipy.sparse.csgraph import connected_components

    _, units = np.unique(units, return_inverse=True)
    first = units.max() + 1
    size = first + originals.max() + 1
    links = scipy.sparse.coo_array(
        (np.ones(len(rows)), (units[rows], first + originals)), (size, size)
    )
    return connected_components(links, directed=False)[1][units].astype(np.intp)


def shared_rows(train: Table, test: Table, exclude: Collection[str]) -> Array:
    """Returns a mask of the test rows that equal a training row, unless chance explains them."""
    present, none = set(test.frame.columns), np.zeros(len(test.frame), bool)
    columns = [column for column in _features(train, exclude) if column.name in present]
    if not columns or len(test.frame) == 0:
        return none
    ours, theirs = (fingerprints(side, [c.name for c in columns]) for side in (train, test))
    shared = np.isin(theirs, ours)
    by_chance = min(1.0, _chance(columns) * len(ours))
    # Rows that repeat at the same rate within the training rows are no sign of overlap.
    usual = 1 - len(np.unique(ours)) / len(ours)
    return shared if shared.mean() > max(_BEYOND_CHANCE * by_chance, min(3 * usual, 0.5)) else none


def copy_columns(sample: Table, exclude: Collection[str], rows: int) -> list[str]:
    """Returns the columns to compare when looking for duplicates in a table of `rows` rows.

    Returns none if the rows of so large a table would often be equal by chance.
    """
    columns = list(_features(sample, exclude))
    return [] if _BEYOND_CHANCE * _chance(columns) * rows > 1 else [c.name for c in columns]


def fingerprints(table: Table, names: list[str]) -> Array:
    """Hashes each row's cells in the named columns. A row has the same hash in any batch."""
    return _fingerprints([_comparable(table.frame[name]) for name in names])


def common_rows(prints: Array) -> Array:
    """Returns the row hashes that occur too often to count as duplicates."""
    distinct, sizes = np.unique(prints, return_counts=True)
    return distinct[sizes > most_copies(len(prints))]


def _comparable(column: pl.Series) -> pl.Series:
    """Casts a column to strings or floats, so that its type does not depend on the batch."""
    if column.dtype == pl.String:
        return column
    return pl.Series(column.name, floats(column), nan_to_null=True)
