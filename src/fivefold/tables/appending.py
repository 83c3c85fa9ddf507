"""Concatenates tables that have the same columns, such as last year's and this month's."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from fivefold.errors import InputError
from fivefold.tables import nondata
from fivefold.tables.frames import simplified, spelt
from fivefold.tables.names import match
from fivefold.tables.raw import Origin, RawTable, stacked
from fivefold.tables.table import Layout, floats


def appended(sources: Sequence[Any], layout: Layout, needed: Sequence[str]) -> RawTable:
    """Concatenates the sources, which may differ in file format and in column order."""
    parts = [_data(source, layout, needed) for source in sources]
    name = " + ".join(part.name or "a frame" for part in parts)
    frames = [part.frame for part in parts]
    kinds = {column.name: set[Any]() for frame in frames for column in frame}
    for column in (column for frame in frames for column in frame if column.count()):
        kinds[column.name].add(column.dtype)
    mixed = [n for n, own in kinds.items() if len(own) > 1 and not all(k.is_numeric() for k in own)]
    frames = [
        frame.with_columns(spelt(simplified(frame[n])).alias(n) for n in mixed if n in frame)
        for frame in frames
    ]
    written = [part for part in parts if not part.typed]
    notices = [notice for part in parts for notice in part.notices]
    whole = RawTable(stacked(frames, name), name, not written, notices=notices)
    whole = replace(whole, origin=(written or parts)[0].origin)
    if not (parsed := _written_differently(whole, parts, layout, needed)):
        return whole
    return replace(whole, frame=whole.frame.with_columns(parsed), origin=Origin())


def _data(source: Any, layout: Layout, needed: Sequence[str]) -> RawTable:
    """Loads one source under the fitted table's column names, and blanks any rows of units or
    totals."""
    part = nondata.set_aside(layout.load(source, needed), layout.reading.missing, layout.kinds)
    layout.matched(part, needed)
    names = {own: name for name, own in match(layout.readers, part.frame.columns).items()}
    return replace(part, frame=part.frame.rename(names))


def _written_differently(
    whole: RawTable, parts: list[RawTable], layout: Layout, needed: Sequence[str]
) -> list[pl.Series]:
    """Returns the columns whose format differs between the tables, parsed one table at a time.

    For example, 1,250 or 03/04/2024 may mean one thing in one table and another in the next.
    """
    written = [name for name in needed if whole.frame[name].dtype == pl.String]
    columns = []
    for name in (name for name in written if layout.readers[name].kind in ("number", "date")):
        each = [layout.parse(part, [name]) for part in parts]
        apart = stacked([table.frame for table in each], whole.name)[name]
        with suppress(InputError):
            together = floats(layout.parse(whole, [name]).frame[name])
            if np.allclose(floats(apart), together, 1e-9, 0, equal_nan=True):
                continue
        if layout.readers[name].unit_names or any(table.parts for table in each):
            raise InputError(
                f"The tables write the numbers of {name!r} in different ways, so that some would "
                "be misread among the others. Save all the tables with the same number format."
            )
        columns.append(apart)
    return columns
