"""Uno's concordance index: the weighted share of pairs of survival times ranked correctly."""

import numpy as np

from fivefold.arrays import Array
from fivefold.kernels.jit import kernel


@kernel
def _total_below(tree: Array, rank: int) -> float:
    """Returns the total weight of the ranks below `rank`, from a Fenwick tree."""
    total = 0.0
    while rank > 0:
        total += tree[rank]
        rank -= rank & -rank
    return total


@kernel
def _event_weights(turns: Array, weights: Array, last: int) -> Array:
    """Returns the inverse-probability-of-censoring weights: each row's weight divided by G².

    G is the Kaplan-Meier probability of not being censored before the row's time. The result is 0
    for a censored row, and for a row whose time code is above `last`.
    """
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
    """Returns Uno's concordance index for each row of weights in `resamples`.

    Among the pairs whose earlier row is an event, the index is the share in which the later row's
    prediction ranks higher. A tie counts half.

    `time_codes` and `ranks` are already sorted by time, and `order` sorts the weights likewise. An
    even time code marks events and an odd one censored rows; rows with the same code form no pair.
    A Fenwick tree holds the later rows' weights by rank, so the cost is O(n log n).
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
