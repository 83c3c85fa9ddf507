"""The interface that every task implements. The tasks themselves are in `fivefold.tasks`.

Other code calls a task's methods, and never tests which task it has. A task that lacks an abstract
method cannot be instantiated.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import Notice
from fivefold.folds import SplitDesign
from fivefold.metrics.classification import true_class_probability
from fivefold.metrics.metric import BuiltinMetric, Metric
from fivefold.options import Options
from fivefold.runtime.heads import DEFAULT_THRESHOLD, Head
from fivefold.runtime.links import ClassifierOutputForm, FinalLink, Link
from fivefold.tables import Table, Target
from fivefold.tables.rows import Rows
from fivefold.targets import Targets

TASKS_BY_NAME: dict[str, type["Task"]] = {}  # a subclass that sets `name` registers itself


@dataclass(frozen=True, eq=False)
class HeldOutPredictions:
    """The targets of held-out rows, and a model's predictions for those rows."""

    task: "Task"
    targets: Targets
    predictions: Array  # numbers or probabilities
    cluster_ids: Array  # labels from 0; the rows of a cluster are resampled together
    threshold: float = DEFAULT_THRESHOLD
    tail_heaviness: float = 0.0  # of this model's errors, as measured on other rows

    def __getitem__(self, rows: Array | slice) -> "HeldOutPredictions":
        clusters = np.unique(self.cluster_ids[rows], return_inverse=True)[1]
        targets, predictions = self.targets[rows], self.predictions[rows]
        return replace(self, targets=targets, predictions=predictions, cluster_ids=clusters)

    def check_custom_metric(self, metric: Metric) -> None:
        """Raises an error if a user-defined metric is not finite on these rows, though it should
        be."""
        if not isinstance(metric, BuiltinMetric):
            self.task.check_score_is_finite(
                metric, self.score(metric), self.targets.y, self.predictions, self.threshold
            )

    def score(self, metric: Metric) -> float:
        return float(self.task.score(metric, self.targets, self.predictions, self.threshold))


class PseudoRows(NamedTuple):
    """Weighted pseudo-observations, which act as the prior of a score's confidence interval.
    Together they form one synthetic cluster, which is divided into parts."""

    targets: Targets
    predictions: Array
    part_of_row: Array  # each row's part, as an index into `part_shares`
    part_shares: Array  # each part's share of the cluster


@dataclass(frozen=True)
class ExtraOutputScores:
    """The scores of a head's extra outputs, such as quantiles, keyed by the score's name."""

    scores: dict[str, Any] = field(default_factory=dict)  # with their intervals
    constant_scores: dict[str, float] = field(default_factory=dict)  # the constant guess's
    summary_entries: dict[str, Any] = field(default_factory=dict)  # added to the model's summary


class Performance(Protocol):
    """A summary of a model's held-out predictions for the report. Its size does not grow with the
    number of rows."""

    def without_per_row_predictions(self) -> Self:
        """A copy that holds no individual row's actual or predicted value."""


