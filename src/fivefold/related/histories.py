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
from fivefold.kernels import import_kernel_module
from fivefold.kernels.threads import allowed_threads, parallel_map
from fivefold.related.keys import EncodedKeys, positions_in_distinct_keys

_EVENTS_AND_ROWS_PER_CHUNK = 2**17  # few enough that the running sums stay in the CPU cache


@dataclass(frozen=True, eq=False)
class SortedEvents:
    distinct_keys: pl.Series
    key_offsets: Array  # where each key's events start, followed by the total count
    table_positions: Array  # the events' positions in their table
    times: Array

    @classmethod
    def from_keys_and_times(cls, keys: EncodedKeys, times: Array) -> "SortedEvents":
        """Sorts events by key and time, leaving out those that lack either. Ties keep the table's
        order."""
        kernels, distinct = import_kernel_module("event_sequences"), keys.distinct_keys
        codes = keys.codes.astype(np.int32, copy=False)
        order, starts = kernels.order_and_starts_by_key(codes, times, len(distinct))
        ordered, threads = np.empty(len(order)), allowed_threads()
        cuts = np.linspace(0, len(distinct), threads + 1).astype(int)
        parts = [starts[cuts[k] : cuts[k + 1] + 1] for k in range(threads)]
        parallel_map(
            lambda offsets: kernels.sort_groups_by_time(order, offsets, times, ordered), parts
        )
        return cls(distinct, starts, order, ordered)

    def first_event_positions(self, keys: pl.Series) -> Array:
        """Returns the table position of each key's earliest event, or −1 for a key with none."""
        has_events = np.diff(self.key_offsets) > 0
        first = np.full(len(self.distinct_keys) + 1, -1, np.int32)
        first[:-1][has_events] = self.table_positions[self.key_offsets[:-1][has_events]]
        return first[positions_in_distinct_keys(keys, self.distinct_keys)]

    def compute_statistics_per_row(
        self,
        keys: pl.Series,
        at: Array,
        compute: Callable[["EventHistories"], list[Array]],
        count: int,
    ) -> Array:
        """Applies `compute` to the event history of each row, given the rows' keys and times.

        `compute` returns `count` statistics, so the result has shape [count, rows].
        """
        codes = positions_in_distinct_keys(keys, self.distinct_keys)
        results = np.empty((count, len(at)))
        rows = np.argsort(codes, kind="stable")
        used, first = np.unique(codes[rows], return_index=True)
        sizes = np.where(used < 0, 0, self.key_offsets[used + 1] - self.key_offsets[used])
        ends = np.append(first[1:], len(rows))
        cuts = np.unique(
            (np.cumsum(sizes) + ends) // _EVENTS_AND_ROWS_PER_CHUNK, return_index=True
        )[1].tolist()

        def run(part: slice) -> None:
            chunk_rows, counts = rows[first[part][0] : ends[part][-1]], (ends - first)[part]
            stops, lengths = np.cumsum(sizes[part]), sizes[part]
            events = np.repeat(self.key_offsets[used[part]] - (stops - lengths), lengths)
            events += np.arange(stops[-1])
            same_key = np.ones(len(events))
            same_key[(stops - lengths)[lengths > 0]] = 0
            bounds = np.repeat(stops - lengths, counts), np.repeat(stops, counts)
            histories = EventHistories(
                self.table_positions[events], self.times[events], same_key, *bounds, at[chunk_rows]
            )
            with np.errstate(all="ignore"):  # a statistic of no events is NaN
                for line, values in zip(results, compute(histories), strict=True):
                    line[chunk_rows] = values

        parallel_map(run, map(slice, cuts, [*cuts[1:], len(used)]))
        return results


