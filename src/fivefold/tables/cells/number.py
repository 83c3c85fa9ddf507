"""Numbers, with either decimal mark, and perhaps a currency or percent sign."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import polars as pl

from fivefold.tables import numbers, units
from fivefold.tables.cells.boolean import TRUE_FALSE, YES_NO, flags
from fivefold.tables.cells.column import Cells, are_slips, spaced, written
from fivefold.tables.cells.reader import MAIN, Reader

_ONLY_A_POINT = re.compile(r"\.(?!\d{3}$)|^-?0?\.")
# V45.1, C-536, 250A, 1.2.3
_CODE = r"^(?:[A-Za-z]{1,4}[-.]?\d[\w.-]*|\d[\d.-]*[A-Za-z][\w.-]*|\d+(?:\.\d+){2,})$"
_CODES = 0.005  # of the cells: fewer are taken for slips of the finger


@dataclass(frozen=True)
class Number(Reader):
    """1,234.5 and 1.234,5; $5 and 12%, which are 5 and 12."""

    mark: str | None = None  # the decimal mark, if the table showed it
    grouped: bool = False  # whether thousands were set apart with the other mark
    percent: bool = False
    currency: str | None = None

    rank, kind = 80, "number"
    takes_floats = True

    @classmethod
    def detect(cls, cells: Cells) -> Self | None:
        if cells.asked or cells.column.dtype.is_numeric():
            return cls.fit(cells)
        if (values := cells.plain) is not None:
            fits = values.count() > 0 and not numbers.are_codes(cells.column, values)
        else:
            fits = cells.once(looks_numeric) and reads_well(cells, cells.once(_either_way))
        return cls.fit(cells) if fits else None

    @classmethod
    def fit(cls, cells: Cells) -> Self:
        """The reader for a column that is known to hold numbers."""
        if cells.column.dtype.is_numeric():
            return cls()
        if (values := cls()._plainly(cells)) is not None:
            return cls("." if values.dtype.is_float() else cells.context.mark)
        mark, bare = cls()._mark(cells), cells.once(_bare)
        grouped = mark is not None and bare.str.contains(f"[{numbers.OTHER[mark]}]").any()
        signs = cells.once(_signs) - {"%"}
        currency = signs.pop() if len(signs) == 1 else None
        return cls(mark, grouped, cells.distinct.str.ends_with("%").any(), currency)

    def parse(self, cells: Cells) -> dict[str, pl.Series]:
        if cells.column.dtype.is_numeric():
            return {MAIN: cells.column}
        if (values := self._plainly(cells)) is not None:
            return {MAIN: values}
        mark = self._mark(cells) or "."
        values = cells.once(_either_way) if mark == "." else numbers.parse(cells.once(_bare), mark)
        if not cells.context.fitting:
            if values.count():
                self._compare_signs(cells)
            words = TRUE_FALSE if values.count() else YES_NO  # for a column that held 0 and 1
            truths = flags(cells.once(_bare), words).cast(values.dtype)
            values = values.zip_with(values.is_not_null(), truths)
        return {MAIN: cells.spread(values)}

    def __str__(self) -> str:
        unit = "%" if self.percent else self.currency
        return f"number, in {unit}" if unit else "number"

    def _plainly(self, cells: Cells) -> pl.Series | None:
        """The numbers, if 1.234 is sure to be just over one. Semicolons go with decimal commas."""
        context = cells.context
        mark = context.mark or self.mark or ("," if context.separator == ";" else ".")
        sure = mark == "." and (self.mark == "." or not context.commas)
        return cells.plain if sure and not self.percent else None

    def _mark(self, cells: Cells) -> str | None:
        """The decimal mark: the one that the column or table proves, or else the likely one."""
        context = cells.context
        if mark := cells.once(_proven_mark) or context.mark:
            return mark
        cell = numbers.two_way(cells.once(_bare))
        if cell is None or (self.mark and self.mark in cell):
            return self.mark
        if self.grouped and not context.respelt:
            return self.mark
        mark = "," if "," in cell and context.separator == ";" else "."
        usual = context.separator in (",", None) or (context.separator != ";" and "." in cell)
        if self.mark == "," or context.commas or not usual:
            taken = "a decimal mark" if mark in cell else "a mark between thousands"
            cells.doubt(
                "ambiguous_number",
                f"In {{}}, the {'comma' if ',' in cell else 'point'} before three digits was taken "
                f"as {taken}. If that is wrong, write the numbers without marks between thousands.",
            )
        return mark

    def _compare_signs(self, cells: Cells) -> None:
        if cells.distinct.str.ends_with("%").any() != self.percent:
            cells.doubt(
                "ambiguous_number",
                "Only one of the fitted and the new table has % signs in {}. 12% is read as 12: "
                "if the other table has 0.12 for it, write both alike.",
            )
        if self.currency and (others := cells.once(_signs) - {self.currency, "%"}):
            cells.doubt(
                "mixed_units",
                f"Amounts in {min(others)} were taken as if in {self.currency}, as {{}} was at "
                "fit. Convert them.",
            )


def _bare(cells: Cells) -> pl.Series:
    return numbers.bare(cells.distinct)


def _either_way(cells: Cells) -> pl.Series:
    """A cell that is a number with either mark is one here too, but a point is preferred."""
    return numbers.parse(cells.once(_bare), ".")


def _proven_mark(cells: Cells) -> str | None:
    return numbers.proven_mark(cells.once(_bare), cells.count)


def _signs(cells: Cells) -> set[str]:
    """The currencies that are written, and %."""
    signs = cells.distinct.filter(cells.distinct != cells.once(_bare)).str.extract(numbers.SIGNS, 0)
    return {units.meaning(sign).name for sign in signs.drop_nulls().unique()}


def looks_numeric(cells: Cells) -> bool:
    """Whether most of the sample are numbers."""
    sample = cells.sample
    return cells.has_figures and 2 * numbers.parse(numbers.bare(sample), ".").count() > len(sample)


def says_more(cells: Cells) -> bool:
    """Whether some cells have figures that `Number` would lose, or would pool with unlike ones."""
    if not (cells.has_figures and cells.once(looks_numeric)):
        return cells.has_figures
    unread = cells.distinct.filter(cells.once(_either_way).is_null())
    return unread.str.contains(r"\d").any() or len(cells.once(_signs)) > 1


def reads_well(cells: Cells, values: pl.Series) -> bool:
    """Whether `values`, one for each distinct cell, leave out only slips, and are no codes."""
    if not cells.mostly(values):
        return False
    if values.dtype.is_integer() and numbers.are_codes(cells.distinct, cells.spread(values)):
        return False
    if values.count() == cells.distinct.count():
        return True
    codes = cells.count(values.is_null() & cells.distinct.str.contains(_CODE))
    return codes < max(2, _CODES * len(cells.column))


def table_marks(
    columns: Mapping[str, pl.Series], known: Mapping[str, Reader]
) -> tuple[str | None, bool]:
    """A context's `mark`, leaving aside columns that are `known` to have it; and its `commas`."""
    marks, commas = set(), False
    for name, column in columns.items():
        reader = known.get(name, Number())
        if column.dtype == pl.String and isinstance(reader, Number):
            shown = _shown_mark(spaced(column.alias("")))
            marks |= {shown} - {None, reader.mark}
            commas |= shown == ","
    return marks.pop() if len(marks) == 1 else None, commas


def _shown_mark(sample: pl.Series) -> str | None:
    """The decimal mark that strings prove, if they are numbers."""
    values = numbers.plain(sample)
    if values.count() == len(sample):
        return "." if values.dtype.is_float() and any(map(_ONLY_A_POINT.search, sample)) else None
    if not sample.str.contains(r"\d").any():
        return None
    bare = numbers.bare(written(sample))
    if (mark := numbers.proven_mark(bare)) is None:
        return None
    values = numbers.parse(bare, mark)
    return mark if are_slips(values, values.count(), bare.count()) else None
