"""Decides whether a target's cells are parsed as numbers or kept as class labels."""

import re

import numpy as np
import polars as pl

from fivefold.errors import Notice
from fivefold.tables import levels
from fivefold.tables.cells import MAIN, MISSING, Cells, Reader, detect, sorts
from fivefold.tables.cells.boolean import YES_NO, Boolean
from fivefold.tables.cells.clock import TimeOfDay
from fivefold.tables.cells.column import FEW_VALUES
from fivefold.tables.cells.date import Date
from fivefold.tables.cells.number import Number, Quantity
from fivefold.tables.cells.strings import Strings
from fivefold.tables.names import listed
from fivefold.tables.raw import RawTable
from fivefold.tables.target import are_classes

_FEW_LABELS = 30
# If a target has few distinct numbers and a larger share of words, all its values are classes.
_STRAY = 0.02
# Missing-value codes that may well be the name of a class.
_ALSO_WORDS = re.compile(r"(?i)[-–—.*]*|none|missing|unknown")


def reader(cells: Cells, typed: bool, numbers: bool | None, words: bool) -> Reader:
    """Chooses the reader for a target column.

    Labels keep their type: a frame's "0" and "1" stay strings, and its 0 and 1 stay numbers.
    """
    if not isinstance(cells.given.dtype, pl.String | pl.Categorical | pl.Enum):
        return detect(cells, [Boolean, Date, TimeOfDay, Quantity, Number]) or Strings()
    if words:
        return Strings(errors_are_missing=True)
    trial = cells.trial()
    found = detect(trial, [Boolean, *sorts("number")])
    if found is None or MAIN not in (read := found.read(trial)):
        return _labels(cells)
    values = read[MAIN].drop_nulls()
    different, clean = values.n_unique(), not trial.context.unreadable
    if isinstance(found, Boolean | Number):
        few = different > 2 and values.dtype.is_float() if typed else different > 1
        amounts = different > _FEW_LABELS or (clean and (few or bool(numbers)))
        if not (amounts or clean) and numbers is not False:
            stray = len(trial.context.unreadable[cells.name]) <= max(1, _STRAY * len(values))
            amounts = stray and not are_classes(*np.unique(values, return_counts=True))[0]
    else:  # "36 months" and "60 months" are classes, unless a number is asked for
        amounts = different > FEW_VALUES if numbers is None else numbers
    return found if amounts else _labels(cells)


def _labels(cells: Cells) -> Strings:
    """Returns a reader for class labels, deciding which missing-value codes are really missing.

    n/a is missing if at least two classes are left without it, but NA is a class among EU and AS.
    """
    found = Strings(errors_are_missing=True).parse(cells)[MAIN].str.strip_chars().drop_nulls()
    markers = {label for label in found.unique() if re.match(MISSING, label)}
    classes = {levels.folded(label) for label in found.unique() if label not in markers}
    if not _yes_and_no(list(classes)):
        codes = (
            {"NA", "Na"} if all(len(label) <= 2 and label.isalpha() for label in classes) else ()
        )
        markers = {one for one in markers if not (_ALSO_WORDS.fullmatch(one) or one in codes)}
    missing = tuple(sorted(markers - {""})) if len(classes) > 1 else ()
    if missing:
        fix = "If it is a class, give the column the kind category."
        cells.doubt("marker_class", f"In {{}}, {listed(missing)} is taken as missing. {fix}")
    return Strings(True, missing)


def tidied(name: str, labels: pl.Series, source: RawTable) -> tuple[pl.Series, list[Notice]]:
    """Merges class labels that differ only in case or spaces.

    In a data frame, labels of one or two characters, such as a and A, stay distinct.
    """
    found = levels.counted(labels, merge=True)
    letters = all(len(label) <= 2 for spellings in found.values() for label in spellings)
    if source.name is None and letters and not _yes_and_no(list(found)):
        return labels, []
    usual = {other: level for level, (_, *others) in found.items() for other in others}
    return labels.replace(usual) if usual else labels, levels.merged_notice(name, found)


def _yes_and_no(labels: list[str]) -> bool:
    return len(labels) == 2 and {YES_NO.get(levels.folded(one)) for one in labels} == {True, False}
