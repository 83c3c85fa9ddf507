"""Writing a file whole or not at all."""

import os
import uuid
from pathlib import Path

from fivefold.errors import InputError


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    """Replace the file at `path` in one step: after a failure the old file is still whole."""
    target = Path(path)
    draft = Path(os.path.realpath(target)).with_name(f".{uuid.uuid4().hex}.part")
    try:
        if target.exists() and not target.is_file():  # a pipe or device is written, not replaced
            target.write_bytes(content)
            return
        try:
            with open(draft, "xb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            os.replace(draft, os.path.realpath(target))
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
