"""Converts all the tables' times to one local time zone, because a date with no time of day means a
local day.

The table reader gives times in UTC. A time with no zone is assumed to be local already.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.related.loaded import Loaded
from fivefold.tables import dates, zones
from fivefold.tables.table import floats
from fivefold.tables.units import DAY

_GLANCE = 200
_HOUR = 3600


def zone_of(tables: Iterable[Loaded]) -> str | float | None:
    """Returns the first time zone other than UTC that any date column has: the zone's name, or else
    the column's median UTC offset in seconds."""
    for table in tables:
        for name in _dates(table):
            offsets = _own_offsets(table.cells[name][:_GLANCE], table.frame[name][:_GLANCE])
            if offsets is not None and np.nan_to_num(offsets).any():
                named = getattr(table.cells[name].dtype, "time_zone", None)
                return named or float(np.nanquantile(offsets, 0.5, method="lower"))
    return None


def has_zone(cells: pl.Series) -> bool:
    if cells.dtype != pl.String:
        return getattr(cells.dtype, "time_zone", None) is not None
    some = cells.alias("").drop_nulls()[:_GLANCE]
    if not len(some) or dates.iso(some) is not None:
        return False
    return any(column.count() for column in dates.fields(some)["zone", "region", "offset"])


def localised(table: Loaded, zone: str | float | None, events: bool) -> Loaded:
    """Returns the table with its date columns converted to the local time of `zone`.

    When clocks go back, an hour repeats. If the rows are `events`, those in the second pass keep
    the earlier UTC offset, so that they still count as later than those in the first.
    """
    frame = table.frame
    for name in _dates(table) if zone is not None else ():
        if (offsets := _own_offsets(table.cells[name], frame[name])) is not None:
            utc = floats(frame[name])
            times = utc + np.nan_to_num(offsets)
            if 2 * np.sum(times % DAY == 0) <= frame[name].count():  # not mostly midnights
                times = in_zone(utc, zone, events)
            frame = frame.with_columns(dates.from_seconds(times).alias(name))
    return (
        table if frame is table.frame else replace(table, table=replace(table.table, frame=frame))
    )


def in_zone(utc: Array, zone: str | float | None, events: bool) -> Array:
    """Converts seconds since 1970 from UTC to the local time of `zone`."""
    if not isinstance(zone, str):
        return utc + (zone or 0)
    each = [utc, utc - _HOUR] if events else [utc]
    ticks = (pl.Series(1e6 * times, nan_to_null=True).cast(pl.Int64) for times in each)
    return utc + np.max([floats(zones.offsets(one, zone)) for one in ticks], axis=0)


def _dates(table: Loaded) -> list[str]:
    return [c.name for c in table.frame if c.dtype.is_temporal() and c.name in table.cells]


def _own_offsets(cells: pl.Series, moments: pl.Series) -> Array | None:
    """Returns each cell's offset from UTC in seconds, or None if the cells have no time zone."""
    if not has_zone(cells):
        return None
    if zone := getattr(cells.dtype, "time_zone", None):
        return floats(zones.offsets(moments.alias(""), zone))
    fields = dates.fields(cells.alias("").str.strip_chars())
    return floats(zones.to_utc(fields.select(pl.coalesce(dates.ORDERS)).to_series(), fields)[1])
