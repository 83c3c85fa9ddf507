"""Groups rows by one column, to score each group separately: by level, numeric range or period."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.tables import levels
from fivefold.tables.column_names import is_named_like_code, is_named_like_id
from fivefold.tables.table import to_float_array

_MAX_DISTINCT_VALUES = 12  # a numeric column with more distinct values is cut into ranges
_RANGE_COUNT = 5
_MAX_PERIODS = 16
_PERIOD_LABEL_FORMATS = {  # period lengths, shortest first, with the formats of their labels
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
    row_positions: list[Array]  # the positions of the rows in each slice


def slice_by_column(cells: pl.Series) -> Slices:
    """Groups rows by a parsed column. A numeric column named like a code, such as store_id, gives
    levels."""
    name, cells = cells.name, cells.alias("")
    coded = is_named_like_id(name) or is_named_like_code(name)
    cells = cells.fill_nan(None) if cells.dtype.is_float() else cells
    if cells.dtype.is_temporal():
        keys = order = _period_labels(cells)
    elif cells.dtype == pl.String:
        found = levels.spellings_by_level(cells, merge=True)
        spellings = {one: level for level, own in found.items() for one in own}
        keys = cells.replace_strict(spellings, default=None, return_dtype=pl.String)
        numbers = keys.cast(pl.Float64, strict=False)
        order = numbers if numbers.count() == keys.count() else keys
    elif cells.drop_nulls().n_unique() > _MAX_DISTINCT_VALUES and not coded:
        keys, order = _quantile_bin_labels_and_indices(cells)
    else:
        whole = cells.dtype.is_float() and ((cells % 1 == 0) & (cells.abs() < 2**53)).all()
        keys = order = cells.cast(pl.Int64) if whole else cells
    frame = pl.DataFrame({"key": keys, "order": order}).with_row_index()
    groups = frame.group_by("key", "order").agg("index").sort("order", "key", nulls_last=True)
    return Slices(groups["key"].alias(name), [own.to_numpy() for own in groups["index"]])


def _period_labels(cells: pl.Series) -> pl.Series:
    """Labels each date with its period, using the shortest period length that gives few enough
    slices.

    A week is labelled with its Monday.
    """
    timed = cells.dtype != pl.Date
    for length in list(_PERIOD_LABEL_FORMATS)[not timed :]:
        if (starts := cells.dt.truncate(length)).drop_nulls().n_unique() <= _MAX_PERIODS:
            break
    return starts.dt.to_string(_PERIOD_LABEL_FORMATS[length])


def _quantile_bin_labels_and_indices(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Cuts numbers into ranges of about equal counts, and returns each cell's range label and range
    index."""
    values = to_float_array(cells)
    known = np.sort(values[np.isfinite(values)])
    # A very common minimum, as 0 often is, gets its own range, or every cut could fall on it.
    minimum_is_common = known[0] == known[len(known) // _RANGE_COUNT]
    rest = known[known > known[0]] if minimum_is_common else known
    parts = _RANGE_COUNT - minimum_is_common
    cuts = rest[len(rest) * np.arange(1 - minimum_is_common, parts) // parts]
    decimals = 2 - int(np.floor(np.log10(np.ptp(cuts) or abs(cuts[0]) or 1)))
    cuts = np.unique(np.floor(cuts * 10.0**decimals + 1e-6) / 10.0**decimals)
    cuts = np.unique(np.where(cuts > known[0], cuts, rest[rest > known[0]][0]))
    ends = [f"{cut:.12g}" for cut in cuts]
    names = [f"under {ends[0]}", *(f"{a} to under {b}" for a, b in pairwise(ends))]
    places = np.where(np.isnan(values), np.nan, np.searchsorted(cuts, values, "right"))
    order = pl.Series(places, nan_to_null=True).cast(pl.Int64)
    return pl.Series([*names, f"{ends[-1]} and over"]).gather(order), order
