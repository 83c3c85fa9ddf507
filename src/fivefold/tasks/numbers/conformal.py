"""Learns prediction intervals from out-of-fold residuals, and the range that a target keeps to."""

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

_ROWS_A_BAND, _MOST_BANDS = 500, 8  # a band's 90% interval is then right within about 1.3 points
_SHARES = ndtr(np.linspace(-4, 4, 161))  # at which quantiles are kept: closer in the tails
_BEYOND = 0.5  # how much further out than the furthest row the last quantile lies
_PILE, _FEWEST_PILED = 0.02, 5  # the share and count of rows at an extreme that make it a limit
_EXACT = 0.02  # of the target's deviation: with errors below this, it is a formula of the columns


def possible_range(targets: Targets, errors: Array) -> Clipped:
    """A target keeps its sign. A noisy one also stays below 1 if it is a share, and within any
    extreme at which its values pile up, as they do at a cap or at the end of a rating scale.
    Under an exposure there is no cap."""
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
    """In time order, a period's errors say little of the next one's: the spread does not follow the
    date, and each period's bias counts with both signs."""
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
    """Those of a new row: it falls below the k-th of n with chance k / (n + 1).

    Under weights, the new row counts as much as the row that a unit of weight typically is in.
    """
    order = np.argsort(values)
    weights, new = weights[order], weights @ weights / weights.sum()
    below = (np.cumsum(weights) + (new - weights) / 2) / (weights.sum() + new)
    values = values[order]
    beyond = _BEYOND * (values[[0, -1]] - np.median(values)) + values[[0, -1]]
    return np.interp(shares, np.r_[0, below, 1], np.r_[beyond[0], values, beyond[1]])
