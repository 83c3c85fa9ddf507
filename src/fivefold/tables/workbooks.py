"""Reads Excel and OpenDocument workbooks with Calamine: finds the sheet, its header and its
columns."""

import re
import zipfile
from collections.abc import Collection, Iterable, Sequence
from datetime import date, datetime, time, timedelta
from itertools import islice
from typing import IO, Any, TypeAlias
from xml.etree import ElementTree

import polars as pl

from fivefold.errors import InputError, unknown_name_error
from fivefold.tables import limits
from fivefold.tables.cells.column import strip_and_null_missing
from fivefold.tables.dates import to_dates_if_all_midnight
from fivefold.tables.header import HEADER_SEARCH_ROWS, find_header_row, strip_whitespace
from fivefold.tables.options import ReadSettings

Row: TypeAlias = dict[int, Any]  # the non-empty cells of a row, by column position

_WORKBOOK_ARCHIVE_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}  # xlsx, xlsb, ods
_MAX_SPARSE_SHEET_CELLS = 5_000_000  # a sheet this small is cheap to load, however empty it is
_MAX_CELLS_PER_FILLED_CELL = 10  # a larger sheet must not be emptier than this
_FILLED_CELL_XML = re.compile(
    rb"""<(?:\w+:)?c(?:\s(?:[^>]*?\b)?r=["']([A-Z]{1,8})(\d{1,10}))?\b[^>]*(?<!/)>"""
)
_ROW_XML = re.compile(rb"""<(?:\w+:)?row\b(?:[^>]*?\br=["'](\d{1,10}))?""")
_SHARED_STRING_XML = re.compile(rb"""t=["']s["'][^>]*>\s*<(?:\w+:)?v>(\d{1,10})""")


class EmptySheetError(InputError):
    """Raised when a sheet has no filled cells."""


def is_workbook(archive: zipfile.ZipFile) -> bool:
    return not _WORKBOOK_ARCHIVE_MEMBERS.isdisjoint(archive.namelist())


def read_header_and_body(
    file: IO[bytes], reading: ReadSettings, known: Collection[str], table_name: str
) -> tuple[list[str] | None, pl.DataFrame]:
    """Returns the header and the rows below it, from the named sheet or else the first that holds a
    table."""
    rows = _read_sheet_rows(file, reading.sheet, table_name)
    used = set[int]().union(*rows)
    places = range(min(used), max(used) + 1)
    head = [
        [_cell_to_string(row.get(j, "")).strip() for j in places]
        for row in islice(rows, HEADER_SEARCH_ROWS)
    ]
    top = find_header_row(head, known, reading.header)
    rows = rows if top is None else rows[top + 1 :]
    nothing = pl.repeat(None, len(rows), eager=True)
    columns = {j: _cells_to_series([row.get(j) for row in rows]) for j in used}
    body = pl.DataFrame({str(j): columns.get(j, nothing) for j in places})
    return None if top is None else head[top], strip_whitespace(body)


def sheet_names(path: str) -> list[str]:
    """Returns the names of a workbook's visible sheets."""
    import python_calamine as calamine

    try:
        sheets = calamine.load_workbook(path).sheets_metadata
    except (calamine.CalamineError, OSError) as error:
        raise InputError(f"Cannot read {path}: {str(error).splitlines()[0]}") from None
    shown = calamine.SheetTypeEnum.WorkSheet, calamine.SheetVisibleEnum.Visible
    return [sheet.name for sheet in sheets if (sheet.typ, sheet.visible) == shown]


