"""What every task must say about itself. The tasks are in `fivefold.tasks`.

Other code asks a task, and never tests which one it is. A task that lacks an abstract
answer cannot be made.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import Notice
from fivefold.folds import Design
from fivefold.metrics.classification import given_to_truth
from fivefold.metrics.metric import Builtin, Metric
from fivefold.options import Options
from fivefold.runtime.heads import EVEN, Head
from fivefold.runtime.links import ClassForm, FinalLink, Link
from fivefold.tables import Table, Target
from fivefold.tables.rows import Rows
from fivefold.targets import Targets

TASKS: dict[str, type["Task"]] = {}  # by name; a class that sets `name` is entered as it is made


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Rows' truth beside a model's predictions for them."""

    task: "Task"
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


class PseudoRows(NamedTuple):
    """Made-up rows with their weights. Each of the `shares` is a part of one made-up cluster."""

    targets: Targets
    predictions: Array
    parts: Array  # of each row: a position in `shares`
    shares: Array


@dataclass(frozen=True)
class HeadScores:
    """Of the answers that a head adds to a prediction, by the name of each score."""

    scores: dict[str, Any] = field(default_factory=dict)  # with their intervals
    constant: dict[str, float] = field(default_factory=dict)  # without the model
    summary: dict[str, Any] = field(default_factory=dict)  # further keys of the model's summary


class Performance(Protocol):
    """A model's answers for rows it never saw, in a form whose size does not grow with them."""

    def without_rows(self) -> Self:
        """Without any one row's actual and predicted value."""


