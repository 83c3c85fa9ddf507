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
    rows: Rows  # the training rows
    targets: Targets
    # The last fold's two sides, as positions in `rows`, and the model fitted on its training side.
    fold_train: Array
    fold_held_out: Array
    fold_predict: PredictFunction
    # The leader is the blend's member with the largest weight. This function fits it on about the
    # given number of the fold's training rows, and returns its predictor and the rows used. The fit
    # on all those rows exists already, and costs nothing. None if the model is a constant guess.
    refit_leader: Callable[[int], tuple[PredictFunction, Array]] | None
    leader_fit_seconds: float  # to fit the leader on all the fold's training rows, on one core
    evaluation_set: (
        HeldOutPredictions  # the test rows; without a test, the training rows out of fold
    )
    positions: Array  # of the evaluation rows in the user's table
    head: Head
    evaluation_rows: Rows  # their features; for a sampled table, only the first rows' features
    beats_constant: bool | None = None  # by a paired out-of-fold comparison; None if unknown
    # If there is a test: the positions in `rows` that the folds held out, and their predictions.
    out_of_fold: tuple[Array, HeldOutPredictions] | None = None
    identifiers: pl.Series | None = None  # of the evaluation rows, if the table has an ID column
    allows_real_background: bool = False  # whether the background may hold real training rows
    # For a sampled table: the leader as trained on all the table's rows, and the number of rows.
    full_table_leader: tuple[PredictFunction, int] | None = None

    @property
    def task(self) -> Task:
        return self.evaluation_set.task
