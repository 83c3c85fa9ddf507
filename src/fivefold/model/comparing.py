"""`compare`: the difference between two models' scores on the same rows, with its interval."""

from typing import Any

import numpy as np

from fivefold.errors import InputError
from fivefold.fitted.target import AllTrainedOn, FittedTarget, NewRows, warn_of_training_rows
from fivefold.metrics.metric import Builtin
from fivefold.model.model import Model
from fivefold.model.related_input import RelatedInput
from fivefold.options import Options
from fivefold.scoring.paired import paired
from fivefold.scoring.promise import Promise
from fivefold.scoring.same_rows import mirrored, on_the_same_rows
from fivefold.tables import queried
from fivefold.tables.names import listed


def compare(
    a: Model,
    b: Model,
    rows: Any,
    *,
    query: str | None = None,
    related: Any = None,
    at: Any = None,
    training_rows: bool = False,
) -> dict[str, dict[str, float | None]]:
    """Score two models on the same rows, and return the difference by each metric.

    Each model reads its own columns, and picks classes by its own threshold or costs. Both are then
    scored in the same way: with `a`'s positive class, and with `a`'s row weights and costs, or
    `b`'s if `a` has none.

    Args:
        a: A model from `fit` or `load`.
        b: Another model, of the same target and classes.
        rows: A file or a data frame that has the target column.
        query: The SQL query that selects the rows, if `rows` is a database URL.
        related: The related tables, if either model was fitted with any.
        at: The time to predict at, as in `Model.evaluate`.
        training_rows: Whether to score rows that either model was trained on. By default they are
            left out, with a warning.

    Returns:
        A dict by metric name. Each entry has `value`, which is `a`'s score minus `b`'s; the `low`
        and `high` ends of its 95% interval; and `expected`, the same difference between the scores
        that the two fits reported.
    """
    _check_alike(a, b)
    rows, one, other = queried(rows, query), a._only(), b._only()
    derives = bool(one.derivation or other.derivation)

    def held_out(own: FittedTarget) -> NewRows:
        flat = derives and not own.derivation  # the related tables are then the other model's
        source = rows if flat else RelatedInput(own, related, at).labelled(rows)
        return own.held_out(source, training_rows)

    first, second = held_out(one), held_out(other)
    left_out = len(np.union1d(first.left_out, second.left_out))
    if left_out and not len(np.intersect1d(first.positions, second.positions)):
        raise AllTrainedOn.of(left_out)
    ours, theirs = first.held, second.held
    priced = ours.task
    if costs := one.summary.costs or other.summary.costs:
        priced = priced.of(one.roles.target, Options(None, costs=costs))
    metrics = {metric.name: metric for metric in priced.metrics(one.metric)}
    if isinstance(other.metric, Builtin):  # a user-defined metric is tied to b's positive class
        metrics.setdefault(other.metric.name, other.metric)
    if mirror := one.summary.positive != other.summary.positive:
        theirs = mirrored(theirs)
    ours, theirs = on_the_same_rows(ours, first.positions, theirs, second.positions)
    warn_of_training_rows(left_out, len(ours.targets), stacklevel=3)
    promises = [Promise.of(own.summary, list(metrics.values())).stated for own in (one, other)]

    def expected(name: str) -> float | None:
        """Returns the difference of the fits' scores; None if positive classes or costs differ."""
        alike = not mirror and (name != "cost" or one.summary.costs == other.summary.costs)
        stated = [own[name]["value"] for own in promises if name in own]
        return stated[0] - stated[1] if alike and len(stated) == 2 else None

    return {n: paired(ours, theirs, m) | {"expected": expected(n)} for n, m in metrics.items()}


def _check_alike(a: Model, b: Model) -> None:
    for model in (a, b):
        if not isinstance(model, Model):
            raise InputError(f"compare takes models from fit or load, not {type(model).__name__}.")
    first, second = (model._only().summary.target for model in (a, b))
    if first != second:
        raise InputError(
            f"One model predicts {first!r} and the other {second!r}. Compare models of one target."
        )
    each = (model._only().summary.cut_offs for model in (a, b))
    first, second = (made["target"] if made else "a column" for made in each)
    if first != second:
        raise InputError(f"One model predicts {first}, and the other {second}.")
    events = [(own.get("event"), own.get("positive")) for own in (a.summary, b.summary)]
    if any(event for event, _ in events) and events[0] != events[1]:
        raise InputError("The models must predict the time to the same event, or neither to any.")
    if a.classes != b.classes:
        first, second = (listed(m.classes) if m.classes else "a number" for m in (a, b))
        raise InputError(
            f"One model predicts {first}, and the other {second}. Their classes must match."
        )
