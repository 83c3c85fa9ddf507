"""Rows' truth beside a model's predictions for them."""

from dataclasses import dataclass

from fivefold.arrays import Array
from fivefold.metrics.metric import Metric
from fivefold.runtime.heads import EVEN
from fivefold.targets import Targets
from fivefold.tasks import Task


@dataclass(frozen=True, eq=False)
class HeldOut:
    task: Task
    targets: Targets
    predictions: Array  # numbers or probabilities
    clusters: Array  # labels from 0; the rows of a cluster are resampled together
    threshold: float = EVEN

    def score(self, metric: Metric) -> float:
        return float(self.task.score(metric, self.targets, self.predictions, self.threshold))
