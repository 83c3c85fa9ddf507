"""Random samples of training rows, together with a model's predictions for them."""

import math
from dataclasses import dataclass, replace

import numpy as np

from fivefold.arrays import Array
from fivefold.diagnosis.inputs import DiagnosisInputs
from fivefold.tables.rows import PredictFunction, Rows
from fivefold.targets import Targets

# Limits on the synthetic rows that are passed to a model in one call.
MAX_CELLS_PER_BATCH = 1_000_000
_MAX_ROWS_PER_BATCH = 2048


def rows_per_batch(columns: int) -> int:
    """Returns how many rows with this many columns to pass to a model in one call."""
    return int(np.clip(MAX_CELLS_PER_BATCH // columns, 1, _MAX_ROWS_PER_BATCH))


@dataclass(frozen=True, eq=False)
class PredictedSample:
    """Sampled rows in random order, weighted to represent all the rows they were drawn from."""

    rows: Rows
    targets: Targets
    predictions: Array

    def __len__(self) -> int:
        return len(self.targets)

    def first_rows(self, count: int) -> "PredictedSample":
        return PredictedSample(self.rows[:count], self.targets[:count], self.predictions[:count])

    def with_predictions_from(self, predict: PredictFunction) -> "PredictedSample":
        return replace(self, predictions=predict(self.rows))

    def score(self, inputs: DiagnosisInputs) -> float:
        """Returns the metric's value, or NaN if a custom metric is undefined on so few rows."""
        held_out = replace(
            inputs.evaluation_predictions, targets=self.targets, predictions=self.predictions
        )
        try:
            return held_out.score(inputs.metric)
        except (ValueError, ArithmeticError):
            return math.nan


def draw_predicted_sample(
    inputs: DiagnosisInputs, positions: Array, count: int, predict: PredictFunction
) -> PredictedSample:
    """Samples and predicts at most `count` of the training rows at `positions`.

    The sample is drawn from each stratum in turn, so that a rare class is not missed.
    """
    rng, strata = np.random.default_rng(0), inputs.task.strata(inputs.training_targets.y)
    chosen, reweighting = rng.permutation(positions), None
    if count < len(chosen) and strata.any():
        chosen = chosen[np.argsort(strata[chosen], kind="stable")]
        y = strata[chosen]
        rank_in_stratum = np.arange(len(y)) - np.searchsorted(y, y)
        kept = rng.permutation(np.argsort(rank_in_stratum, kind="stable")[:count])
        chosen, reweighting = chosen[kept], np.bincount(y)[y[kept]] / np.bincount(y[kept])[y[kept]]
    rows = inputs.training_rows[chosen[:count]]
    return PredictedSample(
        rows,
        inputs.training_targets[chosen[:count]].with_resample_counts(reweighting),
        predict(rows),
    )
