"""All that the evidence about a model is gathered from."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from fivefold.arrays import Array
from fivefold.metrics.metric import Metric
from fivefold.runtime.heads import Head
from fivefold.tables.rows import Predict, Rows
from fivefold.targets import Targets
from fivefold.task import HeldOut, Task


@dataclass(frozen=True, eq=False)
class DiagnosisInputs:
    metric: Metric
    rows: Rows  # the training rows
    targets: Targets
    # The last fold, as positions in `rows`, and the model as fitted on its training side alone.
    fold_train: Array
    fold_held: Array
    fold_model: Predict
    # The model's heaviest member fitted on about so many of `fold_train`, and which rows those
    # are. Asking for all of them costs nothing. None if the model is a constant guess.
    leader_on: Callable[[int], tuple[Predict, Array]] | None
    leader_seconds: float  # what that member took to fit on all of `fold_train`, on one core
    unseen: HeldOut  # the test rows; or without a test, the training rows out of fold
    positions: Array  # of those rows in the user's table
    head: Head
    unseen_rows: Rows  # of a table that was sampled, only the first of them
    beats_constant: bool | None = None  # out of fold, row by row; None if that is not known
    # If `unseen` is a test: the positions in `rows` that were held out, and their predictions.
    out_of_fold: tuple[Array, HeldOut] | None = None
    identifiers: pl.Series | None = None  # of the unseen rows, if the table names its rows
    real_background: bool = False  # whether explanations may start from training rows
    # Of a table that was sampled: the leader as trained on all its rows, and their count.
    leader_of_all_rows: tuple[Predict, int] | None = None

    @property
    def task(self) -> Task:
        return self.unseen.task
