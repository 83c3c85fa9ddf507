"""What the cells of a column mean: learned once from the fitted table, then only applied."""

import re
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

import polars as pl

from fivefold.errors import InputError, Notice
from fivefold.tables import dates, numbers
from fivefold.tables.frames import simplified, spelt
from fivefold.tables.names import about, about_cells
from fivefold.tables.options import Reading

Holds: TypeAlias = Literal["number", "date", "boolean", "string"]

# Gaps among numbers, dates and booleans. Among other strings they are values.
_GAPS = r"(?i)^(?:[-–—.?*]*|n\.?/?a\.?|na[nt]|null|none|missing|unknown|<na>|\\n|#.*[!?]|#n/a)$"
_FLAGS = {"true": True, "false": False}
_ANY_FLAG = _FLAGS | {"1": True, "0": False, "1.0": True, "0.0": False, "yes": True, "no": False}
_ONLY_A_POINT = re.compile(r"\.(?!\d{3}$)|^-?0?\.")
_SAMPLE = 200
_FEW_VALUES = 10


@dataclass(frozen=True)
class Style:
    """How a column is read."""

    holds: Holds
    mark: str | None = None  # the decimal mark, if the table showed it
    grouped: bool = False  # whether thousands were set apart with the other mark
    percent: bool = False
    order: str | None = None  # of day and month, if any cell showed it


def _mostly(values: pl.Series, cells: pl.Series) -> bool:
    """Whether the cells that were not read are slips. Among 0, 1 and 2, "3+" is a level."""
    read, written = values.count(), cells.count()
    share = 0.7 if values.dtype.is_float() else 0.9  # whole numbers among words may be codes
    return read > 0 and (
        read == written or (read >= share * written and values.n_unique() > _FEW_VALUES)
    )


