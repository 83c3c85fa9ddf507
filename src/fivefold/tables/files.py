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
from fivefold.tables import columnar, json_lines, limits, statistical, workbooks
from fivefold.tables.decoding import Text
from fivefold.tables.delimited import Splitter
from fivefold.tables.dialects import SEPARATORS
from fivefold.tables.header import refuse_second_header, without_empty_rows
from fivefold.tables.names import distinct, listed, numbered
from fivefold.tables.options import Reading
from fivefold.tables.raw import Origin, RawTable

_PACKINGS: dict[bytes, Any] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY&SY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_TYPED = {rb"PAR1.*\0": columnar.parquet, rb"ARROW1\0": columnar.feather} | statistical.READERS
_DAMAGE = gzip.BadGzipFile, zipfile.BadZipFile, lzma.LZMAError, zlib.error, EOFError
_NO_TABLE = re.compile(
    r"(?is)%PDF|\s*<(?:\?xml|!doctype|html|table)|\{\\rtf|(?:[^\0]*\0){3}.*[^\0\x1a\n]"
)
_START = 2**10  # the format is detected from this much of the start of a file
_PIECE = 2**20


class File:
    def __init__(self, name: str, reading: Reading, known: Collection[str], usual: Origin) -> None:
        self.name, self.reading, self.known, self.usual = name, reading, known, usual
        self._piped: bytes | None = None  # a pipe can be read only once

    def batches(self, limited: bool) -> Iterator[RawTable]:
        with self._opened() as file:
            for batch in self._read(file, limited):
                limits.check_text(batch.frame, self.name)
                yield batch

    def _read(self, file: IO[bytes], limited: bool) -> Iterator[RawTable]:
        name, start = self.name, _start(file)
        for pattern, read in _TYPED.items():
            if re.match(pattern, start, re.DOTALL):
                return (RawTable(frame, name) for frame in read(self._held(file), name, limited))
        if start.startswith((_ZIP, _OLD_EXCEL)):
            header, body = workbooks.split(self._held(file), self.reading, self.known, name)
            return self._named(header, [body])
        if limited:
            self._measure(file)
        return self._text(Text(file, self.reading.encoding, self.usual.code_page, name), start)

    def _text(self, text: Text, start: bytes) -> Iterator[RawTable]:
        with closing(text):
            if _NO_TABLE.match(opening := text.opening(start)):
                raise InputError(
                    f"{self.name} is not a table. Give a CSV, JSON Lines, Excel, Parquet, Feather, "
                    "Stata, SPSS or SAS file, as it is or compressed."
                )
            if json_lines.OPENING.match(opening):
                for frame in json_lines.frames(text):
                    yield RawTable(frame, self.name, origin=Origin(None, text.code_page))
            else:
                yield from self._delimited(
                    Splitter(text, self.reading, self.known, self.usual.separator)
                )

    def _delimited(self, splitter: Splitter) -> Iterator[RawTable]:
        for batch in self._named(splitter.header, splitter.frames()):
            origin = Origin(splitter.dialect.separator, splitter.text.code_page)
            yield replace(batch, origin=origin)
        if notices := splitter.notices():
            yield replace(batch, frame=batch.frame.clear(), origin=origin, notices=notices)

    def _named(
        self, header: list[str] | None, bodies: Iterable[pl.DataFrame]
    ) -> Iterator[RawTable]:
        """Names the columns of a sheet or a text file after its header, and drops empty rows."""
        if header is None and self.reading.header:
            raise InputError(f"{self.name} is empty.")
        rows = 0
        for body in map(without_empty_rows, bodies):
            given = ((header or numbered(body.width)) + [""] * body.width)[: body.width]
            refuse_second_header(body, given, self.name, rows)
            body.columns, rows = distinct(given), rows + len(body)
            unnamed = [own for own, name in zip(body.columns, given, strict=True) if not name]
            yield RawTable(body, self.name, False, header is None, unnamed)

    @contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        """Opens the file, decompressing it as it is read. Any failure to read becomes an
        `InputError`."""
        try:
            with ExitStack() as stack:
                if self._piped is None:
                    file: Any = stack.enter_context(open(os.path.expanduser(self.name), "rb"))
                    self._piped = None if file.seekable() else self._all(file)
                file = file if self._piped is None else io.BytesIO(self._piped)
                for pattern, unpacked in _PACKINGS.items():
                    if re.match(pattern, _start(file)):
                        file = stack.enter_context(unpacked(file))
                yield stack.enter_context(self._member(file)) if _start(file)[:4] == _ZIP else file
        except _DAMAGE:
            raise InputError(
                f"{self.name} is a damaged or cut-off gzip, zip or other archive. Copy it again."
            ) from None
        except InputError:
            raise
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            raise InputError(f"Cannot read {self.name}: {cause}.") from None

    def _member(self, file: IO[bytes]) -> IO[bytes]:
        """Opens the only file in a zip archive. A workbook is also a zip archive, and is returned
        whole."""
        archive = zipfile.ZipFile(file)
        if workbooks.is_workbook(archive):
            return file
        names = [n for n in archive.namelist() if not re.search(r"/$|(?:^|/)(?:\.|__MACOSX)", n)]
        if len(names) != 1:
            raise InputError(
                f"{self.name} is a zip archive of {len(names)} files ({listed(names)}), not of one "
                "table. Unpack it."
            )
        try:
            return archive.open(names[0])
        except RuntimeError:  # a password, or a compression method that Python lacks
            raise InputError(
                f"{self.name} has a password, or is compressed in an unusual way. Unpack it."
            ) from None

    def _held(self, file: IO[bytes]) -> IO[bytes]:
        """Loads a compressed file into memory, since seeking in one is slow. A plain file is
        returned as is."""
        return file if isinstance(file, io.BufferedReader) else io.BytesIO(self._all(file))

    def _all(self, file: IO[bytes]) -> bytes:
        held = io.BytesIO()
        while piece := file.read(_PIECE):
            limits.check("bytes when unpacked", held.tell() + held.write(piece), self.name)
        return held.getvalue()

    def _measure(self, file: IO[bytes]) -> None:
        """Scans a text file and raises an error if it is over a size limit, before it is loaded
        into memory."""
        piece, size, lines, cuts, unbroken = file.read(_PIECE), 0, 0, 0, 0
        marks = (self.reading.separator or SEPARATORS).encode()
        # The separator is not known yet, so the commonest candidate is counted.
        mark = max(marks, key=piece.count)
        while piece:
            codes, size = np.frombuffer(piece, np.uint8), size + len(piece)
            breaks = int(np.count_nonzero(codes == ord("\n"))) or piece.count(b"\r")
            lines, unbroken = lines + breaks, 0 if breaks else unbroken + len(piece)
            cuts += int(np.count_nonzero(codes == mark))
            limits.check("bytes in a line", unbroken, self.name)
            limits.check("bytes when unpacked", size, self.name)
            limits.check("rows", lines - 1, self.name)
            # The cells of the widest possible header are not counted.
            limits.check("cells", cuts + lines - limits.LIMITS["columns"], self.name)
            piece = file.read(_PIECE)
        file.seek(0)


def _start(file: IO[bytes]) -> bytes:
    file.seek(0)
    start = file.read(_START)
    file.seek(0)
    return start
