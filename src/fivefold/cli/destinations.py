"""Checks a command's output paths before any work is done, so that no user's file is lost."""

import os
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from fivefold.errors import InputError
from fivefold.urls import is_url, local_file, parse_database_url

_OUTPUT_XATTR_NAME = "user.fivefold"
_PREDICTION_COLUMN_PATTERN = (
    r"(prediction|p_.*|low|high|(q|survival)_[\d.e-]+|reason_\d+|share_.*|base)"
)


class OutputPathChecker:
    """Checks each of one command's output paths against its inputs and its earlier outputs."""

    def __init__(
        self, *inputs: Path | str | None, related: list[str] | None = None, force: bool
    ) -> None:
        from fivefold.storage.files import force_overwrite

        if related:
            from fivefold.related.stores import local_files

            inputs += tuple(local_files(related))
        self._paths_in_use = [file for one in inputs if one and (file := local_file(one))]
        self._force = force
        force_overwrite.set(force)

    def check_file(self, path: Path, kind: str) -> Path:
        """Checks that a model, report or ONNX graph may be written to `path`, and returns it."""
        from fivefold.cli.formats import has_known_format_suffix
        from fivefold.storage.files import SUFFIXES_BY_FILE_KIND, detect_file_kind

        self._check_and_reserve(path, f"a {kind}", lambda: detect_file_kind(path) == kind)
        suffixes = SUFFIXES_BY_FILE_KIND[kind]
        if (
            has_known_format_suffix(path)
            and path.suffix.lower() not in suffixes
            and not self._force
        ):
            raise InputError(
                f"Cannot write {path}: a {kind} is not a {path.suffix} file. "
                f"End the name in {suffixes[0]}, or give --force."
            )
        return path

    def check_table(
        self, path: Path, kind: str, is_our_header: Callable[[list[str]], bool]
    ) -> Path:
        """Checks that a table may be written to `path`, and returns the path.

        An existing file may be replaced if `is_our_header` says that this command would write the
        same header.
        """
        from fivefold.cli.formats import TableFormat

        form = TableFormat.from_path(path)
        self._check_and_reserve(
            path,
            kind,
            lambda: _is_marked_as_our_output(path, kind) or is_our_header(form.read_header(path)),
        )
        return path

    def _check_and_reserve(self, path: Path, kind: str, is_ours: Callable[[], bool]) -> None:
        try:
            cause = self._reason_not_writable(path, kind, is_ours)
        except OSError as error:
            cause = error.strerror
        if cause:
            raise InputError(f"Cannot write {path}: {cause}.")
        self._paths_in_use.append(path)

    def _reason_not_writable(
        self, path: Path, kind: str, is_ours: Callable[[], bool]
    ) -> str | None:
        from fivefold.storage.files import is_non_empty_file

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
        for used in self._paths_in_use:
            if _is_same_file(used, real):
                return "this command uses that file for something else"
            if used.is_dir() and any(_is_same_file(used, folder) for folder in real.parents):
                return f"it would become a part of the table {used}"
        if is_non_empty_file(path) and not self._force and not is_ours():
            return (
                f"a file is there that is not {kind} from fivefold. "
                "Choose another name, or replace it by --force"
            )
        return None


def _is_same_file(a: Path, b: Path) -> bool:
    """Whether two paths name the same file, even through links or different spellings."""
    if os.path.exists(a) and os.path.exists(b):
        return a.samefile(b)
    return os.path.realpath(a) == os.path.realpath(b)


def unused_file_name(source: Path | str, suffix: str) -> Path:
    """Returns a file name, based on the source's name, that is unused in the working folder."""
    if is_url(source):
        source = (url := parse_database_url(source)).database or url.get_backend_name()
    stem = Path(Path(source).name.removesuffix(".gz")).stem
    names = (Path(f"{stem}{f'-{n}' if n > 1 else ''}{suffix}") for n in count(1))
    return next(name for name in names if not os.path.lexists(name))


def is_predictions_header(
    header: list[str], copied: Sequence[str], targets: Sequence[str] = ()
) -> bool:
    """Whether a header has only the `copied` columns followed by prediction columns.

    With several `targets`, each prediction column starts with a target's name.
    """
    from fivefold.tables.column_names import normalise_name

    names = [name.removeprefix("'") for name in header]
    names = names[1:] if names[:1] == ["row"] and "row" not in copied[:1] else names
    leading, answers = names[: len(copied)], names[len(copied) :]
    prefix = "|".join(re.escape(f"{target}_") for target in targets)
    return (
        all(
            normalise_name(a) in (normalise_name(b), normalise_name(f"{b}_input"))
            for a, b in zip(leading, copied, strict=False)
        )
        and any(name.endswith("prediction") for name in answers[:1])
        and all(re.fullmatch(f"({prefix}){_PREDICTION_COLUMN_PATTERN}", name) for name in answers)
    )


def mark_as_our_output(path: Path, kind: str) -> None:
    """Marks a table as fivefold's output with an extended file attribute, where that is supported.
    The table's own format has no field for its author."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.setxattr(path, _OUTPUT_XATTR_NAME, _file_fingerprint(path, kind))


def _is_marked_as_our_output(path: Path, kind: str) -> bool:
    if sys.platform == "linux":
        with suppress(OSError):
            return os.getxattr(path, _OUTPUT_XATTR_NAME) == _file_fingerprint(path, kind)
    return False


def _file_fingerprint(path: Path, kind: str) -> bytes:
    """Returns the mark's value, which stops matching once someone edits the file."""
    status = path.stat()
    return f"{kind} {status.st_size} {status.st_mtime_ns}".encode()
