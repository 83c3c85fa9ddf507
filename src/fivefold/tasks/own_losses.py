"""Validates a user's loss function on the training rows, and wraps it as a loss and a metric."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any
from zlib import crc32

import numpy as np
from scipy.optimize import minimize_scalar

from fivefold.arrays import Array
from fivefold.errors import InputError
from fivefold.learners.own_loss import OwnLoss
from fivefold.metrics.classification import log_loss
from fivefold.metrics.metric import Metric, Undefined, mean
from fivefold.metrics.names import named
from fivefold.objective.settings import name_of
from fivefold.targets import Targets
from fivefold.task import Task

_PROBED = 200  # that a user's loss is evaluated on
_SURENESS = 0.5  # of synthetic probabilities: Jeffreys' prior
_SCALES = (0.05, 5)


class TakesOwnLoss(Task):
    """A task that accepts the `loss` option, and so a user-defined loss."""

    @abstractmethod
    def linked_loss(self, function: Any, y: Array) -> tuple[Any, bool]:
        """A user's loss as a function of the result of `to_loss_input`, and whether that loss needs
        a log link."""

    @abstractmethod
    def guesses(self, y: Array, log_link: bool) -> list[Array]:
        """Constant predictions to test a user's loss on: first a reasonable one, then any extreme
        ones at which the loss must be higher."""

    @abstractmethod
    def probe(self, values: Array) -> Array:
        """A synthetic y to pair with the synthetic predictions `values`, [rows, outputs], when
        fingerprinting a loss."""


def as_own_loss(loss: Any, task: TakesOwnLoss, targets: Targets) -> OwnLoss:
    name = "loss" if name_of(loss) == "<lambda>" else name_of(loss)
    try:
        with np.errstate(all="ignore"):
            own = _tried(loss, name, task, targets.y[:: -(-len(targets) // _PROBED)])
            own.check_finite(task.guesses(targets.y, own.log_link)[0], targets.y)
            return own
    except Undefined:
        raise
    except Exception as error:  # the user's code may raise anything
        raise InputError(f"The loss {name} cannot be trained on: {error}") from error


def _tried(function: Any, name: str, task: TakesOwnLoss, y: Array) -> OwnLoss:
    function, log_link = task.linked_loss(function, y)
    loss = OwnLoss(name, function, classifies=bool(task.classes), log_link=log_link)
    fair, *far = task.guesses(y, log_link)
    _check_values(loss, np.log(fair) if log_link else fair, y)
    if any(function(end, y).mean() < function(fair, y).mean() for end in far):
        raise ValueError("it falls without end. A loss must be lowest near the right answer.")
    return loss


def _check_values(loss: OwnLoss, scores: Array, y: Array) -> None:
    values = loss(scores, y)
    if np.shape(values) != y.shape:
        raise ValueError(f"it must give one number for each row, not shape {np.shape(values)}.")
    if not (np.isfinite(values).all() and np.isfinite(slope := loss.slope(scores, y)).all()):
        raise ValueError("it, or its slope, is not finite at a constant guess.")
    if not slope.any():
        raise ValueError("it has no slope. To choose by it, give it as a metric.")


@dataclass(frozen=True)
class _MeanLoss(Metric):
    """A metric that is the mean of a per-row loss, `function`. One call of the loss scores every
    resample."""

    task: TakesOwnLoss = field(repr=False, compare=False)

    @property
    def proxy(self) -> Metric:
        """The metric that guides the search. For classes it is log loss, because a loss such as the
        hinge only needs probabilities to be on the correct side of ½."""
        return log_loss if self.task.classes else self

    def check_targets(self, y: Array, name: str) -> None:
        """Checks nothing, because the function was already validated as a loss."""

    def for_classes(self, classes: Array | None) -> Metric:
        return self

    def score(self, y: Array, predictions: Array, weights: Array | None, classes: int) -> Array:
        own = predictions.shape[-1 - len(self.task.row_shape) :]
        with np.errstate(all="ignore"):
            given = self.task.loss_input(predictions.astype(float).reshape(-1, *own))
            values = np.array([self.function(one, y) for one in given])
            return mean(values.reshape(*predictions.shape[: -len(own)], len(y)), weights)


def as_metric(loss: Any, task: TakesOwnLoss) -> Metric:
    """The mean of a loss, as a metric. A classification loss receives the logits that minimise it,
    given the model's probabilities."""
    name = getattr(loss, "name", name_of(loss).lower())
    name = f"own_{name}" if named(name) else name
    function = getattr(loss, "of_predictions", loss)
    return _MeanLoss(
        _at_its_logits(function, task) if task.classes else function,
        task,
        higher_is_better=False,
        needs="probabilities" if getattr(loss, "classifies", False) else "predictions",
        name=name,
    )


@dataclass(frozen=True, eq=False)
class _AtLogits:
    """A classification loss that first shifts and scales calibrated logits to where that loss is
    lowest."""

    function: Any
    shift: Array
    scale: float

    def __call__(self, logits: Array, y: Array) -> Array:
        return self.function(self.scale * (logits + self.shift), y)


def _at_its_logits(function: Any, task: TakesOwnLoss) -> _AtLogits:
    """Wraps a classification loss with its best shift and scale of the logits. The scale minimises
    the expected loss over synthetic probabilities."""
    logs = np.log(OwnLoss("", function, classifies=True).implied_costs(task.classes))
    shift = logs if task.row_shape else logs[1] - logs[0]
    chances = np.random.default_rng(0).dirichlet(np.full(task.classes, _SURENESS), _PROBED)
    logits = task.loss_input(chances if task.row_shape else chances[:, 1])

    def expected(scale: float) -> float:
        loss = _AtLogits(function, shift, scale)
        return float(sum(p @ loss(logits, np.full(len(p), k)) for k, p in enumerate(chances.T)))

    with np.errstate(all="ignore"):
        return _AtLogits(function, shift, float(minimize_scalar(expected, bounds=_SCALES).x))


def loss_fingerprint(loss: Any, task: Task) -> str:
    """A string that identifies a loss in a journal. A user-defined loss is identified by its values
    on a grid."""
    if not (isinstance(loss, OwnLoss) and isinstance(task, TakesOwnLoss)):
        return repr(loss)
    scores = np.geomspace(0.01, 1e6, 12 * task.outputs).reshape(12, -1)
    with np.errstate(all="ignore"):
        values = loss.of_predictions(scores.reshape(-1, *task.row_shape), task.probe(scores))
    return f"{loss.name} {crc32(np.asarray(values, np.float32).tobytes()):08x}"
