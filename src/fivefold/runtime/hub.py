"""Pretrained models' files, from the Hugging Face hub or its cache."""

import glob
import hashlib
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from fivefold.errors import InputError, require


def downloaded(
    what: str, name: str, revision: str | None, files: Sequence[str], extra: str
) -> Path:
    """The folder in the hub's cache, with those of the files that exist."""
    hub, patterns = require("huggingface_hub", extra), list(map(glob.escape, files))
    download = partial(hub.snapshot_download, name, revision=revision, allow_patterns=patterns)
    try:
        return Path(download())
    except Exception as error:  # for a proxy's error, the library does not look in its cache
        with suppress(OSError, ValueError):
            return Path(download(local_files_only=True))
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"{what} is no folder, and could not be had from the Hugging Face hub: {cause} "
            "Check the name; or fetch it with `hf download NAME --local-dir FOLDER`, and give that."
        ) from None


def checksum_of(folder: Path, files: Sequence[str]) -> str:
    """Of those that exist."""
    digest = hashlib.sha256()
    for path in (folder / name for name in files):
        if path.is_file():
            with open(path, "rb") as file:
                hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()
