"""Format 3: every type that a file may hold, under its stored name, with its stored fields.

The names and the fields are the format, and never change once released. The classes and their
attributes are free to.
"""

from fivefold.storage.types import cells, forecaster, learners, model, reading, runtime
from fivefold.storage.types.declaring import NOTES

__all__ = ["NAMES", "NOTES", "TYPES"]

TYPES = {
    name: kind
    for part in (model, forecaster, reading, cells, runtime, learners)
    for name, kind in part.TYPES.items()
}
NAMES = {f"fivefold.{kind.home}": name for name, kind in TYPES.items()}
