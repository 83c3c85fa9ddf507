"""`serve --log`: writes a line of JSON for each predicted row. The log can be read as a table."""

import json
import math
import os
import stat
import uuid
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from fivefold.errors import InputError
from fivefold.tables.json_lines import SERVER_LOG_KEY_PREFIX, SERVER_LOG_LINE_PREFIX

_OWNER_ONLY_FILE_MODE = 0o600
_READ_CHUNK_BYTES = 2**16


class PredictionLog:
    """The log of predictions. The file is reopened for each request, so it can be moved at any
    time."""

    def __init__(self, path: Path) -> None:
        self._path, self._last_write_failed = path, False
        try:
            with self._open_file():
                pass
        except OSError as error:
            raise InputError(f"Cannot keep the log {path}: {error.strerror}.") from None

    def write(self, model: str, rows: list[dict[str, Any]], answers: list[dict[str, Any]]) -> None:
        """Appends all of a request's lines, or none. A failure to write gives one warning, which is
        not repeated until a write has succeeded."""
        about = {
            "model": model,
            "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
            "request": uuid.uuid4().hex,
        }
        metadata = {SERVER_LOG_KEY_PREFIX + name: value for name, value in about.items()}
        content = "".join(
            _json_line(metadata, *both) for both in zip(rows, answers, strict=True)
        ).encode()
        try:
            with self._open_file() as file:
                _append_all_or_nothing(file, memoryview(content))
        except OSError as error:
            if not self._last_write_failed:
                message = f"Cannot write the log {self._path}: {error.strerror}."
                warnings.warn(f"{message} Requests are answered, but not logged.", stacklevel=2)
            self._last_write_failed = True
        else:
            self._last_write_failed = False

    @contextmanager
    def _open_file(self) -> Iterator[int]:
        """Opens the log, makes it readable only by its owner, and removes any partial last line
        that a killed process left."""
        flags = os.O_RDWR | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)
        file = os.open(self._path, flags, _OWNER_ONLY_FILE_MODE)
        try:
            if stat.S_ISREG((status := os.fstat(file)).st_mode):
                if not SERVER_LOG_LINE_PREFIX.encode().startswith(
                    os.read(file, len(SERVER_LOG_LINE_PREFIX))
                ):
                    raise OSError(0, "a file is there that is not such a log")
                if status.st_mode & 0o077:
                    os.chmod(self._path, _OWNER_ONLY_FILE_MODE)
                _drop_unfinished_line(file, status.st_size)
            yield file
        finally:
            os.close(file)


def _json_line(metadata: dict[str, str], row: dict[str, Any], answer: dict[str, Any]) -> str:
    """Returns one line of the log. An output whose name is also a key of the row gets the log's
    prefix."""
    cells = {key: _json_safe_cell(value) for key, value in row.items() if key not in metadata}
    named = {
        SERVER_LOG_KEY_PREFIX * (name in cells) + name: value for name, value in answer.items()
    }
    return json.dumps(metadata | cells | named, default=str) + "\n"


def _json_safe_cell(value: Any) -> Any:
    """Returns a cell that is safe to log. Python parses NaN and infinity, but they are not JSON."""
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    if isinstance(value, list) and not any(isinstance(part, list | dict) for part in value):
        return list(map(_json_safe_cell, value))
    return json.dumps(value) if isinstance(value, list | dict) else value


def _append_all_or_nothing(file: int, content: memoryview) -> None:
    status = os.fstat(file)
    try:
        while content:
            content = content[os.write(file, content) :]
    except OSError:
        if stat.S_ISREG(status.st_mode):
            os.ftruncate(file, status.st_size)
        raise


def _drop_unfinished_line(file: int, size: int) -> None:
    end, whole, step = size, 0, 1
    while end and not whole:
        start = os.lseek(file, max(end - step, 0), os.SEEK_SET)
        if (found := os.read(file, end - start).rfind(b"\n")) >= 0:
            whole = start + found + 1
        end, step = start, _READ_CHUNK_BYTES
    if whole < size:
        os.ftruncate(file, whole)
