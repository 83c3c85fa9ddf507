"""Detects how a text file separates and quotes its cells, from its first lines."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby, islice
from typing import Any, NamedTuple

from fivefold.tables import limits
from fivefold.tables.header import HEAD_ROWS, is_figure
from fivefold.tables.names import plain

# In a tie the earlier separator wins, since the later ones are likelier to occur inside cells.
SEPARATORS = "\t;|,"
_MISCUT = re.compile(r'[\t;|"]|,\S')  # what a wrong separator leaves in cells
_TELLING = 50
_NONE = "\x1f"  # a control character that cells do not contain


class Record(NamedTuple):
    first: int  # counted from 1
    last: int
    cells: list[str]


@dataclass(frozen=True)
class Dialect:
    separator: str
    quote: str = '"'  # empty if quotes are ordinary characters
    backslashed: bool = False  # whether a quote in a cell is written \" and not ""
    padded: bool = False  # whether spaces may precede an opening quote

    def standard(self, text: str) -> str:
        """Rewrites the text with standard (RFC 4180) quoting."""
        quote, separator = self.quote, re.escape(self.separator)
        if self.backslashed:
            text = text.replace("\\" + quote, 2 * quote)
        if self.padded:
            text = re.sub(rf"({separator}) +(?={quote}(?!{quote}[^{separator}\n]))", r"\1", text)
        return text

    def _reader(self, lines: Iterable[str], strict: bool) -> Any:
        csv.field_size_limit(max(csv.field_size_limit(), 4 * limits.LIMITS["bytes in a line"]))
        return csv.reader(
            lines, delimiter=self.separator, quotechar=self.quote or None, strict=strict
        )

    def records(self, text: str) -> Iterator[Record]:
        """Yields the non-empty rows of RFC 4180 text with their line numbers, which PyArrow does
        not give."""
        reader, first = self._reader((line[0] for line in re.finditer(".*\n", text)), False), 1
        for cells in reader:
            if reader.line_num > first or any(map(str.strip, cells)):
                yield Record(first, reader.line_num, cells)
            first = reader.line_num + 1

    def misquoted(self, text: str) -> Iterator[tuple[int, int]]:
        """Yields the first and last line of each row with a quote that is not closed where its cell
        ends.

        If the quote is still open at the end of the text, the last line is one past the end.
        """
        reader, first = self._reader(io.StringIO(text + "\n"), strict=True), 1
        while True:
            try:
                for _ in reader:
                    first = reader.line_num + 1
                return
            except csv.Error:
                yield first, reader.line_num
                first = reader.line_num + 1

    def closes(self, text: str, more: bool = False) -> bool:
        """Whether every quote in RFC 4180 text is closed where its cell ends.

        If `more_follows`, a quote may still be open at the end of the text.
        """
        return all(more and last > text.count("\n") for _, last in self.misquoted(text))

    def head(self, text: str) -> list[Record]:
        return list(islice(self.records(text), HEAD_ROWS))


def separator_of(text: str, header: bool, known: Collection[str], usual: str | None) -> str:
    """Returns the separator that occurs on the most consecutive lines, with the steadiest count per
    line.

    `fitted_separator`, that of the file the model was fitted on, breaks ties.
    """
    heads = {mark: Dialect(mark).head(text) for mark in SEPARATORS + (usual or "")}

    def merit(mark: str) -> tuple[int, int, float, bool]:
        cuts = [len(record.cells) - 1 for record in heads[mark]]
        cells = [cell for record in heads[mark] for cell in record.cells[:_TELLING]]
        whole = sum(is_figure(cell) or not _MISCUT.search(cell) for cell in cells)
        return _run(map(bool, cuts)), _run(cuts), whole / max(len(cells), 1), mark == usual

    best = max(heads, key=merit)
    if not merit(best)[0]:
        return usual or ","
    return _NONE if header and _is_one_column(heads[best], known) else best


def _run(counts: Iterable[int]) -> int:
    """Returns the length of the longest run of equal non-zero counts."""
    return max((len(list(run)) for count, run in groupby(counts) if count), default=0)


def _is_one_column(head: list[Record], known: Collection[str]) -> bool:
    """Whether a first line with a single cell is the header of a one-column file, and not a title.

    A title would be followed by a row that looks like a header.
    """
    if len(head[0].cells) > 1 or {plain(head[0].cells[0])} < set(map(plain, known)):
        return False
    rows = [[plain(cell) for cell in record.cells] for record in head]
    top = next(i for i, row in enumerate(rows) if len(row) > 1)
    if set(known) and set(map(plain, known)) <= {cell for row in rows[top:] for cell in row}:
        return False
    names, below = set(rows[top]) - {""}, {cell for row in rows[top + 1 :] for cell in row}
    lone = sum(len(row) == 1 for row in rows[top:])
    uneven = 4 * lone > len(rows) or any(any(row[len(rows[top]) :]) for row in rows)
    # If no cell is numeric, "Doe, Jane" and "A12;B7" are likelier to be values than column names.
    wordy = all(re.search(r"^ |\d", cell) for cell in head[top].cells[1:])
    wordy &= not any(map(is_figure, below))
    unlike_names = all(map(is_figure, names)) or bool(names & below) or uneven or wordy
    return head[1].first == head[0].last + 1 and (unlike_names or rows[0][0] in map(plain, known))


def quoting_of(text: str, separator: str, more: bool) -> Dialect:
    """Returns the dialect with double quotes, unless rows are regular only with single quotes or
    none.

    `more_follows` says that the file continues after the text.
    """
    usual = Dialect(separator)
    if re.search(rf"(?m)(?:^|{re.escape(separator)}) *'", text[: 2**16]):
        single = spelling_of(Dialect(separator, "'"), text, more)
        head = single.head(standard := single.standard(text))
        even = {(len(cells), last - first) for first, last, cells in head}
        if len(even) == 1 and single.closes(standard, more):
            return single
    if '"' not in text:
        return usual
    double, literal = spelling_of(usual, text, more), Dialect(separator, "")
    top = text[: text.find("\n") + 1]
    meant = double.closes(top) and double.head(top) != literal.head(top)
    if meant or double.closes(double.standard(text), more):
        return double
    widths = {len(r.cells) for r in literal.records(text) if r.first == 1 or '"' in str(r.cells)}
    return literal if len(widths) == 1 else double


def spelling_of(dialect: Dialect, text: str, more: bool) -> Dialect:
    """Returns the dialect, updated if the text has spaces before quotes or backslash-escaped
    quotes."""
    if not (quote := dialect.quote):
        return dialect
    spaced = f" {quote}" in text and re.search(rf"{re.escape(dialect.separator)} +{quote}", text)
    if spaced and dialect.separator != " " and not text.count(quote, 0, spaced.start()) % 2:
        # An even number of quotes precedes this one, so it opens a cell.
        dialect = replace(dialect, padded=True)
    if "\\" + quote in text and not dialect.closes(dialect.standard(text), more):
        escaped = replace(dialect, backslashed=True)
        return escaped if escaped.closes(escaped.standard(text), more) else dialect
    return dialect
