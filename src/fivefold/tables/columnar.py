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
from fivefold.tables.frames import from_arrow
from fivefold.tables.names import distinct, listed
from fivefold.tables.raw import RawTable

_PANDAS_INDEX = re.compile(r"__index_level_\d+__")
_STRINGS = {"string", "large_string", "string_view", "binary", "large_binary", "binary_view"}
# Without a read buffer, PyArrow reads a column's whole chunk of a row group at once.
_BUFFER = 2**16
# By default, Spark's and Hive's timestamps would overflow in nanoseconds, and UUIDs would be bytes.
_TYPES = {"coerce_int96_timestamp_unit": "us", "arrow_extensions_enabled": True}
_MONTHS = "JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC"
# For each pandas frequency: a Polars time unit; the units in one period; the start of period 0, in
# units from 1970, under the first anchor; and the anchors, which name the end of a year or a week.
_PERIODS = {
    **dict.fromkeys("YA", ("mo", 12, -11, _MONTHS)),
    "Q": ("mo", 3, -11, _MONTHS),
    "W": ("d", 7, -10, "SUN MON TUE WED THU FRI SAT"),
    **{u: (step, 1, 0, "") for u, step in {"M": "mo", "D": "d", "h": "h", "min": "m"}.items()},
}
_HIDDEN = re.compile(r"[._][^=]*")  # such as _SUCCESS and _temporary
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
# These table formats keep superseded files, and only their log says which files are current.
_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}


def parquet(file: IO[bytes] | Path, owner: str, limited: bool) -> Iterator[pl.DataFrame]:
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    with _reading(owner, "Parquet"):
        with ParquetFile(file, **_TYPES) as opened:
            about, schema = opened.metadata, opened.schema_arrow
        groups = list(map(about.row_group, range(about.num_row_groups)))
        chunks = [group.column(j) for group in groups for j in range(group.num_columns)]
        # A run of equal values takes a few bytes in the file, and eight for each once it is read.
        size = sum(max(chunk.total_uncompressed_size, 8 * chunk.num_values) for chunk in chunks)
        limits.check_shape(about.num_rows * limited, about.num_columns, owner)
        limits.check("cells", sum(chunk.num_values for chunk in chunks) * limited, owner)
        limits.check("bytes when unpacked", size * limited, owner)
        if not about.num_rows:
            yield _frame(schema.empty_table(), schema)
            return
        rows = limits.batch_bytes(about.num_columns) * about.num_rows // max(size, 1) + 1
        step = max(1, rows * len(groups) // about.num_rows)
        # With dictionary encoding, a long string that many rows share is held only once.
        strings = [field.name for field in schema if str(field.type) in _STRINGS]
        options = {"read_dictionary": strings, "buffer_size": _BUFFER, "pre_buffer": False}
        with ParquetFile(file, **options, **_TYPES) as opened:
            # Row groups are read a few at a time, as PyArrow keeps those it has read in memory.
            for first in range(0, len(groups), step):
                some = list(range(len(groups))[first : first + step])
                for batch in opened.iter_batches(rows, some, use_threads=False):
                    yield _frame(pa.Table.from_batches([batch]), schema)


def feather(file: IO[bytes], owner: str, limited: bool) -> Iterator[pl.DataFrame]:
    import pyarrow as pa

    with _reading(owner, "Feather"):
        opened = pa.ipc.open_file(file)
        batches = map(opened.get_batch, range(opened.num_record_batches))
        yield from arrow_frames(opened.schema, batches)


def arrow_frames(schema: Any, batches: Iterable[Any]) -> Iterator[pl.DataFrame]:
    """Yields an empty Polars frame that has the schema, and then a frame for each Arrow record
    batch."""
    import pyarrow as pa

    yield _frame(schema.empty_table(), schema)
    for batch in batches:
        yield _frame(pa.Table.from_batches([batch]), schema)


@contextmanager
def _reading(owner: str, kind: str) -> Iterator[None]:
    import pyarrow as pa

    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError):
        raise InputError(f"{owner} is a damaged or cut-off {kind} file. Copy it again.") from None


