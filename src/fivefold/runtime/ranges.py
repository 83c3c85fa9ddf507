"""Records each column's range in training, and warns of new values far outside that range."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import Notice
from fivefold.storage import stored
from fivefold.tables.names import about
from fivefold.tables.rows import Column, Rows

# Distances outside the training range are measured in widths of that range. A long tail puts an
# occasional row a few widths out, but not 5% of the rows, and no row a thousand widths out.
_FAR = 1
_MANY = 0.05
_ABSURD = 1000
# In a positive column, a value between 0 and this share of the training minimum is an outlier too.
_TINY = 0.1
# A change of units may cause no outliers, since a skewed column's range is wide, and holds every
# small number if it starts at 0. So magnitudes are compared too. A column counts as rescaled if
# most non-zero values lie a factor beyond the 1st or 99th percentile of the training magnitudes.
_OUTERMOST = 0.01
_FACTOR = 2
# With fewer non-zero values than these, a difference in magnitude might be chance.
_FEWEST_TRAINING = 100
_FEWEST_NEW = 10
# The training magnitudes come from a sample of this many cells or rows, whichever is more.
_SAMPLE_CELLS = 1_000_000
_SAMPLE_ROWS = 500
_FAR_OUT = (
    "Values of {} lie far outside the range seen in training, so their rows' predictions "
    "may be far off. Check the units, or fit again with rows like these."
)
_RESCALED = (
    "Most values of {} are far larger or smaller than in training, so the predictions may be far "
    "off. Check the units, or fit again with rows like these."
)


@stored("Ranges", "positions low high small large")
@dataclass(frozen=True, eq=False)
class Ranges:
    """The training range of each number or date column that is not constant."""

    positions: Array  # each column's position in the rows
    low: Array
    high: Array
    small: Array  # the 1st percentile of the non-zero magnitudes; 0 if unknown
    large: Array  # the 99th percentile of the non-zero magnitudes; infinite if unknown

    @classmethod
    def of(cls, rows: Rows) -> "Ranges":
        low, high = np.fmin.reduce(rows.values), np.fmax.reduce(rows.values)
        varied = np.array(
            [j for j in rows.positions("number", "date") if low[j] < high[j]], np.intp
        )
        step = len(rows) // max(_SAMPLE_CELLS // len(rows.columns), _SAMPLE_ROWS) + 1
        sizes = np.abs(rows.values[::step, varied])
        sizes = np.sort(np.where(sizes > 0, sizes, np.nan), axis=0)  # which puts NaN last
        counts, each = (sizes > 0).sum(axis=0), np.arange(len(varied))
        outer, known = (_OUTERMOST * counts).astype(np.intp), counts >= _FEWEST_TRAINING
        known &= ~np.isin(varied, rows.positions("date"))  # a date has no magnitude
        small = np.where(known, sizes[outer, each], 0)
        large = np.where(known, sizes[counts - 1 - outer, each], np.inf)
        return cls(varied, low[varied], high[varied], small, large)

    def notices(self, rows: Rows) -> list[Notice]:
        if len(rows) < _FEWEST_NEW:
            values, (floor, ceiling) = rows.values.take(self.positions, axis=1), self._near
            if not ((values < floor) | (values > ceiling)).any():
                return []  # a fast path, which nearly every single-row request takes
        return self.of_counts(self.counts(rows), len(rows), rows.columns)

    def spans_beyond_dates(self, rows: Rows) -> Array:
        """Returns how far each row's furthest date lies outside the training dates, as a multiple
        of the training dates' span."""
        dated = np.isin(self.positions, rows.positions("date"))
        values, low, high = rows.values[:, self.positions[dated]], self.low[dated], self.high[dated]
        outside = np.maximum(low - values, values - high) / (high - low)
        return np.fmax.reduce(outside, axis=1, initial=0)

    def counts(self, rows: Rows) -> Array:
        """Counts each column's outliers, extreme outliers, non-zero values, and values of too small
        and too large a magnitude: [5, columns].

        The counts of a table are the sum of the counts of its batches.
        """
        values, width = rows.values[:, self.positions], self.high - self.low
        outside, sizes = np.maximum(self.low - values, values - self.high), np.abs(values)
        far = (outside > _FAR * width) | ((values > 0) & (values < _TINY * self.low))
        absurd = outside > _ABSURD * width
        small, large = (sizes > 0) & (sizes < self.small / _FACTOR), sizes > self.large * _FACTOR
        return np.array([found.sum(axis=0) for found in (far, absurd, sizes > 0, small, large)])

    def of_counts(self, counts: Array, rows: int, columns: tuple[Column, ...]) -> list[Notice]:
        def names(chosen: Array) -> dict[str, None]:
            return dict.fromkeys(columns[j].source for j in self.positions[chosen])

        far, absurd, sized, small, large = counts
        far_out = (far / max(rows, 1) >= _MANY) | (absurd > 0)
        rescaled = (sized >= _FEWEST_NEW) & (2 * np.maximum(small, large) > sized) & ~far_out
        notices = about("out_of_range", names(far_out), _FAR_OUT)
        return notices + about("rescaled", names(rescaled), _RESCALED)

    @cached_property
    def _near(self) -> tuple[Array, Array]:
        """Each column's lower and upper bounds, between which no value is an outlier."""
        reach = _FAR * (self.high - self.low)
        tiny = np.where(self.low > 0, _TINY * self.low, -np.inf)
        return np.maximum(self.low - reach, tiny), self.high + reach
