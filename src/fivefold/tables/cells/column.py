"""One column on its way to being read, with the views of it that readers share."""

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
from fivefold.tables.frames import simplified, spelt
from fivefold.tables.grammar import Written
from fivefold.tables.names import about, about_cells
from fivefold.tables.options import Reading

# Missing values among numbers, dates and booleans. Among other strings they are values.
# The pattern serves Polars and `re` alike.
MISSING = r"(?i)^(?:[-–—.?*]*|n\.?/?a\.?|na[nt]|null|none|missing|unknown|<na>|\\n|#.*[!?]|#n/a)$"
# A reading below a limit that is not stated: ND, BDL, <LOD.
UNDETECTED = (
    r"(?i)^(?:n\.?d\.?|b\.?d\.?l\.?|bql|blo?[dq]|(?:no[nt][- ]?|un)detect(?:ed|able|s)?"
    r"|(?:[<≤]|below(?: the)?|less than) ?"
    r"(?:l?l\.?o\.?[dqr]\.?|[mp]?[dqr]l|l[dq]|(?:detection|quantification) limit"
    r"|detection|limit of (?:detection|quantification)))$"
)
FEW_VALUES = 10  # up to this many different values serve as well as levels
_SAMPLE = 200  # cells: enough to rule most readers out
_T = TypeVar("_T")


@dataclass(eq=False)
class Context:
    """What the columns of one table share, and what there is to say about reading them."""

    reading: Reading
    separator: str | None = None
    mark: str | None = None  # the decimal mark that the table as a whole is written with
    commas: bool = False  # whether any column has decimal commas, even if others have points
    fitting: bool = True
    respelt: bool = False  # whether the separator differs from the fitted file's
    unreadable: dict[str, pl.Series] = field(default_factory=dict, init=False)
    doubts: dict[tuple[str, str], dict[str, None]] = field(default_factory=dict, init=False)

    def notices(self) -> list[Notice]:
        counts = {name: len(cells) for name, cells in self.unreadable.items()}
        # A warning is stored with the model, so it shows only the shape of what may be private.
        first = next((cells[0][:20] for cells in self.unreadable.values()), "")
        shape = re.sub(r"[^\W\d]", "x", re.sub(r"\d", "9", first))
        message = (
            f"held something shaped like {shape!r} in place of a number, date or boolean, taken as "
            "missing. Mend the table, or fit with missing or kinds."
        )
        notices = about_cells("unreadable", counts, message)
        for (code, message), names in self.doubts.items():
            notices += about(code, names, message)
        return notices


