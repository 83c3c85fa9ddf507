"""The values by which tables are linked. They are taken as typed, since a key is no amount."""

import polars as pl

from fivefold.arrays import Array
from fivefold.tables.frames import simplified, spelt

_NO_KEY = ["", "NULL", "null", "NaN", "nan", "None", "N/A", "#N/A", "<NA>", "\\N"]


def keys_of(cells: pl.Series) -> pl.Series:
    """Whole numbers if all are, or else text. Either way 007, 7.0 and 7 are one key."""
    cells = simplified(cells).alias("")
    if not cells.dtype.is_integer():
        cells = spelt(cells).str.strip_chars()
    if (whole := cells.cast(pl.Int64, strict=False)).count() == cells.count():
        return whole
    text = cells.cast(pl.String).replace(_NO_KEY, None)
    if (text.str.starts_with("0") | text.str.ends_with(".0") | text.str.ends_with(".00")).any():
        text = text.str.replace(r"^0*(\d+?)(?:\.0+)?$", "$1")
    whole = text.cast(pl.Int64, strict=False)
    return whole if whole.count() == text.count() else text


def alike(one: pl.Series, other: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Two columns of keys, in one type."""
    return (one, other) if one.dtype == other.dtype else (one.cast(str), other.cast(str))


def found_in(keys: pl.Series, among: pl.Series) -> pl.Series:
    keys, among = alike(keys, among)
    return keys.is_in(among.implode()).fill_null(False)


def positions_in(keys: pl.Series, distinct: pl.Series) -> Array:
    """−1 for a key that is missing, or is not there."""
    keys, distinct = alike(keys, distinct)
    places = pl.int_range(len(distinct), dtype=pl.Int32, eager=True)
    return keys.replace_strict(distinct, places, default=-1, return_dtype=pl.Int32).to_numpy()


def taken(column: pl.Series, positions: Array) -> pl.Series:
    """Null where the position is −1."""
    places = pl.Series(positions)
    return column.gather(places.set(places < 0, None)) if len(column) else column.clear(len(places))
