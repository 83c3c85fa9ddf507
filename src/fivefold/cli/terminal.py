"""Prints to the terminal. Control characters in users' text are escaped, never interpreted."""

import json
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fivefold.errors import InputError, printable


def warn(message: str) -> None:
    print(f"Warning: {printable(message)}", file=sys.stderr)


def warn_of(summary: dict[str, Any]) -> None:
    """Prints a summary's warnings, after a note of the text encoding if the table was read in a
    legacy code page."""
    if encoding := summary.get("encoding"):
        say(f"Read as {encoding} text. If letters look wrong, give --encoding.", aside=True)
    for notice in summary["warnings"]:
        warn(f"[{notice['code']}] {notice['message']}")


def say(*lines: str, aside: bool = False) -> None:
    """Prints results to standard output, or with `to_stderr`, side notes to standard error."""
    for line in lines:
        print(printable(line), file=sys.stderr if aside else sys.stdout)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def quoted(path: Path | str) -> str:
    return shlex.quote(str(path))


@contextmanager
def write_each(writers: dict[Path, Callable[[Path], None]]) -> Iterator[None]:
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
    with write_each({path: model.save} | ({report: model.report} if report else {})):
        warn_of(model.summary)
        print_json(model.summary) if as_json else show(model)
    also = f" and the report to {report}" if report else ""
    say(f"Saved the model to {path}{also}.", aside=as_json)
