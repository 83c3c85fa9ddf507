"""A classifier's predictions for held-out rows, summarised as counts."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fivefold.arrays import Array
from fivefold.task import HeldOut

_CELLS = 100_000  # rows × classes
_CURVES = 6  # more classes than this are pooled into one curve


@dataclass(frozen=True, eq=False)
class Tally:
    """Binary outcomes merged into narrow bins of predicted probability, and stored as weighted
    rows."""

    truth: Array
    probabilities: Array
    weights: Array

    @classmethod
    def of(cls, truth: Array, probabilities: Array, weights: Array) -> "Tally":
        # Each outcome adds its own bin edges, so that a rare class keeps the detail of its curve.
        sides = [np.sort(probabilities[side]) for side in (truth, ~truth)]
        edges = [side[:: len(side) // 150 + 1] for side in sides]
        band = np.digitize(probabilities, np.unique(np.hstack([*edges, np.arange(100) / 100])))
        centres = np.bincount(band, probabilities) / np.maximum(np.bincount(band), 1)
        totals = np.bincount(2 * band + truth, weights)
        cells = np.flatnonzero(totals)
        return cls(cells % 2, centres[cells // 2], totals[cells])


@dataclass(frozen=True, eq=False)
class ClassPerformance:
    """A classifier's confusion matrix and binned probabilities. Classes are indices, and with two
    classes 1 is the positive class."""

    actual: Array  # these three list the cells of the confusion matrix that are not empty
    predicted: Array
    counts: Array
    # For ROC curves: the positive class, or each class against the rest, or all classes pooled.
    rankings: tuple[Tally, ...]
    # For calibration: the positive class or, with many classes, whether the prediction was right.
    confidence: Tally

    def without_rows(self) -> Self:
        return self


def class_performance(held: HeldOut) -> ClassPerformance:
    task, classes = held.task, held.task.classes
    y, weights, probabilities = held.targets.y, held.targets.weights, held.predictions
    called = task.decide(probabilities, held.threshold)
    cells, cell = np.unique(y * classes + called, return_inverse=True)
    if probabilities.ndim == 1:
        confidence = Tally.of(y == 1, probabilities, weights)
        rankings: tuple[Tally, ...] = (confidence,)
    else:
        confidence = Tally.of(called == y, probabilities[np.arange(len(y)), called], weights)
        most = min(len(y), max(_CELLS // classes, 200))
        some = np.random.default_rng(0).choice(len(y), most, replace=False)
        rankings = _against_the_rest(y[some], probabilities[some], weights[some])
    return ClassPerformance(
        cells // classes, cells % classes, np.bincount(cell, weights), rankings, confidence
    )


def _against_the_rest(y: Array, probabilities: Array, weights: Array) -> tuple[Tally, ...]:
    classes = probabilities.shape[1]
    truth = y[:, None] == np.arange(classes)
    if classes > _CURVES:
        return (Tally.of(truth.ravel(), probabilities.ravel(), np.repeat(weights, classes)),)
    return tuple(Tally.of(truth[:, k], probabilities[:, k], weights) for k in range(classes))
