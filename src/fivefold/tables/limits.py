"""Limits on the size of a table. A file is checked against them before it is loaded into memory."""

from contextvars import ContextVar
from typing import Any

import polars as pl

from fivefold.budget import context_variable_set
from fivefold.errors import InputError

SIZE_LIMITS = {
    "rows": 20_000_000,
    "columns": 50_000,
    "cells": 500_000_000,
    "characters in a cell": 1_000_000,
    "bytes in a line": 2**24,
    "bytes when unpacked": 2**31,
    "bytes in an unpacked workbook": 2**29,
    "cells in a sheet": 50_000_000,
    "classes": 1_000,
}
_MAX_TIME_SERIES_ROWS = 100_000_000
_limit_overrides: ContextVar[dict[str, int]] = ContextVar("raised limits")
BASE_BATCH_BYTES = 2**22  # large enough that the fixed cost of reading a batch is negligible
_COLUMNS_PER_BATCH_SIZE_STEP = 1000  # this many columns cost as much overhead as one batch


def batch_bytes(columns: int = 0) -> int:
    return BASE_BATCH_BYTES * min(1 + columns // _COLUMNS_PER_BATCH_SIZE_STEP, 16)


def check_limit(what: str, count: int, table_name: str) -> None:
    if count > (limit := _limit_overrides.get({}).get(what, SIZE_LIMITS[what])):
        raise InputError(f"{table_name} is over the limit of {limit:,} {what}. Use a part of it.")


def time_series_row_limit_context() -> Any:
    """Returns a context that raises the row limit for time series, which are long and cannot be
    sampled."""
    return context_variable_set(_limit_overrides, {"rows": _MAX_TIME_SERIES_ROWS})


def check_shape(rows: int, columns: int, table_name: str) -> None:
    check_limit("rows", rows, table_name)
    check_limit("columns", columns, table_name)
    check_limit("cells", rows * columns, table_name)


def check_string_sizes(frame: pl.DataFrame, table_name: str) -> None:
    strings = frame.select(pl.col(pl.String))
    sizes = [int(column.estimated_size()) for column in strings]  # the bytes of their cells
    check_limit("bytes when unpacked", sum(sizes), table_name)
    for column, size in zip(strings, sizes, strict=True):
        if (
            size > (limit := SIZE_LIMITS["characters in a cell"])
            and _max_length(column.str.len_bytes()) > limit
        ):
            check_limit("characters in a cell", _max_length(column.str.len_chars()), table_name)


def _max_length(lengths: pl.Series) -> int:
    return int(lengths.fill_null(0).to_numpy().max())
