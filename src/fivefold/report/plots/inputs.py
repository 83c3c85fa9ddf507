"""The input check that every plot of predictions starts with."""

from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import InputError


def check_row_arrays(
    y: Any, predictions: Any, sample_weight: Any = None
) -> tuple[Array, Array, Array]:
    """Returns the true values, predictions and weights as arrays, and checks that their lengths
    match."""
    y, predictions = np.asarray(y), np.asarray(predictions)
    weights = np.ones(y.shape) if sample_weight is None else np.asarray(sample_weight, float)
    if y.ndim != 1 or not len(y) or not y.shape == predictions.shape == weights.shape:
        raise InputError(
            f"Give one value a row for the actual values, the predictions and any weights, "
            f"not shapes {y.shape}, {predictions.shape} and {weights.shape}."
        )
    return y, predictions, weights