class Task(ABC):
    """A frozen dataclass, which a model's file stores. Predictions are [rows, *row_shape]."""

    name: ClassVar[str]  # as the option `task` and the summary have it
    kind: ClassVar[str]  # of the metrics and learners that suit it: regression or classification
    options: ClassVar[frozenset[str]]  # that it takes, of those in `tasks.choosing.TASK_OPTIONS`
    joins: ClassVar[bool]  # whether its target can be one of several
    default_metric: ClassVar[Metric]
    steady_metric: ClassVar[Metric]  # that shows a change in quality on the fewest rows
    reported: ClassVar[tuple[Metric, ...]]  # beside the chosen metric
    precision: ClassVar[type]  # that out-of-fold predictions are kept in

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            TASKS[cls.name] = cls

    # The target

    @classmethod
    @abstractmethod
    def read_target(cls, table: Table, name: str, options: Options, reason: str) -> Target:
        """The column as this task's target; or a refusal."""

    @classmethod
    @abstractmethod
    def of(cls, target: Target, options: Options) -> "Task":
        """The task, with those of the user's options that are its own."""

    @property
    @abstractmethod
    def classes(self) -> int:
        """How many labels y is an index into; zero if it is not one."""

    @property
    @abstractmethod
    def row_shape(self) -> tuple[int, ...]:
        """Of one row's prediction."""

    @abstractmethod
    def coded(self, values: Array, target: Target) -> Array:
        """y, from what `target.values` gives."""

    @abstractmethod
    def labels(self, target: Target) -> Array | None:
        """The label that each value of y stands for."""

    @abstractmethod
    def strata(self, y: Array) -> Array:
        """What each side of a split should have its share of."""

    @abstractmethod
    def target_notices(
        self, target: Target, rows: Rows, training: Targets, design: Design, test: Targets | None
    ) -> list[Notice]:
        """What is odd about the target in the training rows. Any `test` was drawn at random."""

    @abstractmethod
    def journal_subject(self, target: Target) -> dict[str, Any]:
        """Its settings that the scores of trials depend on, which a journal must match."""

    @abstractmethod
    def example(self, rows: int) -> tuple["Task", Array]:
        """A small task of this kind and a y for it, on which to load the kernels."""

    # The loss, and the link between learners' outputs and predictions

    @abstractmethod
    def default_loss(self, metric: Metric) -> Any:
        """The loss to train on, to be best at the metric."""

    @abstractmethod
    def steering(self, metric: Metric) -> Metric:
        """The least noisy measure whose best is also the built-in metric's."""

    @abstractmethod
    def loss_input(self, predictions: Array) -> Array:
        """The predictions as a user's loss is given them."""

    @abstractmethod
    def skewed(self, y: Array, loss: Any) -> bool:
        """Whether the log of the target is worth trying."""

    @abstractmethod
    def constant(self, targets: Targets, loss: Any) -> Array:
        """The best prediction by the loss that ignores the columns."""

    @abstractmethod
    def link(
        self, targets: Targets, loss: Any, form: ClassForm, logged: bool, rescaled: bool = True
    ) -> Link:
        """For a learner that gives classes in this `form`; or numbers, which it is given `logged`,
        and `rescaled` or else in their own units."""

    @abstractmethod
    def standardised(self, loss: Any, targets: Targets) -> Any:
        """The loss, for the target as a learner sees it behind the link."""

    @abstractmethod
    def linked(self, link: Any, targets: Targets) -> tuple[Targets, int]:
        """What a learner behind the link is to learn, and how many classes that has."""

    @abstractmethod
    def calibrated(
        self, link: Any, outputs: Array, targets: Targets, loss: Any, later: bool
    ) -> Link:
        """The link, tuned on a learner's out-of-fold outputs. If those are for `later` rows, their
        bias is partly a drift that may not last."""

    @abstractmethod
    def final_link(
        self, predictions: Array, targets: Targets, training: Targets, calibrate: bool
    ) -> FinalLink | None:
        """The blend's last step. It keeps predictions to what is possible, and may `calibrate`."""

    # Decisions and answers

    @property
    @abstractmethod
    def usual_threshold(self) -> float:
        """The one that holds until a better is found."""

    @abstractmethod
    def threshold(self, metric: Metric, targets: Targets, predictions: Array) -> float:
        """The probability above which a row is best called positive, where that means anything."""

    @abstractmethod
    def decide(self, predictions: Array, threshold: float) -> Array:
        """What stands beside y: a number, or a class's index."""

    @abstractmethod
    def head(
        self, target: Target, rows: Rows, held: HeldOut, design: Design, seed: int
    ) -> tuple[Head, dict[str, Any]]:
        """What answers users, learned from out-of-fold predictions for these rows; and the task's
        keys of the summary."""

    @abstractmethod
    def head_seconds(self, rows: int) -> float:
        """About what `head` takes on one core, if that is worth keeping back from the search."""

    @abstractmethod
    def head_scores(
        self, head: Any, rows: Rows, held: HeldOut, training: Targets | None
    ) -> HeadScores:
        """On new rows. The constant's are found from the `training` rows, if those are given."""

    # Scores and their intervals

    @abstractmethod
    def best_constant(self, metric: Metric, training: Targets) -> Array:
        """The one prediction that scores best on the training rows."""

    @abstractmethod
    def perfect(self, y: Array) -> Array:
        """Predictions that answer y."""

    @abstractmethod
    def errors(self, y: Array, predictions: Array, threshold: float) -> Array:
        """Each row's error as anyone would count it: how far off, or 1 for a wrong class."""

    @abstractmethod
    def degenerate(self, metric: Metric, y: Array, predictions: Array, threshold: float) -> bool:
        """Whether the truth or the answers lack the variety that a correlation or ratio needs."""

    @abstractmethod
    def pseudo_rows(self, held: HeldOut) -> tuple[PseudoRows, PseudoRows]:
        """The prior of an interval: bad rows and perfect ones, which might have been seen."""

    @abstractmethod
    def heaviness(self, held: HeldOut) -> float:
        """From 0, for errors whose tail is light, to 1."""

    @abstractmethod
    def influences(self, held: HeldOut, *rivals: HeldOut) -> list[Array]:
        """For each way that a few rows may rule a score, how much each row does."""

    @abstractmethod
    def rank_pair(self, held: HeldOut) -> tuple[Array, Array]:
        """The truth and the predictions in a form whose correlation is a test of their order."""

    @abstractmethod
    def score_notices(
        self, target: Target, metric: Metric, out_of_fold: HeldOut, test: HeldOut | None
    ) -> list[Notice]:
        """What a user should know of the scores."""

    # Evidence and the report

    @abstractmethod
    def skill_terms(self, targets: Targets, predictions: Array) -> tuple[Array, Array, Array]:
        """The truth and the predictions as [rows, outputs], and weights, for the verdict."""

    @abstractmethod
    def mistakes(self, held: HeldOut) -> tuple[Array, Array]:
        """For each row: how bad its answer is, or 0 if it is right; and the figure to show."""

    @abstractmethod
    def performance(self, held: HeldOut, rows: Rows, head: Head, training: Targets) -> Performance:
        """For its sections to draw. The `rows` may be only the first of those that are `held`."""

    @abstractmethod
    def audit_terms(self, held: HeldOut) -> dict[str, Array]:
        """What each figure of an audit is the mean of. Rows that do not count are masked."""

    @abstractmethod
    def sections(self) -> Any:
        """Its subclass of `report.sections.Sections`. Import that here, as it needs Matplotlib."""

    # What follows from those, unless y is known only in part

    def for_training(self, training: Targets, design: Design) -> "Task":
        """With all that it needs to know of the training rows before any learner does."""
        return self

    def searched(self, families: Mapping[str, Any]) -> Mapping[str, Any]:
        """The families, with any settings that are the task's own."""
        return families

    @property
    def width(self) -> int:
        """How many numbers a prediction is."""
        return math.prod(self.row_shape)

    @property
    def outputs(self) -> int:
        """How many a learner gives."""
        return self.width

    def completed(self, targets: Targets) -> Targets:
        """With y as a plain number or class, for encoders and surveys."""
        return targets

    def likelihoods(self, y: Array, predictions: Array) -> Array:
        """The probability given to each row's y, if the log loss steers."""
        return given_to_truth(y, predictions, self.classes)

    def residuals(self, y: Array, predictions: Array) -> Array:
        """Predicted less actual."""
        return predictions - self.perfect(y)

    def metrics(self, chosen: Metric | None) -> list[Metric]:
        """Those to report: the chosen one first."""
        first = {} if chosen is None else {chosen.name: chosen}
        return list((first | {metric.name: metric for metric in self.reported} | first).values())

    def score(
        self, metric: Metric, targets: Targets, predictions: Array, threshold: float = EVEN
    ) -> Array:
        """Predictions may have leading axes (candidates), and so may the weights (resamples)."""
        given = (
            self.decide(predictions, threshold) if metric.needs == "predictions" else predictions
        )
        return metric.score(targets.y, given, targets.weight, self.classes)

    def check_score(
        self, metric: Metric, score: float, y: Array, predictions: Array, threshold: float
    ) -> None:
        """Refuse a user's metric that is not finite, unless a ratio may fairly be 0 / 0 here."""
        if isinstance(metric, Builtin) or np.isfinite(score):
            return
        if not self.degenerate(metric, y, predictions, threshold):
            span = f"from {predictions.min():.4g} to {predictions.max():.4g}"
            raise metric.undefined(score, f"a model's predictions, which run {span}")
