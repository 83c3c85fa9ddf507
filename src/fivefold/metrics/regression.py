"""Metrics for numbers. y is [rows]; predictions and weights may have leading axes."""

import numpy as np
from scipy.special import xlogy

from fivefold.arrays import Array
from fivefold.metrics.metric import builtin, mean


@builtin("regression", higher_is_better=False)
def mse(y: Array, predictions: Array, weights: Array | None, classes: int) -> Array:
    """Mean of (y − ŷ)²."""
    errors = predictions - y
    return mean(np.square(errors, out=errors), weights)


@builtin("regression", higher_is_better=False)
def rmse(y: Array, predictions: Array, weights: Array | None, classes: int) -> Array:
    """Square root of the mean squared error."""
    return np.sqrt(mse.function(y, predictions, weights, classes))


@builtin("regression", higher_is_better=False)
def mae(y: Array, predictions: Array, weights: Array | None, classes: int) -> Array:
    """Mean of |y − ŷ|."""
    return mean(np.abs(predictions - y), weights)


@builtin("regression", higher_is_better=True)
def r2(y: Array, predictions: Array, weights: Array | None, classes: int) -> Array:
    """1 − mse / variance of y. For a constant y it is 1 if exact, else 0."""
    error = mse.function(y, predictions, weights, classes)
    variance = mean((y - mean(y, weights)[..., None]) ** 2, weights)
    return np.where(np.ptp(y) > 0, 1 - error / variance, error == 0)


@builtin("regression", higher_is_better=False, reported=False)
def poisson_deviance(y: Array, predictions: Array, weights: Array | None, classes: int) -> Array:
    """Mean of 2 (y log(y / ŷ) − y + ŷ), for counts. ŷ is floored just above zero."""
    expected = np.maximum(predictions, 1e-12)
    return mean(2 * (xlogy(y, y) - y * np.log(expected) - y + expected), weights)
