"""Features computed by a user-defined function."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import Tags

from fivefold.arrays import Array, Matrix
from fivefold.errors import InputError
from fivefold.features.base import (
    FLOAT_DTYPES,
    Transformer,
    array_output_context,
    input_feature_names,
    validate_fit_input,
    validate_predict_input,
)


class Function(Transformer):
    """Transforms X by `function(X)`, which returns a number or a row of numbers for each row of X.

    The function gets all rows at once, in the form that they were given: an array, a data frame or
    a list of strings. Nothing is learned. Without a function, numbers pass through unchanged.
    """

    def __init__(self, function: Callable[[Any], Any] | None = None) -> None:
        self.function = function

    def fit(self, X: Any, y: Any = None) -> Self:
        with array_output_context():
            self.fit_transform(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Matrix:
        if self.function is None:
            return validate_fit_input(self, X)
        if not callable(self.function):
            raise InputError(f"function must be callable, not {self.function!r}.")
        Z = self._call_and_check_shape(self.function, X)
        self._n_features_out = Z.shape[1]
        return Z

    def transform(self, X: Any) -> Matrix:
        return (
            validate_predict_input(self, X)
            if self.function is None
            else self._call_and_check_shape(self.function, X)
        )

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        if self.function is None:
            return input_feature_names(self, input_features)
        return super().get_feature_names_out(input_features)

    @staticmethod
    def _call_and_check_shape(function: Callable[[Any], Any], X: Any) -> Matrix:
        Z, rows = _as_matrix(function(X)), X.shape[0] if sparse.issparse(X) else len(X)
        if Z.ndim != 2 or Z.shape[0] != rows:
            raise InputError(
                f"The feature function returned shape {Z.shape} for {rows} rows. "
                "It gets all rows at once, and must return a row of numbers for each."
            )
        return Z

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = self.function is None
        return tags


def _as_matrix(result: Any) -> Matrix:
    try:
        Z = result.tocsr() if sparse.issparse(result) else np.asarray(result)
        Z = Z if Z.dtype in FLOAT_DTYPES else Z.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"The feature function must return rows of numbers: {error}") from None
    return Z[:, None] if Z.ndim == 1 else Z
