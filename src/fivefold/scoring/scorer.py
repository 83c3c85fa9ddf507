"""Scores out-of-fold predictions: by the user's metric, and by the loss that steers the search."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fivefold.arrays import Array
from fivefold.metrics.classification import log_loss
from fivefold.metrics.metric import Builtin, Metric
from fivefold.targets import Targets
from fivefold.task import Task

_LEAST_PROBABILITY = 1e-12  # keeps the log loss finite in float32


@dataclass(frozen=True, eq=False)
class Scorer:
    """The truth for the held rows of all folds, in fold order.

    `counts`, where it is taken, says how many times a resample drew each row.
    """

    task: Task
    metric: Metric
    targets: Targets
    slow_metric: bool = False  # too slow to call for every candidate

    @cached_property
    def steering(self) -> Metric:
        """A user's own metric steers by itself, unless it is slow."""
        metric = self.metric.proxy
        if self.slow_metric and not isinstance(metric, Builtin):
            metric = self.task.default_metric
        return self.task.steering(metric) if isinstance(metric, Builtin) else metric

    def __getitem__(self, rows: Array | slice) -> "Scorer":
        return replace(self, targets=self.targets[rows])

    def score(
        self, predictions: Array, counts: Array | None = None, threshold: float | None = None
    ) -> Array:
        threshold = self.task.usual_threshold if threshold is None else threshold
        return self.task.score(self.metric, self.targets.resampled(counts), predictions, threshold)

    def threshold(self, predictions: Array, counts: Array | None = None) -> float:
        return self.task.threshold(self.metric, self.targets.resampled(counts), predictions)

    def statistic(self, predictions: Array) -> Array:
        """All that `loss` needs of predictions. That of a blend is the blend of its members'."""
        if self.steering is not log_loss:
            return predictions
        given = self.task.likelihoods(self.targets.y, predictions)
        return np.maximum(given, _LEAST_PROBABILITY).astype(np.float32)

    def loss(self, statistic: Array, counts: Array | None = None) -> Array:
        """The steering loss: lower is better, and an undefined one is infinite."""
        targets = self.targets.resampled(counts)
        if self.steering is log_loss:
            shares = (targets.weights / targets.weights.sum()).astype(np.float32)
            return -(np.log(statistic) @ shares).astype(float)
        loss = self.steering.sign * self.task.score(self.steering, targets, statistic)
        return np.where(np.isnan(loss), np.inf, loss)

    def loss_of(self, predictions: Array) -> float:
        return float(self.loss(self.statistic(predictions)))
