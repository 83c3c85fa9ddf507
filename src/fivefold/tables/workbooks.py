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

from fivefold.errors import InputError, unknown
from fivefold.tables import limits
from fivefold.tables.cells.column import written
from fivefold.tables.dates import as_days_if_whole
from fivefold.tables.header import HEAD_ROWS, header_row, stripped
from fivefold.tables.options import Reading

Row: TypeAlias = dict[int, Any]  # the non-empty cells of a row, by column position

_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}  # xlsx, xlsb, ods
_SMALL = 5_000_000  # a sheet this small is cheap to load, however empty it is
_EMPTIEST = 10  # a larger sheet must not be emptier than this
_FILLED = re.compile(
    rb"""<(?:\w+:)?c(?:\s(?:[^>]*?\b)?r=["']([A-Z]{1,8})(\d{1,10}))?\b[^>]*(?<!/)>"""
)
_ROW = re.compile(rb"""<(?:\w+:)?row\b(?:[^>]*?\br=["'](\d{1,10}))?""")
_SHARED = re.compile(rb"""t=["']s["'][^>]*>\s*<(?:\w+:)?v>(\d{1,10})""")


class EmptySheet(InputError):
    """Raised when a sheet has no filled cells."""


def is_workbook(archive: zipfile.ZipFile) -> bool:
    return not _PARTS.isdisjoint(archive.namelist())


def split(
    file: IO[bytes], reading: Reading, known: Collection[str], owner: str
) -> tuple[list[str] | None, pl.DataFrame]:
    """Returns the header and the rows below it, from the named sheet or else the first that holds a
    table."""
    rows = _table(file, reading.sheet, owner)
    used = set[int]().union(*rows)
    places = range(min(used), max(used) + 1)
    head = [[_text(row.get(j, "")).strip() for j in places] for row in islice(rows, HEAD_ROWS)]
    top = header_row(head, known, reading.header)
    rows = rows if top is None else rows[top + 1 :]
    nothing = pl.repeat(None, len(rows), eager=True)
    columns = {j: _column([row.get(j) for row in rows]) for j in used}
    body = pl.DataFrame({str(j): columns.get(j, nothing) for j in places})
    return None if top is None else head[top], stripped(body)


def sheet_names(path: str) -> list[str]:
    """Returns the names of a workbook's visible sheets."""
    import python_calamine as calamine

    try:
        sheets = calamine.load_workbook(path).sheets_metadata
    except (calamine.CalamineError, OSError) as error:
        raise InputError(f"Cannot read {path}: {str(error).splitlines()[0]}") from None
    shown = calamine.SheetTypeEnum.WorkSheet, calamine.SheetVisibleEnum.Visible
    return [sheet.name for sheet in sheets if (sheet.typ, sheet.visible) == shown]


def _table(file: IO[bytes], sheet: str | int | None, owner: str) -> list[Row]:
    """Returns the rows of the chosen sheet, or else of the first with at least two rows and two
    columns.

    Visible sheets are tried first. If no sheet is that large, the first non-empty one is used.
    """
    import python_calamine as calamine

    archive, first = zipfile.ZipFile(file) if file.read(2) == b"PK" else None, list[Row]()
    size = sum(part.file_size for part in archive.infolist()) if archive else 0
    limits.check("bytes in an unpacked workbook", size, owner)
    try:
        file.seek(0)
        book = calamine.load_workbook(file)
        sheets = [s for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
        sheets.sort(key=lambda s: s.visible != calamine.SheetVisibleEnum.Visible)
        for name in (
            [s.name for s in sheets] if sheet is None else [_named(sheet, book.sheet_names)]
        ):
            if archive and "xl/workbook.xml" in archive.namelist():
                _measure(archive, name, owner)
            found = book.get_sheet_by_name(name, load_merged_cells=False)
            limits.check("cells in a sheet", found.height * found.width, owner)
            rows = _filled(found.iter_rows()) if found.height else []
            if len(rows) > 1 and len(set[int]().union(*rows[:HEAD_ROWS])) > 1:
                return rows
            first = first or rows
    except (calamine.CalamineError, ElementTree.ParseError, KeyError, RuntimeError) as error:
        raise InputError(f"Cannot read {owner}: {str(error).splitlines()[0]}") from None
    if not first:
        raise EmptySheet(f"{owner} is empty.")
    return first


def _measure(archive: zipfile.ZipFile, sheet: str, owner: str) -> None:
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
    if max(lengths, default=0) * xml.count(b"v>") > limits.LIMITS["bytes when unpacked"]:
        uses = (int(use[1]) for use in _SHARED.finditer(xml))
        limits.check(
            "bytes when unpacked", sum(lengths[u] for u in uses if u < len(lengths)), owner
        )
    cells = _FILLED.findall(xml)
    letters = max({b"A", *(column for column, _ in cells)}, key=lambda name: (len(name), name))
    width = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
    height = max(map(int, {b"1", *(row for _, row in cells)} - {b""}))
    if (b"", b"") in cells:  # a cell with no address follows the previous one in its row
        rows = _ROW.split(xml)
        width += max(len(_FILLED.findall(row)) for row in rows[::2])
        height = max(height, *(int(row or 0) for row in rows[1::2])) + rows.count(None)
    limits.check("columns", width, owner)
    if width * height > max(_SMALL, _EMPTIEST * len(cells)):
        raise InputError(
            f"The sheet {sheet!r} of {owner} is nearly empty, yet has a cell as far as row "
            f"{height:,} and column {width:,}. Delete the stray cells, or save it as CSV."
        )
    limits.check("cells in a sheet", width * height, owner)


def _filled(rows: Iterable[Sequence[Any]]) -> list[Row]:
    cells = ({j: cell for j, cell in enumerate(row) if cell != ""} for row in rows)
    return [row for row in cells if any(not isinstance(c, str) or c.strip() for c in row.values())]


def _named(sheet: str | int, names: list[str]) -> str:
    for spellings in (names, [name.casefold() for name in names], map(str, range(len(names)))):
        for name, spelling in zip(names, spellings, strict=True):
            if spelling in (sheet, str(sheet).casefold()):
                return name
    raise unknown("sheet", sheet, names)


def _column(cells: list[Any]) -> pl.Series:
    """Converts a sheet's cells to a column. Mixed types become strings, to be parsed like a text
    file's."""
    types = set(map(type, cells)) - {type(None)}
    if types > {str} and not written(pl.Series([c for c in cells if type(c) is str])).count():
        return _column([None if type(cell) is str else cell for cell in cells])
    if len(types) == 1 and types <= {str, bool, date, time, timedelta}:
        return pl.Series(cells)
    if types and types <= {int, float, bool}:
        column = pl.Series(cells, dtype=pl.Float64, strict=False)
        whole = ((column == column.floor()) & (column.abs() < 2**53)).all()
        return column.cast(pl.Int64) if whole else column  # a workbook stores all numbers as floats
    if types and types <= {date, datetime}:
        moments = [datetime.combine(c, time()) if type(c) is date else c for c in cells]
        return as_days_if_whole(pl.Series(moments, dtype=pl.Datetime("us")))
    return pl.Series([None if cell is None else _text(cell) for cell in cells], dtype=pl.String)


def _text(cell: Any) -> str:
    match cell:
        case bool():
            return str(cell).lower()
        case float() if cell.is_integer():
            return f"{cell:.0f}"
        case timedelta():
            return _text(cell.total_seconds())
    return f"{cell} 00:00:00" if type(cell) is date else str(cell)
