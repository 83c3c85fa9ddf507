"""Scaled errors, as in MASE and RMSSE: a series' error over seasonal naive's error in its past."""

import numpy as np

from fivefold.arrays import Array
from fivefold.series.prediction_bands import DEFAULT_COVERAGE


def scaled_error_by_group(groups: Array, errors: Array, scale: Array, power: int) -> Array:
    """Returns each group's scaled error, ignoring rows with no value or with a constant past."""
    used = ~np.isnan(errors) & (scale > 0)
    group = np.unique(groups[used], return_inverse=True)[1]
    totals = np.bincount(group, np.abs(errors[used] / scale[used]) ** power)
    return (totals / np.bincount(group)) ** (1 / power)


def mean_scaled_error(series: Array, errors: Array, scale: Array, power: int) -> float:
    each = scaled_error_by_group(series, errors, scale, power)
    return float(each.mean()) if len(each) else np.nan


def band_pinball_loss(actual: Array, low: Array, high: Array) -> Array:
    """Returns each row's pinball loss, summed over the two ends of the default band."""
    tail = (1 - DEFAULT_COVERAGE) / 2
    return tail * (high - low) + (low - actual).clip(0) + (actual - high).clip(0)