class Task(ABC):
    """Everything that differs between kinds of prediction problem, such as regression and
    classification.

    A task is a frozen dataclass, stored in the model's file. Predictions are [rows,
    *prediction_shape].
    """

    name: ClassVar[str]  # the value of `task` in the options and the summary
    kind: ClassVar[str]  # which metrics and learners suit the task: regression or classification
    accepted_options: ClassVar[frozenset[str]]  # keys of `TARGET_PHRASE_BY_TASK_OPTION`
    allows_several_targets: ClassVar[bool]  # whether one fit can have several such targets
    default_metric: ClassVar[Metric]
    least_noisy_metric: ClassVar[Metric]  # needs the fewest rows to detect a change in quality
    standard_metrics: ClassVar[tuple[Metric, ...]]  # shown beside the chosen metric
    out_of_fold_dtype: ClassVar[type]  # the dtype that out-of-fold predictions are stored in

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            TASKS_BY_NAME[cls.name] = cls

    # The target

    @classmethod
    @abstractmethod
    def read_target(cls, table: Table, name: str, options: Options, reason: str) -> Target:
        """Reads the column as this task's target, or raises `InputError` if the column is
        unsuitable."""

    @classmethod
    @abstractmethod
    def from_options(cls, target: Target, options: Options) -> "Task":
        """Builds the task from the user's options that apply to it."""

    @property
    @abstractmethod
    def class_count(self) -> int:
        """The number of classes that y indexes, or zero if y is not a class index."""

    @property
    @abstractmethod
    def prediction_shape(self) -> tuple[int, ...]:
        """The shape of one row's prediction."""

    @abstractmethod
    def target_values_to_y(self, values: Array, target: Target) -> Array:
        """Converts the result of `target.values` into y, the array that models are trained on."""

    @abstractmethod
    def class_labels(self, target: Target) -> Array | None:
        """The class label that each value of y stands for, or None if there are no classes."""

    @abstractmethod
    def strata(self, y: Array) -> Array:
        """The labels to stratify splits by, one for each row."""

    @abstractmethod
    def target_notices(
        self,
        target: Target,
        rows: Rows,
        training: Targets,
        design: SplitDesign,
        test: Targets | None,
    ) -> list[Notice]:
        """Warnings about the target in the training rows, such as leaks. `test` is given only if
        the test rows were drawn at random."""

    @abstractmethod
    def journal_settings(self, target: Target) -> dict[str, Any]:
        """The task's settings that affect trials' scores. A journal can be resumed only if these
        match."""

    @abstractmethod
    def warmup_task_and_y(self, rows: int) -> tuple["Task", Array]:
        """A small task of this kind and a synthetic y, used to warm up the Numba kernels."""

    # The loss, and the link between learners' outputs and predictions

    @abstractmethod
    def default_loss(self, metric: Metric) -> Any:
        """The loss to train on in order to optimise `metric`."""

    @abstractmethod
    def search_metric(self, metric: Metric) -> Metric:
        """The metric that guides the search: the least noisy one with the same optimum as the
        built-in `metric`."""

    @abstractmethod
    def to_custom_loss_input(self, predictions: Array) -> Array:
        """Converts predictions to the form that a user-defined loss receives."""

    @abstractmethod
    def should_try_log_target(self, y: Array, loss: Any) -> bool:
        """Whether the target is so skewed that learning its log is worth trying."""

    @abstractmethod
    def constant_for_loss(self, targets: Targets, loss: Any) -> Array:
        """The constant prediction that minimises the loss."""

    @abstractmethod
    def make_link(
        self,
        targets: Targets,
        loss: Any,
        form: ClassifierOutputForm,
        logged: bool,
        rescaled: bool = True,
    ) -> Link:
        """The link that turns a learner's outputs into predictions.

        For classes, `form` says what the learner outputs. For numbers, the learner sees the
        target's log if `logged`, and sees the target in its original units unless `rescaled`.
        """

    @abstractmethod
    def rescale_loss(self, loss: Any, targets: Targets) -> Any:
        """The loss, adjusted to the rescaled target that a learner sees behind the link."""

    @abstractmethod
    def learner_targets_and_class_count(self, link: Any, targets: Targets) -> tuple[Targets, int]:
        """The targets that a learner behind the link is trained on, and their number of classes."""

    @abstractmethod
    def calibrate_link(
        self, link: Any, outputs: Array, targets: Targets, loss: Any, later: bool
    ) -> Link:
        """The link, calibrated on a learner's out-of-fold outputs. `later` says that the held-out
        rows come after the training rows, so their bias is partly a drift that may not last."""

    @abstractmethod
    def fit_final_link(
        self, predictions: Array, targets: Targets, training: Targets, calibrate: bool
    ) -> FinalLink | None:
        """The blend's last step, which keeps predictions in the possible range and, if `calibrate`,
        may calibrate them."""

    # Decisions and answers

    @property
    @abstractmethod
    def default_threshold(self) -> float:
        """The decision threshold to use until one is tuned."""

    @abstractmethod
    def choose_threshold(self, metric: Metric, targets: Targets, predictions: Array) -> float:
        """The best probability above which to predict the positive class. Only a binary task has a
        meaningful one."""

    @abstractmethod
    def point_predictions(self, predictions: Array, threshold: float) -> Array:
        """Converts predictions to values that can be compared with y: numbers, or class indices."""

    @abstractmethod
    def fit_head(
        self, target: Target, rows: Rows, held: HeldOutPredictions, design: SplitDesign, seed: int
    ) -> tuple[Head, dict[str, Any]]:
        """Fits the head, which turns predictions into users' answers, on these rows' out-of-fold
        predictions. Also returns the task's entries of the summary."""

    @abstractmethod
    def estimate_head_seconds(self, rows: int) -> float:
        """The estimated seconds that `fit_head` takes on one core, or 0 if that is too little to
        reserve from the search's budget."""

    @abstractmethod
    def score_extra_outputs(
        self, head: Any, rows: Rows, held: HeldOutPredictions, training: Targets | None
    ) -> ExtraOutputScores:
        """Scores the head's extra outputs on new rows. If `training` is given, also scores a
        constant guess that is fitted to those rows."""

    # Scores and their intervals

    @abstractmethod
    def best_constant(self, metric: Metric, training: Targets) -> Array:
        """The constant prediction that has the best value of `metric` on the training rows."""

    @abstractmethod
    def perfect_predictions(self, y: Array) -> Array:
        """The predictions that a perfect model would make for y."""

    @abstractmethod
    def row_errors(self, y: Array, predictions: Array, threshold: float) -> Array:
        """Each row's error in everyday terms: the absolute error, or 1 for a wrong class."""

    @abstractmethod
    def varies_too_little_to_score(
        self, metric: Metric, y: Array, predictions: Array, threshold: float
    ) -> bool:
        """Whether y or the predictions vary too little to define a correlation or a ratio."""

    @abstractmethod
    def bad_and_perfect_pseudo_rows(
        self, held: HeldOutPredictions
    ) -> tuple[PseudoRows, PseudoRows]:
        """The prior of a score's confidence interval: badly and perfectly predicted pseudo-rows."""

    @abstractmethod
    def error_tail_heaviness(self, held: HeldOutPredictions) -> float:
        """How heavy the tail of the errors is, from 0 (light) to 1."""

    @abstractmethod
    def row_influences(self, held: HeldOutPredictions, *rivals: HeldOutPredictions) -> list[Array]:
        """Each row's influence on a score, as one array for each way in which a few rows can
        dominate the score."""

    @abstractmethod
    def rank_test_y_and_predictions(self, held: HeldOutPredictions) -> tuple[Array, Array]:
        """The targets and predictions, transformed so that their correlation tests whether the
        model ranks rows better than chance."""

    @abstractmethod
    def score_notices(
        self,
        target: Target,
        metric: Metric,
        out_of_fold: HeldOutPredictions,
        test: HeldOutPredictions | None,
    ) -> list[Notice]:
        """Warnings that a user needs in order to interpret the scores."""

    # Evidence and the report

    @abstractmethod
    def overfit_y_predictions_and_weights(
        self, targets: Targets, predictions: Array
    ) -> tuple[Array, Array, Array]:
        """The targets and predictions as [rows, outputs], and row weights, for the verdict on
        underfitting or overfitting."""

    @abstractmethod
    def mistake_severities_and_values(self, held: HeldOutPredictions) -> tuple[Array, Array]:
        """Two values per row: the severity of its mistake (0 if correct), and the number to show
        for it in the report."""

    @abstractmethod
    def summarise_performance(
        self, held: HeldOutPredictions, rows: Rows, head: Head, training: Targets
    ) -> Performance:
        """Summarises held-out predictions for the report's figures. `rows` may hold only the first
        rows of `held`."""

    @abstractmethod
    def audit_row_values(self, held: HeldOutPredictions) -> dict[str, Array]:
        """The per-row values whose means are an audit's statistics, by name. Rows that a statistic
        ignores are masked."""

    @abstractmethod
    def report_sections_class(self) -> Any:
        """The task's subclass of `TaskSections`, which writes its part of the report. Import the
        subclass inside this method, as it needs Matplotlib."""

    # Defaults, which a task overrides if y is only partly known (censored)

    def fit_to_training_rows(self, training: Targets, design: SplitDesign) -> "Task":
        """The task, completed with whatever it must learn from the training rows before any learner
        is fitted."""
        return self

    def families_to_search(self, families: Mapping[str, Any]) -> Mapping[str, Any]:
        """The model families to search, extended with any settings specific to this task."""
        return families

    @property
    def prediction_width(self) -> int:
        """The number of values in one row's prediction."""
        return math.prod(self.prediction_shape)

    @property
    def output_count(self) -> int:
        """The number of outputs that a learner gives for one row."""
        return self.prediction_width

    def impute_censored(self, targets: Targets) -> Targets:
        """The targets with any censored value imputed, so that encoders and surveys get a plain
        number or class."""
        return targets

    def likelihoods(self, y: Array, predictions: Array) -> Array:
        """The probability that the predictions give to each row's y. This is used when log loss
        guides the search."""
        return true_class_probability(y, predictions, self.class_count)

    def residuals(self, y: Array, predictions: Array) -> Array:
        """Each row's predicted value minus its actual value."""
        return predictions - self.perfect_predictions(y)

    def metrics_to_report(self, chosen: Metric | None) -> list[Metric]:
        """The metrics to report, with the chosen metric first."""
        first = {} if chosen is None else {chosen.name: chosen}
        return list(
            (first | {metric.name: metric for metric in self.standard_metrics} | first).values()
        )

    def score(
        self,
        metric: Metric,
        targets: Targets,
        predictions: Array,
        threshold: float = DEFAULT_THRESHOLD,
    ) -> Array:
        """The metric's value. Predictions may have leading axes (candidates), and so may the
        weights (resamples)."""
        given = (
            self.point_predictions(predictions, threshold)
            if metric.needs == "predictions"
            else predictions
        )
        return metric.score(targets.y, given, targets.weight, self.class_count)

    def check_score_is_finite(
        self, metric: Metric, score: float, y: Array, predictions: Array, threshold: float
    ) -> None:
        """Raises an error if a user-defined metric is not finite, unless these rows could make a
        ratio 0 / 0."""
        if isinstance(metric, BuiltinMetric) or np.isfinite(score):
            return
        if not self.varies_too_little_to_score(metric, y, predictions, threshold):
            span = f"from {predictions.min():.4g} to {predictions.max():.4g}"
            raise metric.undefined_error(score, f"a model's predictions, which run {span}")
