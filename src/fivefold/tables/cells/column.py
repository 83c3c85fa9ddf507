"""A column that is being parsed, with the cached views of its cells that all readers share."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.errors import Notice
from fivefold.tables import numbers
from fivefold.tables.amount_grammar import AmountStrings
from fivefold.tables.column_names import affected_cells_notice, column_notice
from fivefold.tables.frames import to_simple_dtype, to_strings
from fivefold.tables.options import ReadSettings

# Spellings of a missing value among numbers, dates and booleans. Among other strings they are
# ordinary values. The pattern is valid for both Polars and `re`.
MISSING_PATTERN = (
    r"(?i)^(?:[-–—.?*]*|n\.?/?a\.?|na[nt]|null|none|missing|unknown|<na>|\\n|#.*[!?]|#n/a)$"
)
# A measurement below a detection limit that is not stated: ND, BDL, <LOD.
BELOW_DETECTION_PATTERN = (
    r"(?i)^(?:n\.?d\.?|b\.?d\.?l\.?|bql|blo?[dq]|(?:no[nt][- ]?|un)detect(?:ed|able|s)?"
    r"|(?:[<≤]|below(?: the)?|less than) ?"
    r"(?:l?l\.?o\.?[dqr]\.?|[mp]?[dqr]l|l[dq]|(?:detection|quantification) limit"
    r"|detection|limit of (?:detection|quantification)))$"
)
MAX_CATEGORY_LIKE_VALUES = 10  # a column with so few distinct values works as well as a category
_SAMPLE_CELLS = 200  # enough to rule most readers out
_T = TypeVar("_T")


@dataclass(eq=False)
class ParseContext:
    """The settings that all columns of a table are parsed with, and the warnings that arise."""

    read_settings: ReadSettings
    separator: str | None = None
    decimal_mark: str | None = None  # the decimal mark of the table as a whole
    has_decimal_commas: bool = False  # in any column, even if others have points
    is_fitting: bool = True
    separator_differs_from_fit: bool = False  # from that of the file that was fitted on
    unreadable_cells: dict[str, pl.Series] = field(default_factory=dict, init=False)
    columns_by_warning: dict[tuple[str, str], dict[str, None]] = field(
        default_factory=dict, init=False
    )

    def notices(self) -> list[Notice]:
        counts = {name: len(cells) for name, cells in self.unreadable_cells.items()}
        # A warning is stored with the model, so it shows only the shape of what may be private.
        first = next((cells[0][:20] for cells in self.unreadable_cells.values()), "")
        shape = re.sub(r"[^\W\d]", "x", re.sub(r"\d", "9", first))
        message = (
            f"held something shaped like {shape!r} in place of a number, date or boolean, taken as "
            "missing. Correct the table, or fit with the missing or kinds option."
        )
        notices = affected_cells_notice("unreadable", counts, message)
        for (code, message), names in self.columns_by_warning.items():
            notices += column_notice(code, names, message)
        return notices


@dataclass(eq=False)
class ColumnCells:
    """One column's raw cells. Each view of them is computed lazily, so a clean column is cheap."""

    name: str
    raw: pl.Series
    context: ParseContext
    kind_is_declared: bool = False  # if the user declared the kind, a few readable cells suffice
    _cache: dict[Callable[["ColumnCells"], Any], Any] = field(default_factory=dict, init=False)

    @cached_property
    def column(self) -> pl.Series:
        """The cells in a simple dtype, with the user's missing-value codes set to null.

        The name is removed, because Polars might expand it as a pattern.
        """
        column, markers = to_simple_dtype(self.raw.alias("")), self.context.read_settings.missing
        if markers and column.dtype == pl.String:
            return null_where(column, column.str.strip_chars().is_in(markers))
        return column

    @property
    def plain_numbers(self) -> pl.Series | None:
        """The parsed numbers if every cell is a plain numeric string such as -1.5, or else None."""
        # Not a cached_property: in Python 3.11 its lock would make threads wait for each other.
        return self.compute_once(ColumnCells._parse_plain_numbers)

    def _parse_plain_numbers(self) -> pl.Series | None:
        if self.column.dtype != pl.String:
            return None
        column = (
            self.column.str.replace(",", ".", literal=True)
            if self.has_decimal_commas
            else self.column
        )
        if column.head(1).cast(pl.Float64, strict=False).count() < column.head(1).count():
            return None
        values = numbers.parse_unformatted(column)
        return values if values.count() == column.count() else None

    @property
    def has_decimal_commas(self) -> bool:
        """Whether the table is known to have decimal commas, and no cell of this column has a
        point."""
        known = (
            self.context.is_fitting
            and self.context.decimal_mark == ","
            and self.column.dtype == pl.String
        )
        return known and not self.column.str.contains(".", literal=True).any()

    @cached_property
    def sample(self) -> pl.Series:
        """A sample of the strings to interpret; empty if the column is typed or plain numbers."""
        if self.column.dtype != pl.String or self.plain_numbers is not None:
            return pl.Series(dtype=pl.String)
        sample = strip_and_null_missing(evenly_spaced_sample(self.column)).drop_nulls()
        mostly_missing = len(sample) < min(MAX_CATEGORY_LIKE_VALUES, self.column.count())
        return (
            evenly_spaced_sample(strip_and_null_missing(self.column)) if mostly_missing else sample
        )

    def share_matching(self, pattern: str) -> float:
        """Returns the fraction of the sampled cells that match the regular expression."""
        cells = len(self.sample)
        return int(self.sample.str.contains(pattern).sum()) / cells if cells else 0

    @cached_property
    def most_have_digits(self) -> bool:
        """Whether most cells contain a digit. If not, number and date readers skip the column."""
        return (digits := self.share_matching(r"\d")) > 0 and digits + self.share_matching(
            BELOW_DETECTION_PATTERN
        ) >= 0.5

    @cached_property
    def looks_like_amounts(self) -> bool:
        """Whether most of the sampled cells could be amounts, such as $5 or 12 kg."""
        if not self.most_have_digits:
            return False
        stated = null_where(self.sample, self.sample.str.contains(BELOW_DETECTION_PATTERN))
        return 2 * AmountStrings(stated).count_possible_amounts() > stated.count()

    @cached_property
    def amount_strings(self) -> AmountStrings:
        """Each distinct cell, split into its digits and the pattern of text around them."""
        return AmountStrings(self.distinct)

    @cached_property
    def _distinct_and_inverse(self) -> tuple[pl.Series, Array]:
        strings = to_strings(self.column)
        different = strings.unique(maintain_order=True)
        if len(different) == len(strings):
            return different, np.arange(len(strings))
        places = pl.int_range(len(different), dtype=pl.UInt32, eager=True)
        return different, strings.replace_strict(different, places).to_numpy()

    @cached_property
    def distinct(self) -> pl.Series:
        """The distinct cells as stripped strings, in order of appearance, with null if missing."""
        return strip_and_null_missing(self._distinct_and_inverse[0])

    @cached_property
    def distinct_counts(self) -> Array:
        """The number of rows that hold each of the `distinct` cells."""
        return np.bincount(self._distinct_and_inverse[1], minlength=len(self.distinct))

    def count_rows_where(self, mask: pl.Series) -> int:
        """Counts the rows whose cell is selected by `mask`, a mask over the `distinct` cells."""
        return int(self.distinct_counts[mask.fill_null(False).to_numpy()].sum())

    def expand_to_rows(self, values: pl.Series) -> pl.Series:
        """Expands one value for each of the `distinct` cells into one value for each row."""
        places = self._distinct_and_inverse[1]
        return values if len(values) == len(places) else values.gather(places)

    def is_mostly_parsed(self, values: pl.Series, excused: pl.Series | bool = False) -> bool:
        """Whether enough cells were parsed for the others to be taken as typos.

        `values` has an entry for each of the `distinct` cells. `excused` marks cells not to count.
        """
        read = self.count_rows_where(values.is_not_null())
        undetected = self.distinct.str.contains(BELOW_DETECTION_PATTERN) & (
            values.n_unique() > MAX_CATEGORY_LIKE_VALUES
        )
        cells = self.count_rows_where(self.distinct.is_not_null() & ~(undetected | excused))
        return read > 0 if self.kind_is_declared else unparsed_are_typos(values, read, cells)

    def compute_once(self, work: Callable[["ColumnCells"], _T]) -> _T:
        """Returns `work(self)`, cached so that `detect` and `parse` compute it only once."""
        if work not in self._cache:
            self._cache[work] = work(self)
        result: _T = self._cache[work]
        return result

    def with_raw_cells(self, pieces: pl.Series) -> "ColumnCells":
        """Returns a column of pieces of these cells, with the same name, for another reader."""
        return replace(self, raw=pieces)

    def without_warnings(self) -> "ColumnCells":
        """Returns a copy of the column whose parsing warnings are discarded."""
        return replace(self, context=replace(self.context))

    def warn(self, code: str, message: str) -> None:
        """Records a warning about this column. Column names replace the {} in `message`."""
        self.context.columns_by_warning.setdefault((code, message), {})[self.name] = None


