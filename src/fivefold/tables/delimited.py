"""Splits CSV and other delimited text into a header and cells, a chunk at a time, with PyArrow."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from fivefold.errors import InputError, Notice
from fivefold.kernels.threads import allowed, parallel_map
from fivefold.tables import limits
from fivefold.tables.decoding import Text, line_ends
from fivefold.tables.dialects import Dialect, quoting_of, separator_of, spelling_of
from fivefold.tables.header import header_row, stripped
from fivefold.tables.names import numbered
from fivefold.tables.options import Reading

_THREADED = 2**21  # a shorter text is split on one thread


class Splitter:
    """Splits delimited text into rows of stripped strings.

    A row with too few cells is padded with missing values. A row with too many is an error.
    """

    def __init__(
        self, text: Text, reading: Reading, known: Collection[str], usual: str | None
    ) -> None:
        self.text, self.name, self._piece = text, text.name, text.read(limits.batch_bytes())
        while self._piece.isspace() and (more := text.read(limits.batch_bytes())):
            self._piece += more
        separator = reading.separator or separator_of(self._piece, reading.header, known, usual)
        self.dialect = quoting_of(self._piece, separator, text.more)
        head = self.dialect.head(self.dialect.standard(self._piece))
        rows = [[cell.strip() for cell in record.cells] for record in head] or [[]]
        limits.check("columns", max(map(len, rows)), self.name)
        top = header_row(rows, known, reading.header) if head else None
        self.header = None if top is None else rows[top]
        self._skipped = 0 if top is None else head[top].last  # lines
        data = rows if top is None else rows[top + 1 :] or rows[top:]
        self._usual = Counter(map(len, data)).most_common(1)[0][0]
        self.width = self._fewest = self._most = max(self._usual, len(rows[top or 0]))
        if self.header:
            self._fewest, self._most = _reach(self.header), len(self.header)
        self._short_rows = self._first_short = 0

    def frames(self) -> Iterator[pl.DataFrame]:
        """Yields at least one frame. A row that continues past the end of a chunk goes into the
        next frame."""
        settled = '"' in self._piece or self.dialect.quote != '"'
        text = self.dialect.standard(self._piece).split("\n", self._skipped)[-1]
        while True:
            frame, held = self._rows(text)
            yield frame
            if len(held) > limits.LIMITS["bytes in a line"] or not (
                piece := self.text.read(limits.batch_bytes(self.width))
            ):
                break
            # The first escaped quote may come long after the first quoted cell.
            if settled:
                self.dialect = spelling_of(self.dialect, held + piece, self.text.more)
            elif settled := '"' in piece:
                self.dialect = quoting_of(piece, self.dialect.separator, self.text.more)
            text = held + self.dialect.standard(piece)
        if held:
            raise self._unclosed(self.text.lines - held.count("\n") + 1)

    def notices(self) -> list[Notice]:
        """Returns a warning if any row read so far had too few cells."""
        if not (short := self._short_rows):
            return []
        message = (
            f"{self.name} has fewer than {self._fewest} cells in line {self._first_short}"
            f"{f' and {short - 1:,} more' * (short > 1)}. The last cells were taken as missing. "
            "If the absent cell belongs earlier in the line, mend the line."
        )
        return [Notice("short_rows", message)]

    def _rows(self, text: str) -> tuple[pl.DataFrame, str]:
        """Returns the complete rows of the latest chunk, and the text of an unfinished last row, if
        any."""
        if not self.width:
            return pl.DataFrame(), ""
        lines, held = line_ends(text), ""
        before = self.text.lines - lines
        limits.check("cells", self.width * lines, self.name)
        # An empty line is added, which an unclosed quote would swallow.
        body, odd = _cut(text + "\n", self.dialect, self.width)
        if len(body) + len(odd) <= lines and (held := self._open_row(text, before)):
            text = text[: -len(held)]
            body = body if odd.pop(len(body) + len(odd) - 1, None) else body[:-1]
        else:
            body = body[:-1]

        def first(wrong: Any) -> tuple[int, list[str]]:
            found = next(record for record in self.dialect.records(text) if wrong(record.cells))
            return before + found.first, found.cells

        spilt = any(column.count() for column in body.get_columns()[self._most :])
        if spilt or any(_reach(cells) > self._most for cells in odd.values()):
            raise self._misfit(*first(lambda cells: _reach(cells) > self._most), self._most)
        short = sum(len(cells) < self._fewest and _reach(cells) > 0 for cells in odd.values())
        if short and not self._short_rows:
            self._first_short, cells = first(lambda cells: len(cells) < self._fewest)
            # Lines that are mostly one cell are prose, or use another separator.
            if self._usual == 1 and self._fewest > 2:
                raise self._misfit(self._first_short, cells, self._fewest)
        self._short_rows += short
        return _merged(body, odd), held

    def _open_row(self, text: str, before: int) -> str:
        """Returns the text of a last row whose quote is still open at the end of the chunk, or "".

        Raises an error if an earlier row is badly quoted across lines, as a stray quote swallows
        rows.
        """
        lines = text.split("\n")
        for first, last in self.dialect.misquoted(text):
            if last == len(lines):
                return "\n".join(lines[first - 1 :])
            if last > first or next(self.dialect.records(lines[first - 1] + "\n\n")).last > 1:
                raise self._unclosed(before + first)
        return ""

    def _unclosed(self, line: int) -> InputError:
        return InputError(
            f"Line {line} of {self.name} has a quote that is not closed where its cell ends. "
            "Mend it."
        )

    def _misfit(self, line: int, cells: list[str], width: int) -> InputError:
        return InputError(
            f"{self.name} has {len(cells)} cells in line {line}, where {width} are expected. "
            f"Mend that line, or pass separator if it is not {self.dialect.separator!r}."
        )


def _reach(cells: list[str]) -> int:
    """Returns the number of cells in a row, not counting empty cells at the end."""
    return next((j for j in range(len(cells), 0, -1) if cells[j - 1].strip()), 0)


def _cut(text: str, dialect: Dialect, width: int) -> tuple[pl.DataFrame, dict[int, list[str]]]:
    """Splits text into a frame of regular rows and a dict of ragged rows, keyed by row position.

    A regular row has `width` cells, or is an empty line.
    """
    data, quoted = text.encode(), bool(dialect.quote) and dialect.quote in text
    # Without quotes every line is a row, so the text can be divided among threads.
    count = 1 if quoted or len(data) < _THREADED else allowed()
    ends = sorted(
        {0, *(data.index(b"\n", k * len(data) // count - 1) + 1 for k in range(1, count + 1))}
    )
    dialect = dialect if quoted else replace(dialect, quote="")
    parts = [memoryview(data)[start:end] for start, end in pairwise(ends)]
    bodies, odd = list[pl.DataFrame](), dict[int, list[str]]()
    for body, own in parallel_map(lambda part: _cut_part(part, dialect, width), parts):
        before = sum(map(len, bodies)) + len(odd)
        odd |= {before + position: cells for position, cells in own.items()}
        bodies.append(body)
    return pl.concat(bodies), odd


def _cut_part(
    data: memoryview, dialect: Dialect, width: int
) -> tuple[pl.DataFrame, dict[int, list[str]]]:
    import pyarrow as pa
    from pyarrow import csv

    names, odd = numbered(width), {}

    def keep(row: Any) -> str:
        odd[row.number - 1] = next((r.cells for r in dialect.records(row.text + "\n")), [""])
        return "skip"

    table = csv.read_csv(
        pa.BufferReader(pa.py_buffer(data)),
        # PyArrow reports the number of an invalid row only when it runs on one thread.
        csv.ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False),
        csv.ParseOptions(
            delimiter=dialect.separator,
            quote_char=dialect.quote or False,
            newlines_in_values=bool(dialect.quote),
            ignore_empty_lines=False,
            invalid_row_handler=keep,
        ),
        csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            check_utf8=False,
            null_values=[""],
            strings_can_be_null=True,
        ),
    )
    padded = [name for name, column in zip(names, table.columns, strict=True) if _spaced(column)]
    return stripped(pl.DataFrame(pl.from_arrow(table, rechunk=False)), padded), odd


def _spaced(column: Any) -> bool:
    """Whether an Arrow string column may contain whitespace.

    Any non-ASCII byte, which is negative as an int8, might be part of a Unicode space.
    """
    buffers = (chunk.buffers()[2] for chunk in column.chunks)
    return any(np.frombuffer(one, np.int8).min() <= ord(" ") for one in buffers if one)


def _merged(body: pl.DataFrame, odd: dict[int, list[str]]) -> pl.DataFrame:
    """Pads or truncates the ragged rows, and merges them with the others in the file's order."""
    if not odd:
        return body
    filled = [(cells + [""] * body.width)[: body.width] for cells in odd.values()]
    places = np.concatenate([np.delete(np.arange(len(body) + len(odd)), list(odd)), list(odd)])
    others = stripped(pl.DataFrame(filled, body.schema, orient="row"))
    return pl.concat([body, others])[np.argsort(places)]
