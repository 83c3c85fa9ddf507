"""Samples of a study's rows with a model's answers, sized to the time that is left."""

import math
import time
from dataclasses import dataclass, replace

import numpy as np

from fivefold.arrays import Array
from fivefold.diagnosis.study import Predict, Study
from fivefold.kernels.threads import Deadline, allowed
from fivefold.metrics.classification import as_needed
from fivefold.tables.rows import Rows

CELLS_AT_ONCE = 1_000_000  # of made-up rows, in one call of a model


def rows_at_once(columns: int) -> int:
    return int(np.clip(CELLS_AT_ONCE // columns, 1, 2048))


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows in random order, weighted to stand for all those they were drawn from."""

    rows: Rows
    y: Array
    weights: Array | None
    predictions: Array

    def __len__(self) -> int:
        return len(self.y)

    def first(self, count: int) -> "Sample":
        weights = None if self.weights is None else self.weights[:count]
        return Sample(self.rows[:count], self.y[:count], weights, self.predictions[:count])

    def answered_by(self, predict: Predict) -> "Sample":
        return replace(self, predictions=predict(self.rows))

    def score(self, study: Study) -> float:
        """The study's metric; NaN where a user's own is undefined on so few rows."""
        classes, metric = study.answers.classes, study.metric
        given = as_needed(self.predictions, metric.needs, classes, study.answers.threshold)
        try:
            return float(metric.score(self.y, given, self.weights, classes))
        except (ValueError, ArithmeticError):
            return math.nan


def draw(study: Study, positions: Array, count: int, predict: Predict) -> Sample:
    """At most `count` of these training rows. Classes take turns, so a rare one is not missed."""
    rng = np.random.default_rng(0)
    chosen, thinning = rng.permutation(positions), None
    if study.answers.classes and count < len(chosen):
        chosen = chosen[np.argsort(study.y[chosen], kind="stable")]
        y = study.y[chosen].astype(np.intp)
        turn = np.arange(len(y)) - np.searchsorted(y, y)
        kept = rng.permutation(np.argsort(turn, kind="stable")[:count])
        chosen, thinning = chosen[kept], np.bincount(y)[y[kept]] / np.bincount(y[kept])[y[kept]]
    chosen = chosen[:count]
    weights = thinning
    if study.weights is not None:
        weights = study.weights[chosen] * (1 if thinning is None else thinning)
    rows = study.rows[chosen]
    return Sample(rows, study.y[chosen], weights, predict(rows))


@dataclass
class Pace:
    """A model that notes how fast it answers, to tell how many more rows there is time for."""

    model: Predict
    deadline: Deadline
    seconds_a_row: float = math.inf

    def predict(self, rows: Rows) -> Array:
        start = time.perf_counter()
        predictions = self.model(rows)
        # The fastest call is the one least burdened by the cost of calling at all.
        self.seconds_a_row = min(self.seconds_a_row, (time.perf_counter() - start) / len(rows))
        return predictions

    def rows(self, share: float, most: int, spread: bool = False) -> int:
        """The rows for `share` of the time left, on one thread or `spread` over all.

        With no deadline it is `most`, whatever the clock says, so the evidence is repeatable.
        """
        threads = math.sqrt(allowed()) if spread else 1  # threads share memory and the interpreter
        affordable = share * threads * self.deadline.left() / max(self.seconds_a_row, 1e-7)
        return int(np.clip(affordable, 0, most))
