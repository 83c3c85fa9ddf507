"""Decodes a text file in chunks of whole lines, guessing its encoding with Firefox's chardetng."""

import io
import json
import re
from typing import IO

import numpy as np

from fivefold.errors import InputError
from fivefold.tables import limits

_DETECTION_SAMPLE_BYTES = 2**16  # the encoding is guessed from this much of the non-ASCII lines
# The detector looks for words, and would mistake £, €, °, µg or m² for Polish or Chinese ones.
_SYMBOLS_HIDDEN_FROM_DETECTOR = re.compile(
    rb"(?i)(?<![a-z\x80-\xff])(?:[\x80\xa0\xa3\xa5\xb0]+|\xb5[a-z]|[ck]?m[\xb2\xb3])(?![a-z\x80-\xff])"
)
_END_OF_FILE_CHARACTERS = "\x1a\0"  # old programs write these after the last line
# Python's codecs have other names for these encodings, or cover only a subset under the same name.
_PYTHON_CODEC_NAMES = {
    "windows-874": "cp874",
    "Shift_JIS": "cp932",
    "EUC-KR": "cp949",
    "GBK": "gb18030",
}


def count_newlines(text: str) -> int:
    """Counts the newlines in a text, four times as fast as `str.count`."""
    return int(np.count_nonzero(np.frombuffer(text.encode(errors="replace"), np.uint8) == 10))


class TextFileReader:
    """Reads a binary file as text, in chunks of whole lines.

    `encoding` is the user's choice, if any. `fitted_code_page` is the encoding of the file that the
    model was fitted on, unless that was a Unicode encoding.
    """

    def __init__(
        self, file: IO[bytes], encoding: str | None, fitted_code_page: str | None, name: str
    ) -> None:
        detected = json.detect_encoding(file.read(4))  # by a BOM, or UTF-16's zero bytes
        file.seek(0)
        self.encoding = encoding or ({"utf-8": None, "utf-8-sig": "utf-8"}.get(detected, detected))
        self.fitted_code_page, self.name, self.lines_read = fitted_code_page, name, 0
        self.may_have_more = True  # whether the file may continue after the last chunk
        # ASCII says nothing about the encoding, so the guess waits for the first non-ASCII byte.
        # Unless a newline takes several bytes, the stream is Latin-1, which leaves bytes unchanged.
        self._has_multibyte_newline = (
            len("\n\n".encode(self.encoding or "ascii").partition(b"\n")[2]) != 1
        )
        self._stream = io.TextIOWrapper(
            file, self.encoding if self._has_multibyte_newline else "latin-1"
        )

    @property
    def code_page(self) -> str | None:
        """The file's encoding, or None if it is ASCII, a Unicode encoding, or not yet known."""
        unicode = (self.encoding or "utf").lower().startswith(("utf", "ascii"))
        return None if unicode else self.encoding

    def close(self) -> None:
        self._stream.close()

    def decode_first_bytes(self, start: bytes) -> str:
        """Decodes the file's first bytes, well enough to recognise the file format."""
        return start.decode(self.encoding or "latin-1", "replace").removeprefix("\ufeff")

    def read_whole_lines(self, size: int) -> str:
        """Reads about `size` characters, as whole lines with newlines. Returns "" at the end."""
        try:
            text = self._stream.read(size)
            rest = self._stream.readline(limits.SIZE_LIMITS["bytes in a line"] + 1)
            limits.check_limit("bytes in a line", len(rest), self.name)
            text, self.may_have_more = text + rest, len(text) == size
            text = (
                text
                if self._has_multibyte_newline or text.isascii()
                else self._detect_and_decode(text.encode("latin-1"))
            )
        except UnicodeError as error:
            read = getattr(error, "object", b"")[: getattr(error, "start", 0)]
            line = self.lines_read + read.count(b"\n") + 1
            raise InputError(
                f"Line {line} of {self.name} is not {self.encoding} text. Pass the file's encoding."
            ) from None
        if text and not text.endswith("\n"):
            text = text.rstrip(_END_OF_FILE_CHARACTERS) + "\n"
        text = text if self.lines_read else text.removeprefix("\ufeff")
        self.lines_read += count_newlines(text)
        return text

    def _detect_and_decode(self, data: bytes) -> str:
        if self.encoding is None:
            from chardetng_py import EncodingDetector

            non_ascii_lines = b"".join(
                line + b"\n" for line in data.split(b"\n") if not line.isascii()
            )
            words, signs = _SYMBOLS_HIDDEN_FROM_DETECTOR.subn(
                b"", non_ascii_lines[:_DETECTION_SAMPLE_BYTES]
            )
            (detector := EncodingDetector()).feed(words, last=False)
            guess = detector.guess(tld=None, allow_utf8=not signs)
            # A few new rows are too few to tell code pages apart.
            self.encoding = (
                guess
                if guess == "UTF-8"
                else self.fitted_code_page or _PYTHON_CODEC_NAMES.get(guess, guess)
            )
        return data.decode(self.encoding)
