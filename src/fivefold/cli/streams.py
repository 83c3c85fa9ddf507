"""Wraps standard output and error so that a failed write cannot stop a command midway.

Lost output is reported once the command has finished.
"""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any

from fivefold.errors import InputError
from fivefold.urls import redact_typed_urls_in_message


class _NonRaisingStream(io.RawIOBase):
    """Forwards bytes to a stream. A failed write is stored in `error` and is not raised."""

    def __init__(self, stream: Any) -> None:
        self._raw = getattr(stream.buffer, "raw", stream.buffer)
        self.error: OSError | None = None

    def writable(self) -> bool:
        return True

    def isatty(self) -> bool:
        return bool(self._raw.isatty())

    def fileno(self) -> int:
        return int(self._raw.fileno())

    def write(self, content: Any) -> Any:
        try:
            return self._raw.write(content)
        except OSError as error:
            self.error = error
            return len(content)


class _PasswordMaskingStream(io.TextIOWrapper):
    """A text stream that masks any password from the command line, whichever library prints it."""

    def write(self, text: str) -> int:
        super().write(redact_typed_urls_in_message(text, sys.argv))
        return len(text)


@contextmanager
def _redirect_to_non_raising(
    stream: Any, redirect: Any, wrapper: Any = io.TextIOWrapper
) -> Iterator[_NonRaisingStream]:
    with open(os.devnull, "w") as nowhere:
        stream = stream or nowhere  # None if the command was started with the stream closed
        outlet = _NonRaisingStream(stream)
        text = wrapper(
            io.BufferedWriter(outlet), stream.encoding, "backslashreplace", line_buffering=True
        )
        with text, redirect(text):
            yield outlet


def guarded_stderr() -> Any:
    """Returns a context in which standard error masks passwords and ignores failed writes."""
    return _redirect_to_non_raising(sys.stderr, redirect_stderr, _PasswordMaskingStream)


@contextmanager
def guarded_stdout() -> Iterator[None]:
    """Raises on exit if a write to standard output failed. A broken pipe is not an error, since it
    means that the reader wants no more."""
    with _redirect_to_non_raising(sys.stdout, redirect_stdout) as outlet:
        yield
    if outlet.error and not isinstance(outlet.error, BrokenPipeError):
        raise InputError(f"Cannot write to standard output: {outlet.error.strerror}.")
