"""Reads Parquet files, folders of Parquet files and Feather files, with PyArrow."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import accumulate
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

import polars as pl

from fivefold.errors import InputError, Notice
from fivefold.tables import limits
from fivefold.tables.column_names import make_names_unique, quoted_list
from fivefold.tables.frames import series_from_arrow
from fivefold.tables.raw import RawTable

_PANDAS_INDEX_COLUMN = re.compile(r"__index_level_\d+__")
_ARROW_STRING_TYPES = {
    "string",
    "large_string",
    "string_view",
    "binary",
    "large_binary",
    "binary_view",
}
# Without a read buffer, PyArrow reads a column's whole chunk of a row group at once.
_COLUMN_BUFFER_BYTES = 2**16
# By default, Spark's and Hive's timestamps would overflow in nanoseconds, and UUIDs would be bytes.
_PARQUET_TYPE_OPTIONS = {"coerce_int96_timestamp_unit": "us", "arrow_extensions_enabled": True}
_PANDAS_PERIOD_ANCHOR_MONTHS = "JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC"
# For each pandas frequency: a Polars time unit; the units in one period; the start of period 0, in
# units from 1970, under the first anchor; and the anchors, which name the end of a year or a week.
_PANDAS_PERIOD_FREQUENCIES = {
    **dict.fromkeys("YA", ("mo", 12, -11, _PANDAS_PERIOD_ANCHOR_MONTHS)),
    "Q": ("mo", 3, -11, _PANDAS_PERIOD_ANCHOR_MONTHS),
    "W": ("d", 7, -10, "SUN MON TUE WED THU FRI SAT"),
    **{u: (step, 1, 0, "") for u, step in {"M": "mo", "D": "d", "h": "h", "min": "m"}.items()},
}
_HIDDEN_FILE_NAME = re.compile(r"[._][^=]*")  # such as _SUCCESS and _temporary
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
# These table formats keep superseded files, and only their log says which files are current.
_LAKEHOUSE_LOG_PATHS = {
    "_delta_log": "Delta Lake",
    ".hoodie": "Hudi",
    "metadata/*.metadata.json": "Iceberg",
}


def read_parquet(
    file: IO[bytes] | Path, table_name: str, check_limits: bool
) -> Iterator[pl.DataFrame]:
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    with _arrow_errors_as_damaged_file(table_name, "Parquet"):
        with ParquetFile(file, **_PARQUET_TYPE_OPTIONS) as opened:
            metadata, schema = opened.metadata, opened.schema_arrow
        groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
        chunks = [group.column(j) for group in groups for j in range(group.num_columns)]
        # A run of equal values takes a few bytes in the file, and eight for each once it is read.
        size = sum(max(chunk.total_uncompressed_size, 8 * chunk.num_values) for chunk in chunks)
        limits.check_shape(metadata.num_rows * check_limits, metadata.num_columns, table_name)
        limits.check_limit(
            "cells", sum(chunk.num_values for chunk in chunks) * check_limits, table_name
        )
        limits.check_limit("bytes when unpacked", size * check_limits, table_name)
        if not metadata.num_rows:
            yield _arrow_table_to_frame(schema.empty_table(), schema)
            return
        rows = limits.batch_bytes(metadata.num_columns) * metadata.num_rows // max(size, 1) + 1
        step = max(1, rows * len(groups) // metadata.num_rows)
        # With dictionary encoding, a long string that many rows share is held only once.
        strings = [field.name for field in schema if str(field.type) in _ARROW_STRING_TYPES]
        options = {
            "read_dictionary": strings,
            "buffer_size": _COLUMN_BUFFER_BYTES,
            "pre_buffer": False,
        }
        with ParquetFile(file, **options, **_PARQUET_TYPE_OPTIONS) as opened:
            # Row groups are read a few at a time, as PyArrow keeps those it has read in memory.
            for first in range(0, len(groups), step):
                row_groups = list(range(len(groups))[first : first + step])
                for batch in opened.iter_batches(rows, row_groups, use_threads=False):
                    yield _arrow_table_to_frame(pa.Table.from_batches([batch]), schema)


def read_feather(file: IO[bytes], table_name: str, check_limits: bool) -> Iterator[pl.DataFrame]:
    import pyarrow as pa

    with _arrow_errors_as_damaged_file(table_name, "Feather"):
        opened = pa.ipc.open_file(file)
        batches = map(opened.get_batch, range(opened.num_record_batches))
        yield from arrow_batches_to_frames(opened.schema, batches)


def arrow_batches_to_frames(schema: Any, batches: Iterable[Any]) -> Iterator[pl.DataFrame]:
    """Yields an empty Polars frame that has the schema, and then a frame for each Arrow record
    batch."""
    import pyarrow as pa

    yield _arrow_table_to_frame(schema.empty_table(), schema)
    for batch in batches:
        yield _arrow_table_to_frame(pa.Table.from_batches([batch]), schema)


@contextmanager
def _arrow_errors_as_damaged_file(table_name: str, kind: str) -> Iterator[None]:
    import pyarrow as pa

    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError):
        raise InputError(
            f"{table_name} is a damaged or cut-off {kind} file. Copy it again."
        ) from None


def _arrow_table_to_frame(table: Any, schema: Any) -> pl.DataFrame:
    table.validate(full=True)
    columns = zip(make_names_unique(table.column_names), schema, table.columns, strict=True)
    return pl.DataFrame(
        {
            name: _arrow_column_to_series(column, field)
            for name, field, column in columns
            if not _PANDAS_INDEX_COLUMN.fullmatch(name)
        }
    )


def _arrow_column_to_series(column: Any, field: Any) -> pl.Series:
    metadata = field.metadata or {}  # names the type if pandas has not registered it
    if metadata.get(b"ARROW:extension:name") == b"pandas.period":
        return _period_start_times(
            series_from_arrow(column), json.loads(metadata[b"ARROW:extension:metadata"])["freq"]
        )
    if getattr(field.type, "extension_name", None) == "pandas.period":
        return _period_start_times(series_from_arrow(column), field.type.freq)
    if str(field.type) not in _ARROW_STRING_TYPES:
        return series_from_arrow(column)
    if not hasattr(column.type, "value_type") or not len(column):
        return series_from_arrow(column.cast(getattr(column.type, "value_type", column.type)))
    parts = (pl.Series(part.dictionary).gather(pl.Series(part.indices)) for part in column.chunks)
    return pl.concat(parts)


def _period_start_times(counts: pl.Series, frequency: str) -> pl.Series:
    """Converts pandas period ordinals to the datetimes at which the periods start.

    pandas counts periods from 1970, and a frequency such as Q-MAR names the month that ends the
    year.
    """
    unit, _, end = frequency.lstrip("0123456789").partition("-")
    if unit not in _PANDAS_PERIOD_FREQUENCIES:
        return counts
    step, length, first, ends = _PANDAS_PERIOD_FREQUENCIES[unit]
    steps = (length * counts + first + ends.find(end) // 4).cast(pl.String) + step
    return pl.select(pl.lit(datetime(1970, 1, 1)).dt.offset_by(pl.lit(steps))).to_series()


def read_parquet_folder(name: str) -> Iterator[RawTable]:
    """Reads the Parquet files in a folder and its subfolders, a batch at a time."""
    (files, others), names = _list_parquet_and_other_files(_resolve_folder(name), name), list[str]()
    for file in files:
        for batch in read_folder_file(name, file):
            columns = batch.series_by_name
            names = names or list(columns)
            if differing := sorted(columns.keys() ^ set(names)):
                raise InputError(
                    f"Only one of {os.path.join(name, files[0])} and {os.path.join(name, file)} "
                    f"has the column {quoted_list(differing)}. Give every file in the folder the "
                    "same columns."
                )
            yield RawTable(
                frame := pl.DataFrame({column: columns[column] for column in names}), name
            )
    if others:
        message = (
            f"In {name}, only Parquet files were read, so not {quoted_list(map(str, others))}."
        )
        yield RawTable(frame.clear(), name, notices=[Notice("other_files", message)])


def read_folder_file(name: str, file: Path) -> Iterator[RawTable]:
    """Reads one Parquet file of a folder. A subfolder named key=value adds a column (Hive
    partitioning)."""
    shown = os.path.join(name, file)
    pairs = (map(unquote, part.split("=", 1)) for part in file.parent.parts if "=" in part)
    keys = {key: None if value == _NULL_PARTITION else value for key, value in pairs}
    for frame in read_parquet(_resolve_folder(name) / file, shown, check_limits=False):
        limits.check_string_sizes(frame, shown)
        partitions = {
            k: pl.repeat(v, len(frame), dtype=pl.String, eager=True) for k, v in keys.items()
        }
        yield RawTable(pl.DataFrame(partitions | frame.to_dict()), name)


def first_row_position_by_file(name: str) -> dict[Path, int]:
    """Maps each Parquet file of a folder to the position of its first row in the whole table."""
    from pyarrow.parquet import read_metadata

    files = _list_parquet_and_other_files(root := _resolve_folder(name), name)[0]
    counts = (read_metadata(root / file).num_rows for file in files)
    return dict(zip(files, accumulate(counts, initial=0), strict=False))


def _resolve_folder(name: str) -> Path:
    return Path(name).expanduser().resolve()


def _list_parquet_and_other_files(root: Path, name: str) -> tuple[list[Path], list[Path]]:
    """Returns a folder's Parquet files in natural order (part 2 before part 10), and its other
    files."""
    import pyarrow as pa
    from pyarrow import dataset

    def order(file: Path) -> list[Any]:
        return [int(s) if j % 2 else s for j, s in enumerate(re.split(r"([0-9]+)", str(file)))]

    def is_parquet(file: Path) -> bool:
        with open(root / file, "rb") as opened:
            return file.suffix.lower() == ".parquet" or opened.read(4) == b"PAR1"

    try:  # given a schema, PyArrow lists the files without opening them
        found = dataset.dataset(root, pa.schema([]), "parquet", ignore_prefixes=[]).files
        files = sorted((Path(file).relative_to(root) for file in found), key=order)
        files = [file for file in files if not any(map(_HIDDEN_FILE_NAME.fullmatch, file.parts))]
        chosen = set(filter(is_parquet, files))
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror or error}.") from None
    for place in {parent for file in chosen for parent in (root / file).parents}:
        for log, kind in _LAKEHOUSE_LOG_PATHS.items():
            if any(place.glob(log)):
                raise InputError(
                    f"{name} holds a {kind} table, whose files include rows that were deleted or "
                    "replaced. Read it with that format's own library, and pass the data frame."
                )
    if not chosen:
        raise InputError(f"{name} is a folder with no Parquet file. Give the table's own file.")
    return [file for file in files if file in chosen], [
        file for file in files if file not in chosen
    ]
