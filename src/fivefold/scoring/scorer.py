"""Scores out-of-fold predictions by the user's metric and by the search's loss."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fivefold.arrays import Array
from fivefold.metrics.classification import log_loss
from fivefold.metrics.metric import BuiltinMetric, Metric
from fivefold.targets import Targets
from fivefold.task import Task

_MIN_PROBABILITY = 1e-12  # keeps the log loss finite in float32


@dataclass(frozen=True, eq=False)
class Scorer:
    """Scores predictions against the targets of all the folds' held-out rows, in fold order.

    A method's `counts` argument says how many times a resample drew each row.
    """

    task: Task
    metric: Metric
    targets: Targets
    is_metric_slow: bool = False  # too slow to call for every candidate

    @cached_property
    def search_metric(self) -> Metric:
        """The metric that the search optimises. A custom metric is used as it is, unless it is
        slow."""
        metric = self.metric.tuning_proxy
        if self.is_metric_slow and not isinstance(metric, BuiltinMetric):
            metric = self.task.default_metric
        return self.task.search_metric(metric) if isinstance(metric, BuiltinMetric) else metric

    def __getitem__(self, rows: Array | slice) -> "Scorer":
        return replace(self, targets=self.targets[rows])

    def score(
        self, predictions: Array, counts: Array | None = None, threshold: float | None = None
    ) -> Array:
        threshold = self.task.default_threshold if threshold is None else threshold
        return self.task.score(
            self.metric, self.targets.with_resample_counts(counts), predictions, threshold
        )

    def best_threshold(self, predictions: Array, counts: Array | None = None) -> float:
        return self.task.choose_threshold(
            self.metric, self.targets.with_resample_counts(counts), predictions
        )

    def reduce_predictions_for_loss(self, predictions: Array) -> Array:
        """Reduces predictions to what the loss needs: for log loss, the true class's probability.

        The reduction is linear, so a blend's inputs are the same blend of its members' inputs.
        """
        if self.search_metric is not log_loss:
            return predictions
        given = self.task.likelihoods(self.targets.y, predictions)
        return np.maximum(given, _MIN_PROBABILITY).astype(np.float32)

    def loss_of_reduced_predictions(self, inputs: Array, counts: Array | None = None) -> Array:
        """Returns the search's loss of reduced predictions; infinity where it is undefined."""
        targets = self.targets.with_resample_counts(counts)
        if self.search_metric is log_loss:
            shares = (targets.weights / targets.weights.sum()).astype(np.float32)
            return -(np.log(inputs) @ shares).astype(float)
        loss = self.search_metric.sign * self.task.score(self.search_metric, targets, inputs)
        return np.where(np.isnan(loss), np.inf, loss)

    def loss_of_predictions(self, predictions: Array) -> float:
        return float(
            self.loss_of_reduced_predictions(self.reduce_predictions_for_loss(predictions))
        )
