"""The base class of the binary and multiclass tasks. y holds class indices."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fivefold.arrays import Array
from fivefold.checks.differences import LabelDifference
from fivefold.checks.keys import repeated_key
from fivefold.checks.leaks import leak_notices
from fivefold.errors import Notice
from fivefold.folds import Design
from fivefold.losses import CrossEntropy
from fivefold.metrics.classification import given_to_truth, log_loss
from fivefold.metrics.costs import Cost, cost_of
from fivefold.metrics.metric import Builtin, Metric, reported
from fivefold.options import Options
from fivefold.runtime.heads import EVEN, Head
from fivefold.runtime.links import ClassForm, ClassLink, Smoothed
from fivefold.scoring.baselines import best_guess, thinned
from fivefold.scoring.ranks import normal_scores
from fivefold.tables import Table, Target
from fivefold.tables.rows import Rows
from fivefold.targets import Targets
from fivefold.task import HeadScores, HeldOut, PseudoRows
from fivefold.tasks.classes.calibration import calibrated
from fivefold.tasks.classes.performance import ClassPerformance, class_performance
from fivefold.tasks.classes.pseudo_rows import class_pseudo_rows
from fivefold.tasks.classes.rare import rare_classes, untested_classes
from fivefold.tasks.own_losses import TakesOwnLoss

_REPORTED_METRICS = reported("classification")
_LEAST_WEIGHT = 1e-9  # keeps the log of a class's share finite
_LEAST_PROBABILITY = 1e-7  # keeps logits finite in float32
_SHORT_OF_SURE = 1e-30, 1 - _LEAST_PROBABILITY
_TRIED_CLASSES = 20  # only the commonest classes are tried as the constant guess
DOUBT = 1e-6  # taken off a probability of 1, so that every log is finite
_ROWS_TO_COUNT = 10  # in the verdict, a class with fewer rows has less weight


@dataclass(frozen=True, kw_only=True)
class Classification(TakesOwnLoss):
    kind = "classification"
    steady_metric = log_loss
    reported = _REPORTED_METRICS
    precision = np.float32

    costs: tuple[float, ...] | None = None  # the cost of misclassifying a row, indexed by its y

    @classmethod
    def read_target(cls, table: Table, name: str, options: Options, reason: str) -> Target:
        return Target.of_labels(table, name, cls.name, options.positive, reason)

    def _with_costs(self, target: Target, costs: tuple[float, ...] | None) -> Self:
        """A copy of the task with these costs, which are given in the order of `target.classes`."""
        return replace(self, costs=costs and tuple(costs[k] for k in self.order(target)))

    def metrics(self, chosen: Metric | None) -> list[Metric]:
        """The metrics to report. If there are costs, `cost` comes second unless it is the chosen
        metric."""
        usual = super().metrics(chosen)
        if self.costs is None:
            return usual
        cost = cost_of(self.costs)
        first = cost if isinstance(usual[0], Cost) else usual[0]
        return [first, *[cost] * (first.name != cost.name), *usual[1:]]

    def _described(self, target: Target) -> dict[str, Any]:
        if self.costs is None:
            return {}
        return {"costs": dict(zip(map(str, self.labels(target)), self.costs, strict=True))}

    def score(
        self, metric: Metric, targets: Targets, predictions: Array, threshold: float = EVEN
    ) -> Array:
        if metric.needs != "predictions" and not isinstance(metric, Builtin):
            predictions = predictions.clip(*_SHORT_OF_SURE)  # keeps a user's logs finite
        return super().score(metric, targets, predictions, threshold)

    def degenerate(self, metric: Metric, y: Array, predictions: Array, threshold: float) -> bool:
        """Whether y or the predictions are constant, or some class is absent or is never predicted
        correctly."""
        right = self.decide(predictions, threshold) == y if metric.needs == "predictions" else ...
        found = np.bincount(y[right], minlength=self.classes).all()
        return not (found and np.ptp(y) and np.ptp(predictions, axis=0).any())

    def errors(self, y: Array, predictions: Array, threshold: float) -> Array:
        return (self.decide(predictions, threshold) != y).astype(float)

    def coded(self, values: Array, target: Target) -> Array:
        return self.order(target)[values.astype(np.intp)]

    def labels(self, target: Target) -> Array:
        return np.asarray(target.classes)[self.order(target)]

    def order(self, target: Target) -> Array:
        """Maps each value of y to its position in `target.classes`, and also the reverse."""
        return np.arange(self.classes)

    def strata(self, y: Array) -> Array:
        return y

    def target_notices(
        self, target: Target, rows: Rows, training: Targets, design: Design, test: Targets | None
    ) -> list[Notice]:
        y, difference = training.y, LabelDifference()
        return [
            *leak_notices(rows, y, design.strata, difference),
            *rare_classes(y, self.labels(target), target.name),
            *repeated_key(rows, y, design, difference),
            *([] if test is None else untested_classes(training, test, target.name)),
        ]

    def journal_subject(self, target: Target) -> dict[str, Any]:
        return {"costs": self.costs and [self.costs[k] for k in self.order(target)]}

    def default_loss(self, metric: Metric) -> Any:
        return CrossEntropy()

    def steering(self, metric: Metric) -> Metric:
        """Log loss guides the search, because metrics that count rows are jumpy, and choosing by
        them fits noise."""
        return log_loss

    def linked_loss(self, function: Any, y: Array) -> tuple[Any, bool]:
        return function, False

    def loss_input(self, predictions: Array) -> Array:
        """Converts probabilities to logits."""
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

    def link(
        self, targets: Targets, loss: Any, form: ClassForm, logged: bool, rescaled: bool = True
    ) -> ClassLink:
        totals = np.bincount(targets.y, targets.weight, self.classes) + _LEAST_WEIGHT
        return ClassLink(form, totals / totals.sum())

    def standardised(self, loss: Any, targets: Targets) -> Any:
        return loss

    def linked(self, link: ClassLink, targets: Targets) -> tuple[Targets, int]:
        if link.form != "indicators":
            return targets, self.classes
        return replace(targets, y=self.indicators(targets.y)), 0

    def calibrated(
        self, link: ClassLink, outputs: Array, targets: Targets, loss: Any, later: bool
    ) -> ClassLink:
        """The calibrated link. A user-defined loss that weights some class more has biased the
        logits, and calibration removes that bias."""
        own = link.form == "logits" and hasattr(loss, "implied_costs")
        if own and np.ptp(costs := loss.implied_costs(self.classes)):
            untilting = replace(link, shares=1 / costs / (1 / costs).sum())
            return calibrated(untilting, outputs, targets, intercept=1.0)
        return calibrated(link, outputs, targets)

    def final_link(
        self, predictions: Array, targets: Targets, training: Targets, calibrate: bool
    ) -> Smoothed | None:
        """Recalibrates the blend, because a mean of calibrated probabilities is underconfident.

        The result is then smoothed: n rows cannot rule out that the next row is unlike them all,
        and Jeffreys' prior gives that the probability ½ / (n + 1).
        """
        if not calibrate:
            return None
        link = calibrated(self.link(training, None, "probabilities", False), predictions, targets)
        return Smoothed(link, 0.5 / (len(training) + 1))

    def head_seconds(self, rows: int) -> float:
        return 0.0

    def head_scores(
        self, head: Any, rows: Rows, held: HeldOut, training: Targets | None
    ) -> HeadScores:
        return HeadScores()

    def best_constant(self, metric: Metric, training: Targets) -> Array:
        usual, calls = self.constant(training, None), metric.needs == "predictions"
        if metric in self.reported and not calls:
            return usual
        some = thinned(training)
        commonest = np.argsort(-np.bincount(some.y, some.weight, self.classes))[:_TRIED_CLASSES]
        sure = self.perfect(commonest)
        if calls:
            return sure[best_guess(self, metric, some, commonest)]
        return self._best_probabilities(metric, some, usual, sure)

    def perfect(self, y: Array) -> Array:
        probabilities = np.full((len(y), self.classes), DOUBT / (self.classes - 1))
        probabilities[np.arange(len(y)), y] = 1 - DOUBT
        return self.compact(probabilities)

    def _pseudo_rows(self, held: HeldOut, y: Array) -> tuple[PseudoRows, PseudoRows]:
        both = class_pseudo_rows(held, y)
        bad, perfect = (one._replace(predictions=self.compact(one.predictions)) for one in both)
        return bad, perfect

    def heaviness(self, held: HeldOut) -> float:
        return 0.0

    def influences(self, held: HeldOut, *rivals: HeldOut) -> list[Array]:
        """Rows are influential if they are confident mistakes, or belong to a rare class."""
        y, weights = held.targets.y, held.targets.weights
        given = (given_to_truth(y, one.predictions, self.classes) for one in (held, *rivals))
        return [*(weights * (1 - own) ** 2 for own in given), 1 / np.bincount(y)[y]]

    def rank_pair(self, held: HeldOut) -> tuple[Array, Array]:
        """Pairs each class's indicator with the normal scores of that class's probability."""
        return self.compact(np.eye(self.classes)[held.targets.y]), normal_scores(held.predictions)

    def skill_terms(self, targets: Targets, predictions: Array) -> tuple[Array, Array, Array]:
        y, weights = targets.y, targets.weights
        truth = self.compact(np.eye(self.classes)[y]).reshape(len(y), -1)
        even = weights * np.minimum(np.bincount(y)[y], _ROWS_TO_COUNT) / np.bincount(y, weights)[y]
        return truth, predictions.reshape(len(y), -1).astype(float), even

    def mistakes(self, held: HeldOut) -> tuple[Array, Array]:
        """Each mistake's severity, and the probability that was given to the actual class."""
        y, called = held.targets.y, self.decide(held.predictions, held.threshold)
        given = given_to_truth(y, held.predictions, self.classes)
        return np.where(called != y, 2 - given, 0), given

    def performance(
        self, held: HeldOut, rows: Rows, head: Head, training: Targets
    ) -> ClassPerformance:
        return class_performance(held)

    @abstractmethod
    def _best_probabilities(
        self, metric: Metric, targets: Targets, usual: Array, sure: Array
    ) -> Array:
        """The constant probabilities that score best. `class_shares` holds the classes'
        frequencies, and `certain` holds a certain prediction of each common class."""

    @abstractmethod
    def compact(self, by_class: Array) -> Array:
        """Converts per-class values, [..., classes], to the shape of predictions. A binary task
        keeps only the positive class's value."""

    @abstractmethod
    def indicators(self, y: Array) -> Array:
        """The classes coded as numbers, for least squares to fit."""
