"""A model's predictions for training rows, each by the learners that were not trained on it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fivefold.arrays import Array
from fivefold.folds import Fold


@dataclass(frozen=True, eq=False)
class OutOfFold:
    rows: Array  # positions in the user's table, rising
    folds: Array
    predictions: Array

    @classmethod
    def of(cls, folds: Sequence[Fold], positions: Array, predictions: Array) -> "OutOfFold":
        """`predictions` are for each fold's held rows in turn. A row's first is kept."""
        held = np.concatenate([fold.held for fold in folds])
        numbers = np.repeat(np.arange(len(folds)), [len(fold.held) for fold in folds])
        rows, first = np.unique(positions[held], return_index=True)
        return cls(rows, numbers[first], predictions[first])
