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
from fivefold.errors import unknown
from fivefold.features.base import row_weights
from fivefold.learners.parts import seed_from
from fivefold.model.fit import fit
from fivefold.options import Options
from fivefold.tables import as_polars
from fivefold.tables.kinds import is_whole_and_distinct
from fivefold.tables.names import listed, named_as_identifier

_TARGET = "<target>"
_WEIGHT = "<weight>"
_GROUP = "<group>"
_OPTIONS = (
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


def _argument(name: str) -> tuple[str, Any, Any]:
    """The dataclass field for one of `fit`'s options. `seed` takes scikit-learn's name,
    `random_state`."""
    own = Options.__dataclass_fields__[name]
    spec = field(default=own.default, kw_only=name != "budget")
    return "random_state" if name == "seed" else name, own.type, spec


_Arguments: Any = make_dataclass("_Arguments", list(map(_argument, _OPTIONS)), eq=False, repr=False)


def _targets(y: Any, dtype: Any) -> tuple[Array, Array]:
    """The values of y that are not masked, and a boolean mask of the rows that have them."""
    values = column_or_1d(y, warn=True)
    known = ~y.mask.ravel() if np.ma.is_masked(y) else np.ones(len(values), bool)
    return check_array(values[known], dtype=dtype, ensure_2d=False, input_name="y"), known


def _counter(column: pl.Series) -> str | None:
    """The column's name if `fit` might mistake the column for row numbers and ignore it, or else
    None. An estimator's caller has chosen the columns, so such a column is kept."""
    counts = column.dtype.is_numeric() and is_whole_and_distinct(column)
    return column.name if counts and not named_as_identifier(column.name) else None


class _Auto(_Arguments, BaseEstimator):
    """The base of both estimators. It sets aside no test rows, as the caller does that."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.non_deterministic = self.trials is None
        return tags

    def _frame(self, X: Any, reset: bool) -> pl.DataFrame:
        X = X.collect() if isinstance(X, pl.LazyFrame) else X
        if hasattr(X, "columns"):
            validate_data(self, X, reset=reset, skip_check_array=True)
            frame = as_polars(X)
        else:
            cells = validate_data(self, X, reset=reset, dtype=None, ensure_all_finite=False)
            frame = as_polars(np.ma.array(cells, mask=X.mask) if np.ma.is_masked(X) else cells)
        if reset:
            self._columns = frame.columns
        return frame.rename(dict(zip(frame.columns, self._columns, strict=True)))

    def _search(
        self, X: Any, y: Array, known: Array, sample_weight: Any, groups: Any, **problem: Any
    ) -> Self:
        """Runs `fit` and stores the result as `model_`. `y` holds only the targets of the rows
        marked in `known`."""
        frame = self._frame(X, reset=True)
        check_consistent_length(frame, known, groups)
        if len(y) < 2:
            raise ValueError(f"Cannot fit on {len(y)} sample.")
        options, numbers = self.get_params(deep=False), [*filter(None, map(_counter, frame))]
        if options.pop("keep_far_targets", False):
            numbers.append(_TARGET)
        problem["kinds"] = dict.fromkeys(numbers, "number") or None
        problem |= {"time": False, "group": False}  # guess no split: the caller decides it
        columns = {}
        if sample_weight is not None:
            columns[_WEIGHT], problem["weight"] = (
                row_weights(sample_weight, len(known)),
                _WEIGHT,
            )
        if groups is not None:
            columns[_GROUP], problem["group"] = np.unique(groups, return_inverse=True)[1], _GROUP
        options["seed"] = seed_from(options.pop("random_state")) or 0
        frame = frame.with_columns(pl.Series(name, values) for name, values in columns.items())
        frame = frame if known.all() else frame.filter(known)
        frame = frame.with_columns(pl.Series(_TARGET, y))
        self.model_ = fit(frame, _TARGET, test_size=0, **options | problem)
        return self

    def _rows(self, X: Any) -> pl.DataFrame:
        check_is_fitted(self, "model_")
        return self._frame(X, reset=False)


@dataclass(eq=False, repr=False, kw_only=True)
class AutoClassifier(ClassifierMixin, _Auto):
    """A scikit-learn classifier that runs `fit`'s search on an array or a frame. The fitted `Model`
    is `model_`.

    `threshold` applies to the probability of the second of two `classes_`. The model is trained on
    each label's position in `classes_`, so your own metric receives positions, not labels.
    """

    costs: Mapping[Any, float] | None = None
    threshold: float | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        y, known = _targets(y, None)
        check_classification_targets(y)
        self.classes_, index = np.unique(y, return_inverse=True)
        two = {"task": "binary", "positive": 1}
        problem: dict[str, Any] = two if len(self.classes_) <= 2 else {"task": "multiclass"}
        if isinstance(self.costs, Mapping):  # the search knows classes by their positions
            places = {label: place for place, label in enumerate(self.classes_.tolist())}
            for label in self.costs.keys() - places.keys():
                raise unknown("class", label, list(map(str, places)))
            problem["costs"] = {places[label]: cost for label, cost in self.costs.items()}
        return self._search(X, index, known, sample_weight, groups, **problem)

    def predict(self, X: Any) -> Array:
        rows = self._rows(X)
        return self.classes_[self.model_.predict(rows)]

    def predict_proba(self, X: Any) -> Array:
        rows = self._rows(X)
        return self.model_.predict_proba(rows)


@dataclass(eq=False, repr=False, kw_only=True)
class AutoRegressor(RegressorMixin, _Auto):
    """A scikit-learn regressor that runs `fit`'s search on an array or a frame. The fitted `Model`
    is `model_`.

    Rows whose `y` looks like a typo or a missing-value code, such as 99999, are left out with a
    warning, unless `keep_far_targets` is true.
    """

    keep_far_targets: bool = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        y, known = _targets(y, float)
        self._search(X, y, known, sample_weight, groups, task="regression")
        if far := getattr(self.model_._only().roles.target, "far", ()):
            warnings.warn(
                f"Rows whose y is {listed(far)} were left out, as it looks like a typo or a code "
                "for a missing value. If it is real, give keep_far_targets=True.",
                stacklevel=2,
            )
        return self

    def predict(self, X: Any) -> Array:
        rows = self._rows(X)
        return self.model_.predict(rows)
