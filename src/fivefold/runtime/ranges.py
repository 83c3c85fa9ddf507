"""The range of each number in training, and a warning for new rows that lie far outside it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import Notice
from fivefold.storage import stored
from fivefold.tables.names import about
from fivefold.tables.rows import Column, Rows

# Distances are in widths of the range. A long tail puts the odd row a few widths out, but not a
# twentieth of the rows, and none a thousand.
_FAR, _MANY, _ABSURD = 1, 0.05, 1000
_TINY = 0.1  # of the least of a positive column: a value between that and 0 is far too
# A change of units may stay within that: the range of a skewed column is wide, and holds every
# small number if it starts at 0. It shows in the sizes of the values that are not 0, most of which
# then lie a factor beyond all but the outermost of training's.
_OUTERMOST, _FACTOR = 0.01, 2
_FEWEST_TRAINING, _FEWEST_NEW = 100, 10  # of such values: with fewer it might be chance
_SAMPLE_CELLS, _SAMPLE_ROWS = 1_000_000, 500  # that those sizes are found from, whichever is more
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
    """Of numbers and dates that vary."""

    positions: Array  # in the rows
    low: Array
    high: Array
    small: Array  # a size that few values other than 0 are below; 0 if it is not known
    large: Array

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
        known &= ~np.isin(varied, rows.positions("date"))  # a date has no size
        small = np.where(known, sizes[outer, each], 0)
        large = np.where(known, sizes[counts - 1 - outer, each], np.inf)
        return cls(varied, low[varied], high[varied], small, large)

    def notices(self, rows: Rows) -> list[Notice]:
        if len(rows) < _FEWEST_NEW:
            values, (floor, ceiling) = rows.values.take(self.positions, axis=1), self._near
            if not ((values < floor) | (values > ceiling)).any():
                return []  # as for nearly every single row
        return self.of_counts(self.counts(rows), len(rows), rows.columns)

    def spans_beyond_dates(self, rows: Rows) -> Array:
        """How far each row's furthest date is outside its range, in widths of that."""
        dated = np.isin(self.positions, rows.positions("date"))
        values, low, high = rows.values[:, self.positions[dated]], self.low[dated], self.high[dated]
        outside = np.maximum(low - values, values - high) / (high - low)
        return np.fmax.reduce(outside, axis=1, initial=0)

    def counts(self, rows: Rows) -> Array:
        """[5, numbers]: how many values are far, absurd, not 0, too small and too large.

        Those of a table are the sum of its batches'.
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
        """No value between these is far."""
        reach = _FAR * (self.high - self.low)
        tiny = np.where(self.low > 0, _TINY * self.low, -np.inf)
        return np.maximum(self.low - reach, tiny), self.high + reach
