"""What the cells of a column mean. Each module holds one reader, which is found by being here."""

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
