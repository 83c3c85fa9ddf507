"""What every task says about itself."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from fivefold.arrays import Array
from fivefold.metrics.metric import BUILTIN, Builtin, Metric
from fivefold.runtime.heads import EVEN, Head
from fivefold.runtime.links import ClassForm, FinalLink, Link
from fivefold.tables import Target
from fivefold.tables.rows import Rows
from fivefold.targets import Targets


class Task(ABC):
    """Predictions are numbers, or probabilities: [rows] for one output, else [rows, outputs]."""

    name: ClassVar[str]
    kind: ClassVar[str]  # of the metrics that suit it
    default_metric: ClassVar[Metric]
    precision: ClassVar[type] = float  # that out-of-fold predictions are kept in
    classes: int  # their count; zero for numbers

    @property
    def outputs(self) -> int:
        return 1

    @property
    def row_shape(self) -> tuple[int, ...]:
        """Of one row's prediction."""
        return ()

    @property
    def usual_threshold(self) -> float:
        """The one that holds until a better is found."""
        return EVEN

    def deciding(
        self, target: Target, costs: tuple[float, ...] | None, threshold: float | None
    ) -> "Task":
        """The task under the user's rule for calling a class. `costs` go by `target.classes`."""
        return self

    def metrics(self, chosen: Metric | None) -> list[Metric]:
        """Those to report: the chosen one first."""
        usual = {n: m for n, m in BUILTIN.items() if m.kind == self.kind and m.reported}
        first = {} if chosen is None else {chosen.name: chosen}
        return list((first | usual | first).values())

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

    def degenerate(self, metric: Metric, y: Array, predictions: Array, threshold: float) -> bool:
        """Whether the truth or the answers lack the variety that a correlation or ratio needs."""
        return not (np.ptp(y) and np.ptp(predictions, axis=0).any())

    def errors(self, y: Array, predictions: Array, threshold: float) -> Array:
        """Each row's error as anyone would count it: how far off, or 1 for a wrong class."""
        return abs(predictions - y)

    def threshold(self, metric: Metric, targets: Targets, predictions: Array) -> float:
        """The probability above which a row is best called positive, where that means anything."""
        return EVEN

    def described(self, target: Target, threshold: float) -> dict[str, Any]:
        """Its part of a model's summary."""
        return {"classes": target.classes, "positive": None, "threshold": None}

    @abstractmethod
    def coded(self, values: Array, target: Target) -> Array:
        """y, from the target's numbers or the positions of its labels."""

    @abstractmethod
    def labels(self, target: Target) -> Array | None:
        """The label that each value of y stands for."""

    @abstractmethod
    def strata(self, y: Array) -> Array:
        """What each side of a split should have its share of."""

    @abstractmethod
    def default_loss(self, metric: Metric) -> Any:
        """The loss to train on, to be best at the metric."""

    @abstractmethod
    def steering(self, metric: Metric) -> Metric:
        """The least noisy measure whose best is also the built-in metric's."""

    @abstractmethod
    def linked_loss(self, function: Any, y: Array) -> tuple[Any, bool]:
        """A user's loss as a function of `loss_input`, and whether it needs a log link."""

    @abstractmethod
    def loss_input(self, predictions: Array) -> Array:
        """The predictions as a user's loss is given them."""

    @abstractmethod
    def guesses(self, y: Array, log_link: bool) -> list[Array]:
        """Constants to try a user's loss on: a fair one, then any at which it must be worse."""

    @abstractmethod
    def probe(self, values: Array) -> Array:
        """A made-up y, for predictions that are made of these values, [rows, outputs]."""

    @abstractmethod
    def skewed(self, y: Array, loss: Any) -> bool:
        """Whether the log of the target is worth trying."""

    @abstractmethod
    def constant(self, targets: Targets, loss: Any) -> Array:
        """The best prediction that ignores the columns."""

    @abstractmethod
    def link(self, targets: Targets, loss: Any, form: ClassForm, logged: bool) -> Link:
        """For a learner that gives classes in this `form`, or numbers that may be `logged`."""

    def standardised(self, loss: Any, targets: Targets) -> Any:
        """The loss, for the target as a learner sees it behind the link."""
        return loss

    def unscaled(self, link: Link) -> Link:
        """The link, for a learner that is given the target in its own units."""
        return link

    @abstractmethod
    def identity(self) -> Link:
        """The link for outputs that are predictions already."""

    @abstractmethod
    def linked(self, link: Any, targets: Targets) -> tuple["Task", Targets]:
        """What a learner behind the link is to learn."""

    @abstractmethod
    def calibrated(self, link: Any, outputs: Array, targets: Targets, loss: Any) -> Link:
        """The link, tuned on a learner's out-of-fold outputs."""

    def limits(self, predictions: Array, targets: Targets, training: Targets) -> FinalLink | None:
        """Only that part of `calibration` which keeps predictions to what is possible."""
        return None

    @abstractmethod
    def calibration(self, predictions: Array, targets: Targets, training: Targets) -> FinalLink:
        """The blend's last step: it keeps predictions to what the training rows can show."""

    @abstractmethod
    def decide(self, predictions: Array, threshold: float) -> Array:
        """What stands beside y: a number, or a class's index."""

    @abstractmethod
    def head(self, target: Target, rows: Rows, targets: Targets, predictions: Array) -> Head:
        """What answers users, given out-of-fold predictions for these rows."""
