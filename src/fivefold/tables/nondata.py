"""Finds rows that are not data: extra header rows, subtotals, and totals or notes at the end.

These rows are blanked, not removed, so that every row keeps its position.
"""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from fivefold.errors import Notice
from fivefold.tables import subtotals
from fivefold.tables.cells import MISSING, UNDETECTED
from fivefold.tables.frames import simplified
from fivefold.tables.raw import RawTable
from fivefold.tables.subtotals import ROUNDING

CODES = "second_header", "total_row", "footnote"
_COLUMNS = 60  # in a wider table, this many evenly spaced columns are examined
_SAMPLE = 100  # enough to show what a column's data look like
# Survey tools write the question and its id below each name, and data loggers add two rows.
HEADER_ROWS = 3
FOOT_ROWS = 6  # a total, a mean, and a few notes
_FEWEST = 3  # among fewer rows, any row may be a sum or an odd one out by chance

_DASHES = re.compile(r"\W*[-–—]\W*")
_STARTS_AS_FIGURE = re.compile(r"(?i)\W{0,3}(?:(?:[a-z]{1,2}\$|usd|eur|gbp|chf) ?)?(?:\d|inf$)")
_FIGURE = re.compile(r"(?:[A-Z]{0,3}\W{1,3})?\d[\d.,'’\s]*(?:[eE][-+]?\d+)?\D{0,5}")
_TOTAL = re.compile(rf"(?i)\W*{subtotals.TOTAL}\b.{{0,30}}")
_MEAN = re.compile(r"(?i)\W*(?:average|avg|mean|mittelwert|durchschnitt|moyenne|promedio)s?\W*")


