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

LIMITS = {"bytes": 2**30, "files": 20}  # bytes per file, and files per upload
_LONGEST_NAME = 200
_NUMBERS = ".numbers.json"


class Missing(InputError):
    """The requested page, upload, run or file does not exist, or has been deleted."""


@dataclass(frozen=True)
class Entry:
    """A numbered folder, described by a record in a JSON file beside it."""

    root: Path
    place: Path  # relative to the root, which is where commands run

    @classmethod
    def new(cls, root: Path, parent: Path, **record: Any) -> Self:
        (root / parent).mkdir(parents=True, exist_ok=True)
        entry = cls(root, cls.next_place(root, parent))
        write_atomically(root / parent / _NUMBERS, json.dumps({"last": entry.number}).encode())
        entry.path.mkdir()
        entry.note(**record)
        return entry

    @staticmethod
    def next_place(root: Path, parent: Path) -> Path:
        last = json_in(root / parent / _NUMBERS).get("last", 0)
        places = (parent / str(number) for number in count(last + 1))
        return next(p for p in places if not ((root / p).exists() or (root / f"{p}.json").exists()))

    @classmethod
    def every(cls, root: Path, parent: Path) -> list[Self]:
        """Returns the app's numbered folders in `parent`, newest first."""
        found = (file.stem for file in (root / parent).glob("*.json") if file.stem.isdecimal())
        entries = (cls(root, parent / name) for name in found)
        return sorted((one for one in entries if one.is_ours), key=lambda one: -one.number)

    @classmethod
    def at(cls, root: Path, place: Path) -> Self:
        if not (entry := cls(root, place)).is_ours:
            raise Missing("That is not here. It may have been deleted.")
        return entry

    @property
    def number(self) -> int:
        return int(self.place.name)

    @property
    def path(self) -> Path:
        return self.root / self.place

    @property
    def is_ours(self) -> bool:
        return "fivefold" in self.record and self.path.is_dir() and not self.path.is_symlink()

    @property
    def record(self) -> dict[str, Any]:
        return json_in(self.path.with_suffix(".json"))

    def note(self, **changes: Any) -> None:
        record = {"fivefold": 1} | self.record | changes
        write_atomically(self.path.with_suffix(".json"), json.dumps(record, indent=1).encode())

    def delete(self) -> None:
        shutil.rmtree(self.path)
        self.path.with_suffix(".json").unlink()


def json_in(path: Path) -> dict[str, Any]:
    """Returns the JSON object in a file, or an empty dict if the file holds no complete object."""
    try:
        found = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return found if isinstance(found, dict) else {}


class Upload(Entry):
    @property
    def names(self) -> list[str]:
        return self.record["files"]

    def file(self, position: int) -> str:
        """Returns a file's path relative to the app's folder, as it appears in a command."""
        return (self.place / self.names[position]).as_posix()

    @contextmanager
    def adding(self, name: str) -> Iterator[IO[bytes]]:
        """Opens a new file for writing. The file joins the upload only once it is fully written."""
        name = re.sub(r'[\x00-\x1f\x7f/\\:*?"<>|]', "_", name).strip(" .")
        if not 0 < len(name.encode(errors="replace")) <= _LONGEST_NAME:
            raise InputError(f"A file's name must have from 1 to {_LONGEST_NAME} letters.")
        if len(self.names) >= LIMITS["files"]:
            raise InputError(f"At most {LIMITS['files']} files can be dropped in together.")
        if (path := self.path / name).exists():
            raise InputError(f"Two files are named {name}. Rename one.")
        try:
            with path.open("xb") as file:
                yield file
        except BaseException:
            path.unlink(missing_ok=True)
            raise
        self.note(files=[*self.names, name])

    def leave_out(self, name: str) -> None:
        """Drops a file from the upload's list. It stays on disk, as an earlier run may need it."""
        self.note(files=[own for own in self.names if own != name])


class Workspace:
    def __init__(self, folder: Path) -> None:
        self.root = folder.resolve()
        try:
            self.root.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot keep runs in {folder}: {error.strerror}.") from None

    def new_upload(self) -> Upload:
        return Upload.new(self.root, Path("uploads"), files=[], reading={})

    def upload(self, number: int) -> Upload:
        return Upload.at(self.root, Path("uploads", str(number)))

    def uploads(self) -> list[Upload]:
        return [one for one in Upload.every(self.root, Path("uploads")) if one.names]
