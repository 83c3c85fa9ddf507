"""The base class of supervised learners, and the functions that run their feature transformers."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils import check_array
from sklearn.utils.validation import has_fit_parameter, validate_data

from fivefold.arrays import Array, Matrix, OutputKind
from fivefold.features.base import (
    FLOAT_DTYPES,
    Transformer,
    array_output_context,
    reraise_as_input_error,
)


def as_transformer_list(features: Any) -> list[Any]:
    """Returns a learner's `features` (None, one transformer or several) as a list."""
    if features is None:
        return []
    return list(features) if isinstance(features, list | tuple) else [features]


def fit_features(
    features: Any, X: Any, y: Array, sample_weight: Array | None, **fold_arguments: Any
) -> tuple[list[Any], Matrix]:
    """Fits clones of the transformers in order, and returns the clones and the transformed X.

    A transformer gets `sample_weight`, and each of the `fold_arguments` that a search supplies,
    only if its `fit` has a parameter of that name.
    """
    fitted = [clone(step) for step in as_transformer_list(features)]
    offered = {"sample_weight": sample_weight} | fold_arguments
    for step in fitted:
        accepted = {
            k: v for k, v in offered.items() if v is not None and has_fit_parameter(step, k)
        }
        with _array_output_context(step):
            if hasattr(step, "fit_transform"):
                X = step.fit_transform(X, y, **accepted)
            else:
                X = step.fit(X, y, **accepted).transform(X)
    return fitted, X


def apply_features(fitted: Sequence[Any], X: Any) -> Matrix:
    for step in fitted:
        with _array_output_context(step):
            X = step.transform(X)
    return X


def all_ignore_target(steps: Sequence[Any], X: Any) -> bool:
    """Whether every transformer declares that it would learn nothing from y on these rows."""
    return all(hasattr(step, "ignores_target") and step.ignores_target(X) for step in steps)


def _array_output_context(step: Any) -> Any:
    """Returns a context in which fivefold's transformers output arrays, which may be sparse.

    Other libraries' transformers follow the user's scikit-learn configuration.
    """
    return array_output_context() if isinstance(step, Transformer) else nullcontext()


def validate_encoded_features(Z: Any) -> Matrix:
    """Returns the transformers' output as finite floats, dense or CSR, or raises `InputError`."""
    if type(Z) is np.ndarray and Z.ndim == 2 and Z.dtype in FLOAT_DTYPES and np.isfinite(Z).all():
        return Z
    with reraise_as_input_error():
        return check_array(Z, accept_sparse="csr", dtype=FLOAT_DTYPES, ensure_min_samples=0)


def fitted_classes(learner: Any) -> Array | None:
    """Returns the classes that a fitted classifier was trained on, or None for a regressor."""
    return getattr(learner, "classes_", None)


class SupervisedLearner(BaseEstimator):
    """A learner whose feature encoding is separate from its training, so that a search can encode a
    fold once for many learners.

    `fit` checks the input, sets `features_` by `fit_features`, and then calls `fit_encoded`. The
    `_encoded` methods do not validate their input.
    """

    features: Any
    features_: list[Any]
    classes_: Array  # classifiers only

    def record_input_columns(self, X: Any) -> None:
        """Sets `n_features_in_` and `feature_names_in_` from X, if X has columns."""
        self.__dict__.pop("n_features_in_", None)
        validate_data(self, X, skip_check_array=True)

    def fit_encoded(self, Z: Matrix, y: Array, weights: Array | None) -> Self:
        """Trains on the encoded features Z. A classifier sets `classes_` to the values in y."""
        raise NotImplementedError

    def predict_encoded(self, Z: Matrix, output: OutputKind) -> Array:
        """Predicts from the encoded features Z. Class indices are positions in `classes_`."""
        raise NotImplementedError

    def predictor(self) -> Callable[[Matrix], Array]:
        """Returns the fitted model as a `runtime` object, which maps encoded features to a
        classifier's scores or votes, or to a regressor's predictions."""
        raise NotImplementedError
