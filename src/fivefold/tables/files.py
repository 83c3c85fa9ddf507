"""Decompresses a table's file, detects its format by its first bytes, and calls its reader."""

import bz2
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from typing import IO, Any

import numpy as np
import polars as pl

from fivefold.errors import InputError
from fivefold.tables import columnar, json_lines, limits, stata_spss_sas, workbooks
from fivefold.tables.column_names import default_column_names, make_names_unique, quoted_list
from fivefold.tables.decoding import TextFileReader
from fivefold.tables.delimited import DelimitedTextParser
from fivefold.tables.dialects import SEPARATORS
from fivefold.tables.header import check_no_repeated_header, without_empty_rows
from fivefold.tables.options import ReadSettings
from fivefold.tables.raw import RawTable, TextFileFormat

_DECOMPRESSORS: dict[bytes, Any] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY&SY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_ZIP_SIGNATURE, _XLS_SIGNATURE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_BINARY_FORMAT_READERS = {
    rb"PAR1.*\0": columnar.read_parquet,
    rb"ARROW1\0": columnar.read_feather,
} | stata_spss_sas.READERS_BY_SIGNATURE
_DAMAGED_ARCHIVE_ERRORS = gzip.BadGzipFile, zipfile.BadZipFile, lzma.LZMAError, zlib.error, EOFError
_NON_TABLE_FILE_START = re.compile(
    r"(?is)%PDF|\s*<(?:\?xml|!doctype|html|table)|\{\\rtf|(?:[^\0]*\0){3}.*[^\0\x1a\n]"
)
_SIGNATURE_BYTE_COUNT = 2**10  # the format is detected from this much of the start of a file
_CHUNK_BYTES = 2**20


