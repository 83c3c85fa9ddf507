"""Predicting one of many classes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fivefold import metrics
from fivefold.arrays import Array
from fivefold.errors import Notice
from fivefold.folds import SplitDesign
from fivefold.metrics.metric import Metric
from fivefold.options import Options
from fivefold.runtime.heads import DEFAULT_THRESHOLD, ClassificationHead, CostSensitiveHead, Head
from fivefold.scoring.baselines import best_constant_index
from fivefold.tables import Table, Target
from fivefold.tables.rows import Rows
from fivefold.targets import Targets
from fivefold.task import HeldOutPredictions, PseudoRows, Task
from fivefold.tasks.classes.binary import Binary
from fivefold.tasks.classes.classification import Classification
from fivefold.tasks.classes.decision_rule import costs_implied_by_loss, ordered_class_costs


@dataclass(frozen=True)
class Multiclass(Classification):
    name = "multiclass"
    accepted_options = frozenset({"loss", "costs"})
    allows_several_targets = False
    default_metric, default_threshold = metrics.log_loss, DEFAULT_THRESHOLD

    count: int

    @classmethod
    def read_target(cls, table: Table, name: str, options: Options, reason: str) -> Target:
        """Reads the column as classes. A column with only two labels becomes a binary target."""
        target = super().read_target(table, name, options, reason)
        return target if target.positive is None else replace(target, task=Binary.name)

    @classmethod
    def from_options(cls, target: Target, options: Options) -> Task:
        task = cls(target.class_count)
        costs = ordered_class_costs(options.costs, target) or costs_implied_by_loss(
            options.loss, task
        )
        return task._with_costs(target, costs)

    @property
    def class_count(self) -> int:
        return self.count

    @property
    def prediction_shape(self) -> tuple[int, ...]:
        return (self.count,)

    def warmup_task_and_y(self, rows: int) -> tuple[Task, Array]:
        return Multiclass(3), np.arange(rows) % 3

    def positive_or_all_class_columns(self, by_class: Array) -> Array:
        return by_class

    def least_squares_targets(self, y: Array) -> Array:
        return np.eye(self.class_count)[y]

    def choose_threshold(self, metric: Metric, targets: Targets, predictions: Array) -> float:
        return DEFAULT_THRESHOLD

    def point_predictions(self, predictions: Array, threshold: float) -> Array:
        return (predictions if self.costs is None else predictions * self.costs).argmax(axis=-1)

    def fit_head(
        self, target: Target, rows: Rows, held: HeldOutPredictions, design: SplitDesign, seed: int
    ) -> tuple[Head, dict[str, Any]]:
        labels = self.class_labels(target)
        head = (
            CostSensitiveHead(labels, np.array(self.costs))
            if self.costs
            else ClassificationHead(labels)
        )
        return head, self._costs_for_summary(target)

    def _best_constant_probabilities(
        self, metric: Metric, targets: Targets, class_shares: Array, certain: Array
    ) -> Array:
        candidates = np.concatenate([[class_shares], certain])
        return candidates[best_constant_index(self, metric, targets, candidates)]

    def bad_and_perfect_pseudo_rows(
        self, held: HeldOutPredictions
    ) -> tuple[PseudoRows, PseudoRows]:
        return self._pseudo_rows_for_classes(held, np.unique(held.targets.y))

    def score_notices(
        self,
        target: Target,
        metric: Metric,
        out_of_fold: HeldOutPredictions,
        test: HeldOutPredictions | None,
    ) -> list[Notice]:
        return []

    def audit_row_values(self, held: HeldOutPredictions) -> dict[str, Array]:
        called = self.point_predictions(held.predictions, held.threshold)
        confidence = held.predictions[np.arange(len(called)), called]
        return {"accuracy": called == held.targets.y, "confidence": confidence}

    def report_sections_class(self) -> Any:
        from fivefold.tasks.classes.report_sections import ClassSections

        return ClassSections
