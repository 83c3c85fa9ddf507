"""Kernels for feature crosses: target means by cell, to rank the crosses and to encode them.

A cell is one combination of the crossed columns' values.
"""

import numpy as np

from fivefold.arrays import Array
from fivefold.kernels.jit import jit_kernel, strict_math_kernel

_FIBONACCI_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio


@jit_kernel
def leave_one_out_means(bins: Array, axes: Array, y: Array, smoothing: float, means: Array) -> None:
    """Writes to `means`, for each row, the shrunk mean of y over the other rows in its cell.

    A row's cell is its combination of `bins`, [axes, rows], on the given `axes`. Cells are hashed
    to at least twice as many slots as there are rows. The few collisions only add noise to a
    ranking.
    """
    keys, bits = np.zeros(len(y), np.uint64), int(np.log2(len(y))) + 2
    for axis in axes:
        for i in range(len(y)):
            keys[i] = (keys[i] + np.uint64(bins[axis, i])) * _FIBONACCI_HASH_MULTIPLIER
            keys[i] ^= keys[i] >> np.uint64(32)
    table, shift = np.zeros((1 << bits, 2), np.float32), np.uint64(64 - bits)
    for i in range(len(y)):
        keys[i] = (keys[i] * _FIBONACCI_HASH_MULTIPLIER) >> shift
        table[keys[i], 0] += y[i]
        table[keys[i], 1] += np.float32(1)
    for i in range(len(y)):
        means[i] = (table[keys[i], 0] - y[i]) / (table[keys[i], 1] + np.float32(smoothing - 1))


@strict_math_kernel
def add_cell_totals(cells: Array, rows: Array, y: Array, weights: Array, totals: Array) -> None:
    """Adds each of `rows` to its cells' `totals`, [cells, outputs + 1]: weight × y, then weight."""
    outputs = y.shape[1]
    for cross in range(len(cells)):
        for i in rows:
            cell = np.uint32(cells[cross, i])
            for k in range(outputs):
                totals[cell, k] += weights[i] * y[i, k]
            totals[cell, outputs] += weights[i]
