"""Counts the pairs of rows that predictions put in the right order."""

import numpy as np

from fivefold.arrays import Array
from fivefold.kernels.jit import kernel


@kernel
def _total_below(tree: Array, rank: int) -> float:
    total = 0.0
    while rank > 0:
        total += tree[rank]
        rank -= rank & -rank
    return total


@kernel
def concordant_pairs(turns: Array, ranks: Array, firsts: Array, seconds: Array) -> Array:
    """[resamples, 2]: the weight of the pairs in which the later row ranks higher, a tie counting
    half; and that of all pairs.

    Rows are in order of `turns`, and those of one turn make no pair. A pair weighs its earlier
    row's `firsts` times its later row's `seconds`, both [resamples, rows]. A Fenwick tree holds the
    later rows' weights by rank, so a resample takes n log n steps.
    """
    totals, size = np.zeros((len(firsts), 2)), ranks.max() + 2
    for draw in range(len(firsts)):
        tree, later, unentered = np.zeros(size), 0.0, len(turns) - 1
        for i in range(len(turns) - 1, -1, -1):
            while turns[unentered] > turns[i]:
                weight, place = seconds[draw, unentered], ranks[unentered] + 1
                while place < size:
                    tree[place] += weight
                    place += place & -place
                later, unentered = later + weight, unentered - 1
            if firsts[draw, i] > 0:
                lower = (_total_below(tree, ranks[i]) + _total_below(tree, ranks[i] + 1)) / 2
                totals[draw, 0] += firsts[draw, i] * (later - lower)
                totals[draw, 1] += firsts[draw, i] * later
    return totals
