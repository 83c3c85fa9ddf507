"""Passes over the cells of crossed columns: to rank crosses, and to take their target means."""

import numpy as np

from fivefold.arrays import Array
from fivefold.kernels.jit import exact_kernel, kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio: it scatters nearby keys


@kernel
def leave_one_out(bins: Array, axes: Array, y: Array, smoothing: float, means: Array) -> None:
    """Fill in, for each row, the shrunk mean of y over the other rows in its cell.

    A cell is a row's `bins`, [axes, rows], on these `axes`. Cells are hashed to at least twice as
    many slots as there are rows: the few that share one only blur a ranking.
    """
    keys, bits = np.zeros(len(y), np.uint64), int(np.log2(len(y))) + 2
    for axis in axes:
        for i in range(len(y)):
            keys[i] = (keys[i] + np.uint64(bins[axis, i])) * _GOLDEN
            keys[i] ^= keys[i] >> np.uint64(32)
    table, shift = np.zeros((1 << bits, 2), np.float32), np.uint64(64 - bits)
    for i in range(len(y)):
        keys[i] = (keys[i] * _GOLDEN) >> shift
        table[keys[i], 0] += y[i]
        table[keys[i], 1] += np.float32(1)
    for i in range(len(y)):
        means[i] = (table[keys[i], 0] - y[i]) / (table[keys[i], 1] + np.float32(smoothing - 1))


@exact_kernel
def cell_totals(cells: Array, rows: Array, y: Array, weights: Array, totals: Array) -> None:
    """Add these rows to `totals`, [cells, outputs + 1]: weight × y, and last the weight."""
    outputs = y.shape[1]
    for cross in range(len(cells)):
        for i in rows:
            cell = np.uint32(cells[cross, i])
            for k in range(outputs):
                totals[cell, k] += weights[i] * y[i, k]
            totals[cell, outputs] += weights[i]
