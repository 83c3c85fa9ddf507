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
from fivefold.tables.cells import BELOW_DETECTION_PATTERN, MISSING_PATTERN
from fivefold.tables.frames import to_simple_dtype
from fivefold.tables.raw import RawTable
from fivefold.tables.subtotals import SUM_TOLERANCE

NOTICE_CODES = "second_header", "total_row", "footnote"
_MAX_COLUMNS_EXAMINED = 60  # in a wider table, this many evenly spaced columns are examined
_SAMPLE_ROWS = 100  # enough to show what a column's data look like
# Survey tools write the question and its id below each name, and data loggers add two rows.
MAX_EXTRA_HEADER_ROWS = 3
MAX_FOOTER_ROWS = 6  # a total, a mean, and a few notes
_MIN_DATA_ROWS = 3  # among fewer rows, any row may be a sum or an odd one out by chance

_UNITS_ROW_DASH_PATTERN = re.compile(r"\W*[-–—]\W*")
_NUMERIC_START_PATTERN = re.compile(
    r"(?i)\W{0,3}(?:(?:[a-z]{1,2}\$|usd|eur|gbp|chf) ?)?(?:\d|inf$)"
)
_AMOUNT_PATTERN = re.compile(r"(?:[A-Z]{0,3}\W{1,3})?\d[\d.,'’\s]*(?:[eE][-+]?\d+)?\D{0,5}")
_TOTAL_LABEL_PATTERN = re.compile(rf"(?i)\W*{subtotals.TOTAL_WORD_PATTERN}\b.{{0,30}}")
_MEAN_LABEL_PATTERN = re.compile(
    r"(?i)\W*(?:average|avg|mean|mittelwert|durchschnitt|moyenne|promedio)s?\W*"
)


