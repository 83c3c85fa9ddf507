"""Predicting a number."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from fivefold import losses, metrics
from fivefold.arrays import Array
from fivefold.metrics.metric import Builtin, Metric
from fivefold.objective.protocols import Invariance
from fivefold.runtime.heads import NumberHead
from fivefold.runtime.links import ClassForm, Clipped, Link, NumberLink
from fivefold.tables import Target
from fivefold.tables.rows import Rows
from fivefold.targets import Targets
from fivefold.tasks.conformal import conformal_of, possible_range
from fivefold.tasks.task import Task

_LOSSES: dict[str, Callable[[Any], Any]] = {
    "mae": lambda metric: losses.Absolute(),
    "mape": lambda metric: losses.Absolute(),
    "pinball": lambda metric: losses.Quantile(metric.parameter),
    "poisson_deviance": lambda metric: losses.Poisson(),
    "gamma_deviance": lambda metric: losses.Gamma(),
    "tweedie_deviance": lambda metric: losses.Tweedie(metric.parameter),
}
_FAR = 100  # ranges of y: a user's loss must be worse out there than in the middle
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


@dataclass(frozen=True)
class _OfLogs:
    function: Any

    def __call__(self, predictions: Any, y: Array) -> Any:
        return self.function(np.log(predictions), y)


@dataclass(frozen=True)
class Regression(Task):
    name = kind = "regression"
    default_metric = metrics.rmse
    classes = 0

    def coded(self, values: Array, target: Target) -> Array:
        return values

    def labels(self, target: Target) -> None:
        return None

    def strata(self, y: Array) -> Array:
        return np.zeros(len(y), np.intp)

    def default_loss(self, metric: Metric) -> Any:
        stem = metric.name.rstrip("0123456789._") if isinstance(metric, Builtin) else ""
        return _LOSSES[stem](metric) if stem in _LOSSES else losses.Squared()

    def steering(self, metric: Metric) -> Metric:
        return metrics.mse if metric in (metrics.rmse, metrics.r2) else metric

    def linked_loss(self, function: Any, y: Array) -> tuple[Any, bool]:
        """A loss that is undefined below zero, or whose `predict` is exp, gets a log link."""
        predict, steps = getattr(function, "predict", np.positive), np.array([-1.0, 0.5])
        if np.allclose(predict(steps), np.exp(steps)):
            return _OfLogs(function), True
        if not np.allclose(predict(steps), steps):
            raise ValueError("its predict must be the identity or exp.")
        negative = np.full(len(y), -1 - y.mean())
        return function, bool(y.min() >= 0 and not np.isfinite(function(negative, y)).all())

    def loss_input(self, predictions: Array) -> Array:
        return predictions

    def guesses(self, y: Array, log_link: bool) -> list[Array]:
        middle, far = np.full(len(y), y.mean()), _FAR * (np.ptp(y) + abs(y.mean()))
        return [middle, middle / _FAR**2 if log_link else middle - far, middle + far]

    def probe(self, values: Array) -> Array:
        return np.roll(values[:, 0], 3)

    def skewed(self, y: Array, loss: Any) -> bool:
        mean, median = y.mean(), np.median(y)
        # One vast value raises the deviation more than the mean, and would hide the skew.
        long_tail = mean - median > _SKEW * y.std() or mean > 2 * median > 0
        has_log = y.min() >= -_NOISE * mean
        return bool(long_tail and has_log and _invariance(loss) in ("affine", "monotone"))

    def constant(self, targets: Targets, loss: Any) -> Array:
        rates = targets.rates(loss)
        mean = np.average(rates.y, weights=rates.weight)
        if _invariance(loss) in ("affine", "scale"):
            return np.asarray(mean)
        link = self._tuned(NumberLink(), np.full(len(rates), mean), rates, loss)
        return link(np.asarray(mean))

    def link(self, targets: Targets, loss: Any, form: ClassForm, logged: bool) -> NumberLink:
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

    def standardised(self, loss: Any, targets: Targets) -> Any:
        if not hasattr(loss, "rescaled"):
            return loss
        link = self.link(targets, loss, "logits", logged=False)
        return loss.rescaled(link.centre, link.scale, link.inverse(targets.y))

    def unscaled(self, link: Link) -> NumberLink:
        return NumberLink()

    def identity(self) -> NumberLink:
        return NumberLink()

    def linked(self, link: NumberLink, targets: Targets) -> tuple[Task, Targets]:
        return self, replace(targets, y=link.inverse(targets.y))

    def calibrated(
        self, link: NumberLink, outputs: Array, targets: Targets, loss: Any
    ) -> NumberLink:
        """So a learner that cannot train on the loss still aims where the loss is least."""
        if _invariance(loss) not in ("affine", "scale"):
            return self._tuned(link, outputs, targets, loss)
        if not link.logged:
            return link
        wanted, given, weights = targets.y + link.shift, link(outputs) + link.shift, targets.weights
        if given.max() > _RULING * given.sum():  # then its own noise would scale every prediction
            weights = weights / np.maximum(given, np.quantile(given, _CAPPED))
        return replace(link, factor=float(link.factor * (weights @ wanted) / (weights @ given)))

    def _tuned(self, link: NumberLink, outputs: Array, targets: Targets, loss: Any) -> NumberLink:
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

    def calibration(self, predictions: Array, targets: Targets, training: Targets) -> Clipped:
        return possible_range(training, targets.y - predictions)

    limits = calibration

    def decide(self, predictions: Array, threshold: float) -> Array:
        return predictions

    def head(self, target: Target, rows: Rows, targets: Targets, predictions: Array) -> NumberHead:
        return NumberHead(conformal_of(rows, targets, predictions))
