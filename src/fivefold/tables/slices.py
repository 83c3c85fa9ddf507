"""Groups rows by one column, to score each group separately: by level, numeric range or period."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.tables import levels
from fivefold.tables.names import named_as_code, named_as_identifier
from fivefold.tables.table import floats

_MOST_VALUES = 12  # a numeric column with more distinct values is cut into ranges
_RANGES = 5
_MOST_PERIODS = 16
_PERIODS = {  # period lengths, shortest first, with the formats of their labels
    "1h": "%Y-%m-%d %H:00",
    "1d": "%Y-%m-%d",
    "1w": "%Y-%m-%d",
    "1mo": "%Y-%m",
    "1q": "%Y-Q%q",
    "1y": "%Y",
    "10y": "%Ys",
}


class Slices(NamedTuple):
    labels: pl.Series  # sorted; the null label, for missing cells, is last
    members: list[Array]  # the positions of the rows in each slice


def slices_of(cells: pl.Series) -> Slices:
    """Groups rows by a parsed column. A numeric column named like a code, such as store_id, gives
    levels."""
    name, cells = cells.name, cells.alias("")
    coded = named_as_identifier(name) or named_as_code(name)
    cells = cells.fill_nan(None) if cells.dtype.is_float() else cells
    if cells.dtype.is_temporal():
        keys = order = _periods(cells)
    elif cells.dtype == pl.String:
        found = levels.counted(cells, merge=True)
        spellings = {one: level for level, own in found.items() for one in own}
        keys = cells.replace_strict(spellings, default=None, return_dtype=pl.String)
        figures = keys.cast(pl.Float64, strict=False)
        order = figures if figures.count() == keys.count() else keys
    elif cells.drop_nulls().n_unique() > _MOST_VALUES and not coded:
        keys, order = _ranges(cells)
    else:
        whole = cells.dtype.is_float() and ((cells % 1 == 0) & (cells.abs() < 2**53)).all()
        keys = order = cells.cast(pl.Int64) if whole else cells
    frame = pl.DataFrame({"key": keys, "order": order}).with_row_index()
    groups = frame.group_by("key", "order").agg("index").sort("order", "key", nulls_last=True)
    return Slices(groups["key"].alias(name), [own.to_numpy() for own in groups["index"]])


def _periods(cells: pl.Series) -> pl.Series:
    """Labels each date with its period, using the shortest period length that gives few enough
    slices.

    A week is labelled with its Monday.
    """
    timed = cells.dtype != pl.Date
    for length in list(_PERIODS)[not timed :]:
        if (starts := cells.dt.truncate(length)).drop_nulls().n_unique() <= _MOST_PERIODS:
            break
    return starts.dt.to_string(_PERIODS[length])


def _ranges(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Cuts numbers into ranges of about equal counts, and returns each cell's range label and range
    index."""
    values = floats(cells)
    known = np.sort(values[np.isfinite(values)])
    # A very common minimum, as 0 often is, gets its own range, or every cut could fall on it.
    piled = known[0] == known[len(known) // _RANGES]
    rest = known[known > known[0]] if piled else known
    parts = _RANGES - piled
    cuts = rest[len(rest) * np.arange(1 - piled, parts) // parts]
    decimals = 2 - int(np.floor(np.log10(np.ptp(cuts) or abs(cuts[0]) or 1)))
    cuts = np.unique(np.floor(cuts * 10.0**decimals + 1e-6) / 10.0**decimals)
    cuts = np.unique(np.where(cuts > known[0], cuts, rest[rest > known[0]][0]))
    ends = [f"{cut:.12g}" for cut in cuts]
    names = [f"under {ends[0]}", *(f"{a} to under {b}" for a, b in pairwise(ends))]
    places = np.where(np.isnan(values), np.nan, np.searchsorted(cuts, values, "right"))
    order = pl.Series(places, nan_to_null=True).cast(pl.Int64)
    return pl.Series([*names, f"{ends[-1]} and over"]).gather(order), order
