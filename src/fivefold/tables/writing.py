"""CSV that a spreadsheet can open without running anything in it."""

import polars as pl

from fivefold.tables.frames import simplified

_FORMULA = r"^(?:\s*[-=+@＝＋－＠]|[\t\r])"
_HARMLESS = r"^(?:[-+]?(?:\d[\d.,]*|[.,]\d+)(?:[eE][-+]?\d+)?%?|[-+]inf|[-+]+|[=@])$"


def _defused(cells: pl.Series) -> pl.Series:
    """A leading apostrophe makes a spreadsheet take a cell as text."""
    risky = cells.str.contains(_FORMULA) & ~cells.str.contains(_HARMLESS)
    return ("'" + cells).zip_with(risky.fill_null(False), cells)


def _written(column: pl.Series) -> pl.Series:
    if not (column.dtype.is_numeric() or isinstance(column.dtype, pl.Datetime | pl.Time)):
        column = simplified(column)
    if column.dtype == pl.Boolean:  # as Python spells the labels in the names of other columns
        return column.cast(pl.String).str.to_titlecase()
    return _defused(column) if column.dtype == pl.String else column


def to_csv(frame: pl.DataFrame, header: bool = True) -> bytes:
    """UTF-8, with commas."""
    names = _defused(pl.Series(frame.columns, dtype=pl.String))
    top = pl.DataFrame({str(j): [name] for j, name in enumerate(names)})
    body = pl.DataFrame({str(j): _written(column.alias("")) for j, column in enumerate(frame)})
    parts = (top, body) if header else (body,)
    return "".join(part.write_csv(include_header=False) for part in parts).encode()
