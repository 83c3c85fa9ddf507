"""Reads true and false."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from fivefold.tables.cells.column import Cells
from fivefold.tables.cells.reader import MAIN, Reader

TRUE_FALSE = {"true": True, "false": False}
YES_NO = TRUE_FALSE | {"yes": True, "no": False, "y": True, "n": False, "t": True, "f": False}
BOOLEAN_SPELLINGS = YES_NO | {"1": True, "0": False, "1.0": True, "0.0": False}


@dataclass(frozen=True)
class Boolean(Reader):
    """Reads a column of true and false. After the fit, yes/no and 1/0 are accepted too."""

    rank = 10

    @classmethod
    def detect(cls, cells: Cells) -> Self | None:
        if cells.column.dtype == pl.Boolean:
            return cls()
        if len(cells.sample) == 0 or cells.sample[0].lower() not in TRUE_FALSE:
            return None
        all_flags = flags(cells.distinct, TRUE_FALSE).count() == cells.distinct.count() > 0
        return cls() if all_flags else None

    def parse(self, cells: Cells) -> dict[str, pl.Series]:
        if cells.column.dtype == pl.Boolean:
            return {MAIN: cells.column}
        return {MAIN: cells.spread(flags(cells.distinct, BOOLEAN_SPELLINGS))}

    def __str__(self) -> str:
        return "true or false"


def flags(strings: pl.Series, words: dict[str, bool]) -> pl.Series:
    return strings.str.to_lowercase().replace_strict(words, default=None, return_dtype=pl.Boolean)
