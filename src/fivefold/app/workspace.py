"""The app's folder, which holds all of the app's state.

    uploads/1/       the files that were dropped in together
    uploads/1.json   their names, and how to read them
    runs/1/          a job that fits, with its model and report
    runs/1/predictions/1/   a job that predicts with that model
    runs/.numbers.json      the last number given, so that an old tab never shows another run

A numbered folder without a JSON record was not made by the app, and is never shown or deleted.
"""

import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import IO, Any, Self

from fivefold.errors import InputError
from fivefold.storage import write_atomically

UPLOAD_LIMITS = {"bytes": 2**30, "files": 20}  # bytes per file, and files per upload
_MAX_FILE_NAME_BYTES = 200
_LAST_FOLDER_NUMBER_FILE = ".numbers.json"


class NotFoundError(InputError):
    """The requested page, upload, run or file does not exist, or has been deleted."""


@dataclass(frozen=True)
class NumberedFolder:
    """A numbered folder, described by a record in a JSON file beside it."""

    workspace_root: Path
    relative_path: Path  # relative to the root, which is where commands run

    @classmethod
    def create(cls, root: Path, parent: Path, **record: Any) -> Self:
        (root / parent).mkdir(parents=True, exist_ok=True)
        entry = cls(root, cls.next_free_path(root, parent))
        write_atomically(
            root / parent / _LAST_FOLDER_NUMBER_FILE, json.dumps({"last": entry.number}).encode()
        )
        entry.path.mkdir()
        entry.update_record(**record)
        return entry

    @staticmethod
    def next_free_path(root: Path, parent: Path) -> Path:
        last = read_json_object(root / parent / _LAST_FOLDER_NUMBER_FILE).get("last", 0)
        places = (parent / str(number) for number in count(last + 1))
        return next(p for p in places if not ((root / p).exists() or (root / f"{p}.json").exists()))

    @classmethod
    def list_newest_first(cls, root: Path, parent: Path) -> list[Self]:
        """Returns the app's numbered folders in `parent`, newest first."""
        found = (file.stem for file in (root / parent).glob("*.json") if file.stem.isdecimal())
        entries = (cls(root, parent / name) for name in found)
        return sorted((one for one in entries if one.was_made_by_app), key=lambda one: -one.number)

    @classmethod
    def open_existing(cls, root: Path, place: Path) -> Self:
        if not (entry := cls(root, place)).was_made_by_app:
            raise NotFoundError("That is not here. It may have been deleted.")
        return entry

    @property
    def number(self) -> int:
        return int(self.relative_path.name)

    @property
    def path(self) -> Path:
        return self.workspace_root / self.relative_path

    @property
    def was_made_by_app(self) -> bool:
        return "fivefold" in self.record and self.path.is_dir() and not self.path.is_symlink()

    @property
    def record(self) -> dict[str, Any]:
        return read_json_object(self.path.with_suffix(".json"))

    def update_record(self, **changes: Any) -> None:
        record = {"fivefold": 1} | self.record | changes
        write_atomically(self.path.with_suffix(".json"), json.dumps(record, indent=1).encode())

    def delete(self) -> None:
        shutil.rmtree(self.path)
        self.path.with_suffix(".json").unlink()


def read_json_object(path: Path) -> dict[str, Any]:
    """Returns the JSON object in a file, or an empty dict if the file holds no complete object."""
    try:
        found = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return found if isinstance(found, dict) else {}


class Upload(NumberedFolder):
    @property
    def file_names(self) -> list[str]:
        return self.record["files"]

    def relative_file_path(self, position: int) -> str:
        """Returns a file's path relative to the app's folder, as it appears in a command."""
        return (self.relative_path / self.file_names[position]).as_posix()

    @contextmanager
    def open_new_file(self, name: str) -> Iterator[IO[bytes]]:
        """Opens a new file for writing. The file joins the upload only once it is fully written."""
        name = re.sub(r'[\x00-\x1f\x7f/\\:*?"<>|]', "_", name).strip(" .")
        if not 0 < len(name.encode(errors="replace")) <= _MAX_FILE_NAME_BYTES:
            raise InputError(f"A file's name must have from 1 to {_MAX_FILE_NAME_BYTES} letters.")
        if len(self.file_names) >= UPLOAD_LIMITS["files"]:
            raise InputError(f"At most {UPLOAD_LIMITS['files']} files can be dropped in together.")
        if (path := self.path / name).exists():
            raise InputError(f"Two files are named {name}. Rename one.")
        try:
            with path.open("xb") as file:
                yield file
        except BaseException:
            path.unlink(missing_ok=True)
            raise
        self.update_record(files=[*self.file_names, name])

    def exclude_file(self, name: str) -> None:
        """Drops a file from the upload's list. It stays on disk, as an earlier run may need it."""
        self.update_record(files=[listed for listed in self.file_names if listed != name])


class Workspace:
    def __init__(self, folder: Path) -> None:
        self.root = folder.resolve()
        try:
            self.root.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot keep runs in {folder}: {error.strerror}.") from None

    def new_upload(self) -> Upload:
        return Upload.create(self.root, Path("uploads"), files=[], reading={})

    def upload_by_number(self, number: int) -> Upload:
        return Upload.open_existing(self.root, Path("uploads", str(number)))

    def uploads(self) -> list[Upload]:
        return [
            one for one in Upload.list_newest_first(self.root, Path("uploads")) if one.file_names
        ]
