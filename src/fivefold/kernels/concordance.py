"""Uno's concordance index: the weighted share of pairs of survival times ranked correctly."""

import numpy as np

from fivefold.arrays import Array
from fivefold.kernels.jit import jit_kernel


@jit_kernel
def _fenwick_prefix_sum(tree: Array, rank: int) -> float:
    """Returns the total weight of the ranks below `rank`, from a Fenwick tree."""
    total = 0.0
    while rank > 0:
        total += tree[rank]
        rank -= rank & -rank
    return total


@jit_kernel
def _inverse_censoring_weights(time_codes: Array, weights: Array, last: int) -> Array:
    """Returns the inverse-probability-of-censoring weights: each row's weight divided by G².

    G is the Kaplan-Meier probability of not being censored before the row's time. The result is 0
    for a censored row, and for a row whose time code is above `last`.
    """
    event_weights, at_risk, uncensored = np.zeros(len(time_codes)), weights.sum(), 1.0
    for i in range(np.searchsorted(time_codes, last + 1)):
        if time_codes[i] % 2 == 0 and uncensored > 0:
            event_weights[i] = weights[i] / uncensored**2
        elif at_risk > 0:
            uncensored *= 1 - weights[i] / at_risk
        at_risk -= weights[i]
    return event_weights


@jit_kernel
def uno_concordance(
    order: Array, time_codes: Array, ranks: Array, resamples: Array, last: int
) -> Array:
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
        event_weights = _inverse_censoring_weights(time_codes, weights, last)
        concordant = 0.0
        comparable = 0.0
        tree, later, unentered = np.zeros(size), 0.0, len(time_codes) - 1
        for i in np.flatnonzero(event_weights)[::-1]:
            while time_codes[unentered] > time_codes[i]:
                place = ranks[unentered] + 1
                while place < size:
                    tree[place] += weights[unentered]
                    place += place & -place
                later, unentered = later + weights[unentered], unentered - 1
            lower = (
                _fenwick_prefix_sum(tree, ranks[i]) + _fenwick_prefix_sum(tree, ranks[i] + 1)
            ) / 2
            concordant = concordant + event_weights[i] * (later - lower)
            comparable = comparable + event_weights[i] * later
        shares[draw] = concordant / comparable
    return shares
