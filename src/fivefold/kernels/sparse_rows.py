"""Kernels for CSR matrices, used when most cells equal a typical row's, as in one-hot columns."""

import numpy as np

from fivefold.arrays import Array
from fivefold.kernels.jit import jit_kernel, strict_math_kernel


@jit_kernel
def fill_csr_minus_typical_row(
    X: Array, typical: Array, starts: Array, columns: Array, values: Array
) -> bool:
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


@jit_kernel
def add_half_gram(starts: Array, columns: Array, values: Array, weights: Array, out: Array) -> None:
    """Adds to `out` a matrix A such that A + Aᵀ = Xᵀ diag(weights) X."""
    index = np.uint64  # unsigned indices skip Numba's check for negatives
    for i in range(len(weights)):
        first = index(starts[i])
        for a in range(first, index(starts[i + 1])):
            j, weighted = index(columns[a]), weights[i] * values[a]
            for b in range(first, a):
                out[j, index(columns[b])] += weighted * values[b]
            out[j, j] += weighted * values[a] / 2


@strict_math_kernel  # rows are too short to gain from vector instructions
def csr_matvec(
    starts: Array, columns: Array, values: Array, w: Array, b: float, out: Array
) -> None:
    """Writes X w + b to `out`."""
    index = np.uint64
    for i in range(len(out)):
        total = b
        for a in range(index(starts[i]), index(starts[i + 1])):
            total += values[a] * w[index(columns[a])]
        out[i] = total


@strict_math_kernel
def csr_transposed_matvec(
    starts: Array, columns: Array, values: Array, r: Array, out: Array
) -> None:
    """Adds Xᵀ r to `out[:-1]`, and the sum of r to `out[-1]`."""
    index, total = np.uint64, 0.0
    for i in range(len(r)):
        r_i = r[i]
        total += r_i
        for a in range(index(starts[i]), index(starts[i + 1])):
            out[index(columns[a])] += values[a] * r_i
    out[-1] += total
