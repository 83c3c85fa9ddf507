"""Writing to the terminal and choosing files. Users' text is always shown as plain text."""

import json
import os
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from fivefold.errors import InputError, printable
from fivefold.urls import as_path


def warn(message: str) -> None:
    print(f"Warning: {printable(message)}", file=sys.stderr)


def warn_of(summary: dict[str, Any]) -> None:
    for notice in summary["warnings"]:
        warn(f"[{notice['code']}] {notice['message']}")


def say(*lines: str, aside: bool = False) -> None:
    """Results go to standard output; an aside goes to standard error."""
    for line in lines:
        print(printable(line), file=sys.stderr if aside else sys.stdout)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def quoted(path: Path) -> str:
    return shlex.quote(str(path))


@contextmanager
def write_each(writers: dict[Path, Callable[[Path], None]]) -> Iterator[None]:
    """Write every file that can be written, then run the body, and only then raise for the rest."""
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


def free_name(source: Path | str, suffix: str) -> Path:
    """A name like the source's that no file in the working folder has."""
    stem = Path(as_path(source).name.removesuffix(".gz")).stem
    names = (Path(f"{stem}{f'-{n}' if n > 1 else ''}{suffix}") for n in count(1))
    return next(name for name in names if not os.path.lexists(name))


def destination(
    chosen: Path | None, source: Path | str, suffix: str, *also_read: Path | str | None
) -> Path:
    """Where to write: the user's choice, checked before any work, or a name from the source's."""
    chosen = chosen or free_name(source, suffix)
    if chosen.is_dir():
        raise InputError(f"Cannot write {chosen}: it is a folder.")
    if not chosen.resolve().parent.is_dir():
        raise InputError(f"Cannot write {chosen}: there is no such folder.")
    if not os.access(chosen if chosen.exists() else chosen.resolve().parent, os.W_OK):
        raise InputError(f"Cannot write {chosen}: permission denied.")
    if any(as_path(one).resolve() == chosen.resolve() for one in (source, *also_read) if one):
        raise InputError(f"Cannot write {chosen}: this command uses that file for something else.")
    if as_path(source).resolve() in chosen.resolve().parents:
        raise InputError(f"Cannot write {chosen}: it would become a part of the table {source}.")
    return chosen
