"""Input validation and scikit-learn tags, shared by the estimators that take numeric arrays."""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    OneToOneFeatureMixin,
    TransformerMixin,
)
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from fivefold.arrays import Array, Matrix
from fivefold.errors import InputError

FLOAT_DTYPES = (np.float64, np.float32)  # any other dtype is converted to float64


class Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """The base class of transformers that take dense or sparse numbers and preserve float32.

    Output columns are named after the subclass, which gives their count as `_n_features_out`.
    """

    n_features_in_: int

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def array_output_context() -> Any:
    """Returns a context in which transformers output arrays, even if `sklearn.set_config` asks for
    data frames."""
    return config_context(transform_output="default")


def input_feature_names(estimator: Any, given: Any) -> Array:
    """Returns the estimator's input column names: those `given`, or else those seen in `fit`, or
    else x0, x1, ..."""
    return OneToOneFeatureMixin.get_feature_names_out(estimator, given)


@contextmanager
def reraise_as_input_error() -> Iterator[None]:
    """Re-raises a scikit-learn `ValueError` as a one-line `InputError`, without the quoted data."""
    try:
        yield
    except ValueError as error:
        lines = str(error).strip().splitlines()
        raise InputError(" ".join(line for line in lines if "[" not in line[:7])) from None


def validate_fit_input(estimator: Any, X: Any) -> Matrix:
    """Returns X as finite floats, dense or CSR, and records X's columns on the estimator."""
    return _validate_input(estimator, X, reset=True)


def validate_predict_input(estimator: Any, X: Any) -> Matrix:
    """Returns X as finite floats, dense or CSR, after checking that X has the training columns."""
    state = vars(estimator)
    plain = type(X) is np.ndarray and X.dtype in FLOAT_DTYPES and "feature_names_in_" not in state
    if plain and X.shape[1:] == (state.get("n_features_in_"),):
        return _require_finite(X)  # scikit-learn's checks cost more than predicting one row
    check_is_fitted(estimator)
    return _validate_input(estimator, X, reset=False, ensure_min_samples=0)


def _validate_input(estimator: Any, X: Any, **options: Any) -> Matrix:
    with reraise_as_input_error():
        X = validate_data(
            estimator,
            X,
            accept_sparse="csr",
            dtype=FLOAT_DTYPES,
            ensure_all_finite=False,
            **options,
        )
    return _require_finite(X)


def _require_finite(X: Matrix) -> Matrix:
    if not np.isfinite(X.data if sparse.issparse(X) else X).all():
        raise InputError("X contains NaN or infinity. Fill in those cells, or leave out the rows.")
    return X


def validate_sample_weight(sample_weight: Any, rows: int) -> Array | None:
    """Returns one finite, non-negative float64 weight for each row. None stays None."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):  # as scikit-learn allows
        sample_weight = np.full(rows, sample_weight)
    with reraise_as_input_error():
        weights = check_array(
            np.atleast_1d(np.asarray(sample_weight)),
            ensure_2d=False,
            dtype=float,
            input_name="sample_weight",
        )
    if weights.shape != (rows,):
        raise InputError(
            f"sample_weight has shape {weights.shape}. Give one for each of {rows} rows."
        )
    if weights.min() < 0 or weights.max() == 0:
        raise InputError("No sample_weight may be negative, and at least one must be above zero.")
    return weights


def to_dense(X: Matrix) -> Array:
    return X.toarray() if sparse.issparse(X) else X
