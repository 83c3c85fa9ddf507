"""A target computed from future events, and the cut-off times at which it is computed."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.errors import InputError
from fivefold.related.clocks import MONTHS, WEEK, Extent, mean_length, months_later, written
from fivefold.related.database import Database
from fivefold.related.deriving import Moments, values_of
from fivefold.related.features import Feature
from fivefold.related.histories import Histories
from fivefold.related.paths import Field, Path
from fivefold.tables.spans import UNITS, in_words
from fivefold.tables.units import YEAR

OF_A_TABLE, OF_A_COLUMN = ("any", "count"), ("sum", "mean", "min", "max")
_WORDS = {"count": "number", "min": "lowest", "max": "highest"}
_OVERLAP = 4  # more would repeat the same outcomes
FEWEST_CUT_OFFS = 12
_MOST_CUT_OFFS = 400


@dataclass(frozen=True)
class EventTarget:
    """A target that is the `aggregate` of a path's events in [cut-off, cut-off + `within`)."""

    name: str
    path: Path
    column: str | None
    aggregate: str
    within: float
    # Set if each event covers a week or more. Cut-offs then fall at the starts of such periods.
    period: str | None = None

    def ends(self, cut_offs: Array) -> Array:
        """Returns the end of the target window that starts at each cut-off."""
        return (
            months_later(cut_offs, self._months)
            if self.period in MONTHS
            else cut_offs + self.within
        )

    def values(self, moments: Moments, database: Database) -> Array:
        """Returns each row's target. A mean, minimum or maximum of no events is NaN."""
        own = self.column and values_of(Feature("", "", Field(self.column)), self.path, database)

        def measure(events: Histories) -> list[Array]:
            ahead = partial(events.ahead, ends=self.ends(np.nan_to_num(events.at)))
            values = own(events.positions) if own else np.ones(len(events.times))
            if self.aggregate in ("min", "max"):
                return [ahead(getattr(np, f"f{self.aggregate}"), values)]
            total = np.nan_to_num(ahead(np.add, np.nan_to_num(values)))
            if self.aggregate == "mean":
                return [total / ahead(np.add, 1.0 * ~np.isnan(values))]
            return [total > 0 if self.aggregate == "any" else total]

        return moments.measured(self.path, database, measure, 1)[0]

    def cells(self, values: Array) -> pl.Series:
        column = pl.Series(self.name, values, nan_to_null=True)
        return column.cast(pl.Boolean) if self.aggregate == "any" else column

    def length(self, dated: bool) -> str:
        if self.period in MONTHS:
            return f"{self._months} month{'s' * (self._months > 1)}"
        return in_words(self.within, dated)

    def in_words(self, dated: bool) -> str:
        where = f" where {self.path.where}" * bool(self.path.where)
        ahead = f"in the next {self.length(dated)}"
        if self.aggregate == "any":
            return f"whether {self.path.table} has a row{where} {ahead}"
        subject = ".".join(filter(None, [self.path.table, self.column]))
        statistic = _WORDS.get(self.aggregate, self.aggregate)
        return f"the {statistic} of {subject}{where} {ahead}"

    def last_cut_off(self, extent: Extent, dated: bool) -> float:
        """Returns the latest round time whose target window ends within the log."""
        if self.period in MONTHS:
            return float(months_later(np.array(extent.after), -self._months))
        if self.period:
            return extent.after - math.ceil(self.within / WEEK) * WEEK
        return (extent.after - self.within) // self._grain(dated) * self._grain(dated)

    def check_over(self, latest: float, database: Database, dated: bool) -> None:
        """Refuses a cut-off whose target window runs past the end of the log. Such a window would
        wrongly count as having no events."""
        extent, usual = database.extent(self.path.table), database.specs[self.path.table].extent
        end = self.ends(np.array([max(latest, 0) if self.period else latest]))[0]
        if extent and end > extent.after + (usual or extent).longest_pause * (not self.period):
            raise InputError(
                f"The outcomes from {written(latest, dated)} are not yet known: they need "
                f"{self.path.table} up to {written(end, dated)}, but that table stops at "
                f"{written(extent.end, dated)}. Give an earlier time in at, or the later "
                "events."
            )

    def cut_offs(self, extent: Extent, dated: bool, tested: bool, most: int) -> Array:
        """Returns up to about `max_count` cut-off times, in order. They are spaced so that one
        cut-off lies exactly one target window before another."""
        grain, last = self._grain(dated), self.last_cut_off(extent, dated)
        # Training, validation and the test each need a window, and some history must precede them.
        windows = 2 + tested
        spare = last - (windows - 1) * self.within - extent.start
        if spare < grain / 2:
            history = in_words((extent.after - extent.start) // grain * grain, dated)
            raise InputError(
                f"The history is too short for within: {self.path.table} covers {history}, from "
                f"{written(extent.start, dated)} to {written(extent.end, dated)}. "
                f"Training{', validation and testing' if tested else ' and validation'} each need "
                f"a separate window of {in_words(self.within, dated)}, so the history must be "
                f"over {windows} times that long. Give a shorter within, or a longer history."
            )
        first = extent.start + min(self.within, spare / 4)
        step = (last - first) / min(max(most, FEWEST_CUT_OFFS), _MOST_CUT_OFFS)
        if step < self.within:
            step = self.within / min(_OVERLAP, math.floor(self.within / step))
        if self.period:
            size = mean_length(self.period)
            back = np.arange(0, int((last - first) / size) + 1, max(1, round(step / size)))[::-1]
            if self.period in MONTHS:
                return months_later(np.array(last), -back * MONTHS[self.period])
            return last - back * WEEK
        lags = np.ceil(np.arange((last - first) // step + 1) * step / grain - 1e-9) * grain
        return np.unique(last - lags[last - lags > extent.start])

    @property
    def _months(self) -> int:
        return round(12 * self.within / YEAR)

    def _grain(self, dated: bool) -> float:
        sizes = UNITS.values() if dated else [1]
        return next((size for size in sizes if self.within % size == 0), self.within / _OVERLAP)
