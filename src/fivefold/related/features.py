"""Derived features, and the statistics of events that they can compute.

Saved models store the statistics' names, so the meaning of a name must never change.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np

from fivefold.arrays import Array
from fivefold.related.histories import Histories
from fivefold.related.paths import Field
from fivefold.tables.units import DAY

A_YEAR_AGO = 364 * DAY  # 52 weeks, so that the weekday is the same
_DECIMALS = 6  # for times and decayed sums; further digits are rounding error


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
    def grows(self) -> bool:
        """Whether the feature drifts merely because time passes, as an age or a lifetime total
        does."""
        return STATISTICS[self.statistic].grows and (not self.span or self.statistic == "rate")


class Past:
    """Statistics of when each row's past events happened. Times are given in multiples of `unit`,
    and `lag` is added to every time since an event.

    A time unit, such as a day, is *active* if it has at least one event. An *interval* is the wait
    from the last event of one active unit to the first event of the next.
    """

    def __init__(self, histories: Histories, unit: float, lag: float) -> None:
        self.events, self.unit, self.lag = histories, unit, lag

    def count(self, span: float) -> Array:
        return self.events.count(span)

    def count_a_year_ago(self, span: float) -> Array:
        return self.events.count(A_YEAR_AGO) - self.events.count(A_YEAR_AGO - span)

    def faded_count(self, half_life: float) -> Array:
        return _to_now(self.events, self.events.faded_count(half_life), half_life)

    def occasions(self, span: float) -> Array:
        return self.events.total(self._occasions, span)

    def recency(self, _: float) -> Array:
        return self._in_units(self.events.recency + self.lag)

    def age(self, _: float) -> Array:
        return self._in_units(self.events.age + self.lag)

    def rate(self, span: float) -> Array:
        """Returns the active time units per `span`, shrunk as if one more span had been empty."""
        return np.round(self.occasions(0) / (1 + self.age(0) * self.unit / span), _DECIMALS)

    def mean_pause(self, _: float) -> Array:
        return self._in_units(self._pauses.mean(0))

    def last_pause(self, _: float) -> Array:
        return self._in_units(self.events.greatest(self._pauses.values, self._same_occasion))

    def pause_spread(self, _: float) -> Array:
        return self._in_units(self._pauses.spread(0))

    def overdue(self, _: float) -> Array:
        """Returns the time since the last event, divided by the mean interval between events."""
        return np.round(self.recency(0) / np.maximum(self.mean_pause(0), 1), _DECIMALS)

    def last_row(self, _: float) -> Array:
        """Returns the table position of each row's last event, or of the first of tied ones."""
        return -self.events.greatest(-1.0 * self.events.positions, self.events.tied)

    def _in_units(self, times: Array) -> Array:
        return np.round(times / self.unit, _DECIMALS)

    @cached_property
    def _same_occasion(self) -> Array:
        return self.events.carried * (np.diff(self.events.times // self.unit, prepend=np.nan) == 0)

    @cached_property
    def _occasions(self) -> Array:
        return self.events.running(1 - self._same_occasion)

    @cached_property
    def _pauses(self) -> "Amounts":
        pauses = np.diff(self.events.times, prepend=np.nan)
        return Amounts(
            self.events, np.where(self.events.carried > self._same_occasion, pauses, np.nan)
        )


def _to_now(events: Histories, sums: Array, half_life: float) -> Array:
    """Decays sums from the time of each row's last event to the row's own time."""
    return np.round(sums * np.exp2(-np.nan_to_num(events.recency) / half_life), _DECIMALS)


class Amounts:
    """Statistics of one numeric value of each row's past events. NaN marks a missing value."""

    def __init__(self, events: Histories, values: Array) -> None:
        self.events, self.values = events, values
        self.complete = not np.isnan(values).any()
        self._faded = cache(partial(self.events.faded, values))

    def sum(self, span: float) -> Array:
        return self.events.total(self._sums, span)

    def mean(self, span: float) -> Array:
        return self.sum(span) / self._count(span)

    def faded_sum(self, half_life: float) -> Array:
        return _to_now(self.events, self._faded(half_life), half_life)

    def faded_mean(self, half_life: float) -> Array:
        if self.complete:
            return self._faded(half_life) / self.events.faded_count(half_life)
        return self._faded(half_life) / self.events.faded(self._known, half_life)

    def max(self, _: float) -> Array:
        return self.events.greatest(self.values)

    def min(self, _: float) -> Array:
        return -self.events.greatest(-self.values)

    def spread(self, _: float) -> Array:
        """Returns the standard deviation. One below a millionth of the mean is rounding error, and
        is set to 0."""
        count, mean = self._count(0), self.mean(0)
        variance = self.events.total(self.events.running(self.values**2)) / count - mean**2
        return np.where(count > 1, np.sqrt(variance * (variance > 1e-12 * mean**2) + 0.0), np.nan)

    def last(self, _: float) -> Array:
        """Returns the last value. Events tied for last are averaged, so their order does not
        matter."""
        sums, counts = (
            self.events.running(v, self.events.tied) for v in (self.values, self._known)
        )
        return self.events.latest(sums) / self.events.latest(counts)

    def last_code(self, _: float) -> Array:
        return self.events.greatest(
            np.where(self.values < 0, np.nan, self.values), self.events.tied
        )

    def distinct(self, _: float) -> Array:
        codes = self.values.astype(np.int32)
        new = self.events.kernels.is_new(codes, self.events.carried, codes.max(initial=0) + 1)
        return self.events.total(self.events.running(new))

    def _count(self, span: float) -> Array:
        return self.events.count(span) if self.complete else self.events.total(self._counts, span)

    @cached_property
    def _known(self) -> Array:
        return 1.0 * (self.values == self.values)

    @cached_property
    def _sums(self) -> Array:
        return self.events.running(self.values)

    @cached_property
    def _counts(self) -> Array:
        return self.events.running(self._known)


class Statistic(NamedTuple):
    of: Callable[..., Array]
    words: str  # the feature's name, with {} for the table or the column
    grows: bool = False  # whether its all-time value drifts merely because time passes


_WEIGHTED = ", weighted by a half-life of {span}"
OF_TIMES = {
    "count": Statistic(Past.count, "number of {}{window}", True),
    "count a year ago": Statistic(Past.count_a_year_ago, "number of {}, next {span} a year ago"),
    "faded count": Statistic(Past.faded_count, "number of {}" + _WEIGHTED),
    "occasions": Statistic(Past.occasions, "{units} with {}{window}", True),
    "recency": Statistic(Past.recency, "{units} since the last of {}", True),
    "age": Statistic(Past.age, "{units} since the first of {}", True),
    "rate": Statistic(Past.rate, "{units} with {}, per {span}", True),
    "mean pause": Statistic(Past.mean_pause, "mean {units} between {}", True),
    "last pause": Statistic(Past.last_pause, "{units} between the last two of {}", True),
    "pause spread": Statistic(Past.pause_spread, "spread of the {units} between {}", True),
    "overdue": Statistic(Past.overdue, "time since the last of {}, over the usual", True),
}
OF_AMOUNTS = {
    "sum": Statistic(Amounts.sum, "sum of {}{window}", True),
    "mean": Statistic(Amounts.mean, "{mean} of {}{window}"),
    "faded sum": Statistic(Amounts.faded_sum, "{sum} of {}" + _WEIGHTED),
    "faded mean": Statistic(Amounts.faded_mean, "{mean} of {}" + _WEIGHTED),
    "max": Statistic(Amounts.max, "highest {}", True),
    "min": Statistic(Amounts.min, "lowest {}", True),
    "spread": Statistic(Amounts.spread, "spread of {}", True),
    "last": Statistic(Amounts.last, "last {}"),
    "last code": Statistic(Amounts.last_code, "last {}"),
    "distinct": Statistic(Amounts.distinct, "number of different {}", True),
}
# Features of a look-up's row: a cell as it is, or the time since a date that has already passed.
OF_A_ROW = {
    "cell": Statistic(Past.last_row, "{}"),
    "since": Statistic(Past.last_row, "{units} since {}", True),
}
STATISTICS = OF_TIMES | OF_AMOUNTS | OF_A_ROW
