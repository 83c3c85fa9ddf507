"""Derived features, and the statistics of events that they can compute.

Saved models store the statistics' names, so the meaning of a name must never change.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np

from fivefold.arrays import Array
from fivefold.related.histories import EventHistories
from fivefold.related.paths import Field
from fivefold.tables.units import SECONDS_PER_DAY

SECONDS_PER_52_WEEKS = 364 * SECONDS_PER_DAY  # 52 weeks, so that the weekday is the same
ROUNDING_DECIMALS = 6  # for times and decayed sums; further digits are rounding error


@dataclass(frozen=True)
class Feature:
    name: str
    statistic: str
    field: Field | None = None
    # What is read from the field: its "number", a category's "code", the "delay" until a second
    # date, or a 0/1 flag for a "missing" value or for one "level".
    measure: str = "number"
    level: str | None = None  # that level; or a date's period, or the part of the cut-off's date
    span: float = 0  # a window's length or a half-life; 0 for all the past

    @property
    def drifts_with_time(self) -> bool:
        """Whether the feature drifts merely because time passes, as an age or a lifetime total
        does."""
        return STATISTICS[self.statistic].drifts_with_time and (
            not self.span or self.statistic == "rate"
        )


class TimingStatistics:
    """Statistics of when each row's past events happened. Times are given in multiples of `unit`,
    and `lag` is added to every time since an event.

    A time unit, such as a day, is *active* if it has at least one event. An *interval* is the wait
    from the last event of one active unit to the first event of the next.
    """

    def __init__(self, histories: EventHistories, unit: float, lag: float) -> None:
        self.histories, self.time_unit, self.recency_offset = histories, unit, lag

    def count(self, span: float) -> Array:
        return self.histories.window_count(span)

    def count_a_year_ago(self, span: float) -> Array:
        return self.histories.window_count(SECONDS_PER_52_WEEKS) - self.histories.window_count(
            SECONDS_PER_52_WEEKS - span
        )

    def decayed_count(self, half_life: float) -> Array:
        return _decay_to_row_time(
            self.histories, self.histories.decayed_count_at_last_event(half_life), half_life
        )

    def active_unit_count(self, span: float) -> Array:
        return self.histories.window_sum(self._running_active_units, span)

    def time_since_last(self, _: float) -> Array:
        return self._in_time_units(self.histories.time_since_last + self.recency_offset)

    def time_since_first(self, _: float) -> Array:
        return self._in_time_units(self.histories.time_since_first + self.recency_offset)

    def active_time_units_per_span(self, span: float) -> Array:
        """Returns the active time units per `span`, shrunk as if one more span had been empty."""
        return np.round(
            self.active_unit_count(0) / (1 + self.time_since_first(0) * self.time_unit / span),
            ROUNDING_DECIMALS,
        )

    def mean_interval(self, _: float) -> Array:
        return self._in_time_units(self._intervals_as_value_statistics.mean(0))

    def last_interval(self, _: float) -> Array:
        return self._in_time_units(
            self.histories.past_max(
                self._intervals_as_value_statistics.values, self._same_unit_as_previous
            )
        )

    def interval_std(self, _: float) -> Array:
        return self._in_time_units(self._intervals_as_value_statistics.std(0))

    def overdue_ratio(self, _: float) -> Array:
        """Returns the time since the last event, divided by the mean interval between events."""
        return np.round(
            self.time_since_last(0) / np.maximum(self.mean_interval(0), 1), ROUNDING_DECIMALS
        )

    def last_event_position(self, _: float) -> Array:
        """Returns the table position of each row's last event, or of the first of tied ones."""
        return -self.histories.past_max(
            -1.0 * self.histories.table_positions, self.histories.same_time_as_previous
        )

    def _in_time_units(self, times: Array) -> Array:
        return np.round(times / self.time_unit, ROUNDING_DECIMALS)

    @cached_property
    def _same_unit_as_previous(self) -> Array:
        return self.histories.same_key_as_previous * (
            np.diff(self.histories.times // self.time_unit, prepend=np.nan) == 0
        )

    @cached_property
    def _running_active_units(self) -> Array:
        return self.histories.running_sum(1 - self._same_unit_as_previous)

    @cached_property
    def _intervals_as_value_statistics(self) -> "ValueStatistics":
        pauses = np.diff(self.histories.times, prepend=np.nan)
        return ValueStatistics(
            self.histories,
            np.where(
                self.histories.same_key_as_previous > self._same_unit_as_previous, pauses, np.nan
            ),
        )


def _decay_to_row_time(events: EventHistories, sums: Array, half_life: float) -> Array:
    """Decays sums from the time of each row's last event to the row's own time."""
    return np.round(
        sums * np.exp2(-np.nan_to_num(events.time_since_last) / half_life), ROUNDING_DECIMALS
    )


class ValueStatistics:
    """Statistics of one numeric value of each row's past events. NaN marks a missing value."""

    def __init__(self, events: EventHistories, values: Array) -> None:
        self.histories, self.values = events, values
        self.has_no_missing = not np.isnan(values).any()
        self._decayed_sum_at_last = cache(partial(self.histories.decayed_sum_at_last_event, values))

    def sum(self, span: float) -> Array:
        return self.histories.window_sum(self._running_sums, span)

    def mean(self, span: float) -> Array:
        return self.sum(span) / self._non_missing_count(span)

    def decayed_sum(self, half_life: float) -> Array:
        return _decay_to_row_time(self.histories, self._decayed_sum_at_last(half_life), half_life)

    def decayed_mean(self, half_life: float) -> Array:
        if self.has_no_missing:
            return self._decayed_sum_at_last(
                half_life
            ) / self.histories.decayed_count_at_last_event(half_life)
        return self._decayed_sum_at_last(half_life) / self.histories.decayed_sum_at_last_event(
            self._is_present, half_life
        )

    def max(self, _: float) -> Array:
        return self.histories.past_max(self.values)

    def min(self, _: float) -> Array:
        return -self.histories.past_max(-self.values)

    def std(self, _: float) -> Array:
        """Returns the standard deviation. One below a millionth of the mean is rounding error, and
        is set to 0."""
        count, mean = self._non_missing_count(0), self.mean(0)
        variance = (
            self.histories.window_sum(self.histories.running_sum(self.values**2)) / count - mean**2
        )
        return np.where(count > 1, np.sqrt(variance * (variance > 1e-12 * mean**2) + 0.0), np.nan)

    def last(self, _: float) -> Array:
        """Returns the last value. Events tied for last are averaged, so their order does not
        matter."""
        sums, counts = (
            self.histories.running_sum(v, self.histories.same_time_as_previous)
            for v in (self.values, self._is_present)
        )
        return self.histories.value_at_last_event(sums) / self.histories.value_at_last_event(counts)

    def last_level_code(self, _: float) -> Array:
        return self.histories.past_max(
            np.where(self.values < 0, np.nan, self.values), self.histories.same_time_as_previous
        )

    def distinct_count(self, _: float) -> Array:
        codes = self.values.astype(np.int32)
        new = self.histories.kernels.is_first_occurrence(
            codes, self.histories.same_key_as_previous, codes.max(initial=0) + 1
        )
        return self.histories.window_sum(self.histories.running_sum(new))

    def _non_missing_count(self, span: float) -> Array:
        return (
            self.histories.window_count(span)
            if self.has_no_missing
            else self.histories.window_sum(self._running_non_missing_counts, span)
        )

    @cached_property
    def _is_present(self) -> Array:
        return 1.0 * (self.values == self.values)

    @cached_property
    def _running_sums(self) -> Array:
        return self.histories.running_sum(self.values)

    @cached_property
    def _running_non_missing_counts(self) -> Array:
        return self.histories.running_sum(self._is_present)


class Statistic(NamedTuple):
    compute: Callable[..., Array]
    name_template: str  # the feature's name, with {} for the table or the column
    drifts_with_time: bool = False  # whether its all-time value drifts merely because time passes


_DECAYED_FEATURE_NAME_SUFFIX = ", weighted by a half-life of {span}"
TIMING_STATISTICS = {
    "count": Statistic(TimingStatistics.count, "number of {}{window}", True),
    "count a year ago": Statistic(
        TimingStatistics.count_a_year_ago, "number of {}, next {span} a year ago"
    ),
    "faded count": Statistic(
        TimingStatistics.decayed_count, "number of {}" + _DECAYED_FEATURE_NAME_SUFFIX
    ),
    "occasions": Statistic(TimingStatistics.active_unit_count, "{units} with {}{window}", True),
    "recency": Statistic(TimingStatistics.time_since_last, "{units} since the last of {}", True),
    "age": Statistic(TimingStatistics.time_since_first, "{units} since the first of {}", True),
    "rate": Statistic(
        TimingStatistics.active_time_units_per_span, "{units} with {}, per {span}", True
    ),
    "mean pause": Statistic(TimingStatistics.mean_interval, "mean {units} between {}", True),
    "last pause": Statistic(
        TimingStatistics.last_interval, "{units} between the last two of {}", True
    ),
    "pause spread": Statistic(
        TimingStatistics.interval_std, "spread of the {units} between {}", True
    ),
    "overdue": Statistic(
        TimingStatistics.overdue_ratio, "time since the last of {}, over the usual", True
    ),
}
VALUE_STATISTICS = {
    "sum": Statistic(ValueStatistics.sum, "sum of {}{window}", True),
    "mean": Statistic(ValueStatistics.mean, "{mean} of {}{window}"),
    "faded sum": Statistic(
        ValueStatistics.decayed_sum, "{sum} of {}" + _DECAYED_FEATURE_NAME_SUFFIX
    ),
    "faded mean": Statistic(
        ValueStatistics.decayed_mean, "{mean} of {}" + _DECAYED_FEATURE_NAME_SUFFIX
    ),
    "max": Statistic(ValueStatistics.max, "highest {}", True),
    "min": Statistic(ValueStatistics.min, "lowest {}", True),
    "spread": Statistic(ValueStatistics.std, "spread of {}", True),
    "last": Statistic(ValueStatistics.last, "last {}"),
    "last code": Statistic(ValueStatistics.last_level_code, "last {}"),
    "distinct": Statistic(ValueStatistics.distinct_count, "number of different {}", True),
}
# Features of a look-up's row: a cell as it is, or the time since a date that has already passed.
LOOK_UP_STATISTICS = {
    "cell": Statistic(TimingStatistics.last_event_position, "{}"),
    "since": Statistic(TimingStatistics.last_event_position, "{units} since {}", True),
}
STATISTICS = TIMING_STATISTICS | VALUE_STATISTICS | LOOK_UP_STATISTICS
