"""Regression links: how the target is rescaled for a learner, and how the learner's outputs are
mapped back and calibrated to minimise the loss."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from fivefold.arrays import Array
from fivefold.objective.protocols import Invariance
from fivefold.runtime.links import NumberLink
from fivefold.targets import Targets

_MAX_CALIBRATION_ROWS = 8000  # enough to fit one number
_SHIFT_SEARCH_QUANTILES = 0.002, 0.998  # the shift is sought between these residual quantiles
_MAX_LOG_FACTOR = 2  # the log of the factor is sought within this distance of zero
_SEARCH_TOLERANCE = 1e-3  # relative to the range that is searched
_MIN_SKEW_FOR_LOG = 0.08  # (mean − median) / standard deviation; a normal sample has less
# This quantile of the positive values is added before taking logs, so zeros lie just below them.
_LOG_SHIFT_QUANTILE = 0.1
# If one prediction exceeds this share of the predictions' sum, then no prediction gets more
# influence on the factor than the prediction at this quantile.
_DOMINANT_PREDICTION_SHARE_OF_SUM = 0.1
_INFLUENCE_CAP_QUANTILE = 0.8
# A long-tailed target can still be logged if it goes below zero by at most this share of its mean.
_MAX_NEGATIVE_DIP_FOR_LOG = 0.1
# How far a log prediction may exceed the largest log target: in log units, or in standard
# deviations of the logs if those are larger.
_LOG_PREDICTION_HEADROOM = 0.5


def _loss_invariance(loss: Any) -> Invariance | None:
    """The transformations of y that the loss is invariant to. A built-in loss whose invariance is
    "affine" or "scale" is minimised by the mean."""
    return getattr(loss, "invariance", None)


def should_try_log_target(y: Array, loss: Any) -> bool:
    mean, median = y.mean(), np.median(y)
    # One vast value raises the deviation more than the mean, and would hide the skew.
    long_tail = mean - median > _MIN_SKEW_FOR_LOG * y.std() or mean > 2 * median > 0
    has_log = y.min() >= -_MAX_NEGATIVE_DIP_FOR_LOG * mean
    return bool(long_tail and has_log and _loss_invariance(loss) in ("affine", "monotone"))


def constant_for_loss(targets: Targets, loss: Any) -> Array:
    rates = targets.per_unit_exposure(loss)
    mean = np.average(rates.y, weights=rates.weight)
    if _loss_invariance(loss) in ("affine", "scale"):
        return np.asarray(mean)
    link = _fit_factor_or_shift(NumberLink(), np.full(len(rates), mean), rates, loss)
    return link(np.asarray(mean))


def make_number_link(targets: Targets, loss: Any, logged: bool) -> NumberLink:
    y = targets.y
    if logged:
        least = float(y.min())
        shift = 0.0 if least > 0 else float(np.quantile(y[y > 0], _LOG_SHIFT_QUANTILE)) - 2 * least
        logs = np.log(y + shift)
        ceiling = float(logs.max() + _LOG_PREDICTION_HEADROOM * max(1, logs.std()))
        return NumberLink(float(logs.mean()), float(logs.std()) or 1.0, True, shift, ceiling)
    if getattr(loss, "log_link", False):  # zero must stay zero
        return NumberLink(0.0, float(y.mean()) or 1.0)
    return NumberLink(float(y.mean()), float(y.std()) or 1.0)


def link_adjusted_to_minimise_loss(
    link: NumberLink, outputs: Array, targets: Targets, loss: Any, later: bool
) -> NumberLink:
    """The link, adjusted to minimise the loss, so that even a learner that cannot train on that
    loss is aimed at it.

    If the held-out rows are `later` than the training rows, a log target's factor corrects only for
    noise, and not for drift.
    """
    if _loss_invariance(loss) not in ("affine", "scale"):
        return _fit_factor_or_shift(link, outputs, targets, loss)
    if not link.logged:
        return link
    wanted, given, weights = targets.y + link.shift, link(outputs) + link.shift, targets.weights
    if given.max() > _DOMINANT_PREDICTION_SHARE_OF_SUM * given.sum():
        # One row's noise would scale all.
        weights = weights / np.maximum(given, np.quantile(given, _INFLUENCE_CAP_QUANTILE))
    factor = link.factor * (weights @ wanted) / (weights @ given)
    if later:
        factor /= link.factor * np.exp(np.average(np.log(wanted / given), weights=weights))
    return replace(link, factor=float(factor))


def _fit_factor_or_shift(
    link: NumberLink, outputs: Array, targets: Targets, loss: Any
) -> NumberLink:
    """The link with the factor, or else the shift, that minimises the loss."""
    some = slice(None, None, -(-len(targets) // _MAX_CALIBRATION_ROWS))
    predictions, y, weights = link(outputs[some]), targets.y[some], targets[some].weight
    if link.logged:
        ratios = (y + link.shift) / (predictions + link.shift)
        return replace(link, factor=link.factor * loss.best_constant(ratios, weights))
    if hasattr(loss, "best_constant"):
        return replace(link, shift=link.shift - loss.best_constant(y - predictions, weights))
    of_predictions = getattr(loss, "losses_in_original_units", loss)

    def best(moved: Callable[[float], Array], low: float, high: float) -> float:
        found = minimize_scalar(
            lambda by: np.average(of_predictions(moved(by), y), weights=weights),
            bounds=(low, high),
            options={"xatol": _SEARCH_TOLERANCE * (high - low)},
        )
        return float(found.x) if np.isfinite(found.fun) else 0.0

    if getattr(loss, "log_link", False):
        factor = np.exp(
            best(lambda by: predictions * np.exp(by), -_MAX_LOG_FACTOR, _MAX_LOG_FACTOR)
        )
        return replace(link, factor=float(link.factor * factor))
    low, high = np.quantile(y - predictions, _SHIFT_SEARCH_QUANTILES)
    return replace(link, shift=link.shift - best(lambda by: predictions + by, low, high))
