"""The cells of a sheet, which have types of their own, as columns and as text."""

from datetime import date, datetime, time, timedelta
from typing import Any

import polars as pl

# Words that a program may have written for a missing value, in a column of numbers or dates.
_MISSING = {"NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "None", "NaN", "nan"}


def column_of(cells: list[Any]) -> pl.Series:
    """Cells of one type keep it. A mixture becomes strings, to be read as a text file's are."""
    types = set(map(type, cells)) - {type(None)}
    if types > {str} and _MISSING.issuperset(cell for cell in cells if type(cell) is str):
        return column_of([None if type(cell) is str else cell for cell in cells])
    if len(types) == 1 and types <= {str, bool, date, time, timedelta}:
        return pl.Series(cells)
    if types and types <= {int, float, bool}:
        column = pl.Series(cells, dtype=pl.Float64, strict=False)
        whole = ((column == column.floor()) & (column.abs() < 2**53)).all()
        return column.cast(pl.Int64) if whole else column  # a workbook stores all numbers as floats
    if types and types <= {date, datetime}:
        moments = [datetime.combine(c, time()) if type(c) is date else c for c in cells]
        column = pl.Series(moments, dtype=pl.Datetime("us"))
        return column.dt.date() if (column.dt.truncate("1d") == column).all() else column
    return pl.Series([None if c is None else text_of(c) for c in cells], dtype=pl.String)


def text_of(cell: Any) -> str:
    match cell:
        case bool():
            return str(cell).lower()
        case float() if cell.is_integer():
            return f"{cell:.9f}".rstrip("0").rstrip(".")
        case timedelta():
            return text_of(cell.total_seconds())
    return f"{cell} 00:00:00" if type(cell) is date else str(cell)
