"""Cells that are left as they are written."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from fivefold.tables.cells.column import Cells, without
from fivefold.tables.cells.reader import MAIN, Reader
from fivefold.tables.frames import spelt

_SPREADSHEET_ERROR = r"^\s*#(?:N/[AVD]|[A-Z][A-Z/0_]*[!?])\s*$"


@dataclass(frozen=True)
class Strings(Reader):
    """What no other reader accepts: a category, free text or an identifier."""

    errors_are_missing: bool = False  # #N/A and its like, as among a target's labels
    missing: tuple[str, ...] = ()  # labels that say that the answer is not known

    rank = 1000

    @classmethod
    def detect(cls, cells: Cells) -> Self:
        return cls()

    def parse(self, cells: Cells) -> dict[str, pl.Series]:
        strings = spelt(cells.column)
        if self.errors_are_missing:
            strings = without(strings, strings.str.contains(_SPREADSHEET_ERROR))
        if self.missing:
            strings = without(strings, strings.str.strip_chars().is_in(self.missing))
        return {MAIN: strings}

    def __str__(self) -> str:
        return "as written"
