"""Infers the units, scales, signs and decimal mark of a column of amounts from all its cells."""

import re
from collections import Counter

import numpy as np

from fivefold.tables import numbers
from fivefold.tables.amount_grammar import SCALE_SUFFIXES, SCALE_WORDS, AmountConventions
from fivefold.tables.cells.column import MAX_CATEGORY_LIKE_VALUES, ColumnCells
from fivefold.tables.column_names import is_named_like_code
from fivefold.tables.units import NO_UNIT, SECONDS_PER_DAY, Unit, parse_unit

_MAX_STRAY_PERCENT_SHARE = 0.1  # with fewer % signs, the column does not hold percentages
_MAX_UNKNOWN_UNITS = 3  # in one column; with more, they are probably the letters of codes
_HOURS_COLUMN_NAME_PATTERN = re.compile(r"(?i)hour|hrs|hh|stunde|heure|hora")


def infer_decimal_mark(
    cells: ColumnCells, fitted: str | None = None, grouped: bool = False
) -> str | None:
    """Returns the decimal mark for reading 1,234 and 1.234, or None if that is ambiguous.

    In new rows, other cells can resolve an ambiguity or raise one, but they cannot overturn a mark
    that is likely.
    """
    context, (shown, ambiguous) = cells.context, cells.amount_strings.mark_and_ambiguous_numerals
    proven = shown or context.decimal_mark
    if not ambiguous or (context.is_fitting and proven):
        return proven or fitted
    written_mark, separator = ambiguous[0][-4], context.separator
    usual = (
        ","
        if separator == ";"
        else "."
        if separator in (",", None) or written_mark == "."
        else None
    )
    known = fitted if fitted in (written_mark, ".") or grouped else None
    if fitted and context.separator_differs_from_fit:  # another kind of file may use another mark
        likely = None if known and usual and known != usual else known or usual
    elif fitted:
        likely = known
    elif usual == ".":
        likely = None if context.has_decimal_commas and not proven else usual
    else:
        likely = usual if written_mark == usual else None
    if likely:
        return likely if proven in (None, likely) else None
    if proven or fitted:
        return proven or (
            fitted if written_mark == fitted and not context.has_decimal_commas else None
        )
    # A program that writes 894 without decimals would not write 1.25 as 1.250.
    whole = cells.amount_strings.numerals.str.contains(r"^[1-9]\d{0,2}$").any()
    padded = context.is_fitting and whole and any(figure[-1] == "0" for figure in ambiguous)
    return (
        "."
        if cells.kind_is_declared
        else numbers.OTHER_DECIMAL_MARK[written_mark]
        if padded
        else None
    )


def infer_conventions(cells: ColumnCells) -> AmountConventions:
    """Infers what a column's suffixes mean: K and M as multipliers, CR and DR as signs, or time."""
    forms = [form for form in cells.amount_strings.templates if "0" in form]
    if durations := _duration_conventions(cells):
        return durations
    ends = [found[1] if (found := re.search(r"([a-zA-Z]+)\W*$", form)) else "" for form in forms]
    words = {word.lower().removesuffix("s") or "s" for word in ends if word}
    indian, credit = bool(words & {"l", "lac", "lakh"}), 0
    if "cr" in words and ("dr" in words or ("CR" in ends and not indian)):
        credit = -1
    elif "dr" in words and cells.amount_strings.has_point_or_comma:  # 4 dr is a car's doors
        credit = 1 if "" in ends else -1  # a statement marks only what is overdrawn
    # 5m may be metres or minutes, and 12B a flat. Only K, or M with no space, proves a multiplier.
    scaled = any(re.search(r"0[kKM](?![\w/])", form) for form in forms) or words > {"k"}
    scaled &= all(len(word) > 1 or word in SCALE_SUFFIXES for word in words)
    crores = "cr" in words and not credit and (indian or "" not in ends)
    return AmountConventions(scaled or crores or bool(words & SCALE_WORDS.keys()), credit)


