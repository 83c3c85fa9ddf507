"""k nearest neighbours."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from fivefold.arrays import Array, Matrix, Output
from fivefold.errors import InputError, check_count, unknown
from fivefold.features.base import FLOATS, as_input_error, new_rows, row_weights, training_rows
from fivefold.kernels.neighbours import QUERIES_AT_ONCE
from fivefold.kernels.threads import blocks, parallel_map
from fivefold.learners.base import (
    Supervised,
    apply_features,
    as_steps,
    checked_numbers,
    fit_features,
)
from fivefold.runtime.neighbours import Neighbours, Voters

_WEIGHTS = ["uniform", "distance"]


class _Neighbours(Supervised):
    """Predicts the mean vote of the k training rows that are nearest in Euclidean distance.

    A row of weight w counts as w rows. Rows tied at the k-th distance share the remaining votes, so
    the order of the rows never matters. With `weights="distance"` a vote counts 1 / distance.
    """

    def __init__(self, k: int = 5, weights: str = "uniform", features: Any = None) -> None:
        self.k = k
        self.weights = weights
        self.features = features

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        check_count("k", self.k, 1)
        if y is None:
            raise InputError("k-NN requires y to be passed, but the target y is None.")
        if not as_steps(self.features):
            X = training_rows(self, X)
        with as_input_error():
            y = self._checked_targets(y)
            check_consistent_length(X, y)
        weights = row_weights(sample_weight, len(y))
        self.features_, Z = fit_features(self.features, X, y, weights)
        if self.features_ and hasattr(self.features_[0], "n_features_in_"):
            self.n_features_in_ = self.features_[0].n_features_in_
        return self.fit_encoded(checked_numbers(Z), y, weights)

    def fit_encoded(self, Z: Matrix, y: Array, weights: Array | None) -> Self:
        if self.weights not in _WEIGHTS:
            raise unknown("choice of weights", self.weights, _WEIGHTS)
        self.X_ = Z if Z.dtype in FLOATS else Z.astype(float)
        self.y_ = self._learn_targets(y)
        self.weights_ = None if weights is None else np.asarray(weights, float)
        self._voters = self._gather_voters()
        return self

    def _gather_voters(self) -> Voters:
        labels = len(getattr(self, "classes_", ()))
        return Voters(self.X_, self.y_, self.weights_, labels, self.weights == "distance")

    _voters = cached_property(_gather_voters)  # not saved, so rebuilt after loading

    def predictor(self) -> Neighbours:
        return Neighbours(self._voters, self.k)

    def kneighbors(self, X: Any, k: int | None = None) -> tuple[Array, Array]:
        """Returns the distances to the k nearest training rows, and their positions: each [rows,
        k].

        Each row counts once, whatever its weight. When rows are tied, the earlier row comes first.
        """
        Z, count = self._encoded(X), self.k if k is None else k
        _check_enough(count, len(self.y_))
        distances, indices = np.empty((Z.shape[0], count)), np.empty((Z.shape[0], count), np.intp)

        def fill(part: slice) -> None:
            for queries, starts, rows, squared in self._voters.index.search(Z[part], count):
                new = np.append(True, squared[1:] != squared[:-1])
                new[starts[:-1]] = True
                order = np.argsort(new.cumsum() * len(self.y_) + rows, kind="stable")
                nearest = order[starts[:-1, None] + np.arange(count)]
                distances[part][queries] = np.sqrt(squared[nearest])
                indices[part][queries] = rows[nearest]

        parallel_map(fill, blocks(Z.shape[0], QUERIES_AT_ONCE))
        return distances, indices

    def predict_encoded(self, Z: Matrix, output: Output = "predictions") -> Array:
        return self.predict_for(Z, [self.k], output)[0]

    def predict_for(self, Z: Matrix, ks: Sequence[int], output: Output = "predictions") -> Array:
        """Returns the predictions for each of `ks`, from one neighbour search: [ks, rows, ...]."""
        return self._votes(Z, ks, output)

    def _votes(self, Z: Matrix, ks: Sequence[int], output: Output | None) -> Array:
        voters = self._voters
        if voters.by_distance != (self.weights == "distance"):  # the setting changed after the fit
            voters = self._voters = self._gather_voters()
        for k in ks:
            _check_enough(k, voters.total)
        return voters.votes(Z, ks, lambda means: self._answers(means, output))

    def _encoded(self, X: Any) -> Matrix:
        if not hasattr(self, "X_"):
            check_is_fitted(self)
        features = getattr(self, "features_", None)
        return checked_numbers(apply_features(features, X)) if features else new_rows(self, X)

    def _checked_targets(self, y: Any) -> Array:
        raise NotImplementedError

    def _learn_targets(self, y: Array) -> Array:
        raise NotImplementedError

    def _answers(self, means: Array, output: Output | None) -> Array:
        """Converts mean votes, [..., outputs], to the requested `output`. None keeps a column for
        each class."""
        raise NotImplementedError

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class KNNClassifier(ClassifierMixin, _Neighbours):
    """A k-nearest-neighbours classifier. A class's probability is its share of the k votes.

    A row of weight w counts as w rows, and rows tied at the k-th distance share the remaining
    votes. With `weights="distance"` a vote counts 1 / distance. A tied vote goes to the first
    class.
    """

    def predict(self, X: Any) -> Array:
        indices = self.predict_encoded(self._encoded(X), "predictions")
        return self.classes_[indices]

    def predict_proba(self, X: Any) -> Array:
        return self._votes(self._encoded(X), [self.k], None)[0]

    def _checked_targets(self, y: Any) -> Array:
        y = column_or_1d(y, warn=True)
        check_classification_targets(check_array(y, ensure_2d=False, dtype=None, input_name="y"))
        return y

    def _learn_targets(self, y: Array) -> Array:
        self.classes_, indices = np.unique(y, return_inverse=True)
        return indices

    def _answers(self, means: Array, output: Output | None) -> Array:
        if output == "predictions":
            return means.argmax(axis=-1)
        return self._voters.compact(means) if output else means


class KNNRegressor(RegressorMixin, _Neighbours):
    """Predicts the mean target of the k nearest training rows. y may have several columns.

    A row of weight w counts as w rows, and rows tied at the k-th distance share the remaining
    votes. With `weights="distance"` a row counts 1 / distance.
    """

    def predict(self, X: Any) -> Array:
        return self.predict_encoded(self._encoded(X))

    def _checked_targets(self, y: Any) -> Array:
        return check_array(y, ensure_2d=False, dtype=float, input_name="y")

    def _learn_targets(self, y: Array) -> Array:
        return np.asarray(y, float)

    def _answers(self, means: Array, output: Output | None) -> Array:
        return self._voters.compact(means)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _check_enough(k: int, total: float) -> None:
    check_count("k", k, 1)
    if k > total * (1 + 1e-13):
        raise InputError(
            f"k is {k}, but the training rows count for only {total:g}. "
            "Use a smaller k. (A row counts as often as its sample weight says.)"
        )
