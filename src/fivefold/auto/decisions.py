"""Fits the user's `costs` and `threshold` to the target's classes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fivefold.auto.own_losses import as_own_loss
from fivefold.auto.roles import Roles
from fivefold.errors import InputError
from fivefold.options import Options
from fivefold.tables import Target
from fivefold.tables.names import listed
from fivefold.targets import Targets
from fivefold.tasks.classification import implied_threshold


def with_decisions(roles: Roles, options: Options) -> Roles:
    """The roles, with the rule by which probabilities become a class."""
    target = roles.target
    if options.threshold is not None:
        if target.task != "binary":
            raise InputError(
                f"threshold is for two classes, but the task is {target.task}, as {target.reason}. "
                "Leave it out."
            )
        return replace(roles, threshold=float(options.threshold))
    if options.costs is not None:
        return replace(roles, costs=_costs(options.costs, target))
    if options.loss is None or target.classes is None:
        return roles
    return _as_the_loss_decides(roles, options.loss)


def _as_the_loss_decides(roles: Roles, loss: Any) -> Roles:
    """Probabilities are calibrated, so a loss that minds some class more shows in the rule."""
    task = roles.task
    own = as_own_loss(loss, task, Targets(np.arange(task.classes)))
    if not np.ptp(costs := own.implied_costs(task.classes)):
        return roles
    if task.classes == 2:
        return replace(roles, threshold=implied_threshold(*costs.tolist()))
    return replace(roles, costs=tuple(costs.tolist()))


def _costs(given: Mapping[str, float], target: Target) -> tuple[float, ...]:
    """In the order of the target's classes."""
    if target.classes is None:
        raise InputError(
            f"costs is for classes, but the task is regression, as {target.reason}. "
            "Leave it out, or set the task."
        )
    named = {target.position(label, "A key of costs"): cost for label, cost in given.items()}
    if len(named) < len(given):
        raise InputError(f"costs names one class twice, among {', '.join(map(repr, given))}.")
    if lacking := [label for k, label in enumerate(target.classes.tolist()) if k not in named]:
        raise InputError(
            f"costs gives no cost for {listed(lacking)}. Name every class, with what it costs to "
            "get one of its rows wrong: only their ratio decides what is predicted."
        )
    costs = tuple(named[k] for k in range(len(named)))
    if not any(costs):
        raise InputError("Every class has a cost of 0. Give at least one a cost above that.")
    return costs
