"""Text files. chardet names the encoding, DuckDB the dialect, and PyArrow cuts the cells."""

import csv
import io
import re
import tempfile
from collections import Counter, deque
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from fivefold.errors import InputError
from fivefold.tables import limits
from fivefold.tables.header import HEAD_ROWS, header_row
from fivefold.tables.names import numbered

_SAMPLE_BYTES = 2**20
_MANY_CELLS = re.compile(rb'(?:(?:"[^"]*+"|[^",;\t|]++)*+[,;\t|]){200}')
_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]


@dataclass(frozen=True)
class Dialect:
    separator: str
    quote: str = '"'  # empty if quotes are ordinary characters
    escape: str = ""  # empty if a quote inside quotes is doubled


def encoding_of(data: bytes, earlier: str | None, owner: str) -> str:
    """A few new rows are too few to tell code pages apart, so an `earlier` one is the only one."""
    import chardet

    found = chardet.detect(
        data.replace(b"\x1b", b" "),  # a terminal's escape codes would pass for binary data
        max_bytes=len(data) + 1,
        prefer_superset=True,
        compat_names=False,
        encoding_era=chardet.EncodingEra.ALL if earlier else chardet.EncodingEra.MODERN_WEB,
        include_encodings=[*_UNICODE, earlier] if earlier else None,
    )
    if found["encoding"] is None:
        raise InputError(
            f"{owner} is not a table: it holds {found['mime_type']}. "
            "Give a CSV, TSV, gzip, Excel or Parquet file."
        )
    return found["encoding"]


def as_utf8(data: bytes, encoding: str, owner: str) -> bytes:
    """With one kind of line end, and without the marks that some programs put at either end."""
    try:
        data = data.decode(encoding).removeprefix("\ufeff").encode()
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(
            f"Line {line} of {owner} is not {encoding} text. Pass the file's encoding."
        ) from None
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n").rstrip(b"\x1a\0")


def dialect_of(text: bytes, separator: str | None, owner: str) -> Dialect:
    lines = _sample(text).split(b"\n")
    sample = b"\n".join(map(_narrowed, lines))
    if any(line.count(b"'") % 2 for line in lines):
        sample = sample.replace(b"'", b"_")  # apostrophes taken for quotes would join rows
    if separator and b'"' not in sample and b"'" not in sample:
        return Dialect(separator)
    import duckdb

    # With padding a short row is one to report, and no reason to see a single column.
    query = (
        "SELECT Delimiter, Quote, Escape FROM sniff_csv(?, all_varchar = true, null_padding = true,"
        f" comment = '', max_line_size = {2 * len(sample) + 64}{', delim = ?' * bool(separator)})"
    )
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config={"threads": 1}) as sniffer:
        path = Path(folder, "sample.csv")
        path.write_bytes(sample)
        try:
            [found] = sniffer.execute(query, [str(path), *(separator or "")]).fetchall()
        except duckdb.Error:
            raise InputError(
                f"Cannot tell how the cells of {owner} are separated and quoted. "
                "Pass separator, and look for a quote that is never closed."
            ) from None
    separator, quote, escape = (mark.replace("(empty)", "") for mark in found)
    quote = quote or ("" if b'"' in sample else '"')  # quoted cells may start after the sample
    return Dialect(separator or ",", quote, "" if escape == quote else escape)


def _sample(text: bytes) -> bytes:
    """The first lines, ending outside any quoted cell if one ends soon."""
    end = text.find(b"\n", _SAMPLE_BYTES) + 1 or len(text)
    if text.count(b'"', 0, end) % 2:
        for _ in range(1000):
            start, end = end, text.find(b"\n", end) + 1 or len(text)
            if text.count(b'"', start, end) % 2:
                break
    return text[:end]


def _narrowed(line: bytes) -> bytes:
    """The first cells of a very wide row, since the sniffer's cost grows fast with the columns."""
    start = len(line) > 400 and line.count(b'"') % 2 == 0 and _MANY_CELLS.match(line)
    return start[0] if start else line


