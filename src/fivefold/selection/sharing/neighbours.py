"""Fits k-NN candidates together: one neighbour search for the largest k serves every smaller k."""

import copy
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from fivefold.arrays import Array, Matrix, OutputKind
from fivefold.folds import Fold
from fivefold.learners.base import fitted_classes, validate_encoded_features
from fivefold.learners.neighbours import KNNClassifier, KNNRegressor
from fivefold.selection.dataset import Dataset
from fivefold.selection.sharing.fits import unfitted_copy


@dataclass(frozen=True, eq=False)
class NeighbourFits:
    """k-NN candidates that differ only in k, fitted on one fold."""

    fitted_learner: Any
    k_values: list[int]
    held_out_X: Matrix
    data: Dataset

    @staticmethod
    def sharing_key(candidate: Any) -> Hashable:
        """Return a key that is equal for candidates that can share a search if their features are
        equal, or None if this candidate cannot share."""
        if type(candidate) in (KNNClassifier, KNNRegressor):
            return type(candidate).__name__, str(candidate.weights)
        return None

    @classmethod
    def fit_on_fold(cls, candidates: Sequence[Any], data: Dataset, fold: Fold) -> "NeighbourFits":
        fitted = unfitted_copy(candidates[0])
        encoded = data.encode_fold(fitted.features, fold)
        fitted.features_ = encoded.fitted_transformers
        targets = data.targets_with_class_labels(fold.train)
        fitted.fit_encoded(validate_encoded_features(encoded.train_X), targets.y, targets.weight)
        return cls(
            fitted,
            [candidate.k for candidate in candidates],
            validate_encoded_features(encoded.held_out_X),
            data,
        )

    def predict_held_out(self, output: OutputKind) -> Array:
        answers = self.fitted_learner.predict_for_each_k(self.held_out_X, self.k_values, output)
        return self.data.outputs_for_all_classes(
            answers, fitted_classes(self.fitted_learner), output
        )

    def fitted_candidate(self, index: int) -> Any:
        learner = copy.copy(self.fitted_learner)
        learner.k = self.k_values[index]
        return learner
