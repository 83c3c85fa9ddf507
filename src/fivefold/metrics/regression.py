"""Regression metrics. y is [rows]; predictions and weights may have leading axes."""

from functools import cache, partial

import numpy as np
from scipy.special import xlogy

from fivefold.arrays import Array
from fivefold.errors import InputError, check_share
from fivefold.metrics.metric import BUILTIN_METRICS, ParametrisedMetric, TargetDomain, builtin, mean

_MIN_PREDICTED_MEAN = 1e-12  # keeps a deviance finite
_DEFAULT_TWEEDIE_POWER = 1.5
_DEFAULT_PINBALL_LEVEL = 0.5
_NONZERO_TARGETS = TargetDomain(lambda y: y != 0, "of zero")
_NON_NEGATIVE_TARGETS = TargetDomain(lambda y: y >= 0, "below zero")
_POSITIVE_TARGETS = TargetDomain(lambda y: y > 0, "of zero or below")
_make_parametrised_metric = partial(ParametrisedMetric, higher_is_better=False, reported=False)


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
    """The coefficient of determination: 1 − mse / variance of y. For a constant y, the score is 1
    if the predictions are exact, and otherwise 0."""
    error = mse.function(y, predictions, weights, classes)
    variance = mean((y - mean(y, weights)[..., None]) ** 2, weights)
    return np.where(np.ptp(y) > 0, 1 - error / variance, error == 0)


@builtin("regression", higher_is_better=False, reported=False, domain=_NONZERO_TARGETS)
def mape(y: Array, predictions: Array, weights: Array | None, classes: int) -> Array:
    """Mean of |y − ŷ| / |y|: a share, not a percentage."""
    return mean(np.abs((predictions - y) / y), weights)


@builtin("regression", higher_is_better=False, reported=False, domain=_NON_NEGATIVE_TARGETS)
def rmsle(y: Array, predictions: Array, weights: Array | None, classes: int) -> Array:
    """Root of the mean of (log(1 + y) − log(1 + ŷ))². ŷ is floored at zero."""
    return rmse.function(np.log1p(y), np.log1p(np.maximum(predictions, 0)), weights, classes)


@builtin("regression", higher_is_better=False, reported=False, domain=_NON_NEGATIVE_TARGETS)
def poisson_deviance(y: Array, predictions: Array, weights: Array | None, classes: int) -> Array:
    """Mean of 2 (y log(y / ŷ) − y + ŷ), for counts. ŷ is floored just above zero."""
    expected = np.maximum(predictions, _MIN_PREDICTED_MEAN)
    return mean(2 * (xlogy(y, y) - y * np.log(expected) - y + expected), weights)


@builtin("regression", higher_is_better=False, reported=False, domain=_POSITIVE_TARGETS)
def gamma_deviance(y: Array, predictions: Array, weights: Array | None, classes: int) -> Array:
    """Mean of 2 (log(ŷ / y) + y / ŷ − 1), for amounts. ŷ is floored just above zero."""
    ratio = y / np.maximum(predictions, _MIN_PREDICTED_MEAN)
    return mean(2 * (ratio - np.log(ratio) - 1), weights)


@cache
def _tweedie_at_power(power: float) -> ParametrisedMetric:
    if not 1 < power < 2:
        raise InputError(
            f"The Tweedie power must lie between 1 and 2, not {power:g}. "
            "At those ends, use poisson_deviance or gamma_deviance."
        )

    def deviance(y: Array, predictions: Array, weights: Array | None, classes: int) -> Array:
        """Mean of 2 (y²⁻ᵖ / ((1 − p)(2 − p)) − y ŷ¹⁻ᵖ / (1 − p) + ŷ²⁻ᵖ / (2 − p))."""
        expected, a, b = np.maximum(predictions, _MIN_PREDICTED_MEAN), 1 - power, 2 - power
        return mean(2 * (y**b / (a * b) + expected**a * (expected / b - y / a)), weights)

    name = "tweedie_deviance" if power == _DEFAULT_TWEEDIE_POWER else f"tweedie_deviance_{power}"
    return _make_parametrised_metric(
        deviance,
        name=name,
        domain=_NON_NEGATIVE_TARGETS,
        parameter_value=power,
        build_for_parameter=_tweedie_at_power,
    )


@cache
def _pinball_at_level(level: float) -> ParametrisedMetric:
    check_share("The pinball level", level)

    def loss(y: Array, predictions: Array, weights: Array | None, classes: int) -> Array:
        """Mean of max(q (y − ŷ), (q − 1)(y − ŷ)), which the quantile at level q minimises."""
        shortfall = y - predictions
        return mean(np.maximum(level * shortfall, (level - 1) * shortfall), weights)

    name = "pinball" if level == _DEFAULT_PINBALL_LEVEL else f"pinball_{level}"
    return _make_parametrised_metric(
        loss, name=name, parameter_value=level, build_for_parameter=_pinball_at_level
    )


tweedie_deviance = BUILTIN_METRICS["tweedie_deviance"] = _tweedie_at_power(_DEFAULT_TWEEDIE_POWER)
pinball = BUILTIN_METRICS["pinball"] = _pinball_at_level(_DEFAULT_PINBALL_LEVEL)
