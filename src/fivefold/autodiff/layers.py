"""A network's layer as one step on the tape: one product and one pass, each way."""

from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.autodiff.tracer import Traced, record, value_of
from fivefold.kernels import dense


def dense_layer(
    inputs: Any, weights: Traced, bias: Traced, rectify: bool, dropout: float = 0.0, seed: int = 0
) -> Any:
    """inputs @ weights + bias, [rows, units]; with `rectify`, then ReLU and dropout.

    `seed`, below 2³², decides which units are dropped. The inputs may be a constant sparse matrix.
    """
    x, W = value_of(inputs), weights.value
    units = x @ W
    dense.activate(units, bias.value, rectify, dropout, seed)

    def pullback(upstream: Array) -> tuple[Any, Array, Array]:
        delta, along_bias = np.empty_like(units), bias.claim_room()
        upstream = np.ascontiguousarray(upstream, units.dtype)
        dense.activate_backward(units, upstream, rectify, dropout, delta, along_bias)
        if isinstance(x, np.ndarray):
            along_weights = np.matmul(x.T, delta, out=weights.claim_room())
        else:
            along_weights = x.T @ delta
        return None if x is inputs else delta @ W.T, along_weights, along_bias

    return record(units, (inputs, weights, bias), pullback)