def unparsed_are_typos(values: pl.Series, read: int, cells: int) -> bool:
    """Whether the unparsed cells are few enough to be typos, given `read` parsed of `cells` in all.

    A column with few distinct values allows none: among 0, 1 and 2, "3+" is a level.
    """
    share = 0.7 if values.dtype.is_float() else 0.9  # whole numbers among words may be codes
    return read > 0 and (
        read == cells or (read >= share * cells and values.n_unique() > MAX_CATEGORY_LIKE_VALUES)
    )


def evenly_spaced_sample(column: pl.Series) -> pl.Series:
    """Returns an evenly spaced sample of the cells that are not null."""
    cells = column.drop_nulls() if column.has_nulls() else column
    return (
        cells if len(cells) < 2 * _SAMPLE_CELLS else cells.gather_every(len(cells) // _SAMPLE_CELLS)
    )


def null_where(column: pl.Series, unwanted: pl.Series) -> pl.Series:
    return column.set(unwanted.fill_null(False), None) if unwanted.any() else column


def strip_and_null_missing(strings: pl.Series) -> pl.Series:
    """Strips whitespace from the strings, and turns each spelling of a missing value into null."""
    strings = strings.str.strip_chars()
    return null_where(strings, strings.str.contains(MISSING_PATTERN))
