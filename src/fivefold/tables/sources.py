"""From a path or a frame to named columns whose cells are not yet interpreted."""

import gzip
import io
import os
import shutil
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import IO, Any

import numpy as np
import polars as pl

from fivefold.errors import InputError, Notice
from fivefold.tables import (
    decoding,
    delimited,
    dialects,
    forks,
    limits,
    parquet,
    quotes,
    workbooks,
)
from fivefold.tables.databases import Query, queried
from fivefold.tables.frames import columns_of
from fivefold.tables.header import named, stripped, without_empty_rows
from fivefold.tables.names import plain
from fivefold.tables.options import Reading

_GZIP, _PARQUET, _ZIP, _OLD_EXCEL = b"\x1f\x8b", b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
NOT_TEXT = _PARQUET, _ZIP, _OLD_EXCEL
_PIECE = 2**20
_HELD = 2**27  # a file that is larger is measured to its end before any more of it is held


@dataclass(frozen=True)
class Origin:
    """How a text file was written. The defaults stand for any other source."""

    separator: str | None = None
    code_page: str | None = None  # the encoding, unless it is one of Unicode's
    width: int = 0


@dataclass(frozen=True, eq=False)
class Source:
    columns: dict[str, pl.Series]
    name: str | None = None  # the path as given, or the URL without its password
    typed: bool = True  # whether a string is known to be meant as a string
    unnamed: list[str] = field(default_factory=list)
    origin: Origin = Origin()
    notices: list[Notice] = field(default_factory=list)
    nondata: tuple[int, ...] = ()  # rows that were emptied, such as a row of totals


def load(
    source: Any,
    reading: Reading,
    known: Collection[str] = (),
    earlier: Origin | None = None,
) -> Source:
    """`known` names help to find the header; `earlier` is how the fitted table was written."""
    forks.check_threads()
    origin = Origin()
    if isinstance(source := queried(source, reading.query), Query):
        return Source(source.frame.to_dict(), source.name, origin=origin)
    if not isinstance(source, str | os.PathLike):
        return Source({column.name: column for column in columns_of(source)}, origin=origin)
    name, notices = os.fsdecode(source), list[Notice]()
    data = _content(name, reading.separator)
    if data.startswith(_PARQUET) and b"\0" in data:
        check_cells(body := parquet.read(data, name), name)
        return Source(body.to_dict(), name, origin=origin)
    if data.startswith((_ZIP, _OLD_EXCEL)):
        header, body = workbooks.split(data, reading, known, name)
        body = stripped(body)
    else:
        page = earlier.code_page if earlier else None
        encoding = reading.encoding or decoding.encoding_of(data, page, name)
        data = decoding.as_utf8(data, encoding, name)
        [data], dialect = in_dialect(partial(iter, [data]), reading, known, earlier, name)
        splitter = delimited.Splitter(dialect, reading.header, known, name)
        body = splitter.rows(data)
        header, notices = splitter.names, splitter.notices()
        origin = Origin(dialect.separator, decoding.page_of(encoding), body.width)
    del data
    if header is None and reading.header:
        raise InputError(f"{name} is empty.")
    check_cells(body, name)
    columns, unnamed = named(without_empty_rows(body), header, name)
    return Source({c.name: c for c in columns}, name, False, unnamed, origin, notices)


def in_dialect(
    lines: Callable[[], Iterable[bytes]],
    reading: Reading,
    known: Collection[str],
    earlier: Origin | None,
    name: str,
) -> tuple[Iterable[bytes], dialects.Dialect]:
    """A text's pieces with their quotes in order, and the dialect that its first piece shows."""
    start = next(filter(None, lines()), b"")
    separator = reading.separator or _same_separator(start, reading.header, known, earlier)
    return quotes.in_pieces(lines, dialects.sniff(start, separator), name)


