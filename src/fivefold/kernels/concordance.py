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
def _event_weights(turns: Array, weights: Array, last: int) -> Array:
    """Each row's weight over G², where G is Kaplan and Meier's chance of not being censored before
    its turn; 0 for a censored row, or one after the `last` turn."""
    found, left, watched = np.zeros(len(turns)), weights.sum(), 1.0
    for i in range(np.searchsorted(turns, last + 1)):
        if turns[i] % 2 == 0 and watched > 0:
            found[i] = weights[i] / watched**2
        elif left > 0:
            watched *= 1 - weights[i] / left
        left -= weights[i]
    return found


@kernel
def uno_concordance(order: Array, turns: Array, ranks: Array, resamples: Array, last: int) -> Array:
    """For each row of weights in `resamples`: of the pairs whose first is an event, the share in
    which the other ranks higher. A tie counts half.

    `turns` and `ranks` are in the `order` of time. An even turn is that of events, and rows of one
    turn make no pair. A Fenwick tree holds the later rows' weights by rank: n log n steps in all.
    """
    shares, size = np.zeros(len(resamples)), ranks.max() + 2
    for draw in range(len(resamples)):
        weights = resamples[draw][order]
        firsts, right, every = _event_weights(turns, weights, last), 0.0, 0.0
        tree, later, unentered = np.zeros(size), 0.0, len(turns) - 1
        for i in np.flatnonzero(firsts)[::-1]:
            while turns[unentered] > turns[i]:
                place = ranks[unentered] + 1
                while place < size:
                    tree[place] += weights[unentered]
                    place += place & -place
                later, unentered = later + weights[unentered], unentered - 1
            lower = (_total_below(tree, ranks[i]) + _total_below(tree, ranks[i] + 1)) / 2
            right, every = right + firsts[i] * (later - lower), every + firsts[i] * later
        shares[draw] = right / every
    return shares
