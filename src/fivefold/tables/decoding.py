"""From a text file's bytes to UTF-8. chardet names the encoding."""

import codecs
import io
from collections.abc import Iterable, Iterator
from itertools import chain

from fivefold.errors import InputError
from fivefold.tables import limits

_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_ASCII = bytes(range(128))
_TELLING = 2**20  # bytes of ASCII, after which more of it tells nothing
_END_MARKS = b"\x1a\0"


def encoding_of(data: bytes, earlier: str | None, owner: str) -> str:
    """A few new rows are too few to tell code pages apart, so an `earlier` one is the only one."""
    import chardet

    data = data[:_TELLING] if data.isascii() else data
    found = chardet.detect(
        data.replace(b"\x1b", b" "),  # a terminal's escape codes would pass for binary data
        max_bytes=len(data) + 1,
        prefer_superset=True,
        compat_names=False,
        encoding_era=chardet.EncodingEra.ALL if earlier else chardet.EncodingEra.MODERN_WEB,
        include_encodings=[*_UNICODE, earlier] if earlier else None,
    )
    if found["encoding"] is None:
        raise InputError(
            f"{owner} is not a table: it holds {found['mime_type']}. "
            "Give a CSV, TSV, gzip, Excel or Parquet file."
        )
    return found["encoding"]


def page_of(encoding: str) -> str | None:
    """The encoding, unless it is one of Unicode's."""
    return None if encoding.lower().startswith(("utf", "ascii")) else encoding


def as_utf8(data: bytes, encoding: str, owner: str) -> bytes:
    """With one kind of line end, and without the marks that some programs put at either end."""
    try:
        if not (data.isascii() and _ASCII.decode(encoding, "replace").encode() == _ASCII):
            data = data.decode(encoding).removeprefix("\ufeff").encode()
    except UnicodeError as error:
        raise _undecodable(error, 0, encoding, owner) from None
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data.rstrip(_END_MARKS)


def utf8_lines(pieces: Iterable[bytes], encoding: str, owner: str) -> Iterator[bytes]:
    """`as_utf8` for a file that comes in pieces. Each result ends where a line does."""
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), True)
    lines, rest = 0, b""
    for number, piece in enumerate(chain(pieces, [b""])):
        try:
            text = decoder.decode(piece, final=not piece)
        except UnicodeError as error:
            raise _undecodable(error, lines, encoding, owner) from None
        data = rest + (text if number else text.removeprefix("\ufeff")).encode()
        end = data.rfind(b"\n") + 1
        lines, rest = lines + data.count(b"\n"), data[end:]
        limits.check("bytes in a line", len(rest), owner)
        yield data[:end] if piece else data.rstrip(_END_MARKS)


def _undecodable(error: UnicodeError, lines_before: int, encoding: str, owner: str) -> InputError:
    read = getattr(error, "object", b"")[: getattr(error, "start", 0)]
    line = lines_before + read.count(b"\n") + 1
    return InputError(f"Line {line} of {owner} is not {encoding} text. Pass the file's encoding.")
