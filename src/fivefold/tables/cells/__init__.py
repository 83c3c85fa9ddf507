"""Parsers for a column's cells. Each reader has a module, and is registered by being in here."""

from importlib import import_module
from pkgutil import iter_modules

from fivefold.tables.cells.column import (
    BELOW_DETECTION_PATTERN,
    MISSING_PATTERN,
    ColumnCells,
    ParseContext,
)
from fivefold.tables.cells.reader import (
    MAIN_VALUE_KEY,
    CellReader,
    first_matching_reader,
    guess_reader,
    readers_for_kind,
)

for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")

__all__ = [
    "BELOW_DETECTION_PATTERN",
    "MAIN_VALUE_KEY",
    "MISSING_PATTERN",
    "CellReader",
    "ColumnCells",
    "ParseContext",
    "first_matching_reader",
    "guess_reader",
    "readers_for_kind",
]
