"""Several tables of the same columns, such as last year's and this month's, as one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from fivefold.errors import InputError
from fivefold.tables import nondata
from fivefold.tables.frames import simplified, spelt
from fivefold.tables.names import match
from fivefold.tables.raw import RawTable, stacked
from fivefold.tables.table import Layout, floats


def appended(sources: Sequence[Any], layout: Layout, needed: Sequence[str]) -> RawTable:
    """Each is opened as new rows are, so they may differ in format and in the columns' order."""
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
    _check_read_alike(whole, parts, layout, needed)
    return whole


def _data(source: Any, layout: Layout, needed: Sequence[str]) -> RawTable:
    """Under the fitted table's names, and with any row of units or totals emptied."""
    part = nondata.set_aside(layout.load(source, needed), layout.reading.missing, layout.kinds)
    layout.matched(part, needed)
    names = {own: name for name, own in match(layout.readers, part.frame.columns).items()}
    return replace(part, frame=part.frame.rename(names))


def _check_read_alike(
    whole: RawTable, parts: list[RawTable], layout: Layout, needed: Sequence[str]
) -> None:
    """1,250 or 03/04/2024 may mean one thing in one table, and another in the next."""
    written = [name for name in needed if whole.frame[name].dtype == pl.String]
    names = [name for name in written if layout.readers[name].kind in ("number", "date")]
    together, start = layout.parse(whole, names).frame, 0
    for part in parts:
        for own in layout.parse(part, names).frame:
            alone, among = floats(own), floats(together[own.name].slice(start, len(own)))
            if len(odd := np.flatnonzero(~np.isclose(alone, among, 1e-9, 0) & ~np.isnan(alone))):
                raise InputError(
                    f"The tables write {own.name!r} in different ways, so that "
                    f"{str(part.frame[own.name][int(odd[0])])[:60]!r} of {part.name or 'a frame'} "
                    "would be misread among the others. Save them alike."
                )
        start += len(part.frame)
