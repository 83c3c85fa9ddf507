"""Finds and reads the files, sheets, frames and database tables that hold related tables.

A table that is too large for memory is read for only some keys at a time.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from fivefold.errors import InputError
from fivefold.memory import memory_limit
from fivefold.related.keys import found_in, keys_of
from fivefold.tables import catalogs, dates, limits, workbooks
from fivefold.tables.catalogs import identifier, literal
from fivefold.tables.databases import Query
from fivefold.tables.names import find
from fivefold.tables.options import Reading
from fivefold.tables.raw import RawTable, joined
from fivefold.tables.reservoir import A_CELL, compacted
from fivefold.tables.sources import Source
from fivefold.urls import database_file, is_url, parsed, shown

if TYPE_CHECKING:
    from sqlalchemy import URL

_WORKBOOK = r"xls[xmb]?|ods"
_TABLE_FILE = re.compile(
    rf"(?i)(.+?)(?:\.(?:csv|tsv|parquet|pq|feather|arrow|jsonl|ndjson|dta|sav|sas7bdat|{_WORKBOOK})"
    r"(?:\.(?:gz|bz2|xz|zip))?|\.zip)"
)
_DATABASE_FILES = {b"SQLite format 3": "sqlite", b"DUCK": "duckdb"}
_SHARE_OF_MEMORY = 1 / 12
_A_STRING = 16
_HEAD_ROWS = 200_000
LATEST_ROWS = 1000  # read from a large table to find when its events end


class TooLarge(Exception):
    """Raised when the requested rows of a table do not fit in memory."""


@dataclass(eq=False)
class Store:
    """Reads one related table from a file, a folder of Parquet files, a sheet or a frame."""

    source: Any
    named: bool  # False if the table was found in a folder, workbook or database
    sheet: str | None = None
    rows: int | None = None  # the table's length, once a read has counted it

    def whole(self, reading: Reading) -> RawTable:
        source = self._source(reading)
        return source.whole() if source.in_memory else _held(source.batches())

    def head(self, reading: Reading) -> RawTable:
        """Reads a large table's first rows, from which its links and column types are guessed."""
        frames: list[pl.DataFrame] = []
        for batch in self._source(reading).batches():
            frames.append(batch.frame)
            if sum(map(len, frames)) >= _HEAD_ROWS:
                break
        return joined(batch, frames)

    def having(self, reading: Reading, keys: Mapping[str, pl.Series]) -> RawTable:
        """Reads the rows in which any column named in `keys` holds one of that column's keys."""

        counts = []

        def kept(batch: RawTable) -> RawTable:
            counts.append(len(batch.frame))
            cells = (batch.frame[find(name, batch.frame.columns)] for name in keys)
            chosen = reduce(or_, map(found_in, map(keys_of, cells), keys.values()))
            return replace(batch, frame=compacted(batch.frame.filter(chosen)))

        found = _held(map(kept, self._source(reading).batches()))
        self.rows = sum(counts)
        return found

    def latest(self, reading: Reading, time: str) -> Iterator[RawTable]:
        """Returns batches that include the table's latest rows, going by the column `time`."""
        return self._source(reading).batches()

    def _source(self, reading: Reading) -> Source:
        return Source(self.source, replace(reading, sheet=self.sheet))