class TableFile:
    def __init__(
        self,
        name: str,
        reading: ReadSettings,
        known: Collection[str],
        fitted_format: TextFileFormat,
    ) -> None:
        self.name = name
        self.read_settings = reading
        self.known_columns = known
        self.fitted_format = fitted_format
        self._piped_bytes: bytes | None = None  # a pipe can be read only once

    def batches(self, check_limits: bool) -> Iterator[RawTable]:
        with self._open_decompressed() as file:
            for batch in self._read_by_format(file, check_limits):
                limits.check_string_sizes(batch.frame, self.name)
                yield batch

    def _read_by_format(self, file: IO[bytes], check_limits: bool) -> Iterator[RawTable]:
        name, start = self.name, _peek_first_bytes(file)
        for pattern, read in _BINARY_FORMAT_READERS.items():
            if re.match(pattern, start, re.DOTALL):
                return (
                    RawTable(frame, name)
                    for frame in read(self._buffer_if_compressed(file), name, check_limits)
                )
        if start.startswith((_ZIP_SIGNATURE, _XLS_SIGNATURE)):
            header, body = workbooks.read_header_and_body(
                self._buffer_if_compressed(file), self.read_settings, self.known_columns, name
            )
            return self._apply_header(header, [body])
        if check_limits:
            self._check_text_size(file)
        return self._read_text(
            TextFileReader(file, self.read_settings.encoding, self.fitted_format.code_page, name),
            start,
        )

    def _read_text(self, text: TextFileReader, start: bytes) -> Iterator[RawTable]:
        with closing(text):
            if _NON_TABLE_FILE_START.match(opening := text.decode_first_bytes(start)):
                raise InputError(
                    f"{self.name} is not a table. Give a CSV, JSON Lines, Excel, Parquet, Feather, "
                    "Stata, SPSS or SAS file, as it is or compressed."
                )
            if json_lines.FILE_START_PATTERN.match(opening):
                for frame in json_lines.read_frames(text):
                    yield RawTable(
                        frame, self.name, text_format=TextFileFormat(None, text.code_page)
                    )
            else:
                yield from self._read_delimited(
                    DelimitedTextParser(
                        text, self.read_settings, self.known_columns, self.fitted_format.separator
                    )
                )

    def _read_delimited(self, splitter: DelimitedTextParser) -> Iterator[RawTable]:
        for batch in self._apply_header(splitter.header, splitter.frames()):
            origin = TextFileFormat(splitter.dialect.separator, splitter.text_reader.code_page)
            yield replace(batch, text_format=origin)
        if notices := splitter.notices():
            yield replace(batch, frame=batch.frame.clear(), text_format=origin, notices=notices)

    def _apply_header(
        self, header: list[str] | None, bodies: Iterable[pl.DataFrame]
    ) -> Iterator[RawTable]:
        """Names the columns of a sheet or a text file after its header, and drops empty rows."""
        if header is None and self.read_settings.header:
            raise InputError(f"{self.name} is empty.")
        rows = 0
        for body in map(without_empty_rows, bodies):
            given = ((header or default_column_names(body.width)) + [""] * body.width)[: body.width]
            check_no_repeated_header(body, given, self.name, rows)
            body.columns, rows = make_names_unique(given), rows + len(body)
            unnamed = [column for column, name in zip(body.columns, given, strict=True) if not name]
            yield RawTable(body, self.name, False, header is None, unnamed)

    @contextmanager
    def _open_decompressed(self) -> Iterator[IO[bytes]]:
        """Opens the file, decompressing it as it is read. Any failure to read becomes an
        `InputError`."""
        try:
            with ExitStack() as stack:
                if self._piped_bytes is None:
                    file: Any = stack.enter_context(open(os.path.expanduser(self.name), "rb"))
                    self._piped_bytes = None if file.seekable() else self._read_all_bytes(file)
                file = file if self._piped_bytes is None else io.BytesIO(self._piped_bytes)
                for pattern, unpacked in _DECOMPRESSORS.items():
                    if re.match(pattern, _peek_first_bytes(file)):
                        file = stack.enter_context(unpacked(file))
                yield (
                    stack.enter_context(self._open_zip_member(file))
                    if _peek_first_bytes(file)[:4] == _ZIP_SIGNATURE
                    else file
                )
        except _DAMAGED_ARCHIVE_ERRORS:
            raise InputError(
                f"{self.name} is a damaged or cut-off gzip, zip or other archive. Copy it again."
            ) from None
        except InputError:
            raise
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            raise InputError(f"Cannot read {self.name}: {cause}.") from None

    def _open_zip_member(self, file: IO[bytes]) -> IO[bytes]:
        """Opens the only file in a zip archive. A workbook is also a zip archive, and is returned
        whole."""
        archive = zipfile.ZipFile(file)
        if workbooks.is_workbook(archive):
            return file
        names = [n for n in archive.namelist() if not re.search(r"/$|(?:^|/)(?:\.|__MACOSX)", n)]
        if len(names) != 1:
            raise InputError(
                f"{self.name} is a zip archive of {len(names)} files ({quoted_list(names)}), not "
                "of one table. Unpack it."
            )
        try:
            return archive.open(names[0])
        except RuntimeError:  # a password, or a compression method that Python lacks
            raise InputError(
                f"{self.name} has a password, or is compressed in an unusual way. Unpack it."
            ) from None

    def _buffer_if_compressed(self, file: IO[bytes]) -> IO[bytes]:
        """Loads a compressed file into memory, since seeking in one is slow. A plain file is
        returned as is."""
        return (
            file if isinstance(file, io.BufferedReader) else io.BytesIO(self._read_all_bytes(file))
        )

    def _read_all_bytes(self, file: IO[bytes]) -> bytes:
        buffer = io.BytesIO()
        while chunk := file.read(_CHUNK_BYTES):
            limits.check_limit(
                "bytes when unpacked", buffer.tell() + buffer.write(chunk), self.name
            )
        return buffer.getvalue()

    def _check_text_size(self, file: IO[bytes]) -> None:
        """Scans a text file and raises an error if it is over a size limit, before it is loaded
        into memory."""
        chunk, size, lines, separator_count, line_bytes = file.read(_CHUNK_BYTES), 0, 0, 0, 0
        candidates = (self.read_settings.separator or SEPARATORS).encode()
        # The separator is not known yet, so the commonest candidate is counted.
        separator = max(candidates, key=chunk.count)
        while chunk:
            codes, size = np.frombuffer(chunk, np.uint8), size + len(chunk)
            breaks = int(np.count_nonzero(codes == ord("\n"))) or chunk.count(b"\r")
            lines, line_bytes = lines + breaks, 0 if breaks else line_bytes + len(chunk)
            separator_count += int(np.count_nonzero(codes == separator))
            limits.check_limit("bytes in a line", line_bytes, self.name)
            limits.check_limit("bytes when unpacked", size, self.name)
            limits.check_limit("rows", lines - 1, self.name)
            # The cells of the widest possible header are not counted.
            limits.check_limit(
                "cells", separator_count + lines - limits.SIZE_LIMITS["columns"], self.name
            )
            chunk = file.read(_CHUNK_BYTES)
        file.seek(0)


def _peek_first_bytes(file: IO[bytes]) -> bytes:
    file.seek(0)
    start = file.read(_SIGNATURE_BYTE_COUNT)
    file.seek(0)
    return start