@dataclass(eq=False)
class Cells:
    """Each view is worked out when it is first needed, so a clean column pays for few."""

    name: str
    given: pl.Series
    context: Context
    asked: bool = False  # whether the user named the kind, so that a few cells of it are enough
    _results: dict[Callable[["Cells"], Any], Any] = field(default_factory=dict, init=False)

    @cached_property
    def column(self) -> pl.Series:
        """Simplified, without the user's markers, and without a name that Polars might expand."""
        column, markers = simplified(self.given.alias("")), self.context.reading.missing
        if markers and column.dtype == pl.String:
            return without(column, column.str.strip_chars().is_in(markers))
        return column

    @property
    def plain(self) -> pl.Series | None:
        """The numbers, if all cells are strings such as a program writes for numbers."""
        return self.once(Cells._plain)  # in Python 3.11, threads queue for a cached property

    def _plain(self) -> pl.Series | None:
        if self.column.dtype != pl.String:
            return None
        column = self.column.str.replace(",", ".", literal=True) if self.commas else self.column
        if column.head(1).cast(pl.Float64, strict=False).count() < column.head(1).count():
            return None
        values = numbers.plain(column)
        return values if values.count() == column.count() else None

    @property
    def commas(self) -> bool:
        """Whether the table is known to have decimal commas, and no cell here has a point."""
        known = self.context.fitting and self.context.mark == "," and self.column.dtype == pl.String
        return known and not self.column.str.contains(".", literal=True).any()

    @cached_property
    def sample(self) -> pl.Series:
        """Some of the cells that need interpreting: none if they are typed, or plain numbers."""
        if self.column.dtype != pl.String or self.plain is not None:
            return pl.Series(dtype=pl.String)
        sample = written(spaced(self.column)).drop_nulls()
        mostly_missing = len(sample) < min(FEW_VALUES, self.column.count())
        return spaced(written(self.column)) if mostly_missing else sample

    def share(self, pattern: str) -> float:
        """How much of the sample has the pattern."""
        cells = len(self.sample)
        return int(self.sample.str.contains(pattern).sum()) / cells if cells else 0

    @cached_property
    def has_figures(self) -> bool:
        """Whether most cells have a digit. If not, no reader of numbers or dates need look."""
        return (digits := self.share(r"\d")) > 0 and digits + self.share(UNDETECTED) >= 0.5

    @cached_property
    def looks_numeric(self) -> bool:
        """Whether most of the sample may be amounts."""
        if not self.has_figures:
            return False
        stated = without(self.sample, self.sample.str.contains(UNDETECTED))
        return 2 * Written(stated).count() > stated.count()

    @cached_property
    def written(self) -> Written:
        """The forms and figures of `distinct`."""
        return Written(self.distinct)

    @cached_property
    def _spellings(self) -> tuple[pl.Series, Array]:
        strings = spelt(self.column)
        different = strings.unique(maintain_order=True)
        if len(different) == len(strings):
            return different, np.arange(len(strings))
        places = pl.int_range(len(different), dtype=pl.UInt32, eager=True)
        return different, strings.replace_strict(different, places).to_numpy()

    @cached_property
    def distinct(self) -> pl.Series:
        """The different cells as stripped strings, in order, with null for a missing value."""
        return written(self._spellings[0])

    @cached_property
    def counts(self) -> Array:
        """How many rows have each of `distinct`."""
        return np.bincount(self._spellings[1], minlength=len(self.distinct))

    def count(self, chosen: pl.Series) -> int:
        """How many rows have the chosen ones of `distinct`."""
        return int(self.counts[chosen.fill_null(False).to_numpy()].sum())

    def spread(self, values: pl.Series) -> pl.Series:
        """A value for each row, from one for each of `distinct`."""
        places = self._spellings[1]
        return values if len(values) == len(places) else values.gather(places)

    def mostly(self, values: pl.Series, excused: pl.Series | bool = False) -> bool:
        """Whether the `distinct` cells that gave no value, and are not excused, are typos."""
        read = self.count(values.is_not_null())
        undetected = self.distinct.str.contains(UNDETECTED) & (values.n_unique() > FEW_VALUES)
        cells = self.count(self.distinct.is_not_null() & ~(undetected | excused))
        return read > 0 if self.asked else unparsed_are_typos(values, read, cells)

    def once(self, work: Callable[["Cells"], _T]) -> _T:
        """The result of `work(self)`, kept so that detecting and reading share it."""
        if work not in self._results:
            self._results[work] = work(self)
        result: _T = self._results[work]
        return result

    def within(self, pieces: pl.Series) -> "Cells":
        """Pieces of these cells, for another reader to read under the same name."""
        return replace(self, given=pieces)

    def trial(self) -> "Cells":
        """The same cells, for a reading whose warnings are dropped."""
        return replace(self, context=replace(self.context))

    def doubt(self, code: str, message: str) -> None:
        """Warn. The columns are listed where `message` has {}."""
        self.context.doubts.setdefault((code, message), {})[self.name] = None


def unparsed_are_typos(values: pl.Series, read: int, cells: int) -> bool:
    """Whether the cells that were not read are typos. Among 0, 1 and 2, "3+" is a level."""
    share = 0.7 if values.dtype.is_float() else 0.9  # whole numbers among words may be codes
    return read > 0 and (
        read == cells or (read >= share * cells and values.n_unique() > FEW_VALUES)
    )


def spaced(column: pl.Series) -> pl.Series:
    """Evenly spaced cells that are not null."""
    cells = column.drop_nulls() if column.has_nulls() else column
    return cells if len(cells) < 2 * _SAMPLE else cells.gather_every(len(cells) // _SAMPLE)


def without(column: pl.Series, unwanted: pl.Series) -> pl.Series:
    return column.set(unwanted.fill_null(False), None) if unwanted.any() else column


def written(strings: pl.Series) -> pl.Series:
    """Stripped, and null for each way of writing a missing value."""
    strings = strings.str.strip_chars()
    return without(strings, strings.str.contains(MISSING))
