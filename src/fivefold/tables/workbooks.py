"""Excel workbooks: which sheet holds the table, its header, and its columns."""

import io
import re
import warnings
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import islice, pairwise
from typing import Any, TypeAlias

import polars as pl

from fivefold.errors import InputError, unknown
from fivefold.tables import limits
from fivefold.tables.header import HEAD_ROWS, header_row
from fivefold.tables.options import Reading
from fivefold.tables.sheets import column_of, text_of

Row: TypeAlias = dict[int, Any]  # the cells that are filled, by their column
Reader: TypeAlias = Callable[[str], Iterator[Sequence[Any]]]  # the rows of the sheet of that name

_SMALL = 1_000_000  # cells in a rectangle that is cheap to hold, however empty it is
_EMPTIEST = 10  # a larger one may have so many places for each cell that exists
_COLUMN, _ROW = re.compile(rb'<c r="([A-Z]+)'), re.compile(rb'<c r="[A-Z]+(\d{1,10})')
_UNPLACED = (
    re.compile(rb'<c(?:>|\s(?!r="[A-Z]+\d))'),
    re.compile(rb":c[\s>]"),
)  # or placed unusually
_SHARED = re.compile(rb"""t=["']s["'][^>]*>\s*<(?:\w+:)?v>(\d{1,10})""")


def split(
    data: bytes, reading: Reading, known: Collection[str], owner: str
) -> tuple[list[str] | None, pl.DataFrame]:
    """The header and the rows below it, of the sheet named or the first visible table."""
    import python_calamine as calamine

    sheet, header = reading.sheet, reading.header
    sparse = data.startswith(b"PK") and _is_sparse(data, owner)
    try:
        book = calamine.load_workbook(io.BytesIO(data))
        sheets = [s for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
        sheets.sort(key=lambda s: s.visible != calamine.SheetVisibleEnum.Visible)
        names = [s.name for s in sheets] if sheet is None else [_named(sheet, book.sheet_names)]

        def whole(name: str) -> Iterator[Sequence[Any]]:
            found = book.get_sheet_by_name(name)
            return found.iter_rows() if found.height else iter(())

        with warnings.catch_warnings(action="ignore"):  # about styles that openpyxl passes over
            rows = _first_table(names, _streamed(data, owner) if sparse else whole, owner)
    except calamine.CalamineError as error:
        raise InputError(f"Cannot read {owner}: {str(error).splitlines()[0]}") from None
    used = set[int]().union(*rows)
    limits.check("cells in a sheet", len(rows) * len(used), owner)
    places = range(min(used), max(used) + 1)
    head = [[text_of(row.get(j, "")).strip() for j in places] for row in islice(rows, HEAD_ROWS)]
    top = header_row(head, known) if header else -1
    rows = rows[top + 1 :]
    nothing = pl.repeat(None, len(rows), eager=True)
    columns = {j: column_of([row.get(j) for row in rows]) for j in used}
    body = pl.DataFrame({str(j): columns.get(j, nothing) for j in places})
    return head[top] if header else None, body


def _is_sparse(data: bytes, owner: str) -> bool:
    """Whether a sheet may be mostly empty. Calamine would hold its whole rectangle in memory."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            parts = archive.infolist()
            limits.check("bytes in an unpacked workbook", sum(p.file_size for p in parts), owner)
            if "xl/workbook.xml" not in archive.namelist():
                raise InputError(f"{owner} is a zip archive, not an xlsx workbook. Unpack it.")
            shared = b"".join(archive.read(p) for p in parts if "sharedStrings" in p.filename)
            lengths = [len(entry) for entry in shared.split(b"si>")[1::2]]
            return sum(_measure(archive.read(part), lengths, owner) for part in parts) > 0
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
        raise InputError(f"{owner} is damaged or locked. Save it again.") from None


def _measure(xml: bytes, lengths: list[int], owner: str) -> bool:
    """Whether a part is a sparse sheet. A shared string counts once for each use."""
    if b"sheetData" not in xml:
        return False
    if max(lengths, default=0) * xml.count(b"v>") > limits.LIMITS["bytes when unpacked"]:
        uses = (int(use[1]) for use in _SHARED.finditer(xml))
        copied = sum(lengths[use] for use in uses if use < len(lengths))
        limits.check("bytes when unpacked", copied, owner)
    if any(pattern.search(xml) for pattern in _UNPLACED):
        ends = [0, *(end.end() for end in re.finditer(rb"row>", xml)), len(xml)]
        cells = [xml.count(b"<c", *row) + xml.count(b":c ", *row) for row in pairwise(ends)]
        limits.check("columns", max(cells), owner)
        limits.check("cells in a sheet", sum(cells), owner)
        return True
    rows = _ROW.findall(xml)
    letters = max({b"A", *_COLUMN.findall(xml)}, key=lambda name: (len(name), name))[:8]
    width = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
    return width * max(map(int, {b"1", *rows})) > max(_SMALL, _EMPTIEST * len(rows))


def _streamed(data: bytes, owner: str) -> Reader:
    """openpyxl is four times as slow as calamine, but holds one row at a time."""
    import openpyxl

    def rows(name: str) -> Iterator[Sequence[Any]]:
        try:
            sheet = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)[name]
            sheet.reset_dimensions()
            for count, row in enumerate(sheet.iter_rows()):
                limits.check("rows", count, owner)
                yield [None if cell.data_type == "e" else cell.value for cell in row]
        except InputError:
            raise
        except Exception:  # it has no error of its own
            raise InputError(f"{owner} is damaged or locked. Save it again.") from None

    return rows


def _first_table(names: list[str], read: Reader, owner: str) -> list[Row]:
    """The first sheet with two rows and two columns; failing that, the first with anything."""
    first: list[Row] = []
    for name in names:
        rows = _filled(read(name), owner)
        if len(rows) > 1 and len(set[int]().union(*rows[:HEAD_ROWS])) > 1:
            return rows
        first = first or rows
    if not first:
        raise InputError(f"{owner} is empty.")
    return first


def _filled(rows: Iterable[Sequence[Any]], owner: str) -> list[Row]:
    kept, cells = [], 0
    for row in filter(None, rows):
        limits.check("cells in a sheet", cells := cells + len(row), owner)
        limits.check("columns", len(row), owner)
        filled = {j: cell for j, cell in enumerate(row) if cell is not None and cell != ""}
        if any(not isinstance(cell, str) or cell.strip() for cell in filled.values()):
            kept.append(filled)
    return kept


def _named(sheet: str | int, names: list[str]) -> str:
    for spellings in (names, [name.casefold() for name in names], map(str, range(len(names)))):
        for name, spelling in zip(names, spellings, strict=True):
            if spelling in (sheet, str(sheet).casefold()):
                return name
    raise unknown("sheet", sheet, names)
