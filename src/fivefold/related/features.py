"""A derived column: which statistic it is, of what, and its name.

The names of the statistics are stored in models, so their meanings never change.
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

A_YEAR_AGO = 364 * DAY  # so that it was the same weekday
_DECIMALS = 6  # of times and faded sums, beyond which there is only rounding


@dataclass(frozen=True)
class Feature:
    name: str
    statistic: str
    field: Field | None = None
    measure: str = "number"  # of the field; or missing, code, delay, or level, which is 0 or 1
    level: str | None = None
    span: float = 0  # a window's length or a half-life; 0 for all the past

    @property
    def grows(self) -> bool:
        """Whether it moves with the mere passing of time."""
        return STATISTICS[self.statistic].grows and (not self.span or self.statistic == "rate")


class Past:
    """The statistics of when events happened. Times are in `unit`s, and `lag` is added to ages.

    Events in one such unit, as on one day, are one *occasion*.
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
        """Occasions in a `span`, as if the first had come after one more span with none."""
        return np.round(self.occasions(0) / (1 + self.age(0) * self.unit / span), _DECIMALS)

    def mean_pause(self, _: float) -> Array:
        return self._in_units(self._pauses.mean(0))

    def last_pause(self, _: float) -> Array:
        return self._in_units(self.events.greatest(self._pauses.values, self._same_occasion))

    def pause_spread(self, _: float) -> Array:
        return self._in_units(self._pauses.spread(0))

    def overdue(self, _: float) -> Array:
        return np.round(self.recency(0) / np.maximum(self.mean_pause(0), 1), _DECIMALS)

    def last_row(self, _: float) -> Array:
        """A position in the table. Of rows that tie, the first."""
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
    """Faded sums as of the last event, faded further to each row's time."""
    return np.round(sums * np.exp2(-np.nan_to_num(events.recency) / half_life), _DECIMALS)


class Amounts:
    """The statistics of a number that each event has. NaN is a missing one."""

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
        """The standard deviation. Where it is under a millionth of the mean, it is rounding."""
        count, mean = self._count(0), self.mean(0)
        variance = self.events.total(self.events.running(self.values**2)) / count - mean**2
        return np.where(count > 1, np.sqrt(variance * (variance > 1e-12 * mean**2) + 0.0), np.nan)

    def last(self, _: float) -> Array:
        """The mean over the last moment's events, so that their order does not matter."""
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
    words: str  # with {} for the events or their column
    grows: bool = False  # whether, over all the past, it moves with the mere passing of time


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
# A cell of a look-up's row; and the time since a date in it, once that has passed.
OF_A_ROW = {
    "cell": Statistic(Past.last_row, "{}"),
    "since": Statistic(Past.last_row, "{units} since {}", True),
}
STATISTICS = OF_TIMES | OF_AMOUNTS | OF_A_ROW
