"""Predicting one of two classes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fivefold import metrics
from fivefold.arrays import Array
from fivefold.errors import InputError, Notice
from fivefold.folds import Design
from fivefold.metrics.metric import Builtin, Metric
from fivefold.options import Options
from fivefold.runtime.heads import EVEN, BinaryHead, Head
from fivefold.scoring.baselines import GRID, best_on_grid
from fivefold.tables import Table, Target
from fivefold.tables.rows import Rows
from fivefold.targets import Targets
from fivefold.task import HeldOut, PseudoRows, Task
from fivefold.tasks.classes.classification import DOUBT, Classification
from fivefold.tasks.classes.decisions import (
    best_threshold,
    class_costs,
    flagging_threshold,
    implied_threshold,
    loss_costs,
    share_missed,
)
from fivefold.tasks.classes.rare import few_flagged

_UNTUNED = ("accuracy", "jaccard_micro", "precision", "recall")


@dataclass(frozen=True)
class Binary(Classification):
    """Binary classification. y is 1 for the positive class, and a prediction is that class's
    probability."""

    name = "binary"
    options = frozenset({"loss", "positive", "costs", "threshold", "flag_share", "monotonic"})
    joins = True
    default_metric = metrics.auc
    classes, row_shape = 2, ()

    fixed: float | None = None  # a threshold that the user set, or that the costs or loss imply
    share: float | None = None  # the share of rows to predict positive: `flag_share`

    @classmethod
    def read_target(cls, table: Table, name: str, options: Options, reason: str) -> Target:
        target = super().read_target(table, name, options, reason)
        if (count := target.class_count) > 2:
            raise InputError(f"task is binary, but {name!r} has {count:,} different values.")
        return target

    @classmethod
    def of(cls, target: Target, options: Options) -> Task:
        if options.threshold is not None:
            return cls(float(options.threshold))
        if options.flag_share is not None:
            return cls(share=float(options.flag_share))
        task = cls()._with_costs(target, class_costs(options.costs, target))
        costs = task.costs or loss_costs(options.loss, task)
        return replace(task, fixed=implied_threshold(*costs)) if costs else task

    def journal_subject(self, target: Target) -> dict[str, Any]:
        own = {"threshold": None if self.costs else self.fixed, "flag_share": self.share}
        return super().journal_subject(target) | own

    def example(self, rows: int) -> tuple[Task, Array]:
        return Binary(), np.arange(rows) % 2

    def order(self, target: Target) -> Array:
        return np.array([0, 1] if target.positive else [1, 0])

    def compact(self, by_class: Array) -> Array:
        return by_class[..., 1]

    def indicators(self, y: Array) -> Array:
        return y - 0.5

    def loss_input(self, predictions: Array) -> Array:
        return super().loss_input(predictions) - super().loss_input(1 - predictions)

    @property
    def usual_threshold(self) -> float:
        return EVEN if self.fixed is None else self.fixed

    def threshold(self, metric: Metric, targets: Targets, predictions: Array) -> float:
        """The decision threshold. For a metric of predicted labels, it is the best on a grid.

        Accuracy, precision and recall are not tuned: calibrated probabilities make ½ best for
        accuracy, and precision or recall alone would push the threshold to an extreme.
        """
        if self.share is not None:
            return flagging_threshold(self.share, targets, predictions)
        untuned = isinstance(metric, Builtin) and metric.name in _UNTUNED
        if self.fixed is not None or untuned or metric.needs != "predictions":
            return self.usual_threshold
        return best_threshold(metric, targets, predictions)

    def decide(self, predictions: Array, threshold: float) -> Array:
        return (predictions > threshold).astype(np.intp)

    def head(
        self, target: Target, rows: Rows, held: HeldOut, design: Design, seed: int
    ) -> tuple[Head, dict[str, Any]]:
        head = BinaryHead(np.asarray(target.classes), int(self.order(target)[1]))
        own = {"positive": self.labels(target)[1], "threshold": held.threshold}
        return head, own | self._described(target)

    def _best_probabilities(
        self, metric: Metric, targets: Targets, usual: Array, sure: Array
    ) -> Array:
        return best_on_grid(self, metric, targets, usual, np.linspace(DOUBT, 1 - DOUBT, GRID))

    def pseudo_rows(self, held: HeldOut) -> tuple[PseudoRows, PseudoRows]:
        bad, perfect = self._pseudo_rows(held, np.arange(2))
        bad.predictions[0] = max(bad.predictions[0], (1 + held.threshold) / 2)
        return bad, perfect

    def score_notices(
        self, target: Target, metric: Metric, out_of_fold: HeldOut, test: HeldOut | None
    ) -> list[Notice]:
        if self.share is not None:
            return share_missed(self.share, out_of_fold)
        chosen = self.fixed is not None or out_of_fold.threshold != EVEN
        return [] if chosen else few_flagged(out_of_fold, self.labels(target), target.name)

    def audit_terms(self, held: HeldOut) -> dict[str, Array]:
        actual, flagged = held.targets.y == 1, held.predictions > held.threshold
        return {
            "flagged": flagged,
            "false_positive_rate": np.ma.array(flagged, mask=actual),
            "false_negative_rate": np.ma.array(~flagged, mask=~actual),
            "precision": np.ma.array(actual, mask=~flagged),
            "predicted": held.predictions,
            "actual": actual,
        }

    def sections(self) -> Any:
        from fivefold.tasks.classes.sections import BinarySections

        return BinarySections
