"""Reads format 2. Each object is upgraded as it is read."""

from typing import Any

from fivefold.storage.objects import Stored
from fivefold.storage.types import TYPES, cells

_DROPPED = {"Origin": ("version", "width"), "Schema": ("version",)}


def completed(name: str, fields: dict[str, Any]) -> dict[str, Any]:
    """With the fields that the type has gained, and without those that it has lost."""
    added = TYPES[name].added if name in TYPES else {}
    return added | {
        key: value for key, value in fields.items() if key not in _DROPPED.get(name, ())
    }


def upgraded(name: str, fields: dict[str, Any]) -> Stored:
    return Stored(*cells.upgraded(name, completed(name, fields)))
