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
_GAPS = (
    r"(?i)^(?:[-–—.?*_]*|n\.?[/ ]?a\.?|na[nt]|null|none|nil|missing|unknown|<na>|\\n|#.*[!?]|#n/a)$"
)
_FLAGS = {"true": True, "false": False}
_ANY_FLAG = _FLAGS | {"1": True, "0": False, "1.0": True, "0.0": False, "yes": True, "no": False}
_ONLY_POINT = re.compile(r"\.(?!\d{3}$)|^-?0?\.")
_SAMPLE = 200
_MOSTLY = 0.9
_FEW_VALUES = 10


@dataclass(frozen=True)
class Style:
    """How a column is read."""

    holds: Holds
    mark: str | None = None  # the decimal mark, if any cell showed it
    grouped: bool = False  # whether thousands were set apart with the other mark
    order: str | None = None  # of day and month, if any cell showed it


def _mostly(values: pl.Series, cells: pl.Series) -> bool:
    """Whether the cells that were not read are slips. Among 0, 1 and 2, "3+" is a level."""
    read, written = values.count(), cells.count()
    return read > 0 and (
        read == written or (read >= _MOSTLY * written and values.n_unique() > _FEW_VALUES)
    )


def _without(column: pl.Series, unwanted: pl.Series) -> pl.Series:
    return column.clone().scatter(unwanted.arg_true(), None) if unwanted.any() else column


def _written(cells: pl.Series) -> pl.Series:
    """Stripped, and null for each way of writing a gap."""
    cells = cells.str.strip_chars()
    return _without(cells, cells.str.contains(_GAPS))


def _flags(cells: pl.Series, words: dict[str, bool]) -> pl.Series:
    return cells.str.to_lowercase().replace_strict(words, default=None, return_dtype=pl.Boolean)


