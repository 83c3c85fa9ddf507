"""`sources.load` for a table that need not fit in memory: its rows, some at a time."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import unquote

import polars as pl

from fivefold.errors import InputError, Notice
from fivefold.tables import decoding, parquet
from fivefold.tables.delimited import Splitter
from fivefold.tables.header import refuse_second_header, without_empty_rows
from fivefold.tables.names import distinct, listed, numbered
from fivefold.tables.sources import NOT_TEXT, Origin, Source, check_cells, in_dialect, opened
from fivefold.tables.table import Layout

# Each call goes through the table from its start. Only the last part has notices.
Stream: TypeAlias = Callable[[], Iterator[Source]]

PIECE = 2**22  # bytes: long enough that the fixed cost of reading a batch is lost in predicting it
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def stream_of(source: Any, layout: Layout, known: Sequence[str]) -> Stream | None:
    """None for what is read whole: a frame, a query, a pipe, a workbook or a small file."""
    if not isinstance(source, str | os.PathLike):
        return None
    path = os.path.expanduser(name := os.fsdecode(source))
    if os.path.isdir(path):
        return partial(_folder, Path(path), name, Origin())
    if not os.path.isfile(path):
        return None
    if is_parquet(path):
        return partial(_parquet, path, name, Origin())
    with opened(name) as file:
        start = file.read(PIECE + 1)
    if len(start) <= PIECE or start.startswith(NOT_TEXT):
        return None
    # Text that is all ASCII tells nothing of its encoding, so look at the first that is not.
    telling = next((piece for piece in _pieces(name) if not piece.isascii()), start)
    encoding = layout.reading.encoding or decoding.encoding_of(
        telling, layout.origin.code_page, name
    )
    return partial(_text, name, encoding, layout, known)


def _pieces(name: str) -> Iterator[bytes]:
    with opened(name) as file:
        yield from iter(partial(file.read, PIECE), b"")


def _text(name: str, encoding: str, layout: Layout, known: Sequence[str]) -> Iterator[Source]:
    def lines() -> Iterator[bytes]:
        return decoding.utf8_lines(_pieces(name), encoding, name)

    reading, earlier = layout.reading, layout.origin
    pieces, dialect = in_dialect(lines, reading, known, earlier, name)
    splitter = Splitter(dialect, reading.header, known, name)
    source = Source({}, name, False)
    names, header, rows = list[str](), list[str](), 0
    for body in map(splitter.rows, pieces):
        check_cells(body, name)
        if not len(body := without_empty_rows(body)):
            continue
        if splitter.names:
            header = (splitter.names + [""] * body.width)[: body.width]
            refuse_second_header(body, header, name, rows)
            names = distinct(header)
        columns = dict(zip(names or numbered(body.width), body, strict=True))
        unnamed = [own for own, given in zip(names, header, strict=False) if not given]
        origin = Origin(dialect.separator, decoding.page_of(encoding), body.width)
        part = replace(source, columns=columns, unnamed=unnamed, origin=origin)
        if not names and layout.readers:
            part = layout.by_position(part)
            if len(next(iter(part.columns.values()))) < len(body):  # it has a header after all
                names = list(part.columns)
        rows += len(body)
        yield part
    if not rows:  # it is all blank lines, or a header and those
        part = layout.load(name, known)
    none = {column: cells.clear() for column, cells in part.columns.items()}
    yield replace(part, columns=none, notices=splitter.notices())


def is_parquet(path: str | Path) -> bool:
    try:
        with open(path, "rb") as file:
            start = file.read(2**10)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    return start.startswith(b"PAR1") and b"\0" in start


def _parquet(path: str, name: str, origin: Origin) -> Iterator[Source]:
    for frame in parquet.in_pieces(path, PIECE, name):
        check_cells(frame, name)
        yield Source(frame.to_dict(), name, origin=origin)


def _folder(folder: Path, name: str, origin: Origin) -> Iterator[Source]:
    """The Parquet files in it and below. A subfolder named key=value gives its rows that column."""
    files, notices = _parquet_files(folder, name)
    names: list[str] = []
    for file in files:
        shown = os.path.join(name, file)
        for part in _parquet(str(folder / file), shown, origin):
            rows = len(next(iter(part.columns.values()), ()))
            keys = _partitions(file).items()
            columns = {k: pl.repeat(v, rows, dtype=pl.String, eager=True) for k, v in keys}
            columns |= part.columns
            names = names or list(columns)
            if differing := sorted(columns.keys() ^ set(names)):
                raise InputError(
                    f"Only one of {os.path.join(name, files[0])} and {shown} has the column "
                    f"{listed(differing)}. Give every file in the folder the same columns."
                )
            yield Source({column: columns[column] for column in names}, name, origin=origin)
    none = {column: columns[column].clear() for column in names}
    yield Source(none, name, origin=origin, notices=notices)


def _parquet_files(folder: Path, name: str) -> tuple[list[Path], list[Notice]]:
    """In order of name, with part 2 before part 10. Names that start with . or _ are no data."""

    def order(file: Path) -> list[Any]:
        return [int(s) if j % 2 else s for j, s in enumerate(re.split(r"([0-9]+)", str(file)))]

    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.")

    files = []
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        folders[:] = [one for one in folders if "=" in one or not one.startswith((".", "_"))]
        found = (Path(parent, one) for one in names if not one.startswith((".", "_")))
        files += [path.relative_to(folder) for path in found if path.is_file()]
    files.sort(key=order)
    others = [f for f in files if f.suffix.lower() != ".parquet" and not is_parquet(folder / f)]
    if len(others) == len(files):
        raise InputError(f"{name} is a folder with no Parquet file. Give the table's own file.")
    message = f"In {name}, only Parquet files were read, so not {listed(map(str, others))}."
    notices = [Notice("other_files", message)] if others else []
    return sorted(set(files) - set(others), key=order), notices


def _partitions(file: Path) -> dict[str, str | None]:
    pairs = (map(unquote, part.split("=", 1)) for part in file.parent.parts if "=" in part)
    return {key: None if value == _NULL_PARTITION else value for key, value in pairs}
