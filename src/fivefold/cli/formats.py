"""Chooses a table's output format from its file name, writes the table, and reads back a header."""

import csv
import gzip
import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import IO, Any

import polars as pl

from fivefold.cli.table_writers import frame_to_csv_bytes, frame_to_json_lines_bytes, write_workbook
from fivefold.errors import InputError

_COMPRESSION_BY_SUFFIX = {".gz": "gzip", ".gzip": "gzip", ".bz2": "bz2", ".xz": "lzma"}
_SUFFIXES_BY_FORMAT = {
    "csv": ".csv",
    "tsv": ".tsv .tab",
    "jsonl": ".jsonl .ndjson",
    "json": ".json",
    "parquet": ".parquet .parq .pq",
    "feather": ".feather .arrow .ipc",
    "xlsx": ".xlsx",
    "other": ".xls .xlsm .xlsb .ods .numbers .dta .sav .zsav .por .sas7bdat .xpt .rds .rda .rdata "
    ".mat .dbf .orc .avro .h5 .hdf .hdf5 .nc .npy .npz .pkl .pickle .joblib .arff .psv .geojson "
    ".db .sqlite .sqlite3 .duckdb .sql .xml .yaml .yml .toml .md .tex .pdf .doc .docx .png .svg "
    ".zip .7z .rar .tar .tgz .zst .zstd .lz4 .lzma .br .snappy .z .ff .html .htm .onnx",
}
_FORMAT_BY_SUFFIX = {
    suffix: name for name, suffixes in _SUFFIXES_BY_FORMAT.items() for suffix in suffixes.split()
}
_DELIMITER_BY_FORMAT = {"csv": ",", "tsv": "\t"}
_TEXT_FORMATS = "csv", "tsv", "jsonl", "json"
_MAX_HEADER_BYTES = 2**22


@dataclass(frozen=True)
class TableFormat:
    writer_key: str = "csv"
    compression: str | None = None  # a module of the standard library

    @classmethod
    def from_path(cls, path: Path) -> "TableFormat":
        """Returns the format that the path's suffix names. A name with no known suffix, such as
        `p.txt` or `/dev/stdout`, means CSV."""
        compression = _COMPRESSION_BY_SUFFIX.get(path.suffix.lower())
        inner = Path(path.stem if compression else path.name).suffix.lower()
        name = "other" if inner in _COMPRESSION_BY_SUFFIX else _FORMAT_BY_SUFFIX.get(inner, "csv")
        if name == "other" or (compression and name not in _TEXT_FORMATS):
            raise InputError(
                f"Cannot write {path}: a table is not written in that format. End the name in "
                ".parquet, .feather or .xlsx; or in .csv, .tsv, .jsonl or .json, which .gz, .bz2 "
                "or .xz may follow."
            )
        return cls(name, compression)

    def write(self, batches: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
        if self.writer_key == "xlsx":
            write_workbook(batches, file)
        elif self.writer_key not in _TEXT_FORMATS:
            self._write_arrow(batches, file)
        elif self.compression:
            with self._open_compressed(file) as packed:
                packed.writelines(self._batches_as_encoded_text(batches))
        else:
            for piece in self._batches_as_encoded_text(batches):
                # One at a time, so a large draft can spill to disk.
                file.write(piece)

    def _open_compressed(self, file: IO[bytes]) -> Any:
        if self.compression == "gzip":  # with no time stamp, the same rows give the same bytes
            return gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0)
        return import_module(str(self.compression)).open(file, "wb")

    def _batches_as_encoded_text(self, batches: Iterable[pl.DataFrame]) -> Iterator[bytes]:
        if self.writer_key in _DELIMITER_BY_FORMAT:
            for number, part in enumerate(batches):
                yield frame_to_csv_bytes(part, number == 0, _DELIMITER_BY_FORMAT[self.writer_key])
        elif self.writer_key == "jsonl":
            yield from map(frame_to_json_lines_bytes, batches)
        else:
            yield b"["
            for number, lines in enumerate(filter(None, map(frame_to_json_lines_bytes, batches))):
                yield (b",\n" if number else b"") + lines.rstrip().replace(b"\n", b",\n")
            yield b"]\n"

    def _write_arrow(self, batches: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
        from pyarrow import ipc, parquet

        opened = parquet.ParquetWriter if self.writer_key == "parquet" else ipc.new_file
        writer = None
        with ExitStack() as stack:
            for part in batches:
                if self.writer_key == "feather":
                    # Feather allows only one dictionary for all batches.
                    part = part.with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String))
                table = part.to_arrow()
                writer = writer or stack.enter_context(opened(file, table.schema))
                writer.write_table(table)

    def read_header(self, path: Path) -> list[str]:
        """Returns the file's column names, or an empty list if the file is not in this format."""
        try:
            return [str(name) for name in self._parse_header(path)]
        except Exception:  # the file may hold anything, and each library has its own errors
            return []

    def _parse_header(self, path: Path) -> Iterable[Any]:
        if self.writer_key in _TEXT_FORMATS:
            with import_module(self.compression or "io").open(path, "rb") as file:
                line = file.readline(_MAX_HEADER_BYTES).decode()
            if self.writer_key in _DELIMITER_BY_FORMAT:
                return next(csv.reader([line], delimiter=_DELIMITER_BY_FORMAT[self.writer_key]))
            return json.JSONDecoder().raw_decode(line.removeprefix("["))[0].keys()
        with open(path, "rb") as file:
            if self.writer_key != "xlsx":
                read = (
                    pl.read_parquet_schema if self.writer_key == "parquet" else pl.read_ipc_schema
                )
                return read(file)
            from openpyxl import load_workbook

            with closing(load_workbook(file, read_only=True)) as workbook:
                (sheet,) = workbook.worksheets
                return next(sheet.values)


def has_known_format_suffix(path: Path) -> bool:
    """Whether the path's suffix names a file format. Pickle suffixes do not count, because programs
    name a model's file `.pkl` by habit."""
    suffix = path.suffix.lower()
    return suffix in _FORMAT_BY_SUFFIX | _COMPRESSION_BY_SUFFIX and suffix not in (
        ".pkl",
        ".pickle",
        ".joblib",
    )
