"""Works out, from the options, the loss that a search trains on and the metric that scores it."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fivefold import losses, metrics
from fivefold.errors import InputError, unknown_name_error
from fivefold.metrics.lookup import resolve_metric
from fivefold.metrics.metric import Metric
from fivefold.objective.setting_checks import function_or_class_name
from fivefold.options import Options
from fivefold.scoring.baselines import metric_direction_seems_reversed
from fivefold.tables import Target
from fivefold.targets import Targets
from fivefold.task import Task
from fivefold.tasks.custom_losses import CustomLossTask, loss_as_metric, wrap_custom_loss

_LOSS_BY_NAME = {
    name.lower(): getattr(losses, name)
    for name in ("Squared", "Absolute", "Huber", "Poisson", "Gamma", "Tweedie")
}
_METRIC_BY_LOSS: dict[type, Any] = {
    losses.Squared: lambda loss: metrics.rmse,
    losses.Absolute: lambda loss: metrics.mae,
    losses.Quantile: lambda loss: metrics.pinball.at(float(loss.level)),
    losses.Poisson: lambda loss: metrics.poisson_deviance,
    losses.Gamma: lambda loss: metrics.gamma_deviance,
    losses.Tweedie: lambda loss: metrics.tweedie_deviance.at(float(loss.power)),
    losses.CrossEntropy: lambda loss: metrics.log_loss,
}
# Huber's delta, in mean absolute deviations of y. A model's errors are smaller, so few exceed it.
_HUBER_DELTA_IN_MEAN_ABS_DEVIATIONS = 1.0


def task_kind_for_loss(loss: Any) -> str | None:
    """The kind of task that the `loss` option implies, or None for a function, which suits any
    task."""
    if isinstance(loss, str) and loss.strip().lower() not in _LOSS_BY_NAME:
        raise unknown_name_error("loss", loss, list(_LOSS_BY_NAME))
    if isinstance(loss, type):
        raise InputError(f"loss must be an instance: write {loss.__name__}(), with brackets.")
    if not (loss is None or isinstance(loss, str) or callable(loss)):
        raise InputError(f"loss must be a name, or a function of scores and y, not {loss!r}.")
    if getattr(loss, "flat", False):
        raise InputError(
            f"The loss {function_or_class_name(loss)} has no slope to train by. Give it as a "
            "metric."
        )
    if getattr(loss, "classifies", False):
        return "classification"
    return "regression" if isinstance(loss, str) or _is_builtin_loss(loss) else None


def replace_pinball_with_mae(options: Options) -> Options:
    """The options with the metric `pinball` replaced by `mae`, if quantiles are predicted.

    The name `pinball` is then needed for the quantiles' score. At the median the pinball loss is
    half the MAE, so the search is unchanged.
    """
    named = options.metric is not None and resolve_metric(options.metric).name == "pinball"
    implied = options.metric is None and options.loss == losses.Quantile()
    return replace(options, metric="mae") if options.quantiles and (named or implied) else options


def metric_for_target(metric: Metric | None, task: Task, target: Target) -> Metric | None:
    """The user's metric, as it applies to this target."""
    return metric and task.metrics_to_report(metric)[0].for_classes(task.class_labels(target))


def resolve_loss_and_metric(
    loss: Any, metric: Metric | None, task: Task, targets: Targets, target: str
) -> tuple[Any, Metric]:
    """The loss and the metric, where one that is not given is derived from the other. With an
    exposure and neither given, both are Poisson."""
    metric = metric and _metric_with_inferred_direction(metric, task, targets)
    if loss is None and metric is None and targets.offset is not None and targets.y.min() >= 0:
        loss = losses.Poisson()
    if loss is None:
        metric = metric or task.default_metric
        return task.default_loss(metric.tuning_proxy), metric
    assert isinstance(task, CustomLossTask)
    loss = _to_loss_object(loss, task, targets, target)
    mean_loss = partial(loss_as_metric, task=task)
    return loss, metric or _METRIC_BY_LOSS.get(type(loss), mean_loss)(loss)


def _metric_with_inferred_direction(metric: Metric, task: Task, targets: Targets) -> Metric:
    """The metric with `higher_is_better` set. If a user-defined metric does not say, the better
    direction is the one towards the score of perfect predictions."""
    if metric.higher_is_better is not None:
        return metric
    rising = replace(metric, higher_is_better=True)
    guess = task.constant_for_loss(targets, task.default_loss(metric))
    return replace(
        metric, higher_is_better=not metric_direction_seems_reversed(task, rising, targets, guess)
    )


def _is_builtin_loss(loss: Any) -> bool:
    return type(loss) in (*_METRIC_BY_LOSS, losses.Huber)


def _to_loss_object(loss: Any, task: CustomLossTask, targets: Targets, target: str) -> Any:
    """The `loss` option as a loss object, validated on the training rows."""
    if isinstance(loss, str):
        loss = _LOSS_BY_NAME[loss.strip().lower()]()
        if isinstance(loss, losses.Huber):
            y = targets.per_unit_exposure(loss).y
            loss = losses.Huber(
                _HUBER_DELTA_IN_MEAN_ABS_DEVIATIONS * float(np.abs(y - np.median(y)).mean())
            )
    if hasattr(loss, "check_targets"):
        try:
            loss.check_targets(targets.y)
        except InputError as error:
            raise InputError(f"The loss does not suit {target}: {error}") from None
    return loss if _is_builtin_loss(loss) else wrap_custom_loss(loss, task, targets)
