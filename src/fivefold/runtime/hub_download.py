"""Downloads a pretrained model's files from the Hugging Face hub, or finds them in its cache."""

import glob
import hashlib
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from fivefold.errors import InputError, import_optional


def download_files(
    what: str, name: str, revision: str | None, files: Sequence[str], extra: str
) -> Path:
    """Downloads whichever of `files` exist on the hub, and returns their local cache folder."""
    hub, patterns = import_optional("huggingface_hub", extra), list(map(glob.escape, files))
    download = partial(hub.snapshot_download, name, revision=revision, allow_patterns=patterns)
    try:
        return Path(download())
    except Exception as error:  # after a proxy error, huggingface_hub does not try its cache
        with suppress(OSError, ValueError):
            return Path(download(local_files_only=True))
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"{what} is not a folder, and could not be downloaded from the Hugging Face hub: "
            f"{cause} Check the name; or fetch the model with "
            "`hf download NAME --local-dir FOLDER`, and give that folder."
        ) from None


def checksum_of_files(folder: Path, files: Sequence[str]) -> str:
    """Returns one SHA-256 checksum of the contents of `files`, skipping any that do not exist."""
    digest = hashlib.sha256()
    for path in (folder / name for name in files):
        if path.is_file():
            with open(path, "rb") as file:
                hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()
