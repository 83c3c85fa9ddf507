"""Learns conformal prediction intervals from out-of-fold residuals, and the target's range."""

import numpy as np
from scipy.special import ndtr

from fivefold.arrays import Array
from fivefold.encoding.trends import trending, without_trend
from fivefold.folds import Design
from fivefold.runtime.conformal import Conformal
from fivefold.runtime.links import Clipped
from fivefold.tables.rows import Rows
from fivefold.targets import Targets
from fivefold.tasks.numbers.spread import spread_of

_ROWS_A_BAND = 500  # a band's 90% interval then has its coverage to about 1.3 points
_MOST_BANDS = 8
_SHARES = ndtr(np.linspace(-4, 4, 161))  # closer together in the tails
# The outermost quantile lies beyond the most extreme row by this share of that row's distance from
# the median.
_BEYOND = 0.5
# The target's minimum or maximum is a limit if both this share and this count of rows equal it.
_PILE = 0.02
_FEWEST_PILED = 5
# With a mean error below this share of its standard deviation, the target is taken to be an exact
# function of the columns.
_EXACT = 0.02


def possible_range(targets: Targets, errors: Array) -> Clipped:
    """The range to clip predictions to. A target that has one sign keeps that sign.

    A noisy target also stays below 1 if it is a share, and within any extreme at which its values
    pile up, such as a cap or the end of a rating scale. With an exposure there is no cap.
    """
    y = targets.y
    least, most = float(y.min()), float(y.max())
    low, high = 0.0 if least >= 0 else -np.inf, 0.0 if most <= 0 else np.inf
    if np.abs(errors).mean() <= _EXACT * y.std() or targets.offset is not None:
        return Clipped(low, high)
    pile = max(_PILE * len(y), _FEWEST_PILED)
    high = 1.0 if least >= 0 and most <= 1 else high
    return Clipped(
        least if (y == least).sum() >= pile else low, most if (y == most).sum() >= pile else high
    )


def conformal_of(
    rows: Rows, targets: Targets, predictions: Array, design: Design | None = None
) -> Conformal:
    """Fits normalised conformal intervals to out-of-fold predictions.

    In time order, one period's errors say little about the next period's. So the spread ignores
    columns that trend with time, and each period's bias is counted with both signs.
    """
    period = None
    if design and design.time is not None:
        rows, period = without_trend(rows, trending(rows, design.time)), design.clusters()
    possible = possible_range(targets, targets.y - predictions)
    residuals, weights = targets.y - predictions, targets.weights
    spread = spread_of(rows, predictions, residuals)
    ratios = residuals / spread(rows, predictions)

    count = int(np.clip(weights.sum() ** 2 / (weights @ weights) / _ROWS_A_BAND, 1, _MOST_BANDS))
    if period is not None:
        bias = (np.bincount(period, ratios) / np.bincount(period))[period]
        ratios, count = np.append(ratios, ratios - 2 * bias), 1
        predictions, weights = np.tile(predictions, 2), np.tile(weights, 2)
    edges = _quantiles(predictions, weights, np.arange(1, count) / count)
    band = np.searchsorted(edges, predictions)
    bands = [band == k for k in np.unique(band)]
    centres = np.array([np.median(predictions[own]) for own in bands])
    quantiles = np.array([_quantiles(ratios[own], weights[own], _SHARES) for own in bands])
    return Conformal(spread, centres, _SHARES, quantiles, possible)


def _quantiles(values: Array, weights: Array, shares: Array) -> Array:
    """The weighted quantiles of a new value, which falls below the k-th of n values with
    probability k / (n + 1).

    The new row's weight is Σw² / Σw, the mean weight of a row that is drawn in proportion to its
    weight.
    """
    order = np.argsort(values)
    weights, new = weights[order], weights @ weights / weights.sum()
    below = (np.cumsum(weights) + (new - weights) / 2) / (weights.sum() + new)
    values = values[order]
    beyond = _BEYOND * (values[[0, -1]] - np.median(values)) + values[[0, -1]]
    return np.interp(shares, np.r_[0, below, 1], np.r_[beyond[0], values, beyond[1]])
