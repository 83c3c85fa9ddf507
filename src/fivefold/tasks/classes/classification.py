"""The base class of the binary and multiclass tasks. y holds class indices."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fivefold.arrays import Array
from fivefold.checks.leaks import leak_notices
from fivefold.checks.repeated_keys import repeated_key_notices
from fivefold.checks.target_distances import LabelDistance
from fivefold.errors import Notice
from fivefold.folds import SplitDesign
from fivefold.losses import CrossEntropy
from fivefold.metrics.classification import log_loss, true_class_probability
from fivefold.metrics.costs import CostMetric, cost_metric
from fivefold.metrics.metric import BuiltinMetric, Metric, reported_metrics
from fivefold.options import Options
from fivefold.runtime.heads import DEFAULT_THRESHOLD, Head
from fivefold.runtime.links import ClassifierOutputForm, ClassLink, UniformSmoothingClassLink
from fivefold.scoring.baselines import best_constant_index, subsample_targets_by_rank
from fivefold.scoring.ranks import normal_scores
from fivefold.tables import Table, Target
from fivefold.tables.rows import Rows
from fivefold.targets import Targets
from fivefold.task import ExtraOutputScores, HeldOutPredictions, PseudoRows
from fivefold.tasks.classes.calibration import calibrate_class_link
from fivefold.tasks.classes.performance import ClassPerformance, class_performance
from fivefold.tasks.classes.pseudo_rows import class_pseudo_rows
from fivefold.tasks.classes.rare_classes import rare_class_notices, untested_class_notices
from fivefold.tasks.custom_losses import CustomLossTask

_REPORTED_METRICS = reported_metrics("classification")
_MIN_CLASS_WEIGHT = 1e-9  # keeps the log of a class's share finite
_MIN_PROBABILITY = 1e-7  # keeps logits finite in float32
_PROBABILITY_CLIP_RANGE = 1e-30, 1 - _MIN_PROBABILITY
_MAX_CLASSES_TRIED_AS_CONSTANT = 20  # only the commonest classes are tried as the constant guess
PROBABILITY_EPSILON = 1e-6  # taken off a probability of 1, so that every log is finite
_MIN_CLASS_ROWS_FOR_FULL_WEIGHT = 10  # in the verdict, a class with fewer rows has less weight


@dataclass(frozen=True, kw_only=True)
class Classification(CustomLossTask):
    kind = "classification"
    least_noisy_metric = log_loss
    standard_metrics = _REPORTED_METRICS
    out_of_fold_dtype = np.float32

    costs: tuple[float, ...] | None = None  # the cost of misclassifying a row, indexed by its y

    @classmethod
    def read_target(cls, table: Table, name: str, options: Options, reason: str) -> Target:
        return Target.for_classification(table, name, cls.name, options.positive, reason)

    def _with_costs(self, target: Target, costs: tuple[float, ...] | None) -> Self:
        """A copy of the task with these costs, which are given in the order of `target.classes`."""
        return replace(
            self, costs=costs and tuple(costs[k] for k in self.class_position_of_each_code(target))
        )

    def metrics_to_report(self, chosen: Metric | None) -> list[Metric]:
        """The metrics to report. If there are costs, `cost` comes second unless it is the chosen
        metric."""
        usual = super().metrics_to_report(chosen)
        if self.costs is None:
            return usual
        cost = cost_metric(self.costs)
        first = cost if isinstance(usual[0], CostMetric) else usual[0]
        return [first, *[cost] * (first.name != cost.name), *usual[1:]]

    def _costs_for_summary(self, target: Target) -> dict[str, Any]:
        if self.costs is None:
            return {}
        return {"costs": dict(zip(map(str, self.class_labels(target)), self.costs, strict=True))}

    def score(
        self,
        metric: Metric,
        targets: Targets,
        predictions: Array,
        threshold: float = DEFAULT_THRESHOLD,
    ) -> Array:
        if metric.needs != "predictions" and not isinstance(metric, BuiltinMetric):
            predictions = predictions.clip(*_PROBABILITY_CLIP_RANGE)  # keeps a user's logs finite
        return super().score(metric, targets, predictions, threshold)

    def varies_too_little_to_score(
        self, metric: Metric, y: Array, predictions: Array, threshold: float
    ) -> bool:
        """Whether y or the predictions are constant, or some class is absent or is never predicted
        correctly."""
        right = (
            self.point_predictions(predictions, threshold) == y
            if metric.needs == "predictions"
            else ...
        )
        found = np.bincount(y[right], minlength=self.class_count).all()
        return not (found and np.ptp(y) and np.ptp(predictions, axis=0).any())

    def row_errors(self, y: Array, predictions: Array, threshold: float) -> Array:
        return (self.point_predictions(predictions, threshold) != y).astype(float)

    def target_values_to_y(self, values: Array, target: Target) -> Array:
        return self.class_position_of_each_code(target)[values.astype(np.intp)]

    def class_labels(self, target: Target) -> Array:
        return np.asarray(target.classes)[self.class_position_of_each_code(target)]

    def class_position_of_each_code(self, target: Target) -> Array:
        """Maps each value of y to its position in `target.classes`, and also the reverse."""
        return np.arange(self.class_count)

    def strata(self, y: Array) -> Array:
        return y

    def target_notices(
        self,
        target: Target,
        rows: Rows,
        training: Targets,
        design: SplitDesign,
        test: Targets | None,
    ) -> list[Notice]:
        y, difference = training.y, LabelDistance()
        return [
            *leak_notices(rows, y, design.strata, difference),
            *rare_class_notices(y, self.class_labels(target), target.name),
            *repeated_key_notices(rows, y, design, difference),
            *([] if test is None else untested_class_notices(training, test, target.name)),
        ]

    def journal_settings(self, target: Target) -> dict[str, Any]:
        return {
            "costs": self.costs
            and [self.costs[k] for k in self.class_position_of_each_code(target)]
        }

    def default_loss(self, metric: Metric) -> Any:
        return CrossEntropy()

    def search_metric(self, metric: Metric) -> Metric:
        """Log loss guides the search, because metrics that count rows are jumpy, and choosing by
        them fits noise."""
        return log_loss

    def adapt_loss_and_detect_log_link(self, function: Any, y: Array) -> tuple[Any, bool]:
        return function, False

    def to_custom_loss_input(self, predictions: Array) -> Array:
        """Converts probabilities to logits."""
        return np.log(predictions.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY))

    def probe_predictions(self, y: Array, log_link: bool) -> list[Array]:
        return [np.zeros((len(y), *self.prediction_shape))]

    def synthetic_targets(self, values: Array) -> Array:
        return np.arange(len(values)) % self.class_count

    def should_try_log_target(self, y: Array, loss: Any) -> bool:
        return False

    def constant_for_loss(self, targets: Targets, loss: Any) -> Array:
        totals = np.bincount(targets.y, targets.weight, self.class_count)
        return self.positive_or_all_class_columns(totals / totals.sum())

    def make_link(
        self,
        targets: Targets,
        loss: Any,
        form: ClassifierOutputForm,
        logged: bool,
        rescaled: bool = True,
    ) -> ClassLink:
        totals = np.bincount(targets.y, targets.weight, self.class_count) + _MIN_CLASS_WEIGHT
        return ClassLink(form, totals / totals.sum())

    def rescale_loss(self, loss: Any, targets: Targets) -> Any:
        return loss

    def learner_targets_and_class_count(
        self, link: ClassLink, targets: Targets
    ) -> tuple[Targets, int]:
        if link.form != "indicators":
            return targets, self.class_count
        return replace(targets, y=self.least_squares_targets(targets.y)), 0

    def calibrate_link(
        self, link: ClassLink, outputs: Array, targets: Targets, loss: Any, later: bool
    ) -> ClassLink:
        """The calibrated link. A user-defined loss that weights some class more has biased the
        logits, and calibration removes that bias."""
        is_custom = link.form == "logits" and hasattr(loss, "implied_class_costs")
        if is_custom and np.ptp(costs := loss.implied_class_costs(self.class_count)):
            untilting = replace(link, shares=1 / costs / (1 / costs).sum())
            return calibrate_class_link(untilting, outputs, targets, intercept=1.0)
        return calibrate_class_link(link, outputs, targets)

    def fit_final_link(
        self, predictions: Array, targets: Targets, training: Targets, calibrate: bool
    ) -> UniformSmoothingClassLink | None:
        """Recalibrates the blend, because a mean of calibrated probabilities is underconfident.

        The result is then smoothed: n rows cannot rule out that the next row is unlike them all,
        and Jeffreys' prior gives that the probability ½ / (n + 1).
        """
        if not calibrate:
            return None
        link = calibrate_class_link(
            self.make_link(training, None, "probabilities", False), predictions, targets
        )
        return UniformSmoothingClassLink(link, 0.5 / (len(training) + 1))

    def estimate_head_seconds(self, rows: int) -> float:
        return 0.0

    def score_extra_outputs(
        self, head: Any, rows: Rows, held: HeldOutPredictions, training: Targets | None
    ) -> ExtraOutputScores:
        return ExtraOutputScores()

    def best_constant(self, metric: Metric, training: Targets) -> Array:
        class_shares = self.constant_for_loss(training, None)
        needs_labels = metric.needs == "predictions"
        if metric in self.standard_metrics and not needs_labels:
            return class_shares
        some = subsample_targets_by_rank(training)
        commonest = np.argsort(-np.bincount(some.y, some.weight, self.class_count))[
            :_MAX_CLASSES_TRIED_AS_CONSTANT
        ]
        certain = self.perfect_predictions(commonest)
        if needs_labels:
            return certain[best_constant_index(self, metric, some, commonest)]
        return self._best_constant_probabilities(metric, some, class_shares, certain)

    def perfect_predictions(self, y: Array) -> Array:
        probabilities = np.full(
            (len(y), self.class_count), PROBABILITY_EPSILON / (self.class_count - 1)
        )
        probabilities[np.arange(len(y)), y] = 1 - PROBABILITY_EPSILON
        return self.positive_or_all_class_columns(probabilities)

    def _pseudo_rows_for_classes(
        self, held: HeldOutPredictions, y: Array
    ) -> tuple[PseudoRows, PseudoRows]:
        both = class_pseudo_rows(held, y)
        bad, perfect = (
            one._replace(predictions=self.positive_or_all_class_columns(one.predictions))
            for one in both
        )
        return bad, perfect

    def error_tail_heaviness(self, held: HeldOutPredictions) -> float:
        return 0.0

    def row_influences(self, held: HeldOutPredictions, *rivals: HeldOutPredictions) -> list[Array]:
        """Rows are influential if they are confident mistakes, or belong to a rare class."""
        y, weights = held.targets.y, held.targets.weights
        given = (
            true_class_probability(y, one.predictions, self.class_count) for one in (held, *rivals)
        )
        return [*(weights * (1 - own) ** 2 for own in given), 1 / np.bincount(y)[y]]

    def rank_test_y_and_predictions(self, held: HeldOutPredictions) -> tuple[Array, Array]:
        """Pairs each class's indicator with the normal scores of that class's probability."""
        return self.positive_or_all_class_columns(
            np.eye(self.class_count)[held.targets.y]
        ), normal_scores(held.predictions)

    def overfit_y_predictions_and_weights(
        self, targets: Targets, predictions: Array
    ) -> tuple[Array, Array, Array]:
        y, weights = targets.y, targets.weights
        truth = self.positive_or_all_class_columns(np.eye(self.class_count)[y]).reshape(len(y), -1)
        even = (
            weights
            * np.minimum(np.bincount(y)[y], _MIN_CLASS_ROWS_FOR_FULL_WEIGHT)
            / np.bincount(y, weights)[y]
        )
        return truth, predictions.reshape(len(y), -1).astype(float), even

    def mistake_severities_and_values(self, held: HeldOutPredictions) -> tuple[Array, Array]:
        """Each mistake's severity, and the probability that was given to the actual class."""
        y, called = held.targets.y, self.point_predictions(held.predictions, held.threshold)
        given = true_class_probability(y, held.predictions, self.class_count)
        return np.where(called != y, 2 - given, 0), given

    def summarise_performance(
        self, held: HeldOutPredictions, rows: Rows, head: Head, training: Targets
    ) -> ClassPerformance:
        return class_performance(held)

    @abstractmethod
    def _best_constant_probabilities(
        self, metric: Metric, targets: Targets, class_shares: Array, certain: Array
    ) -> Array:
        """The constant probabilities that score best. `class_shares` holds the classes'
        frequencies, and `certain` holds a certain prediction of each common class."""

    @abstractmethod
    def positive_or_all_class_columns(self, by_class: Array) -> Array:
        """Converts per-class values, [..., classes], to the shape of predictions. A binary task
        keeps only the positive class's value."""

    @abstractmethod
    def least_squares_targets(self, y: Array) -> Array:
        """The classes coded as numbers, for least squares to fit."""
