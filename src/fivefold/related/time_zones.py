"""Converts all the tables' times to one local time zone, because a date with no time of day means a
local day.

The table reader gives times in UTC. A time with no zone is assumed to be local already.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.related.loaded_table import LoadedTable
from fivefold.tables import dates, time_zones
from fivefold.tables.table import to_float_array
from fivefold.tables.units import SECONDS_PER_DAY

_ROWS_TO_INSPECT = 200
_SECONDS_PER_HOUR = 3600


def guess_time_zone(tables: Iterable[LoadedTable]) -> str | float | None:
    """Returns the first time zone other than UTC that any date column has: the zone's name, or else
    the column's median UTC offset in seconds."""
    for table in tables:
        for name in _date_columns(table):
            offsets = _utc_offsets(
                table.raw_cells[name][:_ROWS_TO_INSPECT], table.frame[name][:_ROWS_TO_INSPECT]
            )
            if offsets is not None and np.nan_to_num(offsets).any():
                named = getattr(table.raw_cells[name].dtype, "time_zone", None)
                return named or float(np.nanquantile(offsets, 0.5, method="lower"))
    return None


def has_time_zone(cells: pl.Series) -> bool:
    if cells.dtype != pl.String:
        return getattr(cells.dtype, "time_zone", None) is not None
    some = cells.alias("").drop_nulls()[:_ROWS_TO_INSPECT]
    if not len(some) or dates.parse_if_all_iso(some) is not None:
        return False
    return any(
        column.count()
        for column in dates.parse_in_every_field_order(some)["zone", "region", "offset"]
    )


def with_local_times(table: LoadedTable, zone: str | float | None, events: bool) -> LoadedTable:
    """Returns the table with its date columns converted to the local time of `zone`.

    When clocks go back, an hour repeats. If the rows are `events`, those in the second pass keep
    the earlier UTC offset, so that they still count as later than those in the first.
    """
    frame = table.frame
    for name in _date_columns(table) if zone is not None else ():
        if (offsets := _utc_offsets(table.raw_cells[name], frame[name])) is not None:
            utc = to_float_array(frame[name])
            times = utc + np.nan_to_num(offsets)
            if 2 * np.sum(times % SECONDS_PER_DAY == 0) <= frame[name].count():
                # The times are not mostly midnights, which would be plain dates.
                times = utc_to_local(utc, zone, events)
            frame = frame.with_columns(dates.from_epoch_seconds(times).alias(name))
    return (
        table
        if frame is table.frame
        else replace(table, parsed_table=replace(table.parsed_table, frame=frame))
    )


def utc_to_local(utc: Array, zone: str | float | None, events: bool) -> Array:
    """Converts seconds since 1970 from UTC to the local time of `zone`."""
    if not isinstance(zone, str):
        return utc + (zone or 0)
    each = [utc, utc - _SECONDS_PER_HOUR] if events else [utc]
    ticks = (pl.Series(1e6 * times, nan_to_null=True).cast(pl.Int64) for times in each)
    return utc + np.max(
        [to_float_array(time_zones.utc_offsets(one, zone)) for one in ticks], axis=0
    )


def _date_columns(table: LoadedTable) -> list[str]:
    return [c.name for c in table.frame if c.dtype.is_temporal() and c.name in table.raw_cells]


def _utc_offsets(cells: pl.Series, moments: pl.Series) -> Array | None:
    """Returns each cell's offset from UTC in seconds, or None if the cells have no time zone."""
    if not has_time_zone(cells):
        return None
    if zone := getattr(cells.dtype, "time_zone", None):
        return to_float_array(time_zones.utc_offsets(moments.alias(""), zone))
    fields = dates.parse_in_every_field_order(cells.alias("").str.strip_chars())
    return to_float_array(
        time_zones.utc_times_and_offsets(
            fields.select(pl.coalesce(dates.FIELD_ORDERS)).to_series(), fields
        )[1]
    )
