"""A fully connected layer, fused into one operation on the autodiff tape.

After its matrix product, the layer makes a single pass over the units, forwards and backwards.
"""

from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.autodiff.tracer import Traced, record_operation, untraced_value
from fivefold.kernels import neural_net


def dense_layer(
    inputs: Any, weights: Traced, bias: Traced, activation: str, dropout: float = 0.0, seed: int = 0
) -> Any:
    """Returns activation(inputs @ weights + bias), followed by dropout.

    `activation` is "relu", "smooth_relu" or "linear". `seed`, which must be below 2³², decides
    which units are dropped. `inputs` may be an untraced sparse matrix.
    """
    x, W, rectify = untraced_value(inputs), weights.value, activation == "relu"
    units = x @ W
    if smooth := activation == "smooth_relu":
        neural_net.bias_smooth_relu_dropout(
            units, bias.value, dropout, seed, slope := np.empty_like(units)
        )
    else:
        neural_net.bias_relu_dropout(units, bias.value, rectify, dropout, seed)

    def pullback(upstream: Array) -> tuple[Any, Array, Array]:
        bias_gradient = bias.take_gradient_buffer()
        upstream = np.ascontiguousarray(upstream, units.dtype)
        if smooth:
            delta = upstream * slope
            delta.sum(axis=0, out=bias_gradient)
        else:
            delta = np.empty_like(units)
            neural_net.bias_relu_dropout_backward(
                units, upstream, rectify, dropout, delta, bias_gradient
            )
        if isinstance(x, np.ndarray):
            weight_gradient = np.matmul(x.T, delta, out=weights.take_gradient_buffer())
        else:
            weight_gradient = x.T @ delta
        return None if x is inputs else np.dot(delta, W.T), weight_gradient, bias_gradient

    return record_operation(units, (inputs, weights, bias), pullback)
