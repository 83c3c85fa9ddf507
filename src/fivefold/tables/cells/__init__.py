"""Parsers for a column's cells. Each reader has a module, and is registered by being in here."""

from importlib import import_module
from pkgutil import iter_modules

from fivefold.tables.cells.column import MISSING, UNDETECTED, Cells, Context
from fivefold.tables.cells.reader import MAIN, Reader, detect, guess, sorts

for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")

__all__ = [
    "MAIN",
    "MISSING",
    "UNDETECTED",
    "Cells",
    "Context",
    "Reader",
    "detect",
    "guess",
    "sorts",
]
