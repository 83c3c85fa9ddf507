"""Prediction intervals from out-of-fold residuals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fivefold.arrays import Array
from fivefold.runtime.links import Clipped
from fivefold.storage import stored
from fivefold.tables.rows import Rows


@stored("SpreadCurve", "column knots heights missing")
@dataclass(frozen=True, eq=False)
class Curve:
    """What one column, or with None the prediction, adds to the log of a row's spread."""

    column: int | None
    knots: Array
    heights: Array  # at the knots; level beyond the last
    missing: float

    def __call__(self, rows: Rows, predictions: Array) -> Array:
        values = predictions if self.column is None else rows.values[:, self.column]
        return np.where(np.isnan(values), self.missing, np.interp(values, self.knots, self.heights))


@stored("Spread", "curves")
@dataclass(frozen=True, eq=False)
class Spread:
    """How large a row's residual is expected to be, up to a constant factor."""

    curves: tuple[Curve, ...]

    def __call__(self, rows: Rows, predictions: Array) -> Array:
        return np.exp(sum((c(rows, predictions) for c in self.curves), np.zeros(len(predictions))))


@stored("Conformal", "spread centres shares quantiles possible")
@dataclass(frozen=True, eq=False)
class Conformal:
    """Normalised cross-conformal intervals: prediction + spread × quantiles of residual / spread.

    Residuals keep their sign, and each band of predictions has quantiles of its own, so an
    interval is as skewed as the noise is there.
    """

    spread: Spread
    centres: Array  # of the bands
    shares: Array  # from 0 to 1
    quantiles: Array  # [bands, shares]
    possible: Clipped

    def __call__(self, rows: Rows, predictions: Array, level: float) -> Array:
        """[rows, 2]: low and high."""
        bands = np.array([self._ends(quantiles, level) for quantiles in self.quantiles])
        ratios = self._between(bands, predictions)
        ends = predictions[:, None] + self.spread(rows, predictions)[:, None] * ratios
        low, high = self.possible(ends).T
        return np.column_stack([np.minimum(low, predictions), np.maximum(high, predictions)])

    def ratios(self, predictions: Array, levels: Sequence[float]) -> Array:
        """[rows, levels]: the quantiles of residual / spread."""
        bands = np.array([np.interp(levels, self.shares, own) for own in self.quantiles])
        return self._between(bands, predictions)

    def _between(self, bands: Array, predictions: Array) -> Array:
        return np.column_stack([np.interp(predictions, self.centres, own) for own in bands.T])

    def _ends(self, quantiles: Array, level: float) -> Array:
        """With equal tails, or as nearly equal as leaves the prediction inside."""
        below = np.interp(0, quantiles, self.shares)
        start = np.clip((1 - level) / 2, below - level, below)
        return np.interp([start, start + level], self.shares, quantiles)


@stored("SymmetricConformal", "centres spreads ratios")
@dataclass(frozen=True, eq=False)
class SymmetricConformal:
    """The intervals of format 1, whose width follows the prediction alone."""

    centres: Array  # of bands of predictions
    spreads: Array  # the mean absolute residual in each
    ratios: Array  # |residual| / spread, sorted; for a large table, evenly spaced quantiles of it

    def __call__(self, rows: Rows, predictions: Array, level: float) -> Array:
        rank = min(int(np.ceil(level * (len(self.ratios) + 1))), len(self.ratios))
        reach = self.ratios[rank - 1] * np.interp(predictions, self.centres, self.spreads)
        return np.column_stack([predictions - reach, predictions + reach])
