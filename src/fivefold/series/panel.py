"""Many series of unequal length, end to end in one array."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fivefold.arrays import Array


def ranges(lengths: Array) -> tuple[Array, Array]:
    """For runs of these lengths, end to end: which run each place is in, and how far into it."""
    run = np.repeat(np.arange(len(lengths)), lengths)
    return run, np.arange(len(run)) - (np.cumsum(lengths) - lengths)[run]


@dataclass(frozen=True, eq=False)
class Panel:
    """Every step of every series, with NaN for a missing value. A series' first value is there."""

    lengths: Array
    values: Array
    times: Array
    known: Array  # [steps, columns], as `Rows` holds them

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def ends(self) -> Array:
        return np.cumsum(self.lengths)

    def places(self, series: Array, origins: Array, offsets: Array) -> Array:
        """[windows, offsets]: where the step so far from each origin is; −1 outside its series.

        An origin is a count of steps in the past, so offset 0 is the first step ahead.
        """
        at, lengths = origins[:, None] + offsets, self.lengths[series, None]
        return np.where((at >= 0) & (at < lengths), self.ends[series, None] - lengths + at, -1)

    def values_at(self, places: Array) -> Array:
        return np.where(places >= 0, self.values[places], np.nan)

    def _keeping(self, kept: Array, lengths: Array) -> "Panel":
        return Panel(lengths, self.values[kept], self.times[kept], self.known[kept])

    def some(self, series: Array) -> "Panel":
        """`series` must be in order."""
        return self._keeping(np.isin(ranges(self.lengths)[0], series), self.lengths[series])

    def without_last(self, steps: int) -> "Panel":
        """A series may be left with nothing."""
        series, position = ranges(self.lengths)
        lengths = (self.lengths - steps).clip(0)
        return self._keeping(position < lengths[series], lengths)

    def followed_by(self, times: Array, known: Array) -> "Panel":
        """With steps whose values are yet to come: `times` is [series, steps]."""
        at, flat = np.repeat(self.ends, times.shape[1]), known.reshape(times.size, known.shape[2])
        return Panel(
            self.lengths + times.shape[1],
            np.insert(self.values, at, np.nan),
            np.insert(self.times, at, times.ravel()),
            np.insert(self.known, at, flat, axis=0),
        )

    def naive_errors(self, season: int, power: int) -> Array:
        """Each series' mean of |y − y a season before| to a power; NaN if there is no such pair."""
        series, position = ranges(self.lengths)
        lag = np.where(self.lengths > season, season, 1)[series]
        errors = np.abs(self.values - self.values[(np.arange(len(lag)) - lag).clip(0)]) ** power
        used = (position >= lag) & ~np.isnan(errors)
        totals, counts = (np.bincount(series[used], w, len(self)) for w in (errors[used], None))
        return np.divide(totals, counts, out=np.full(len(self), np.nan), where=counts > 0)
