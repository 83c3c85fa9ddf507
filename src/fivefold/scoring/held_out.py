"""Rows' truth beside a model's predictions for them."""

from dataclasses import dataclass, replace

import numpy as np

from fivefold.arrays import Array
from fivefold.metrics.metric import Builtin, Metric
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
    heaviness: float = 0.0  # of the tail of this model's errors, as other rows have shown it

    def __getitem__(self, rows: Array | slice) -> "HeldOut":
        clusters = np.unique(self.clusters[rows], return_inverse=True)[1]
        targets, predictions = self.targets[rows], self.predictions[rows]
        return replace(self, targets=targets, predictions=predictions, clusters=clusters)

    def check(self, metric: Metric) -> None:
        if not isinstance(metric, Builtin):
            self.task.check_score(
                metric, self.score(metric), self.targets.y, self.predictions, self.threshold
            )

    def score(self, metric: Metric) -> float:
        return float(self.task.score(metric, self.targets, self.predictions, self.threshold))
