"""Checks a command's output paths before any work is done, so that no user's file is lost."""

import os
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from fivefold.errors import InputError
from fivefold.urls import is_url, local_file, parsed

_MARK = "user.fivefold"
_ANSWER = r"(prediction|p_.*|low|high|(q|survival)_[\d.e-]+|reason_\d+|share_.*|base)"


class Destinations:
    """Checks each of one command's output paths against its inputs and its earlier outputs."""

    def __init__(
        self, *inputs: Path | str | None, related: list[str] | None = None, force: bool
    ) -> None:
        from fivefold.storage.files import forced

        if related:
            from fivefold.related.stores import local_files

            inputs += tuple(local_files(related))
        self._used = [file for one in inputs if one and (file := local_file(one))]
        self._force = force
        forced.set(force)

    def file(self, path: Path, kind: str) -> Path:
        """Checks that a model, report or ONNX graph may be written to `path`, and returns it."""
        from fivefold.cli.formats import names_a_format
        from fivefold.storage.files import SUFFIXES, kind_of

        self._check(path, f"a {kind}", lambda: kind_of(path) == kind)
        suffixes = SUFFIXES[kind]
        if names_a_format(path) and path.suffix.lower() not in suffixes and not self._force:
            raise InputError(
                f"Cannot write {path}: a {kind} is not a {path.suffix} file. "
                f"End the name in {suffixes[0]}, or give --force."
            )
        return path

    def table(self, path: Path, kind: str, alike: Callable[[list[str]], bool]) -> Path:
        """Checks that a table may be written to `path`, and returns the path.

        An existing file may be replaced if `is_our_header` says that this command would write the
        same header.
        """
        from fivefold.cli.formats import Format

        form = Format.of(path)
        self._check(path, kind, lambda: _is_marked(path, kind) or alike(form.header(path)))
        return path

    def _check(self, path: Path, kind: str, is_ours: Callable[[], bool]) -> None:
        try:
            cause = self._obstacle(path, kind, is_ours)
        except OSError as error:
            cause = error.strerror
        if cause:
            raise InputError(f"Cannot write {path}: {cause}.")
        self._used.append(path)

    def _obstacle(self, path: Path, kind: str, is_ours: Callable[[], bool]) -> str | None:
        from fivefold.storage.files import has_content

        real = Path(os.path.realpath(path))
        if path.is_dir():
            return "it is a folder"
        if real.is_symlink():
            return "it is a link that leads back to itself"
        if not real.parent.is_dir():
            return "there is no such folder"
        places = [path] * path.exists() + [real.parent] * (path.is_file() or not path.exists())
        if not all(os.access(place, os.W_OK) for place in places):
            return "permission denied"
        for used in self._used:
            if _is_same(used, real):
                return "this command uses that file for something else"
            if used.is_dir() and any(_is_same(used, folder) for folder in real.parents):
                return f"it would become a part of the table {used}"
        if has_content(path) and not self._force and not is_ours():
            return (
                f"a file is there that is not {kind} from fivefold. "
                "Choose another name, or replace it by --force"
            )
        return None


def _is_same(a: Path, b: Path) -> bool:
    """Whether two paths name the same file, even through links or different spellings."""
    if os.path.exists(a) and os.path.exists(b):
        return a.samefile(b)
    return os.path.realpath(a) == os.path.realpath(b)


def free_name(source: Path | str, suffix: str) -> Path:
    """Returns a file name, based on the source's name, that is unused in the working folder."""
    if is_url(source):
        source = (url := parsed(source)).database or url.get_backend_name()
    stem = Path(Path(source).name.removesuffix(".gz")).stem
    names = (Path(f"{stem}{f'-{n}' if n > 1 else ''}{suffix}") for n in count(1))
    return next(name for name in names if not os.path.lexists(name))


def are_answers(header: list[str], copied: Sequence[str], targets: Sequence[str] = ()) -> bool:
    """Whether a header has only the `copied` columns followed by prediction columns.

    With several `targets`, each prediction column starts with a target's name.
    """
    from fivefold.tables.names import plain

    names = [name.removeprefix("'") for name in header]
    names = names[1:] if names[:1] == ["row"] and "row" not in copied[:1] else names
    own, answers = names[: len(copied)], names[len(copied) :]
    prefix = "|".join(re.escape(f"{target}_") for target in targets)
    return (
        all(plain(a) in (plain(b), plain(f"{b}_input")) for a, b in zip(own, copied, strict=False))
        and any(name.endswith("prediction") for name in answers[:1])
        and all(re.fullmatch(f"({prefix}){_ANSWER}", name) for name in answers)
    )


def mark(path: Path, kind: str) -> None:
    """Marks a table as fivefold's output with an extended file attribute, where that is supported.
    The table's own format has no field for its author."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.setxattr(path, _MARK, _stamp(path, kind))


def _is_marked(path: Path, kind: str) -> bool:
    if sys.platform == "linux":
        with suppress(OSError):
            return os.getxattr(path, _MARK) == _stamp(path, kind)
    return False


def _stamp(path: Path, kind: str) -> bytes:
    """Returns the mark's value, which stops matching once someone edits the file."""
    status = path.stat()
    return f"{kind} {status.st_size} {status.st_mtime_ns}".encode()
