"""Cutting a text file into its header and its cells. PyArrow does it."""

import csv
import io
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from fivefold.errors import InputError, Notice
from fivefold.tables import limits
from fivefold.tables.dialects import Dialect
from fivefold.tables.header import HEAD_ROWS, header_row, stripped
from fivefold.tables.names import numbered

_THREADED = 2**21  # bytes, from which several threads cut a text
_BLOCK, _A_COLUMN = 2**20, 2**12  # bytes that each then takes at once: at least, and for a column


class Splitter:
    """Cuts a file into rows of stripped strings, whole or in pieces that end where a row does.

    A short row is filled; a long one, refused.
    """

    def __init__(self, dialect: Dialect, header: bool, known: Collection[str], owner: str) -> None:
        self.dialect, self.header, self.known, self.owner = dialect, header, known, owner
        self.names: list[str] | None = None  # the header, once it is found
        self._width = self._lines = self._short_rows = 0

    def rows(self, text: bytes) -> pl.DataFrame:
        """Those of the next piece. The first gives the header and the width."""
        before, breaks, dialect, owner = self._lines, text.count(b"\n"), self.dialect, self.owner
        self._lines += breaks
        skipped = 0 if self._width else self._read_head(text)
        if not self._width:
            return pl.DataFrame()
        limits.check("cells", self._width * breaks, owner)
        start, fewest, most = 0, self._fewest, self._most
        for _ in range(skipped):
            start = text.find(b"\n", start) + 1 or len(text)
        used = dialect if dialect.quote.encode() in text else replace(dialect, quote="")
        body, odd = _cut(memoryview(text)[start:], used, self._width, owner)

        records = _records(text, dialect, owner)
        below = ((before + line, cells) for line, _, cells in records if line > skipped)
        spilt = any(column.count() for column in body.get_columns()[most:])
        if spilt or any(_reach(cells) > most for cells in odd.values()):
            line, cells = next((line, cells) for line, cells in below if _reach(cells) > most)
            raise _misfit(owner, line, cells, most, dialect)
        short = sum(len(cells) < fewest and _reach(cells) > 0 for cells in odd.values())
        if short and not self._short_rows:
            self._first_short, cells = next(row for row in below if len(row[1]) < fewest)
            if self._usual == 1 and fewest > 2:  # lines of prose, or of another separator
                raise _misfit(owner, self._first_short, cells, fewest, dialect)
        self._short_rows += short
        return _merged(body, odd)

    def notices(self) -> list[Notice]:
        """About all the pieces so far."""
        if not (short := self._short_rows):
            return []
        message = (
            f"{self.owner} has fewer than {self._fewest} cells in line {self._first_short}"
            f"{f' and {short - 1:,} more' * (short > 1)}. The last cells were taken as missing. "
            "If it is an earlier cell that is absent, mend the line."
        )
        return [Notice("short_rows", message)]

    def _read_head(self, text: bytes) -> int:
        """Find the header and the width. Gives the number of lines above the data."""
        head = list(islice(_records(text, self.dialect, self.owner), HEAD_ROWS))
        rows = [[cell.strip() for cell in cells] for *_, cells in head]
        if not rows:
            return 0
        limits.check("columns", max(map(len, rows)), self.owner)
        top = header_row(rows, self.known) if self.header else 0
        self.names, skipped = (rows[top], head[top][1]) if self.header else (None, 0)
        widths = Counter(map(len, rows[top + self.header :] or rows[top:]))
        self._usual = widths.most_common(1)[0][0]
        self._width = self._fewest = self._most = max(self._usual, len(rows[top]))
        if self.names:
            self._fewest, self._most = _reach(self.names), len(self.names)
        return skipped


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

    def read(block: int, handler: Any) -> Any:
        """Only on one thread is it known which row is odd."""
        return arrow.read_csv(
            pa.BufferReader(pa.py_buffer(body)),
            arrow.ReadOptions(column_names=names, block_size=block, use_threads=not handler),
            arrow.ParseOptions(
                delimiter=dialect.separator,
                quote_char=dialect.quote or False,
                escape_char=dialect.escape or False,
                newlines_in_values=bool(dialect.quote or dialect.escape),  # which is slower
                invalid_row_handler=handler,
            ),
            arrow.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                check_utf8=False,
                null_values=[""],
                strings_can_be_null=True,
            ),
        )

    table, longest = None, limits.LIMITS["bytes in a line"]
    if len(body) > _THREADED:
        with suppress(pa.ArrowInvalid):
            table = read(min(max(_BLOCK, _A_COLUMN * width), longest), None)
    try:
        table = read(longest, keep) if table is None else table
    except pa.ArrowInvalid:  # a row is longer than a block
        raise limits.exceeded("bytes in a line", owner) from None
    padded = [name for name, column in zip(names, table.columns, strict=True) if _spaced(column)]
    frame = stripped(pl.DataFrame(pl.from_arrow(table, rechunk=False)), padded)
    cells = (next(_rows([line], dialect, owner))[1] for line in odd.values())
    return frame, dict(zip(odd, cells, strict=True))


def _spaced(column: Any) -> bool:
    """Whether any of its bytes may be a part of a space: in ASCII, or beyond it and so negative."""
    buffers = (chunk.buffers()[2] for chunk in column.chunks)
    return any(np.frombuffer(one, np.int8).min() <= ord(" ") for one in buffers if one)


def _merged(body: pl.DataFrame, odd: dict[int, list[str]]) -> pl.DataFrame:
    """All rows, in the file's order."""
    if not odd:
        return body
    filled = [(cells + [""] * body.width)[: body.width] for cells in odd.values()]
    places = np.concatenate([np.delete(np.arange(len(body) + len(odd)), list(odd)), list(odd)])
    others = stripped(pl.DataFrame(filled, body.schema, orient="row"))
    return pl.concat([body, others])[np.argsort(places)]
