"""Predicting one of two classes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fivefold import metrics
from fivefold.arrays import Array
from fivefold.errors import InputError, Notice
from fivefold.folds import SplitDesign
from fivefold.metrics.metric import BuiltinMetric, Metric
from fivefold.options import Options
from fivefold.runtime.heads import DEFAULT_THRESHOLD, BinaryHead, Head
from fivefold.scoring.baselines import CONSTANT_GRID_SIZE, best_constant_on_grid
from fivefold.tables import Table, Target
from fivefold.tables.rows import Rows
from fivefold.targets import Targets
from fivefold.task import HeldOutPredictions, PseudoRows, Task
from fivefold.tasks.classes.classification import PROBABILITY_EPSILON, Classification
from fivefold.tasks.classes.decision_rule import (
    best_threshold,
    costs_implied_by_loss,
    missed_flag_share_notices,
    ordered_class_costs,
    threshold_for_flag_share,
    threshold_from_costs,
)
from fivefold.tasks.classes.rare_classes import low_recall_notices

_UNTUNED_THRESHOLD_METRICS = ("accuracy", "jaccard_micro", "precision", "recall")


@dataclass(frozen=True)
class Binary(Classification):
    """Binary classification. y is 1 for the positive class, and a prediction is that class's
    probability."""

    name = "binary"
    accepted_options = frozenset(
        {"loss", "positive", "costs", "threshold", "flag_share", "monotonic"}
    )
    allows_several_targets = True
    default_metric = metrics.auc
    class_count, prediction_shape = 2, ()

    fixed: float | None = None  # a threshold that the user set, or that the costs or loss imply
    share: float | None = None  # the share of rows to predict positive: `flag_share`

    @classmethod
    def read_target(cls, table: Table, name: str, options: Options, reason: str) -> Target:
        target = super().read_target(table, name, options, reason)
        if (count := target.class_count) > 2:
            raise InputError(f"task is binary, but {name!r} has {count:,} different values.")
        return target

    @classmethod
    def from_options(cls, target: Target, options: Options) -> Task:
        if options.threshold is not None:
            return cls(float(options.threshold))
        if options.flag_share is not None:
            return cls(share=float(options.flag_share))
        task = cls()._with_costs(target, ordered_class_costs(options.costs, target))
        costs = task.costs or costs_implied_by_loss(options.loss, task)
        return replace(task, fixed=threshold_from_costs(*costs)) if costs else task

    def journal_settings(self, target: Target) -> dict[str, Any]:
        entries = {"threshold": None if self.costs else self.fixed, "flag_share": self.share}
        return super().journal_settings(target) | entries

    def warmup_task_and_y(self, rows: int) -> tuple[Task, Array]:
        return Binary(), np.arange(rows) % 2

    def class_position_of_each_code(self, target: Target) -> Array:
        return np.array([0, 1] if target.positive else [1, 0])

    def positive_or_all_class_columns(self, by_class: Array) -> Array:
        return by_class[..., 1]

    def least_squares_targets(self, y: Array) -> Array:
        return y - 0.5

    def to_custom_loss_input(self, predictions: Array) -> Array:
        return super().to_custom_loss_input(predictions) - super().to_custom_loss_input(
            1 - predictions
        )

    @property
    def default_threshold(self) -> float:
        return DEFAULT_THRESHOLD if self.fixed is None else self.fixed

    def choose_threshold(self, metric: Metric, targets: Targets, predictions: Array) -> float:
        """The decision threshold. For a metric of predicted labels, it is the best on a grid.

        Accuracy, precision and recall are not tuned: calibrated probabilities make ½ best for
        accuracy, and precision or recall alone would push the threshold to an extreme.
        """
        if self.share is not None:
            return threshold_for_flag_share(self.share, targets, predictions)
        untuned = isinstance(metric, BuiltinMetric) and metric.name in _UNTUNED_THRESHOLD_METRICS
        if self.fixed is not None or untuned or metric.needs != "predictions":
            return self.default_threshold
        return best_threshold(metric, targets, predictions)

    def point_predictions(self, predictions: Array, threshold: float) -> Array:
        return (predictions > threshold).astype(np.intp)

    def fit_head(
        self, target: Target, rows: Rows, held: HeldOutPredictions, design: SplitDesign, seed: int
    ) -> tuple[Head, dict[str, Any]]:
        head = BinaryHead(
            np.asarray(target.classes), int(self.class_position_of_each_code(target)[1])
        )
        entries = {"positive": self.class_labels(target)[1], "threshold": held.threshold}
        return head, entries | self._costs_for_summary(target)

    def _best_constant_probabilities(
        self, metric: Metric, targets: Targets, class_shares: Array, certain: Array
    ) -> Array:
        return best_constant_on_grid(
            self,
            metric,
            targets,
            class_shares,
            np.linspace(PROBABILITY_EPSILON, 1 - PROBABILITY_EPSILON, CONSTANT_GRID_SIZE),
        )

    def bad_and_perfect_pseudo_rows(
        self, held: HeldOutPredictions
    ) -> tuple[PseudoRows, PseudoRows]:
        bad, perfect = self._pseudo_rows_for_classes(held, np.arange(2))
        bad.predictions[0] = max(bad.predictions[0], (1 + held.threshold) / 2)
        return bad, perfect

    def score_notices(
        self,
        target: Target,
        metric: Metric,
        out_of_fold: HeldOutPredictions,
        test: HeldOutPredictions | None,
    ) -> list[Notice]:
        if self.share is not None:
            return missed_flag_share_notices(self.share, out_of_fold)
        chosen = self.fixed is not None or out_of_fold.threshold != DEFAULT_THRESHOLD
        return (
            []
            if chosen
            else low_recall_notices(out_of_fold, self.class_labels(target), target.name)
        )

    def audit_row_values(self, held: HeldOutPredictions) -> dict[str, Array]:
        actual, flagged = held.targets.y == 1, held.predictions > held.threshold
        return {
            "flagged": flagged,
            "false_positive_rate": np.ma.array(flagged, mask=actual),
            "false_negative_rate": np.ma.array(~flagged, mask=~actual),
            "precision": np.ma.array(actual, mask=~flagged),
            "predicted": held.predictions,
            "actual": actual,
        }

    def report_sections_class(self) -> Any:
        from fivefold.tasks.classes.report_sections import BinarySections

        return BinarySections
