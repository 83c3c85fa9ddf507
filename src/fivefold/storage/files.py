"""Writes files atomically, and refuses to overwrite a file that fivefold did not write."""

import io
import os
import re
import shutil
import stat
import uuid
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import IO

from fivefold.errors import InputError

force_overwrite = ContextVar("forced", default=False)  # set by the command's --force
SUFFIXES_BY_FILE_KIND = {"model": (".ff",), "report": (".html", ".htm"), "graph": (".onnx",)}
_SIGNATURE_BYTE_COUNT = 1024
_SIGNATURE_REGEX_BY_FILE_KIND = {  # how each kind of file starts, in every release
    "model": rb'fivefold.{24}\{"object"',
    "journal": rb'fivefold.{24}\{"dict"',
    "report": rb"\s*<!doctype html>.*default-src 'none'; style-src 'unsafe-inline'; img-src data:",
    "graph": rb"\x08.\x12\x08fivefold",
}


def detect_file_kind(path: Path) -> str | None:
    """Returns "model", "journal", "report" or "graph" from a file's first bytes, or else None."""
    with open(path, "rb") as file:
        return _detect_content_kind(file.read(_SIGNATURE_BYTE_COUNT))


def _detect_content_kind(content: bytes) -> str | None:
    start = content[:_SIGNATURE_BYTE_COUNT]
    return next(
        (
            kind
            for kind, form in _SIGNATURE_REGEX_BY_FILE_KIND.items()
            if re.match(form, start, re.DOTALL)
        ),
        None,
    )


def is_non_empty_file(path: Path) -> bool:
    """Whether the path is a file that is not empty, so that overwriting it would lose data."""
    return path.is_file() and path.stat().st_size > 0


def write_atomically(path: str | os.PathLike[str], content: bytes | IO[bytes]) -> None:
    """Replaces the file at `path` in one step, so that after a failure the old file is still whole.

    A model, report or ONNX graph replaces only a file of the same kind, or an unrecognised file
    with that kind's suffix.
    """
    target, source = Path(path), io.BytesIO(content) if isinstance(content, bytes) else content
    try:
        if target.exists() and not target.is_file():  # a pipe or device is written, not replaced
            with open(target, "wb") as device:
                shutil.copyfileobj(source, device)
            return
        target = Path(os.path.realpath(target))
        kind = _detect_content_kind(content) if isinstance(content, bytes) else None
        if (
            kind in SUFFIXES_BY_FILE_KIND
            and is_non_empty_file(target)
            and not force_overwrite.get()
        ):
            named = target.suffix.lower() in SUFFIXES_BY_FILE_KIND[kind]
            if (detect_file_kind(target) or (kind if named else None)) != kind:
                raise InputError(
                    f"Cannot write {path}: a file is there that is not a {kind}. "
                    "Choose another name, or delete that file first."
                )
        _replace_via_temporary_file(target, source)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def _replace_via_temporary_file(target: Path, source: IO[bytes]) -> None:
    old = target.stat() if target.exists() else None
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    # Only the owner has access until the new file has been given the old file's group.
    mode = old.st_mode & 0o600 if old else 0o666
    try:
        with open(draft, "xb", opener=partial(os.open, mode=mode)) as file:
            shutil.copyfileobj(source, file)
            file.flush()
            if old and os.name == "posix":
                _copy_permissions(old, file.fileno())
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def _copy_permissions(old: os.stat_result, descriptor: int) -> None:
    mode = old.st_mode & 0o777
    try:
        os.fchown(descriptor, old.st_uid if os.geteuid() == 0 else -1, old.st_gid)
    except OSError:  # the writer's own group must get no more than everyone had
        mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    if os.fstat(descriptor).st_mode & 0o777 != mode:  # a disk without modes refuses any change
        os.fchmod(descriptor, mode)
