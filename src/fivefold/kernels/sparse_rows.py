"""Kernels for CSR matrices, used when most cells equal a typical row's, as in one-hot columns."""

import numpy as np

from fivefold.arrays import Array
from fivefold.kernels.jit import exact_kernel, kernel


@kernel
def departures(X: Array, typical: Array, starts: Array, columns: Array, values: Array) -> bool:
    """Writes the CSR arrays of X − typical, and returns False if those arrays are too small."""
    size = np.uint64(0)
    for i in range(X.shape[0]):
        if size + X.shape[1] > len(values):
            return False
        for j in range(X.shape[1]):  # branch-free: a zero is written, then overwritten
            difference = X[i, j] - typical[j]
            columns[size], values[size] = j, difference
            size += np.uint64(difference != 0)
        starts[i + 1] = size
    return True


@kernel
def half_gram(starts: Array, columns: Array, values: Array, weights: Array, out: Array) -> None:
    """Adds to `out` a matrix A such that A + Aᵀ = Xᵀ diag(weights) X."""
    at = np.uint64  # unsigned indices skip Numba's check for negatives
    for i in range(len(weights)):
        first = at(starts[i])
        for a in range(first, at(starts[i + 1])):
            j, weighted = at(columns[a]), weights[i] * values[a]
            for b in range(first, a):
                out[j, at(columns[b])] += weighted * values[b]
            out[j, j] += weighted * values[a] / 2


@exact_kernel  # rows are too short to gain from vector instructions
def times(starts: Array, columns: Array, values: Array, w: Array, b: float, out: Array) -> None:
    """Writes X w + b to `out`."""
    at = np.uint64
    for i in range(len(out)):
        total = b
        for a in range(at(starts[i]), at(starts[i + 1])):
            total += values[a] * w[at(columns[a])]
        out[i] = total


@exact_kernel
def transposed_times(starts: Array, columns: Array, values: Array, r: Array, out: Array) -> None:
    """Adds Xᵀ r to `out[:-1]`, and the sum of r to `out[-1]`."""
    at, total = np.uint64, 0.0
    for i in range(len(r)):
        own = r[i]
        total += own
        for a in range(at(starts[i]), at(starts[i + 1])):
            out[at(columns[a])] += values[a] * own
    out[-1] += total