def _records(
    text: bytes, dialect: Dialect, owner: str, strict: bool = False
) -> Iterator[tuple[int, int, list[str]]]:
    """The first line, the last line and the cells of each row that is not empty."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.LIMITS["characters in a cell"]))
    reader = csv.reader(
        io.TextIOWrapper(io.BytesIO(text), "utf-8", newline=""),
        delimiter=dialect.separator,
        quotechar=dialect.quote or None,
        quoting=csv.QUOTE_MINIMAL if dialect.quote else csv.QUOTE_NONE,
        escapechar=dialect.escape or None,
        skipinitialspace=dialect.separator != " ",
        strict=strict,
    )
    last = 0
    try:
        for cells in reader:
            first, last = last + 1, reader.line_num
            if any(map(str.strip, cells)):
                yield first, last, cells
    except csv.Error as error:
        fault = "a quote that is not closed where its cell ends"
        if "limit" in str(error):
            fault += f", or a cell over the limit of {csv.field_size_limit():,} characters"
        raise InputError(f"Line {last + 1} of {owner} has {fault}. Mend it.") from None


def split(
    text: bytes, dialect: Dialect, header: bool, known: Collection[str], owner: str
) -> tuple[list[str] | None, pl.DataFrame]:
    """The header, and the rows below it as strings. A row of another width is an error."""
    head = list(islice(_records(text, dialect, owner), HEAD_ROWS))
    rows = [[cell.strip() for cell in cells] for *_, cells in head]
    if not rows:
        return None, pl.DataFrame()
    limits.check("columns", max(map(len, rows)), owner)
    top = header_row(rows, known) if header else 0
    names, skipped = (rows[top], head[top][1]) if header else (None, 0)
    width = Counter(map(len, rows[top + header :] or rows[top:])).most_common(1)[0][0]
    if names and (any(names[width:]) or any(any(row[len(names) :]) for row in rows[top:])):
        width = len(names)  # they differ by more than empty cells at the ends of lines
    limits.check("cells", width * text.count(b"\n"), owner)
    start = 0
    for _ in range(skipped):
        start = text.find(b"\n", start) + 1 or len(text)

    body = _cut(memoryview(text)[start:], dialect, width)
    if body is None or (names and any(map(_holds_text, body.get_columns()[len(names) :]))):
        body = _cut_slowly(text, dialect, skipped, len(names or ()) or width, owner)
    fewer_rows_than_lines = len(body) <= text.count(b"\n", start, -1)
    if fewer_rows_than_lines and any(column.str.contains("\n").any() for column in body):
        # A cell of several lines may be rows that a stray quote has swallowed.
        deque(_records(text, dialect, owner, strict=True), maxlen=0)
    return names, body


def _holds_text(column: pl.Series) -> bool:
    return column.str.contains(r"\S").any()


def _cut(body: memoryview, dialect: Dialect, width: int) -> pl.DataFrame | None:
    """The cells, if every row has `width` of them and no space comes before an opening quote."""
    import pyarrow as pa
    from pyarrow import csv as arrow

    def judge(row: Any) -> str:
        return "error" if row.text.strip(f'{dialect.separator} \t"') else "skip"

    names = numbered(width)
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
                invalid_row_handler=judge,
            ),
            arrow.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    spaced = f"{dialect.separator} {dialect.quote}".encode()
    if dialect.quote and spaced in body[:_SAMPLE_BYTES].tobytes():
        return None
    return pl.DataFrame(table)


def _cut_slowly(
    text: bytes, dialect: Dialect, skipped: int, width: int, owner: str
) -> pl.DataFrame:
    """Row by row, to allow for spaces before quotes, and to name the line that is at fault."""

    def rows() -> Iterator[list[str]]:
        for first, _, cells in _records(text, dialect, owner):
            if first <= skipped:
                continue
            if len(cells) != width:
                raise InputError(
                    f"{owner} has {len(cells)} cells in line {first}, where {width} are expected. "
                    f"Mend that line, or pass separator if it is not {dialect.separator!r}."
                )
            yield cells

    schema, remaining = dict.fromkeys(numbered(width), pl.String), rows()
    parts = [pl.DataFrame(schema=schema)]
    while part := list(islice(remaining, 10_000)):
        parts.append(pl.DataFrame(part, schema, orient="row"))
    return pl.concat(parts)
