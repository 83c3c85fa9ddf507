"""The scale on which a learner sees a number, and the way back to where the loss is least."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from fivefold.arrays import Array
from fivefold.objective.protocols import Invariance
from fivefold.runtime.links import NumberLink
from fivefold.targets import Targets

_ROWS = 8000  # enough to find one number
_RESIDUALS = 0.002, 0.998  # a shift lies between these quantiles
_FARTHEST = 2  # and the log of a factor within this of zero
_PRECISION = 1e-3  # of the range that it is sought in
_SKEW = 0.08  # standard deviations between the mean and the median; a normal sample has fewer
_SHIFT_QUANTILE = 0.1  # of the positive values: added before the log, so zeros lie just below them
# If one prediction is such a share of their sum, none counts for more than that at this quantile.
_RULING, _CAPPED = 0.1, 0.8
_NOISE = 0.1  # of the mean: a long-tailed target that dips no further below zero has a log too
# How far a prediction may pass the greatest training value: in logs, or their deviations if wider.
_HEADROOM = 0.5


def _invariance(loss: Any) -> Invariance | None:
    """Of our losses, those that are invariant but not to every rising change aim at the mean."""
    return getattr(loss, "invariance", None)


def skewed(y: Array, loss: Any) -> bool:
    mean, median = y.mean(), np.median(y)
    # One vast value raises the deviation more than the mean, and would hide the skew.
    long_tail = mean - median > _SKEW * y.std() or mean > 2 * median > 0
    has_log = y.min() >= -_NOISE * mean
    return bool(long_tail and has_log and _invariance(loss) in ("affine", "monotone"))


def constant(targets: Targets, loss: Any) -> Array:
    rates = targets.rates(loss)
    mean = np.average(rates.y, weights=rates.weight)
    if _invariance(loss) in ("affine", "scale"):
        return np.asarray(mean)
    link = _tuned(NumberLink(), np.full(len(rates), mean), rates, loss)
    return link(np.asarray(mean))


def link_for(targets: Targets, loss: Any, logged: bool) -> NumberLink:
    y = targets.y
    if logged:
        least = float(y.min())
        shift = 0.0 if least > 0 else float(np.quantile(y[y > 0], _SHIFT_QUANTILE)) - 2 * least
        logs = np.log(y + shift)
        ceiling = float(logs.max() + _HEADROOM * max(1, logs.std()))
        return NumberLink(float(logs.mean()), float(logs.std()) or 1.0, True, shift, ceiling)
    if getattr(loss, "log_link", False):  # zero must stay zero
        return NumberLink(0.0, float(y.mean()) or 1.0)
    return NumberLink(float(y.mean()), float(y.std()) or 1.0)


def calibrated(
    link: NumberLink, outputs: Array, targets: Targets, loss: Any, later: bool
) -> NumberLink:
    """So a learner that cannot train on the loss still aims where the loss is least.

    For `later` rows, a log target gets only the factor that its noise calls for, and not its drift.
    """
    if _invariance(loss) not in ("affine", "scale"):
        return _tuned(link, outputs, targets, loss)
    if not link.logged:
        return link
    wanted, given, weights = targets.y + link.shift, link(outputs) + link.shift, targets.weights
    if given.max() > _RULING * given.sum():  # then its own noise would scale every prediction
        weights = weights / np.maximum(given, np.quantile(given, _CAPPED))
    factor = link.factor * (weights @ wanted) / (weights @ given)
    if later:
        factor /= link.factor * np.exp(np.average(np.log(wanted / given), weights=weights))
    return replace(link, factor=float(factor))


def _tuned(link: NumberLink, outputs: Array, targets: Targets, loss: Any) -> NumberLink:
    """With the factor, or else the shift, at which the loss is least."""
    some = slice(None, None, -(-len(targets) // _ROWS))
    predictions, y, weights = link(outputs[some]), targets.y[some], targets[some].weight
    if link.logged:
        ratios = (y + link.shift) / (predictions + link.shift)
        return replace(link, factor=link.factor * loss.best_constant(ratios, weights))
    if hasattr(loss, "best_constant"):
        return replace(link, shift=link.shift - loss.best_constant(y - predictions, weights))
    of_predictions = getattr(loss, "of_predictions", loss)

    def best(moved: Callable[[float], Array], low: float, high: float) -> float:
        found = minimize_scalar(
            lambda by: np.average(of_predictions(moved(by), y), weights=weights),
            bounds=(low, high),
            options={"xatol": _PRECISION * (high - low)},
        )
        return float(found.x) if np.isfinite(found.fun) else 0.0

    if getattr(loss, "log_link", False):
        factor = np.exp(best(lambda by: predictions * np.exp(by), -_FARTHEST, _FARTHEST))
        return replace(link, factor=float(link.factor * factor))
    low, high = np.quantile(y - predictions, _RESIDUALS)
    return replace(link, shift=link.shift - best(lambda by: predictions + by, low, high))
