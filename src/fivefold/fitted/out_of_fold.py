"""Out-of-fold predictions: each training row is predicted by learners not trained on that row."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fivefold.arrays import Array
from fivefold.folds import Fold


@dataclass(frozen=True, eq=False)
class OutOfFoldPredictions:
    rows: Array  # positions in the user's table, in increasing order
    folds: Array
    predictions: Array

    @classmethod
    def from_folds(
        cls, folds: Sequence[Fold], positions: Array, predictions: Array
    ) -> "OutOfFoldPredictions":
        """Collects `predictions`, which are for each fold's held-out rows in turn. A row that is
        held out more than once keeps its first prediction."""
        held = np.concatenate([fold.held for fold in folds])
        numbers = np.repeat(np.arange(len(folds)), [len(fold.held) for fold in folds])
        rows, first = np.unique(positions[held], return_index=True)
        return cls(rows, numbers[first], predictions[first])
