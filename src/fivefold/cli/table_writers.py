"""Writes tables as CSV, JSON Lines and Excel, such that no cell runs as a spreadsheet formula."""

import math
import re
from collections.abc import Iterable
from datetime import date, datetime
from decimal import Decimal
from typing import IO, Any

import polars as pl

from fivefold.errors import InputError
from fivefold.tables.frames import to_simple_dtype

_FORMULA_START_PATTERN = r"^(?:\s*[-=+@＝＋－＠]|[\t\r])"
_NOT_A_FORMULA_PATTERN = r"^(?:[-+]?(?:\d[\d.,]*|[.,]\d+)(?:[eE][-+]?\d+)?%?|[-+]inf|[-+]+|[=@])$"
_MAX_SHEET_ROWS = 2**20
_MAX_SHEET_COLUMNS = 2**14
_MAX_CELL_CHARACTERS = 2**15 - 1
_MAX_EXCEL_NUMBER_DIGITS = 15
# A character that XML forbids is written like _x001B_, so text of that form is escaped too.
_NEEDS_XML_ESCAPE_PATTERN = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[\dA-Fa-f]{4}_)")


def _escape_formulas(cells: pl.Series) -> pl.Series:
    """Puts an apostrophe before each cell that looks like a formula, so a spreadsheet shows it as
    text."""
    risky = cells.str.contains(_FORMULA_START_PATTERN) & ~cells.str.contains(_NOT_A_FORMULA_PATTERN)
    return ("'" + cells).zip_with(risky.fill_null(False), cells)


def _with_simple_dtype(column: pl.Series) -> pl.Series:
    if column.dtype.is_numeric() or isinstance(column.dtype, pl.Datetime | pl.Time):
        return column
    return to_simple_dtype(column.alias("")).alias(column.name)


def _prepare_csv_column(column: pl.Series) -> pl.Series:
    column = _with_simple_dtype(column)
    if column.dtype == pl.Boolean:  # "True" and "False", to match column names such as p_True
        return column.cast(pl.String).str.to_titlecase()
    return _escape_formulas(column) if column.dtype == pl.String else column


def frame_to_csv_bytes(frame: pl.DataFrame, header: bool = True, separator: str = ",") -> bytes:
    """Returns the frame as CSV, in UTF-8."""
    names = _escape_formulas(pl.Series(frame.columns, dtype=pl.String))
    top = pl.DataFrame({str(j): [name] for j, name in enumerate(names)})
    body = pl.DataFrame(
        {str(j): _prepare_csv_column(column.alias("")) for j, column in enumerate(frame)}
    )
    parts = (top, body) if header else (body,)
    texts = (part.write_csv(include_header=False, separator=separator) for part in parts)
    return "".join(texts).encode()


def frame_to_json_lines_bytes(frame: pl.DataFrame) -> bytes:
    columns = {c.name: c if c.dtype.is_nested() else _with_simple_dtype(c) for c in frame}
    return pl.DataFrame(columns).write_ndjson().encode()


def write_workbook(batches: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    workbook, rows = Workbook(write_only=True), 1
    sheet = workbook.create_sheet()

    def cell(value: Any) -> Any:
        if not isinstance(value := _to_excel_value(value), str):
            return value
        text = WriteOnlyCell(sheet, value)
        text.data_type = "s"  # or =1+1 would be a formula, and #N/A an error
        return text

    try:
        for number, part in enumerate(batches):
            if (rows := rows + len(part)) > _MAX_SHEET_ROWS or part.width > _MAX_SHEET_COLUMNS:
                raise _workbook_limit_error(
                    f"{_MAX_SHEET_ROWS - 1:,} rows of {_MAX_SHEET_COLUMNS:,} columns"
                )
            if number == 0:
                sheet.append([*map(cell, part.columns)])
            for row in zip(*(_with_simple_dtype(column).to_list() for column in part), strict=True):
                sheet.append([*map(cell, row)])
    finally:
        workbook.save(file)  # which also deletes the library's temporary file


def _to_excel_value(value: Any) -> Any:
    """Returns the value for an Excel cell, as text if Excel's numbers or dates would alter the
    value."""
    if isinstance(value, str):
        value = _NEEDS_XML_ESCAPE_PATTERN.sub(lambda found: f"_x{ord(found[0]):04X}_", value)
        if len(value) > _MAX_CELL_CHARACTERS:
            raise _workbook_limit_error(f"{_MAX_CELL_CHARACTERS:,} characters in a cell")
    elif isinstance(value, float):
        return value if math.isfinite(value) else None if math.isnan(value) else str(value)
    elif isinstance(value, int | Decimal):
        exact = Decimal(value)
        return f"{exact:f}" if len(exact.as_tuple().digits) > _MAX_EXCEL_NUMBER_DIGITS else value
    elif isinstance(value, date) and (
        value.year <= 1900 or (isinstance(value, datetime) and value.tzinfo)
    ):
        return value.isoformat()
    return value


def _workbook_limit_error(limit: str) -> InputError:
    return InputError(f"A workbook holds at most {limit}. Write .csv or .parquet.")
