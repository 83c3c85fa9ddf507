"""Parquet files. PyArrow reads them, since it knows every type that they can hold."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import polars as pl

from fivefold.errors import InputError
from fivefold.tables import limits
from fivefold.tables.frames import from_arrow
from fivefold.tables.names import distinct

_PANDAS_INDEX = re.compile(r"__index_level_\d+__")
_STRINGS = {"string", "large_string", "string_view", "binary", "large_binary", "binary_view"}
_BUFFER = 2**16  # bytes of each column; with none, its whole part of a row group is read at once


def read(data: bytes, owner: str) -> pl.DataFrame:
    import pyarrow as pa
    from pyarrow import parquet

    with _reading(owner):
        file = parquet.ParquetFile(pa.BufferReader(data))
        _check_size(file.metadata, owner)
        table = parquet.ParquetFile(pa.BufferReader(data), read_dictionary=_strings(file)).read()
        table.validate(full=True)
    return _frame(table, file.schema_arrow)


def measured(path: str, owner: str) -> tuple[int, int, int]:
    """A file's rows, its columns, and its bytes once it is read."""
    from pyarrow import parquet

    with _reading(owner), parquet.ParquetFile(path) as file:
        about = file.metadata
    return about.num_rows, about.num_columns, sum(map(_unpacked, _chunks(about)))


def in_pieces(path: str, size: int, owner: str) -> Iterator[pl.DataFrame]:
    """The rows of a file, about `size` bytes at a time. There is at least one frame."""
    import pyarrow as pa
    from pyarrow import parquet

    with _reading(owner), parquet.ParquetFile(path) as file:
        about, schema, strings = file.metadata, file.schema_arrow, _strings(file)
    limits.check("columns", about.num_columns, owner)
    if not about.num_rows:
        yield _frame(schema.empty_table(), schema)
        return
    rows = size * about.num_rows // max(sum(map(_unpacked, _chunks(about))), 1) + 1
    options = {"read_dictionary": strings, "buffer_size": _BUFFER, "pre_buffer": False}
    with _reading(owner), parquet.ParquetFile(path, **options) as file:
        for group in range(about.num_row_groups):  # or the reader holds on to those it has read
            for batch in file.iter_batches(rows, [group], use_threads=False):
                batch.validate(full=True)
                yield _frame(pa.Table.from_batches([batch]), schema)


@contextmanager
def _reading(owner: str) -> Iterator[None]:
    import pyarrow as pa

    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError):
        raise InputError(f"{owner} is a damaged or cut-off Parquet file. Copy it again.") from None


def _strings(file: Any) -> list[str]:
    """Read as a dictionary, a long string that many rows share is held once."""
    return [field.name for field in file.schema_arrow if str(field.type) in _STRINGS]


def _frame(table: Any, schema: Any) -> pl.DataFrame:
    columns = zip(distinct(table.column_names), schema, table.columns, strict=True)
    return pl.DataFrame(
        {
            name: _looked_up(column) if str(field.type) in _STRINGS else from_arrow(column)
            for name, field, column in columns
            if not _PANDAS_INDEX.fullmatch(name)
        }
    )


def _looked_up(column: Any) -> pl.Series:
    if not hasattr(column.type, "value_type") or not len(column):
        return from_arrow(column.cast(getattr(column.type, "value_type", column.type)))
    parts = (pl.Series(part.dictionary).gather(pl.Series(part.indices)) for part in column.chunks)
    return pl.concat(parts)


def _check_size(about: Any, owner: str) -> None:
    limits.check_shape(about.num_rows, about.num_columns, owner)
    chunks = _chunks(about)
    limits.check("cells", sum(chunk.num_values for chunk in chunks), owner)
    limits.check("bytes when unpacked", sum(map(_unpacked, chunks)), owner)


def _chunks(about: Any) -> list[Any]:
    groups = map(about.row_group, range(about.num_row_groups))
    return [group.column(j) for group in groups for j in range(group.num_columns)]


def _unpacked(chunk: Any) -> int:
    """A run of equal values takes a few bytes in the file, and eight for each once it is read."""
    return max(chunk.total_uncompressed_size, 8 * chunk.num_values)
