"""`compare`: two models' scores on the same rows, and how sure their difference is."""

from dataclasses import replace
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import InputError
from fivefold.fitted.target import FittedTarget
from fivefold.metrics.metric import Builtin
from fivefold.model.model import Model
from fivefold.model.related_input import RelatedInput
from fivefold.options import Options
from fivefold.scoring.paired import paired
from fivefold.tables import queried
from fivefold.tables.names import listed
from fivefold.task import HeldOut


def compare(
    a: Model, b: Model, rows: Any, *, query: str | None = None, related: Any = None, at: Any = None
) -> dict[str, dict[str, float | None]]:
    """For each metric, a's score less b's: its `value`, and the `low` and `high` of a 95% interval.

    Each model reads its own columns and decides by its own threshold or costs. Both are judged
    alike: by a's positive class, and by a's weights and costs, or if it has none, by b's.

    Args:
        a: A model from `fit` or `load`.
        b: Another, of the same target and classes.
        rows: A file or a frame that has the target, and that neither model was trained on.
        query: The rows to read, if `rows` is a database's URL.
        related: The related tables, if either model has them.
        at: The time of the rows, as in `evaluate`.
    """
    _check_alike(a, b)
    rows, one, other = queried(rows, query), a._only(), b._only()
    derives = bool(one.derivation or other.derivation)

    def held_out(own: FittedTarget) -> tuple[HeldOut, Array]:
        flat = derives and not own.derivation  # the related tables are then the other model's
        return own.held_out(rows if flat else RelatedInput(own, related, at).labelled(rows))[:2]

    (ours, our_rows), (theirs, their_rows) = held_out(one), held_out(other)
    priced = ours.task
    if costs := one.summary.costs or other.summary.costs:
        priced = priced.of(one.roles.target, Options(None, costs=costs))
    metrics = {metric.name: metric for metric in priced.metrics(one.metric)}
    if isinstance(other.metric, Builtin):  # a function of the user's is tied to b's positive class
        metrics.setdefault(other.metric.name, other.metric)
    if one.summary.positive != other.summary.positive:
        theirs = _mirrored(theirs)
    ours, theirs = _on_the_same_rows(ours, our_rows, theirs, their_rows)
    return {name: paired(ours, theirs, metric) for name, metric in metrics.items()}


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
    if a.classes != b.classes:
        first, second = (listed(m.classes) if m.classes else "a number" for m in (a, b))
        raise InputError(
            f"One model predicts {first}, and the other {second}. Their classes must match."
        )


def _mirrored(held: HeldOut) -> HeldOut:
    """With the other of two classes as the positive one. A row on the threshold keeps its class."""
    targets, threshold = replace(held.targets, y=1 - held.targets.y), 1 - held.threshold
    predictions = 1 - held.predictions.astype(float)
    threshold = float(np.nextafter(threshold, -1))
    return replace(held, targets=targets, predictions=predictions, threshold=threshold)


def _on_the_same_rows(a: HeldOut, at: Array, b: HeldOut, other: Array) -> list[HeldOut]:
    """Those that both kept, by their positions, resampled in the coarser of the two's clusters."""
    _, ours, theirs = np.intersect1d(at, other, return_indices=True)
    if not len(ours) or not np.array_equal(a.targets.y[ours], b.targets.y[theirs]):
        raise InputError("The models read different targets from these rows. Give them as a frame.")
    targets = b.targets[theirs] if a.targets.weight is None else a.targets[ours]
    each = (np.unique(c, return_inverse=True)[1] for c in (a.clusters[ours], b.clusters[theirs]))
    clusters = min(each, key=np.max)
    return [
        replace(held, targets=targets, predictions=held.predictions[kept], clusters=clusters)
        for held, kept in ((a, ours), (b, theirs))
    ]
