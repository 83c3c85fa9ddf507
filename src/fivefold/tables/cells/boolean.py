"""Reads true and false."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from fivefold.tables.cells.column import ColumnCells
from fivefold.tables.cells.reader import MAIN_VALUE_KEY, CellReader

TRUE_FALSE = {"true": True, "false": False}
YES_NO = TRUE_FALSE | {"yes": True, "no": False, "y": True, "n": False, "t": True, "f": False}
BOOLEAN_SPELLINGS = YES_NO | {"1": True, "0": False, "1.0": True, "0.0": False}


@dataclass(frozen=True)
class BooleanReader(CellReader):
    """Reads a column of true and false. After the fit, yes/no and 1/0 are accepted too."""

    rank = 10

    @classmethod
    def detect(cls, cells: ColumnCells) -> Self | None:
        if cells.column.dtype == pl.Boolean:
            return cls()
        if len(cells.sample) == 0 or cells.sample[0].lower() not in TRUE_FALSE:
            return None
        all_flags = parse_booleans(cells.distinct, TRUE_FALSE).count() == cells.distinct.count() > 0
        return cls() if all_flags else None

    def parse(self, cells: ColumnCells) -> dict[str, pl.Series]:
        if cells.column.dtype == pl.Boolean:
            return {MAIN_VALUE_KEY: cells.column}
        return {
            MAIN_VALUE_KEY: cells.expand_to_rows(parse_booleans(cells.distinct, BOOLEAN_SPELLINGS))
        }

    def __str__(self) -> str:
        return "true or false"


def parse_booleans(strings: pl.Series, words: dict[str, bool]) -> pl.Series:
    return strings.str.to_lowercase().replace_strict(words, default=None, return_dtype=pl.Boolean)
