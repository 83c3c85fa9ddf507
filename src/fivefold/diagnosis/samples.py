"""Random samples of training rows, together with a model's predictions for them."""

import math
from dataclasses import dataclass, replace

import numpy as np

from fivefold.arrays import Array
from fivefold.diagnosis.inputs import DiagnosisInputs
from fivefold.tables.rows import Predict, Rows
from fivefold.targets import Targets

# Limits on the synthetic rows that are passed to a model in one call.
CELLS_AT_ONCE = 1_000_000
_ROWS_AT_ONCE = 2048


def rows_at_once(columns: int) -> int:
    """Returns how many rows with this many columns to pass to a model in one call."""
    return int(np.clip(CELLS_AT_ONCE // columns, 1, _ROWS_AT_ONCE))


@dataclass(frozen=True, eq=False)
class Sample:
    """Sampled rows in random order, weighted to represent all the rows they were drawn from."""

    rows: Rows
    targets: Targets
    predictions: Array

    def __len__(self) -> int:
        return len(self.targets)

    def first(self, count: int) -> "Sample":
        return Sample(self.rows[:count], self.targets[:count], self.predictions[:count])

    def answered_by(self, predict: Predict) -> "Sample":
        return replace(self, predictions=predict(self.rows))

    def score(self, inputs: DiagnosisInputs) -> float:
        """Returns the metric's value, or NaN if a custom metric is undefined on so few rows."""
        held = replace(inputs.unseen, targets=self.targets, predictions=self.predictions)
        try:
            return held.score(inputs.metric)
        except (ValueError, ArithmeticError):
            return math.nan


def draw(inputs: DiagnosisInputs, positions: Array, count: int, predict: Predict) -> Sample:
    """Samples and predicts at most `count` of the training rows at `positions`.

    The sample is drawn from each stratum in turn, so that a rare class is not missed.
    """
    rng, strata = np.random.default_rng(0), inputs.task.strata(inputs.targets.y)
    chosen, thinning = rng.permutation(positions), None
    if count < len(chosen) and strata.any():
        chosen = chosen[np.argsort(strata[chosen], kind="stable")]
        y = strata[chosen]
        turn = np.arange(len(y)) - np.searchsorted(y, y)
        kept = rng.permutation(np.argsort(turn, kind="stable")[:count])
        chosen, thinning = chosen[kept], np.bincount(y)[y[kept]] / np.bincount(y[kept])[y[kept]]
    rows = inputs.rows[chosen[:count]]
    return Sample(rows, inputs.targets[chosen[:count]].resampled(thinning), predict(rows))
