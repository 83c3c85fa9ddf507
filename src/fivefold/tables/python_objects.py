"""Accepts new rows as Python objects: a dict, list of dicts, dict of lists or pandas Series."""

import sys
from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from fivefold.errors import InputError
from fivefold.tables import limits
from fivefold.tables.column_names import match_columns, quoted_list

CellsByColumn: TypeAlias = dict[str, Sequence[Any]]  # the cells of each column, of equal length

_SCALAR_TYPES = frozenset({str, int, float, bool, type(None)})


def to_cells_by_column(source: Any, needed: Collection[str]) -> CellsByColumn | None:
    """Converts Python objects to a dict of columns. Returns None for other sources, such as a path
    or frame.

    Rows may differ in their keys, except for the keys that are `needed`.
    """
    if type(source) is dict or isinstance(source, Mapping):
        return _columns_from_mapping(source)
    if isinstance(source, list | tuple):
        return _columns_from_rows(source, needed)
    return _columns_from_row(source) if _is_pandas_series(source) else None


def _is_pandas_series(value: Any) -> bool:
    return "pandas" in sys.modules and isinstance(value, sys.modules["pandas"].Series)


def _is_column(value: Any) -> bool:
    if type(value) in _SCALAR_TYPES:
        return False
    if isinstance(value, np.ndarray):
        return value.ndim > 0
    return isinstance(value, list | tuple | range | pl.Series) or _is_pandas_series(value)


def _columns_from_row(row: Any) -> CellsByColumn:
    return {str(name): (cell,) for name, cell in row.items()}


def _columns_from_mapping(source: Mapping[Any, Any]) -> CellsByColumn:
    """Reads a mapping as columns if every value is a list, and otherwise as one row, which may hold
    lists."""
    if len(source) > 1 and all(type(cell) is dict for cell in source.values()):
        raise InputError(
            'This is a dict of dicts. Give a list of them, as from to_dict("records"), '
            "or a dict of lists."
        )
    if not (source and all(map(_is_column, source.values()))):
        return _columns_from_row(source)
    first, rows = next((name, len(cells)) for name, cells in source.items())
    for name, cells in source.items():
        if len(cells) != rows:
            raise InputError(
                f"The columns differ in length: {first!r} has {rows:,} cells, and {name!r} has "
                f"{len(cells):,}. Give a cell for each row, with None for a missing value."
            )
    limits.check_shape(rows, len(source), "The table")
    return {str(name): list(cells) for name, cells in source.items()}


def _columns_from_rows(rows: Sequence[Any], needed: Collection[str]) -> CellsByColumn:
    limits.check_limit("rows", len(rows), "The table")
    keys: dict[Any, Any] = {}
    for number, row in enumerate(rows, start=1):
        if not (type(row) is dict or isinstance(row, Mapping) or _is_pandas_series(row)):
            raise InputError(
                f"Row {number} is not a dict, but this {type(row).__name__}. Give each row as a "
                "dict, from the names of the columns to its cells."
            )
        keys.update(row)
    limits.check_shape(len(rows), len(keys), "The table")
    names = {str(key): key for key in keys}
    required = [names[name] for name in match_columns(needed, names).values()]
    for number, row in enumerate(rows, start=1):
        if len(row) < len(keys) and (absent := [key for key in required if key not in row]):
            raise InputError(
                f"Row {number} has no {quoted_list(absent)}, which the model needs. "
                "For a missing value, give None."
            )
    if not rows:
        return dict.fromkeys(needed, ())
    return {name: [row.get(key) for row in rows] for name, key in names.items()}
