"""Widens intervals and quantiles for rows with imputed values or dates far outside training."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fivefold.arrays import Array
from fivefold.runtime.blend import Blend
from fivefold.runtime.conformal import ConformalIntervals
from fivefold.runtime.heads import Head, RegressionHead
from fivefold.runtime.training_ranges import TrainingRanges
from fivefold.tables.rows import Rows

_MAX_EXTRAPOLATION_SPANS = 4  # intervals stop widening this many spans outside the training dates


def with_widened_intervals(head: Head, blend: Blend, ranges: TrainingRanges | None) -> Head:
    """Returns the head wrapped in a `WideningHead` if it has conformal intervals to widen, and
    otherwise unchanged."""
    if (
        isinstance(head, RegressionHead)
        and isinstance(head.conformal, ConformalIntervals)
        and ranges
    ):
        return WideningHead(head, head.conformal, blend, ranges)
    return head


@dataclass(frozen=True, eq=False)
class WideningHead(Head):
    wrapped_head: RegressionHead
    conformal: ConformalIntervals
    blend: Blend
    training_ranges: TrainingRanges

    @property
    def levels(self) -> tuple[float, ...]:  # type: ignore[override]
        return self.wrapped_head.levels

    def interval(self, rows: Rows, predictions: Array, level: float) -> Array:
        def ends(rows: Rows, predictions: Array) -> Array:
            return self.wrapped_head.interval(rows, predictions, level)

        ranges = self._widened_bounds(ends, rows, predictions, [(1 - level) / 2, (1 + level) / 2])
        low, high = ranges.T
        return np.column_stack([np.minimum(low, predictions), np.maximum(high, predictions)])

    def quantiles(self, rows: Rows, predictions: Array) -> Array:
        return self._widened_bounds(self.wrapped_head.quantiles, rows, predictions, self.levels)

    def _widened_bounds(
        self,
        ends: Callable[[Rows, Array], Array],
        rows: Rows,
        predictions: Array,
        levels: Sequence[float],
    ) -> Array:
        """Returns the widened interval ends or quantiles.

        For a row with an imputed value, the noise and the spread over the row's donors add as
        variances do. For a date far outside the training dates, the width grows with the square
        root of the distance, as in a random walk.
        """
        bounds, donors = ends(rows, predictions), self.blend.donors
        offsets = bounds - predictions[:, None]
        spans = self.training_ranges.date_extrapolation_spans(rows)
        changed = spans > 1
        if donors and len(
            incomplete := donors.incomplete_row_positions(rows := donors.mask_outlying_dates(rows))
        ):

            def answers(filled: Rows) -> Array:
                centre = self.blend.predict(filled)
                return np.column_stack([centre, ends(filled, centre) - centre[:, None]])

            draws = donors.predict_per_donor(answers, rows[incomplete])
            noise, centres = draws[..., 1:].mean(axis=1), draws[..., 0]
            spread = np.quantile(centres, levels, axis=1, method="weibull") - centres.mean(axis=1)
            squares = noise * np.abs(noise) + spread.T * np.abs(spread.T)
            offsets[incomplete] = np.sign(squares) * np.sqrt(np.abs(squares))
            changed[incomplete] = True
        offsets *= np.sqrt(np.clip(spans, 1, _MAX_EXTRAPOLATION_SPANS))[:, None]
        bounds[changed] = self.conformal.possible(predictions[changed, None] + offsets[changed])
        return bounds
