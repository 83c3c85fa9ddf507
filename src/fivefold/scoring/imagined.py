"""Rows that were not seen but well might have been: a bad one, and a perfect one."""

from functools import singledispatch
from typing import NamedTuple

import numpy as np

from fivefold.arrays import Array
from fivefold.metrics.classification import given_to_truth
from fivefold.scoring.held_out import HeldOut
from fivefold.scoring.tails import heaviness, squared_errors
from fivefold.targets import Targets
from fivefold.tasks import Binary, Classification, Task

_SURPRISE = 0.02  # the most probability that an imagined bad row gives its own class
# An imagined error, beside the worst that was seen. A heavy tail hides much of the loss in rarer
# rows, and adds up to so much over the fourth root of the count. Both are set by simulation.
_WORSE, _HIDDEN = 1.3, 5.0


class Imagined(NamedTuple):
    """Rows with their weights. Each of the `shares` is a part of one imagined cluster."""

    targets: Targets
    predictions: Array
    parts: Array  # of each row: a position in `shares`
    shares: Array


@singledispatch
def imagined(task: Task, held: HeldOut) -> tuple[Imagined, Imagined]:
    """The bad rows are the cluster that added most to the squared error, but further off. The
    perfect ones are the cluster whose predictions were boldest, come true."""
    y, weights, predictions = held.targets.y, held.targets.weights, held.predictions

    def greatest(values: Array) -> Array:
        return held.clusters == np.bincount(held.clusters, values).argmax()

    def as_one(rows: Array, truth: Array, said: Array) -> Imagined:
        return Imagined(Targets(truth, weights[rows]), said, np.zeros(len(truth), int), np.ones(1))

    worst = greatest(squared_errors(held))
    bold = greatest(weights * (predictions - np.average(y, weights=weights)) ** 2)
    hidden = max(held.heaviness, heaviness(held)) * _HIDDEN / (held.clusters.max() + 1) ** 0.25
    beyond = (_WORSE + hidden - 1) * (y - predictions)[worst]
    # The truth moves, so that a constant guess suffers too; but not towards a floor of zero.
    falls = np.minimum(beyond, 0) * (y.min() >= 0)
    come_true = np.clip(predictions[bold], y.min(), y.max())
    return (
        as_one(worst, y[worst] + beyond - falls, predictions[worst] - falls),
        as_one(bold, come_true, come_true),
    )


@imagined.register
def _of_classes(
    task: Classification, held: HeldOut, y: Array | None = None
) -> tuple[Imagined, Imagined]:
    """The bad rows are as sure as the model gets, and wrong."""
    y = np.unique(held.targets.y) if y is None else y
    given = given_to_truth(held.targets.y, held.predictions, task.classes)
    surest = max(1 - float(given.max()), 1 / 2 / (int(held.clusters.max()) + 1))
    least = min(float(given.min()), surest, _SURPRISE, held.threshold / 2)
    right = np.eye(task.classes)[y]
    wrong = least * right + (1 - least) * np.roll(right, 1, axis=0)
    # The rarest class, of which least is known, gets the most.
    rarity = 1 / (np.bincount(held.targets.y, minlength=2)[y] + 1)
    shares = np.maximum(rarity / rarity.sum(), 1 / len(y))
    targets, parts = (
        Targets(y, np.full(len(y), _weight_of_a_mistake(held, given))),
        np.arange(len(y)),
    )
    return (
        Imagined(targets, task.compact(wrong), parts, shares),
        Imagined(targets, task.compact(right), parts, shares),
    )


@imagined.register
def _of_two_classes(task: Binary, held: HeldOut) -> tuple[Imagined, Imagined]:
    bad, perfect = _of_classes(task, held, np.arange(2))
    bad.predictions[0] = max(bad.predictions[0], (1 + held.threshold) / 2)
    return bad, perfect


def _weight_of_a_mistake(held: HeldOut, given: Array) -> float:
    """A row's, times the design effect: as many rows as have been seen to go wrong together."""
    weights = held.targets.weights
    totals = np.bincount(held.clusters, weights)
    apart = weights * (given - np.average(given, weights=weights))
    together = np.bincount(held.clusters, apart)
    effect = together @ together / (apart @ apart) if np.ptp(given) > 0 else np.inf
    return float(min(max(effect, 1) * weights @ weights, totals @ totals) / weights.sum())
