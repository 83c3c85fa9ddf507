"""Prints to the terminal. Control characters in users' text are escaped, never interpreted."""

import json
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fivefold.errors import InputError, escape_unprintable


def print_warning(message: str) -> None:
    print(f"Warning: {escape_unprintable(message)}", file=sys.stderr)


def print_summary_warnings(summary: dict[str, Any]) -> None:
    """Prints a summary's warnings, after a note of the text encoding if the table was read in a
    legacy code page."""
    if encoding := summary.get("encoding"):
        print_lines(
            f"Read as {encoding} text. If letters look wrong, give --encoding.", to_stderr=True
        )
    for notice in summary["warnings"]:
        print_warning(f"[{notice['code']}] {notice['message']}")


def print_lines(*lines: str, to_stderr: bool = False) -> None:
    """Prints results to standard output, or with `to_stderr`, side notes to standard error."""
    for line in lines:
        print(escape_unprintable(line), file=sys.stderr if to_stderr else sys.stdout)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def shell_quoted(path: Path | str) -> str:
    return shlex.quote(str(path))


@contextmanager
def write_files_deferring_errors(writers: dict[Path, Callable[[Path], None]]) -> Iterator[None]:
    """Writes every file that it can, runs the body, and only then raises for any failures."""
    written, failures = [], []
    for path, write in writers.items():
        try:
            write(path)
            written.append(f"Wrote {path}.")
        except InputError as error:
            failures.append(str(error))
    yield
    if failures:
        raise InputError(" ".join(failures + written))


def save_and_show(
    model: Any, path: Path, report: Path | None, show: Callable[[Any], None], as_json: bool
) -> None:
    """Saves the model and any report, and prints the results, at the end of `fit` or `refit`."""
    with write_files_deferring_errors(
        {path: model.save} | ({report: model.report} if report else {})
    ):
        print_summary_warnings(model.summary)
        print_json(model.summary) if as_json else show(model)
    also = f" and the report to {report}" if report else ""
    print_lines(f"Saved the model to {path}{also}.", to_stderr=as_json)
