"""How a text file's dialect was found under file format 1. Only its models and journals use this.

It must not be improved: a journal resumes only on the very cells that it was made from.
"""

import re
import tempfile
from pathlib import Path

from fivefold.errors import InputError
from fivefold.tables.dialects import Dialect

_SAMPLE_BYTES = 2**20
_MANY_CELLS = re.compile(rb'(?:(?:"[^"]*+"|[^",;\t|]++)*+[,;\t|]){200}')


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