def _read_sheet_rows(file: IO[bytes], sheet: str | int | None, table_name: str) -> list[Row]:
    """Returns the rows of the chosen sheet, or else of the first with at least two rows and two
    columns.

    Visible sheets are tried first. If no sheet is that large, the first non-empty one is used.
    """
    import python_calamine as calamine

    archive, first = zipfile.ZipFile(file) if file.read(2) == b"PK" else None, list[Row]()
    size = sum(part.file_size for part in archive.infolist()) if archive else 0
    limits.check_limit("bytes in an unpacked workbook", size, table_name)
    try:
        file.seek(0)
        book = calamine.load_workbook(file)
        sheets = [s for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
        sheets.sort(key=lambda s: s.visible != calamine.SheetVisibleEnum.Visible)
        for name in (
            [s.name for s in sheets]
            if sheet is None
            else [_find_sheet_name(sheet, book.sheet_names)]
        ):
            if archive and "xl/workbook.xml" in archive.namelist():
                _check_sheet_size(archive, name, table_name)
            found = book.get_sheet_by_name(name, load_merged_cells=False)
            limits.check_limit("cells in a sheet", found.height * found.width, table_name)
            rows = _non_empty_rows(found.iter_rows()) if found.height else []
            if len(rows) > 1 and len(set[int]().union(*rows[:HEADER_SEARCH_ROWS])) > 1:
                return rows
            first = first or rows
    except (calamine.CalamineError, ElementTree.ParseError, KeyError, RuntimeError) as error:
        raise InputError(f"Cannot read {table_name}: {str(error).splitlines()[0]}") from None
    if not first:
        raise EmptySheetError(f"{table_name} is empty.")
    return first


def _check_sheet_size(archive: zipfile.ZipFile, sheet: str, table_name: str) -> None:
    """Raises an error if an xlsx sheet would take too much memory, judging by its XML.

    Calamine allocates a sheet's whole bounding rectangle, and copies a shared string for each use.
    """

    def elements(part: str) -> list[dict[str, str]]:
        every = ElementTree.fromstring(archive.read(part)).iter()
        return [{k.rpartition("}")[2]: v for k, v in one.attrib.items()} for one in every]

    ids = {one["name"]: one["id"] for one in elements("xl/workbook.xml") if "sheetId" in one}
    parts = {one.get("Id"): one.get("Target", "") for one in elements("xl/_rels/workbook.xml.rels")}
    xml = archive.read("xl/" + parts[ids[sheet]].lstrip("/").removeprefix("xl/"))
    shared = b"".join(archive.read(name) for name in archive.namelist() if "sharedStrings" in name)
    lengths = [len(entry) for entry in shared.split(b"si>")[1::2]]
    if max(lengths, default=0) * xml.count(b"v>") > limits.SIZE_LIMITS["bytes when unpacked"]:
        uses = (int(use[1]) for use in _SHARED_STRING_XML.finditer(xml))
        limits.check_limit(
            "bytes when unpacked", sum(lengths[u] for u in uses if u < len(lengths)), table_name
        )
    cells = _FILLED_CELL_XML.findall(xml)
    letters = max({b"A", *(column for column, _ in cells)}, key=lambda name: (len(name), name))
    width = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
    height = max(map(int, {b"1", *(row for _, row in cells)} - {b""}))
    if (b"", b"") in cells:  # a cell with no address follows the previous one in its row
        rows = _ROW_XML.split(xml)
        width += max(len(_FILLED_CELL_XML.findall(row)) for row in rows[::2])
        height = max(height, *(int(row or 0) for row in rows[1::2])) + rows.count(None)
    limits.check_limit("columns", width, table_name)
    if width * height > max(_MAX_SPARSE_SHEET_CELLS, _MAX_CELLS_PER_FILLED_CELL * len(cells)):
        raise InputError(
            f"The sheet {sheet!r} of {table_name} is nearly empty, yet has a cell as far as row "
            f"{height:,} and column {width:,}. Delete the stray cells, or save it as CSV."
        )
    limits.check_limit("cells in a sheet", width * height, table_name)


def _non_empty_rows(rows: Iterable[Sequence[Any]]) -> list[Row]:
    cells = ({j: cell for j, cell in enumerate(row) if cell != ""} for row in rows)
    return [row for row in cells if any(not isinstance(c, str) or c.strip() for c in row.values())]


def _find_sheet_name(sheet: str | int, names: list[str]) -> str:
    for spellings in (names, [name.casefold() for name in names], map(str, range(len(names)))):
        for name, spelling in zip(names, spellings, strict=True):
            if spelling in (sheet, str(sheet).casefold()):
                return name
    raise unknown_name_error("sheet", sheet, names)


def _cells_to_series(cells: list[Any]) -> pl.Series:
    """Converts a sheet's cells to a column. Mixed types become strings, to be parsed like a text
    file's."""
    types = set(map(type, cells)) - {type(None)}
    if (
        types > {str}
        and not strip_and_null_missing(pl.Series([c for c in cells if type(c) is str])).count()
    ):
        return _cells_to_series([None if type(cell) is str else cell for cell in cells])
    if len(types) == 1 and types <= {str, bool, date, time, timedelta}:
        return pl.Series(cells)
    if types and types <= {int, float, bool}:
        column = pl.Series(cells, dtype=pl.Float64, strict=False)
        whole = ((column == column.floor()) & (column.abs() < 2**53)).all()
        return column.cast(pl.Int64) if whole else column  # a workbook stores all numbers as floats
    if types and types <= {date, datetime}:
        datetimes = [datetime.combine(c, time()) if type(c) is date else c for c in cells]
        return to_dates_if_all_midnight(pl.Series(datetimes, dtype=pl.Datetime("us")))
    return pl.Series(
        [None if cell is None else _cell_to_string(cell) for cell in cells], dtype=pl.String
    )


def _cell_to_string(cell: Any) -> str:
    match cell:
        case bool():
            return str(cell).lower()
        case float() if cell.is_integer():
            return f"{cell:.0f}"
        case timedelta():
            return _cell_to_string(cell.total_seconds())
    return f"{cell} 00:00:00" if type(cell) is date else str(cell)