def _duration_conventions(cells: ColumnCells) -> AmountConventions | None:
    """Infers how to read 5m and 59:11 if the column holds durations, or else returns None."""
    written = cells.amount_strings
    each = zip(
        written.templates,
        written.parse_templates(AmountConventions(m="min", pair="h")),
        strict=True,
    )
    spans = {form: one for form, one in each if one and one.unit.dimension == "time"}
    # 5m may be metres and 5w watts, 12D is a seat, and 20s an age.
    certain = [one for form, one in spans.items() if not re.fullmatch(r"\W*0 ?[mwA-Z]", form)]
    decades = list(spans) == ["0s"] and written.numerals.str.contains(r"^\d*0$").all()
    most = 2 * written.mask_by_template([form in spans for form in written.templates]).sum()
    if not certain or decades or most <= cells.distinct.count():
        return None
    sizes = {abs(factor) * one.unit.size for one in certain for factor in one.numeral_factors}
    short, long = min(sizes) < SECONDS_PER_DAY, max(sizes) > SECONDS_PER_DAY
    clocks = {form.strip("-+()") for form in spans}
    if clocks == {"0:0"}:  # times of day that run past midnight are padded, as 08:30 is
        late = (
            cells.share_matching(r"^0\d:") > 0
            and not cells.distinct.str.contains(r"^[3-9]\d:").any()
        )
        pair = "h" if late or _HOURS_COLUMN_NAME_PATTERN.search(cells.name) else "min"
    elif clocks & {"0:0:0", "0:0 min"}:  # a stopwatch leaves out the hours when there are none
        pair = "min"
    else:
        pair = "h" if min(sizes) >= 60 and max(sizes) >= 3600 else ""
    minutes = "MIN" if "0M" in spans and "0m" not in spans else "min"
    return AmountConventions(m="" if short == long else minutes if short else "months", pair=pair)


def unit_counts(cells: ColumnCells, conventions: AmountConventions) -> Counter[Unit]:
    """Counts the rows that are written with each unit."""
    found = Counter[Unit]()
    rows = np.bincount(cells.amount_strings.template_index_by_string, cells.distinct_counts)
    for amount, count in zip(cells.amount_strings.parse_templates(conventions), rows, strict=True):
        if amount:
            found[amount.unit] += int(count)
    return found


def infer_units(cells: ColumnCells, conventions: AmountConventions) -> list[Unit]:
    """Returns the commonest unit of each dimension, except those that may be typos or part of
    codes."""
    found, commonest = unit_counts(cells, conventions), dict[str, Unit]()
    for unit, rows in found.most_common():
        stray = (
            rows <= _MAX_STRAY_PERCENT_SHARE * found.total()
            if unit.name == "%"
            else rows == 1 and not unit.is_recognised
        )
        if unit != NO_UNIT and not (stray and (commonest or unit.is_recognised)):
            commonest.setdefault(unit.dimension, unit)
    if conventions.m is not None:
        alone = len({unit.size for unit in found if unit.dimension == "time"}) == 1
        return [parse_unit(commonest["time"].name.lower() if alone else "s")]
    evident = {
        unit.dimension for unit in found if unit.is_recognised and not _is_single_letter_unit(unit)
    }
    doubtful = [unit for dimension, unit in commonest.items() if dimension not in evident]
    figures, fractional = cells.amount_strings.numerals, cells.amount_strings.has_point_or_comma
    trusted = cells.kind_is_declared or figures.n_unique() > MAX_CATEGORY_LIKE_VALUES
    capitals = {unit.size for unit in found if _is_single_letter_unit(unit) and unit.name.isupper()}
    if len(doubtful) == len(commonest) == 1 >= len(capitals):  # S and H are debit and credit
        spaced = cells.share_matching(r"\d\s") == 1 and len(figures) == cells.column.count()
        trusted |= spaced or (doubtful[0].is_currency and fractional)
    else:
        few = len(doubtful) <= _MAX_UNKNOWN_UNITS and not any(map(_is_single_letter_unit, doubtful))
        trusted &= few and fractional
    coded = is_named_like_code(cells.name) or figures.str.contains(r"^0\d").any()
    trusted &= 2 * found[NO_UNIT] <= found.total() and (cells.kind_is_declared or not coded)
    return [unit for unit in commonest.values() if trusted or unit not in doubtful]


def _is_single_letter_unit(unit: Unit) -> bool:
    return len(unit.name) == 1 and unit.name.isalpha()
