"""Parses the option `at`, which is one time or the name of a column of times. The time is parsed in
the same way as a table's cell."""

from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.errors import InputError
from fivefold.related.loaded_table import MAIN_TABLE_NAME, LoadedTable
from fivefold.related.time_columns import TimeColumn
from fivefold.related.time_zones import with_local_times
from fivefold.tables import ReadSettings, parse_table
from fivefold.tables.column_names import match_columns


def parse_at_option(
    at: Any, rows: pl.DataFrame, dated: bool, date_format: str | None, zone: str | float | None
) -> Array:
    """Returns the time of prediction for each row, from the option `at`."""

    def times(cells: pl.Series) -> Array:
        frame = cells.alias("at").to_frame()
        reading = ReadSettings(date_format=date_format, kinds={"at": "date" if dated else "number"})
        column = with_local_times(
            LoadedTable(MAIN_TABLE_NAME, frame, parse_table(frame, reading)), zone, False
        ).frame["at"]
        return TimeColumn.from_column(column).period_start_times(column)

    if isinstance(at, str) and (name := match_columns([at], rows.columns).get(at)):
        return times(rows[name])
    many = hasattr(at, "__len__") and not isinstance(at, str)
    with suppress(InputError):
        if not many and np.isfinite(moment := times(pl.Series([str(at)]))[0]):
            return np.full(len(rows), moment)
    like = "a date such as 2025-03-01" if dated else "a number, as the times are"
    given = f"this {type(at).__name__}" if many else f"{at!r:.60}"
    raise InputError(f"at must be {like}, or the name of a column of the rows; not {given}.")
