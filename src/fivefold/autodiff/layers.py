"""A fully connected layer, fused into one operation on the autodiff tape.

After its matrix product, the layer makes a single pass over the units, forwards and backwards.
"""

from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.autodiff.tracer import Traced, record, value_of
from fivefold.kernels import dense


def dense_layer(
    inputs: Any, weights: Traced, bias: Traced, activation: str, dropout: float = 0.0, seed: int = 0
) -> Any:
    """Returns activation(inputs @ weights + bias), followed by dropout.

    `activation` is "relu", "smooth_relu" or "linear". `seed`, which must be below 2³², decides
    which units are dropped. `inputs` may be an untraced sparse matrix.
    """
    x, W, rectify = value_of(inputs), weights.value, activation == "relu"
    units = x @ W
    if smooth := activation == "smooth_relu":
        dense.activate_smoothly(units, bias.value, dropout, seed, slope := np.empty_like(units))
    else:
        dense.activate(units, bias.value, rectify, dropout, seed)

    def pullback(upstream: Array) -> tuple[Any, Array, Array]:
        along_bias, upstream = bias.claim_room(), np.ascontiguousarray(upstream, units.dtype)
        if smooth:
            delta = upstream * slope
            delta.sum(axis=0, out=along_bias)
        else:
            delta = np.empty_like(units)
            dense.activate_backward(units, upstream, rectify, dropout, delta, along_bias)
        if isinstance(x, np.ndarray):
            along_weights = np.matmul(x.T, delta, out=weights.claim_room())
        else:
            along_weights = x.T @ delta
        return None if x is inputs else np.dot(delta, W.T), along_weights, along_bias

    return record(units, (inputs, weights, bias), pullback)
