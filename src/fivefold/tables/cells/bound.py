"""Numbers of which some are only bounds: <0.8 among readings, 15+ among counts."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from fivefold.tables.cells.column import FEW_VALUES, Cells
from fivefold.tables.cells.number import says_more
from fivefold.tables.cells.reader import MAIN, Reader, detect, sorts
from fivefold.tables.names import named_as_code

_BELOW = (
    r"(?i)^(?:<=?|=<|[≤＜]|(?:less|fewer) than|under|below|up to|at most)\s*"
    r"|\s+or (?:less|fewer|under|below)$"
)
_ABOVE = (
    r"(?i)^(?:>=?|=>|[≥＞]|(?:more|greater) than|over|above|at least)\s*"
    r"|\s+(?:or more|(?:and|or) (?:over|above|up)|plus)$"
)
_AMOUNT = (
    r"^(?:[a-zA-Z ]+ |[^a-zA-Z0-9]*)[0-9][0-9.,:' ]*(?:[eE][-+]?[0-9]+)?(?:[^-0-9]+[0-9]*){0,2}$"
)
_PLUS = r"^([^+]*\d[^+\d]*?)\s?\+(\s*[^+\d]*)$"  # 15+, 10+ years, 5k+


@dataclass(frozen=True)
class Bound(Reader):
    """The bound is the value. Beside it is its side: -1 for below, 1 for above, 0 for exact."""

    amount: Reader

    rank, kind = 30, "number"

    @classmethod
    def detect(cls, cells: Cells) -> Self | None:
        if not cells.has_figures or cells.share(_AMOUNT) < 0.5 or not says_more(cells):
            return None
        if not (cells.once(_signs) != 0).any() or (named_as_code(cells.name) and not cells.asked):
            return None
        trial = cells.trial().within(_amounts(cells))
        amount = detect(trial, [sort for sort in sorts("number") if sort is not cls])
        if amount is None or (values := amount.parse(trial).get(MAIN)) is None:
            return None
        # Among 0, 1 and 2, "3+" is a level.
        levels = cells.distinct.count() <= FEW_VALUES and (values == values.round()).all()
        return None if levels and not cells.asked else cls(amount)

    def parse(self, cells: Cells) -> dict[str, pl.Series]:
        if cells.column.dtype == pl.String:
            values = self.amount.parse(cells.within(_amounts(cells)))
            sides = cells.spread(cells.once(_signs))
        else:
            values = self.amount.parse(cells)
            sides = pl.zeros(len(cells.column), pl.Int8, eager=True)
        return values | {"bound": sides.set(values[MAIN].is_null(), None)}

    def __str__(self) -> str:
        return f"{self.amount}, or a bound on it"


def _signs(cells: Cells) -> pl.Series:
    cell = pl.first()
    above = cell.str.contains(_ABOVE) | cell.str.contains(_PLUS)
    side = above.cast(pl.Int8) - cell.str.contains(_BELOW).cast(pl.Int8)
    return cells.distinct.to_frame().select(side).to_series()


def _amounts(cells: Cells) -> pl.Series:
    amounts = cells.distinct.str.replace(_BELOW, "").str.replace(_ABOVE, "")
    return cells.spread(amounts.str.replace(_PLUS, "$1$2"))
