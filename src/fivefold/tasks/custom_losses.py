"""Validates a user's loss function on the training rows, and wraps it as a loss and a metric."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any
from zlib import crc32

import numpy as np
from scipy.optimize import minimize_scalar

from fivefold.arrays import Array
from fivefold.errors import InputError
from fivefold.learners.custom_loss import CustomLoss
from fivefold.metrics.classification import log_loss
from fivefold.metrics.lookup import metric_by_name
from fivefold.metrics.metric import Metric, UndefinedMetricError, mean
from fivefold.objective.setting_checks import function_or_class_name
from fivefold.targets import Targets
from fivefold.task import Task

_PROBE_ROWS = 200  # that a user's loss is evaluated on
_DIRICHLET_CONCENTRATION = 0.5  # of synthetic probabilities: Jeffreys' prior
_LOGIT_SCALE_BOUNDS = (0.05, 5)


class CustomLossTask(Task):
    """A task that accepts the `loss` option, and so a user-defined loss."""

    @abstractmethod
    def adapt_loss_and_detect_log_link(self, function: Any, y: Array) -> tuple[Any, bool]:
        """A user's loss as a function of the result of `to_custom_loss_input`, and whether it needs
        a log link."""

    @abstractmethod
    def probe_predictions(self, y: Array, log_link: bool) -> list[Array]:
        """Constant predictions to test a user's loss on: first a reasonable one, then any extreme
        ones at which the loss must be higher."""

    @abstractmethod
    def synthetic_targets(self, values: Array) -> Array:
        """A synthetic y to pair with the synthetic predictions `values`, [rows, outputs], when
        fingerprinting a loss."""


def wrap_custom_loss(loss: Any, task: CustomLossTask, targets: Targets) -> CustomLoss:
    name = "loss" if function_or_class_name(loss) == "<lambda>" else function_or_class_name(loss)
    try:
        with np.errstate(all="ignore"):
            wrapped = _build_and_validate_loss(
                loss, name, task, targets.y[:: -(-len(targets) // _PROBE_ROWS)]
            )
            wrapped.check_finite(task.probe_predictions(targets.y, wrapped.log_link)[0], targets.y)
            return wrapped
    except UndefinedMetricError:
        raise
    except Exception as error:  # the user's code may raise anything
        raise InputError(f"The loss {name} cannot be trained on: {error}") from error


def _build_and_validate_loss(
    function: Any, name: str, task: CustomLossTask, y: Array
) -> CustomLoss:
    function, log_link = task.adapt_loss_and_detect_log_link(function, y)
    loss = CustomLoss(name, function, classifies=bool(task.class_count), log_link=log_link)
    fair, *far = task.probe_predictions(y, log_link)
    _check_loss_values(loss, np.log(fair) if log_link else fair, y)
    if any(function(end, y).mean() < function(fair, y).mean() for end in far):
        raise ValueError("it falls without end. A loss must be lowest near the right answer.")
    return loss


def _check_loss_values(loss: CustomLoss, scores: Array, y: Array) -> None:
    values = loss(scores, y)
    if np.shape(values) != y.shape:
        raise ValueError(f"it must give one number for each row, not shape {np.shape(values)}.")
    if not (np.isfinite(values).all() and np.isfinite(slope := loss.slope(scores, y)).all()):
        raise ValueError("it, or its slope, is not finite at a constant guess.")
    if not slope.any():
        raise ValueError("it has no slope. To choose by it, give it as a metric.")


@dataclass(frozen=True)
class _MeanLossMetric(Metric):
    """A metric that is the mean of a per-row loss, `function`. One call of the loss scores every
    resample."""

    task: CustomLossTask = field(repr=False, compare=False)

    @property
    def tuning_proxy(self) -> Metric:
        """The metric that guides the search. For classes it is log loss, because a loss such as the
        hinge only needs probabilities to be on the correct side of ½."""
        return log_loss if self.task.class_count else self

    def check_targets(self, y: Array, name: str) -> None:
        """Checks nothing, because the function was already validated as a loss."""

    def for_classes(self, classes: Array | None) -> Metric:
        return self

    def score(self, y: Array, predictions: Array, weights: Array | None, classes: int) -> Array:
        shape = predictions.shape[-1 - len(self.task.prediction_shape) :]
        with np.errstate(all="ignore"):
            given = self.task.to_custom_loss_input(predictions.astype(float).reshape(-1, *shape))
            values = np.array([self.function(one, y) for one in given])
            return mean(values.reshape(*predictions.shape[: -len(shape)], len(y)), weights)


def loss_as_metric(loss: Any, task: CustomLossTask) -> Metric:
    """The mean of a loss, as a metric. A classification loss receives the logits that minimise it,
    given the model's probabilities."""
    name = getattr(loss, "name", function_or_class_name(loss).lower())
    name = f"own_{name}" if metric_by_name(name) else name
    function = getattr(loss, "losses_in_original_units", loss)
    return _MeanLossMetric(
        _fit_logit_rescaling(function, task) if task.class_count else function,
        task,
        higher_is_better=False,
        needs="probabilities" if getattr(loss, "classifies", False) else "predictions",
        name=name,
    )


@dataclass(frozen=True, eq=False)
class _RescaledLogitLoss:
    """A classification loss that first shifts and scales calibrated logits to where that loss is
    lowest."""

    function: Any
    shift: Array
    scale: float

    def __call__(self, logits: Array, y: Array) -> Array:
        return self.function(self.scale * (logits + self.shift), y)


def _fit_logit_rescaling(function: Any, task: CustomLossTask) -> _RescaledLogitLoss:
    """Wraps a classification loss with its best shift and scale of the logits. The scale minimises
    the expected loss over synthetic probabilities."""
    logs = np.log(CustomLoss("", function, classifies=True).implied_class_costs(task.class_count))
    shift = logs if task.prediction_shape else logs[1] - logs[0]
    probabilities = np.random.default_rng(0).dirichlet(
        np.full(task.class_count, _DIRICHLET_CONCENTRATION), _PROBE_ROWS
    )
    logits = task.to_custom_loss_input(
        probabilities if task.prediction_shape else probabilities[:, 1]
    )

    def expected(scale: float) -> float:
        loss = _RescaledLogitLoss(function, shift, scale)
        return float(
            sum(p @ loss(logits, np.full(len(p), k)) for k, p in enumerate(probabilities.T))
        )

    with np.errstate(all="ignore"):
        return _RescaledLogitLoss(
            function, shift, float(minimize_scalar(expected, bounds=_LOGIT_SCALE_BOUNDS).x)
        )


def loss_fingerprint(loss: Any, task: Task) -> str:
    """A string that identifies a loss in a journal. A user-defined loss is identified by its values
    on a grid."""
    if not (isinstance(loss, CustomLoss) and isinstance(task, CustomLossTask)):
        return repr(loss)
    scores = np.geomspace(0.01, 1e6, 12 * task.output_count).reshape(12, -1)
    with np.errstate(all="ignore"):
        values = loss.losses_in_original_units(
            scores.reshape(-1, *task.prediction_shape), task.synthetic_targets(scores)
        )
    return f"{loss.name} {crc32(np.asarray(values, np.float32).tobytes()):08x}"
