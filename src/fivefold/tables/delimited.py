"""Cutting a text file into its header and its cells. PyArrow does it."""

import csv
import io
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from fivefold.errors import InputError, Notice
from fivefold.tables import limits
from fivefold.tables.dialects import Dialect
from fivefold.tables.header import HEAD_ROWS, header_row
from fivefold.tables.names import numbered


def split(
    text: bytes, dialect: Dialect, header: bool, known: Collection[str], owner: str
) -> tuple[list[str] | None, pl.DataFrame, list[Notice]]:
    """The header, and the rows below it as strings. A short row is filled; a long one, refused."""
    head = list(islice(_records(text, dialect, owner), HEAD_ROWS))
    rows = [[cell.strip() for cell in cells] for *_, cells in head]
    if not rows:
        return None, pl.DataFrame(), []
    limits.check("columns", max(map(len, rows)), owner)
    top = header_row(rows, known) if header else 0
    names, skipped = (rows[top], head[top][1]) if header else (None, 0)
    usual = Counter(map(len, rows[top + header :] or rows[top:])).most_common(1)[0][0]
    width = max(usual, len(rows[top]))
    fewest, most = (_reach(names), len(names)) if names else (width, width)
    limits.check("cells", width * text.count(b"\n"), owner)
    start = 0
    for _ in range(skipped):
        start = text.find(b"\n", start) + 1 or len(text)
    body, odd = _cut(memoryview(text)[start:], dialect, width, owner)

    below = ((line, cells) for line, _, cells in _records(text, dialect, owner) if line > skipped)
    spilt = any(column.str.contains(r"\S").any() for column in body.get_columns()[most:])
    if spilt or any(_reach(cells) > most for cells in odd.values()):
        line, cells = next((line, cells) for line, cells in below if _reach(cells) > most)
        raise _misfit(owner, line, cells, most, dialect)
    notices = []
    if short := sum(len(cells) < fewest and _reach(cells) > 0 for cells in odd.values()):
        line, cells = next((line, cells) for line, cells in below if len(cells) < fewest)
        if usual == 1 and fewest > 2:  # lines of prose, or of another separator
            raise _misfit(owner, line, cells, fewest, dialect)
        message = (
            f"{owner} has fewer than {fewest} cells in line {line}"
            f"{f' and {short - 1:,} more' * (short > 1)}. The last cells were taken as missing. "
            "If it is an earlier cell that is absent, mend the line."
        )
        notices.append(Notice("short_rows", message))
    return names, _merged(body, odd), notices


def _misfit(owner: str, line: int, cells: list[str], width: int, dialect: Dialect) -> InputError:
    return InputError(
        f"{owner} has {len(cells)} cells in line {line}, where {width} are expected. "
        f"Mend that line, or pass separator if it is not {dialect.separator!r}."
    )


def _reach(cells: list[str]) -> int:
    """The number of cells, less the empty ones at the end."""
    return next((j for j in range(len(cells), 0, -1) if cells[j - 1].strip()), 0)


def _rows(lines: Any, dialect: Dialect, owner: str) -> Iterator[tuple[int, list[str]]]:
    """Each row's last line, and its cells. Unlike PyArrow's, these rows may be of any width."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.LIMITS["characters in a cell"]))
    reader = csv.reader(
        lines,
        delimiter=dialect.separator,
        quotechar=dialect.quote or None,
        quoting=csv.QUOTE_MINIMAL if dialect.quote else csv.QUOTE_NONE,
        escapechar=dialect.escape or None,
    )
    try:
        for cells in reader:
            yield reader.line_num, cells
    except csv.Error:  # its only one, unless it is told to be strict
        raise limits.exceeded("characters in a cell", owner) from None


def _records(text: bytes, dialect: Dialect, owner: str) -> Iterator[tuple[int, int, list[str]]]:
    """The first line, the last line and the cells of each row that is not empty."""
    first = 1
    for last, cells in _rows(io.TextIOWrapper(io.BytesIO(text), "utf-8"), dialect, owner):
        if _reach(cells):
            yield first, last, cells
        first = last + 1


def _cut(
    body: memoryview, dialect: Dialect, width: int, owner: str
) -> tuple[pl.DataFrame, dict[int, list[str]]]:
    """The rows that have `width` cells; and the others, by their position among all."""
    import pyarrow as pa
    from pyarrow import csv as arrow

    names, odd = numbered(width), {}
    if not body:
        return pl.DataFrame(schema=dict.fromkeys(names, pl.String)), {}

    def keep(row: Any) -> str:
        odd[row.number - 1] = row.text
        return "skip"

    try:
        table = arrow.read_csv(
            pa.BufferReader(pa.py_buffer(body)),
            arrow.ReadOptions(
                column_names=names, block_size=limits.LIMITS["bytes in a line"], use_threads=False
            ),
            arrow.ParseOptions(
                delimiter=dialect.separator,
                quote_char=dialect.quote or False,
                escape_char=dialect.escape or False,
                newlines_in_values=True,
                invalid_row_handler=keep,
            ),
            arrow.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid:  # a row is longer than a block
        raise limits.exceeded("bytes in a line", owner) from None
    cells = (next(_rows([line], dialect, owner))[1] for line in odd.values())
    return pl.DataFrame(table), dict(zip(odd, cells, strict=True))


def _merged(body: pl.DataFrame, odd: dict[int, list[str]]) -> pl.DataFrame:
    """All rows, in the file's order."""
    if not odd:
        return body
    filled = [(cells + [""] * body.width)[: body.width] for cells in odd.values()]
    places = np.concatenate([np.delete(np.arange(len(body) + len(odd)), list(odd)), list(odd)])
    return pl.concat([body, pl.DataFrame(filled, body.schema, orient="row")])[np.argsort(places)]
