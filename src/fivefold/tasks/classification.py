"""Predicting one of two classes, or of many. y holds class indices."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fivefold import metrics
from fivefold.arrays import Array
from fivefold.kernels.pacing import sampled
from fivefold.losses import CrossEntropy
from fivefold.metrics.costs import Cost, cost_of
from fivefold.metrics.metric import Builtin, Metric
from fivefold.runtime.heads import EVEN, BinaryHead, ClassHead, CostHead
from fivefold.runtime.links import ClassForm, ClassLink, Smoothed
from fivefold.tables import Target
from fivefold.tables.rows import Rows
from fivefold.targets import Targets
from fivefold.tasks.calibration import calibrated
from fivefold.tasks.regression import Regression
from fivefold.tasks.task import Task

_LEAST_WEIGHT = 1e-9  # of a class, so that the log of its share is finite
_LEAST_PROBABILITY = 1e-7  # keeps logits finite in float32
_SHORT_OF_SURE = 1e-30, 1 - _LEAST_PROBABILITY
_UNTUNED = ("accuracy", "jaccard_micro", "precision", "recall")
_THRESHOLDS = 60  # tried, evenly spaced in log odds
_TIME_SHARE, _FEWEST_THRESHOLDS = 0.3, 8  # of what is left of a budget; however late it is
_GRID_QUANTILES, _GRID_LIMITS = (0.01, 0.999), (1e-4, 1 - 1e-4)  # positives may be very rare
_SMOOTHING = (1, 2, 3, 2, 1)  # over neighbouring thresholds, so that a lucky spike loses


def implied_threshold(false_alarm: float, miss: float) -> float:
    """Above this probability p, a call's risk, (1 − p) × false alarm, is less than p × miss."""
    return false_alarm / (false_alarm + miss)


@dataclass(frozen=True, kw_only=True)
class Classification(Task):
    kind = "classification"
    precision = np.float32
    costs: tuple[float, ...] | None = None  # of getting a row wrong, by its y

    def deciding(
        self, target: Target, costs: tuple[float, ...] | None, threshold: float | None
    ) -> Self:
        return replace(self, costs=costs and tuple(costs[k] for k in self.order(target)))

    def metrics(self, chosen: Metric | None) -> list[Metric]:
        """With costs, `cost` comes second, unless it is the chosen one."""
        usual = super().metrics(chosen)
        if self.costs is None:
            return usual
        cost = cost_of(self.costs)
        first = cost if isinstance(usual[0], Cost) else usual[0]
        return [first, *[cost] * (first.name != cost.name), *usual[1:]]

    def described(self, target: Target, threshold: float) -> dict[str, Any]:
        described = super().described(target, threshold)
        if self.costs is None:
            return described
        names = map(str, self.labels(target))
        return described | {"costs": dict(zip(names, self.costs, strict=True))}

    def score(
        self, metric: Metric, targets: Targets, predictions: Array, threshold: float = EVEN
    ) -> Array:
        if metric.needs != "predictions" and not isinstance(metric, Builtin):
            predictions = predictions.clip(*_SHORT_OF_SURE)  # so that a user's logs are finite
        return super().score(metric, targets, predictions, threshold)

    def degenerate(self, metric: Metric, y: Array, predictions: Array, threshold: float) -> bool:
        """So too if some class is absent, or is never called rightly."""
        right = self.decide(predictions, threshold) == y if metric.needs == "predictions" else ...
        found = np.bincount(y[right], minlength=self.classes).all()
        return not found or super().degenerate(metric, y, predictions, threshold)

    def errors(self, y: Array, predictions: Array, threshold: float) -> Array:
        return (self.decide(predictions, threshold) != y).astype(float)

    def coded(self, values: Array, target: Target) -> Array:
        return self.order(target)[values.astype(np.intp)]

    def labels(self, target: Target) -> Array:
        return np.asarray(target.classes)[self.order(target)]

    def order(self, target: Target) -> Array:
        """For each value of y, its position in `target.classes`; and the other way round too."""
        return np.arange(self.classes)

    def strata(self, y: Array) -> Array:
        return y

    def default_loss(self, metric: Metric) -> Any:
        return CrossEntropy()

    def steering(self, metric: Metric) -> Metric:
        """Counting metrics jump about, and choosing by them fits noise."""
        return metrics.log_loss

    def linked_loss(self, function: Any, y: Array) -> tuple[Any, bool]:
        return function, False

    def loss_input(self, predictions: Array) -> Array:
        """Logits."""
        return np.log(predictions.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY))

    def guesses(self, y: Array, log_link: bool) -> list[Array]:
        return [np.zeros((len(y), *self.row_shape))]

    def probe(self, values: Array) -> Array:
        return np.arange(len(values)) % self.classes

    def skewed(self, y: Array, loss: Any) -> bool:
        return False

    def constant(self, targets: Targets, loss: Any) -> Array:
        totals = np.bincount(targets.y, targets.weight, self.classes)
        return self.compact(totals / totals.sum())

    def link(self, targets: Targets, loss: Any, form: ClassForm, logged: bool) -> ClassLink:
        totals = np.bincount(targets.y, targets.weight, self.classes) + _LEAST_WEIGHT
        return ClassLink(form, totals / totals.sum())

    def identity(self) -> ClassLink:
        return ClassLink("probabilities", np.full(self.classes, 1 / self.classes))

    def linked(self, link: ClassLink, targets: Targets) -> tuple[Task, Targets]:
        if link.form != "indicators":
            return self, targets
        return Regression(), replace(targets, y=self.indicators(targets.y))

    def calibrated(self, link: ClassLink, outputs: Array, targets: Targets, loss: Any) -> ClassLink:
        """A user's loss that minds some class more has tilted the logits, which is undone."""
        own = link.form == "logits" and hasattr(loss, "implied_costs")
        if own and np.ptp(costs := loss.implied_costs(self.classes)):
            untilting = replace(link, shares=1 / costs / (1 / costs).sum())
            return calibrated(untilting, outputs, targets, intercept=1.0)
        return calibrated(link, outputs, targets)

    def calibration(self, predictions: Array, targets: Targets, training: Targets) -> Smoothed:
        """A mean of calibrated probabilities is too timid. But n rows cannot rule out that the next
        is unlike them all: Jeffreys' prior gives that the chance ½ / (n + 1)."""
        link = calibrated(self.link(training, None, "probabilities", False), predictions, targets)
        return Smoothed(link, 0.5 / (len(training) + 1))

    @abstractmethod
    def compact(self, by_class: Array) -> Array:
        """Values for each class, [..., classes], in the shape of predictions."""

    @abstractmethod
    def indicators(self, y: Array) -> Array:
        """The classes as numbers for least squares."""


