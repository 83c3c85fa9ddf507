"""What a search aims at: the loss that it trains on, the metric, and any monotonic constraints."""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any
from zlib import crc32

import numpy as np

from fivefold import losses, metrics
from fivefold.arrays import Array
from fivefold.errors import InputError, unknown
from fivefold.learners.own_loss import OwnLoss
from fivefold.metrics.metric import Builtin, Metric, mean
from fivefold.metrics.names import named
from fivefold.objective.settings import name_of
from fivefold.options import Options
from fivefold.tables import Table, Target
from fivefold.tables.rows import Rows
from fivefold.targets import Targets
from fivefold.tasks import Task

_BY_NAME = {
    name.lower(): getattr(losses, name)
    for name in ("Squared", "Absolute", "Huber", "Poisson", "Gamma", "Tweedie")
}
_METRICS: dict[type, Any] = {
    losses.Squared: lambda loss: metrics.rmse,
    losses.Absolute: lambda loss: metrics.mae,
    losses.Quantile: lambda loss: metrics.pinball.at(float(loss.level)),
    losses.Poisson: lambda loss: metrics.poisson_deviance,
    losses.Gamma: lambda loss: metrics.gamma_deviance,
    losses.Tweedie: lambda loss: metrics.tweedie_deviance.at(float(loss.power)),
    losses.CrossEntropy: lambda loss: metrics.log_loss,
}
_HUBER = 1.0  # mean absolute deviations of y: errors are smaller than y's, so few lie beyond
_PROBED = 200  # rows that a user's loss is tried on
_FAR = 100  # ranges of y: a loss must be worse out there than in the middle
_LEAST_PROBABILITY = 1e-7  # keeps logits finite in float32


def loss_kind(loss: Any) -> str | None:
    """The kind of task that the `loss` option is for; None for a function, which suits any."""
    if isinstance(loss, str) and loss.strip().lower() not in _BY_NAME:
        raise unknown("loss", loss, list(_BY_NAME))
    if isinstance(loss, type):
        raise InputError(f"loss must be an instance: write {loss.__name__}(), with brackets.")
    if not (loss is None or isinstance(loss, str) or callable(loss)):
        raise InputError(f"loss must be a name, or a function of scores and y, not {loss!r}.")
    if getattr(loss, "flat", False):
        raise InputError(f"The loss {name_of(loss)} has no slope to train by. Give it as a metric.")
    if getattr(loss, "classifies", False):
        return "classification"
    return "regression" if isinstance(loss, str) or _is_ours(loss) else None


def target_of(table: Table, name: str, options: Options, metric: Metric | None) -> Target:
    """The task is the one asked for, or else the one that the other options are for."""
    kinds = {
        "task": options.task
        and ("regression" if options.task == "regression" else "classification"),
        "metric": metric.kind if isinstance(metric, Builtin) else None,
        "loss": loss_kind(options.loss),
        "exposure": None if options.exposure is None else "regression",
    }
    given = [(option, kind) for option, kind in kinds.items() if kind]
    for (one, its), (other, theirs) in combinations(given, 2):
        if its != theirs and other != "metric":
            raise InputError(f"The {other} is for {theirs}, but the {one} is for {its}.")
    by, kind = next((pair for pair in given if pair[0] != "task"), ("", None))
    target = Target.learn(table, name, options.task, options.positive, kind)
    if options.loss is not None and not given and target.task == "multiclass":
        with suppress(InputError):  # a function of numbered classes is meant for numbers
            by, target = "loss", Target.learn(table, name, None, None, "regression")
    return replace(target, reason=target.reason.replace("the metric is for", f"the {by} is for"))


def loss_and_metric(
    loss: Any, metric: Metric | None, task: Task, targets: Targets, target: str
) -> tuple[Any, Metric]:
    """Either follows from the other. With an exposure and neither, they are Poisson's."""
    if loss is None and metric is None and targets.offset is not None and targets.y.min() >= 0:
        loss = losses.Poisson()
    if loss is None:
        metric = metric or task.default_metric
        return task.default_loss(metric.proxy), metric
    loss = _as_part(loss, task, targets, target)
    return loss, metric or _metric_of(loss)


def _is_ours(loss: Any) -> bool:
    return type(loss) in (*_METRICS, losses.Huber)


def _as_part(loss: Any, task: Task, targets: Targets, target: str) -> Any:
    """The `loss` option as a part, tried on the training rows."""
    if isinstance(loss, str):
        part = _BY_NAME[loss.strip().lower()]
        y = targets.rates(part).y
        loss = (
            part(_HUBER * float(np.abs(y - np.median(y)).mean()))
            if part is losses.Huber
            else part()
        )
    if hasattr(loss, "check_targets"):
        try:
            loss.check_targets(targets.y)
        except InputError as error:
            raise InputError(f"The loss does not suit {target}: {error}") from None
    if _is_ours(loss):
        return loss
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


def _metric_of(loss: Any) -> Metric:
    """The loss as a metric. For classes it sees the logits of the model's probabilities."""
    if type(loss) in _METRICS:
        return _METRICS[type(loss)](loss)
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


def constraints(monotonic: Any, table: Table, rows: Rows, task: Task) -> dict[int, int]:
    """The direction of each constrained position in the rows; 0 for a column's further features."""
    if not monotonic:
        return {}
    if task.outputs > 1:
        raise InputError("monotonic is for a number or two classes: many classes have no order.")
    found, sources = dict[int, int](), rows.sources()
    for wanted, direction in monotonic.items():
        name = table.column(wanted)
        if name not in sources:
            raise InputError(f"monotonic names {name!r}, which the model does not learn from.")
        main, *others = sources[name]
        if rows.columns[main].kind not in ("number", "date"):
            raise InputError(
                f"monotonic needs numbers or dates, but {name!r} is read as a "
                f"{rows.columns[main].kind}. Write its values as numbers, in their order."
            )
        if int(direction):
            found |= {main: int(direction)} | dict.fromkeys(others, 0)
    return found