def _frame(table: Any, schema: Any) -> pl.DataFrame:
    table.validate(full=True)
    columns = zip(distinct(table.column_names), schema, table.columns, strict=True)
    return pl.DataFrame(
        {
            name: _column(column, field)
            for name, field, column in columns
            if not _PANDAS_INDEX.fullmatch(name)
        }
    )


def _column(column: Any, field: Any) -> pl.Series:
    about = field.metadata or {}  # names the type if pandas has not registered it
    if about.get(b"ARROW:extension:name") == b"pandas.period":
        return _periods(from_arrow(column), json.loads(about[b"ARROW:extension:metadata"])["freq"])
    if getattr(field.type, "extension_name", None) == "pandas.period":
        return _periods(from_arrow(column), field.type.freq)
    if str(field.type) not in _STRINGS:
        return from_arrow(column)
    if not hasattr(column.type, "value_type") or not len(column):
        return from_arrow(column.cast(getattr(column.type, "value_type", column.type)))
    parts = (pl.Series(part.dictionary).gather(pl.Series(part.indices)) for part in column.chunks)
    return pl.concat(parts)


def _periods(counts: pl.Series, frequency: str) -> pl.Series:
    """Converts pandas period ordinals to the datetimes at which the periods start.

    pandas counts periods from 1970, and a frequency such as Q-MAR names the month that ends the
    year.
    """
    unit, _, end = frequency.lstrip("0123456789").partition("-")
    if unit not in _PERIODS:
        return counts
    step, length, first, ends = _PERIODS[unit]
    steps = (length * counts + first + ends.find(end) // 4).cast(pl.String) + step
    return pl.select(pl.lit(datetime(1970, 1, 1)).dt.offset_by(pl.lit(steps))).to_series()


def folder(name: str) -> Iterator[RawTable]:
    """Reads the Parquet files in a folder and its subfolders, a batch at a time."""
    (files, others), names = _parquet_files(_root(name), name), list[str]()
    for file in files:
        for batch in folder_file(name, file):
            own = batch.columns
            names = names or list(own)
            if differing := sorted(own.keys() ^ set(names)):
                raise InputError(
                    f"Only one of {os.path.join(name, files[0])} and {os.path.join(name, file)} "
                    f"has the column {listed(differing)}. Give every file in the folder the same "
                    "columns."
                )
            yield RawTable(frame := pl.DataFrame({column: own[column] for column in names}), name)
    if others:
        message = f"In {name}, only Parquet files were read, so not {listed(map(str, others))}."
        yield RawTable(frame.clear(), name, notices=[Notice("other_files", message)])


def folder_file(name: str, file: Path) -> Iterator[RawTable]:
    """Reads one Parquet file of a folder. A subfolder named key=value adds a column (Hive
    partitioning)."""
    shown = os.path.join(name, file)
    pairs = (map(unquote, part.split("=", 1)) for part in file.parent.parts if "=" in part)
    keys = {key: None if value == _NULL_PARTITION else value for key, value in pairs}
    for frame in parquet(_root(name) / file, shown, limited=False):
        limits.check_text(frame, shown)
        own = {k: pl.repeat(v, len(frame), dtype=pl.String, eager=True) for k, v in keys.items()}
        yield RawTable(pl.DataFrame(own | frame.to_dict()), name)


def folder_starts(name: str) -> dict[Path, int]:
    """Maps each Parquet file of a folder to the position of its first row in the whole table."""
    from pyarrow.parquet import read_metadata

    files = _parquet_files(root := _root(name), name)[0]
    counts = (read_metadata(root / file).num_rows for file in files)
    return dict(zip(files, accumulate(counts, initial=0), strict=False))


def _root(name: str) -> Path:
    return Path(name).expanduser().resolve()


def _parquet_files(root: Path, name: str) -> tuple[list[Path], list[Path]]:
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
        files = [file for file in files if not any(map(_HIDDEN.fullmatch, file.parts))]
        chosen = set(filter(is_parquet, files))
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror or error}.") from None
    for place in {parent for file in chosen for parent in (root / file).parents}:
        for log, kind in _LOGS.items():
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
