"""Reads numbers of which some are only bounds: <0.8 and ND in measurements, or 15+ in counts."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from fivefold.tables import numbers
from fivefold.tables.cells.column import (
    BELOW_DETECTION_PATTERN,
    MAX_CATEGORY_LIKE_VALUES,
    ColumnCells,
)
from fivefold.tables.cells.reader import (
    MAIN_VALUE_KEY,
    CellReader,
    first_matching_reader,
    readers_for_kind,
)
from fivefold.tables.column_names import is_named_like_code

_LESS_THAN_PATTERN = (
    r"(?i)^(?:(?:n\.?d\.? ?)?<=?|=<|[≤≦]|(?:less|fewer) than|under|below|up to|at most)\s*"
    r"|\s+or (?:less|fewer|under|below)$"
)
_MORE_THAN_PATTERN = (
    r"(?i)^(?:>=?|=>|[≥≧]|(?:more|greater) than|over|above|at least)\s*"
    r"|\s+(?:or more|(?:and|or) (?:over|above|up)|plus)$"
)
_TRAILING_PLUS_PATTERN = r"^([^+]*\d[^+\d]*?)\s?\+(\s*[^+\d]*)$"  # 15+, 10+ years, 5k+
_ANY_BOUND_PATTERN = f"{_LESS_THAN_PATTERN}|{_MORE_THAN_PATTERN}|{_TRAILING_PLUS_PATTERN}|^[＜＞]"
_NOT_DETECTED_PATTERN = r"(?i)^n\.?d\.?$"
# Measurements come near a detection limit if the largest is this many times the smallest.
_MIN_RANGE_RATIO_IF_ND_IS_BOUND = 3


@dataclass(frozen=True)
class BoundedNumberReader(CellReader):
    """Reads a bound such as <0.8 as its number, or as 0 if the cell states no number.

    A second feature is -1 for "less than", 1 for "more than", and 0 for an exact value.
    """

    amount: CellReader

    rank, kind = 30, "number"

    @classmethod
    def detect(cls, cells: ColumnCells) -> Self | None:
        if not cells.most_have_digits or (
            is_named_like_code(cells.name) and not cells.kind_is_declared
        ):
            return None
        if (
            not (cells.looks_like_amounts or cells.share_matching(_ANY_BOUND_PATTERN))
            or (cells.compute_once(_bound_directions) == 0).all()
        ):
            return None
        trial = cells.without_warnings().with_raw_cells(_strip_bound_signs(cells))
        amount = first_matching_reader(
            trial, [sort for sort in readers_for_kind("number") if sort is not cls]
        )
        if amount is None or MAIN_VALUE_KEY not in (parsed := amount.parse(trial)):
            return None
        values = parsed[MAIN_VALUE_KEY].drop_nulls().to_numpy()
        # Among 0, 1 and 2, "3+" is a level.
        levels = (
            cells.distinct.count() <= MAX_CATEGORY_LIKE_VALUES and (values == values.round()).all()
        )
        # Among exchange rates, which are never near 0, ND is "no data".
        only_nd = (
            cells.distinct.filter(cells.compute_once(_bound_directions) != 0)
            .str.contains(_NOT_DETECTED_PATTERN)
            .all()
        )
        near_zero = (
            len(values) and 0 <= _MIN_RANGE_RATIO_IF_ND_IS_BOUND * values.min() <= values.max()
        )
        return (
            None
            if (only_nd and not near_zero) or (levels and not cells.kind_is_declared)
            else cls(amount)
        )

    def parse(self, cells: ColumnCells) -> dict[str, pl.Series]:
        if cells.column.dtype == pl.String:
            values = self.amount.parse(cells.with_raw_cells(_strip_bound_signs(cells)))
            sides = cells.expand_to_rows(cells.compute_once(_bound_directions))
            undetected = cells.expand_to_rows(cells.distinct.str.contains(BELOW_DETECTION_PATTERN))
            values[MAIN_VALUE_KEY] = values[MAIN_VALUE_KEY].set(undetected.fill_null(False), 0)
        else:
            values = self.amount.parse(cells)
            sides = pl.zeros(len(cells.column), pl.Int8, eager=True)
        return values | {"bound": sides.set(values[MAIN_VALUE_KEY].is_null(), None)}

    @property
    def unit_names(self) -> tuple[str, ...]:
        return self.amount.unit_names

    def __str__(self) -> str:
        return f"{self.amount}, or a bound on it"


def _bound_directions(cells: ColumnCells) -> pl.Series:
    """Returns -1 for each distinct cell that means "less than", 1 for "more than", or else 0."""
    cell = pl.first()
    above = cell.str.contains(_MORE_THAN_PATTERN) | cell.str.contains(_TRAILING_PLUS_PATTERN)
    below = cell.str.contains(_LESS_THAN_PATTERN) | cell.str.contains(BELOW_DETECTION_PATTERN)
    side = above.cast(pl.Int8) - below.cast(pl.Int8)
    return numbers.normalise_characters(cells.distinct).to_frame().select(side).to_series()


def _strip_bound_signs(cells: ColumnCells) -> pl.Series:
    """Strips the bound's sign or words from each row. A cell with two bounds stays unreadable."""
    cell = pl.first()
    below = pl.when(cell.str.contains(_LESS_THAN_PATTERN)).then(
        cell.str.replace(_LESS_THAN_PATTERN, "")
    )
    stripped = below.otherwise(
        cell.str.replace(_MORE_THAN_PATTERN, "").str.replace(_TRAILING_PLUS_PATTERN, "$1$2")
    )
    stated = pl.when(~cell.str.contains(BELOW_DETECTION_PATTERN)).then(stripped)
    return cells.expand_to_rows(
        numbers.normalise_characters(cells.distinct).to_frame().select(stated).to_series()
    )