class EventHistories:
    """The events of a batch of keys, grouped by key, with the rows that need features from them.

    A running total has one entry before each event and one after the last. The events before a
    row's time are [key_start_index, past_end_index), and all the events of the row's key are
    [key_start_index, key_end_index). `same_key_as_previous` is 1 for an event with the same key as
    the event before, and 0 where a running total must restart.
    """

    def __init__(
        self, positions: Array, times: Array, same_key: Array, start: Array, end: Array, at: Array
    ) -> None:
        self.kernels = import_kernel_module("event_sequences")
        self.table_positions, self.times, self.same_key_as_previous = positions, times, same_key
        self.key_start_index, self.key_end_index, self.as_of_times = start, end, at
        self.past_end_index = self.kernels.first_index_at_or_after(times, start, end, at)
        self.window_start_index = cache(
            partial(_window_start_index, times, start, self.past_end_index, at)
        )
        self._decayed_counts: dict[float, Array] = {}
        self.decay_factors = cache(partial(_decay_factors, times, same_key))

    def running_sum(self, values: Array, carry: Array | None = None) -> Array:
        return self.kernels.running_sum_with_decay(
            values, self.same_key_as_previous if carry is None else carry
        )

    def value_at_last_event(self, running: Array, otherwise: float = np.nan) -> Array:
        """Returns the value of a running total just after each row's last past event."""
        return np.where(
            self.past_end_index > self.key_start_index, running[self.past_end_index], otherwise
        )

    def window_sum(self, running: Array, span: float = 0) -> Array:
        """Returns each row's sum over the last `span` of time; span 0 means all its past."""
        if not span:
            return self.value_at_last_event(running, 0)
        first = self.window_start_index(span)
        return self.value_at_last_event(running, 0) - np.where(
            first > self.key_start_index, running[first], 0
        )

    def window_count(self, span: float = 0) -> Array:
        return self.past_end_index - (
            self.window_start_index(span) if span else self.key_start_index
        )

    def decayed_sum_at_last_event(self, values: Array, half_life: float) -> Array:
        """Returns each row's sum as of its last event, with weights halving every `half_life`."""
        return self.value_at_last_event(self.running_sum(values, self.decay_factors(half_life)), 0)

    def decayed_count_at_last_event(self, half_life: float) -> Array:
        if half_life not in self._decayed_counts:
            self._decayed_counts[half_life] = self.decayed_sum_at_last_event(
                np.ones(len(self.times)), half_life
            )
        return self._decayed_counts[half_life]

    def past_max(self, values: Array, carry: Array | None = None) -> Array:
        carry = self.same_key_as_previous if carry is None else carry
        return self.value_at_last_event(self.kernels.running_max(values, carry))

    @cached_property
    def same_time_as_previous(self) -> Array:
        """1 for each event that has the same key and time as the event before, and otherwise 0."""
        return self.same_key_as_previous * (np.diff(self.times, prepend=np.nan) == 0)

    @cached_property
    def time_since_last(self) -> Array:
        return self.as_of_times - self.value_at_last_event(np.append(np.nan, self.times))

    @cached_property
    def time_since_first(self) -> Array:
        first = np.append(self.times, np.nan)[self.key_start_index]
        return np.where(
            self.past_end_index > self.key_start_index, self.as_of_times - first, np.nan
        )

    def aggregate_future(self, reduction: np.ufunc, values: Array, ends: Array) -> Array:
        """Reduces the values of the events from each row's time until `ends`; NaN if there are
        none.

        This looks into the future, so it is for targets and never for features.
        """
        end = self.kernels.first_index_at_or_after(
            self.times, self.past_end_index, self.key_end_index, ends
        )
        bounds = np.column_stack([self.past_end_index, end]).ravel()
        reduced = reduction.reduceat(np.append(values, 0), bounds)[::2]
        return np.where(end > self.past_end_index, reduced, np.nan)


def _window_start_index(times: Array, start: Array, stop: Array, at: Array, span: float) -> Array:
    return import_kernel_module("event_sequences").first_index_at_or_after(
        times, start, stop, at - span
    )


def _decay_factors(times: Array, same_key: Array, half_life: float) -> Array:
    """Returns, for each event, the factor by which a running sum decays since the event before."""
    return same_key * np.exp2(-np.maximum(np.diff(times, prepend=times[:1]), 0) / half_life)


@cache
def compile_kernels() -> None:
    """Compiles the Numba kernels ahead of their first use, so that the budget is not charged."""

    def measure(events: EventHistories) -> list[Array]:
        new = events.kernels.is_first_occurrence(
            np.zeros(1, np.int32), events.same_key_as_previous, 1
        )
        return [events.past_max(new), events.value_at_last_event(events.running_sum(new))]

    SortedEvents.from_keys_and_times(
        EncodedKeys.from_cells(pl.Series([1])), np.zeros(1)
    ).compute_statistics_per_row(pl.Series([1]), np.ones(1), measure, 2)
