"""Fits each candidate separately. Every shortcut is tested against this plain loop."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from fivefold.arrays import Array, OutputKind
from fivefold.budget import check_deadline
from fivefold.errors import InputError
from fivefold.folds import Fold
from fivefold.learners.base import (
    SupervisedLearner,
    as_transformer_list,
    fitted_classes,
    validate_encoded_features,
)
from fivefold.learners.learner import Learner
from fivefold.learners.sklearn_adapter import sample_weight_arguments
from fivefold.selection.dataset import Dataset, EncodedFold, take_rows
from fivefold.targets import Targets


def fit_clone(candidate: Any, X: Any, targets: Targets) -> Any:
    """Return a fitted clone of any estimator."""
    learner, weights = clone(candidate), targets.weight
    arguments = {} if weights is None else sample_weight_arguments(learner, weights)
    if weights is not None and not arguments:
        name = type(learner[-1] if isinstance(learner, Pipeline) else learner).__name__
        raise InputError(f"{name} takes no sample_weight. Leave out the weights or that candidate.")
    learner.fit(X, targets.y, **arguments)
    return learner


def _sklearn_output(learner: Any, X: Any, output: OutputKind) -> Array:
    """Return the same output as `predict_encoded`, using only scikit-learn's methods."""
    if fitted_classes(learner) is None:
        return np.asarray(learner.predict(X))
    if output == "predictions":
        order = np.argsort(learner.classes_)
        return order[np.searchsorted(learner.classes_, learner.predict(X), sorter=order)]
    if output == "scores" and hasattr(learner, "decision_function"):
        return np.asarray(learner.decision_function(X))
    if not hasattr(learner, "predict_proba"):
        raise InputError(f"{learner!r} gives no {output}. Use a metric such as accuracy.")
    probabilities = np.asarray(learner.predict_proba(X))
    return probabilities[:, 1] if probabilities.shape[1] == 2 else probabilities


def _fit_encoded(candidate: Any, encoded: EncodedFold, targets: Targets) -> Any:
    """Return a fitted clone of one of our learners, reusing the fold's fitted features."""
    learner, y, weights = clone(candidate).set_params(features=None), targets.y, targets.weight
    if isinstance(learner, Learner) and np.any(y != y[0]):
        learner.fit(encoded.train_X, y, weights)  # unlike `fit_encoded`, it checks the settings
        del learner.n_features_in_
    else:
        learner.fit_encoded(validate_encoded_features(encoded.train_X), y, weights)
    learner.features, learner.features_ = candidate.features, encoded.fitted_transformers
    return learner


@dataclass(frozen=True, eq=False)
class SeparateFits:
    """Candidates fitted one by one on a fold. Our own learners still share the fold's encoding."""

    learners: list[Any]
    held_out_X: list[Any]  # each learner's held-out rows, encoded or raw as it needs
    data: Dataset

    @classmethod
    def fit_on_fold(cls, candidates: Sequence[Any], data: Dataset, fold: Fold) -> "SeparateFits":
        targets, learners, held = data.targets_with_class_labels(fold.train), [], []
        for candidate in candidates:
            check_deadline()
            if _uses_shared_encoding(candidate):
                encoded = data.encode_fold(candidate.features, fold)
                learners.append(_fit_encoded(candidate, encoded, targets))
                held.append(validate_encoded_features(encoded.held_out_X))
            else:
                learners.append(fit_clone(candidate, take_rows(data.X, fold.train), targets))
                held.append(take_rows(data.X, fold.held))
        return cls(learners, held, data)

    def predict_held_out(self, output: OutputKind) -> Array:
        pairs = zip(self.learners, self.held_out_X, strict=True)
        return np.stack([self._predict(learner, held, output) for learner, held in pairs])

    def _predict(self, learner: Any, held: Any, output: OutputKind) -> Array:
        if _uses_shared_encoding(learner):
            answers = learner.predict_encoded(held, output)
        else:
            answers = _sklearn_output(learner, held, output)
        if (known := fitted_classes(learner)) is not None:
            return self.data.outputs_for_all_classes(answers, known, output)
        return answers.reshape(len(answers), *self.data.y.shape[1:])

    def fitted_candidate(self, index: int) -> Any:
        return self.learners[index]


def _uses_shared_encoding(candidate: Any) -> bool:
    return isinstance(candidate, SupervisedLearner) and bool(
        as_transformer_list(candidate.features)
    )
