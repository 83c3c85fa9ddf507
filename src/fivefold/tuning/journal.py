"""The journal: a file of finished trials, from which a stopped search can resume.

The file is a sequence of `storage` records: a head that describes the search, then one record for
each trial.
"""

import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from filelock import FileLock, Timeout

from fivefold import storage
from fivefold.arrays import Array
from fivefold.errors import InputError, Notice
from fivefold.folds import Fold, SplitColumns
from fivefold.storage.third_party import parse_trusted_option
from fivefold.tables import Layout, Target
from fivefold.tables.rows import Kind
from fivefold.tuning.outcome import Outcome, TrialPlan

if TYPE_CHECKING:
    from fivefold.related.derivation import DerivationAndLeakyColumns

_STALE_SCORES_MESSAGE = (
    "The scores in the journal {} came from different values than the table now gives, as when a "
    "misread cell is corrected. Those scores stay in the file but are not used. The settings of "
    "those trials are tried first."
)


@dataclass(frozen=True, eq=False)
class RecordedProblem:
    """Everything that was inferred or randomly drawn before the first trial. It holds no cell
    values."""

    given: str  # a digest of the cells and options from which the problem was made
    layout: Layout
    targets: tuple[Target, ...]
    kinds: dict[str, Kind]  # of every column
    train: Array  # row positions in the table
    test: Array
    repeats: tuple[tuple[Fold, ...], ...]  # the folds of each cross-validation
    features: "DerivationAndLeakyColumns | None" = None  # if there are related tables


@dataclass(frozen=True)
class RecordedWindowAndRowCounts:
    """How many windows and rows a forecast's first budget allowed. A resumed search must reuse
    them."""

    given: str  # a digest of the series
    windows: int
    rows: int


@dataclass(frozen=True)
class SearchSettings:
    """How rows are drawn and trials proposed. A journal keeps the settings that it began with."""

    # This is added to the seed of the split. Otherwise a table simulated from the same seed would
    # share the split's random stream, and the table's first column would decide the split.
    split_stream: tuple[int, ...] = (2,)
    by_first_moment: bool = False  # whether a group is held out from its start, not after a cut
    repeats: bool = True  # whether a small table is cross-validated several times
    rounds_grow: bool = True  # whether later rounds of proposals have more trials
    late_folds: bool = True  # whether the first fold in time order trains on two parts, not one


@dataclass(frozen=True, eq=False)
class JournalHead:
    """The choices that a resumed search keeps from its journal. The defaults suit a new search."""

    family_names: list[str] | None = None
    settings: SearchSettings = SearchSettings()
    recorded_problem: RecordedProblem | None = None
    recorded_window_counts: RecordedWindowAndRowCounts | None = None
    split_columns: SplitColumns | None = None  # a refit also sets this, from the old model
    old_training_rows_end_time: float | None = None  # set only in a refit

    @classmethod
    def read(cls, path: str | os.PathLike[str] | None) -> "JournalHead":
        """Read a journal's head, or return the defaults if there is no journal yet.

        A file that is not a journal is refused here, before the table is read or a lock is made.
        """
        if path is None or not Path(path).is_file() or not Path(path).stat().st_size:
            return cls()
        try:
            with open(path, "rb") as file:
                head = _read_head(file)
        except OSError as error:
            raise InputError(f"Cannot keep the journal {path}: {error.strerror}.") from None
        subject, settings = head["journal"], SearchSettings(**head["settings"])
        if isinstance(head["problem"], RecordedWindowAndRowCounts):
            return cls(recorded_window_counts=head["problem"])
        split = SplitColumns(subject["time"], subject["group"], bool(subject.get("guessed")))
        return cls(subject["families"], settings, head["problem"], split_columns=split)


def _read_head(file: BinaryIO) -> dict[str, Any]:
    if not (head := storage.parse_journal_head(storage.read_next_record(file))):
        raise InputError(f"{file.name} is not a journal.")
    return head


