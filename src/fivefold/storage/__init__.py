"""Saves fitted objects to files and loads them again, without pickle."""

import os
from collections.abc import Sequence
from typing import Any

from fivefold.errors import InputError
from fivefold.storage.files import write_atomically
from fivefold.storage.journals import parse_journal_head
from fivefold.storage.objects import Deferred, UserEstimator
from fivefold.storage.records import (
    DamagedFileError,
    encode,
    holds_a_record,
    read_next_record,
    read_single_record,
)
from fivefold.storage.third_party import parse_trusted_option
from fivefold.storage.types import stored

__all__ = [
    "DamagedFileError",
    "Deferred",
    "UserEstimator",
    "encode",
    "holds_a_record",
    "load",
    "parse_journal_head",
    "read_next_record",
    "save",
    "stored",
    "write_atomically",
]


def save(fitted: Any, path: str | os.PathLike[str]) -> None:
    """Write a model, learner or policy to a checksummed file that holds no pickle.

    Args:
        fitted: A `Model`, a policy, or a learner made of fivefold's own parts.
        path: Where to write. An old file there is replaced in one step.

    Raises:
        InputError: If the file cannot be written. Also for a learner with your own function or
            another library's object, unless it is a member of a model; it still pickles.
    """
    if not type(fitted).__module__.startswith("fivefold."):
        raise InputError(f"Cannot save {type(fitted).__name__}: it is not a fivefold object.")
    # A model or a forecaster supplies a copy of itself that is safe to share.
    write_atomically(
        path, encode(fitted._copy_for_saving() if hasattr(fitted, "_copy_for_saving") else fitted)
    )


def load(path: str | os.PathLike[str], *, trusted: Sequence[str] | None = None) -> Any:
    """Read what `save` wrote, in this release or any before it. No code in the file is run.

    Args:
        path: The file of a model, learner or policy.
        trusted: The dotted names of other libraries' types that the file may hold, beyond those
            that skops trusts by default. Loading such a type runs its code.

    Raises:
        InputError: If the file is cut short, altered, too large, of a newer format, or not trusted.
    """
    value = read_single_record(path, parse_trusted_option(trusted))
    if isinstance(value, dict):
        raise InputError(f"{path} is a journal, not a saved model.")
    return value
