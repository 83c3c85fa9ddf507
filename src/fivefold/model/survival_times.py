"""Parses the `times` and `elapsed` arguments of a time-to-event model.

Both are read in the same way as the target column was, so text such as `24 months` is accepted.
"""

import re
import warnings
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.errors import InputError
from fivefold.runtime.pipeline import Pipeline
from fivefold.tables import Layout, Target
from fivefold.tables.column_names import find_column
from fivefold.tables.frames import series_from_objects
from fivefold.tables.raw import RawTable

_MAX_REQUESTED_TIMES = 10_000
# A time in seconds below this share of the model's longest was probably meant in a larger unit.
_IMPLAUSIBLY_SHORT_TIME_SHARE = 1e-3


def parse_times(times: Any, pipeline: Pipeline) -> tuple[float, ...]:
    """Parses one time, a list of times or comma-separated text. Raises if the model cannot predict
    at those times."""
    pipeline.head.with_survival_times((0,), None)
    layout, cells = pipeline.layout, list[Any]()
    for one in times if np.iterable(times) and not isinstance(times, str) else [times]:
        cells += (
            re.split(r"\s*,\s*|(?<=\d)\s+(?=\d)", one.strip()) if isinstance(one, str) else [one]
        )
    parsed = np.array(cells[: _MAX_REQUESTED_TIMES + 1], object)
    if parsed.ndim == 1 and not all(isinstance(cell, Real) for cell in cells):
        parsed = _parse_like_target(
            layout.load_raw({"times": cells}, ["times"]),
            series_from_objects(cells),
            layout,
            "times",
        )
    units = layout.readers[layout.targets[0]].unit_names
    if (
        parsed.ndim != 1
        or not 0 < len(parsed) <= _MAX_REQUESTED_TIMES
        or not (parsed.astype(float) >= 0).all()
    ):
        raise InputError(
            f"times must be up to {_MAX_REQUESTED_TIMES:,} numbers of 0 or more, in "
            f"{units[0] if units else 'the unit of the target'}; not {times!r:.60}."
        )
    if units == ("seconds",) and 0 < parsed.max() < _IMPLAUSIBLY_SHORT_TIME_SHARE * max(
        pipeline.head.times
    ):
        warnings.warn("The times were taken as seconds. Give a unit, as in 5d.", stacklevel=3)
    return pipeline.head.with_survival_times(tuple(parsed.astype(float).tolist()), None).times


def parse_elapsed(cells: RawTable, elapsed: Any, layout: Layout) -> Array:
    """Returns each row's elapsed time, or NaN where it is missing. `elapsed` is a column's name,
    one time for all the rows, or a time for each row."""
    rows = len(cells.frame)
    if isinstance(elapsed, str):
        column = cells.frame[find_column(elapsed, cells.frame.columns)]
    elif (values := np.asarray(elapsed, object)).shape in ((), (rows,)):
        column = series_from_objects(np.broadcast_to(values, rows).tolist())
    else:
        raise InputError(f"elapsed must be a column's name, a number, or {rows:,} numbers.")
    return _parse_like_target(cells, column, layout, "elapsed")


def _parse_like_target(cells: RawTable, column: pl.Series, layout: Layout, what: str) -> Array:
    name = layout.targets[0]
    table = layout.parse(replace(cells, frame=column.alias(name).to_frame(), notices=[]), [name])
    times = Target(name, "", None, None, "").values(table)
    if any(notice.code == "unreadable" for notice in table.notices) or (times < 0).any():
        written = f"as {name!r} was at the fit ({layout.readers[name]})"
        raise InputError(f"{what} must be 0 or more, and written {written}.")
    return times
