"""Decodes a text file in chunks of whole lines, guessing its encoding with Firefox's chardetng."""

import io
import json
import re
from typing import IO

import numpy as np

from fivefold.errors import InputError
from fivefold.tables import limits

_TELLING = 2**16  # the encoding is guessed from this much of the non-ASCII lines
# The detector looks for words, and would mistake £, €, °, µg or m² for Polish or Chinese ones.
_SIGNS = re.compile(
    rb"(?i)(?<![a-z\x80-\xff])(?:[\x80\xa0\xa3\xa5\xb0]+|\xb5[a-z]|[ck]?m[\xb2\xb3])(?![a-z\x80-\xff])"
)
_END_MARKS = "\x1a\0"  # old programs write these after the last line
# Python's codecs have other names for these encodings, or cover only a subset under the same name.
_PYTHON = {"windows-874": "cp874", "Shift_JIS": "cp932", "EUC-KR": "cp949", "GBK": "gb18030"}


def line_ends(text: str) -> int:
    """Counts the newlines in a text, four times as fast as `str.count`."""
    return int(np.count_nonzero(np.frombuffer(text.encode(errors="replace"), np.uint8) == 10))


class Text:
    """Reads a binary file as text, in chunks of whole lines.

    `encoding` is the user's choice, if any. `fitted_code_page` is the encoding of the file that the
    model was fitted on, unless that was a Unicode encoding.
    """

    def __init__(self, file: IO[bytes], encoding: str | None, usual: str | None, name: str) -> None:
        marked = json.detect_encoding(file.read(4))  # by a BOM, or UTF-16's zero bytes
        file.seek(0)
        self.encoding = encoding or ({"utf-8": None, "utf-8-sig": "utf-8"}.get(marked, marked))
        self.usual, self.name, self.lines = usual, name, 0
        self.more = True  # whether the file may continue after the last chunk
        # ASCII says nothing about the encoding, so the guess waits for the first non-ASCII byte.
        # Unless a newline takes several bytes, the stream is Latin-1, which leaves bytes unchanged.
        self._wide = len("\n\n".encode(self.encoding or "ascii").partition(b"\n")[2]) != 1
        self._stream = io.TextIOWrapper(file, self.encoding if self._wide else "latin-1")

    @property
    def code_page(self) -> str | None:
        """The file's encoding, or None if it is ASCII, a Unicode encoding, or not yet known."""
        unicode = (self.encoding or "utf").lower().startswith(("utf", "ascii"))
        return None if unicode else self.encoding

    def close(self) -> None:
        self._stream.close()

    def opening(self, start: bytes) -> str:
        """Decodes the file's first bytes, well enough to recognise the file format."""
        return start.decode(self.encoding or "latin-1", "replace").removeprefix("\ufeff")

    def read(self, size: int) -> str:
        """Reads about `size` characters, as whole lines with newlines. Returns "" at the end."""
        try:
            text = self._stream.read(size)
            rest = self._stream.readline(limits.LIMITS["bytes in a line"] + 1)
            limits.check("bytes in a line", len(rest), self.name)
            text, self.more = text + rest, len(text) == size
            text = text if self._wide or text.isascii() else self._decoded(text.encode("latin-1"))
        except UnicodeError as error:
            read = getattr(error, "object", b"")[: getattr(error, "start", 0)]
            line = self.lines + read.count(b"\n") + 1
            raise InputError(
                f"Line {line} of {self.name} is not {self.encoding} text. Pass the file's encoding."
            ) from None
        if text and not text.endswith("\n"):
            text = text.rstrip(_END_MARKS) + "\n"
        text = text if self.lines else text.removeprefix("\ufeff")
        self.lines += line_ends(text)
        return text

    def _decoded(self, data: bytes) -> str:
        if self.encoding is None:
            from chardetng_py import EncodingDetector

            telling = b"".join(line + b"\n" for line in data.split(b"\n") if not line.isascii())
            words, signs = _SIGNS.subn(b"", telling[:_TELLING])
            (detector := EncodingDetector()).feed(words, last=False)
            guess = detector.guess(tld=None, allow_utf8=not signs)
            # A few new rows are too few to tell code pages apart.
            self.encoding = guess if guess == "UTF-8" else self.usual or _PYTHON.get(guess, guess)
        return data.decode(self.encoding)
