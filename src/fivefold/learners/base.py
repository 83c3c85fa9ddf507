"""What every supervised learner shares: features first, then a fit on what they give."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils import check_array
from sklearn.utils.validation import has_fit_parameter, validate_data

from fivefold.arrays import Array, Matrix, Output
from fivefold.features.base import FLOATS, Transformer, as_arrays, as_input_error


def as_steps(features: Any) -> list[Any]:
    """A learner's `features` (nothing, one transformer or several) as a list."""
    if features is None:
        return []
    return list(features) if isinstance(features, list | tuple) else [features]


def fit_features(
    features: Any, X: Any, y: Array, sample_weight: Array | None, **of_fold: Any
) -> tuple[list[Any], Matrix]:
    """Fit copies of the transformers in order; return them and what they make of X.

    Weights, and what a search knows `of_fold`, go to the transformers whose `fit` asks for them.
    """
    fitted = [clone(step) for step in as_steps(features)]
    offered = {"sample_weight": sample_weight} | of_fold
    for step in fitted:
        asked = {k: v for k, v in offered.items() if v is not None and has_fit_parameter(step, k)}
        with _output_of(step):
            if hasattr(step, "fit_transform"):
                X = step.fit_transform(X, y, **asked)
            else:
                X = step.fit(X, y, **asked).transform(X)
    return fitted, X


def apply_features(fitted: Sequence[Any], X: Any) -> Matrix:
    for step in fitted:
        with _output_of(step):
            X = step.transform(X)
    return X


def ignore_target(steps: Sequence[Any], X: Any) -> bool:
    """Whether each step says that it learns nothing from y on these rows."""
    return all(hasattr(step, "ignores_target") and step.ignores_target(X) for step in steps)


def _output_of(step: Any) -> Any:
    """Our own steps hand on arrays, which may be sparse. Others do as the user has configured."""
    return as_arrays() if isinstance(step, Transformer) else nullcontext()


def checked_numbers(Z: Any) -> Matrix:
    """What the features made, as finite floats, dense or CSR."""
    if type(Z) is np.ndarray and Z.ndim == 2 and Z.dtype in FLOATS and np.isfinite(Z).all():
        return Z
    with as_input_error():
        return check_array(Z, accept_sparse="csr", dtype=FLOATS, ensure_min_samples=0)


def known_to(learner: Any) -> Array | None:
    """The classes that a fitted classifier met; None for a regressor."""
    return getattr(learner, "classes_", None)


class Supervised(BaseEstimator):
    """A learner in two halves, so that a search can encode a fold once for many of them.

    `fit` is: check the input, set `features_` by `fit_features`, then `fit_encoded`.
    The `_encoded` methods trust their input and check nothing.
    """

    features: Any
    features_: list[Any]
    classes_: Array  # classifiers only

    def note_input(self, X: Any) -> None:
        """Note the count and the names of X's columns, if it has any."""
        self.__dict__.pop("n_features_in_", None)
        validate_data(self, X, skip_check_array=True)

    def fit_encoded(self, Z: Matrix, y: Array, weights: Array | None) -> Self:
        """Learn from the features' output. A classifier sets `classes_` to the values in y."""
        raise NotImplementedError

    def predict_encoded(self, Z: Matrix, output: Output) -> Array:
        """Answer for the features' output. Class indices are positions in `classes_`."""
        raise NotImplementedError

    def predictor(self) -> Callable[[Matrix], Array]:
        """What it learned, as the runtime holds it: a classifier's scores or votes, or numbers."""
        raise NotImplementedError
