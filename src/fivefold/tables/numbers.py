"""Numbers as people write them: 1,234.5 and 1.234,5, $5 and 12%, (30) and 14:30."""

from collections.abc import Callable
from typing import Any

import polars as pl

SIGNS = r"(?:[A-Z]{0,2}\p{Sc}|%|USD|EUR|GBP|CHF)"
_CLOCK = r"^(\d{1,3}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?$"
# What may be a number, whichever the decimal mark.
FIGURES = r"(?:[0-9]+(?:[\s'’][0-9]{3}\b|[.,][0-9]+)*|[.,][0-9]+)(?:[eE][-+]?[0-9]+)?"
EXACT_DIGITS = 14  # a product of floats is right to this many
_GLANCE = 1000  # cells; if one of them has a fraction, the column is not of integers
OTHER = {".": ",", ",": "."}


def _pattern(mark: str) -> str:
    group = rf"[{OTHER[mark]}\s'’]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}})"
    return rf"^[-+]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?$"


def bare(cells: pl.Series) -> pl.Series:
    """Without currency and percent signs, and with any minus in front."""
    cell = pl.first()
    cell = pl.when(cell.str.contains("[０-９]")).then(cell.str.normalize("NFKC")).otherwise(cell)
    cell = cell.str.replace("[−–]", "-").str.replace(r"^\((.*)\)$", "-$1")
    cell = cell.str.replace(rf"^([-+]?){SIGNS}\s*", "$1").str.replace(rf"\s*{SIGNS}$", "")
    return cells.to_frame().select(cell.str.replace(r"^([\d.,]+)-$", "-$1")).to_series()


def proven_mark(cells: pl.Series, count: Callable[[pl.Series], Any] = pl.Series.sum) -> str | None:
    """The decimal mark with which more of these bare cells are numbers. 1,234 proves neither."""
    point, comma = (count(cells.str.contains(_pattern(mark))) for mark in ".,")
    return None if point == comma else "." if point > comma else ","


def two_way(cells: pl.Series) -> str | None:
    """A bare cell that is a different number with each mark."""
    found = cells.filter(cells.str.contains(r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"))
    return found[0] if len(found) else None


def parse(cells: pl.Series, mark: str) -> pl.Series:
    """Bare cells as integers if all are, else as floats. A time of day is its seconds."""
    cell = pl.first()

    def digits(mark: str) -> pl.Expr:
        kept = cell.str.replace_all(rf"[{OTHER[mark]}\s'’]", "").str.replace(",", ".", literal=True)
        return pl.when(cell.str.contains(_pattern(mark))).then(kept)

    text = cells.to_frame().select(pl.coalesce(digits(mark), digits(OTHER[mark]), cell)).to_series()
    values = plain(text)
    if values.null_count() > text.null_count() and text.str.contains(_CLOCK).any():
        hours, minutes, seconds = text.str.extract_groups(_CLOCK).struct.unnest().cast(pl.Float64)
        clock = 3600 * hours + 60 * minutes + seconds.fill_null(0)
        return values.cast(pl.Float64).zip_with(values.is_not_null(), clock)
    return values


def plain(cells: pl.Series) -> pl.Series:
    """Cells written as a program writes numbers, as integers if all are. Any other is null."""
    if len(cells) > _GLANCE and plain(cells.head(_GLANCE)).dtype.is_float():
        return _floats(cells)
    whole = cells.cast(pl.Int64, strict=False)
    if whole.null_count() == cells.null_count():
        return whole
    floats = _floats(cells)
    return whole if whole.null_count() == floats.null_count() else floats


def _floats(cells: pl.Series) -> pl.Series:
    return pl.Series(cells.cast(pl.Float64, strict=False).to_numpy(), nan_to_null=True)


def are_codes(cells: pl.Series, values: pl.Series) -> bool:
    """Whether leading zeros matter, as in postcodes. They only pad counts, of which many are 0."""
    if values.dtype.is_float() or not cells.str.contains(r"^0\d+$").any():
        return False
    return values.n_unique() <= 10 or 10 * (values == 0).sum() <= values.count()
