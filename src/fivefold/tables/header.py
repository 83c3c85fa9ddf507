"""Finds the header row of a sheet or a text file, strips its cells, and drops its empty rows."""

import re
from collections.abc import Collection, Sequence
from statistics import median_low

import polars as pl

from fivefold.errors import InputError
from fivefold.tables.column_names import normalise_name

HEADER_SEARCH_ROWS = 100  # counts only the rows that are not empty
_MAX_TITLE_ROWS = 20
_NUMERIC_CELL_PATTERN = re.compile(r"[-+$€£]?[\d.,/: -]*\d%?")


def _count_filled_cells(row: Sequence[str]) -> int:
    return sum(map(bool, row))


def looks_numeric(cell: str) -> bool:
    return bool(_NUMERIC_CELL_PATTERN.fullmatch(cell))


def _has_numeric_cell(row: Sequence[str]) -> bool:
    return any(map(looks_numeric, row))


def find_header_row(rows: list[list[str]], known: Collection[str], header: bool) -> int | None:
    """Returns the header's position among a file's first non-empty rows. Rows above the header are
    a title.

    The header is the only row that has the `known` column names, or else the first row that is
    about as full as the data. A row that might be data is never chosen just because the row above
    it is short, since a short header must be reported. With `header` false the result is None,
    unless the first row holds generated names such as column_1.
    """
    if not header:
        generated = any(re.fullmatch(r"column_\d+", cell) for cell in rows[0])
        return 0 if generated and len(set(rows[0])) == len(rows[0]) else None
    typical_filled = median_low(map(_count_filled_cells, rows[len(rows) // 2 :]))
    typical_filled = min(max(typical_filled, 2), max(map(_count_filled_cells, rows)))
    # Some columns may have no name, especially the first, where pandas and R write an index.
    full = [
        i
        for i, row in enumerate(rows)
        if _count_filled_cells(row) + (not row[0]) >= 0.75 * typical_filled
    ]
    wanted = set(map(normalise_name, known))
    hits = [
        len(wanted.intersection(map(normalise_name, row)))
        for row in rows[:_MAX_TITLE_ROWS]
        if wanted
    ]
    if any(hits) and hits.count(max(hits)) == 1:
        best = hits.index(max(hits))
        if (best == 0 and _count_filled_cells(rows[0]) > 1) or (
            best in full[:3] and not _has_numeric_cell(rows[best])
        ):
            return best
    for i in full:
        if not _has_numeric_cell(rows[i]) or (
            typical_filled > 2 and all(_count_filled_cells(row) == 1 for row in rows[:i])
        ):
            return i if all(_is_title(row, rows[i]) for row in rows[:i]) else 0
    return 0


def _is_title(row: list[str], header: list[str]) -> bool:
    """Whether a row above the header is a title: much shorter than the header, or a word and a
    date."""
    filled = _count_filled_cells(row)
    return 2 * filled <= _count_filled_cells(header) or (
        filled == 2 < _count_filled_cells(header) and _has_numeric_cell(row)
    )


def strip_whitespace(body: pl.DataFrame, names: Collection[str] | None = None) -> pl.DataFrame:
    """Strips whitespace from the named columns, or from all string columns. An empty cell becomes
    null."""
    columns = pl.col(pl.String if names is None else names)
    return body.with_columns(columns.str.strip_chars().replace("", None))


def without_empty_rows(body: pl.DataFrame) -> pl.DataFrame:
    if body.width and all(column.has_nulls() for column in body):
        body = body.filter(pl.any_horizontal(pl.all().is_not_null()))
    return body


def check_no_repeated_header(
    body: pl.DataFrame, header: list[str], table_name: str, rows_before: int
) -> None:
    """Raises an error if a data row repeats the header, as happens when files are pasted together.

    The column names would otherwise become levels, and a class of the target.
    """
    if (
        _count_filled_cells(header) < 2
        or _has_numeric_cell(header)
        or set(body.dtypes) != {pl.String}
    ):
        return
    same = pl.repeat(True, len(body), eager=True)
    for column, name in zip(body, header, strict=True):
        if name and not (same := same & (column == name)).any():
            return
    if (row := rows_before + same.arg_true()[0]) > 0:
        raise InputError(f"Data row {row + 1:,} of {table_name} repeats the header. Remove it.")
