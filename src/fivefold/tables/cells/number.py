"""Reads amounts in the column's unit: 1,234.5, $5, 12%, 575.1 kg, €2.27M, 35h 30m, 1:30:00."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from fivefold.errors import InputError
from fivefold.tables import numbers
from fivefold.tables.amount_grammar import AmountConventions, AmountFormat, AmountStrings
from fivefold.tables.cells.amount_conventions import (
    infer_conventions,
    infer_decimal_mark,
    infer_units,
)
from fivefold.tables.cells.boolean import (
    BOOLEAN_BY_TRUE_FALSE_WORD,
    BOOLEAN_BY_YES_NO_WORD,
    parse_booleans,
)
from fivefold.tables.cells.column import (
    ColumnCells,
    evenly_spaced_sample,
    null_where,
    strip_and_null_missing,
    unparsed_are_typos,
)
from fivefold.tables.cells.reader import MAIN_VALUE_KEY, CellReader
from fivefold.tables.units import NO_UNIT, parse_unit

_CERTAIN_DECIMAL_POINT = re.compile(r"\.(?!\d{3}$)|^-?0?\.")
# Codes that contain digits, such as V45.1, C-536, 250A and 1.2.3.
_CODE_NOT_AMOUNT_PATTERN = (
    r"^(?:[A-Za-z]{1,4}[-.]?\d[\w.-]*|\d[\d.-]*[A-Za-z][\w.-]*|\d+(?:\.\d+){2,})$"
)
_MAX_CODE_LIKE_SHARE = 0.005  # fewer code-like cells are taken for typos
# Numbers with no unit are taken to be in the column's unit if within this factor of the others.
_MAX_SIZE_RATIO_TO_ASSUME_UNIT = 10


@dataclass(frozen=True)
class QuantityReader(AmountConventions, CellReader):
    """Reads amounts with units, and converts them to the column's commonest unit.

    Each unit that cannot be converted becomes a feature of its own.
    """

    mark: str | None = None  # the decimal mark, if the table showed it
    grouped: bool = False  # whether the other mark was used as a thousands separator
    units: tuple[str, ...] = ()  # one for each dimension, commonest first
    bare: bool = True  # whether a number with no unit is taken to be in the first of `units`
    fractions: float = 1  # among percentages, a number up to this with no % is ambiguous
    stray_percent: bool = False  # whether a few cells had %, which were left unread
    pooled: bool = False  # whether the main value also holds amounts in the other units

    rank, kind = 60, "number"

    @classmethod
    def detect(cls, cells: ColumnCells) -> Self | None:
        if cells.raw.dtype == pl.Duration:
            return cls(m="min", units=("s",))
        reader = cells.compute_once(_fit_amount_reader) if cells.looks_like_amounts else None
        return reader if isinstance(reader, cls) and not isinstance(reader, NumberReader) else None

    def parse(self, cells: ColumnCells) -> dict[str, pl.Series]:
        first, *others = self.units or ("",)
        if cells.column.dtype.is_numeric():
            typed = cells.raw.dtype == pl.Duration and parse_unit(first).dimension == "time"
            values = cells.column / parse_unit(first).size if typed else cells.column
            self._check_percent_unambiguous(cells, values)
            units = pl.repeat(first, len(values), eager=True) if others else None
        else:
            values, units = self._parse_amounts_and_units(cells)
        if not others or units is None:
            return {MAIN_VALUE_KEY: values}
        if cells.context.is_fitting:
            cells.warn(
                "mixed_units",
                f"Amounts in {{}} are in {' and '.join(self.units)}, which cannot be converted. "
                f"Each is a feature, and the column itself holds only those in {first}.",
            )
        main, *apart = (null_where(values, units != name) for name in self.units)
        found = {
            MAIN_VALUE_KEY: values if self.pooled else main,
            "unit": null_where(units, values.is_null()),
        }
        return found | {f"in {name}": own for name, own in zip(others, apart, strict=True)}

    @property
    def unit_names(self) -> tuple[str, ...]:
        return ("seconds",) if self.m is not None and self.units == ("s",) else self.units

    def __str__(self) -> str:
        units = f", in {' or '.join(self.unit_names)}" if self.units else ""
        if self.m is not None:
            return f"duration{units}"
        return f"number{units}" + ", with K for thousand and M for million" * self.scaled

    def _parse_amounts_and_units(self, cells: ColumnCells) -> tuple[pl.Series, pl.Series]:
        """Parses strings into each row's amount and unit. Raises if they may be misread."""
        if (
            ambiguous := cells.amount_strings.mark_and_ambiguous_numerals[1]
        ) and not infer_decimal_mark(cells, self.mark, self.grouped):
            taken = "decimal" if "." in ambiguous[0] else "between thousands"
            asking = f", or if it is {taken}, give the column the kind number"
            raise InputError(
                f"In {cells.name!r}, the point or comma in {ambiguous[0]!r} could be decimal or "
                "between thousands. Write the numbers with a decimal point and no other mark, "
                f"in a file with commas between cells{asking * cells.context.is_fitting}."
            )
        values, units = self.distinct_amounts_and_units(cells)
        bare = cells.amount_strings.mask_where_unit_is(NO_UNIT) & (values != 0)
        self._check_percent_unambiguous(cells, values.filter(bare))
        if not (self.units or self.stray_percent or cells.context.is_fitting) and _has_percent(
            cells
        ):
            raise InputError(
                f"{cells.name!r} has % signs, but had none at fit, so 12% could be 12 or 0.12. "
                "Write plain numbers, as in the table that was fitted."
            )
        unit = self.units[0] if self.units and type(self) is QuantityReader else "$"
        if cells.context.is_fitting and bare.any() and not parse_unit(unit).is_currency:
            cells.warn("mixed_units", f"Numbers in {{}} with no unit are taken to be in {unit}.")
        return cells.expand_to_rows(values), cells.expand_to_rows(units)

    def distinct_amounts_and_units(self, cells: ColumnCells) -> tuple[pl.Series, pl.Series]:
        """Returns each distinct cell's converted amount (null if unreadable) and its unit."""
        targets = {parse_unit(name).dimension: (name, parse_unit(name).size) for name in self.units}
        first = self.units[0] if self.units else ""

        def placed(form: str, amount: AmountFormat | None) -> tuple[str, Sequence[float]]:
            unit = amount.unit if amount else NO_UNIT
            if amount and unit.dimension in targets:
                name, size = targets[unit.dimension]
                return name, [factor * unit.size / size for factor in amount.numeral_factors]
            # A column with no units also accepts a currency, and 59:11 if `pair` gives its unit.
            spare = (unit.is_currency and unit.is_recognised) or (self.pair and ":" in form)
            fits = self.bare if unit == NO_UNIT else spare and not first
            return first, amount.numeral_factors if amount and fits else ()

        each = list(
            map(placed, cells.amount_strings.templates, cells.amount_strings.parse_templates(self))
        )
        names, factors = [name for name, _ in each], [own for _, own in each]
        values = cells.amount_strings.compute_amounts(
            factors, infer_decimal_mark(cells, self.mark, self.grouped) or "."
        )
        if cells.distinct.str.contains(r"(?i)^[-+]?inf(?:inity)?$").any():
            values = values.fill_null(numbers.parse_unformatted(cells.distinct))
        values = values.cast(pl.Float64) if type(self) is QuantityReader else values
        return values, pl.Series(names, dtype=pl.String).gather(
            cells.amount_strings.template_index_by_string
        )

    def _check_percent_unambiguous(self, cells: ColumnCells, bare: pl.Series) -> None:
        if self.units[:1] == ("%",) and 0 < (largest := _max_absolute(bare)) <= self.fractions:
            raise InputError(
                f"{cells.name!r} holds percentages, and {largest:g} could be {largest:g}% or "
                f"{100 * largest:g}%. Write each as text with its % sign."
            )


