"""Finds subtotal rows. A label or an empty cell marks a candidate, and matching sums confirm it."""

import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from fivefold.arrays import Array

TOTAL_WORD_PATTERN = (
    r"(?:(?:grand|sub|sous|column|overall|zwischen|teil)\W?)?(?:tota+l\w{0,2}|sum|summe|somme|suma|som"
    r"|gesamt\w*|insgesamt|ergebnis|razem|итого?|всего|合計|合计|小計|小计|总计|總計|합계|소계)"
)
SUM_TOLERANCE = 0.005  # relative: a total may sum unrounded values, or show only three digits
_LABEL_SEARCH_ROWS = 5000  # a column needs a label or an empty cell within this many rows
# In this many first columns, a label may stand among numbers, or an empty cell may mark a total.
_LEADING_LABEL_COLUMN_COUNT = 3
_MAX_LABEL_CHARACTERS = 60
# This share of the candidates must be sums. The others are taken as grand totals or typos.
_MIN_MATCHING_SUM_SHARE = 0.75


def subtotal_row_mask(labels: list[pl.Series], columns: list[pl.Series]) -> Array:
    """Returns a mask of the subtotal rows. `labels` are those of the `columns` that may mark such a
    row."""
    for marked, labelled in _candidate_row_masks(labels):
        if not 2 <= len(rows := np.flatnonzero(marked)) < len(marked) / 2:
            continue
        # Testing the first few empty cells rules out nearly every table, at little cost.
        ends = [len(marked)] if labelled else [rows[:8][-1] + 1, len(marked)]
        for column in columns:
            first_cells = str(column[rows[:8]].to_list())
            marks = (
                ".,"
                if re.search(r"\d,\d", first_cells)
                else "." * bool(re.search(r"\d", first_cells))
            )
            for mark in marks:
                if all(
                    _are_block_sums(parse_amounts_loosely(column[:n], mark), marked[:n], labelled)
                    for n in ends
                ):
                    return marked
    return np.zeros(len(columns[0]), bool)


def _candidate_row_masks(columns: list[pl.Series]) -> Iterator[tuple[Array, bool]]:
    """Yields masks of the rows that may be totals, each with whether a label such as Total marks
    them."""
    label_masks, label = [], rf"(?i)\b{TOTAL_WORD_PATTERN}\b"
    for position, column in enumerate(columns):
        if column.dtype == pl.String:
            head = column.head(_LABEL_SEARCH_ROWS)
            worded = (
                position < _LEADING_LABEL_COLUMN_COUNT
                or head[:20].cast(pl.Float64, strict=False).has_nulls()
            )
            if worded and head.str.contains(label).any():
                marks = column.str.contains(label) & (
                    column.str.len_chars() <= _MAX_LABEL_CHARACTERS
                )
                label_masks.append(marks.fill_null(False).to_numpy())
    for marked in (
        [np.any(label_masks, axis=0), *label_masks] if len(label_masks) > 1 else label_masks
    ):
        yield marked, True
    for column in columns[:_LEADING_LABEL_COLUMN_COUNT]:
        if column.head(_LABEL_SEARCH_ROWS).has_nulls():
            yield column.is_null().to_numpy(), False


def _are_block_sums(values: Array, marked: Array, labelled: bool) -> bool:
    """Whether the marked rows are the sums of the blocks of rows just above them, or just below
    them."""
    values = np.nan_to_num(values, posinf=0, neginf=0).clip(-1e100, 1e100)
    totals, others = values[marked], np.where(marked, 0, values)
    block = np.cumsum(marked)
    sums, sizes, filled = (
        np.bincount(block, weights, len(totals) + 1) for weights in (others, ~marked, others != 0)
    )
    for side in (slice(-1), slice(1, None)):
        right = np.abs(totals - sums[side]) <= SUM_TOLERANCE * np.abs(totals)
        matching_sums = np.unique(totals[right & (filled[side] > 1)])
        if (
            len(matching_sums) >= (2 if labelled else 3)
            and right[sizes[side] > 0].mean() >= _MIN_MATCHING_SUM_SHARE
        ):
            return True
    # If the table was re-sorted, the totals still add up to the sum of the far more numerous rest.
    adds_up = abs(totals.sum() - sums.sum()) < SUM_TOLERANCE / 10 * abs(totals.sum())
    return labelled and adds_up and 4 * len(totals) <= len(values)


def parse_amounts_loosely(column: pl.Series, mark: str) -> Array:
    """Parses a column as floats with the given decimal mark, ignoring symbols and units around the
    digits."""
    plain = column.dtype == pl.String and mark == "."
    if plain and (values := column.cast(pl.Float64, strict=False)).count() == column.count():
        return values.to_numpy()
    if not column.dtype.is_numeric():
        digits = column.cast(pl.String).str.replace(r"^[(−]", "-")
        digits = digits.str.replace_all(rf"\D+$|[^-\deE{mark}]", "").str.strip_chars_start("eE")
        column = digits.str.replace(",", ".", literal=True)
    return column.cast(pl.Float64, strict=False).to_numpy()
