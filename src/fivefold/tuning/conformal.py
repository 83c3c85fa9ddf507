"""Prediction intervals from out-of-fold residuals."""

from dataclasses import dataclass

import numpy as np

from fivefold.arrays import Array

_ROWS_A_BAND = 150
_KEPT = 2000


@dataclass(frozen=True, eq=False)
class Conformal:
    """Cross-conformal intervals, wider where predictions of that size have been further off."""

    centres: Array  # of bands of predictions
    spreads: Array  # the mean absolute residual in each
    ratios: Array  # |residual| / spread, sorted; for a large table, evenly spaced quantiles of it

    @classmethod
    def of(cls, y: Array, predictions: Array) -> "Conformal":
        errors = np.abs(y - predictions)
        bands = np.array_split(np.argsort(predictions), np.clip(len(y) // _ROWS_A_BAND, 1, 10))
        centres = np.array([predictions[band].mean() for band in bands])
        spreads = np.array([errors[band].mean() for band in bands]) + 0.05 * errors.mean() + 1e-300
        ratios = np.sort(errors / np.interp(predictions, centres, spreads))
        if len(ratios) > _KEPT:
            ratios = np.quantile(ratios, np.arange(1, _KEPT + 1) / _KEPT, method="higher")
        return cls(centres, spreads, ratios)

    def __call__(self, predictions: Array, level: float) -> Array:
        """[rows, 2]. A level that the residuals are too few to reach gets the largest of them."""
        rank = min(int(np.ceil(level * (len(self.ratios) + 1))), len(self.ratios))
        reach = self.ratios[rank - 1] * np.interp(predictions, self.centres, self.spreads)
        return np.column_stack([predictions - reach, predictions + reach])
