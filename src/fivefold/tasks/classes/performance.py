"""A classifier's predictions for held-out rows, summarised as counts."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fivefold.arrays import Array
from fivefold.task import HeldOutPredictions

_MAX_PROBABILITIES_BINNED = 100_000  # rows × classes
_MAX_CLASS_CURVES = 6  # more classes than this are pooled into one curve


@dataclass(frozen=True, eq=False)
class ProbabilityBins:
    """Binary outcomes merged into narrow bins of predicted probability, and stored as weighted
    rows."""

    truth: Array
    probabilities: Array
    weights: Array

    @classmethod
    def from_rows(cls, truth: Array, probabilities: Array, weights: Array) -> "ProbabilityBins":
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
    rankings: tuple[ProbabilityBins, ...]
    # For calibration: the positive class or, with many classes, whether the prediction was right.
    confidence: ProbabilityBins

    def without_per_row_predictions(self) -> Self:
        return self


def class_performance(held: HeldOutPredictions) -> ClassPerformance:
    task, classes = held.task, held.task.class_count
    y, weights, probabilities = held.targets.y, held.targets.weights, held.predictions
    called = task.point_predictions(probabilities, held.threshold)
    cells, cell = np.unique(y * classes + called, return_inverse=True)
    if probabilities.ndim == 1:
        confidence = ProbabilityBins.from_rows(y == 1, probabilities, weights)
        rankings: tuple[ProbabilityBins, ...] = (confidence,)
    else:
        confidence = ProbabilityBins.from_rows(
            called == y, probabilities[np.arange(len(y)), called], weights
        )
        most = min(len(y), max(_MAX_PROBABILITIES_BINNED // classes, 200))
        some = np.random.default_rng(0).choice(len(y), most, replace=False)
        rankings = _one_vs_rest_bins(y[some], probabilities[some], weights[some])
    return ClassPerformance(
        cells // classes, cells % classes, np.bincount(cell, weights), rankings, confidence
    )


def _one_vs_rest_bins(
    y: Array, probabilities: Array, weights: Array
) -> tuple[ProbabilityBins, ...]:
    classes = probabilities.shape[1]
    truth = y[:, None] == np.arange(classes)
    if classes > _MAX_CLASS_CURVES:
        return (
            ProbabilityBins.from_rows(
                truth.ravel(), probabilities.ravel(), np.repeat(weights, classes)
            ),
        )
    return tuple(
        ProbabilityBins.from_rows(truth[:, k], probabilities[:, k], weights) for k in range(classes)
    )
