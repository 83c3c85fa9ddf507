"""A model's answers for rows it never saw, boiled down to a size that does not grow with them."""

from dataclasses import dataclass, replace
from datetime import datetime
from functools import singledispatch
from typing import Self

import numpy as np

from fivefold.arrays import Array
from fivefold.diagnosis.inputs import DiagnosisInputs
from fivefold.metrics import mae
from fivefold.metrics.classification import given_to_truth
from fivefold.scoring.baselines import best_constant, guessing
from fivefold.tasks import Classification, Task

_WORST, _LONGEST_NAME = 10, 80
_POINTS, _COVERED_ROWS = 1000, 20_000  # rows that are drawn, and that coverage is counted on
_CELLS = 100_000  # of many classes' probabilities, to tally
_CURVES = 6  # more classes than this are pooled into one curve
_LEVELS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


@dataclass(frozen=True, eq=False)
class Tally:
    """Yes-or-no cases merged into narrow bands of probability, as weighted rows."""

    truth: Array
    probabilities: Array
    weights: Array

    @classmethod
    def of(cls, truth: Array, probabilities: Array, weights: Array) -> "Tally":
        # Each side has its own edges, so that a rare class keeps the detail of its curve.
        sides = [np.sort(probabilities[side]) for side in (truth, ~truth)]
        edges = [side[:: len(side) // 150 + 1] for side in sides]
        band = np.digitize(probabilities, np.unique(np.hstack([*edges, np.arange(100) / 100])))
        centres = np.bincount(band, probabilities) / np.maximum(np.bincount(band), 1)
        totals = np.bincount(2 * band + truth, weights)
        cells = np.flatnonzero(totals)
        return cls(cells % 2, centres[cells // 2], totals[cells])


@dataclass(frozen=True, eq=False)
class Mistakes:
    """The rows that the model got most wrong, worst first."""

    positions: Array  # in the user's table
    actual: Array
    predicted: Array
    size: Array  # how far off a number is, or the probability given to the actual class
    identifier: str | None  # the table's own column that names its rows, if it has one
    names: tuple[str, ...]

    @classmethod
    def of(cls, inputs: DiagnosisInputs, worst: Array, predicted: Array, size: Array) -> Self:
        """`worst` are positions among the unseen rows, all of which `predicted` and `size` have."""
        positions, column = inputs.positions[worst], inputs.identifiers
        names = () if column is None else tuple(map(_as_written, column.gather(worst)))
        found = inputs.unseen.targets.y[worst], predicted[worst], size[worst]
        return cls(positions, *found, None if column is None else column.name, names)


def _as_written(cell: object) -> str:
    whole = isinstance(cell, float) and cell.is_integer()
    text = "" if cell is None else f"{cell:.0f}" if whole else str(cell)
    return (text.removesuffix(" 00:00:00") if isinstance(cell, datetime) else text)[:_LONGEST_NAME]


@dataclass(frozen=True, eq=False)
class ClassPerformance:
    """Classes are indices; of two, 1 is the positive one."""

    actual: Array  # these three list the cells of the confusion matrix that are not empty
    predicted: Array
    counts: Array
    rankings: tuple[Tally, ...]  # the positive class; each class against the rest; or all pooled
    confidence: Tally  # the positive class; of many, whether the predicted one was right
    mistakes: Mistakes | None

    def without_rows(self) -> Self:
        return replace(self, mistakes=None)


@dataclass(frozen=True, eq=False)
class NumberPerformance:
    actual: Array  # of a sample of the rows
    predicted: Array
    levels: Array
    coverage: Array  # the share of all rows inside their interval, at each level
    mistakes: Mistakes | None
    errors: tuple[float, float] | None  # the MAE, and the best constant's; None in format 1

    def without_rows(self) -> Self:
        return replace(self, actual=np.empty(0), predicted=np.empty(0), mistakes=None)


def _some(count: int, most: int) -> Array:
    return np.random.default_rng(0).choice(count, min(count, most), replace=False)


def _largest(badness: Array) -> Array:
    top = np.argpartition(-badness, min(_WORST, len(badness) - 1))[:_WORST]
    top = top[np.lexsort((top, -badness[top]))]
    return top[badness[top] > 0]


@singledispatch
def performance_of(task: Task, inputs: DiagnosisInputs) -> ClassPerformance | NumberPerformance:
    y, weights = inputs.unseen.targets.y, inputs.unseen.targets.weights
    predictions, coverage, many = (
        inputs.unseen.predictions,
        [],
        _some(len(inputs.unseen_rows), _COVERED_ROWS),
    )
    rows = inputs.unseen_rows[many]
    for level in _LEVELS:
        low, high = inputs.head.interval(rows, predictions[many], level).T
        coverage.append(weights[many] @ ((low <= y[many]) & (y[many] <= high)))
    errors, few = np.abs(predictions - y), many[:_POINTS]
    worst = _largest(errors)
    guesses = guessing(inputs.unseen, best_constant(task, mae, inputs.targets))
    return NumberPerformance(
        y[few],
        predictions[few],
        np.array(_LEVELS),
        np.array(coverage) / weights[many].sum(),
        Mistakes.of(inputs, worst, predictions, errors),
        (inputs.unseen.score(mae), guesses.score(mae)),
    )


@performance_of.register
def _of_classes(task: Classification, inputs: DiagnosisInputs) -> ClassPerformance:
    held, classes = inputs.unseen, task.classes
    y, weights, probabilities = held.targets.y, held.targets.weights, held.predictions
    called = task.decide(probabilities, held.threshold)
    cells, cell = np.unique(y * classes + called, return_inverse=True)
    given = given_to_truth(y, probabilities, classes)
    worst = _largest(np.where(called != y, 2 - given, 0))
    if probabilities.ndim == 1:
        confidence = Tally.of(y == 1, probabilities, weights)
        rankings: tuple[Tally, ...] = (confidence,)
    else:
        confidence = Tally.of(called == y, probabilities[np.arange(len(y)), called], weights)
        some = _some(len(y), max(_CELLS // classes, 200))
        rankings = _against_the_rest(y[some], probabilities[some], weights[some])
    return ClassPerformance(
        cells // classes,
        cells % classes,
        np.bincount(cell, weights),
        rankings,
        confidence,
        Mistakes.of(inputs, worst, called, given),
    )


def _against_the_rest(y: Array, probabilities: Array, weights: Array) -> tuple[Tally, ...]:
    classes = probabilities.shape[1]
    truth = y[:, None] == np.arange(classes)
    if classes > _CURVES:
        return (Tally.of(truth.ravel(), probabilities.ravel(), np.repeat(weights, classes)),)
    return tuple(Tally.of(truth[:, k], probabilities[:, k], weights) for k in range(classes))
