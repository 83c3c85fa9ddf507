"""Predicting a number."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fivefold import losses, metrics
from fivefold.arrays import Array
from fivefold.metrics.metric import Metric
from fivefold.runtime.heads import NumberHead
from fivefold.runtime.links import ClassForm, Clipped, NumberLink
from fivefold.tables import Target
from fivefold.tables.rows import Rows
from fivefold.targets import Targets
from fivefold.tasks.conformal import conformal_of, possible_range
from fivefold.tasks.task import Task

_LOSSES: dict[Metric, Any] = {
    metrics.mae: losses.Absolute(),
    metrics.poisson_deviance: losses.Poisson(),
}
_SKEW = 0.08  # standard deviations between the mean and the median; a normal sample has fewer
_SHIFT_QUANTILE = 0.1  # of the positive values: added before the log, so zeros lie just below them
_HEADROOM = 0.5  # on the log scale: how far a prediction may pass the greatest training value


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
        return next((loss for its, loss in _LOSSES.items() if its is metric), losses.Squared())

    def steering(self, metric: Metric) -> Metric:
        return metrics.mse if metric in (metrics.rmse, metrics.r2) else metric

    def skewed(self, y: Array, loss: Any) -> bool:
        long_tail = y.min() >= 0 and y.mean() - np.median(y) > _SKEW * y.std()
        return bool(long_tail and loss.invariance != "scale")

    def constant(self, targets: Targets, loss: Any) -> Array:
        if hasattr(loss, "best_constant"):
            return np.asarray(loss.best_constant(targets.y, targets.weight))
        return np.asarray(np.average(targets.y, weights=targets.weight))

    def link(self, targets: Targets, loss: Any, form: ClassForm, logged: bool) -> NumberLink:
        y = targets.y
        if logged:
            shift = 0.0 if y.min() > 0 else float(np.quantile(y[y > 0], _SHIFT_QUANTILE))
            logs = np.log(y + shift)
            ceiling = float(logs.max() + _HEADROOM)
            return NumberLink(float(logs.mean()), float(logs.std()) or 1.0, True, shift, ceiling)
        if loss.invariance == "scale":  # zero must stay zero
            return NumberLink(0.0, float(y.mean()) or 1.0)
        return NumberLink(float(y.mean()), float(y.std()) or 1.0)

    def identity(self) -> NumberLink:
        return NumberLink()

    def linked(self, link: NumberLink, targets: Targets) -> tuple[Task, Targets]:
        return self, replace(targets, y=link.inverse(targets.y))

    def calibrated(
        self, link: NumberLink, outputs: Array, targets: Targets, loss: Any
    ) -> NumberLink:
        """The exp of a mean log falls short of the mean; that of a quantile is the quantile."""
        if not link.logged or loss.invariance == "monotone":
            return link
        wanted, given = (
            np.average(values, weights=targets.weight) + link.shift
            for values in (targets.y, link(outputs))
        )
        return replace(link, factor=float(link.factor * wanted / given))

    def calibration(self, predictions: Array, targets: Targets, training: Targets) -> Clipped:
        return possible_range(training, targets.y - predictions)

    def decide(self, predictions: Array, threshold: float) -> Array:
        return predictions

    def head(self, target: Target, rows: Rows, targets: Targets, predictions: Array) -> NumberHead:
        return NumberHead(conformal_of(rows, targets, predictions))
