"""How a text file separates and quotes its cells, as its first lines show."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby, islice
from typing import NamedTuple

from fivefold.tables import limits
from fivefold.tables.header import HEAD_ROWS, is_figure
from fivefold.tables.names import plain

SEPARATORS = "\t;|,"  # a tie goes to the earlier, since cells are likelier to hold the later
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

    def records(self, text: str, strict: bool = False) -> Iterator[Record]:
        """The rows of standard text that are not empty. Unlike PyArrow's, they know their lines."""
        csv.field_size_limit(max(csv.field_size_limit(), 4 * limits.LIMITS["bytes in a line"]))
        reader = csv.reader(
            (line[0] for line in re.finditer(".*\n", text)),
            delimiter=self.separator,
            quotechar=self.quote or None,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            strict=strict,
        )
        first = 1
        for cells in reader:
            if reader.line_num > first or any(map(str.strip, cells)):
                yield Record(first, reader.line_num, cells)
            first = reader.line_num + 1

    def closes(self, text: str, more: bool = False) -> bool:
        """Whether each quote in standard text closes where its cell ends, or may in `more`."""
        try:
            return all(self.records(text, strict=True))
        except csv.Error:
            return more and self.closes(f"{text}{self.quote}\n")

    def head(self, text: str) -> list[Record]:
        return list(islice(self.records(text), HEAD_ROWS))


def separator_of(text: str, header: bool, known: Collection[str], usual: str | None) -> str:
    """The one on the longest run of lines, and evenly so. `usual` is the fitted file's."""
    heads = {mark: Dialect(mark).head(text) for mark in SEPARATORS + (usual or "")}

    def merit(mark: str) -> tuple[int, int, int, bool]:
        cuts = [len(record.cells) - 1 for record in heads[mark]]
        cut_quotes = sum("".join(record.cells).count('"') for record in heads[mark])
        return _run(map(bool, cuts)), _run(cuts), -cut_quotes, mark == usual

    best = max(heads, key=merit)
    if not merit(best)[0]:
        return usual or ","
    return _NONE if header and _is_one_column(heads[best], known) else best


def _run(counts: Iterable[int]) -> int:
    """The longest run of one count that is not zero."""
    return max((len(list(run)) for count, run in groupby(counts) if count), default=0)


def _is_one_column(head: list[Record], known: Collection[str]) -> bool:
    """Whether a first line of one cell names the column, as no header follows it as a title's."""
    rows = [[plain(cell) for cell in record.cells] for record in head]
    if len(rows[0]) > 1 or set(rows[0]) < set(map(plain, known)):
        return False
    top = next(i for i, row in enumerate(rows) if len(row) > 1)
    if set(known) and set(map(plain, known)) <= {cell for row in rows[top:] for cell in row}:
        return False
    names, below = set(rows[top]) - {""}, {cell for row in rows[top + 1 :] for cell in row}
    lone = sum(len(row) == 1 for row in rows[top:])
    unlike_names = all(map(is_figure, names)) or bool(names & below) or 4 * lone > len(rows)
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
    quote, separator = dialect.quote, dialect.separator
    padded = replace(dialect, padded=separator != " ")
    if not quote:
        return dialect
    if f" {quote}" in text and padded.standard(text) != dialect.standard(text):
        dialect = padded if _left(padded, text) < _left(dialect, text) else dialect
    if "\\" + quote in text and not dialect.closes(dialect.standard(text), more):
        escaped = replace(dialect, backslashed=True)
        return escaped if escaped.closes(escaped.standard(text), more) else dialect
    return dialect


def _left(dialect: Dialect, text: str) -> int:
    """How many quotes are still in the cells once they are read."""
    records = dialect.records(dialect.standard(text))
    return sum("".join(record.cells).count(dialect.quote) for record in records)
