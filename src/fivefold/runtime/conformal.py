"""Conformal prediction intervals, made from out-of-fold residuals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fivefold.arrays import Array
from fivefold.runtime.links import RangeClip
from fivefold.storage import stored
from fivefold.tables.rows import Rows


@stored("SpreadCurve", "column knots heights missing")
@dataclass(frozen=True, eq=False)
class LogResidualSpreadTerm:
    """A piecewise-linear term of the log of a row's spread, as a function of one column or of the
    prediction."""

    column: int | None  # a position in the rows; None for the prediction
    knots: Array
    heights: Array  # the term's value at each knot; constant beyond the outer knots
    missing: float  # the term's value where the column is missing

    def __call__(self, rows: Rows, predictions: Array) -> Array:
        values = predictions if self.column is None else rows.values[:, self.column]
        return np.where(np.isnan(values), self.missing, np.interp(values, self.knots, self.heights))


@stored("Spread", "curves")
@dataclass(frozen=True, eq=False)
class ResidualSpreadModel:
    """Predicts the size of each row's residual (the row's spread), up to a constant factor."""

    curves: tuple[LogResidualSpreadTerm, ...]

    def __call__(self, rows: Rows, predictions: Array) -> Array:
        return np.exp(sum((c(rows, predictions) for c in self.curves), np.zeros(len(predictions))))


@stored("Conformal", "spread centres shares quantiles possible")
@dataclass(frozen=True, eq=False)
class ConformalIntervals:
    """Normalised cross-conformal intervals: prediction + spread × quantiles of residual / spread.

    Residuals keep their sign, and each band (range of predictions) has separate quantiles, so an
    interval is as skewed as the noise in its band.
    """

    spread: ResidualSpreadModel
    centres: Array  # the prediction at the centre of each band
    shares: Array  # the quantile levels, from 0 to 1
    quantiles: Array  # [bands, shares]: the quantiles of residual / spread
    possible: RangeClip  # clips to the target's possible range

    def __call__(self, rows: Rows, predictions: Array, level: float) -> Array:
        """Returns the low and high end of each row's interval, [rows, 2]."""
        bands = np.array(
            [self._interval_quantiles(quantiles, level) for quantiles in self.quantiles]
        )
        ratios = self._interpolate_bands(bands, predictions)
        ends = predictions[:, None] + self.spread(rows, predictions)[:, None] * ratios
        low, high = self.possible(ends).T
        return np.column_stack([np.minimum(low, predictions), np.maximum(high, predictions)])

    def scaled_residual_quantiles(self, predictions: Array, levels: Sequence[float]) -> Array:
        """Returns the quantiles of residual / spread at each prediction, [rows, levels]."""
        bands = np.array([np.interp(levels, self.shares, band) for band in self.quantiles])
        return self._interpolate_bands(bands, predictions)

    def _interpolate_bands(self, bands: Array, predictions: Array) -> Array:
        return np.column_stack([np.interp(predictions, self.centres, band) for band in bands.T])

    def _interval_quantiles(self, quantiles: Array, level: float) -> Array:
        """Returns the two quantiles that bound one band's interval. The two tails are equal, or as
        nearly equal as keeps the prediction inside the interval."""
        below = np.interp(0, quantiles, self.shares)
        start = np.clip((1 - level) / 2, below - level, below)
        return np.interp([start, start + level], self.shares, quantiles)


@stored("SymmetricConformal", "centres spreads ratios")
@dataclass(frozen=True, eq=False)
class SymmetricIntervals:
    """Symmetric intervals whose width depends only on the prediction, as in files of format 1."""

    centres: Array  # the centre of each band of predictions
    spreads: Array  # the mean absolute residual in each band
    ratios: Array  # |residual| / spread, sorted; for a large table, evenly spaced quantiles

    def __call__(self, rows: Rows, predictions: Array, level: float) -> Array:
        rank = min(int(np.ceil(level * (len(self.ratios) + 1))), len(self.ratios))
        half_width = self.ratios[rank - 1] * np.interp(predictions, self.centres, self.spreads)
        return np.column_stack([predictions - half_width, predictions + half_width])