def blank_non_data_rows(
    source: RawTable, missing: Collection[str], kinds: Mapping[str, str]
) -> RawTable:
    """Returns the table with its non-data rows blanked, and with notices that report them.

    `missing` holds the user's missing-value codes. In a column whose kind is given as category,
    Total is a level like any other.
    """
    plain = [column for column in source.frame if _has_checkable_dtype(column)]
    plain = plain[:: len(plain) // _MAX_COLUMNS_EXAMINED + 1]
    columns = [to_simple_dtype(column.alias("")) for column in plain]
    if not columns or len(columns[0]) <= _MIN_DATA_ROWS:
        return source
    notices = []
    if top := _count_extra_header_rows(columns, missing):
        which = "The row under the header is" if top == 1 else f"{top} rows under the header are"
        message = (
            f"{which} taken to describe the columns, and so left out of fitting and scoring. "
            "If that is data, write it as the other rows are written."
        )
        notices.append(Notice("second_header", message))
    places, columns = np.arange(top, len(columns[0])), [column[top:] for column in columns]
    labels = [
        c
        for c, original in zip(columns, plain, strict=True)
        if kinds.get(original.name) != "category"
    ]
    if (sums := subtotals.subtotal_row_mask(labels, columns)).any():
        message = (
            f"{sums.sum():,} rows sum up others, the first being data row {places[sums][0] + 1:,}, "
            "so were left out of fitting and scoring. If they are data, give the column of their "
            "label the kind category."
        )
        notices.append(Notice("total_row", message))
        places, columns = places[~sums], [column.filter(~sums) for column in columns]
    if footer_rows := _count_summary_rows(columns):
        which = "The last row sums" if footer_rows == 1 else f"The last {footer_rows} rows sum"
        message = (
            f"{which} up the others. Such rows are left out of fitting and scoring. If that is "
            "data, move it higher up the table."
        )
        notices.append(Notice("total_row", message))
    elif footer_rows := _count_footnote_rows(columns):
        message = (
            "The table ends in a note, which was left out of fitting and scoring. If that is data, "
            "fill in its other cells."
        )
        notices.append(Notice("footnote", message))
    if not notices:
        return source
    rows = tuple(
        np.delete(np.arange(len(source.frame)), places[: len(places) - footer_rows]).tolist()
    )
    emptied = pl.DataFrame([set_rows_to_null(column, rows) for column in source.frame])
    return replace(
        source, frame=emptied, notices=[*source.notices, *notices], non_data_row_positions=rows
    )


def set_rows_to_null(column: pl.Series, rows: Sequence[int]) -> pl.Series:
    if not rows:
        return column
    return column.gather(pl.int_range(len(column), eager=True).scatter(list(rows), None))


def _has_checkable_dtype(column: pl.Series) -> bool:
    others = pl.String | pl.Categorical | pl.Enum | pl.Boolean | pl.Date
    return column.dtype.is_numeric() or isinstance(column.dtype, others)


def _cell_text(cell: Any) -> str:
    """Returns a cell's stripped text, or "" for a missing value or a "not detected" lab result."""
    text = "" if cell is None else str(cell).strip()
    return (
        "" if re.match(MISSING_PATTERN, text) or re.match(BELOW_DETECTION_PATTERN, text) else text
    )


def _non_empty_texts(cells: pl.Series) -> list[str]:
    return [text for text in map(_cell_text, cells.to_list()) if text]


def _non_empty_cells_in_row(columns: list[pl.Series], row: int) -> list[str]:
    return [text for column in columns if (text := _cell_text(column[row]))]


def _is_unique_in_column(column: pl.Series, row: int) -> bool:
    return (column == column[row]).sum() == 1


def _count_extra_header_rows(columns: list[pl.Series], missing: Collection[str]) -> int:
    most = min(MAX_EXTRA_HEADER_ROWS, len(columns[0]) - _MIN_DATA_ROWS)
    for count in range(most, 0, -1):
        if all(_is_extra_header_row(columns, row, count, missing) for row in range(count)):
            return count
    return 0


def _is_extra_header_row(
    columns: list[pl.Series], row: int, start: int, missing: Collection[str]
) -> bool:
    """Whether a row is an extra header: it has words above numbers or levels, and few data-like
    cells.

    The data begin at row `start`. A row of dashes also counts, as a row of units in which no column
    has a unit.
    """
    cells = [(c, text) for c in columns if (text := _cell_text(c[row])) and text not in missing]
    if not cells:
        marks = [str(column[row]) for column in columns if column[row] is not None]
        return len(marks) > 1 and all(map(_UNITS_ROW_DASH_PATTERN.fullmatch, marks))
    header_score, data_like = 0.0, 0
    for column, text in cells:
        if 3 * data_like > len(cells):
            break
        below = _non_empty_texts(column.slice(start, _SAMPLE_ROWS))
        if column.dtype.is_numeric() or _is_number(text) or text in below:
            data_like += 1
        elif not _NUMERIC_START_PATTERN.match(text):
            score = _word_out_of_place_score(below)
            header_score += score if score and not (column[start:] == column[row]).any() else 0
        elif not all(map(_is_number, below)):  # a date among dates, or 5 kg among weights
            data_like += 1
        elif below and not _AMOUNT_PATTERN.fullmatch(text):  # a scale, such as 1-5
            header_score += 0.5
    return header_score >= max(1, 2 * data_like)


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[-+]?[\d.,]+(?:[eE][-+]?\d+)?", text))


def _word_out_of_place_score(below: list[str]) -> float:
    """Scores how strongly a new word above these cells suggests a non-data row.

    A word above numbers scores 1, which is enough. A word above mostly numbers, or above repeated
    levels, scores 0.5.
    """
    numeric = sum(bool(_NUMERIC_START_PATTERN.match(text)) for text in below)
    if numeric >= max(_MIN_DATA_ROWS, 0.9 * len(below)):
        return 1.0 if numeric == len(below) else 0.5
    return 0.5 if len(below) >= 20 and min(Counter(below).values()) > 1 else 0.0


def _count_summary_rows(columns: list[pl.Series]) -> int:
    """Counts the rows at the end that are a total or a mean, with any summaries or notes that
    follow it."""
    count = end = len(columns[0])
    floor = max(count - MAX_FOOTER_ROWS, _MIN_DATA_ROWS)
    while end > floor and (
        _find_summary_column_and_label(columns, end - 1) or _is_note_row(columns, end - 1)
    ):
        end -= 1
    for row in range(max(end - 1, _MIN_DATA_ROWS), count):
        if _is_summary_row(columns, row):
            return count - row
    return 0


def _count_footnote_rows(columns: list[pl.Series]) -> int:
    """Counts the final footnote rows, which hold only out-of-place words in the first column."""
    first, count = columns[0], len(columns[0])
    end, floor = count, max(count - MAX_FOOTER_ROWS, _MIN_DATA_ROWS + MAX_EXTRA_HEADER_ROWS)
    while end > floor and _cell_text(first[end - 1]) and _is_note_row(columns, end - 1):
        end -= 1
    if end == count or len(columns) < 3 or not _is_unique_in_column(first, end):
        return 0
    return (
        count - end
        if _word_out_of_place_score(_non_empty_texts(first[:end].tail(_SAMPLE_ROWS)))
        else 0
    )


def _find_summary_column_and_label(
    columns: list[pl.Series], row: int
) -> tuple[pl.Series, str] | None:
    """Returns the column and the label if a row is the only one called a total or a mean; otherwise
    None."""
    for column in columns:
        text = _cell_text(column[row])
        if (
            _TOTAL_LABEL_PATTERN.fullmatch(text) or _MEAN_LABEL_PATTERN.fullmatch(text)
        ) and _is_unique_in_column(column, row):
            return column, text
    return None


def _is_note_row(columns: list[pl.Series], row: int) -> bool:
    cells = _non_empty_cells_in_row(columns, row)
    return len(cells) <= 1 and not any(map(_NUMERIC_START_PATTERN.match, cells))


def _is_summary_row(columns: list[pl.Series], row: int) -> bool:
    """Whether a row is a total or a mean of the rows above it.

    Matching sums are enough. A label needs more evidence, since Total is also the name of a
    company.
    """
    label, evidence, names = _find_summary_column_and_label(columns, row), Counter[str](), 0
    if label is None and not any(_ends_in_large_sum(column[: row + 1]) for column in columns):
        return False
    for column in columns:
        if not (text := _cell_text(column[row])) or (label and column is label[0]):
            continue
        if column.dtype.is_numeric() or _AMOUNT_PATTERN.fullmatch(text):
            evidence.update(
                _last_cell_sum_or_mean_tags(column[: row + 1], thorough=label is not None)
            )
        elif names or not _is_unique_in_column(column, row):
            evidence["other"] += 1
        else:
            names += 1  # it may be a label in any language
    if label is None:
        # One match may be chance, unless the row holds nothing else.
        others = evidence["other"] if evidence["sum"] > 1 else 2 * evidence["other"]
        return evidence["sum"] >= others
    if _MEAN_LABEL_PATTERN.fullmatch(label[1]):
        return evidence["mean"] > evidence["other"]
    above = _non_empty_texts(label[0][:row].tail(_SAMPLE_ROWS))
    out_of_place = not above or (_word_out_of_place_score(above) > 0 and len(label[1].split()) <= 2)
    return (
        out_of_place
        or evidence["large sum"] > 0
        or evidence["sum"] + evidence["large"] > evidence["other"]
    )


def _ends_in_large_sum(column: pl.Series) -> bool:
    """Whether a column's last cell is the sum of the others, and larger than each of them.

    The whole column is parsed only if the last cell is larger than the cells just above it.
    """
    if not (column.dtype.is_numeric() or _AMOUNT_PATTERN.fullmatch(_cell_text(column[-1]))):
        return False
    near, marks = column.tail(10 * _SAMPLE_ROWS), ".," if column.dtype == pl.String else "."
    sizes = (np.abs(subtotals.parse_amounts_loosely(near, mark)) for mark in marks)
    beyond = any(not (np.isfinite(size[:-1]) & (size[:-1] >= size[-1])).any() for size in sizes)
    return beyond and "large sum" in _last_cell_sum_or_mean_tags(column, thorough=False)


def _last_cell_sum_or_mean_tags(column: pl.Series, thorough: bool) -> set[str]:
    """Says how a column's last cell relates to those above: "sum", "large sum", "mean", "large" or
    "other".

    Large means larger in size than every cell above.
    """
    if not thorough and len(column) > 10 * _SAMPLE_ROWS:  # so long a sum stands out in any sample
        sample = subtotals.parse_amounts_loosely(column.tail(_SAMPLE_ROWS), ".")
        if (np.abs(sample[:-1]) >= abs(sample[-1]) / 2).mean() > 0.5:
            return {"other"}
    for mark in ".," if column.dtype == pl.String else ".":
        values = subtotals.parse_amounts_loosely(column, mark)
        last, above = values[-1], values[:-1][np.isfinite(values[:-1])]
        if not len(above) or not np.isfinite(last):
            continue
        large = abs(last) > np.abs(above).max()
        with np.errstate(over="ignore", invalid="ignore"):
            total = above.sum()
        if abs(last - total) <= SUM_TOLERANCE * abs(last):
            # In 1, 2, 4, 8, ... every value is nearly the sum of those before it.
            doubling = abs(last - 2 * above[-1]) <= SUM_TOLERANCE * abs(last)
            if doubling or np.count_nonzero(above) < _MIN_DATA_ROWS:
                return set()
            return {"sum", "large sum"} if large else {"sum"}
        if abs(last - total / len(above)) <= SUM_TOLERANCE * max(abs(last), 1):
            return {"mean"}
        if mark == "." and column.dtype == pl.String and column.str.contains(",").any():
            continue
        return {"other", "large"} if large else {"other"}
    return {"other"}
