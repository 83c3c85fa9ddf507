"""Jobs: `fivefold` commands that run in separate processes and keep their state in a folder."""

import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from fivefold.app.workspace import NumberedFolder, read_json_object

JobState = Literal["running", "done", "failed"]
_PROGRESS_LINE_PATTERN = re.compile(
    r"Searching: (\d+) of (\S+) s, trials: (\d+)(?:, best (\S+) so far (\S+))?"
)
_UPLOAD_PATH_TO_STRIP_PATTERN = re.compile(r"(uploads/\d+|runs/\d+/predictions/\d+/rows)/")
_SHUTDOWN_WAIT_SECONDS = 10
# Started by this app, by job folder.
_process_by_job_folder: dict[Path, subprocess.Popen[bytes]] = {}


@dataclass(frozen=True)
class BestScore:
    metric: str
    formatted_score: str

    @property
    def metric_description(self) -> str:
        from fivefold.report.wording import METRIC_NAMES_AND_EXPLANATIONS

        return ": ".join(
            METRIC_NAMES_AND_EXPLANATIONS.get(self.metric, (self.metric.upper(), "lower is better"))
        )


@dataclass(frozen=True)
class Progress:
    seconds_left: float
    share_of_budget_spent: float
    trial_count: int
    best: BestScore | None


class Job(NumberedFolder):
    """One command in a subprocess. The job's record holds the `command` and, as `makes`, the files
    that the command writes on success."""

    def start(self, arguments: list[str], output_files: list[str]) -> None:
        self.update_record(
            command=arguments, makes=output_files, started=f"{datetime.now():%Y-%m-%d %H:%M}"
        )
        with (self.path / "output.txt").open("wb") as output, self._log_path.open("wb") as log:
            _process_by_job_folder[self.path] = subprocess.Popen(
                [sys.executable, "-P", "-m", "fivefold", *arguments],
                cwd=self.workspace_root,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=log,
                env=os.environ | {"PYTHONUTF8": "1"},
                start_new_session=True,  # or Ctrl-C would reach the job twice
            )

    @property
    def _log_path(self) -> Path:
        return self.path / "log.txt"

    @property
    def _log_lines(self) -> list[str]:
        return (
            self._log_path.read_text("utf-8", "replace").splitlines()
            if self._log_path.exists()
            else []
        )

    @property
    def command(self) -> str:
        return shlex.join(["fivefold", *self.record.get("command", ())])

    @property
    def state(self) -> JobState:
        if (process := _process_by_job_folder.get(self.path)) and process.poll() is None:
            return "running"
        made = [(self.path / name).exists() for name in self.record.get("makes", ())]
        summarised = "--json" not in self.record.get("command", ()) or self.json_summary
        return "done" if made and all(made) and summarised else "failed"

    @property
    def json_summary(self) -> dict[str, Any]:
        return read_json_object(self.path / "output.txt")

    @property
    def warnings(self) -> list[str]:
        found = (re.fullmatch(r"Warning: (?:\[\w+\] )?(.*)", line) for line in self._log_lines)
        return [_UPLOAD_PATH_TO_STRIP_PATTERN.sub("", warning[1]) for warning in found if warning]

    @property
    def error(self) -> str:
        """The message that explains why the job failed."""
        if errors := [line for line in self._log_lines if line.startswith("Error: ")]:
            return _UPLOAD_PATH_TO_STRIP_PATTERN.sub("", errors[-1].removeprefix("Error: "))
        if self.record.get("stopped"):
            return "The search was stopped before it had found any model."
        return (
            "It ended without a result: it was cut off, or the computer ran out of memory. "
            "Try again. Its last messages are in "
            f"{(self.relative_path / self._log_path.name).as_posix()}."
        )

    @property
    def progress(self) -> Progress | None:
        """The search's progress, read from the job's log, or None until the search has begun."""
        if not (found := list(filter(None, map(_PROGRESS_LINE_PATTERN.match, self._log_lines)))):
            return None
        spent, budget, trials, metric, score = found[-1].groups()
        since = datetime.now().timestamp() - self._log_path.stat().st_mtime
        left = max(0.0, float(budget) - float(spent) - since)
        best = BestScore(metric, score) if metric else None
        return Progress(left, 1 - left / float(budget), int(trials), best)

    def stop(self) -> None:
        """Stops the search as a single Ctrl-C would. The best model so far is tested and saved."""
        if self.state == "running" and not self.record.get("stopped"):
            self.update_record(stopped=True)
            _process_by_job_folder[self.path].send_signal(
                signal.SIGINT if os.name == "posix" else signal.SIGTERM
            )

    def delete(self) -> None:
        for path in [path for path in _process_by_job_folder if path.is_relative_to(self.path)]:
            _process_by_job_folder[path].kill()
            _process_by_job_folder.pop(path).wait()
        super().delete()


def stop_all() -> None:
    """Stops every job when the app closes. A running search saves its best model so far."""
    for process in (running := list(_process_by_job_folder.values())):
        process.terminate()
    for process in running:
        with suppress(subprocess.TimeoutExpired):
            process.wait(_SHUTDOWN_WAIT_SECONDS)
