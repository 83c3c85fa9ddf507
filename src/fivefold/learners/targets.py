"""Prepares a `Learner`'s targets, class weights and validation rows for its objective."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from fivefold.arrays import Array
from fivefold.errors import InputError, unknown_name_error
from fivefold.features.base import reraise_as_input_error
from fivefold.objective import Objective
from fivefold.objective.setting_checks import check_positive, function_or_class_name


def validate_targets(y: Any, rows: int, loss: Any) -> Array:
    """Returns y, checked to hold one label per row for a classification loss, or else one number or
    vector per row."""
    if y is None:
        raise InputError("A Learner requires y to be passed, but the target y is None.")
    with reraise_as_input_error():
        y = check_array(np.atleast_1d(np.asarray(y)), ensure_2d=False, dtype=None, input_name="y")
        if getattr(loss, "classifies", False):
            y = column_or_1d(y, warn=True)
            check_classification_targets(y)
        elif any(isinstance(label, str) for label in y.flat[:1]):
            raise InputError(
                f"y holds labels, but the loss {function_or_class_name(loss)} is for numbers. "
                "To classify, use loss=CrossEntropy() or Hinge()."
            )
        else:
            y = check_array(y, ensure_2d=False, dtype=float, input_name="y")
    if len(y) != rows:
        raise InputError(f"X has {rows} rows and y has {len(y)}. Give one target for each row.")
    if hasattr(loss, "check_targets"):
        loss.check_targets(y)
    return y


def as_float_targets(y: Array) -> Array:
    """Returns y as float64: [rows] for one output, and [rows, outputs] for more."""
    return np.asarray(y[:, 0] if y.shape[1:] == (1,) else y, float)


def class_indices(labels: Array, classes: Array) -> Array:
    known = np.isin(labels, classes)
    if not known.all():
        raise unknown_name_error("class", labels[~known].tolist()[0], list(map(str, classes)))
    return np.searchsorted(classes, labels)


def class_weights(class_weight: Any, classes: Array, y: Array, weights: Array) -> Array:
    """Returns a weight factor for each class. y holds class indices, and "balanced" gives every
    class the same total weight."""
    if isinstance(class_weight, Mapping):
        for factor in class_weight.values():
            check_positive("Each class_weight", factor, allow_zero=True)
        if any(label not in class_weight for label in classes.tolist()):
            class_indices(np.array(list(class_weight)), classes)  # a key may be a misspelt class
        factors = np.array([class_weight.get(label, 1.0) for label in classes.tolist()], float)
        if not factors[y] @ weights > 0:
            raise InputError("class_weight gives every row a weight of zero.")
        return factors
    if not isinstance(class_weight, str) or class_weight != "balanced":
        raise InputError(f'class_weight must be "balanced" or a dict, not {class_weight!r}.')
    totals = np.bincount(y, weights, len(classes))
    return 1 / np.where(totals > 0, totals, np.inf)


def objective_with_validation_set(
    objective: Objective, X: Any, y: Array, weights: Array
) -> Objective:
    """Returns the objective with these rows as its validation set, for early stopping."""
    held_out = replace(objective, penalty=None, X=X, y=y, weights=weights / weights.sum())
    return replace(objective, validation=held_out)


def split_off_validation_set(objective: Objective, share: float) -> Objective:
    """Returns the objective with a random share of its rows moved to its validation set."""
    X, y, weights = objective.X, objective.y, objective.weights
    order = np.random.default_rng(objective.seed).permutation(np.flatnonzero(weights))
    held_out, kept = np.split(order, [max(1, round(share * len(order)))])
    if len(kept) == 0:
        raise InputError(f"{len(order)} rows are too few to hold some out. Use patience=None.")
    training = replace(objective, X=X[kept], y=y[kept], weights=weights[kept] / weights[kept].sum())
    return objective_with_validation_set(training, X[held_out], y[held_out], weights[held_out])
