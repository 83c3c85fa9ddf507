"""Reads true and false."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from fivefold.tables.cells.column import ColumnCells
from fivefold.tables.cells.reader import MAIN_VALUE_KEY, CellReader

BOOLEAN_BY_TRUE_FALSE_WORD = {"true": True, "false": False}
BOOLEAN_BY_YES_NO_WORD = BOOLEAN_BY_TRUE_FALSE_WORD | {
    "yes": True,
    "no": False,
    "y": True,
    "n": False,
    "t": True,
    "f": False,
}
BOOLEAN_BY_ANY_SPELLING = BOOLEAN_BY_YES_NO_WORD | {
    "1": True,
    "0": False,
    "1.0": True,
    "0.0": False,
}


@dataclass(frozen=True)
class BooleanReader(CellReader):
    """Reads a column of true and false. After the fit, yes/no and 1/0 are accepted too."""

    rank = 10

    @classmethod
    def detect(cls, cells: ColumnCells) -> Self | None:
        if cells.column.dtype == pl.Boolean:
            return cls()
        if len(cells.sample) == 0 or cells.sample[0].lower() not in BOOLEAN_BY_TRUE_FALSE_WORD:
            return None
        all_flags = (
            parse_booleans(cells.distinct, BOOLEAN_BY_TRUE_FALSE_WORD).count()
            == cells.distinct.count()
            > 0
        )
        return cls() if all_flags else None

    def parse(self, cells: ColumnCells) -> dict[str, pl.Series]:
        if cells.column.dtype == pl.Boolean:
            return {MAIN_VALUE_KEY: cells.column}
        return {
            MAIN_VALUE_KEY: cells.expand_to_rows(
                parse_booleans(cells.distinct, BOOLEAN_BY_ANY_SPELLING)
            )
        }

    def __str__(self) -> str:
        return "true or false"


def parse_booleans(strings: pl.Series, words: dict[str, bool]) -> pl.Series:
    return strings.str.to_lowercase().replace_strict(words, default=None, return_dtype=pl.Boolean)
