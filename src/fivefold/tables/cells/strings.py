"""Reads cells as strings, exactly as they are written."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from fivefold.tables.cells.column import ColumnCells, null_where
from fivefold.tables.cells.reader import MAIN_VALUE_KEY, CellReader
from fivefold.tables.frames import to_strings

_SPREADSHEET_ERROR = r"^\s*#(?:N/[AVD]|[A-Z][A-Z/0_]*[!?])\s*$"


@dataclass(frozen=True)
class StringReader(CellReader):
    """The fallback reader, which keeps cells as strings: categories, free text and identifiers."""

    errors_are_missing: bool = False  # whether spreadsheet errors such as #N/A count as missing
    missing: tuple[str, ...] = ()  # labels which mean that the target is unknown

    rank = 1000

    @classmethod
    def detect(cls, cells: ColumnCells) -> Self:
        return cls()

    def parse(self, cells: ColumnCells) -> dict[str, pl.Series]:
        strings = to_strings(cells.column)
        if self.errors_are_missing:
            strings = null_where(strings, strings.str.contains(_SPREADSHEET_ERROR))
        if self.missing:
            strings = null_where(strings, strings.str.strip_chars().is_in(self.missing))
        return {MAIN_VALUE_KEY: strings}

    def __str__(self) -> str:
        return "as written"
