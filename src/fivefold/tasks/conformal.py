"""Learns prediction intervals from out-of-fold residuals."""

import numpy as np

from fivefold.arrays import Array
from fivefold.runtime.conformal import Conformal
from fivefold.targets import Targets

_ROWS_A_BAND, _MOST_BANDS = 150, 10  # a band's mean residual is then known within about 6%
_POOLED = 0.05  # of the mean residual, added to each band's so that none is zero
_KEPT = 2000  # ratios: enough for any level up to 99.9%


def conformal_of(targets: Targets, predictions: Array) -> Conformal:
    errors = np.abs(targets.y - predictions)
    count = np.clip(len(errors) // _ROWS_A_BAND, 1, _MOST_BANDS)
    bands = np.array_split(np.argsort(predictions), count)
    centres = np.array([predictions[band].mean() for band in bands])
    spreads = np.array([errors[band].mean() for band in bands]) + _POOLED * errors.mean() + 1e-300
    ratios = np.sort(errors / np.interp(predictions, centres, spreads))
    if len(ratios) > _KEPT:
        ratios = np.quantile(ratios, np.arange(1, _KEPT + 1) / _KEPT, method="higher")
    return Conformal(centres, spreads, ratios)