@dataclass(frozen=True)
class NumberReader(QuantityReader):
    """Reads numbers with no unit other than a currency or %: $5 is 5, and 12% is 12.

    Unlike amounts with physical units, such numbers may turn out to be codes or classes.
    """

    accepts_yes_no: bool = True  # whether yes and no in new rows are 1 and 0

    rank = 80
    accepts_floats = True

    @classmethod
    def detect(cls, cells: ColumnCells) -> Self | None:
        reader = cls._detect_format(cells)
        return reader and replace(reader, accepts_yes_no=_holds_only_zero_and_one(cells))

    @classmethod
    def _detect_format(cls, cells: ColumnCells) -> Self | None:
        if cells.column.dtype.is_numeric():
            return cls()
        if (values := cells.plain_numbers) is not None:
            if not cells.kind_is_declared and (
                not values.count() or numbers.are_zero_padded_codes(cells.column, values)
            ):
                return None
            if cls()._unambiguous_plain_numbers(cells) is not None:
                return cls(
                    mark="."
                    if values.dtype.is_float() and not cells.has_decimal_commas
                    else cells.context.decimal_mark
                )
        elif not (cells.kind_is_declared or cells.looks_like_amounts):
            return None
        reader = cells.compute_once(_fit_amount_reader)
        return reader if isinstance(reader, cls) else cls() if cells.kind_is_declared else None

    def parse(self, cells: ColumnCells) -> dict[str, pl.Series]:
        if (values := self._unambiguous_plain_numbers(cells)) is not None:
            self._check_percent_unambiguous(cells, values)
            return {MAIN_VALUE_KEY: values}
        values = super().parse(cells)[MAIN_VALUE_KEY]
        if self.accepts_yes_no and not (
            cells.context.is_fitting or cells.column.dtype.is_numeric()
        ):
            words = BOOLEAN_BY_TRUE_FALSE_WORD if values.count() else BOOLEAN_BY_YES_NO_WORD
            values = values.fill_null(
                cells.expand_to_rows(parse_booleans(cells.distinct, words)).cast(values.dtype)
            )
        return {MAIN_VALUE_KEY: values}

    def _unambiguous_plain_numbers(self, cells: ColumnCells) -> pl.Series | None:
        """Returns the numbers if all cells are plain and the decimal mark is certain, or None."""
        context, values = cells.context, cells.plain_numbers
        marks = {self.mark, context.decimal_mark} - {None}
        point_is_decimal = marks == {"."} or not (
            marks or context.has_decimal_commas or context.separator == ";"
        )
        whole = values is not None and values.dtype.is_integer()
        return values if point_is_decimal or whole or cells.has_decimal_commas else None


