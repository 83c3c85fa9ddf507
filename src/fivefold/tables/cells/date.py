"""Dates and moments. Only the order of day and month in 03/04/2024 must be learned."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from fivefold.errors import InputError
from fivefold.tables import dates, zones
from fivefold.tables.cells.column import Cells, are_slips, spaced, written
from fivefold.tables.cells.number import looks_numeric
from fivefold.tables.cells.reader import MAIN, Reader
from fivefold.tables.dates import DAY_FIRST, MONTH_FIRST
from fivefold.tables.frames import spelt

LOCAL_HOUR = "local hour"
_TWO_FIELDS = r"(?:[0-9][a-zA-Z]{0,2}|[a-zA-Z]{3})[-/年.,\s]+[0-9a-zA-Z]|^[0-9]{8}T"


@dataclass(frozen=True)
class Date(Reader):
    """The instant, in UTC; and where the offsets from UTC differ, the local hour beside it."""

    order: str | None = None  # of day and month, if any cell showed it
    local: bool = False
    zone: str | None = None  # the one zone of a frame's column, which then gives the local hour

    rank, kind = 25, "date"

    @classmethod
    def detect(cls, cells: Cells) -> Self | None:
        dtype, pattern = cells.column.dtype, cells.context.reading.date_pattern
        if cells.asked:
            return cls.fit(cells)
        if pattern and (dtype == pl.String or dtype.is_integer()):
            sample = written(spelt(spaced(cells.column)))
            values = dates.by_format(sample, pattern)
            if are_slips(values, values.count(), sample.count()):
                return cls.fit(cells)
        if not cells.has_figures or cells.share(_TWO_FIELDS) < 0.5 or cells.once(looks_numeric):
            return cls.fit(cells) if dtype.is_temporal() else None
        day, month = _both_ways(cells.sample).select(DAY_FIRST, MONTH_FIRST)
        values = day.zip_with(day.is_not_null(), month)
        return cls.fit(cells) if are_slips(values, values.count(), len(cells.sample)) else None

    @classmethod
    def fit(cls, cells: Cells) -> Self:
        """The reader for a column that is known to hold dates."""
        if cells.column.dtype.is_temporal():
            zone = getattr(cells.given.dtype, "time_zone", None)
            local = zone and _several(zones.offsets(cells.column, zone))
            return cls(None, True, zone) if local else cls()
        return cls(cls()._order(cells), _several(cells.once(_ways)["offset"]))

    def parse(self, cells: Cells) -> dict[str, pl.Series]:
        typed = cells.column.dtype.is_temporal()
        moments = cells.column if typed else cells.spread(self._moments(cells))
        if not self.local:
            return {MAIN: moments}
        zone = self.zone or getattr(cells.given.dtype, "time_zone", None)
        if zone or typed:
            offsets = zones.offsets(moments, zone or "UTC")
        else:
            offsets = cells.spread(cells.once(_ways)["offset"]).fill_null(0)
        if typed and zone in (None, "UTC") and moments.count():
            cells.doubt(
                "local_hour",
                "The model uses the local hour of {}, but these moments have no offset from UTC. "
                "Give them as text with their offsets, as at fit.",
            )
        return {MAIN: moments, LOCAL_HOUR: (dates.seconds(moments) + offsets) % 86_400 / 3600}

    def __str__(self) -> str:
        return "date" + f", {self.order}" * bool(self.order) + ", with its local hour" * self.local

    def _order(self, cells: Cells) -> str | None:
        """The one that is known, or else the one that more of the cells prove."""
        if known := self.order or dates.order_of(cells.context.reading.date_pattern):
            return known
        proofs = {way: proof.n_unique() for way, proof in cells.once(_proofs).items()}
        return max(proofs, key=proofs.__getitem__) if any(proofs.values()) else None

    def _moments(self, cells: Cells) -> pl.Series:
        """It is an error if the cells leave the order open, or contradict it."""
        ways, fitting, name = cells.once(_ways), cells.context.fitting, cells.name
        fix = "pass date_format, such as '%d/%m/%Y'" if fitting else "fit with a date_format"
        fix = f"Write the dates as 2024-03-25, or {fix}."
        order = self._order(cells)
        two_way = ways["cell"].filter(ways[DAY_FIRST] != ways[MONTH_FIRST])
        if order is None and len(two_way):
            raise InputError(
                f"In {name!r}, {two_way[0]!r} could have the day or the month first. {fix}"
            )
        for way, against in cells.once(_proofs).items():
            if way != order and len(against):
                raise InputError(f"{name!r} is read {order}, but {against[0]!r} is {way}. {fix}")
        return dates.as_days_if_whole(ways[order or DAY_FIRST])


def _several(offsets: pl.Series) -> bool:
    return offsets.drop_nulls().n_unique() > 1


def _both_ways(strings: pl.Series) -> pl.DataFrame:
    """Moments in UTC for each order, and the `offset` in seconds where one is written."""
    ways = dates.both_ways(strings)
    failed = ways[DAY_FIRST].is_null() & ways[MONTH_FIRST].is_null() & strings.is_not_null()
    if failed.any() and strings.filter(failed).str.contains(zones.TIMED).any():
        return zones.both_ways(strings)
    return ways


def _ways(cells: Cells) -> pl.DataFrame:
    """`_both_ways` for each distinct `cell`. One that follows `date_format` has only that way."""
    pattern = cells.context.reading.date_pattern
    # 20240304 and 2024 are numbers, unless the column is known to hold dates.
    strings = cells.distinct.str.replace(r"^(\d{4})(\d\d)(\d\d)$", "$1-$2-$3")
    strings = strings.str.replace(r"^(\d{4})$", "$1-01-01")
    ways = _both_ways(strings).with_columns(cell=strings)
    if pattern is None:
        return ways
    given = dates.by_format(cells.distinct, pattern)
    applied = given.is_null() | ("%z" in pattern.replace(":", ""))  # %Z skips the zone's name
    both = {way: pl.coalesce(given, way) for way in (DAY_FIRST, MONTH_FIRST)}
    return ways.with_columns(**both, offset=pl.when(applied).then("offset"))


def _proofs(cells: Cells) -> dict[str, pl.Series]:
    """For each order, the cells that are dates in no other."""
    ways = cells.once(_ways)
    day, month = ways[DAY_FIRST].is_not_null(), ways[MONTH_FIRST].is_not_null()
    only = {DAY_FIRST: day & ~month, MONTH_FIRST: month & ~day}
    return {order: ways["cell"].filter(proves) for order, proves in only.items()}
