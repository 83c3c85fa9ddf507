"""From a path or a frame to named columns whose cells are not yet interpreted."""

import gzip
import io
import os
import zlib
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import IO, Any

import polars as pl

from fivefold.errors import InputError, Notice
from fivefold.tables import delimited, limits, workbooks
from fivefold.tables.frames import columns_of
from fivefold.tables.header import named, tidied
from fivefold.tables.names import distinct, plain
from fivefold.tables.options import Reading

_GZIP, _PARQUET, _ZIP, _OLD_EXCEL = b"\x1f\x8b", b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


@dataclass(frozen=True)
class Origin:
    """How a text file was written. The defaults stand for any other source."""

    separator: str | None = None
    code_page: str | None = None  # the encoding, unless it is one of Unicode's
    width: int = 0
    version: int = 1  # the file format whose rules it was read by; format 1 did not record it


@dataclass(frozen=True, eq=False)
class Source:
    columns: dict[str, pl.Series]
    name: str | None = None  # the path as given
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
    version: int = 2,
) -> Source:
    """`known` names help to find the header; `earlier` is how the fitted table was written."""
    origin = Origin(version=earlier.version if earlier else version)
    if not isinstance(source, str | os.PathLike):
        columns = columns_of(source.collect() if isinstance(source, pl.LazyFrame) else source)
        return Source({column.name: column for column in columns}, origin=origin)
    name = os.fsdecode(source)
    data = _content(name)
    if data.startswith(_PARQUET) and b"\0" in data:
        columns = _parquet(data, name).get_columns()
        names = distinct([column.name for column in columns])
        return Source(dict(zip(names, columns, strict=True)), name, origin=origin)
    if data.startswith((_ZIP, _OLD_EXCEL)):
        if data.startswith(_ZIP):
            workbooks.check_size(data, name)
        header, body = workbooks.split(data, reading.sheet, reading.header, known, name)
    else:
        page = earlier.code_page if earlier else None
        encoding = reading.encoding or delimited.encoding_of(data, page, name)
        data = delimited.as_utf8(data, encoding, name)
        separator = reading.separator or _same_separator(data, reading.header, known, earlier)
        dialect = delimited.dialect_of(data, separator, name)
        header, body = delimited.split(data, dialect, reading.header, known, name)
        page = None if encoding.lower().startswith(("utf", "ascii")) else encoding
        origin = Origin(dialect.separator, page, body.width, origin.version)
    del data
    if header is None and reading.header:
        raise InputError(f"{name} is empty.")
    _check_cells(body, name)
    columns, unnamed = named(tidied(body), header, name)
    return Source({column.name: column for column in columns}, name, False, unnamed, origin)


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


def _content(name: str) -> bytes:
    """The file's bytes, unpacked. They are measured first, a piece at a time."""
    if "://" in name:
        raise InputError(f"Only local files are read. Download {name} first.")
    if os.path.isdir(path := os.path.expanduser(name)):
        raise InputError(f"{name} is a folder. Give the file that holds the table.")
    try:
        with open(path, "rb") as file:
            stream: Any = file if file.seekable() else io.BytesIO(_piped(file, name))
            packed = stream.read(2) == _GZIP
            stream.seek(0)
            stream = gzip.GzipFile(fileobj=stream) if packed else stream
            _measure(stream, name)
            stream.seek(0)
            return bytes(stream.read())
    except (gzip.BadGzipFile, zlib.error, EOFError):
        raise InputError(f"{name} is a damaged or cut-off gzip file. Copy it again.") from None
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {name}: {getattr(error, 'strerror', error)}.") from None


def _piped(file: IO[bytes], name: str) -> bytes:
    data = bytearray()
    while piece := file.read(2**20):
        data += piece
        limits.check("bytes when unpacked", len(data), name)
    return bytes(data)


def _measure(stream: IO[bytes], name: str) -> None:
    size = lines = unbroken = 0
    text = True
    while piece := stream.read(2**20):
        text = text and not (size == 0 and piece.startswith((_PARQUET, _ZIP, _OLD_EXCEL)))
        size += len(piece)
        limits.check("bytes when unpacked", size, name)
        if text:
            breaks = piece.count(b"\n") or piece.count(b"\r")
            lines, unbroken = lines + breaks, 0 if breaks else unbroken + len(piece)
            limits.check("rows", lines - 1, name)
            limits.check("bytes in a line", unbroken, name)


def _parquet(data: bytes, name: str) -> pl.DataFrame:
    import pyarrow as pa
    from pyarrow import parquet

    try:
        about = parquet.read_metadata(pa.BufferReader(data))
        limits.check_shape(about.num_rows, about.num_columns, name)
        groups = map(about.row_group, range(about.num_row_groups))
        chunks = [group.column(j) for group in groups for j in range(group.num_columns)]
        limits.check("cells", sum(chunk.num_values for chunk in chunks), name)
        limits.check("bytes when unpacked", sum(map(_unpacked, chunks)), name)
        frame = pl.read_parquet(data)
    except (pa.ArrowException, OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
        raise InputError(f"{name} is a damaged or cut-off Parquet file. Copy it again.") from None
    _check_cells(frame, name)
    return frame.select(pl.exclude(r"^__index_level_\d+__$"))  # pandas' index


def _unpacked(chunk: Any) -> int:
    """A run of equal values takes a few bytes in the file, and eight for each once it is read."""
    return max(chunk.total_uncompressed_size, 8 * chunk.num_values)


def _check_cells(frame: pl.DataFrame, name: str) -> None:
    sizes = frame.select(pl.col(pl.String).str.len_bytes().cast(pl.Int64).sum())
    limits.check("bytes when unpacked", int(sizes.to_numpy().sum()), name)
    longest = frame.select(pl.col(pl.String).str.len_chars().max().fill_null(0))
    limits.check("characters in a cell", int(longest.to_numpy().max(initial=0)), name)
