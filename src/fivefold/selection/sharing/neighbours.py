"""Fits k-NN candidates together: one neighbour search for the largest k serves every smaller k."""

import copy
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from fivefold.arrays import Array, Matrix, Output
from fivefold.folds import Fold
from fivefold.learners.base import checked_numbers, known_to
from fivefold.learners.neighbours import KNNClassifier, KNNRegressor
from fivefold.selection.dataset import Dataset
from fivefold.selection.sharing.fits import unfitted


@dataclass(frozen=True, eq=False)
class NeighbourFits:
    """k-NN candidates that differ only in k, fitted on one fold."""

    fitted: Any
    ks: list[int]
    held: Matrix
    data: Dataset

    @staticmethod
    def key(candidate: Any) -> Hashable:
        """Return a key that is equal for candidates that can share a search if their features are
        equal, or None if this candidate cannot share."""
        if type(candidate) in (KNNClassifier, KNNRegressor):
            return type(candidate).__name__, str(candidate.weights)
        return None

    @classmethod
    def of(cls, candidates: Sequence[Any], data: Dataset, fold: Fold) -> "NeighbourFits":
        fitted = unfitted(candidates[0])
        encoded = data.encoded(fitted.features, fold)
        fitted.features_ = encoded.features
        targets = data.labelled(fold.train)
        fitted.fit_encoded(checked_numbers(encoded.train), targets.y, targets.weight)
        return cls(
            fitted, [candidate.k for candidate in candidates], checked_numbers(encoded.held), data
        )

    def predict(self, output: Output) -> Array:
        answers = self.fitted.predict_for(self.held, self.ks, output)
        return self.data.among_all(answers, known_to(self.fitted), output)

    def learner(self, index: int) -> Any:
        learner = copy.copy(self.fitted)
        learner.k = self.ks[index]
        return learner
