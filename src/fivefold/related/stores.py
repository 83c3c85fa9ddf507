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
from fivefold.related.keys import keys_are_in, keys_from_cells
from fivefold.tables import dates, limits, sql_catalog, workbooks
from fivefold.tables.column_names import find_column
from fivefold.tables.databases import Query
from fivefold.tables.options import ReadSettings
from fivefold.tables.raw import RawTable, join_batches
from fivefold.tables.reservoir import BYTES_PER_CELL, copy_string_buffers
from fivefold.tables.sources import Source
from fivefold.tables.sql_catalog import quote_identifier, quote_string
from fivefold.urls import database_file, is_url, parse_database_url, source_for_display

if TYPE_CHECKING:
    from sqlalchemy import URL

_WORKBOOK_SUFFIXES = r"xls[xmb]?|ods"
_TABLE_FILE_PATTERN = re.compile(
    rf"(?i)(.+?)(?:\.(?:csv|tsv|parquet|pq|feather|arrow|jsonl|ndjson|dta|sav|sas7bdat|{_WORKBOOK_SUFFIXES})"
    r"(?:\.(?:gz|bz2|xz|zip))?|\.zip)"
)
_DATABASE_MAGIC_BYTES = {b"SQLite format 3": "sqlite", b"DUCK": "duckdb"}
_MAX_MEMORY_SHARE_PER_TABLE = 1 / 12
_STRING_OVERHEAD_BYTES = 16
_LARGE_TABLE_HEAD_ROW_COUNT = 200_000
LATEST_ROWS_TO_READ = 1000  # read from a large table to find when its events end


class TableTooLarge(Exception):
    """Raised when the requested rows of a table do not fit in memory."""


@dataclass(eq=False)
class TableStore:
    """Reads one related table from a file, a folder of Parquet files, a sheet or a frame."""

    source: Any
    named_by_user: bool  # False if the table was found in a folder, workbook or database
    sheet: str | None = None
    row_count: int | None = None  # the table's length, once a read has counted it

    def read_all(self, reading: ReadSettings) -> RawTable:
        source = self._open_source(reading)
        return (
            source.read_all() if source.in_memory else _join_batches_within_memory(source.batches())
        )

    def read_head(self, reading: ReadSettings) -> RawTable:
        """Reads a large table's first rows, from which its links and column types are guessed."""
        frames: list[pl.DataFrame] = []
        for batch in self._open_source(reading).batches():
            frames.append(batch.frame)
            if sum(map(len, frames)) >= _LARGE_TABLE_HEAD_ROW_COUNT:
                break
        return join_batches(batch, frames)

    def read_with_keys(self, reading: ReadSettings, keys: Mapping[str, pl.Series]) -> RawTable:
        """Reads the rows in which any column named in `keys` holds one of that column's keys."""

        counts = []

        def kept(batch: RawTable) -> RawTable:
            counts.append(len(batch.frame))
            cells = (batch.frame[find_column(name, batch.frame.columns)] for name in keys)
            chosen = reduce(or_, map(keys_are_in, map(keys_from_cells, cells), keys.values()))
            return replace(batch, frame=copy_string_buffers(batch.frame.filter(chosen)))

        matching = _join_batches_within_memory(map(kept, self._open_source(reading).batches()))
        self.row_count = sum(counts)
        return matching

    def batches_including_latest_rows(self, reading: ReadSettings, time: str) -> Iterator[RawTable]:
        """Returns batches that include the table's latest rows, going by the column `time`."""
        return self._open_source(reading).batches()

    def _open_source(self, reading: ReadSettings) -> Source:
        return Source(self.source, replace(reading, sheet=self.sheet))


