"""Fits the user's `costs` and `threshold` to the target's classes."""

from collections.abc import Mapping
from dataclasses import replace

from fivefold.auto.roles import Roles
from fivefold.errors import InputError
from fivefold.options import Options
from fivefold.tables import Target

_UNNAMED_COST = 1.0  # of a class that `costs` leaves out, as with scikit-learn's class weights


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
    return roles if options.costs is None else replace(roles, costs=_costs(options.costs, target))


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
    costs = tuple(named.get(k, _UNNAMED_COST) for k in range(len(target.classes)))
    if not any(costs):
        raise InputError("Every class has a cost of 0. Give at least one a cost above that.")
    return costs