@dataclass(eq=False)
class DatabaseTable(Store):
    """Reads one related table from an SQL database. The database counts and filters the rows, so it
    sends none that would not be kept."""

    table: str = ""

    def whole(self, reading: Reading) -> RawTable:
        return self._where("true", self._first_rows())

    def head(self, reading: Reading) -> RawTable:
        return _held(self._select(f"limit {_HEAD_ROWS}"), unlimited=True)

    def having(self, reading: Reading, keys: Mapping[str, pl.Series]) -> RawTable:
        first, tests = self._first_rows(), []
        for wanted, own in keys.items():
            name = find(wanted, first.columns)
            if first[name].dtype.is_numeric():
                numbers = own.cast(pl.Int64, strict=False).drop_nulls()
                column, values = identifier(name), map(str, numbers)
            else:  # strip leading zeros, so that the key 7 matches 007
                texts = own.cast(pl.String).str.strip_chars_start("0")
                column = f"ltrim(trim(cast({identifier(name)} as text)), '0')"
                values = map(literal, [*texts, *(texts + ".0" if own.dtype.is_integer() else ())])
            tests.append(f"{column} in ({', '.join(values) or 'null'})")
        return self._where(" or ".join(tests), first)

    def latest(self, reading: Reading, time: str) -> Iterator[RawTable]:
        first = self._first_rows()
        cells = first[find(time, first.columns)].drop_nulls()
        name = identifier(cells.name)
        if cells.dtype == pl.String and dates.iso(cells) is None:  # SQL cannot sort such dates
            return self._select("", f"distinct {name}")
        return self._select(f"where {name} is not null order by 1 desc limit {LATEST_ROWS}", name)

    def _first_rows(self) -> pl.DataFrame:
        return _held(self._select("limit 100"), unlimited=True).frame

    def _where(self, condition: str, first: pl.DataFrame) -> RawTable:
        """Reads the rows that meet an SQL condition, or raises `TableTooLarge`. The size of a row
        is estimated from `first_rows`."""
        counted = _held(self._select(f"where {condition}", "count(*)"), unlimited=True)
        rows = counted.frame.item()
        self.rows = max(rows, self.rows or 0)
        _check_room(rows, rows * _size(first) // max(len(first), 1))
        return _held(self._select(f"where {condition}"))

    def _select(self, rest: str, columns: str = "*") -> Iterator[RawTable]:
        query = Query(self.source, f"select {columns} from {identifier(self.table)} {rest}")
        return (RawTable(frame, self.table) for frame in query.batches())


def _size(frame: pl.DataFrame) -> int:
    strings = sum(dtype == pl.String for dtype in frame.dtypes)
    least = A_CELL * len(frame) * (frame.width - strings)
    return max(int(frame.estimated_size()), least) + _A_STRING * len(frame) * strings


def _check_room(rows: int, size: int) -> None:
    if rows > limits.LIMITS["rows"] or size > _SHARE_OF_MEMORY * memory_limit():
        raise TooLarge


def _held(batches: Iterable[RawTable], unlimited: bool = False) -> RawTable:
    """Joins batches into one table. Unless `unlimited`, raises `TableTooLarge` once they take too
    much memory."""
    frames, rows, size = [], 0, 0
    for batch in batches:
        frames.append(batch.frame)
        rows, size = rows + len(batch.frame), size + _size(batch.frame)
        if not unlimited:
            _check_room(rows, size)
    return joined(batch, frames)


def stores_of(related: Any) -> dict[str, Store]:
    """Returns a store for each table in the option `related`, by table name. Only the lists of
    files, sheets and tables are read."""
    stores: dict[str, Store] = {}
    for one in related if isinstance(related, list | tuple) else [related]:
        for name, store in _stores(one):
            if stores.setdefault(name, store) is not store:
                raise InputError(f"Two related tables are named {name!r}. Rename or remove one.")
    if not stores:
        raise InputError("related holds no table. Give files such as CSV or Parquet, or frames.")
    return stores


def local_files(related: Any) -> list[Path]:
    """Returns the files that the related tables are read from. A folder of tables is not itself
    listed, because a model may be saved into it."""
    each = (
        database_file(one.source) if isinstance(one, DatabaseTable) else Path(one.source)
        for one in stores_of(related).values()
    )
    return [file.expanduser() for file in each if file]


def declared_links(stores: Mapping[str, Store]) -> list[tuple[str, str, str, str]]:
    """Returns the databases' foreign keys, as (table, column, parent table, parent column)."""
    urls = dict.fromkeys(one.source for one in stores.values() if isinstance(one, DatabaseTable))
    return [key for url in urls for key in catalogs.foreign_keys(url)]


def _stores(given: Any) -> Iterator[tuple[str, Store]]:
    if isinstance(given, Mapping):
        for name, source in given.items():
            if not (name := str(name)):
                raise InputError("Each related table needs a name.")
            url = parsed(source) if is_url(source) else None
            yield name, DatabaseTable(url, True, table=name) if url else Store(source, True)
    elif not isinstance(given, str | os.PathLike):
        raise InputError(
            "related is a dict of tables by name, such as {'orders': orders}; or a folder, a "
            f"workbook or a database's URL. Its type cannot be {type(given).__name__}."
        )
    elif (pair := re.fullmatch(r"([^=:/\\]+)=(.+)", str(given))) and not os.path.exists(given):
        yield from _stores({pair[1]: pair[2]})
    elif is_url(given):
        yield from _of_database(parsed(given))
    elif (path := Path(given).expanduser()).is_dir():
        for entry in sorted(path.iterdir()):
            if not entry.name.startswith((".", "_", "~$")) and _is_table(entry):
                yield from _of_file(entry, False)
    elif path.exists():
        yield from _of_file(path, True)
    else:
        raise InputError(f"Cannot read the related tables {shown(given)}: there is no such file.")


def _is_table(path: Path) -> bool:
    return any(path.rglob("*.parquet")) if path.is_dir() else bool(_TABLE_FILE.fullmatch(path.name))


def _of_database(url: "URL") -> Iterator[tuple[str, Store]]:
    return ((name, DatabaseTable(url, False, table=name)) for name in catalogs.table_names(url))


def _of_file(path: Path, named: bool) -> Iterator[tuple[str, Store]]:
    """Yields a file's named tables: several for a database or a workbook of several sheets."""
    table = _TABLE_FILE.fullmatch(path.name)
    is_workbook = re.fullmatch(rf"(?i)\.(?:{_WORKBOOK})", path.suffix)
    if is_workbook and len(sheets := workbooks.sheet_names(str(path))) > 1:
        yield from ((sheet, Store(path, False, sheet)) for sheet in sheets)
    elif not table and path.is_file() and (kind := _database_kind(path)):
        yield from _of_database(parsed(f"{kind}:///").set(database=str(path)))
    else:
        yield table[1] if table else path.stem, Store(path, named)


def _database_kind(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            start = file.read(16)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    return next((kind for mark, kind in _DATABASE_FILES.items() if mark in start), None)