@dataclass(eq=False)
class SqlTableStore(TableStore):
    """Reads one related table from an SQL database. The database counts and filters the rows, so it
    sends none that would not be kept."""

    table_name: str = ""

    def read_all(self, reading: ReadSettings) -> RawTable:
        return self._read_where("true", self._peek_rows_for_dtypes_and_size())

    def read_head(self, reading: ReadSettings) -> RawTable:
        return _join_batches_within_memory(
            self._select_in_batches(f"limit {_LARGE_TABLE_HEAD_ROW_COUNT}"), unlimited=True
        )

    def read_with_keys(self, reading: ReadSettings, keys: Mapping[str, pl.Series]) -> RawTable:
        first, conditions = self._peek_rows_for_dtypes_and_size(), []
        for wanted, column_keys in keys.items():
            name = find_column(wanted, first.columns)
            if first[name].dtype.is_numeric():
                numbers = column_keys.cast(pl.Int64, strict=False).drop_nulls()
                column, values = quote_identifier(name), map(str, numbers)
            else:  # strip leading zeros, so that the key 7 matches 007
                texts = column_keys.cast(pl.String).str.strip_chars_start("0")
                column = f"ltrim(trim(cast({quote_identifier(name)} as text)), '0')"
                values = map(
                    quote_string,
                    [*texts, *(texts + ".0" if column_keys.dtype.is_integer() else ())],
                )
            conditions.append(f"{column} in ({', '.join(values) or 'null'})")
        return self._read_where(" or ".join(conditions), first)

    def batches_including_latest_rows(self, reading: ReadSettings, time: str) -> Iterator[RawTable]:
        first = self._peek_rows_for_dtypes_and_size()
        cells = first[find_column(time, first.columns)].drop_nulls()
        name = quote_identifier(cells.name)
        if cells.dtype == pl.String and dates.parse_if_all_iso(cells) is None:
            # SQL cannot sort such dates.
            return self._select_in_batches("", f"distinct {name}")
        return self._select_in_batches(
            f"where {name} is not null order by 1 desc limit {LATEST_ROWS_TO_READ}", name
        )

    def _peek_rows_for_dtypes_and_size(self) -> pl.DataFrame:
        return _join_batches_within_memory(
            self._select_in_batches("limit 100"), unlimited=True
        ).frame

    def _read_where(self, condition: str, first_rows: pl.DataFrame) -> RawTable:
        """Reads the rows that meet an SQL condition, or raises `TableTooLarge`. The size of a row
        is estimated from `first_rows`."""
        counted = _join_batches_within_memory(
            self._select_in_batches(f"where {condition}", "count(*)"), unlimited=True
        )
        rows = counted.frame.item()
        self.row_count = max(rows, self.row_count or 0)
        _check_fits_in_memory(rows, rows * _estimated_bytes(first_rows) // max(len(first_rows), 1))
        return _join_batches_within_memory(self._select_in_batches(f"where {condition}"))

    def _select_in_batches(self, rest: str, columns: str = "*") -> Iterator[RawTable]:
        query = Query(
            self.source, f"select {columns} from {quote_identifier(self.table_name)} {rest}"
        )
        return (RawTable(frame, self.table_name) for frame in query.batches())


def _estimated_bytes(frame: pl.DataFrame) -> int:
    strings = sum(dtype == pl.String for dtype in frame.dtypes)
    least = BYTES_PER_CELL * len(frame) * (frame.width - strings)
    return max(int(frame.estimated_size()), least) + _STRING_OVERHEAD_BYTES * len(frame) * strings


def _check_fits_in_memory(rows: int, size: int) -> None:
    if rows > limits.SIZE_LIMITS["rows"] or size > _MAX_MEMORY_SHARE_PER_TABLE * memory_limit():
        raise TableTooLarge


def _join_batches_within_memory(batches: Iterable[RawTable], unlimited: bool = False) -> RawTable:
    """Joins batches into one table. Unless `unlimited`, raises `TableTooLarge` once they take too
    much memory."""
    frames, rows, size = [], 0, 0
    for batch in batches:
        frames.append(batch.frame)
        rows, size = rows + len(batch.frame), size + _estimated_bytes(batch.frame)
        if not unlimited:
            _check_fits_in_memory(rows, size)
    return join_batches(batch, frames)


def find_table_stores(related: Any) -> dict[str, TableStore]:
    """Returns a store for each table in the option `related`, by table name. Only the lists of
    files, sheets and tables are read."""
    stores: dict[str, TableStore] = {}
    for one in related if isinstance(related, list | tuple) else [related]:
        for name, store in _iter_name_and_store_pairs(one):
            if stores.setdefault(name, store) is not store:
                raise InputError(f"Two related tables are named {name!r}. Rename or remove one.")
    if not stores:
        raise InputError("related holds no table. Give files such as CSV or Parquet, or frames.")
    return stores


def local_files(related: Any) -> list[Path]:
    """Returns the files that the related tables are read from. A folder of tables is not itself
    listed, because a model may be saved into it."""
    each = (
        database_file(one.source) if isinstance(one, SqlTableStore) else Path(one.source)
        for one in find_table_stores(related).values()
    )
    return [file.expanduser() for file in each if file]


def declared_foreign_keys(stores: Mapping[str, TableStore]) -> list[tuple[str, str, str, str]]:
    """Returns the databases' foreign keys, as (table, column, parent table, parent column)."""
    urls = dict.fromkeys(one.source for one in stores.values() if isinstance(one, SqlTableStore))
    return [key for url in urls for key in sql_catalog.foreign_keys(url)]


def _iter_name_and_store_pairs(given: Any) -> Iterator[tuple[str, TableStore]]:
    if isinstance(given, Mapping):
        for name, source in given.items():
            if not (name := str(name)):
                raise InputError("Each related table needs a name.")
            url = parse_database_url(source) if is_url(source) else None
            yield (
                name,
                SqlTableStore(url, True, table_name=name) if url else TableStore(source, True),
            )
    elif not isinstance(given, str | os.PathLike):
        raise InputError(
            "related is a dict of tables by name, such as {'orders': orders}; or a folder, a "
            f"workbook or a database's URL. Its type cannot be {type(given).__name__}."
        )
    elif (pair := re.fullmatch(r"([^=:/\\]+)=(.+)", str(given))) and not os.path.exists(given):
        yield from _iter_name_and_store_pairs({pair[1]: pair[2]})
    elif is_url(given):
        yield from _stores_in_database(parse_database_url(given))
    elif (path := Path(given).expanduser()).is_dir():
        for entry in sorted(path.iterdir()):
            if not entry.name.startswith((".", "_", "~$")) and _is_table_path(entry):
                yield from _stores_in_file(entry, False)
    elif path.exists():
        yield from _stores_in_file(path, True)
    else:
        raise InputError(
            f"Cannot read the related tables {source_for_display(given)}: there is no such file."
        )


def _is_table_path(path: Path) -> bool:
    return (
        any(path.rglob("*.parquet"))
        if path.is_dir()
        else bool(_TABLE_FILE_PATTERN.fullmatch(path.name))
    )


def _stores_in_database(url: "URL") -> Iterator[tuple[str, TableStore]]:
    return (
        (name, SqlTableStore(url, False, table_name=name)) for name in sql_catalog.table_names(url)
    )


def _stores_in_file(path: Path, named: bool) -> Iterator[tuple[str, TableStore]]:
    """Yields a file's named tables: several for a database or a workbook of several sheets."""
    table = _TABLE_FILE_PATTERN.fullmatch(path.name)
    is_workbook = re.fullmatch(rf"(?i)\.(?:{_WORKBOOK_SUFFIXES})", path.suffix)
    if is_workbook and len(sheets := workbooks.sheet_names(str(path))) > 1:
        yield from ((sheet, TableStore(path, False, sheet)) for sheet in sheets)
    elif not table and path.is_file() and (kind := _database_kind(path)):
        yield from _stores_in_database(parse_database_url(f"{kind}:///").set(database=str(path)))
    else:
        yield table[1] if table else path.stem, TableStore(path, named)


def _database_kind(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            start = file.read(16)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    return next((kind for mark, kind in _DATABASE_MAGIC_BYTES.items() if mark in start), None)
