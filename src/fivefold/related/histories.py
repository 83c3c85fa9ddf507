"""Events sorted by key and time, and statistics of those before each row's time.

Running sums are kept along each key's events. A window at any cut-off is then two searches, so the
cost is that of the events plus the rows. A sum starts again at each key and runs forward, so not
even its rounding depends on a later event.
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

_AT_ONCE = 2**17  # events and rows; their running sums then stay in the processor's cache


@dataclass(frozen=True, eq=False)
class Events:
    keys: pl.Series  # each once
    starts: Array  # of each key's events, and then their end
    order: Array  # the events' positions in their table
    times: Array

    @classmethod
    def of(cls, keys: Coded, times: Array) -> "Events":
        """Rows with no key or no time are left out. Ties keep the table's order."""
        kernels, distinct = compiled("running"), keys.distinct
        codes = keys.codes.astype(np.int32, copy=False)
        order, starts = kernels.grouped(codes, times, len(distinct))
        ordered, threads = np.empty(len(order)), allowed()
        cuts = np.linspace(0, len(distinct), threads + 1).astype(int)
        parts = [starts[cuts[k] : cuts[k + 1] + 1] for k in range(threads)]
        parallel_map(lambda own: kernels.sort_within(order, own, times, ordered), parts)
        return cls(distinct, starts, order, ordered)

    def first_rows(self, keys: pl.Series) -> Array:
        """The position in the table of each key's earliest row; −1 if it has none."""
        some = np.diff(self.starts) > 0
        first = np.full(len(self.keys) + 1, -1, np.int32)
        first[:-1][some] = self.order[self.starts[:-1][some]]
        return first[positions_in(keys, self.keys)]

    def measured(
        self, keys: pl.Series, at: Array, measure: Callable[["Histories"], list[Array]], count: int
    ) -> Array:
        """[count, rows]: what `measure` gives for each row's key and time."""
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
    """The events of some keys, one key after another, and the rows that ask about them.

    A running total has an entry before each event and one after the last. A row's own past is
    [start, stop), and all of its key's events are [start, end).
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
        """Its value after each row's last event."""
        return np.where(self.stop > self.start, running[self.stop], otherwise)

    def total(self, running: Array, span: float = 0) -> Array:
        """Over the last `span`; or if that is 0, over all the past."""
        if not span:
            return self.latest(running, 0)
        first = self.since(span)
        return self.latest(running, 0) - np.where(first > self.start, running[first], 0)

    def count(self, span: float = 0) -> Array:
        return self.stop - (self.since(span) if span else self.start)

    def faded(self, values: Array, half_life: float) -> Array:
        """The sum in which an event's weight halves with each `half_life`, at the last event."""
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
        """1 for an event at the same moment as the one before it."""
        return self.carried * (np.diff(self.times, prepend=np.nan) == 0)

    @cached_property
    def recency(self) -> Array:
        return self.at - self.latest(np.append(np.nan, self.times))

    @cached_property
    def age(self) -> Array:
        first = np.append(self.times, np.nan)[self.start]
        return np.where(self.stop > self.start, self.at - first, np.nan)

    def ahead(self, reduction: np.ufunc, values: Array, ends: Array) -> Array:
        """Of the events in [at, ends): for targets only. NaN if there is none."""
        end = self.kernels.first_from(self.times, self.stop, self.end, ends)
        bounds = np.column_stack([self.stop, end]).ravel()
        reduced = reduction.reduceat(np.append(values, 0), bounds)[::2]
        return np.where(end > self.stop, reduced, np.nan)


def _since(times: Array, start: Array, stop: Array, at: Array, span: float) -> Array:
    return compiled("running").first_from(times, start, stop, at - span)


def _fading(times: Array, carried: Array, half_life: float) -> Array:
    """The share of the running sum that is left by each event."""
    return carried * np.exp2(-np.maximum(np.diff(times, prepend=times[:1]), 0) / half_life)


@cache
def load_kernels() -> None:
    """They are compiled on first use, which a budget is not to pay for."""

    def measure(events: Histories) -> list[Array]:
        new = events.kernels.is_new(np.zeros(1, np.int32), events.carried, 1)
        return [events.greatest(new), events.latest(events.running(new))]

    Events.of(Coded.of(pl.Series([1])), np.zeros(1)).measured(
        pl.Series([1]), np.ones(1), measure, 2
    )
