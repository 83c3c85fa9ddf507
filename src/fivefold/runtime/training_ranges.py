"""Records each column's range in training, and warns of new values far outside that range."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import Notice
from fivefold.storage import stored
from fivefold.tables.column_names import column_notice
from fivefold.tables.rows import Column, Rows

# Distances outside the training range are measured in widths of that range. A long tail puts an
# occasional row a few widths out, but not 5% of the rows, and no row a thousand widths out.
_OUTLIER_RANGE_WIDTHS = 1
_OUTLIER_SHARE_TO_WARN = 0.05
_EXTREME_RANGE_WIDTHS = 1000
# In a positive column, a value between 0 and this share of the training minimum is an outlier too.
_OUTLIER_SHARE_OF_MINIMUM = 0.1
# A change of units may cause no outliers, since a skewed column's range is wide, and holds every
# small number if it starts at 0. So magnitudes are compared too. A column counts as rescaled if
# most non-zero values lie a factor beyond the 1st or 99th percentile of the training magnitudes.
_MAGNITUDE_TAIL_SHARE = 0.01
_UNIT_CHANGE_DETECTION_FACTOR = 2
# With fewer non-zero values than these, a difference in magnitude might be chance.
_MIN_NONZERO_TRAINING_VALUES = 100
_MIN_NONZERO_NEW_VALUES = 10
# The training magnitudes come from a sample of this many cells or rows, whichever is more.
_MAGNITUDE_SAMPLE_CELLS = 1_000_000
_MIN_MAGNITUDE_SAMPLE_ROWS = 500
_OUT_OF_RANGE_WARNING = (
    "Values of {} lie far outside the range seen in training, so their rows' predictions "
    "may be far off. Check the units, or fit again with rows like these."
)
_UNIT_CHANGE_WARNING = (
    "Most values of {} are far larger or smaller than in training, so the predictions may be far "
    "off. Check the units, or fit again with rows like these."
)


@stored("Ranges", "positions low high small large")
@dataclass(frozen=True, eq=False)
class TrainingRanges:
    """The training range of each number or date column that is not constant."""

    positions: Array  # each column's position in the rows
    low: Array
    high: Array
    small: Array  # the 1st percentile of the non-zero magnitudes; 0 if unknown
    large: Array  # the 99th percentile of the non-zero magnitudes; infinite if unknown

    @classmethod
    def from_rows(cls, rows: Rows) -> "TrainingRanges":
        low, high = np.fmin.reduce(rows.values), np.fmax.reduce(rows.values)
        varied = np.array(
            [j for j in rows.column_positions("number", "date") if low[j] < high[j]], np.intp
        )
        step = (
            len(rows)
            // max(_MAGNITUDE_SAMPLE_CELLS // len(rows.columns), _MIN_MAGNITUDE_SAMPLE_ROWS)
            + 1
        )
        sizes = np.abs(rows.values[::step, varied])
        sizes = np.sort(np.where(sizes > 0, sizes, np.nan), axis=0)  # which puts NaN last
        counts, each = (sizes > 0).sum(axis=0), np.arange(len(varied))
        outer = (_MAGNITUDE_TAIL_SHARE * counts).astype(np.intp)
        known = counts >= _MIN_NONZERO_TRAINING_VALUES
        known &= ~np.isin(varied, rows.column_positions("date"))  # a date has no magnitude
        small = np.where(known, sizes[outer, each], 0)
        large = np.where(known, sizes[counts - 1 - outer, each], np.inf)
        return cls(varied, low[varied], high[varied], small, large)

    def out_of_range_notices(self, rows: Rows) -> list[Notice]:
        if len(rows) < _MIN_NONZERO_NEW_VALUES:
            values = rows.values.take(self.positions, axis=1)
            floor, ceiling = self._outlier_bounds
            if not ((values < floor) | (values > ceiling)).any():
                return []  # a fast path, which nearly every single-row request takes
        return self.notices_from_counts(
            self.outlier_and_magnitude_counts(rows), len(rows), rows.columns
        )

    def date_extrapolation_spans(self, rows: Rows) -> Array:
        """Returns how far each row's furthest date lies outside the training dates, as a multiple
        of the training dates' span."""
        dated = np.isin(self.positions, rows.column_positions("date"))
        values, low, high = rows.values[:, self.positions[dated]], self.low[dated], self.high[dated]
        outside = np.maximum(low - values, values - high) / (high - low)
        return np.fmax.reduce(outside, axis=1, initial=0)

    def outlier_and_magnitude_counts(self, rows: Rows) -> Array:
        """Counts each column's outliers, extreme outliers, non-zero values, and values of too small
        and too large a magnitude: [5, columns].

        The counts of a table are the sum of the counts of its batches.
        """
        values, width = rows.values[:, self.positions], self.high - self.low
        outside, sizes = np.maximum(self.low - values, values - self.high), np.abs(values)
        outliers = (outside > _OUTLIER_RANGE_WIDTHS * width) | (
            (values > 0) & (values < _OUTLIER_SHARE_OF_MINIMUM * self.low)
        )
        extreme = outside > _EXTREME_RANGE_WIDTHS * width
        small = (sizes > 0) & (sizes < self.small / _UNIT_CHANGE_DETECTION_FACTOR)
        large = sizes > self.large * _UNIT_CHANGE_DETECTION_FACTOR
        return np.array(
            [found.sum(axis=0) for found in (outliers, extreme, sizes > 0, small, large)]
        )

    def notices_from_counts(
        self, counts: Array, rows: int, columns: tuple[Column, ...]
    ) -> list[Notice]:
        def names(chosen: Array) -> dict[str, None]:
            return dict.fromkeys(columns[j].source for j in self.positions[chosen])

        outliers, extreme, nonzero, small, large = counts
        far_out = (outliers / max(rows, 1) >= _OUTLIER_SHARE_TO_WARN) | (extreme > 0)
        rescaled = (
            (nonzero >= _MIN_NONZERO_NEW_VALUES)
            & (2 * np.maximum(small, large) > nonzero)
            & ~far_out
        )
        notices = column_notice("out_of_range", names(far_out), _OUT_OF_RANGE_WARNING)
        return notices + column_notice("rescaled", names(rescaled), _UNIT_CHANGE_WARNING)

    @cached_property
    def _outlier_bounds(self) -> tuple[Array, Array]:
        """Each column's lower and upper bounds, between which no value is an outlier."""
        margin = _OUTLIER_RANGE_WIDTHS * (self.high - self.low)
        tiny = np.where(self.low > 0, _OUTLIER_SHARE_OF_MINIMUM * self.low, -np.inf)
        return np.maximum(self.low - margin, tiny), self.high + margin
