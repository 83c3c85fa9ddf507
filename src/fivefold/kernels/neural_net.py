"""Fused kernels for training a neural network: activations, dropout, cross-entropy and Adam.

Each kernel makes one pass over its arrays. Constants are cast to the arrays' dtype, because one
float64 would halve the width of every vector instruction. Tiny numbers are set to zero, because
arithmetic on subnormal numbers is very slow.
"""

import math

import numpy as np

from fivefold.arrays import Array
from fivefold.kernels.jit import jit_kernel


@jit_kernel
def _is_dropped_out(position: int, drop_threshold: int) -> bool:
    """Whether dropout drops a unit, decided by a hash of its position plus the seed.

    Unlike a random number generator, a hash can be vectorised.
    """
    word = np.uint32
    bits = word(word(position) * word(0x9E3779B1))
    bits = word(word(bits ^ (bits >> word(16))) * word(0x85EBCA6B))
    return bool(word(word(bits ^ (bits >> word(13))) * word(0xC2B2AE35)) < drop_threshold)


@jit_kernel
def bias_relu_dropout(units: Array, bias: Array, rectify: bool, dropout: float, seed: int) -> None:
    """Adds the bias to `units` in place, applies ReLU if `rectify`, and then inverted dropout."""
    real, word = units.dtype.type, np.uint32
    zero, scale, drop_threshold = real(0), real(1 / (1 - dropout)), word(dropout * 4294967295.0)
    floor = zero if rectify else real(-math.inf)
    rows, width = units.shape
    for i in range(rows):
        for j in range(width):
            unit = units[i, j] + bias[j]
            units[i, j] = floor if unit < floor else unit
        if drop_threshold > 0:
            first = seed + i * width
            for j in range(width):
                units[i, j] *= zero if _is_dropped_out(first + j, drop_threshold) else scale


@jit_kernel
def bias_smooth_relu_dropout(
    units: Array, bias: Array, dropout: float, seed: int, slope: Array
) -> None:
    """Adds the bias in place, applies the smooth ReLU and dropout, and writes each unit's `slope`.

    The smooth ReLU is z (1 + z / √(1 + z²)) / 2.
    """
    real = units.dtype.type
    zero, half, one = real(0), real(0.5), real(1)
    scale, drop_threshold = real(1 / (1 - dropout)), np.uint32(dropout * 4294967295.0)
    rows, width = units.shape
    for i in range(rows):
        first = seed + i * width
        for j in range(width):
            z = units[i, j] + bias[j]
            root = one / math.sqrt(one + z * z)
            kept = zero if _is_dropped_out(first + j, drop_threshold) else scale
            gate = half + half * z * root
            units[i, j] = kept * z * gate
            slope[i, j] = kept * (gate + half * z * root * root * root)


@jit_kernel
def bias_relu_dropout_backward(
    units: Array, upstream: Array, rectify: bool, dropout: float, delta: Array, bias_gradient: Array
) -> None:
    """Runs the backward pass of `bias_relu_dropout`, given its output `units`.

    The gradient for the pre-activations is written to `delta`, and the bias's to `bias_gradient`.
    """
    real = units.dtype.type
    zero, scale = real(0), real(1 / (1 - dropout))
    floor = zero if rectify else real(-math.inf)
    rows, width = units.shape
    for j in range(width):
        bias_gradient[j] = zero
    for i in range(rows):
        for j in range(width):
            passed = upstream[i, j] * scale
            passed = passed if units[i, j] > floor else zero
            delta[i, j] = passed
            bias_gradient[j] += passed


@jit_kernel
def cross_entropy_and_slope(scores: Array, y: Array, losses: Array, slope: Array) -> bool:
    """Writes −log softmax(s)[y] to `losses` and softmax(s) − one_hot(y) to `slope`.

    Returns False if y does not hold one valid class index for each row.
    """
    real = scores.dtype.type
    rows, classes = scores.shape
    if len(y) != rows:
        return False
    for i in range(rows):
        if not 0 <= y[i] < classes:
            return False
        top, total = scores[i, 0], real(0)
        for j in range(1, classes):
            top = scores[i, j] if scores[i, j] > top else top
        for j in range(classes):
            shifted = scores[i, j] - top
            slope[i, j] = real(0) if shifted < real(-40) else math.exp(shifted)
            total += slope[i, j]
        for j in range(classes):
            slope[i, j] /= total
        slope[i, y[i]] -= real(1)
        losses[i] = math.log(total) + (top - scores[i, y[i]])
    return True


@jit_kernel
def adam_update(
    parameters: Array,
    gradient: Array,
    mean: Array,
    square: Array,
    step: int,
    rate: float,
    beta1: float,
    beta2: float,
    epsilon: float,
    decay: float,
    n_decayed: int,
) -> None:
    """Applies one Adam update in place. `step` counts from 1.

    Weight decay applies only to the first `n_decayed` parameters.
    """
    real = parameters.dtype.type
    zero, one, tiny, eps = real(0), real(1), real(1e-16), real(epsilon)
    keep1, take1, keep2, take2 = real(beta1), real(1 - beta1), real(beta2), real(1 - beta2)
    stride, unbias = real(rate / (1 - beta1 ** float(step))), real(1 / (1 - beta2 ** float(step)))
    shrink, least = real(1 - rate * decay), real(1e-32)
    for i in range(len(parameters)):
        g = zero if abs(gradient[i]) < tiny else gradient[i]
        m = keep1 * mean[i] + take1 * g
        v = keep2 * square[i] + take2 * (g * g)
        mean[i] = zero if abs(m) < tiny else m
        square[i] = zero if v < least else v
        kept = parameters[i] * (shrink if i < n_decayed else one)
        moved = kept - stride * m / (math.sqrt(v * unbias) + eps)
        parameters[i] = zero if abs(moved) < tiny else moved
