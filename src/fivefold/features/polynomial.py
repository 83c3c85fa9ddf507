"""Powers and products of columns."""

import math
from collections import Counter
from itertools import combinations_with_replacement
from typing import Any, Self

import numpy as np
from scipy import sparse, special

from fivefold.arrays import Array, Matrix
from fivefold.errors import InputError, check_count
from fivefold.features.base import (
    Transformer,
    array_output_context,
    input_feature_names,
    validate_fit_input,
    validate_predict_input,
)
from fivefold.runtime.basis import PolynomialBasis

_MAX_OUTPUT_COLUMNS = 2_000_000
_MAX_OUTPUT_BYTES = 4 * 2**30


class Polynomial(Transformer):
    """Expands X to every product of up to `degree` columns: (a, b) becomes (a, b, a², ab, b²).

    There is no constant column, since the hypothesis has a bias. `terms_` holds, for each output,
    the tuple of input columns that it multiplies: [(0,), (1,), (0, 0), (0, 1), (1, 1)].
    An expansion of over 2 million columns, or 4 GiB, is refused before any memory is allocated.
    """

    def __init__(self, degree: int = 2) -> None:
        self.degree = degree

    def fit(self, X: Any, y: Any = None) -> Self:
        check_count("degree", self.degree, 1)
        X = validate_fit_input(self, X)
        self._check_size(X)
        self.terms_ = [
            term
            for degree in range(1, self.degree + 1)
            for term in combinations_with_replacement(range(X.shape[1]), degree)
        ]
        return self

    def transform(self, X: Any) -> Matrix:
        X = validate_predict_input(self, X)
        self._check_size(X)
        if sparse.issparse(X):
            from sklearn.preprocessing import PolynomialFeatures

            with array_output_context():
                return PolynomialFeatures(self.degree, include_bias=False).fit_transform(X)
        return self.runtime(X)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Returns the output names in scikit-learn's spelling: a, b, a^2, a b, b^2."""
        names = input_feature_names(self, input_features)
        products = (
            " ".join(names[j] + f"^{power}" * (power > 1) for j, power in Counter(term).items())
            for term in self.terms_
        )
        return np.fromiter(products, object)

    @property
    def runtime(self) -> PolynomialBasis:
        return PolynomialBasis(self.degree)

    def _check_size(self, X: Matrix) -> None:
        rows, columns = X.shape
        terms = math.comb(columns + self.degree, self.degree) - 1
        cells = rows * terms
        if sparse.issparse(X):  # only products of non-zeros are stored, each with its index
            cells = 2 * special.comb(np.diff(X.indptr) + self.degree, self.degree).sum()
        if terms > _MAX_OUTPUT_COLUMNS or cells * X.dtype.itemsize > _MAX_OUTPUT_BYTES:
            raise InputError(
                f"Degree {self.degree} on {columns:,} columns makes {terms:,} features for each of "
                f"{rows:,} rows, too many for memory. Use a lower degree, fewer columns, or RBF."
            )