def _fit_amount_reader(cells: ColumnCells) -> QuantityReader | None:
    """Fits a reader to a column of amounts that are written as strings.

    Returns None if the cells look like codes, or if too many are unreadable to be typos.
    """
    conventions = infer_conventions(cells)
    mark = infer_decimal_mark(cells)
    forms = cells.amount_strings
    units = infer_units(cells, conventions)
    grouped = (
        mark is not None
        and forms.numerals.str.contains(f"[{numbers.OTHER_DECIMAL_MARK[mark]}]").any()
    )
    reader = QuantityReader(
        **asdict(conventions), mark=mark, grouped=grouped, units=tuple(u.name for u in units)
    )
    values = reader.distinct_amounts_and_units(cells)[0]
    bare = forms.mask_where_unit_is(NO_UNIT)
    amounts = list(filter(None, forms.parse_templates(conventions)))
    if units and units[0].name == "%":
        largest = _max_absolute(values.filter(~bare))  # bounds what a fraction could be
        reader = replace(reader, fractions=float(f"{max(min(1, largest / 10), largest / 50):.1g}"))
    elif units and not units[0].is_currency and (bare & (values != 0)).any():
        # Among 2 kg and 3 kg, 4 is in kg; but 1200 is not, nor is any number among kg and g.
        low, high = sorted(_max_absolute(values.filter(side)) for side in (bare, ~bare))
        one = len({(a.unit.dimension, a.unit.size, len(a.numeral_factors)) for a in amounts}) == 2
        if not (
            one and high <= _MAX_SIZE_RATIO_TO_ASSUME_UNIT * low and cells.share_matching(":") == 0
        ):
            few = 2 * cells.count_rows_where(bare) < cells.count_rows_where(values.is_not_null())
            reader = (
                replace(reader, bare=False) if few else QuantityReader(mark=mark, grouped=grouped)
            )
    scales = any(
        abs(one.numeral_factors[0]) != 1 for one in amounts if one.unit.dimension != "time"
    )
    sign = len(units) == 1 and (units[0].is_currency or units[0].name == "%")
    if not scales and (sign or not reader.units):
        reader = NumberReader(
            **asdict(replace(reader, scaled=False, stray_percent=_has_percent(cells)))
        )
    values = reader.distinct_amounts_and_units(cells)[0]
    if reader.m is None and not forms.has_point_or_comma:  # whole numbers are more often codes
        values = values.cast(pl.Int64, strict=False).fill_null(values.sign().cast(pl.Int64))
    if values.dtype.is_integer() and numbers.are_zero_padded_codes(
        cells.distinct, cells.expand_to_rows(values)
    ):
        return None
    codes = cells.count_rows_where(
        values.is_null() & cells.distinct.str.contains(_CODE_NOT_AMOUNT_PATTERN)
    )
    few_codes = cells.kind_is_declared or codes < max(2, _MAX_CODE_LIKE_SHARE * len(cells.column))
    return (
        reader
        if few_codes and cells.is_mostly_parsed(values, excused=bare & (not reader.bare))
        else None
    )