@dataclass(eq=False)
class Parser:
    """Reads the columns of one table, and keeps count of what it could not read."""

    reading: Reading
    separator: str | None
    fitting: bool
    mark: str | None = None  # the decimal mark that the table as a whole is written with
    unreadable: dict[str, int] = field(default_factory=dict)
    guessed: list[str] = field(default_factory=list)

    def survey(self, columns: dict[str, pl.Series], styles: dict[str, Style]) -> None:
        """Find the table's decimal mark, from the columns that show one that is not yet known."""
        shown = set()
        for name, column in columns.items():
            known = styles.get(name, Style("number"))
            if column.dtype != pl.String or known.holds != "number":
                continue
            sample = self._sample(column)
            if sample.cast(pl.Float64, strict=False).count() == len(sample):
                mark = "." if any(map(_ONLY_POINT.search, sample.to_list())) else None
            else:
                cells = numbers.bare(_written(sample))
                mark = numbers.proven_mark(cells)
                mark = mark if mark and _mostly(numbers.parse(cells, mark), cells) else None
            shown.add(None if mark == known.mark else mark)
        marks = shown - {None}
        self.mark = marks.pop() if len(marks) == 1 else None

    def guess(self, name: str, column: pl.Series, exact: bool = False) -> tuple[pl.Series, Style]:
        """Read a column as whatever it holds. If `exact`, one odd cell makes it strings."""
        return self.apply(name, column, Style(self.holds(column, exact)))

    def apply(self, name: str, column: pl.Series, style: Style) -> tuple[pl.Series, Style]:
        """Read a column in a style; and the style, with what the cells added to it."""
        column = self._cleared(column)
        dtype = column.dtype
        match style.holds:
            case "string":
                return spelt(column), style
            case "number" if dtype.is_numeric() or dtype == pl.Boolean:
                return self._unmarked(
                    column.cast(pl.Int64) if dtype == pl.Boolean else column
                ), style
            case "date" if dtype.is_temporal():
                return column, style
            case "boolean" if dtype == pl.Boolean:
                return column, style
        cells = spelt(column)
        if style.holds == "number" and self.mark != "," and style.mark != ",":
            values = numbers.plain(cells)
            if values.count() == cells.count():
                mark = "." if values.dtype.is_float() else style.mark
                return self._unmarked(values), replace(style, mark=mark)
        cells = _written(cells)
        if style.holds == "number":
            values, style = self._numbers(name, numbers.bare(cells), style)
        elif style.holds == "date":
            values, style = self._dates(name, cells, style)
        else:
            values = _flags(cells, _ANY_FLAG)
        self.unreadable[name] = cells.count() - values.count()
        return self._unmarked(values) if style.holds == "number" else values, style

    def notices(self) -> list[Notice]:
        unreadable = (
            "could not be read as the number, date or boolean that the column holds; each is taken "
            "as a gap. Mend the table, or fit with missing or kinds."
        )
        guessed = (
            "In {}, a number such as 1,234 or 1.234 could be read two ways, and its mark was taken "
            "as {mark}. If that is wrong, write the numbers with no mark between thousands."
        )
        mark = "decimal" if self.separator == ";" else "decimal if a point, thousands if a comma"
        return about_cells("unreadable", self.unreadable, unreadable) + about(
            "ambiguous_number", self.guessed, guessed.replace("{mark}", mark)
        )

    @staticmethod
    def _sample(column: pl.Series) -> pl.Series:
        cells = column.alias("").drop_nulls()
        return cells if len(cells) <= _SAMPLE else cells.gather_every(len(cells) // _SAMPLE)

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
        markers = numbers.parse(pl.Series(self.reading.missing), ".").drop_nulls().cast(pl.Float64)
        return _without(values, values.cast(pl.Float64).is_in(markers.to_list()))

    def holds(self, column: pl.Series, exact: bool) -> Holds:
        """A sample rules out most things, so the whole column is tried for one at most."""
        column = self._cleared(column)
        if (dtype := column.dtype) != pl.String:
            return "date" if dtype.is_temporal() else "boolean" if dtype == pl.Boolean else "number"
        form, sample = self.reading.date_format, self._sample(column)
        if form and _mostly(dates.by_format(_written(sample), form), _written(sample)):
            return "date"
        if sample.cast(pl.Float64, strict=False).count() == len(sample):
            values = numbers.plain(column)
            if values.count() == column.count() > 0:
                return "string" if numbers.are_codes(column, values) else "number"
        cells = _written(column)
        sample = self._sample(cells)
        if _flags(sample, _FLAGS).count() == len(sample):
            return "boolean" if _flags(cells, _FLAGS).count() == cells.count() > 0 else "string"
        if 2 * sample.str.contains(r"\d").sum() < len(sample):
            return "string"
        if 2 * numbers.parse(numbers.bare(sample), ".").count() > len(sample):
            values = numbers.parse(numbers.bare(cells), ".")
            fits = _mostly(values, cells) and not numbers.are_codes(cells, values)
            slips = values.count() < cells.count()
            return (
                "number" if fits and not (exact and slips and values.n_unique() < 50) else "string"
            )
        day, month = dates.both_ways(sample).values()
        return "date" if _mostly(day.zip_with(day.is_not_null(), month), sample) else "string"

    def _numbers(self, name: str, cells: pl.Series, style: Style) -> tuple[pl.Series, Style]:
        mark = numbers.proven_mark(cells) or self.mark
        if mark is None and (cell := numbers.two_way(cells)):
            if style.mark and (style.grouped or style.mark in cell):
                mark = style.mark
            else:
                mark = "," if "," in cell and self.separator == ";" else "."
                if style.mark == "," or ("," in cell and self.separator not in (",", None)):
                    self.guessed.append(name)
        values = numbers.parse(cells, mark or style.mark or ".")
        if not self.fitting:  # a model fitted on 0 and 1 may be given false and true
            words = _flags(cells, _FLAGS).cast(values.dtype)
            return values.zip_with(values.is_not_null(), words), style
        grouped = mark is not None and cells.str.contains(numbers.OTHER[mark], literal=True).any()
        return values, replace(style, mark=mark, grouped=grouped)

    def _dates(self, name: str, cells: pl.Series, style: Style) -> tuple[pl.Series, Style]:
        form = self.reading.date_format
        fix = "Write the dates as 2024-03-25"
        fix += (
            ", or pass date_format, such as '%d/%m/%Y'."
            if self.fitting
            else (", or fit with the date_format that they have.")
        )
        distinct = cells.unique(maintain_order=True).drop_nulls()
        given = (
            dates.by_format(distinct, form)
            if form
            else pl.Series([None] * len(distinct), dtype=pl.Datetime("us"))
        )
        rest = dates.in_full(_without(distinct, given.is_not_null()))
        moments, order = dates.parse(rest, style.order or dates.order_of(form), name, fix)
        moments = given.zip_with(given.is_not_null(), moments)
        if (moments.dt.truncate("1d") == moments).all():
            moments = moments.cast(pl.Date)
        values = cells.replace_strict(distinct, moments, default=None, return_dtype=moments.dtype)
        return values, replace(style, order=order)

    def insist(self, name: str, column: pl.Series, style: Style) -> tuple[pl.Series, Style]:
        """Read a column in the style that the user gave it."""
        values, style = self.apply(name, column, style)
        if self.unreadable.get(name) and values.count() == 0:
            raise InputError(
                f"No cell of {name!r} is a {style.holds}: the first is {column.drop_nulls()[0]!r}. "
                "Give it another kind"
                + (", or pass date_format." if style.holds == "date" else ".")
            )
        return values, style