def _sample(column: pl.Series) -> pl.Series:
    cells = column.alias("")
    cells = cells.drop_nulls() if cells.has_nulls() else cells
    return cells if len(cells) < 2 * _SAMPLE else cells.gather_every(len(cells) // _SAMPLE)


def _without(column: pl.Series, unwanted: pl.Series) -> pl.Series:
    return column.set(unwanted.fill_null(False), None) if unwanted.any() else column


def _written(cells: pl.Series) -> pl.Series:
    """Stripped, and null for each way of writing a gap."""
    cells = cells.str.strip_chars()
    return _without(cells, cells.str.contains(_GAPS))


def _flags(cells: pl.Series, words: dict[str, bool]) -> pl.Series:
    return cells.str.to_lowercase().replace_strict(words, default=None, return_dtype=pl.Boolean)


def _shown_mark(column: pl.Series) -> str | None:
    """The decimal mark that a column of strings proves, if it holds numbers."""
    sample = _sample(column)
    values = numbers.plain(sample)
    if values.count() == len(sample):
        return "." if values.dtype.is_float() and any(map(_ONLY_A_POINT.search, sample)) else None
    cells = numbers.bare(_written(sample))
    mark = numbers.proven_mark(cells)
    return mark if mark and _mostly(numbers.parse(cells, mark), cells) else None


def table_mark(columns: dict[str, pl.Series], known: dict[str, Style]) -> str | None:
    """The one decimal mark that columns prove, leaving aside those `known` to have that mark."""
    marks = set()
    for name, column in columns.items():
        style = known.get(name, Style("number"))
        if column.dtype == pl.String and style.holds == "number":
            marks |= {_shown_mark(column)} - {None, style.mark}
    return marks.pop() if len(marks) == 1 else None


@dataclass(eq=False)
class Parser:
    """Reads the columns of one table, and keeps count of what it could not read."""

    reading: Reading
    separator: str | None = None
    mark: str | None = None  # the decimal mark that the table as a whole is written with
    fitting: bool = True
    respelt: bool = False  # whether the separator differs from the fitted file's
    unreadable: dict[str, pl.Series] = field(default_factory=dict, init=False)
    doubts: dict[str, list[str]] = field(default_factory=dict, init=False)  # columns by message

    def holds(self, column: pl.Series) -> Holds:
        """A sample rules out most things, so the whole column is tried for one at most."""
        column, form = self._cleared(column), self.reading.date_format
        if form and (column.dtype == pl.String or column.dtype.is_integer()):
            sample = _written(spelt(_sample(column)))
            if _mostly(dates.by_format(sample, form), sample):
                return "date"
        if (dtype := column.dtype) != pl.String:
            return "date" if dtype.is_temporal() else "boolean" if dtype == pl.Boolean else "number"
        values = numbers.plain(column)
        if values.count() == column.count() > 0:
            return "string" if numbers.are_codes(column, values) else "number"
        sample = _written(_sample(column)).drop_nulls()
        if len(sample) < _FEW_VALUES:  # nearly all gaps
            sample = _sample(_written(column))
        if _flags(sample, _FLAGS).count() == len(sample):
            cells = _written(column)
            return "boolean" if _flags(cells, _FLAGS).count() == cells.count() > 0 else "string"
        if 2 * sample.str.contains(r"\d").sum() < len(sample):
            return "string"
        if 2 * numbers.parse(numbers.bare(sample), ".").count() > len(sample):
            values = numbers.parse(numbers.bare(cells := _written(column)), ".")
            fits = _mostly(values, cells) and not numbers.are_codes(cells, values)
            return "number" if fits else "string"
        day, month = dates.both_ways(sample).values()
        return "date" if _mostly(day.zip_with(day.is_not_null(), month), sample) else "string"

    def guess(self, name: str, column: pl.Series) -> tuple[pl.Series, Style]:
        """Read a column as whatever it holds."""
        return self.apply(name, column, Style(self.holds(column)))

    def insist(self, name: str, column: pl.Series, style: Style) -> tuple[pl.Series, Style]:
        """Read a column in the style that the user gave it."""
        values, style = self.apply(name, column, style)
        if name in self.unreadable and values.count() == 0:
            raise InputError(
                f"No cell of {name!r} is a {style.holds}: the first is "
                f"{self.unreadable[name][0][:60]!r}. Give it another kind"
                + (", or pass date_format." if style.holds == "date" else ".")
            )
        return values, style

    def apply(self, name: str, column: pl.Series, style: Style) -> tuple[pl.Series, Style]:
        """Read a column in a style; and the style, with what the cells added to it."""
        column = self._cleared(column)
        dtype = column.dtype
        match style.holds:
            case "string":
                return spelt(column), style
            case "number" if dtype.is_numeric():
                return self._unmarked(column), style
            case "date" if dtype.is_temporal():
                return column, style
            case "boolean" if dtype == pl.Boolean:
                return column, style
            case "number" if dtype == pl.String and self._reads_plainly(style):
                values = numbers.plain(column)
                if values.count() == column.count():
                    mark = "." if values.dtype.is_float() else self.mark
                    return self._unmarked(values), replace(style, mark=mark)
        cells = _written(spelt(column))
        if style.holds == "number":
            values, style = self._numbers(name, cells, style)
        elif style.holds == "date":
            values, style = self._dates(name, cells, style)
        else:
            values = _flags(cells, _ANY_FLAG)
        if values.count() < cells.count():
            self.unreadable[name] = cells.filter(values.is_null()).drop_nulls()
        return self._unmarked(values) if style.holds == "number" else values, style

    def notices(self) -> list[Notice]:
        counts = {name: len(cells) for name, cells in self.unreadable.items()}
        first = next((cells[0][:60] for cells in self.unreadable.values()), None)
        message = (
            f"held something such as {first!r} in place of a number, date or boolean, taken as a "
            "gap. Mend the table, or fit with missing or kinds."
        )
        notices = about_cells("unreadable", counts, message)
        for message, names in self.doubts.items():
            notices += about("ambiguous_number", names, message)
        return notices

    def _cleared(self, column: pl.Series) -> pl.Series:
        """Simplified, without the user's markers, and without a name that Polars might expand."""
        column = simplified(column.alias(""))
        if self.reading.missing and column.dtype == pl.String:
            return _without(column, column.str.strip_chars().is_in(self.reading.missing))
        return column

    def _unmarked(self, values: pl.Series) -> pl.Series:
        """Without the user's markers, however they are spelt: -200 is also -200,0."""
        if not self.reading.missing:
            return values
        markers = numbers.parse(pl.Series(self.reading.missing), ".").cast(pl.Float64).drop_nulls()
        return _without(values, values.cast(pl.Float64).is_in(markers.to_list()))

    def _reads_plainly(self, style: Style) -> bool:
        """Whether 1.234 is sure to be just over one. Semicolons often go with decimal commas."""
        mark = self.mark or style.mark or ("," if self.separator == ";" else ".")
        return mark == "." and not style.percent

    def _doubt(self, name: str, message: str) -> None:
        self.doubts.setdefault(message, []).append(name)

    def _numbers(self, name: str, cells: pl.Series, style: Style) -> tuple[pl.Series, Style]:
        percent, cells = cells.str.ends_with("%").any(), numbers.bare(cells)
        mark = numbers.proven_mark(cells) or self.mark or self._likely_mark(name, cells, style)
        values = numbers.parse(cells, mark or ".")
        if self.fitting:
            grouped = mark is not None and cells.str.contains(f"[{numbers.OTHER[mark]}]").any()
            return values, replace(style, mark=mark, grouped=grouped, percent=percent)
        if percent != style.percent and values.count():
            self._doubt(
                name,
                "Only one of the fitted and the new table has % signs in {}. 12% is read as 12: "
                "if the other table has 0.12 for it, write both alike.",
            )
        words = _flags(cells, _FLAGS).cast(values.dtype)  # for a column that held 0 and 1
        return values.zip_with(values.is_not_null(), words), style

    def _likely_mark(self, name: str, cells: pl.Series, style: Style) -> str | None:
        """The decimal mark, where no cell of the table proves one."""
        cell = numbers.two_way(cells)
        if cell is None or (style.mark and style.mark in cell):
            return style.mark
        if style.grouped and not self.respelt:
            return style.mark
        mark = "," if "," in cell and self.separator == ";" else "."
        usual = self.separator in (",", None) or (self.separator != ";" and "." in cell)
        if style.mark == "," or not usual:
            taken = "a decimal mark" if mark in cell else "a mark between thousands"
            self._doubt(
                name,
                f"In {{}}, the {'comma' if ',' in cell else 'point'} before three digits was taken "
                f"as {taken}. If that is wrong, write the numbers without marks between thousands.",
            )
        return mark

    def _dates(self, name: str, cells: pl.Series, style: Style) -> tuple[pl.Series, Style]:
        fix = "pass date_format, such as '%d/%m/%Y'" if self.fitting else "fit with a date_format"
        fix = f"Write the dates as 2024-03-25, or {fix}."
        values, order = dates.parse(cells, self.reading.date_format, style.order, name, fix)
        return values, replace(style, order=order)
