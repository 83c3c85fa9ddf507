"""Rows that mostly repeat a typical row, as one-hot columns do, held in CSR form."""

import numpy as np

from fivefold.arrays import Array
from fivefold.kernels.jit import exact_kernel, kernel


@kernel
def departures(X: Array, typical: Array, starts: Array, columns: Array, values: Array) -> bool:
    """Fill in the CSR arrays of X − typical. False if they have too little room."""
    size = np.uint64(0)
    for i in range(X.shape[0]):
        if size + X.shape[1] > len(values):
            return False
        for j in range(X.shape[1]):  # every cell is written, and the next overwrites a zero
            difference = X[i, j] - typical[j]
            columns[size], values[size] = j, difference
            size += np.uint64(difference != 0)
        starts[i + 1] = size
    return True


@kernel
def half_gram(starts: Array, columns: Array, values: Array, weights: Array, out: Array) -> None:
    """Add to `out` a matrix that, plus its transpose, is Xᵀ diag(weights) X."""
    at = np.uint64  # an unsigned index is not checked for counting from the end
    for i in range(len(weights)):
        first = at(starts[i])
        for a in range(first, at(starts[i + 1])):
            j, weighted = at(columns[a]), weights[i] * values[a]
            for b in range(first, a):
                out[j, at(columns[b])] += weighted * values[b]
            out[j, j] += weighted * values[a] / 2


@exact_kernel  # rows are too short to gain from vector instructions
def times(starts: Array, columns: Array, values: Array, w: Array, b: float, out: Array) -> None:
    """out = X w + b."""
    at = np.uint64
    for i in range(len(out)):
        total = b
        for a in range(at(starts[i]), at(starts[i + 1])):
            total += values[a] * w[at(columns[a])]
        out[i] = total


@exact_kernel
def transposed_times(starts: Array, columns: Array, values: Array, r: Array, out: Array) -> None:
    """Add Xᵀ r to `out`, and the sum of r to its one further entry."""
    at, total = np.uint64, 0.0
    for i in range(len(r)):
        own = r[i]
        total += own
        for a in range(at(starts[i]), at(starts[i + 1])):
            out[at(columns[a])] += values[a] * own
    out[-1] += total