class Journal:
    """An open journal file, locked until closed. `subject` identifies the search's data and
    options."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        subject: dict[str, Any],
        problem: RecordedProblem | RecordedWindowAndRowCounts,
        trusted: Any = None,
    ) -> None:
        self.path, self._trusted_names = Path(path), parse_trusted_option(trusted)
        self.settings, self.notices = SearchSettings(), list[Notice]()
        self.outcomes: list[Outcome] = []
        self.superseded_plans: dict[int, TrialPlan] = {}  # trials with outdated scores, by number
        if not self.path.resolve().parent.is_dir():
            raise InputError(f"Cannot keep the journal {path}: there is no such folder.")
        self._lock = FileLock(f"{self.path.resolve()}.lock")
        try:
            self._lock.acquire(timeout=0)
            self._load_or_create(subject, problem)
        except Timeout:
            raise InputError(f"Another run is writing the journal {path}.") from None
        except BaseException as error:
            self.close()
            if isinstance(error, OSError):
                raise InputError(f"Cannot keep the journal {path}: {error.strerror}.") from None
            raise

    def _load_or_create(
        self, subject: dict[str, Any], problem: RecordedProblem | RecordedWindowAndRowCounts
    ) -> None:
        if not self.path.exists() or (self.path.is_file() and self.path.stat().st_size == 0):
            self._write_head(subject, problem, b"")
        with open(self.path, "r+b") as file:
            head = _read_head(file)
            self.settings, recorded = SearchSettings(**head["settings"]), head["journal"]
            # The same cells give different values once their parsing is corrected. A journal with
            # no recorded problem cannot tell that case from different cells.
            same_cells = head["problem"] is None or head["problem"].given == problem.given
            self._check_same_search(
                recorded | {"data": subject["data"]} if same_cells else recorded, subject
            )
            self._read_trials(file, file.tell() + head["superseded"])
        if recorded["data"] != subject["data"]:
            self._write_head(subject, problem, self.path.read_bytes())
            self.superseded_plans |= {o.plan.number: o.plan for o in self.outcomes if o.result}
            self.outcomes = []
            self.notices.append(
                Notice("journal_restarted", _STALE_SCORES_MESSAGE.format(self.path))
            )

    def _write_head(
        self,
        subject: dict[str, Any],
        problem: RecordedProblem | RecordedWindowAndRowCounts,
        earlier: bytes,
    ) -> None:
        """Write a new head, followed by the file's `earlier` contents, which are superseded."""
        head = {"journal": subject, "settings": asdict(self.settings), "problem": problem}
        first = storage.encode(head | {"superseded": len(earlier)})
        storage.write_atomically(self.path, first + earlier)

    def _read_trials(self, file: BinaryIO, current: int) -> None:
        """Read the recorded trials. Trials before the byte offset `current` are superseded."""
        while (start := file.tell()) < self.path.stat().st_size:
            try:
                record = storage.read_next_record(file, self._trusted_names)
            except storage.DamagedFileError:
                file.seek(start + 1)
                if storage.holds_a_record(file.read()):
                    raise  # damage in the middle of the file is not just an unfinished write
                file.truncate(start)
                return
            if start >= current:
                self.outcomes.append(record)
            elif isinstance(record, Outcome) and record.result:
                self.superseded_plans[record.plan.number] = record.plan

    def _check_same_search(self, recorded: dict[str, Any], subject: dict[str, Any]) -> None:
        """Refuse a journal of a different search. An option that is absent counts as not given."""
        differences = [
            "the training rows differ"
            if name == "data"
            else f"{name} was {recorded.get(name)!r} and is now {subject.get(name)!r}"
            for name in recorded | subject
            if recorded.get(name) != subject.get(name)
        ]
        if differences:
            raise InputError(
                f"The journal {self.path} is from another search: {'; '.join(differences)}. "
                "Give the same data and options, or a new journal."
            )

    def record(self, outcome: Outcome) -> None:
        """Append a trial, and return only once it is safely on the disk."""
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
