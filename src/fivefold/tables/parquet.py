"""Parquet files. PyArrow reads them, since it knows every type that they can hold."""

import re
from typing import Any

import polars as pl

from fivefold.errors import InputError
from fivefold.tables import limits
from fivefold.tables.frames import from_arrow
from fivefold.tables.names import distinct

_PANDAS_INDEX = re.compile(r"__index_level_\d+__")
_STRINGS = {"string", "large_string", "string_view", "binary", "large_binary", "binary_view"}


def read(data: bytes, owner: str) -> pl.DataFrame:
    import pyarrow as pa
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(pa.BufferReader(data))
        _check_size(file.metadata, owner)
        # Read as a dictionary, a long string that many rows share is held once.
        strings = [field.name for field in file.schema_arrow if str(field.type) in _STRINGS]
        table = parquet.ParquetFile(pa.BufferReader(data), read_dictionary=strings).read()
        table.validate(full=True)
    except (pa.ArrowException, OSError, UnicodeError):
        raise InputError(f"{owner} is a damaged or cut-off Parquet file. Copy it again.") from None
    columns = zip(distinct(table.column_names), file.schema_arrow, table.columns, strict=True)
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
    groups = map(about.row_group, range(about.num_row_groups))
    chunks = [group.column(j) for group in groups for j in range(group.num_columns)]
    limits.check("cells", sum(chunk.num_values for chunk in chunks), owner)
    limits.check("bytes when unpacked", sum(map(_unpacked, chunks)), owner)


def _unpacked(chunk: Any) -> int:
    """A run of equal values takes a few bytes in the file, and eight for each once it is read."""
    return max(chunk.total_uncompressed_size, 8 * chunk.num_values)
