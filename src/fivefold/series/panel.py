"""Many series of unequal length, stored end to end in one array."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from fivefold.arrays import Array

STEPS_AT_ONCE = 1_000_000  # working in batches avoids whole copies of a large table


def ranges(lengths: Array) -> tuple[Array, Array]:
    """For runs of these lengths laid end to end, returns each element's run and position in it."""
    run = np.repeat(np.arange(len(lengths)), lengths)
    return run, np.arange(len(run)) - (np.cumsum(lengths) - lengths)[run]


def in_parts(lengths: Array) -> Iterator[Array]:
    """Yields the numbers of the series with these lengths, in batches of about a million steps."""
    cuts = np.flatnonzero(np.diff(np.cumsum(lengths) // STEPS_AT_ONCE)) + 1
    return (np.arange(*ends) for ends in pairwise([0, *cuts, len(lengths)]))


def carried_forward(values: Array, firsts: Array) -> Array:
    """Replaces each NaN by the value before it, but never across the start of a run."""
    source = np.where(np.isnan(values), 0, np.arange(len(values)))
    source[firsts] = firsts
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
    def ends(self) -> Array:
        return np.cumsum(self.lengths)

    @cached_property
    def starts(self) -> Array:
        return self.ends - self.lengths

    def places(self, series: Array, origins: Array, offsets: Array) -> Array:
        """Returns the index of the step at each offset from each origin; −1 outside the series.

        The result is [windows, offsets]. An origin is a count of past steps, so offset 0 is the
        first step ahead.
        """
        at, lengths = origins[:, None] + offsets, self.lengths[series, None]
        return np.where((at >= 0) & (at < lengths), self.starts[series, None] + at, -1)

    def values_at(self, places: Array) -> Array:
        return np.where(places >= 0, self.values[places], np.nan)

    def some(self, series: Array, lengths: Array | None = None) -> "Panel":
        """Returns these series, cut to their first `lengths` steps (possibly 0) if given."""
        lengths = self.lengths[series] if lengths is None else lengths
        run, position = ranges(lengths)
        kept = self.starts[series][run] + position
        return Panel(lengths, self.values[kept], self.times[kept], self.known[kept])

    def blank_after(self, pasts: Array) -> "Panel":
        """Returns a copy in which each series is NaN after its first `past_lengths` steps."""
        series, position = ranges(self.lengths)
        return replace(self, values=np.where(position < pasts[series], self.values, np.nan))

    def followed_by(self, times: Array, known: Array) -> "Panel":
        """Appends steps whose values are not yet known. `times` is [series, steps]."""
        at, flat = np.repeat(self.ends, times.shape[1]), known.reshape(times.size, known.shape[2])
        return Panel(
            self.lengths + times.shape[1],
            np.insert(self.values, at, np.nan),
            np.insert(self.times, at, times.ravel()),
            np.insert(self.known, at, flat, axis=0),
        )

    def naive_errors(self, season: int, power: int) -> Array:
        """Returns each series' mean of |y − y a season earlier| ** power; NaN with no such pair."""
        series, position = ranges(self.lengths)
        lag = np.where(self.lengths > season, season, 1)[series]
        errors = np.abs(self.values - self.values[(np.arange(len(lag)) - lag).clip(0)]) ** power
        used = (position >= lag) & ~np.isnan(errors)
        totals, counts = (np.bincount(series[used], w, len(self)) for w in (errors[used], None))
        return np.divide(totals, counts, out=np.full(len(self), np.nan), where=counts > 0)
