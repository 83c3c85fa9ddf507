"""Reads numbers of which some are only bounds: <0.8 and ND in measurements, or 15+ in counts."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from fivefold.tables import numbers
from fivefold.tables.cells.column import FEW_VALUES, UNDETECTED, Cells
from fivefold.tables.cells.reader import MAIN, Reader, detect, sorts
from fivefold.tables.names import named_as_code

_BELOW = (
    r"(?i)^(?:(?:n\.?d\.? ?)?<=?|=<|[≤≦]|(?:less|fewer) than|under|below|up to|at most)\s*"
    r"|\s+or (?:less|fewer|under|below)$"
)
_ABOVE = (
    r"(?i)^(?:>=?|=>|[≥≧]|(?:more|greater) than|over|above|at least)\s*"
    r"|\s+(?:or more|(?:and|or) (?:over|above|up)|plus)$"
)
_PLUS = r"^([^+]*\d[^+\d]*?)\s?\+(\s*[^+\d]*)$"  # 15+, 10+ years, 5k+
_BOUNDED = f"{_BELOW}|{_ABOVE}|{_PLUS}|^[＜＞]"
_ND = r"(?i)^n\.?d\.?$"
# Measurements come near a detection limit if the largest is this many times the smallest.
_NEAR_ZERO = 3


@dataclass(frozen=True)
class Bound(Reader):
    """Reads a bound such as <0.8 as its number, or as 0 if the cell states no number.

    A second feature is -1 for "less than", 1 for "more than", and 0 for an exact value.
    """

    amount: Reader

    rank, kind = 30, "number"

    @classmethod
    def detect(cls, cells: Cells) -> Self | None:
        if not cells.has_figures or (named_as_code(cells.name) and not cells.asked):
            return None
        if not (cells.looks_numeric or cells.share(_BOUNDED)) or (cells.once(_sides) == 0).all():
            return None
        trial = cells.trial().within(_amounts(cells))
        amount = detect(trial, [sort for sort in sorts("number") if sort is not cls])
        if amount is None or MAIN not in (parsed := amount.parse(trial)):
            return None
        values = parsed[MAIN].drop_nulls().to_numpy()
        # Among 0, 1 and 2, "3+" is a level.
        levels = cells.distinct.count() <= FEW_VALUES and (values == values.round()).all()
        # Among exchange rates, which are never near 0, ND is "no data".
        only_nd = cells.distinct.filter(cells.once(_sides) != 0).str.contains(_ND).all()
        near_zero = len(values) and 0 <= _NEAR_ZERO * values.min() <= values.max()
        return None if (only_nd and not near_zero) or (levels and not cells.asked) else cls(amount)

    def parse(self, cells: Cells) -> dict[str, pl.Series]:
        if cells.column.dtype == pl.String:
            values = self.amount.parse(cells.within(_amounts(cells)))
            sides = cells.spread(cells.once(_sides))
            undetected = cells.spread(cells.distinct.str.contains(UNDETECTED))
            values[MAIN] = values[MAIN].set(undetected.fill_null(False), 0)
        else:
            values = self.amount.parse(cells)
            sides = pl.zeros(len(cells.column), pl.Int8, eager=True)
        return values | {"bound": sides.set(values[MAIN].is_null(), None)}

    @property
    def unit_names(self) -> tuple[str, ...]:
        return self.amount.unit_names

    def __str__(self) -> str:
        return f"{self.amount}, or a bound on it"


def _sides(cells: Cells) -> pl.Series:
    """Returns -1 for each distinct cell that means "less than", 1 for "more than", or else 0."""
    cell = pl.first()
    above = cell.str.contains(_ABOVE) | cell.str.contains(_PLUS)
    below = cell.str.contains(_BELOW) | cell.str.contains(UNDETECTED)
    side = above.cast(pl.Int8) - below.cast(pl.Int8)
    return numbers.normalised(cells.distinct).to_frame().select(side).to_series()


def _amounts(cells: Cells) -> pl.Series:
    """Strips the bound's sign or words from each row. A cell with two bounds stays unreadable."""
    cell = pl.first()
    below = pl.when(cell.str.contains(_BELOW)).then(cell.str.replace(_BELOW, ""))
    stripped = below.otherwise(cell.str.replace(_ABOVE, "").str.replace(_PLUS, "$1$2"))
    stated = pl.when(~cell.str.contains(UNDETECTED)).then(stripped)
    return cells.spread(numbers.normalised(cells.distinct).to_frame().select(stated).to_series())
