"""Events sorted by key and time, and statistics of the events that precede each row's time.

Running sums are kept along each key's events. The sum over a window at any cut-off then takes two
binary searches, so the cost grows with events plus rows. Each sum restarts at a new key and runs
forward, so not even its rounding depends on a later event.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.kernels import compiled
from fivefold.kernels.threads import allowed, parallel_map
from fivefold.related.keys import Coded, positions_in

_AT_ONCE = 2**17  # few enough that the running sums stay in the CPU cache


@dataclass(frozen=True, eq=False)
class Events:
    keys: pl.Series
    starts: Array  # where each key's events start, followed by the total count
    order: Array  # the events' positions in their table
    times: Array

    @classmethod
    def of(cls, keys: Coded, times: Array) -> "Events":
        """Sorts events by key and time, leaving out those that lack either. Ties keep the table's
        order."""
        kernels, distinct = compiled("running"), keys.distinct
        codes = keys.codes.astype(np.int32, copy=False)
        order, starts = kernels.grouped(codes, times, len(distinct))
        ordered, threads = np.empty(len(order)), allowed()
        cuts = np.linspace(0, len(distinct), threads + 1).astype(int)
        parts = [starts[cuts[k] : cuts[k + 1] + 1] for k in range(threads)]
        parallel_map(lambda own: kernels.sort_within(order, own, times, ordered), parts)
        return cls(distinct, starts, order, ordered)

    def first_rows(self, keys: pl.Series) -> Array:
        """Returns the table position of each key's earliest event, or −1 for a key with none."""
        some = np.diff(self.starts) > 0
        first = np.full(len(self.keys) + 1, -1, np.int32)
        first[:-1][some] = self.order[self.starts[:-1][some]]
        return first[positions_in(keys, self.keys)]

    def measured(
        self, keys: pl.Series, at: Array, measure: Callable[["Histories"], list[Array]], count: int
    ) -> Array:
        """Applies `compute` to the event history of each row, given the rows' keys and times.

        `compute` returns `count` statistics, so the result has shape [count, rows].
        """
        codes, found = positions_in(keys, self.keys), np.empty((count, len(at)))
        rows = np.argsort(codes, kind="stable")
        used, first = np.unique(codes[rows], return_index=True)
        sizes = np.where(used < 0, 0, self.starts[used + 1] - self.starts[used])
        ends = np.append(first[1:], len(rows))
        cuts = np.unique((np.cumsum(sizes) + ends) // _AT_ONCE, return_index=True)[1].tolist()

        def run(part: slice) -> None:
            own, counts = rows[first[part][0] : ends[part][-1]], (ends - first)[part]
            stops, lengths = np.cumsum(sizes[part]), sizes[part]
            events = np.repeat(self.starts[used[part]] - (stops - lengths), lengths)
            events += np.arange(stops[-1])
            carried = np.ones(len(events))
            carried[(stops - lengths)[lengths > 0]] = 0
            bounds = np.repeat(stops - lengths, counts), np.repeat(stops, counts)
            histories = Histories(self.order[events], self.times[events], carried, *bounds, at[own])
            with np.errstate(all="ignore"):  # a statistic of no events is NaN
                for line, values in zip(found, measure(histories), strict=True):
                    line[own] = values

        parallel_map(run, map(slice, cuts, [*cuts[1:], len(used)]))
        return found


class Histories:
    """The events of a batch of keys, grouped by key, with the rows that need features from them.

    A running total has one entry before each event and one after the last. The events before a
    row's time are [start, past_end), and all the events of the row's key are [start, key_end).
    `same_key` is 1 for an event with the same key as the event before, and 0 where a running total
    must restart.
    """

    def __init__(
        self, positions: Array, times: Array, carried: Array, start: Array, end: Array, at: Array
    ) -> None:
        self.kernels = compiled("running")
        self.positions, self.times, self.carried = positions, times, carried
        self.start, self.end, self.at = start, end, at
        self.stop = self.kernels.first_from(times, start, end, at)
        self.since = cache(partial(_since, times, start, self.stop, at))
        self._faded_counts: dict[float, Array] = {}
        self.fading = cache(partial(_fading, times, carried))

    def running(self, values: Array, carried: Array | None = None) -> Array:
        return self.kernels.running_sum(values, self.carried if carried is None else carried)

    def latest(self, running: Array, otherwise: float = np.nan) -> Array:
        """Returns the value of a running total just after each row's last past event."""
        return np.where(self.stop > self.start, running[self.stop], otherwise)

    def total(self, running: Array, span: float = 0) -> Array:
        """Returns each row's sum over the last `span` of time; span 0 means all its past."""
        if not span:
            return self.latest(running, 0)
        first = self.since(span)
        return self.latest(running, 0) - np.where(first > self.start, running[first], 0)

    def count(self, span: float = 0) -> Array:
        return self.stop - (self.since(span) if span else self.start)

    def faded(self, values: Array, half_life: float) -> Array:
        """Returns each row's sum as of its last event, with weights halving every `half_life`."""
        return self.latest(self.running(values, self.fading(half_life)), 0)

    def faded_count(self, half_life: float) -> Array:
        if half_life not in self._faded_counts:
            self._faded_counts[half_life] = self.faded(np.ones(len(self.times)), half_life)
        return self._faded_counts[half_life]

    def greatest(self, values: Array, carried: Array | None = None) -> Array:
        carried = self.carried if carried is None else carried
        return self.latest(self.kernels.running_max(values, carried))

    @cached_property
    def tied(self) -> Array:
        """1 for each event that has the same key and time as the event before, and otherwise 0."""
        return self.carried * (np.diff(self.times, prepend=np.nan) == 0)

    @cached_property
    def recency(self) -> Array:
        return self.at - self.latest(np.append(np.nan, self.times))

    @cached_property
    def age(self) -> Array:
        first = np.append(self.times, np.nan)[self.start]
        return np.where(self.stop > self.start, self.at - first, np.nan)

    def ahead(self, reduction: np.ufunc, values: Array, ends: Array) -> Array:
        """Reduces the values of the events from each row's time until `ends`; NaN if there are
        none.

        This looks into the future, so it is for targets and never for features.
        """
        end = self.kernels.first_from(self.times, self.stop, self.end, ends)
        bounds = np.column_stack([self.stop, end]).ravel()
        reduced = reduction.reduceat(np.append(values, 0), bounds)[::2]
        return np.where(end > self.stop, reduced, np.nan)


def _since(times: Array, start: Array, stop: Array, at: Array, span: float) -> Array:
    return compiled("running").first_from(times, start, stop, at - span)


def _fading(times: Array, carried: Array, half_life: float) -> Array:
    """Returns, for each event, the factor by which a running sum decays since the event before."""
    return carried * np.exp2(-np.maximum(np.diff(times, prepend=times[:1]), 0) / half_life)


@cache
def load_kernels() -> None:
    """Compiles the Numba kernels ahead of their first use, so that the budget is not charged."""

    def measure(events: Histories) -> list[Array]:
        new = events.kernels.is_new(np.zeros(1, np.int32), events.carried, 1)
        return [events.greatest(new), events.latest(events.running(new))]

    Events.of(Coded.of(pl.Series([1])), np.zeros(1)).measured(
        pl.Series([1]), np.ones(1), measure, 2
    )
