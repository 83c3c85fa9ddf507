"""Checks the arguments of `select` and the curves, and turns them into a `Dataset` and a metric."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils import check_array
from sklearn.utils.multiclass import check_classification_targets

from fivefold.arrays import Array
from fivefold.errors import InputError, check_count
from fivefold.features.base import reraise_as_input_error, validate_sample_weight
from fivefold.folds import Fold, SplitDesign
from fivefold.learners.learner import Learner
from fivefold.metrics.lookup import resolve_metric
from fivefold.metrics.metric import Metric
from fivefold.selection.dataset import Cache, Dataset
from fivefold.targets import Targets

_MAX_CACHE_BYTES = 150 * 10**6  # for encoded folds, which trials with equal features reuse


def _are_classifiers(candidates: Sequence[Any]) -> bool:
    if len(candidates) == 0:
        raise InputError("There are no candidates. Give a list of learners.")
    for candidate in candidates:
        if isinstance(candidate, type) or not hasattr(candidate, "get_params"):
            raise InputError(f"{candidate!r} is not a learner. Give one such as Learner().")
    # `is_classifier` costs as much as a ridge fit, and a `Learner`'s loss decides its kind.
    distinct = {repr(one.loss) if type(one) is Learner else id(one): one for one in candidates}
    kinds = set(map(is_classifier, distinct.values()))
    if len(kinds) > 1:
        raise InputError("The candidates mix classifiers and regressors. Give one kind.")
    return kinds.pop()


def _as_indexable(X: Any) -> Any:
    """Return X in a form whose rows can be taken by position. Frames and texts stay as they are."""
    if sparse.issparse(X):
        return X.tocsr()
    if isinstance(X, list | tuple) and X and isinstance(X[0], str | dict):
        return list(X)
    with reraise_as_input_error():
        table = X if hasattr(X, "shape") else np.asarray(X)
    if len(table.shape) == 0:
        raise InputError(f"X must have a row for each example, not be {type(X).__name__}.")
    return np.asarray(X, object) if table is not X and table.dtype.kind == "U" else table


def _encoded_y_and_labels(y: Any, classifies: bool) -> tuple[Array, Array | None]:
    """Return y as numbers and None; or, for a classifier, as class indices and their labels."""
    if y is None:
        raise InputError("y is None. Give a target for each row.")
    with reraise_as_input_error():
        y = check_array(y, ensure_2d=False, dtype=None if classifies else float, input_name="y")
        if not classifies:
            return y, None
        y = y[:, 0] if y.shape[1:] == (1,) else y
        if y.ndim > 1:
            raise InputError("A classifier takes one column of labels, but y has several.")
        try:
            labels, indices = np.unique(y, return_inverse=True)
        except TypeError:
            raise InputError(
                "The labels in y mix types or have missing values. Give one type."
            ) from None
        check_classification_targets(labels if len(labels) <= 20 else y)
    if len(labels) < 2:
        raise InputError("y has only one class. A classifier needs at least two.")
    return indices, labels


def _shuffled_splits(
    count: int, strata: Array, groups: Array | None
) -> Iterable[tuple[Array, Array]]:
    """Return the same shuffled folds on every call, stratified and with each group kept whole."""
    check_count("folds", count, 2)
    rng, what = np.random.default_rng(0), "rows" if groups is None else "groups"
    units = np.arange(len(strata)) if groups is None else np.unique(groups, return_inverse=True)[1]
    if units.max() + 1 < count:
        raise InputError(f"{units.max() + 1} {what} cannot fill {count} folds. Use fewer folds.")
    if groups is None:
        order, part = rng.permutation(units), np.empty(len(units), np.intp)
        part[order[np.argsort(strata[order], kind="stable")]] = units % count
    else:
        part = (SplitDesign(strata, units).fractional_split_ranks(rng, count) * count).astype(int)
    return [(np.flatnonzero(part != k), np.flatnonzero(part == k)) for k in range(count)]


def _checked_row_positions(side: Any, rows: int) -> Array:
    side = np.asarray(side)
    side = np.flatnonzero(side) if side.dtype == bool and side.shape == (rows,) else side
    listed = side.ndim == 1 and len(side) > 0 and side.dtype.kind in "iu"
    if not listed or side.min() < 0 or side.max() >= rows:
        raise InputError(f"Each side of a fold must hold some row positions, from 0 to {rows - 1}.")
    return side


def _make_folds(folds: Any, X: Any, strata: Array, y: Any, groups: Any) -> tuple[Fold, ...]:
    if groups is not None and np.shape(groups) != (len(y),):
        raise InputError(f"groups must have one entry for each of the {len(y)} rows.")
    if isinstance(folds, Integral):
        splits = _shuffled_splits(int(folds), strata, groups)
    elif hasattr(folds, "get_n_splits"):
        with reraise_as_input_error():
            splits = list(folds.split(X, y, groups))
    else:
        splits = list(folds) if isinstance(folds, Iterable) else []
    if not splits or any(not hasattr(split, "__len__") or len(split) != 2 for split in splits):
        raise InputError(
            "folds must be a count, a splitter, or a list of (training, held-out) positions."
        )
    return tuple(
        Fold(_checked_row_positions(a, len(y)), _checked_row_positions(b, len(y)))
        for a, b in splits
    )


def checked_dataset_and_metric(
    candidates: Sequence[Any], X: Any, y: Any, folds: Any, metric: Any, groups: Any, weights: Any
) -> tuple[Dataset, Metric]:
    """Check the arguments and draw the folds. The default metric is accuracy or mse."""
    X, (y, labels) = _as_indexable(X), _encoded_y_and_labels(y, _are_classifiers(candidates))
    rows = len(X) if isinstance(X, list) else X.shape[0]
    if rows != len(y):
        raise InputError(f"X has {rows} rows and y has {len(y)}. Give one target for each row.")
    if labels is None:
        given, strata, classes, default = y, np.zeros(rows, np.intp), 0, "mse"
    else:
        given, strata, classes, default = labels[y], y, len(labels), "accuracy"
    metric = resolve_metric(default if metric is None else metric).for_classes(labels)
    metric.check_targets(y, "y")
    weights = validate_sample_weight(weights, rows)
    drawn = _make_folds(folds, X, strata, given, groups)
    if weights is not None and not all(weights[fold.train].any() for fold in drawn):
        raise InputError("All of a fold's training rows have weight zero. Leave such rows out.")
    data = Dataset(
        X, Targets(y, weights), classes, drawn, Cache(_MAX_CACHE_BYTES), class_labels=labels
    )
    return data, metric
