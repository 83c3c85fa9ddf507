"""Writing a file whole or not at all."""

import io
import os
import shutil
import uuid
from pathlib import Path
from typing import IO

from fivefold.errors import InputError


def write_atomically(path: str | os.PathLike[str], content: bytes | IO[bytes]) -> None:
    """Replace the file at `path` in one step: after a failure the old file is still whole."""
    target, source = Path(path), io.BytesIO(content) if isinstance(content, bytes) else content
    draft = Path(os.path.realpath(target)).with_name(f".{uuid.uuid4().hex}.part")
    try:
        if target.exists() and not target.is_file():  # a pipe or device is written, not replaced
            with open(target, "wb") as device:
                shutil.copyfileobj(source, device)
            return
        try:
            with open(draft, "xb") as file:
                shutil.copyfileobj(source, file)
                file.flush()
                os.fsync(file.fileno())
            os.replace(draft, os.path.realpath(target))
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
