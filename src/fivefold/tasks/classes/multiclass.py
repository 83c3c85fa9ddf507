"""Predicting one of many classes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fivefold import metrics
from fivefold.arrays import Array
from fivefold.errors import Notice
from fivefold.folds import Design
from fivefold.metrics.metric import Metric
from fivefold.options import Options
from fivefold.runtime.heads import EVEN, ClassHead, CostHead, Head
from fivefold.scoring.baselines import best_guess
from fivefold.tables import Table, Target
from fivefold.tables.rows import Rows
from fivefold.targets import Targets
from fivefold.task import HeldOut, PseudoRows, Task
from fivefold.tasks.classes.binary import Binary
from fivefold.tasks.classes.classification import Classification
from fivefold.tasks.classes.decisions import class_costs, loss_costs


@dataclass(frozen=True)
class Multiclass(Classification):
    name = "multiclass"
    options = frozenset({"loss", "costs"})
    joins = False
    default_metric, usual_threshold = metrics.log_loss, EVEN

    count: int

    @classmethod
    def read_target(cls, table: Table, name: str, options: Options, reason: str) -> Target:
        """Reads the column as classes. A column with only two labels becomes a binary target."""
        target = super().read_target(table, name, options, reason)
        return target if target.positive is None else replace(target, task=Binary.name)

    @classmethod
    def of(cls, target: Target, options: Options) -> Task:
        task = cls(target.class_count)
        costs = class_costs(options.costs, target) or loss_costs(options.loss, task)
        return task._with_costs(target, costs)

    @property
    def classes(self) -> int:
        return self.count

    @property
    def row_shape(self) -> tuple[int, ...]:
        return (self.count,)

    def example(self, rows: int) -> tuple[Task, Array]:
        return Multiclass(3), np.arange(rows) % 3

    def compact(self, by_class: Array) -> Array:
        return by_class

    def indicators(self, y: Array) -> Array:
        return np.eye(self.classes)[y]

    def threshold(self, metric: Metric, targets: Targets, predictions: Array) -> float:
        return EVEN

    def decide(self, predictions: Array, threshold: float) -> Array:
        return (predictions if self.costs is None else predictions * self.costs).argmax(axis=-1)

    def head(
        self, target: Target, rows: Rows, held: HeldOut, design: Design, seed: int
    ) -> tuple[Head, dict[str, Any]]:
        labels = self.labels(target)
        head = CostHead(labels, np.array(self.costs)) if self.costs else ClassHead(labels)
        return head, self._described(target)

    def _best_probabilities(
        self, metric: Metric, targets: Targets, usual: Array, sure: Array
    ) -> Array:
        candidates = np.concatenate([[usual], sure])
        return candidates[best_guess(self, metric, targets, candidates)]

    def pseudo_rows(self, held: HeldOut) -> tuple[PseudoRows, PseudoRows]:
        return self._pseudo_rows(held, np.unique(held.targets.y))

    def score_notices(
        self, target: Target, metric: Metric, out_of_fold: HeldOut, test: HeldOut | None
    ) -> list[Notice]:
        return []

    def audit_terms(self, held: HeldOut) -> dict[str, Array]:
        called = self.decide(held.predictions, held.threshold)
        confidence = held.predictions[np.arange(len(called)), called]
        return {"accuracy": called == held.targets.y, "confidence": confidence}

    def sections(self) -> Any:
        from fivefold.tasks.classes.sections import ClassSections

        return ClassSections
