"""Detects how a text file separates and quotes its cells, from its first lines."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby, islice
from typing import Any, NamedTuple

from fivefold.tables import limits
from fivefold.tables.column_names import normalise_name
from fivefold.tables.header import HEADER_SEARCH_ROWS, looks_numeric

# In a tie the earlier separator wins, since the later ones are likelier to occur inside cells.
SEPARATORS = "\t;|,"
_SIGN_OF_WRONG_SEPARATOR = re.compile(r'[\t;|"]|,\S')  # what a wrong separator leaves in cells
_MAX_CELLS_CHECKED_PER_ROW = 50
_ONE_COLUMN_SEPARATOR = "\x1f"  # a control character that cells do not contain


class CsvRow(NamedTuple):
    first_line_number: int  # counted from 1
    last_line_number: int
    cells: list[str]


@dataclass(frozen=True)
class Dialect:
    separator: str
    quote: str = '"'  # empty if quotes are ordinary characters
    backslash_escapes: bool = False  # whether a quote in a cell is written \" and not ""
    spaces_before_quotes: bool = False  # whether spaces may precede an opening quote

    def standardise_quoting(self, text: str) -> str:
        """Rewrites the text with standard (RFC 4180) quoting."""
        quote, separator = self.quote, re.escape(self.separator)
        if self.backslash_escapes:
            text = text.replace("\\" + quote, 2 * quote)
        if self.spaces_before_quotes:
            text = re.sub(rf"({separator}) +(?={quote}(?!{quote}[^{separator}\n]))", r"\1", text)
        return text

    def _csv_reader(self, lines: Iterable[str], strict: bool) -> Any:
        csv.field_size_limit(max(csv.field_size_limit(), 4 * limits.SIZE_LIMITS["bytes in a line"]))
        return csv.reader(
            lines, delimiter=self.separator, quotechar=self.quote or None, strict=strict
        )

    def parse_rows(self, text: str) -> Iterator[CsvRow]:
        """Yields the non-empty rows of RFC 4180 text with their line numbers, which PyArrow does
        not give."""
        reader, first = self._csv_reader((line[0] for line in re.finditer(".*\n", text)), False), 1
        for cells in reader:
            if reader.line_num > first or any(map(str.strip, cells)):
                yield CsvRow(first, reader.line_num, cells)
            first = reader.line_num + 1

    def badly_quoted_line_ranges(self, text: str) -> Iterator[tuple[int, int]]:
        """Yields the first and last line of each row with a quote that is not closed where its cell
        ends.

        If the quote is still open at the end of the text, the last line is one past the end.
        """
        reader, first = self._csv_reader(io.StringIO(text + "\n"), strict=True), 1
        while True:
            try:
                for _ in reader:
                    first = reader.line_num + 1
                return
            except csv.Error:
                yield first, reader.line_num
                first = reader.line_num + 1

    def has_closed_quotes(self, text: str, more_follows: bool = False) -> bool:
        """Whether every quote in RFC 4180 text is closed where its cell ends.

        If `more_follows`, a quote may still be open at the end of the text.
        """
        return all(
            more_follows and last > text.count("\n")
            for _, last in self.badly_quoted_line_ranges(text)
        )

    def first_rows(self, text: str) -> list[CsvRow]:
        return list(islice(self.parse_rows(text), HEADER_SEARCH_ROWS))


def detect_separator(
    text: str, header: bool, known: Collection[str], fitted_separator: str | None
) -> str:
    """Returns the separator that occurs on the most consecutive lines, with the steadiest count per
    line.

    `fitted_separator`, that of the file the model was fitted on, breaks ties.
    """
    heads = {
        separator: Dialect(separator).first_rows(text)
        for separator in SEPARATORS + (fitted_separator or "")
    }

    def score(separator: str) -> tuple[int, int, float, bool]:
        cuts = [len(record.cells) - 1 for record in heads[separator]]
        cells = [
            cell
            for record in heads[separator]
            for cell in record.cells[:_MAX_CELLS_CHECKED_PER_ROW]
        ]
        clean = sum(
            looks_numeric(cell) or not _SIGN_OF_WRONG_SEPARATOR.search(cell) for cell in cells
        )
        return (
            _longest_nonzero_run(map(bool, cuts)),
            _longest_nonzero_run(cuts),
            clean / max(len(cells), 1),
            separator == fitted_separator,
        )

    best = max(heads, key=score)
    if not score(best)[0]:
        return fitted_separator or ","
    return _ONE_COLUMN_SEPARATOR if header and _is_one_column(heads[best], known) else best


def _longest_nonzero_run(counts: Iterable[int]) -> int:
    """Returns the length of the longest run of equal non-zero counts."""
    return max((len(list(run)) for count, run in groupby(counts) if count), default=0)


def _is_one_column(head: list[CsvRow], known: Collection[str]) -> bool:
    """Whether a first line with a single cell is the header of a one-column file, and not a title.

    A title would be followed by a row that looks like a header.
    """
    if len(head[0].cells) > 1 or {normalise_name(head[0].cells[0])} < set(
        map(normalise_name, known)
    ):
        return False
    rows = [[normalise_name(cell) for cell in record.cells] for record in head]
    top = next(i for i, row in enumerate(rows) if len(row) > 1)
    if set(known) and set(map(normalise_name, known)) <= {
        cell for row in rows[top:] for cell in row
    }:
        return False
    names, below = set(rows[top]) - {""}, {cell for row in rows[top + 1 :] for cell in row}
    lone = sum(len(row) == 1 for row in rows[top:])
    uneven = 4 * lone > len(rows) or any(any(row[len(rows[top]) :]) for row in rows)
    # If no cell is numeric, "Doe, Jane" and "A12;B7" are likelier to be values than column names.
    wordy = all(re.search(r"^ |\d", cell) for cell in head[top].cells[1:])
    wordy &= not any(map(looks_numeric, below))
    unlike_names = all(map(looks_numeric, names)) or bool(names & below) or uneven or wordy
    return head[1].first_line_number == head[0].last_line_number + 1 and (
        unlike_names or rows[0][0] in map(normalise_name, known)
    )


def detect_quoting(text: str, separator: str, more_follows: bool) -> Dialect:
    """Returns the dialect with double quotes, unless rows are regular only with single quotes or
    none.

    `more_follows` says that the file continues after the text.
    """
    default = Dialect(separator)
    if re.search(rf"(?m)(?:^|{re.escape(separator)}) *'", text[: 2**16]):
        single = detect_escapes_and_padding(Dialect(separator, "'"), text, more_follows)
        head = single.first_rows(standard := single.standardise_quoting(text))
        even = {(len(cells), last - first) for first, last, cells in head}
        if len(even) == 1 and single.has_closed_quotes(standard, more_follows):
            return single
    if '"' not in text:
        return default
    double = detect_escapes_and_padding(default, text, more_follows)
    literal = Dialect(separator, "")
    top = text[: text.find("\n") + 1]
    header_is_quoted = double.has_closed_quotes(top) and double.first_rows(
        top
    ) != literal.first_rows(top)
    if header_is_quoted or double.has_closed_quotes(double.standardise_quoting(text), more_follows):
        return double
    widths = {
        len(r.cells)
        for r in literal.parse_rows(text)
        if r.first_line_number == 1 or '"' in str(r.cells)
    }
    return literal if len(widths) == 1 else double


def detect_escapes_and_padding(dialect: Dialect, text: str, more_follows: bool) -> Dialect:
    """Returns the dialect, updated if the text has spaces before quotes or backslash-escaped
    quotes."""
    if not (quote := dialect.quote):
        return dialect
    spaced = f" {quote}" in text and re.search(rf"{re.escape(dialect.separator)} +{quote}", text)
    if spaced and dialect.separator != " ":
        # If an even number of quotes precedes this one, it opens a cell.
        before = dialect.standardise_quoting(text[: spaced.start()])
        if not before.count(quote) % 2:
            dialect = replace(dialect, spaces_before_quotes=True)
    if "\\" + quote in text and not dialect.has_closed_quotes(
        dialect.standardise_quoting(text), more_follows
    ):
        escaped = replace(dialect, backslash_escapes=True)
        if escaped.has_closed_quotes(escaped.standardise_quoting(text), more_follows):
            return detect_escapes_and_padding(escaped, text, more_follows)  # recounts the quotes
    return dialect
