"""Many series of unequal length, stored end to end in one array."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from fivefold.arrays import Array

STEPS_PER_BATCH = 1_000_000  # working in batches avoids whole copies of a large table


def run_indices_and_positions(lengths: Array) -> tuple[Array, Array]:
    """For runs of these lengths laid end to end, returns each element's run and position in it."""
    run = np.repeat(np.arange(len(lengths)), lengths)
    return run, np.arange(len(run)) - (np.cumsum(lengths) - lengths)[run]


def series_index_batches(lengths: Array) -> Iterator[Array]:
    """Yields the numbers of the series with these lengths, in batches of about a million steps."""
    cuts = np.flatnonzero(np.diff(np.cumsum(lengths) // STEPS_PER_BATCH)) + 1
    return (np.arange(*ends) for ends in pairwise([0, *cuts, len(lengths)]))


def forward_fill(values: Array, run_starts: Array) -> Array:
    """Replaces each NaN by the value before it, but never across the start of a run."""
    source = np.where(np.isnan(values), 0, np.arange(len(values)))
    source[run_starts] = run_starts
    return values[np.maximum.accumulate(source)]


@dataclass(frozen=True, eq=False)
class Panel:
    """Every step of every series, with NaN for a missing value."""

    lengths: Array
    values: Array
    times: Array
    known: Array  # [steps, columns]: the columns whose future is known, encoded as in `Rows`

    def __len__(self) -> int:
        return len(self.lengths)

    def __add__(self, other: "Panel") -> "Panel":
        parts = (self.lengths, self.values, self.times, self.known)
        others = (other.lengths, other.values, other.times, other.known)
        return Panel(*map(np.concatenate, zip(parts, others, strict=True)))

    @cached_property
    def end_indices(self) -> Array:
        return np.cumsum(self.lengths)

    @cached_property
    def start_indices(self) -> Array:
        return self.end_indices - self.lengths

    def flat_indices(self, series: Array, origins: Array, offsets: Array) -> Array:
        """Returns the index of the step at each offset from each origin; −1 outside the series.

        The result is [windows, offsets]. An origin is a count of past steps, so offset 0 is the
        first step ahead.
        """
        at, lengths = origins[:, None] + offsets, self.lengths[series, None]
        return np.where((at >= 0) & (at < lengths), self.start_indices[series, None] + at, -1)

    def values_at(self, indices: Array) -> Array:
        return np.where(indices >= 0, self.values[indices], np.nan)

    def select_series(self, series: Array, lengths: Array | None = None) -> "Panel":
        """Returns these series, cut to their first `lengths` steps (possibly 0) if given."""
        lengths = self.lengths[series] if lengths is None else lengths
        run, position = run_indices_and_positions(lengths)
        kept = self.start_indices[series][run] + position
        return Panel(lengths, self.values[kept], self.times[kept], self.known[kept])

    def hide_values_after(self, past_lengths: Array) -> "Panel":
        """Returns a copy in which each series is NaN after its first `past_lengths` steps."""
        series, position = run_indices_and_positions(self.lengths)
        return replace(self, values=np.where(position < past_lengths[series], self.values, np.nan))

    def with_future_steps(self, times: Array, known: Array) -> "Panel":
        """Appends steps whose values are not yet known. `times` is [series, steps]."""
        at = np.repeat(self.end_indices, times.shape[1])
        flat = known.reshape(times.size, known.shape[2])
        return Panel(
            self.lengths + times.shape[1],
            np.insert(self.values, at, np.nan),
            np.insert(self.times, at, times.ravel()),
            np.insert(self.known, at, flat, axis=0),
        )

    def mean_seasonal_naive_errors(self, season: int, power: int) -> Array:
        """Returns each series' mean of |y − y a season earlier| ** power; NaN with no such pair.

        A series that is no longer than a season is compared with its previous step instead.
        """
        series, position = run_indices_and_positions(self.lengths)
        lag = np.where(self.lengths > season, season, 1)[series]
        errors = np.abs(self.values - self.values[(np.arange(len(lag)) - lag).clip(0)]) ** power
        used = (position >= lag) & ~np.isnan(errors)
        totals, counts = (np.bincount(series[used], w, len(self)) for w in (errors[used], None))
        return np.divide(totals, counts, out=np.full(len(self), np.nan), where=counts > 0)
