"""Which row of a sheet or a text file is the header, and which rows and columns are empty."""

import re
from collections.abc import Collection, Sequence
from statistics import median_low

import polars as pl

from fivefold.errors import InputError
from fivefold.tables.names import plain

HEAD_ROWS = 100  # the header is looked for among this many rows that are not empty
_TITLE_ROWS = 20
_FIGURE = re.compile(r"[-+$€£]?[\d.,/: -]*\d%?")


def _filled(row: Sequence[str]) -> int:
    return sum(map(bool, row))


def is_figure(cell: str) -> bool:
    return bool(_FIGURE.fullmatch(cell))


def _has_figures(row: Sequence[str]) -> bool:
    return any(map(is_figure, row))


def header_row(rows: list[list[str]], known: Collection[str], header: bool) -> int | None:
    """The header's position among the first rows, none of them empty. Above it is a title.

    It is the one row with the `known` names, or else the first that is as full as the data. A row
    that might be data is never chosen because the one above it is short: that must be reported.
    A file that is said to have no `header` may still have the names that were made up for one.
    """
    if not header:
        made_up = any(re.fullmatch(r"column_\d+", cell) for cell in rows[0])
        return 0 if made_up and len(set(rows[0])) == len(rows[0]) else None
    usual = median_low(map(_filled, rows[len(rows) // 2 :]))
    usual = min(max(usual, 2), max(map(_filled, rows)))
    # Some columns may have no name, above all the first, which pandas and R write an index in.
    full = [i for i, row in enumerate(rows) if _filled(row) + (not row[0]) >= 0.75 * usual]
    wanted = set(map(plain, known))
    hits = [len(wanted.intersection(map(plain, row))) for row in rows[:_TITLE_ROWS] if wanted]
    if any(hits) and hits.count(max(hits)) == 1:
        best = hits.index(max(hits))
        if (best == 0 and _filled(rows[0]) > 1) or (
            best in full[:3] and not _has_figures(rows[best])
        ):
            return best
    for i in full:
        if not _has_figures(rows[i]) or (usual > 2 and all(_filled(row) == 1 for row in rows[:i])):
            return i if all(_is_title(row, rows[i]) for row in rows[:i]) else 0
    return 0


def _is_title(row: list[str], header: list[str]) -> bool:
    """A title is much shorter than the header, or is a word and a date."""
    filled = _filled(row)
    return 2 * filled <= _filled(header) or (filled == 2 < _filled(header) and _has_figures(row))


def stripped(body: pl.DataFrame, names: Collection[str] | None = None) -> pl.DataFrame:
    """Without spaces round the cells of these columns, or of all. An empty cell is null."""
    columns = pl.col(pl.String if names is None else names)
    return body.with_columns(columns.str.strip_chars().replace("", None))


def without_empty_rows(body: pl.DataFrame) -> pl.DataFrame:
    if body.width and all(column.has_nulls() for column in body):
        body = body.filter(pl.any_horizontal(pl.all().is_not_null()))
    return body


def refuse_second_header(body: pl.DataFrame, header: list[str], owner: str, before: int) -> None:
    """Files that were pasted together would get their names as levels and as a class."""
    if _filled(header) < 2 or _has_figures(header) or set(body.dtypes) != {pl.String}:
        return
    same = pl.repeat(True, len(body), eager=True)
    for column, name in zip(body, header, strict=True):
        if name and not (same := same & (column == name)).any():
            return
    if (row := before + same.arg_true()[0]) > 0:
        raise InputError(f"Data row {row + 1:,} of {owner} repeats the header. Remove it.")
