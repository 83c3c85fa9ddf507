"""scikit-learn estimators that wrap the model search of `fit`."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, make_dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from fivefold.arrays import Array
from fivefold.errors import unknown_name_error
from fivefold.features.base import validate_sample_weight
from fivefold.learners.parts import seed_from_random_state
from fivefold.model.fit import fit
from fivefold.options import Options
from fivefold.tables import as_polars
from fivefold.tables.column_names import is_named_like_id, quoted_list
from fivefold.tables.kind_detection import are_distinct_integers

_TARGET_COLUMN = "<target>"
_WEIGHT_COLUMN = "<weight>"
_GROUP_COLUMN = "<group>"
_ESTIMATOR_OPTIONS = (
    "budget",
    "trials",
    "metric",
    "loss",
    "monotonic",
    "families",
    "blend",
    "max_latency",
    "folds",
    "threads",
    "seed",
)


def _dataclass_field_for_option(name: str) -> tuple[str, Any, Any]:
    """The dataclass field for one of `fit`'s options. `seed` takes scikit-learn's name,
    `random_state`."""
    option = Options.__dataclass_fields__[name]
    spec = field(default=option.default, kw_only=name != "budget")
    return "random_state" if name == "seed" else name, option.type, spec


_EstimatorParameters: Any = make_dataclass(
    "_EstimatorParameters",
    list(map(_dataclass_field_for_option, _ESTIMATOR_OPTIONS)),
    eq=False,
    repr=False,
)


def _known_targets_and_mask(y: Any, dtype: Any) -> tuple[Array, Array]:
    """The values of y that are not masked, and a boolean mask of the rows that have them."""
    values = column_or_1d(y, warn=True)
    known = ~y.mask.ravel() if np.ma.is_masked(y) else np.ones(len(values), bool)
    return check_array(values[known], dtype=dtype, ensure_2d=False, input_name="y"), known


def _name_if_like_row_numbers(column: pl.Series) -> str | None:
    """The column's name if `fit` might mistake the column for row numbers and ignore it, or else
    None. An estimator's caller has chosen the columns, so such a column is kept."""
    counts = column.dtype.is_numeric() and are_distinct_integers(column)
    return column.name if counts and not is_named_like_id(column.name) else None


class _AutoEstimator(_EstimatorParameters, BaseEstimator):
    """The base of both estimators. It sets aside no test rows, as the caller does that."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.non_deterministic = self.trials is None
        return tags

    def _validated_frame(self, X: Any, reset: bool) -> pl.DataFrame:
        X = X.collect() if isinstance(X, pl.LazyFrame) else X
        if hasattr(X, "columns"):
            validate_data(self, X, reset=reset, skip_check_array=True)
            frame = as_polars(X)
        else:
            cells = validate_data(self, X, reset=reset, dtype=None, ensure_all_finite=False)
            frame = as_polars(np.ma.array(cells, mask=X.mask) if np.ma.is_masked(X) else cells)
        if reset:
            self._column_names = frame.columns
        return frame.rename(dict(zip(frame.columns, self._column_names, strict=True)))

    def _run_search(
        self, X: Any, y: Array, known: Array, sample_weight: Any, groups: Any, **problem: Any
    ) -> Self:
        """Runs `fit` and stores the result as `model_`. `y` holds only the targets of the rows
        marked in `known`."""
        frame = self._validated_frame(X, reset=True)
        check_consistent_length(frame, known, groups)
        if len(y) < 2:
            raise ValueError(f"Cannot fit on {len(y)} sample.")
        options = self.get_params(deep=False)
        numbers = [*filter(None, map(_name_if_like_row_numbers, frame))]
        if options.pop("keep_far_targets", False):
            numbers.append(_TARGET_COLUMN)
        problem["kinds"] = dict.fromkeys(numbers, "number") or None
        problem |= {"time": False, "group": False}  # guess no split: the caller decides it
        columns = {}
        if sample_weight is not None:
            columns[_WEIGHT_COLUMN] = validate_sample_weight(sample_weight, len(known))
            problem["weight"] = _WEIGHT_COLUMN
        if groups is not None:
            columns[_GROUP_COLUMN] = np.unique(groups, return_inverse=True)[1]
            problem["group"] = _GROUP_COLUMN
        options["seed"] = seed_from_random_state(options.pop("random_state")) or 0
        frame = frame.with_columns(pl.Series(name, values) for name, values in columns.items())
        frame = frame if known.all() else frame.filter(known)
        frame = frame.with_columns(pl.Series(_TARGET_COLUMN, y))
        self.model_ = fit(frame, _TARGET_COLUMN, test_size=0, **options | problem)
        return self

    def _frame_to_predict(self, X: Any) -> pl.DataFrame:
        check_is_fitted(self, "model_")
        return self._validated_frame(X, reset=False)


@dataclass(eq=False, repr=False, kw_only=True)
class AutoClassifier(ClassifierMixin, _AutoEstimator):
    """A scikit-learn classifier that runs `fit`'s search on an array or a frame. The fitted `Model`
    is `model_`.

    `threshold` applies to the probability of the second of two `classes_`. The model is trained on
    each label's position in `classes_`, so your own metric receives positions, not labels.
    """

    costs: Mapping[Any, float] | None = None
    threshold: float | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        y, known = _known_targets_and_mask(y, None)
        check_classification_targets(y)
        self.classes_, index = np.unique(y, return_inverse=True)
        two = {"task": "binary", "positive": 1}
        problem: dict[str, Any] = two if len(self.classes_) <= 2 else {"task": "multiclass"}
        if isinstance(self.costs, Mapping):  # the search knows classes by their positions
            places = {label: place for place, label in enumerate(self.classes_.tolist())}
            for label in self.costs.keys() - places.keys():
                raise unknown_name_error("class", label, list(map(str, places)))
            problem["costs"] = {places[label]: cost for label, cost in self.costs.items()}
        return self._run_search(X, index, known, sample_weight, groups, **problem)

    def predict(self, X: Any) -> Array:
        rows = self._frame_to_predict(X)
        return self.classes_[self.model_.predict(rows)]

    def predict_proba(self, X: Any) -> Array:
        rows = self._frame_to_predict(X)
        return self.model_.predict_proba(rows)


@dataclass(eq=False, repr=False, kw_only=True)
class AutoRegressor(RegressorMixin, _AutoEstimator):
    """A scikit-learn regressor that runs `fit`'s search on an array or a frame. The fitted `Model`
    is `model_`.

    Rows whose `y` looks like a typo or a missing-value code, such as 99999, are left out with a
    warning, unless `keep_far_targets` is true.
    """

    keep_far_targets: bool = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        y, known = _known_targets_and_mask(y, float)
        self._run_search(X, y, known, sample_weight, groups, task="regression")
        if far := getattr(self.model_._single_target().roles.sole_target_spec, "far", ()):
            warnings.warn(
                f"Rows whose y is {quoted_list(far)} were left out, as it looks like a typo or a "
                "code for a missing value. If it is real, give keep_far_targets=True.",
                stacklevel=2,
            )
        return self

    def predict(self, X: Any) -> Array:
        rows = self._frame_to_predict(X)
        return self.model_.predict(rows)
