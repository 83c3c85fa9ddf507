"""k nearest neighbours."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from fivefold.arrays import Array, Matrix, OutputKind
from fivefold.errors import InputError, check_count, unknown_name_error
from fivefold.features.base import (
    FLOAT_DTYPES,
    reraise_as_input_error,
    validate_fit_input,
    validate_predict_input,
    validate_sample_weight,
)
from fivefold.kernels.neighbours import QUERIES_PER_BATCH
from fivefold.kernels.threads import block_slices, parallel_map
from fivefold.learners.base import (
    SupervisedLearner,
    apply_features,
    as_transformer_list,
    fit_features,
    validate_encoded_features,
)
from fivefold.runtime.neighbours import KNNPredictor, Voters

_VOTE_WEIGHTINGS = ["uniform", "distance"]


class _KNNBase(SupervisedLearner):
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
        if not as_transformer_list(self.features):
            X = validate_fit_input(self, X)
        with reraise_as_input_error():
            y = self._validate_targets(y)
            check_consistent_length(X, y)
        weights = validate_sample_weight(sample_weight, len(y))
        self.features_, Z = fit_features(self.features, X, y, weights)
        if self.features_ and hasattr(self.features_[0], "n_features_in_"):
            self.n_features_in_ = self.features_[0].n_features_in_
        return self.fit_encoded(validate_encoded_features(Z), y, weights)

    def fit_encoded(self, Z: Matrix, y: Array, weights: Array | None) -> Self:
        if self.weights not in _VOTE_WEIGHTINGS:
            raise unknown_name_error("choice of weights", self.weights, _VOTE_WEIGHTINGS)
        self.X_ = Z if Z.dtype in FLOAT_DTYPES else Z.astype(float)
        self.y_ = self._encode_targets(y)
        self.weights_ = None if weights is None else np.asarray(weights, float)
        self._voters = self._build_voters()
        return self

    def _build_voters(self) -> Voters:
        labels = len(getattr(self, "classes_", ()))
        return Voters(self.X_, self.y_, self.weights_, labels, self.weights == "distance")

    _voters = cached_property(_build_voters)  # not saved, so rebuilt after loading

    def predictor(self) -> KNNPredictor:
        return KNNPredictor(self._voters, self.k)

    def kneighbors(self, X: Any, k: int | None = None) -> tuple[Array, Array]:
        """Returns the distances to the k nearest training rows, and their positions: each [rows,
        k].

        Each row counts once, whatever its weight. When rows are tied, the earlier row comes first.
        """
        Z, count = self._encode_features(X), self.k if k is None else k
        _check_enough_rows_for_k(count, len(self.y_))
        distances, indices = np.empty((Z.shape[0], count)), np.empty((Z.shape[0], count), np.intp)

        def fill(part: slice) -> None:
            for queries, starts, rows, squared in self._voters.search_index.search(Z[part], count):
                new = np.append(True, squared[1:] != squared[:-1])
                new[starts[:-1]] = True
                order = np.argsort(new.cumsum() * len(self.y_) + rows, kind="stable")
                nearest = order[starts[:-1, None] + np.arange(count)]
                distances[part][queries] = np.sqrt(squared[nearest])
                indices[part][queries] = rows[nearest]

        parallel_map(fill, block_slices(Z.shape[0], QUERIES_PER_BATCH))
        return distances, indices

    def predict_encoded(self, Z: Matrix, output: OutputKind = "predictions") -> Array:
        return self.predict_for_each_k(Z, [self.k], output)[0]

    def predict_for_each_k(
        self, Z: Matrix, ks: Sequence[int], output: OutputKind = "predictions"
    ) -> Array:
        """Returns the predictions for each of `ks`, from one neighbour search: [ks, rows, ...]."""
        return self._predict_by_vote(Z, ks, output)

    def _predict_by_vote(self, Z: Matrix, ks: Sequence[int], output: OutputKind | None) -> Array:
        voters = self._voters
        if voters.by_distance != (self.weights == "distance"):  # the setting changed after the fit
            voters = self._voters = self._build_voters()
        for k in ks:
            _check_enough_rows_for_k(k, voters.total)
        return voters.votes_for_each_k(Z, ks, lambda means: self._votes_to_output(means, output))

    def _encode_features(self, X: Any) -> Matrix:
        if not hasattr(self, "X_"):
            check_is_fitted(self)
        features = getattr(self, "features_", None)
        return (
            validate_encoded_features(apply_features(features, X))
            if features
            else validate_predict_input(self, X)
        )

    def _validate_targets(self, y: Any) -> Array:
        raise NotImplementedError

    def _encode_targets(self, y: Array) -> Array:
        raise NotImplementedError

    def _votes_to_output(self, means: Array, output: OutputKind | None) -> Array:
        """Converts mean votes, [..., outputs], to the requested `output`. None keeps a column for
        each class."""
        raise NotImplementedError

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class KNNClassifier(ClassifierMixin, _KNNBase):
    """A k-nearest-neighbours classifier. A class's probability is its share of the k votes.

    A row of weight w counts as w rows, and rows tied at the k-th distance share the remaining
    votes. With `weights="distance"` a vote counts 1 / distance. A tied vote goes to the first
    class.
    """

    def predict(self, X: Any) -> Array:
        indices = self.predict_encoded(self._encode_features(X), "predictions")
        return self.classes_[indices]

    def predict_proba(self, X: Any) -> Array:
        return self._predict_by_vote(self._encode_features(X), [self.k], None)[0]

    def _validate_targets(self, y: Any) -> Array:
        y = column_or_1d(y, warn=True)
        check_classification_targets(check_array(y, ensure_2d=False, dtype=None, input_name="y"))
        return y

    def _encode_targets(self, y: Array) -> Array:
        self.classes_, indices = np.unique(y, return_inverse=True)
        return indices

    def _votes_to_output(self, means: Array, output: OutputKind | None) -> Array:
        if output == "predictions":
            return means.argmax(axis=-1)
        return self._voters.squeeze_outputs(means) if output else means


class KNNRegressor(RegressorMixin, _KNNBase):
    """Predicts the mean target of the k nearest training rows. y may have several columns.

    A row of weight w counts as w rows, and rows tied at the k-th distance share the remaining
    votes. With `weights="distance"` a row counts 1 / distance.
    """

    def predict(self, X: Any) -> Array:
        return self.predict_encoded(self._encode_features(X))

    def _validate_targets(self, y: Any) -> Array:
        return check_array(y, ensure_2d=False, dtype=float, input_name="y")

    def _encode_targets(self, y: Array) -> Array:
        return np.asarray(y, float)

    def _votes_to_output(self, means: Array, output: OutputKind | None) -> Array:
        return self._voters.squeeze_outputs(means)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _check_enough_rows_for_k(k: int, total: float) -> None:
    check_count("k", k, 1)
    if k > total * (1 + 1e-13):
        raise InputError(
            f"k is {k}, but the training rows count for only {total:g}. "
            "Use a smaller k. (A row counts as often as its sample weight says.)"
        )
