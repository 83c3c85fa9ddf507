"""Standard output and error that cannot stop a command: what fails to be written is told after."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any

from fivefold.errors import InputError
from fivefold.urls import without_secrets


class _Outlet(io.RawIOBase):
    """Passes bytes on to a stream. It keeps the `error` of a failed write, and does not raise."""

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


class _Discreet(io.TextIOWrapper):
    """Text that repeats no password from the command line, whichever library words it."""

    def write(self, text: str) -> int:
        super().write(without_secrets(text, sys.argv))
        return len(text)


@contextmanager
def _guarded(stream: Any, redirect: Any, wrapper: Any = io.TextIOWrapper) -> Iterator[_Outlet]:
    with open(os.devnull, "w") as nowhere:
        stream = stream or nowhere  # the command was started with it closed
        outlet = _Outlet(stream)
        text = wrapper(
            io.BufferedWriter(outlet), stream.encoding, "backslashreplace", line_buffering=True
        )
        with text, redirect(text):
            yield outlet


def guarded_errors() -> Any:
    """A context in which progress and warnings that cannot be written are dropped."""
    return _guarded(sys.stderr, redirect_stderr, _Discreet)


@contextmanager
def guarded_output() -> Iterator[None]:
    """Raises at its end if output was lost. A pipe is closed by a reader that wants no more."""
    with _guarded(sys.stdout, redirect_stdout) as outlet:
        yield
    if outlet.error and not isinstance(outlet.error, BrokenPipeError):
        raise InputError(f"Cannot write to standard output: {outlet.error.strerror}.")
