"""Stores other libraries' estimators with skops, which loads only the types that are trusted.

Such an estimator may contain fivefold's public learners, which skops records by their dotted names.
So those classes, and any that they hold once fitted, must not be moved or renamed.
"""

import shlex
from collections.abc import Collection
from typing import Any

import numpy as np

from fivefold.errors import InputError, import_optional
from fivefold.storage.types import all_stored_types


def parse_trusted_option(trusted: Any) -> tuple[str, ...]:
    """Validates the `trusted` option, and returns it as a tuple of dotted type names."""
    given = [trusted] if isinstance(trusted, str) else trusted or []
    if not isinstance(given, Collection) or not all(isinstance(name, str) for name in given):
        raise InputError(f"trusted must be a list of dotted names of types, not {trusted!r}.")
    return tuple(given)


def to_skops(estimator: Any) -> np.ndarray:
    skops = import_optional("skops.io", "skops")
    try:
        return np.frombuffer(skops.dumps(estimator), np.uint8)
    except Exception as error:  # it fails in many ways, on types that it does not know
        raise InputError(f"Cannot save {type(estimator).__name__} through skops: {error}") from None


def from_skops(content: np.ndarray, trusted: Collection[str]) -> Any:
    skops, data = import_optional("skops.io", "skops"), content.tobytes()
    untrusted = skops.get_untrusted_types(data=data)
    ours = {kind.class_path for kind in all_stored_types().values()}
    if others := sorted({*untrusted} - {*trusted} - ours):
        flags = shlex.join(word for name in others for word in ("--trusted", name))
        raise InputError(
            f"The file holds {', '.join(others)}, which could run code as it loads. If you trust "
            f"where it came from, give trusted={others!r}, or to a command, {flags}."
        )
    try:
        return skops.loads(data, trusted=untrusted)
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"The file holds an estimator whose code cannot be imported here: {error}"
        ) from None
