"""Features of one's own."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import Tags

from fivefold.arrays import Matrix
from fivefold.errors import InputError
from fivefold.features.base import FLOATS, Transformer, new_rows, training_rows


class Function(Transformer):
    """`function(X)`, which gives a number or a row of numbers for each row of X.

    The function gets all rows at once, as they were given: an array, a frame, a list of strings.
    Nothing is learned. Without a function, numbers pass through unchanged.
    """

    def __init__(self, function: Callable[[Any], Any] | None = None) -> None:
        self.function = function

    def fit(self, X: Any, y: Any = None) -> Self:
        if self.function is None:
            training_rows(self, X)
        elif not callable(self.function):
            raise InputError(f"function must be something to call, not {self.function!r}.")
        return self

    def transform(self, X: Any) -> Matrix:
        if self.function is None:
            return new_rows(self, X)
        Z, rows = _as_matrix(self.function(X)), X.shape[0] if sparse.issparse(X) else len(X)
        if Z.ndim != 2 or Z.shape[0] != rows:
            raise InputError(
                f"The feature function made shape {Z.shape} of {rows} rows. "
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
        Z = Z if Z.dtype in FLOATS else Z.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"The feature function must return rows of numbers: {error}") from None
    return Z[:, None] if Z.ndim == 1 else Z
