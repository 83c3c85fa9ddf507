"""Prediction intervals from out-of-fold residuals."""

from dataclasses import dataclass

import numpy as np

from fivefold.arrays import Array


@dataclass(frozen=True, eq=False)
class Conformal:
    """Cross-conformal intervals, wider where predictions of that size have been further off."""

    centres: Array  # of bands of predictions
    spreads: Array  # the mean absolute residual in each
    ratios: Array  # |residual| / spread, sorted; for a large table, evenly spaced quantiles of it

    def __call__(self, predictions: Array, level: float) -> Array:
        """[rows, 2]. A level that the residuals are too few to reach gets the largest of them."""
        rank = min(int(np.ceil(level * (len(self.ratios) + 1))), len(self.ratios))
        reach = self.ratios[rank - 1] * np.interp(predictions, self.centres, self.spreads)
        return np.column_stack([predictions - reach, predictions + reach])
