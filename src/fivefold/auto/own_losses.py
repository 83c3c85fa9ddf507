"""A user's function, tried on the training rows and made into a loss and a metric."""

from dataclasses import dataclass
from typing import Any
from zlib import crc32

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import InputError
from fivefold.learners.own_loss import OwnLoss
from fivefold.metrics.metric import Metric, mean
from fivefold.metrics.names import named
from fivefold.objective.settings import name_of
from fivefold.targets import Targets
from fivefold.tasks import Task

_PROBED = 200  # rows that a user's loss is tried on
_FAR = 100  # ranges of y: a loss must be worse out there than in the middle
_LEAST_PROBABILITY = 1e-7  # keeps logits finite in float32


def as_own_loss(loss: Any, task: Task, targets: Targets) -> OwnLoss:
    name = "loss" if name_of(loss) == "<lambda>" else name_of(loss)
    try:
        with np.errstate(all="ignore"):
            return _tried(loss, name, task, targets.y[:: -(-len(targets) // _PROBED)])
    except Exception as error:  # the user's code may raise anything
        raise InputError(f"The loss {name} cannot be trained on: {error}") from error


def _tried(function: Any, name: str, task: Task, y: Array) -> OwnLoss:
    """A loss that is undefined below zero, or whose `predict` is exp, gets a log link."""
    if task.classes:
        loss, scores = OwnLoss(name, function, classifies=True), np.zeros((len(y), task.outputs))
        _check_values(loss, scores[:, 0] if task.outputs == 1 else scores, y)
        return loss
    middle, far = np.full(len(y), y.mean()), _FAR * (np.ptp(y) + abs(y.mean()))
    predict, steps = getattr(function, "predict", np.positive), np.array([-1.0, 0.5])
    if np.allclose(predict(steps), np.exp(steps)):
        loss = OwnLoss(name, _OfLogs(function), log_link=True)
    elif np.allclose(predict(steps), steps):
        positive = y.min() >= 0 and not np.isfinite(function(-1 - middle, y)).all()
        loss = OwnLoss(name, function, log_link=bool(positive))
    else:
        raise ValueError("its predict must be the identity or exp.")
    _check_values(loss, np.log(middle) if loss.log_link else middle, y)
    ends = middle / _FAR**2 if loss.log_link else middle - far, middle + far
    if any(
        loss.of_predictions(end, y).mean() < loss.of_predictions(middle, y).mean() for end in ends
    ):
        raise ValueError("it falls without end. A loss must be least near the right answer.")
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
class _OfLogs:
    function: Any

    def __call__(self, predictions: Any, y: Array) -> Any:
        return self.function(np.log(predictions), y)


@dataclass(frozen=True)
class _MeanLoss(Metric):
    """Its `function` is the loss of each row. It scores every resample from one call."""

    def for_classes(self, classes: Array | None) -> Metric:
        return self

    def score(self, y: Array, predictions: Array, weights: Array | None, classes: int) -> Array:
        own = predictions.shape[-2:] if classes > 2 else predictions.shape[-1:]
        with np.errstate(all="ignore"):
            given = predictions.astype(float).reshape(-1, *own)
            if classes:
                given = given.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
                given = np.log(given) - (np.log1p(-given) if classes == 2 else 0)
            values = np.array([self.function(one, y) for one in given])
            return mean(values.reshape(*predictions.shape[: -len(own)], len(y)), weights)


def as_metric(loss: Any) -> Metric:
    """For classes it sees the logits of the model's probabilities."""
    name = getattr(loss, "name", name_of(loss).lower())
    name = f"own_{name}" if named(name) else name
    function = getattr(loss, "of_predictions", loss)
    return _MeanLoss(
        function,
        higher_is_better=False,
        needs="probabilities" if getattr(loss, "classifies", False) else "predictions",
        name=name,
    )


def loss_fingerprint(loss: Any, task: Task) -> str:
    """Tells a journal's loss from another. A user's is known by its values on a grid."""
    if not isinstance(loss, OwnLoss):
        return repr(loss)
    scores = np.geomspace(0.01, 1e6, 12 * task.outputs).reshape(12, -1)
    y = np.arange(12) % task.classes if task.classes else np.roll(scores[:, 0], 3)
    with np.errstate(all="ignore"):
        values = loss.of_predictions(scores[:, 0] if task.outputs == 1 else scores, y)
    return f"{loss.name} {crc32(np.asarray(values, np.float32).tobytes()):08x}"