def _same_separator(
    text: bytes, header: bool, known: Collection[str], earlier: Origin | None
) -> str | None:
    """The fitted file's separator, if this file starts as that one did."""
    if earlier is None or earlier.separator is None:
        return None
    cells = io.BytesIO(text).readline().decode().split(earlier.separator)
    if header:
        same = set(map(plain, known)) <= {plain(cell.strip('"\n')) for cell in cells}
    else:
        same = len(cells) in (earlier.width, earlier.width - 1)
    return earlier.separator if same else None


def _content(name: str, separator: str | None) -> bytes:
    """The file's bytes, unpacked. They are measured first, a piece at a time."""
    with opened(name) as stream:
        held, pieces = io.BytesIO(), _measured(stream, separator, name)
        held.writelines(islice(pieces, _HELD // _PIECE))
        if sum(map(len, pieces)):
            stream.seek(held.tell())
            shutil.copyfileobj(stream, held, _PIECE)
        return held.getvalue()


@contextmanager
def opened(name: str) -> Iterator[Any]:
    """The file, unpacked as it is read. A failure to read it is an `InputError`."""
    if os.path.isdir(path := os.path.expanduser(name)):
        raise InputError(f"{name} is a folder. Give the file that holds the table.")
    try:
        with open(path, "rb") as file:
            stream: Any = file if file.seekable() else io.BytesIO(_piped(file, name))
            packed = stream.read(2) == _GZIP
            stream.seek(0)
            yield gzip.GzipFile(fileobj=stream) if packed else stream
    except (gzip.BadGzipFile, zlib.error, EOFError):
        raise InputError(f"{name} is a damaged or cut-off gzip file. Copy it again.") from None
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {name}: {getattr(error, 'strerror', error)}.") from None


def _piped(file: IO[bytes], name: str) -> bytes:
    data = bytearray()
    while piece := file.read(_PIECE):
        data += piece
        limits.check("bytes when unpacked", len(data), name)
    return bytes(data)


def _measured(stream: IO[bytes], separator: str | None, name: str) -> Iterator[bytes]:
    """The pieces of a file, for as long as it is within the limits."""
    for piece, size, rows, cells in counted(stream, separator, name):
        limits.check("bytes when unpacked", size, name)
        limits.check("rows", rows, name)
        limits.check("cells", cells - limits.LIMITS["columns"], name)  # less a header
        yield piece


def counted(
    stream: IO[bytes], separator: str | None, name: str
) -> Iterator[tuple[bytes, int, int, int]]:
    """The pieces of a file, each with the bytes so far; and for text, about the rows and cells."""
    piece = stream.read(_PIECE)
    text = not piece.startswith(NOT_TEXT)
    marks = (separator or dialects.SEPARATORS).encode()
    mark = max(marks, key=piece.count)  # as no row is cut yet, the commonest stands for it
    size = lines = cuts = unbroken = 0
    while piece:
        if text:
            codes = np.frombuffer(piece, np.uint8)
            breaks = int(np.count_nonzero(codes == ord("\n"))) or piece.count(b"\r")
            lines, unbroken = lines + breaks, 0 if breaks else unbroken + len(piece)
            cuts += int(np.count_nonzero(codes == mark))
            limits.check("bytes in a line", unbroken, name)
        yield piece, (size := size + len(piece)), lines - 1, cuts + lines
        piece = stream.read(_PIECE)


def check_cells(frame: pl.DataFrame, name: str) -> None:
    strings = pl.col(pl.String).str
    sizes = frame.select(strings.len_bytes().cast(pl.Int64).sum()).to_numpy()
    limits.check("bytes when unpacked", int(sizes.sum()), name)
    for length in (strings.len_bytes(), strings.len_chars()):  # the first is quick, and no less
        longest = int(frame.select(length.max().fill_null(0)).to_numpy().max(initial=0))
        if longest <= limits.LIMITS["characters in a cell"]:
            return
    raise limits.exceeded("characters in a cell", name)
