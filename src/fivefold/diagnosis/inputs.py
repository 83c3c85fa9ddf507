"""The fitted models, rows and predictions from which a model's diagnostics are computed."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from fivefold.arrays import Array
from fivefold.metrics.metric import Metric
from fivefold.runtime.heads import Head
from fivefold.tables.rows import PredictFunction, Rows
from fivefold.targets import Targets
from fivefold.task import HeldOutPredictions, Task


@dataclass(frozen=True, eq=False)
class DiagnosisInputs:
    metric: Metric
    training_rows: Rows
    training_targets: Targets
    # The last fold's two sides, as indices of training rows, and the model fitted on the first.
    fold_train_indices: Array
    fold_held_out_indices: Array
    fold_predict: PredictFunction
    # The top member is the one with the largest weight in the blend. This fits it on about the
    # given number of the fold's training rows, and returns its predictor and the rows used. The fit
    # on all those rows exists already, and costs nothing. None if the model is a constant guess.
    refit_top_member: Callable[[int], tuple[PredictFunction, Array]] | None
    top_member_fit_seconds: float  # on all the fold's training rows, on one core
    # The test rows; without a test, the training rows out of fold.
    evaluation_predictions: HeldOutPredictions
    evaluation_row_positions: Array  # of the evaluation rows in the user's table
    prediction_head: Head
    evaluation_rows: Rows  # their features; for a sampled table, only the first rows' features
    beats_constant: bool | None = None  # by a paired out-of-fold comparison; None if unknown
    # If there is a test: the indices of the rows that the folds held out, and their predictions.
    oof_indices_and_predictions: tuple[Array, HeldOutPredictions] | None = None
    # of the evaluation rows, if the table has an ID column
    evaluation_row_ids: pl.Series | None = None
    allows_real_background: bool = False  # whether the background may hold real training rows
    # For a sampled table: the top member as trained on all the table's rows, and their number.
    full_table_predictor_and_size: tuple[PredictFunction, int] | None = None

    @property
    def task(self) -> Task:
        return self.evaluation_predictions.task
