"""Excel workbooks."""

import io
import re
import zipfile
import zlib
from collections.abc import Collection

import polars as pl

from fivefold.errors import InputError, unknown
from fivefold.tables import limits
from fivefold.tables.dates import as_days_if_whole
from fivefold.tables.header import HEAD_ROWS, header_row

_TITLE_ROWS = 1000  # of the sheet, empty ones included


def check_size(data: bytes, owner: str) -> None:
    """The reader holds a sheet's whole rectangle, and a copy of a shared string for each use."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            parts = archive.infolist()
            limits.check("bytes in an unpacked workbook", sum(p.file_size for p in parts), owner)
            if "xl/workbook.xml" not in archive.namelist():
                raise InputError(f"{owner} is a zip archive, not an xlsx workbook. Unpack it.")
            shared = b"".join(archive.read(p) for p in parts if "sharedStrings" in p.filename)
            lengths = [len(entry[0]) for entry in re.finditer(rb"(?s).*?(?:si>|$)", shared)][1::2]
            for part in parts:
                _check_sheet(archive.read(part), lengths, owner)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
        raise InputError(f"{owner} is damaged or locked. Save it again.") from None


def _check_sheet(xml: bytes, lengths: list[int], owner: str) -> None:
    rows = columns = 0
    for cell in re.finditer(rb"""\sr=["']([A-Z]{1,7})(\d{1,10})["'][^>/]*>""", xml):
        rows = max(rows, int(cell[2]))
        columns = max(columns, len(cell[1]) << 56 | int.from_bytes(cell[1]))
    letters = (columns % 2**56).to_bytes(columns >> 56)
    width = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
    limits.check("cells in a sheet", rows * width, owner)
    uses = (int(use[1]) for use in re.finditer(rb"""t=["']s["'][^>]*>\s*<v>(\d{1,10})""", xml))
    copied = sum(lengths[use] for use in uses if use < len(lengths))
    limits.check("bytes when unpacked", copied, owner)


def split(
    data: bytes, sheet: str | int | None, header: bool, known: Collection[str], owner: str
) -> tuple[list[str] | None, pl.DataFrame]:
    """The header and the rows below it, of the sheet named or the first that holds a table."""
    import fastexcel

    try:
        book = fastexcel.read_excel(data)
        heads = {}
        for name in book.sheet_names if sheet is None else [_sheet_name(sheet, book.sheet_names)]:
            cells = book.load_sheet(
                name, header_row=None, skip_rows=0, n_rows=_TITLE_ROWS, dtypes="string"
            ).to_polars()
            rows = ([(cell or "").strip() for cell in row] for row in cells.iter_rows())
            if head := [(i, row) for i, row in enumerate(rows) if any(row)][:HEAD_ROWS]:
                heads[name] = head
                if cells.width > 1 and len(head) > 1:
                    heads = {name: head}
                    break
        if not heads:
            raise InputError(f"{owner} is empty.")
        name, head = next(iter(heads.items()))
        top, names = head[header_row([row for _, row in head], known)] if header else (-1, None)
        # Read again below the header, since numbers read as strings are rounded.
        body = book.load_sheet(name, header_row=None, skip_rows=top + 1, schema_sample_rows=None)
        return names, pl.DataFrame([_as_typed(column) for column in body.to_polars()])
    except fastexcel.FastExcelError as error:
        raise InputError(f"Cannot read {owner}: {str(error).splitlines()[0]}") from None


def _as_typed(column: pl.Series) -> pl.Series:
    """A workbook stores whole numbers as floats, and days and times of day as moments."""
    if column.dtype.is_float() and ((column == column.floor()) & (column.abs() < 2**53)).all():
        return column.cast(pl.Int64)
    if isinstance(column.dtype, pl.Datetime):
        return column.dt.time() if (column.dt.year() < 1900).all() else as_days_if_whole(column)
    return column


def _sheet_name(sheet: str | int, names: list[str]) -> str:
    for spellings in (names, [name.casefold() for name in names], map(str, range(len(names)))):
        for name, spelling in zip(names, spellings, strict=True):
            if spelling in (sheet, str(sheet).casefold()):
                return name
    raise unknown("sheet", sheet, names)
