"""Limits on the size of a table. A file is checked against them before it is loaded into memory."""

from contextvars import ContextVar
from typing import Any

import polars as pl

from fivefold.budget import setting
from fivefold.errors import InputError

LIMITS = {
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
_SERIES_ROWS = 100_000_000
_raised: ContextVar[dict[str, int]] = ContextVar("raised limits")
BATCH = 2**22  # large enough that the fixed cost of reading a batch is negligible
_WIDE = 1000  # this many columns cost as much overhead as one batch


def batch_bytes(columns: int = 0) -> int:
    return BATCH * min(1 + columns // _WIDE, 16)


def check(what: str, count: int, owner: str) -> None:
    if count > (most := _raised.get({}).get(what, LIMITS[what])):
        raise InputError(f"{owner} is over the limit of {most:,} {what}. Use a part of it.")


def of_series() -> Any:
    """Returns a context that raises the row limit for time series, which are long and cannot be
    sampled."""
    return setting(_raised, {"rows": _SERIES_ROWS})


def check_shape(rows: int, columns: int, owner: str) -> None:
    check("rows", rows, owner)
    check("columns", columns, owner)
    check("cells", rows * columns, owner)


def check_text(frame: pl.DataFrame, owner: str) -> None:
    strings = frame.select(pl.col(pl.String))
    sizes = [int(column.estimated_size()) for column in strings]  # the bytes of their cells
    check("bytes when unpacked", sum(sizes), owner)
    for column, size in zip(strings, sizes, strict=True):
        if (
            size > (most := LIMITS["characters in a cell"])
            and _longest(column.str.len_bytes()) > most
        ):
            check("characters in a cell", _longest(column.str.len_chars()), owner)


def _longest(lengths: pl.Series) -> int:
    return int(lengths.fill_null(0).to_numpy().max())