@dataclass(frozen=True)
class Binary(Classification):
    """y is 1 for the positive class, and a prediction is the probability of that."""

    name = "binary"
    default_metric = metrics.auc
    classes = 2
    fixed: float | None = None  # the user's threshold, or that which their costs imply

    @property
    def usual_threshold(self) -> float:
        return EVEN if self.fixed is None else self.fixed

    def deciding(
        self, target: Target, costs: tuple[float, ...] | None, threshold: float | None
    ) -> Self:
        task = super().deciding(target, costs, threshold)
        return replace(task, fixed=implied_threshold(*task.costs) if task.costs else threshold)

    def order(self, target: Target) -> Array:
        return np.array([0, 1] if target.positive else [1, 0])

    def compact(self, by_class: Array) -> Array:
        return by_class[..., 1]

    def indicators(self, y: Array) -> Array:
        return y - 0.5

    def loss_input(self, predictions: Array) -> Array:
        return super().loss_input(predictions) - super().loss_input(1 - predictions)

    def decide(self, predictions: Array, threshold: float) -> Array:
        return (predictions > threshold).astype(np.intp)

    def threshold(self, metric: Metric, targets: Targets, predictions: Array) -> float:
        """Calibrated probabilities make ½ best for accuracy, and precision or recall alone would
        run to an extreme. For other metrics of labels it is the best on a grid."""
        untuned = isinstance(metric, Builtin) and metric.name in _UNTUNED
        if self.fixed is not None or untuned or metric.needs != "predictions":
            return self.usual_threshold
        low, high = np.clip(np.quantile(predictions, _GRID_QUANTILES), *_GRID_LIMITS)
        logits = np.linspace(np.log(low / (1 - low)), np.log(high / (1 - high)), _THRESHOLDS)
        grid = 1 / (1 + np.exp(-logits))

        def losses_at(some: Any) -> Array:
            calls = (predictions > grid[some, None]).astype(np.intp)
            scores = metric.score(targets.y, calls, targets.weight, 2)
            return np.nan_to_num(metric.sign * scores, nan=np.inf)

        least = _THRESHOLDS if metric.vectorised else _FEWEST_THRESHOLDS
        tried, losses = sampled(losses_at, _THRESHOLDS, _TIME_SHARE, least)
        losses = np.interp(np.arange(_THRESHOLDS), tried, losses)
        smooth = np.convolve(np.pad(losses, len(_SMOOTHING) // 2, "edge"), _SMOOTHING, "valid")
        best = np.flatnonzero(smooth <= smooth.min() + 1e-12)
        return float(grid[best[len(best) // 2]])

    def described(self, target: Target, threshold: float) -> dict[str, Any]:
        own = {"positive": self.labels(target)[1], "threshold": threshold}
        return super().described(target, threshold) | own

    def head(self, target: Target, rows: Rows, targets: Targets, predictions: Array) -> BinaryHead:
        return BinaryHead(np.asarray(target.classes), int(self.order(target)[1]))


@dataclass(frozen=True)
class Multiclass(Classification):
    name = "multiclass"
    default_metric = metrics.log_loss
    classes: int

    @property
    def outputs(self) -> int:
        return self.classes

    @property
    def row_shape(self) -> tuple[int, ...]:
        return (self.classes,)

    def compact(self, by_class: Array) -> Array:
        return by_class

    def indicators(self, y: Array) -> Array:
        return np.eye(self.classes)[y]

    def decide(self, predictions: Array, threshold: float) -> Array:
        return (predictions if self.costs is None else predictions * self.costs).argmax(axis=-1)

    def head(self, target: Target, rows: Rows, targets: Targets, predictions: Array) -> ClassHead:
        labels = self.labels(target)
        return CostHead(labels, np.array(self.costs)) if self.costs else ClassHead(labels)
