"""How a text file separates and quotes its cells, as its first lines show."""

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

SEPARATORS = "\t;|,"  # a tie goes to the earlier, since cells are likelier to hold the later
_MISCUT = re.compile(r'[\t;|"]|,\S')  # what a wrong separator leaves in the cells
_TELLING = 50  # cells of a row
_NONE = "\x1f"  # the separator of a file of one column


class Record(NamedTuple):
    first: int  # line, from 1
    last: int
    cells: list[str]


@dataclass(frozen=True)
class Dialect:
    separator: str
    quote: str = '"'  # empty if quotes are ordinary characters
    backslashed: bool = False  # whether a quote in a cell follows a backslash, and is not doubled
    padded: bool = False  # whether spaces may stand before an opening quote

    def standard(self, text: str) -> str:
        """Quoted as RFC 4180 has it."""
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
        """The rows of standard text that are not empty. Unlike PyArrow's, they know their lines."""
        reader, first = self._reader((line[0] for line in re.finditer(".*\n", text)), False), 1
        for cells in reader:
            if reader.line_num > first or any(map(str.strip, cells)):
                yield Record(first, reader.line_num, cells)
            first = reader.line_num + 1

    def misquoted(self, text: str) -> Iterator[tuple[int, int]]:
        """The first and last line of each row with a quote that is not closed where its cell ends.

        If the quote is still open at the end of the text, the last line is one past it.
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
        """Whether each quote in standard text closes where its cell ends, or may in `more`."""
        return all(more and last > text.count("\n") for _, last in self.misquoted(text))

    def head(self, text: str) -> list[Record]:
        return list(islice(self.records(text), HEAD_ROWS))


def separator_of(text: str, header: bool, known: Collection[str], usual: str | None) -> str:
    """The one on the longest run of lines, and evenly so. `usual` is the fitted file's."""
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
    """The longest run of one count that is not zero."""
    return max((len(list(run)) for count, run in groupby(counts) if count), default=0)


def _is_one_column(head: list[Record], known: Collection[str]) -> bool:
    """Whether a first line of one cell names the column, as no header follows it as a title's."""
    if len(head[0].cells) > 1 or {plain(head[0].cells[0])} < set(map(plain, known)):
        return False
    rows = [[plain(cell) for cell in record.cells] for record in head]
    top = next(i for i, row in enumerate(rows) if len(row) > 1)
    if set(known) and set(map(plain, known)) <= {cell for row in rows[top:] for cell in row}:
        return False
    names, below = set(rows[top]) - {""}, {cell for row in rows[top + 1 :] for cell in row}
    lone = sum(len(row) == 1 for row in rows[top:])
    uneven = 4 * lone > len(rows) or any(any(row[len(rows[top]) :]) for row in rows)
    # Where no cell is a figure, "Doe, Jane" and "A12;B7" are likelier to be cells than names.
    wordy = all(re.search(r"^ |\d", cell) for cell in head[top].cells[1:])
    wordy &= not any(map(is_figure, below))
    unlike_names = all(map(is_figure, names)) or bool(names & below) or uneven or wordy
    return head[1].first == head[0].last + 1 and (unlike_names or rows[0][0] in map(plain, known))


def quoting_of(text: str, separator: str, more: bool) -> Dialect:
    """Double quotes, unless the text reads evenly only in another way. `more` may follow it."""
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
    """With any spaces before its quotes and backslashes within them that the text has."""
    if not (quote := dialect.quote):
        return dialect
    spaced = f" {quote}" in text and re.search(rf"{re.escape(dialect.separator)} +{quote}", text)
    if spaced and dialect.separator != " " and not text.count(quote, 0, spaced.start()) % 2:
        dialect = replace(dialect, padded=True)  # the first such quote is not within a cell
    if "\\" + quote in text and not dialect.closes(dialect.standard(text), more):
        escaped = replace(dialect, backslashed=True)
        return escaped if escaped.closes(escaped.standard(text), more) else dialect
    return dialect
