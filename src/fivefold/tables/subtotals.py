"""Finds subtotal rows. A label or an empty cell marks a candidate, and matching sums confirm it."""

import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from fivefold.arrays import Array

TOTAL = (
    r"(?:(?:grand|sub|sous|column|overall|zwischen|teil)\W?)?(?:tota+l\w{0,2}|sum|summe|somme|suma|som"
    r"|gesamt\w*|insgesamt|ergebnis|razem|итого?|всего|合計|合计|小計|小计|总计|總計|합계|소계)"
)
ROUNDING = 0.005  # relative: a total may sum unrounded values, or show only three digits
_GLANCE = 5000  # a column needs a label or an empty cell within this many rows
# In this many first columns, a label may stand among numbers, or an empty cell may mark a total.
_LEADING = 3
_LONGEST = 60
# This share of the candidates must be sums. The others are taken as grand totals or typos.
_MOSTLY = 0.75


def found(labels: list[pl.Series], columns: list[pl.Series]) -> Array:
    """Returns a mask of the subtotal rows. `labels` are those of the `columns` that may mark such a
    row."""
    for marked, labelled in _marked(labels):
        if not 2 <= len(rows := np.flatnonzero(marked)) < len(marked) / 2:
            continue
        # Testing the first few empty cells rules out nearly every table, at little cost.
        ends = [len(marked)] if labelled else [rows[:8][-1] + 1, len(marked)]
        for column in columns:
            some = str(column[rows[:8]].to_list())
            marks = ".," if re.search(r"\d,\d", some) else "." * bool(re.search(r"\d", some))
            for mark in marks:
                if all(_are_sums(amounts(column[:n], mark), marked[:n], labelled) for n in ends):
                    return marked
    return np.zeros(len(columns[0]), bool)


def _marked(columns: list[pl.Series]) -> Iterator[tuple[Array, bool]]:
    """Yields masks of the rows that may be totals, each with whether a label such as Total marks
    them."""
    called, label = [], rf"(?i)\b{TOTAL}\b"
    for position, column in enumerate(columns):
        if column.dtype == pl.String:
            head = column.head(_GLANCE)
            worded = position < _LEADING or head[:20].cast(pl.Float64, strict=False).has_nulls()
            if worded and head.str.contains(label).any():
                marks = column.str.contains(label) & (column.str.len_chars() <= _LONGEST)
                called.append(marks.fill_null(False).to_numpy())
    for marked in [np.any(called, axis=0), *called] if len(called) > 1 else called:
        yield marked, True
    for column in columns[:_LEADING]:
        if column.head(_GLANCE).has_nulls():
            yield column.is_null().to_numpy(), False


def _are_sums(values: Array, marked: Array, labelled: bool) -> bool:
    """Whether the marked rows are the sums of the blocks of rows just above them, or just below
    them."""
    values = np.nan_to_num(values, posinf=0, neginf=0).clip(-1e100, 1e100)
    totals, others = values[marked], np.where(marked, 0, values)
    block = np.cumsum(marked)
    sums, sizes, filled = (
        np.bincount(block, weights, len(totals) + 1) for weights in (others, ~marked, others != 0)
    )
    for side in (slice(-1), slice(1, None)):
        right = np.abs(totals - sums[side]) <= ROUNDING * np.abs(totals)
        proofs = np.unique(totals[right & (filled[side] > 1)])
        if len(proofs) >= (2 if labelled else 3) and right[sizes[side] > 0].mean() >= _MOSTLY:
            return True
    # If the table was re-sorted, the totals still add up to the sum of the far more numerous rest.
    adds_up = abs(totals.sum() - sums.sum()) < ROUNDING / 10 * abs(totals.sum())
    return labelled and adds_up and 4 * len(totals) <= len(values)


def amounts(column: pl.Series, mark: str) -> Array:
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
