"""A file of finished trials, from which a search that was stopped can go on.

It is a run of `storage` records: first what the search is of, then one for each trial.
"""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from fivefold import storage
from fivefold.errors import InputError
from fivefold.storage.foreign import names_of
from fivefold.tuning.outcome import Outcome


@dataclass(frozen=True)
class Precedent:
    """What a journal's search was made with. It resumes with the same, whatever has changed since.

    `version` is its file format, which also stands for that release's rules of reading and folds.
    """

    version: int = storage.VERSION
    families: list[str] | None = None

    @classmethod
    def of(cls, path: str | os.PathLike[str] | None) -> "Precedent":
        if path is None or not Path(path).is_file():
            return cls()
        with suppress(OSError, InputError), open(path, "rb") as file:  # `Journal` reports these
            if isinstance(head := storage.decode(file), dict) and "journal" in head:
                return cls(head.get("version", 1), head["journal"]["families"])
        return cls()


class Journal:
    """Holds the file, alone, until closed. `subject` names the data and options of the search."""

    def __init__(
        self, path: str | os.PathLike[str], subject: dict[str, Any], trusted: Any = None
    ) -> None:
        self.path, self._trusted = Path(path), names_of(trusted)
        self.outcomes: list[Outcome] = []
        if not self.path.resolve().parent.is_dir():
            raise InputError(f"Cannot keep the journal {path}: there is no such folder.")
        self._lock = FileLock(f"{self.path.resolve()}.lock")
        try:
            self._lock.acquire(timeout=0)
            self._open(subject)
        except Timeout:
            raise InputError(f"Another run is writing the journal {path}.") from None
        except BaseException as error:
            self.close()
            if isinstance(error, OSError):
                raise InputError(f"Cannot keep the journal {path}: {error.strerror}.") from None
            raise

    def _open(self, subject: dict[str, Any]) -> None:
        if not self.path.exists() or (self.path.is_file() and self.path.stat().st_size == 0):
            first = storage.encode({"journal": subject, "version": storage.VERSION})
            storage.write_atomically(self.path, first)
        with open(self.path, "r+b") as file:
            head = storage.decode(file)
            if not isinstance(head, dict) or "journal" not in head:
                raise InputError(f"{self.path} is not a journal.")
            self._check(head["journal"], subject)
            self.version: int = head.get("version", 1)
            while (end := file.tell()) < self.path.stat().st_size:
                try:
                    self.outcomes.append(storage.decode(file, self._trusted))
                except storage.Damaged:
                    file.seek(end + 1)
                    if storage.holds_a_record(file.read()):
                        raise  # damage in the middle is no torn write
                    file.truncate(end)
                    break

    def _check(self, recorded: dict[str, Any], subject: dict[str, Any]) -> None:
        """An option that one side lacks was not given there."""
        differences = [
            "the training rows differ"
            if name == "data"
            else f"{name} was {recorded.get(name)!r} and is now {subject.get(name)!r}"
            for name in recorded | subject
            if recorded.get(name) != subject.get(name)
        ]
        if differences:
            raise InputError(
                f"The journal {self.path} is of another search: {'; '.join(differences)}. "
                "Give the same data and options, or a new journal."
            )

    def record(self, outcome: Outcome) -> None:
        """Return only once the trial is on the disk."""
        try:
            with open(self.path, "ab") as file:
                file.write(storage.encode(outcome))
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise InputError(
                f"Cannot write the journal {self.path}: {error.strerror}. "
                "The trials already in it are safe; run the same command to go on."
            ) from None

    def close(self) -> None:
        self._lock.release()