def set_aside(source: RawTable, missing: Collection[str], kinds: Mapping[str, str]) -> RawTable:
    """Returns the table with its non-data rows blanked, and with notices that report them.

    `missing` holds the user's missing-value codes. In a column whose kind is given as category,
    Total is a level like any other.
    """
    plain = [column for column in source.frame if _is_plain(column)]
    plain = plain[:: len(plain) // _COLUMNS + 1]
    columns = [simplified(column.alias("")) for column in plain]
    if not columns or len(columns[0]) <= _FEWEST:
        return source
    notices = []
    if top := _header_rows(columns, missing):
        which = "The row under the header is" if top == 1 else f"{top} rows under the header are"
        message = (
            f"{which} taken to describe the columns, and so left out of fitting and scoring. "
            "If that is data, write it as the other rows are written."
        )
        notices.append(Notice("second_header", message))
    places, columns = np.arange(top, len(columns[0])), [column[top:] for column in columns]
    labels = [c for c, own in zip(columns, plain, strict=True) if kinds.get(own.name) != "category"]
    if (sums := subtotals.found(labels, columns)).any():
        message = (
            f"{sums.sum():,} rows sum up others, the first being data row {places[sums][0] + 1:,}, "
            "so were left out of fitting and scoring. If they are data, give the column of their "
            "label the kind category."
        )
        notices.append(Notice("total_row", message))
        places, columns = places[~sums], [column.filter(~sums) for column in columns]
    if foot := _foot_rows(columns):
        which = "The last row sums" if foot == 1 else f"The last {foot} rows sum"
        message = (
            f"{which} up the others. Such rows are left out of fitting and scoring. If that is "
            "data, move it higher up the table."
        )
        notices.append(Notice("total_row", message))
    elif foot := _note_rows(columns):
        message = (
            "The table ends in a note, which was left out of fitting and scoring. If that is data, "
            "fill in its other cells."
        )
        notices.append(Notice("footnote", message))
    if not notices:
        return source
    rows = tuple(np.delete(np.arange(len(source.frame)), places[: len(places) - foot]).tolist())
    emptied = pl.DataFrame([empty(column, rows) for column in source.frame])
    return replace(source, frame=emptied, notices=[*source.notices, *notices], nondata=rows)


def empty(column: pl.Series, rows: Sequence[int]) -> pl.Series:
    if not rows:
        return column
    return column.gather(pl.int_range(len(column), eager=True).scatter(list(rows), None))


def _is_plain(column: pl.Series) -> bool:
    others = pl.String | pl.Categorical | pl.Enum | pl.Boolean | pl.Date
    return column.dtype.is_numeric() or isinstance(column.dtype, others)


def _text(cell: Any) -> str:
    """Returns a cell's stripped text, or "" for a missing value or a "not detected" lab result."""
    text = "" if cell is None else str(cell).strip()
    return "" if re.match(MISSING, text) or re.match(UNDETECTED, text) else text


def _texts(cells: pl.Series) -> list[str]:
    return [text for text in map(_text, cells.to_list()) if text]


def _filled(columns: list[pl.Series], row: int) -> list[str]:
    return [text for column in columns if (text := _text(column[row]))]


def _is_unique(column: pl.Series, row: int) -> bool:
    return (column == column[row]).sum() == 1


def _header_rows(columns: list[pl.Series], missing: Collection[str]) -> int:
    most = min(HEADER_ROWS, len(columns[0]) - _FEWEST)
    for count in range(most, 0, -1):
        if all(_is_wording(columns, row, count, missing) for row in range(count)):
            return count
    return 0


def _is_wording(columns: list[pl.Series], row: int, start: int, missing: Collection[str]) -> bool:
    """Whether a row is an extra header: it has words above numbers or levels, and few data-like
    cells.

    The data begin at row `start`. A row of dashes also counts, as a row of units in which no column
    has a unit.
    """
    cells = [(c, text) for c in columns if (text := _text(c[row])) and text not in missing]
    if not cells:
        marks = [str(column[row]) for column in columns if column[row] is not None]
        return len(marks) > 1 and all(map(_DASHES.fullmatch, marks))
    odd, alike = 0.0, 0
    for column, text in cells:
        if 3 * alike > len(cells):
            break
        below = _texts(column.slice(start, _SAMPLE))
        if column.dtype.is_numeric() or _is_number(text) or text in below:
            alike += 1
        elif not _STARTS_AS_FIGURE.match(text):
            oddness = _oddness(below)
            odd += oddness if oddness and not (column[start:] == column[row]).any() else 0
        elif not all(map(_is_number, below)):  # a date among dates, or 5 kg among weights
            alike += 1
        elif below and not _FIGURE.fullmatch(text):  # a scale, such as 1-5
            odd += 0.5
    return odd >= max(1, 2 * alike)


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[-+]?[\d.,]+(?:[eE][-+]?\d+)?", text))


def _oddness(below: list[str]) -> float:
    """Scores how strongly a new word above these cells suggests a non-data row.

    A word above numbers scores 1, which is enough. A word above mostly numbers, or above repeated
    levels, scores 0.5.
    """
    figures = sum(bool(_STARTS_AS_FIGURE.match(text)) for text in below)
    if figures >= max(_FEWEST, 0.9 * len(below)):
        return 1.0 if figures == len(below) else 0.5
    return 0.5 if len(below) >= 20 and min(Counter(below).values()) > 1 else 0.0


def _foot_rows(columns: list[pl.Series]) -> int:
    """Counts the rows at the end that are a total or a mean, with any summaries or notes that
    follow it."""
    count = end = len(columns[0])
    floor = max(count - FOOT_ROWS, _FEWEST)
    while end > floor and (_label(columns, end - 1) or _is_note(columns, end - 1)):
        end -= 1
    for row in range(max(end - 1, _FEWEST), count):
        if _is_summary(columns, row):
            return count - row
    return 0


def _note_rows(columns: list[pl.Series]) -> int:
    """Counts the final footnote rows, which hold only out-of-place words in the first column."""
    first, count = columns[0], len(columns[0])
    end, floor = count, max(count - FOOT_ROWS, _FEWEST + HEADER_ROWS)
    while end > floor and _text(first[end - 1]) and _is_note(columns, end - 1):
        end -= 1
    if end == count or len(columns) < 3 or not _is_unique(first, end):
        return 0
    return count - end if _oddness(_texts(first[:end].tail(_SAMPLE))) else 0


def _label(columns: list[pl.Series], row: int) -> tuple[pl.Series, str] | None:
    """Returns the column and the label if a row is the only one called a total or a mean; otherwise
    None."""
    for column in columns:
        text = _text(column[row])
        if (_TOTAL.fullmatch(text) or _MEAN.fullmatch(text)) and _is_unique(column, row):
            return column, text
    return None


def _is_note(columns: list[pl.Series], row: int) -> bool:
    cells = _filled(columns, row)
    return len(cells) <= 1 and not any(map(_STARTS_AS_FIGURE.match, cells))


def _is_summary(columns: list[pl.Series], row: int) -> bool:
    """Whether a row is a total or a mean of the rows above it.

    Matching sums are enough. A label needs more evidence, since Total is also the name of a
    company.
    """
    label, found, names = _label(columns, row), Counter[str](), 0
    if label is None and not any(_ends_in_large_sum(column[: row + 1]) for column in columns):
        return False
    for column in columns:
        if not (text := _text(column[row])) or (label and column is label[0]):
            continue
        if column.dtype.is_numeric() or _FIGURE.fullmatch(text):
            found.update(_relations(column[: row + 1], thorough=label is not None))
        elif names or not _is_unique(column, row):
            found["other"] += 1
        else:
            names += 1  # it may be a label in any language
    if label is None:
        # One match may be chance, unless the row holds nothing else.
        others = found["other"] if found["sum"] > 1 else 2 * found["other"]
        return found["sum"] >= others
    if _MEAN.fullmatch(label[1]):
        return found["mean"] > found["other"]
    above = _texts(label[0][:row].tail(_SAMPLE))
    out_of_place = not above or (_oddness(above) > 0 and len(label[1].split()) <= 2)
    return out_of_place or found["large sum"] > 0 or found["sum"] + found["large"] > found["other"]


def _ends_in_large_sum(column: pl.Series) -> bool:
    """Whether a column's last cell is the sum of the others, and larger than each of them.

    The whole column is parsed only if the last cell is larger than the cells just above it.
    """
    if not (column.dtype.is_numeric() or _FIGURE.fullmatch(_text(column[-1]))):
        return False
    near, marks = column.tail(10 * _SAMPLE), ".," if column.dtype == pl.String else "."
    sizes = (np.abs(subtotals.amounts(near, mark)) for mark in marks)
    beyond = any(not (np.isfinite(size[:-1]) & (size[:-1] >= size[-1])).any() for size in sizes)
    return beyond and "large sum" in _relations(column, thorough=False)


def _relations(column: pl.Series, thorough: bool) -> set[str]:
    """Says how a column's last cell relates to those above: "sum", "large sum", "mean", "large" or
    "other".

    Large means larger in size than every cell above.
    """
    if not thorough and len(column) > 10 * _SAMPLE:  # so long a sum stands out in any sample
        sample = subtotals.amounts(column.tail(_SAMPLE), ".")
        if (np.abs(sample[:-1]) >= abs(sample[-1]) / 2).mean() > 0.5:
            return {"other"}
    for mark in ".," if column.dtype == pl.String else ".":
        values = subtotals.amounts(column, mark)
        last, above = values[-1], values[:-1][np.isfinite(values[:-1])]
        if not len(above) or not np.isfinite(last):
            continue
        large = abs(last) > np.abs(above).max()
        with np.errstate(over="ignore", invalid="ignore"):
            total = above.sum()
        if abs(last - total) <= ROUNDING * abs(last):
            # In 1, 2, 4, 8, ... every value is nearly the sum of those before it.
            doubling = abs(last - 2 * above[-1]) <= ROUNDING * abs(last)
            if doubling or np.count_nonzero(above) < _FEWEST:
                return set()
            return {"sum", "large sum"} if large else {"sum"}
        if abs(last - total / len(above)) <= ROUNDING * max(abs(last), 1):
            return {"mean"}
        if mark == "." and column.dtype == pl.String and column.str.contains(",").any():
            continue
        return {"other", "large"} if large else {"other"}
    return {"other"}
