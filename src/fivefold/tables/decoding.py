"""A file's bytes as text, some whole lines at a time. Firefox's detector names the encoding."""

import io
import json
import re
from typing import IO

import numpy as np

from fivefold.errors import InputError
from fivefold.tables import limits

_TELLING = 2**16  # bytes of lines that are not ASCII, from which the encoding is guessed
# The detector knows words, and would take £, €, °, µg or m² for one of Polish or Chinese.
_SIGNS = re.compile(
    rb"(?i)(?<![a-z\x80-\xff])(?:[\x80\xa0\xa3\xa5\xb0]+|\xb5[a-z]|[ck]?m[\xb2\xb3])(?![a-z\x80-\xff])"
)
_END_MARKS = "\x1a\0"  # that old programs put after the last line
# Python knows these by other names, or by the same names knows only a part of them.
_PYTHON = {"windows-874": "cp874", "Shift_JIS": "cp932", "EUC-KR": "cp949", "GBK": "gb18030"}


def line_ends(text: str) -> int:
    """Four times as quick as `str.count`."""
    return int(np.count_nonzero(np.frombuffer(text.encode(errors="replace"), np.uint8) == 10))


class Text:
    """`encoding` is the user's; `usual` is the fitted file's code page, if it had one."""

    def __init__(self, file: IO[bytes], encoding: str | None, usual: str | None, name: str) -> None:
        marked = json.detect_encoding(file.read(4))  # by a byte order mark, or UTF-16's zeros
        file.seek(0)
        self.encoding = encoding or ({"utf-8": None, "utf-8-sig": "utf-8"}.get(marked, marked))
        self.usual, self.name, self.lines = usual, name, 0
        self.more = True  # whether the file may go on after what was read
        # ASCII tells nothing of the encoding, so the guess waits for the first other byte.
        # Until then, and wherever a line ends in the byte 10, Latin-1 carries the bytes unchanged.
        self._wide = len("\n\n".encode(self.encoding or "ascii").partition(b"\n")[2]) != 1
        self._stream = io.TextIOWrapper(file, self.encoding if self._wide else "latin-1")

    @property
    def code_page(self) -> str | None:
        """The encoding, unless it is one of Unicode's."""
        unicode = (self.encoding or "utf").lower().startswith(("utf", "ascii"))
        return None if unicode else self.encoding

    def close(self) -> None:
        self._stream.close()

    def opening(self, start: bytes) -> str:
        """The file's first bytes, as far as they tell its format."""
        return start.decode(self.encoding or "latin-1", "replace").removeprefix("\ufeff")

    def read(self, size: int) -> str:
        """About so many characters, in lines that each end in \\n. It is empty at the end."""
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
