"""A target computed from future events, and the cut-off times at which it is computed."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.errors import InputError
from fivefold.related.database import Database
from fivefold.related.feature_groups import RowsAsOf, event_value_getter
from fivefold.related.features import Feature
from fivefold.related.histories import EventHistories
from fivefold.related.paths import Field, TablePath
from fivefold.related.time_columns import (
    MONTHS_PER_PERIOD,
    SECONDS_PER_WEEK,
    TimeRange,
    format_time,
    mean_period_seconds,
    start_of_later_month,
)
from fivefold.tables.time_spans import SECONDS_PER_UNIT, span_in_words
from fivefold.tables.units import SECONDS_PER_YEAR

AGGREGATES_FOR_TABLE_TARGET = ("any", "count")
AGGREGATES_FOR_COLUMN_TARGET = ("sum", "mean", "min", "max")
_AGGREGATE_WORDS = {"count": "number", "min": "lowest", "max": "highest"}
_MAX_CUT_OFFS_PER_WINDOW = 4  # more would repeat the same outcomes
MIN_CUT_OFFS = 12
_MAX_CUT_OFFS = 400


@dataclass(frozen=True)
class EventTarget:
    """A target that is the `aggregate` of a path's events in [cut-off, cut-off + `within`)."""

    name: str
    path: TablePath
    column: str | None
    aggregate: str
    within: float
    # Set if each event covers a week or more. Cut-offs then fall at the starts of such periods.
    period: str | None = None

    def window_ends(self, cut_offs: Array) -> Array:
        """Returns the end of the target window that starts at each cut-off."""
        return (
            start_of_later_month(cut_offs, self._window_months)
            if self.period in MONTHS_PER_PERIOD
            else cut_offs + self.within
        )

    def compute_values(self, moments: RowsAsOf, database: Database) -> Array:
        """Returns each row's target. A mean, minimum or maximum of no events is NaN."""
        get_values = self.column and event_value_getter(
            Feature("", "", Field(self.column)), self.path, database
        )

        def measure(events: EventHistories) -> list[Array]:
            ahead = partial(
                events.aggregate_future, ends=self.window_ends(np.nan_to_num(events.as_of_times))
            )
            values = (
                get_values(events.table_positions) if get_values else np.ones(len(events.times))
            )
            if self.aggregate in ("min", "max"):
                return [ahead(getattr(np, f"f{self.aggregate}"), values)]
            total = np.nan_to_num(ahead(np.add, np.nan_to_num(values)))
            if self.aggregate == "mean":
                return [total / ahead(np.add, 1.0 * ~np.isnan(values))]
            return [total > 0 if self.aggregate == "any" else total]

        return moments.compute_event_statistics(self.path, database, measure, 1)[0]

    def to_column(self, values: Array) -> pl.Series:
        column = pl.Series(self.name, values, nan_to_null=True)
        return column.cast(pl.Boolean) if self.aggregate == "any" else column

    def window_in_words(self, dated: bool) -> str:
        if self.period in MONTHS_PER_PERIOD:
            return f"{self._window_months} month{'s' * (self._window_months > 1)}"
        return span_in_words(self.within, dated)

    def description(self, dated: bool) -> str:
        where = f" where {self.path.where}" * bool(self.path.where)
        ahead = f"in the next {self.window_in_words(dated)}"
        if self.aggregate == "any":
            return f"whether {self.path.table} has a row{where} {ahead}"
        subject = ".".join(filter(None, [self.path.table, self.column]))
        statistic = _AGGREGATE_WORDS.get(self.aggregate, self.aggregate)
        return f"the {statistic} of {subject}{where} {ahead}"

    def latest_usable_cut_off(self, extent: TimeRange, dated: bool) -> float:
        """Returns the latest round time whose target window ends within the log."""
        if self.period in MONTHS_PER_PERIOD:
            return float(
                start_of_later_month(np.array(extent.just_after_end), -self._window_months)
            )
        if self.period:
            return (
                extent.just_after_end - math.ceil(self.within / SECONDS_PER_WEEK) * SECONDS_PER_WEEK
            )
        return (
            (extent.just_after_end - self.within)
            // self._cut_off_resolution(dated)
            * self._cut_off_resolution(dated)
        )

    def check_window_has_ended(self, latest: float, database: Database, dated: bool) -> None:
        """Refuses a cut-off whose target window runs past the end of the log. Such a window would
        wrongly count as having no events."""
        extent = database.time_range(self.path.table)
        at_fit = database.table_specs[self.path.table].extent
        end = self.window_ends(np.array([max(latest, 0) if self.period else latest]))[0]
        if extent and end > extent.just_after_end + (at_fit or extent).longest_pause * (
            not self.period
        ):
            raise InputError(
                f"The outcomes from {format_time(latest, dated)} are not yet known: they need "
                f"{self.path.table} up to {format_time(end, dated)}, but that table stops at "
                f"{format_time(extent.end, dated)}. Give an earlier time in at, or the later "
                "events."
            )

    def choose_cut_off_times(
        self, extent: TimeRange, dated: bool, tested: bool, max_count: int
    ) -> Array:
        """Returns up to about `max_count` cut-off times, in order. They are spaced so that one
        cut-off lies exactly one target window before another."""
        grain, last = self._cut_off_resolution(dated), self.latest_usable_cut_off(extent, dated)
        # Training, validation and the test each need a window, and some history must precede them.
        windows = 2 + tested
        spare = last - (windows - 1) * self.within - extent.start
        if spare < grain / 2:
            history = span_in_words((extent.just_after_end - extent.start) // grain * grain, dated)
            raise InputError(
                f"The history is too short for within: {self.path.table} covers {history}, from "
                f"{format_time(extent.start, dated)} to {format_time(extent.end, dated)}. "
                f"Training{', validation and testing' if tested else ' and validation'} each need "
                f"a separate window of {span_in_words(self.within, dated)}, so the history must be "
                f"over {windows} times that long. Give a shorter within, or a longer history."
            )
        first = extent.start + min(self.within, spare / 4)
        step = (last - first) / min(max(max_count, MIN_CUT_OFFS), _MAX_CUT_OFFS)
        if step < self.within:
            step = self.within / min(_MAX_CUT_OFFS_PER_WINDOW, math.floor(self.within / step))
        if self.period:
            size = mean_period_seconds(self.period)
            back = np.arange(0, int((last - first) / size) + 1, max(1, round(step / size)))[::-1]
            if self.period in MONTHS_PER_PERIOD:
                return start_of_later_month(np.array(last), -back * MONTHS_PER_PERIOD[self.period])
            return last - back * SECONDS_PER_WEEK
        lags = np.ceil(np.arange((last - first) // step + 1) * step / grain - 1e-9) * grain
        return np.unique(last - lags[last - lags > extent.start])

    @property
    def _window_months(self) -> int:
        return round(12 * self.within / SECONDS_PER_YEAR)

    def _cut_off_resolution(self, dated: bool) -> float:
        sizes = SECONDS_PER_UNIT.values() if dated else [1]
        return next(
            (size for size in sizes if self.within % size == 0),
            self.within / _MAX_CUT_OFFS_PER_WINDOW,
        )
