"""Keys, the values that link tables. A key is read from the raw cell, not the parsed one, because a
key is not a quantity."""

from typing import NamedTuple

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.tables.frames import to_simple_dtype, to_strings

_MISSING_KEY_SPELLINGS = ["", "NULL", "null", "NaN", "nan", "None", "N/A", "#N/A", "<NA>", "\\N"]


def keys_from_cells(cells: pl.Series) -> pl.Series:
    """Returns the cells as integer keys if all are whole numbers, or else as text keys. In both
    cases 007, 7.0 and 7 are the same key."""
    cells = to_simple_dtype(cells.alias("")).alias("")
    if not cells.dtype.is_integer():
        cells = to_strings(cells).str.strip_chars()
    if (whole := cells.cast(pl.Int64, strict=False)).count() == cells.count():
        return whole
    text = cells.cast(pl.String).replace(_MISSING_KEY_SPELLINGS, None)
    if (text.str.starts_with("0") | text.str.ends_with(".0") | text.str.ends_with(".00")).any():
        text = text.str.replace(r"^0*(\d+?)(?:\.0+)?$", "$1")
    whole = text.cast(pl.Int64, strict=False)
    return whole if whole.count() == text.count() else text


def with_common_dtype(one: pl.Series, other: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Returns two key columns, both cast to text if their types differ."""
    return (one, other) if one.dtype == other.dtype else (one.cast(str), other.cast(str))


def keys_are_in(keys: pl.Series, among: pl.Series) -> pl.Series:
    keys, among = with_common_dtype(keys, among)
    return keys.is_in(among.implode()).fill_null(False)


def positions_in_distinct_keys(keys: pl.Series, distinct: pl.Series) -> Array:
    """Returns the position of each key in `distinct`, or −1 for a missing or unknown key."""
    keys, distinct = with_common_dtype(keys, distinct)
    places = pl.int_range(len(distinct), dtype=pl.Int32, eager=True)
    return keys.replace_strict(distinct, places, default=-1, return_dtype=pl.Int32).to_numpy()


class EncodedKeys(NamedTuple):
    """A key column stored as positions in the list of its distinct keys; −1 is a missing key."""

    distinct_keys: pl.Series  # sorted
    codes: Array

    @classmethod
    def from_cells(cls, cells: pl.Series) -> "EncodedKeys":
        """Encodes raw cells. For speed, each distinct spelling is converted to a key only once."""
        table = (
            to_simple_dtype(cells.alias(""))
            .alias("key")
            .to_frame()
            .to_arrow(compat_level=pl.CompatLevel.newest())
        )
        parts = table.column(0).dictionary_encode().chunks
        keys = keys_from_cells(pl.Series(parts[-1].dictionary if parts else []))
        distinct = keys.unique().drop_nulls().sort()
        narrow = np.min_scalar_type(-len(distinct) - 1)
        places = np.append(positions_in_distinct_keys(keys, distinct), -1).astype(narrow)
        codes = [places[pl.Series(part.indices).fill_null(-1).to_numpy()] for part in parts]
        return cls(distinct, np.concatenate([places[:0], *codes]))

    def take_rows(self, rows: Array) -> "EncodedKeys":
        """Returns the keys at these row positions; position −1 gives a missing key."""
        codes = self.codes[rows] if len(self.codes) else rows
        return self._replace(codes=np.where(rows < 0, -1, codes))

    def decoded(self) -> pl.Series:
        return gather_or_null(self.distinct_keys, self.codes)


def gather_or_null(column: pl.Series, positions: Array) -> pl.Series:
    """Returns the column's values at these positions, with null where the position is −1."""
    column, places = column.alias(""), pl.Series(positions, dtype=pl.Int64)
    return column.gather(places.set(places < 0, None)) if len(column) else column.clear(len(places))