def _holds_only_zero_and_one(cells: ColumnCells) -> bool:
    """Whether every cell that is not missing is 0 or 1."""
    values = cells.column if cells.column.dtype.is_numeric() else cells.plain_numbers
    if values is None:
        return bool(cells.distinct.str.contains(r"^[01](?:[.,]0+)?$").all())
    first = (values.item(0) if len(values) else None) or 0
    if first < 0 or 0 < first < 1 or first > 1:  # settles most columns without a scan
        return False
    as_array = values.to_numpy()  # a missing value becomes NaN
    return bool(((as_array == 0) | (as_array == 1) | np.isnan(as_array)).all())


def _has_percent(cells: ColumnCells) -> bool:
    return cells.amount_strings.mask_where_unit_is(parse_unit("%")).any()


def _max_absolute(values: pl.Series) -> float:
    return float(np.nanmax(np.abs(values.cast(pl.Float64).to_numpy()), initial=0))


def table_decimal_mark_and_commas(
    columns: Mapping[str, pl.Series], known: Mapping[str, CellReader]
) -> tuple[str | None, bool]:
    """Returns the table's decimal mark, if its columns agree, and whether any has decimal commas.

    A column has no say in the table's mark if its reader in `known` already uses the mark that it
    shows.
    """
    marks, commas = set(), False
    for name, column in columns.items():
        reader = known.get(name, NumberReader())
        if column.dtype == pl.String and isinstance(reader, NumberReader):
            shown = _proven_decimal_mark(evenly_spaced_sample(column.alias("")))
            marks |= {shown} - {None, reader.mark}
            commas |= shown == ","
    return marks.pop() if len(marks) == 1 else None, commas


def _proven_decimal_mark(sample: pl.Series) -> str | None:
    """Returns the decimal mark that a sample of strings proves, or None if it proves none."""
    values = numbers.parse_unformatted(sample)
    if values.count() == len(sample):
        return (
            "."
            if values.dtype.is_float() and any(map(_CERTAIN_DECIMAL_POINT.search, sample))
            else None
        )
    if not sample.str.contains(r"\d[.,]\d").any():
        return None
    if sample.str.contains(r"^-?[0-9]+(?:,[0-9]+)?$").all():
        return numbers.infer_decimal_mark(sample)
    forms = AmountStrings(sample := strip_and_null_missing(sample))
    if (mark := forms.mark_and_ambiguous_numerals[0]) is None:
        return None
    amounts = forms.parse_templates(AmountConventions())
    values = forms.compute_amounts(
        [a.numeral_factors if a and a.unit.is_recognised else () for a in amounts], mark
    )
    return mark if unparsed_are_typos(values, values.count(), sample.count()) else None
