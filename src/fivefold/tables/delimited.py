"""Splits CSV and other delimited text into a header and cells, a chunk at a time, with PyArrow."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from fivefold.errors import InputError, Notice
from fivefold.kernels.threads import allowed_threads, parallel_map
from fivefold.tables import limits
from fivefold.tables.column_names import default_column_names
from fivefold.tables.decoding import TextFileReader, count_newlines
from fivefold.tables.dialects import (
    Dialect,
    detect_escapes_and_padding,
    detect_quoting,
    detect_separator,
)
from fivefold.tables.header import find_header_row, strip_whitespace
from fivefold.tables.options import ReadSettings

_MIN_BYTES_FOR_THREADS = 2**21  # a shorter text is split on one thread


class DelimitedTextParser:
    """Splits delimited text into rows of stripped strings.

    A row with too few cells is padded with missing values. A row with too many is an error.
    """

    def __init__(
        self,
        text: TextFileReader,
        reading: ReadSettings,
        known: Collection[str],
        fitted_separator: str | None,
    ) -> None:
        self.text_reader = text
        self.name = text.name
        self._first_chunk = text.read_whole_lines(limits.batch_bytes())
        while self._first_chunk.isspace() and (more := text.read_whole_lines(limits.batch_bytes())):
            self._first_chunk += more
        separator = reading.separator or detect_separator(
            self._first_chunk, reading.header, known, fitted_separator
        )
        self.dialect = detect_quoting(self._first_chunk, separator, text.may_have_more)
        head = self.dialect.first_rows(self.dialect.standardise_quoting(self._first_chunk))
        rows = [[cell.strip() for cell in record.cells] for record in head] or [[]]
        limits.check_limit("columns", max(map(len, rows)), self.name)
        top = find_header_row(rows, known, reading.header) if head else None
        self.header = None if top is None else rows[top]
        self._header_line_count = 0 if top is None else head[top].last_line_number
        data = rows if top is None else rows[top + 1 :] or rows[top:]
        self._commonest_width = Counter(map(len, data)).most_common(1)[0][0]
        self.column_count = self._min_cells = self._max_cells = max(
            self._commonest_width, len(rows[top or 0])
        )
        if self.header:
            self._min_cells = _width_to_last_filled_cell(self.header)
            self._max_cells = len(self.header)
        self._short_row_count = self._first_short_line_number = 0

    def frames(self) -> Iterator[pl.DataFrame]:
        """Yields at least one frame. A row that continues past the end of a chunk goes into the
        next frame."""
        quoting_known = '"' in self._first_chunk or self.dialect.quote != '"'
        text = self.dialect.standardise_quoting(self._first_chunk).split(
            "\n", self._header_line_count
        )[-1]
        while True:
            frame, unfinished = self._parse_chunk(text)
            yield frame
            if len(unfinished) > limits.SIZE_LIMITS["bytes in a line"] or not (
                chunk := self.text_reader.read_whole_lines(limits.batch_bytes(self.column_count))
            ):
                break
            # The first escaped quote may come long after the first quoted cell.
            if quoting_known:
                self.dialect = detect_escapes_and_padding(
                    self.dialect, unfinished + chunk, self.text_reader.may_have_more
                )
            elif quoting_known := '"' in chunk:
                self.dialect = detect_quoting(
                    chunk, self.dialect.separator, self.text_reader.may_have_more
                )
            text = unfinished + self.dialect.standardise_quoting(chunk)
        if unfinished:
            raise self._unclosed_quote_error(
                self.text_reader.lines_read - unfinished.count("\n") + 1
            )

    def notices(self) -> list[Notice]:
        """Returns a warning if any row read so far had too few cells."""
        if not (short := self._short_row_count):
            return []
        message = (
            f"{self.name} has fewer than {self._min_cells} cells in line "
            f"{self._first_short_line_number}{f' and {short - 1:,} more' * (short > 1)}. The last "
            "cells were taken as missing. If the absent cell belongs earlier in the line, mend the "
            "line."
        )
        return [Notice("short_rows", message)]

    def _parse_chunk(self, text: str) -> tuple[pl.DataFrame, str]:
        """Returns the complete rows of the latest chunk, and the text of an unfinished last row, if
        any."""
        if not self.column_count:
            return pl.DataFrame(), ""
        lines, unfinished = count_newlines(text), ""
        before = self.text_reader.lines_read - lines
        limits.check_limit("cells", self.column_count * lines, self.name)
        # An empty line is added, which an unclosed quote would swallow.
        body, ragged = _split_regular_and_ragged_rows(text + "\n", self.dialect, self.column_count)
        if len(body) + len(ragged) <= lines and (
            unfinished := self._unfinished_last_row_text(text, before)
        ):
            text = text[: -len(unfinished)]
            body = body if ragged.pop(len(body) + len(ragged) - 1, None) else body[:-1]
        else:
            body = body[:-1]

        def first(wrong: Any) -> tuple[int, list[str]]:
            found = next(record for record in self.dialect.parse_rows(text) if wrong(record.cells))
            return before + found.first_line_number, found.cells

        # An earlier chunk's stray quotes were kept as text, but this one has a real quoted cell.
        if not self.dialect.quote and any('"' in "".join(cells) for cells in ragged.values()):
            line, _ = first(lambda cells: len(cells) != self.column_count and '"' in "".join(cells))
            raise InputError(
                f"Line {line} of {self.name} has a quoted cell, but an earlier line has a quote "
                "that is not closed where its cell ends. Mend it."
            )
        overflows = any(column.count() for column in body.get_columns()[self._max_cells :])
        if overflows or any(
            _width_to_last_filled_cell(cells) > self._max_cells for cells in ragged.values()
        ):
            raise self._cell_count_error(
                *first(lambda cells: _width_to_last_filled_cell(cells) > self._max_cells),
                self._max_cells,
            )
        short = sum(
            len(cells) < self._min_cells and _width_to_last_filled_cell(cells) > 0
            for cells in ragged.values()
        )
        if short and not self._short_row_count:
            self._first_short_line_number, cells = first(lambda cells: len(cells) < self._min_cells)
            # Lines that are mostly one cell are prose, or use another separator.
            if self._commonest_width == 1 and self._min_cells > 2:
                raise self._cell_count_error(self._first_short_line_number, cells, self._min_cells)
        self._short_row_count += short
        return _merge_ragged_rows(body, ragged), unfinished

    def _unfinished_last_row_text(self, text: str, before: int) -> str:
        """Returns the text of a last row whose quote is still open at the end of the chunk, or "".

        Raises an error if an earlier row is badly quoted across lines, as a stray quote swallows
        rows.
        """
        lines = text.split("\n")
        for first, last in self.dialect.badly_quoted_line_ranges(text):
            if last == len(lines):
                return "\n".join(lines[first - 1 :])
            if (
                last > first
                or next(self.dialect.parse_rows(lines[first - 1] + "\n\n")).last_line_number > 1
            ):
                raise self._unclosed_quote_error(before + first)
        return ""

    def _unclosed_quote_error(self, line: int) -> InputError:
        return InputError(
            f"Line {line} of {self.name} has a quote that is not closed where its cell ends. "
            "Mend it."
        )

    def _cell_count_error(self, line: int, cells: list[str], width: int) -> InputError:
        return InputError(
            f"{self.name} has {len(cells)} cells in line {line}, where {width} are expected. "
            f"Mend that line, or pass separator if it is not {self.dialect.separator!r}."
        )


def _width_to_last_filled_cell(cells: list[str]) -> int:
    """Returns the number of cells in a row, not counting empty cells at the end."""
    return next((j for j in range(len(cells), 0, -1) if cells[j - 1].strip()), 0)


def _split_regular_and_ragged_rows(
    text: str, dialect: Dialect, width: int
) -> tuple[pl.DataFrame, dict[int, list[str]]]:
    """Splits text into a frame of regular rows and a dict of ragged rows, keyed by row position.

    A regular row has `width` cells, or is an empty line.
    """
    data, quoted = text.encode(), bool(dialect.quote) and dialect.quote in text
    # Without quotes every line is a row, so the text can be divided among threads.
    count = 1 if quoted or len(data) < _MIN_BYTES_FOR_THREADS else allowed_threads()
    ends = sorted(
        {0, *(data.index(b"\n", k * len(data) // count - 1) + 1 for k in range(1, count + 1))}
    )
    dialect = dialect if quoted else replace(dialect, quote="")
    parts = [memoryview(data)[start:end] for start, end in pairwise(ends)]
    bodies, ragged = list[pl.DataFrame](), dict[int, list[str]]()
    for body, part_ragged in parallel_map(
        lambda part: _split_with_pyarrow(part, dialect, width), parts
    ):
        before = sum(map(len, bodies)) + len(ragged)
        ragged |= {before + position: cells for position, cells in part_ragged.items()}
        bodies.append(body)
    return pl.concat(bodies), ragged


def _split_with_pyarrow(
    data: memoryview, dialect: Dialect, width: int
) -> tuple[pl.DataFrame, dict[int, list[str]]]:
    import pyarrow as pa
    from pyarrow import csv

    names, ragged = default_column_names(width), {}

    def keep(row: Any) -> str:
        ragged[row.number - 1] = next((r.cells for r in dialect.parse_rows(row.text + "\n")), [""])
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
    padded = [
        name
        for name, column in zip(names, table.columns, strict=True)
        if _may_contain_whitespace(column)
    ]
    return strip_whitespace(pl.DataFrame(pl.from_arrow(table, rechunk=False)), padded), ragged


def _may_contain_whitespace(column: Any) -> bool:
    """Whether an Arrow string column may contain whitespace.

    Any non-ASCII byte, which is negative as an int8, might be part of a Unicode space.
    """
    buffers = (chunk.buffers()[2] for chunk in column.chunks)
    return any(np.frombuffer(one, np.int8).min() <= ord(" ") for one in buffers if one)


def _merge_ragged_rows(body: pl.DataFrame, ragged: dict[int, list[str]]) -> pl.DataFrame:
    """Pads or truncates the ragged rows, and merges them with the others in the file's order."""
    if not ragged:
        return body
    filled = [(cells + [""] * body.width)[: body.width] for cells in ragged.values()]
    places = np.concatenate(
        [np.delete(np.arange(len(body) + len(ragged)), list(ragged)), list(ragged)]
    )
    others = strip_whitespace(pl.DataFrame(filled, body.schema, orient="row"))
    return pl.concat([body, others])[np.argsort(places)]
