"""All that the evidence about a model is gathered from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from fivefold.arrays import Array
from fivefold.metrics.intervals import Answers
from fivefold.metrics.metric import Metric
from fivefold.tables.rows import Rows

# Numbers, or probabilities: [rows] for the positive class, else [rows, classes].
Predict: TypeAlias = Callable[[Rows], Array]


@dataclass(frozen=True, eq=False)
class Study:
    """With two classes, y is 1 for the positive one; with more it is the class's index."""

    metric: Metric
    rows: Rows  # the training rows
    y: Array
    weights: Array | None
    model: Predict  # the finished model
    # The last fold, as positions in `rows`, and the model as fitted on its training side alone.
    fold_train: Array
    fold_held: Array
    fold_model: Predict
    # The model's heaviest member fitted on about so many of `fold_train`, and which rows those
    # are. Asking for all of them costs nothing. None if the model is a constant guess.
    leader_on: Callable[[int], tuple[Predict, Array]] | None
    leader_seconds: float  # what that member took to fit on all of `fold_train`, on one core
    # Answers for rows that the model never saw: the test rows, or without a test, out of fold.
    answers: Answers
    positions: Array  # of those rows in the user's table
    tested: bool
    constant: Answers  # a constant guess for the same rows
    bounds: Callable[[Array, float], Array] | None  # regression: predictions, level -> [rows, 2]
