"""The input check that every plot of predictions starts with."""

from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import InputError


def per_row(y: Any, given: Any, sample_weight: Any = None) -> tuple[Array, Array, Array]:
    """Returns the true values, predictions and weights as arrays, and checks that their lengths
    match."""
    y, given = np.asarray(y), np.asarray(given)
    weights = np.ones(y.shape) if sample_weight is None else np.asarray(sample_weight, float)
    if y.ndim != 1 or not len(y) or not y.shape == given.shape == weights.shape:
        raise InputError(
            f"Give one value a row for the actual values, the predictions and any weights, "
            f"not shapes {y.shape}, {given.shape} and {weights.shape}."
        )
    return y, given, weights
