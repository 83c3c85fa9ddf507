"""Decides whether a target's cells are parsed as numbers or kept as class labels."""

import re

import numpy as np
import polars as pl

from fivefold.errors import Notice
from fivefold.tables import levels
from fivefold.tables.cells import (
    MAIN_VALUE_KEY,
    MISSING_PATTERN,
    CellReader,
    ColumnCells,
    first_matching_reader,
    readers_for_kind,
)
from fivefold.tables.cells.boolean import BOOLEAN_BY_YES_NO_WORD, BooleanReader
from fivefold.tables.cells.column import MAX_CATEGORY_LIKE_VALUES
from fivefold.tables.cells.date import DateReader
from fivefold.tables.cells.number import NumberReader, QuantityReader
from fivefold.tables.cells.strings import StringReader
from fivefold.tables.cells.time_of_day import TimeOfDayReader
from fivefold.tables.column_names import quoted_list
from fivefold.tables.raw import RawTable
from fivefold.tables.target import are_class_labels_with_reason

_MAX_NUMERIC_CLASSES = 30
# If a target has few distinct numbers and a larger share of words, all its values are classes.
_MAX_UNPARSED_SHARE = 0.02
# Missing-value codes that may well be the name of a class.
_MISSING_CODE_OR_CLASS_NAME = re.compile(r"(?i)[-–—.*]*|none|missing|unknown")


def choose_target_reader(
    cells: ColumnCells, typed: bool, numeric_target: bool | None, keep_strings: bool
) -> CellReader:
    """Chooses the reader for a target column.

    Labels keep their type: a frame's "0" and "1" stay strings, and its 0 and 1 stay numbers.
    """
    if not isinstance(cells.raw.dtype, pl.String | pl.Categorical | pl.Enum):
        return (
            first_matching_reader(
                cells, [BooleanReader, DateReader, TimeOfDayReader, QuantityReader, NumberReader]
            )
            or StringReader()
        )
    if keep_strings:
        return StringReader(errors_are_missing=True)
    trial = cells.without_warnings()
    found = first_matching_reader(trial, [BooleanReader, *readers_for_kind("number")])
    if found is None or MAIN_VALUE_KEY not in (read := found.read(trial)):
        return _class_label_reader(cells)
    values = read[MAIN_VALUE_KEY].drop_nulls()
    distinct_count, clean = values.n_unique(), not trial.context.unreadable_cells
    if isinstance(found, BooleanReader | NumberReader):
        few = distinct_count > 2 and values.dtype.is_float() if typed else distinct_count > 1
        is_numeric = distinct_count > _MAX_NUMERIC_CLASSES or (
            clean and (few or bool(numeric_target))
        )
        if not (is_numeric or clean) and numeric_target is not False:
            few_unparsed = len(trial.context.unreadable_cells[cells.name]) <= max(
                1, _MAX_UNPARSED_SHARE * len(values)
            )
            is_numeric = (
                few_unparsed
                and not are_class_labels_with_reason(*np.unique(values, return_counts=True))[0]
            )
    else:  # "36 months" and "60 months" are classes, unless a number is asked for
        is_numeric = (
            distinct_count > MAX_CATEGORY_LIKE_VALUES if numeric_target is None else numeric_target
        )
    return found if is_numeric else _class_label_reader(cells)


def _class_label_reader(cells: ColumnCells) -> StringReader:
    """Returns a reader for class labels, deciding which missing-value codes are really missing.

    n/a is missing if at least two classes are left without it, but NA is a class among EU and AS.
    """
    found = (
        StringReader(errors_are_missing=True)
        .parse(cells)[MAIN_VALUE_KEY]
        .str.strip_chars()
        .drop_nulls()
    )
    missing_codes = {label for label in found.unique() if re.match(MISSING_PATTERN, label)}
    classes = {
        levels.fold_case_and_spaces(label) for label in found.unique() if label not in missing_codes
    }
    if not _are_yes_and_no(list(classes)):
        codes = (
            {"NA", "Na"} if all(len(label) <= 2 and label.isalpha() for label in classes) else ()
        )
        missing_codes = {
            one
            for one in missing_codes
            if not (_MISSING_CODE_OR_CLASS_NAME.fullmatch(one) or one in codes)
        }
    missing = tuple(sorted(missing_codes - {""})) if len(classes) > 1 else ()
    if missing:
        fix = "If it is a class, give the column the kind category."
        cells.warn("marker_class", f"In {{}}, {quoted_list(missing)} is taken as missing. {fix}")
    return StringReader(True, missing)


def merge_label_spellings(
    name: str, labels: pl.Series, source: RawTable
) -> tuple[pl.Series, list[Notice]]:
    """Merges class labels that differ only in case or spaces.

    In a data frame, labels of one or two characters, such as a and A, stay distinct.
    """
    found = levels.spellings_by_level(labels, merge=True)
    letters = all(len(label) <= 2 for spellings in found.values() for label in spellings)
    if source.name is None and letters and not _are_yes_and_no(list(found)):
        return labels, []
    replacements = {other: level for level, (_, *others) in found.items() for other in others}
    return labels.replace(replacements) if replacements else labels, levels.merged_spellings_notice(
        name, found
    )


def _are_yes_and_no(labels: list[str]) -> bool:
    return len(labels) == 2 and {
        BOOLEAN_BY_YES_NO_WORD.get(levels.fold_case_and_spaces(one)) for one in labels
    } == {True, False}
