"""Infers the units, scales, signs and decimal mark of a column of amounts from all its cells."""

import re
from collections import Counter

import numpy as np

from fivefold.tables import numbers
from fivefold.tables.cells.column import FEW_VALUES, Cells
from fivefold.tables.grammar import SCALE_WORDS, SCALES, Conventions
from fivefold.tables.names import named_as_code
from fivefold.tables.units import DAY, NO_UNIT, Unit, meaning

_STRAY = 0.1  # with fewer % signs, the column does not hold percentages
_MOST_DOUBTFUL = 3  # in one column; with more, they are probably the letters of codes
_HOURS = re.compile(r"(?i)hour|hrs|hh|stunde|heure|hora")


def decimal_mark(cells: Cells, fitted: str | None = None, grouped: bool = False) -> str | None:
    """Returns the decimal mark for reading 1,234 and 1.234, or None if that is ambiguous.

    In new rows, other cells can resolve an ambiguity or raise one, but they cannot overturn a mark
    that is likely.
    """
    context, (shown, two_way) = cells.context, cells.written.marks
    theirs = shown or context.mark
    if not two_way or (context.fitting and theirs):
        return theirs or fitted
    own, separator = two_way[0][-4], context.separator
    usual = "," if separator == ";" else "." if separator in (",", None) or own == "." else None
    known = fitted if fitted in (own, ".") or grouped else None
    if fitted and context.respelt:  # another kind of file may use another mark
        likely = None if known and usual and known != usual else known or usual
    elif fitted:
        likely = known
    elif usual == ".":
        likely = None if context.commas and not theirs else usual
    else:
        likely = usual if own == usual else None
    if likely:
        return likely if theirs in (None, likely) else None
    if theirs or fitted:
        return theirs or (fitted if own == fitted and not context.commas else None)
    # A program that writes 894 without decimals would not write 1.25 as 1.250.
    whole = cells.written.figures.str.contains(r"^[1-9]\d{0,2}$").any()
    padded = context.fitting and whole and any(figure[-1] == "0" for figure in two_way)
    return "." if cells.asked else numbers.OTHER[own] if padded else None


def conventions_of(cells: Cells) -> Conventions:
    """Infers what a column's suffixes mean: K and M as multipliers, CR and DR as signs, or time."""
    forms = [form for form in cells.written.forms if "0" in form]
    if durations := _of_durations(cells):
        return durations
    ends = [found[1] if (found := re.search(r"([a-zA-Z]+)\W*$", form)) else "" for form in forms]
    words = {word.lower().removesuffix("s") or "s" for word in ends if word}
    indian, credit = bool(words & {"l", "lac", "lakh"}), 0
    if "cr" in words and ("dr" in words or ("CR" in ends and not indian)):
        credit = -1
    elif "dr" in words and cells.written.fractional:  # 4 dr is a car's doors
        credit = 1 if "" in ends else -1  # a statement marks only what is overdrawn
    # 5m may be metres or minutes, and 12B a flat. Only K, or M with no space, proves a multiplier.
    scaled = any(re.search(r"0[kKM](?![\w/])", form) for form in forms) or words > {"k"}
    scaled &= all(len(word) > 1 or word in SCALES for word in words)
    crores = "cr" in words and not credit and (indian or "" not in ends)
    return Conventions(scaled or crores or bool(words & SCALE_WORDS.keys()), credit)


def _of_durations(cells: Cells) -> Conventions | None:
    """Infers how to read 5m and 59:11 if the column holds durations, or else returns None."""
    written = cells.written
    each = zip(written.forms, written.amounts(Conventions(m="min", pair="h")), strict=True)
    spans = {form: one for form, one in each if one and one.unit.dimension == "time"}
    # 5m may be metres and 5w watts, 12D is a seat, and 20s an age.
    sure = [one for form, one in spans.items() if not re.fullmatch(r"\W*0 ?[mwA-Z]", form)]
    decades = list(spans) == ["0s"] and written.figures.str.contains(r"^\d*0$").all()
    most = 2 * written.having([form in spans for form in written.forms]).sum()
    if not sure or decades or most <= cells.distinct.count():
        return None
    sizes = {abs(factor) * one.unit.size for one in sure for factor in one.factors}
    short, long = min(sizes) < DAY, max(sizes) > DAY
    clocks = {form.strip("-+()") for form in spans}
    if clocks == {"0:0"}:  # times of day that run past midnight are padded, as 08:30 is
        late = cells.share(r"^0\d:") > 0 and not cells.distinct.str.contains(r"^[3-9]\d:").any()
        pair = "h" if late or _HOURS.search(cells.name) else "min"
    elif clocks & {"0:0:0", "0:0 min"}:  # a stopwatch leaves out the hours when there are none
        pair = "min"
    else:
        pair = "h" if min(sizes) >= 60 and max(sizes) >= 3600 else ""
    minutes = "MIN" if "0M" in spans and "0m" not in spans else "min"
    return Conventions(m="" if short == long else minutes if short else "months", pair=pair)


def unit_counts(cells: Cells, how: Conventions) -> Counter[Unit]:
    """Counts the rows that are written with each unit."""
    found, rows = Counter[Unit](), np.bincount(cells.written.which, cells.counts)
    for amount, count in zip(cells.written.amounts(how), rows, strict=True):
        if amount:
            found[amount.unit] += int(count)
    return found


def units_of(cells: Cells, how: Conventions) -> list[Unit]:
    """Returns the commonest unit of each dimension, except those that may be typos or part of
    codes."""
    found, commonest = unit_counts(cells, how), dict[str, Unit]()
    for unit, rows in found.most_common():
        stray = rows <= _STRAY * found.total() if unit.name == "%" else rows == 1 and not unit.known
        if unit != NO_UNIT and not (stray and (commonest or unit.known)):
            commonest.setdefault(unit.dimension, unit)
    if how.m is not None:
        alone = len({unit.size for unit in found if unit.dimension == "time"}) == 1
        return [meaning(commonest["time"].name.lower() if alone else "s")]
    evident = {unit.dimension for unit in found if unit.known and not _is_letter(unit)}
    doubtful = [unit for dimension, unit in commonest.items() if dimension not in evident]
    figures, fractional = cells.written.figures, cells.written.fractional
    trusted = cells.asked or figures.n_unique() > FEW_VALUES
    capitals = {unit.size for unit in found if _is_letter(unit) and unit.name.isupper()}
    if len(doubtful) == len(commonest) == 1 >= len(capitals):  # S and H are debit and credit
        spaced = cells.share(r"\d\s") == 1 and len(figures) == cells.column.count()
        trusted |= spaced or (doubtful[0].money and fractional)
    else:
        few = len(doubtful) <= _MOST_DOUBTFUL and not any(map(_is_letter, doubtful))
        trusted &= few and fractional
    coded = named_as_code(cells.name) or figures.str.contains(r"^0\d").any()
    trusted &= 2 * found[NO_UNIT] <= found.total() and (cells.asked or not coded)
    return [unit for unit in commonest.values() if trusted or unit not in doubtful]


def _is_letter(unit: Unit) -> bool:
    return len(unit.name) == 1 and unit.name.isalpha()
