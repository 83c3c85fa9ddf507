"""Learns conformal prediction intervals from out-of-fold residuals, and the target's range."""

import numpy as np
from scipy.special import ndtr

from fivefold.arrays import Array
from fivefold.encoding.trends import rows_with_trends_hidden, trending_column_positions
from fivefold.folds import SplitDesign
from fivefold.runtime.conformal import ConformalIntervals
from fivefold.runtime.links import RangeClip
from fivefold.tables.rows import Rows
from fivefold.targets import Targets
from fivefold.tasks.numbers.residual_spread import fit_spread

_MIN_ROWS_PER_BAND = 500  # a band's 90% interval then has its coverage to about 1.3 points
_MAX_PREDICTION_BANDS = 8
_STORED_QUANTILE_LEVELS = ndtr(np.linspace(-4, 4, 161))  # closer together in the tails
# The outermost quantile lies beyond the most extreme row by this share of that row's distance from
# the median.
_TAIL_EXTRAPOLATION = 0.5
# The target's minimum or maximum is a limit if both this share and this count of rows equal it.
_MIN_ROW_SHARE_AT_LIMIT = 0.02
_MIN_ROWS_AT_LIMIT = 5
# With a mean error below this share of its standard deviation, the target is taken to be an exact
# function of the columns.
_NOISELESS_RELATIVE_ERROR = 0.02


def prediction_clip_range(targets: Targets, errors: Array) -> RangeClip:
    """The range to clip predictions to. A target that has one sign keeps that sign.

    A noisy target also stays below 1 if it is a share, and within any extreme at which its values
    pile up, such as a cap or the end of a rating scale. With an exposure there is no cap.
    """
    y = targets.y
    least, most = float(y.min()), float(y.max())
    low, high = 0.0 if least >= 0 else -np.inf, 0.0 if most <= 0 else np.inf
    if np.abs(errors).mean() <= _NOISELESS_RELATIVE_ERROR * y.std() or targets.offset is not None:
        return RangeClip(low, high)
    pile = max(_MIN_ROW_SHARE_AT_LIMIT * len(y), _MIN_ROWS_AT_LIMIT)
    high = 1.0 if least >= 0 and most <= 1 else high
    return RangeClip(
        least if (y == least).sum() >= pile else low, most if (y == most).sum() >= pile else high
    )


def fit_conformal(
    rows: Rows, targets: Targets, predictions: Array, design: SplitDesign | None = None
) -> ConformalIntervals:
    """Fits normalised conformal intervals to out-of-fold predictions.

    In time order, one period's errors say little about the next period's. So the spread ignores
    columns that trend with time, and each period's bias is counted with both signs.
    """
    period = None
    if design and design.time is not None:
        rows = rows_with_trends_hidden(rows, trending_column_positions(rows, design.time))
        period = design.bootstrap_cluster_ids()
    possible = prediction_clip_range(targets, targets.y - predictions)
    residuals, weights = targets.y - predictions, targets.weights
    spread = fit_spread(rows, predictions, residuals)
    ratios = residuals / spread(rows, predictions)

    count = int(
        np.clip(
            weights.sum() ** 2 / (weights @ weights) / _MIN_ROWS_PER_BAND, 1, _MAX_PREDICTION_BANDS
        )
    )
    if period is not None:
        bias = (np.bincount(period, ratios) / np.bincount(period))[period]
        ratios, count = np.append(ratios, ratios - 2 * bias), 1
        predictions, weights = np.tile(predictions, 2), np.tile(weights, 2)
    edges = _conformal_quantiles(predictions, weights, np.arange(1, count) / count)
    band = np.searchsorted(edges, predictions)
    bands = [band == k for k in np.unique(band)]
    centres = np.array([np.median(predictions[in_band]) for in_band in bands])
    quantiles = np.array(
        [
            _conformal_quantiles(ratios[in_band], weights[in_band], _STORED_QUANTILE_LEVELS)
            for in_band in bands
        ]
    )
    return ConformalIntervals(spread, centres, _STORED_QUANTILE_LEVELS, quantiles, possible)


def _conformal_quantiles(values: Array, weights: Array, shares: Array) -> Array:
    """The weighted quantiles of a new value, which falls below the k-th of n values with
    probability k / (n + 1).

    The new row's weight is Σw² / Σw, the mean weight of a row that is drawn in proportion to its
    weight.
    """
    order = np.argsort(values)
    weights, new = weights[order], weights @ weights / weights.sum()
    below = (np.cumsum(weights) + (new - weights) / 2) / (weights.sum() + new)
    values = values[order]
    beyond = _TAIL_EXTRAPOLATION * (values[[0, -1]] - np.median(values)) + values[[0, -1]]
    return np.interp(shares, np.r_[0, below, 1], np.r_[beyond[0], values, beyond[1]])
