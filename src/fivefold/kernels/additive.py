"""One round of cyclic boosting for an additive model: a small Newton step on each term in turn.

G and H are the sums of the loss's slopes and curvatures over the rows in each of a term's bins.
"""

import numpy as np

from fivefold.arrays import Array
from fivefold.kernels.jit import strict_math_kernel

CUTS_PER_CURVE_UPDATE = 2  # so each update to a numeric column's curve has three constant pieces
_BACKFITTING_PASSES = 3  # over the rows and columns of an interaction's table


@strict_math_kernel
def _pool_bins_into_pieces(G: Array, H: Array, draws: Array, l2: float) -> int:
    """Cuts a curve's bins into pieces, and replaces each bin's G and H with its piece's totals.

    Returns the number of pieces. Each cut is the best of a few random candidates. Bin 0, for
    missing values, is always a separate piece.
    """
    size = len(G)
    sum_G, sum_H = np.cumsum(G), np.cumsum(H)
    last = np.zeros(size, np.bool_)  # whether a bin ends its piece
    last[0] = last[size - 1] = True
    for cut in range(CUTS_PER_CURVE_UPDATE if size > 2 else 0):
        best, best_gain = 0, 0.0
        for draw in draws[cut]:
            at = before = after = 1 + int(draw * (size - 2))
            while not last[before]:
                before -= 1
            while not last[after]:
                after += 1
            G_left, G_right = sum_G[at] - sum_G[before], sum_G[after] - sum_G[at]
            H_left, H_right = sum_H[at] - sum_H[before], sum_H[after] - sum_H[at]
            gain = G_left**2 / (H_left + l2) + G_right**2 / (H_right + l2)
            gain -= (G_left + G_right) ** 2 / (H_left + H_right + l2)
            if gain > best_gain:
                best, best_gain = at, gain
        last[best] = True
    before = 0
    for end in range(1, size):
        if last[end]:
            G[before + 1 : end + 1] = sum_G[end] - sum_G[before]
            H[before + 1 : end + 1] = sum_H[end] - sum_H[before]
            before = end
    return int(last.sum())


@strict_math_kernel
def _remove_main_effects(step: Array, H: Array, l2: float, width: int) -> None:
    """Removes an interaction table's main effects, which belong to each column's own term."""
    for turn in range(2 * _BACKFITTING_PASSES):
        sums, totals = np.zeros(len(step)), np.zeros(len(step))
        for cell in range(len(step)):
            line = cell % width if turn % 2 else cell // width
            weight = (H[cell] + l2) * (H[cell] > 0)
            sums[line] += weight * step[cell]
            totals[line] += weight
        for cell in range(len(step)):
            line = cell % width if turn % 2 else cell // width
            if H[cell] > 0:
                step[cell] -= sums[line] / totals[line]


@strict_math_kernel
def boost_each_term(
    cells: Array,
    starts: Array,
    curves: Array,
    widths: Array,
    rates: Array,
    draws: Array,
    l2: Array,
    noise: float,
    slope: Array,
    curvature: Array,
    values: Array,
    scores: Array,
) -> None:
    """Updates each term's `values` and the rows' `scores` in place, for one round of boosting.

    `slope` is kept up to date by the loss's quadratic model. `cells` is each row's bin, [terms,
    rows], and `starts` has one more entry than there are terms. `widths` holds the width of each
    interaction's table, and 0 for other terms. Each step is shrunk by the share of its gain that
    `noise` alone would give (the James-Stein factor). `draws` holds random numbers, [terms,
    repeats, cuts, tries], so that one pass over the rows serves several steps.
    """
    for term in range(len(cells)):
        if rates[term] == 0:
            continue
        row_bins, size = cells[term], starts[term + 1] - starts[term]
        G, H = np.zeros(size), np.zeros(size)
        for row in range(len(row_bins)):
            G[row_bins[row]] += slope[row]
            H[row_bins[row]] += curvature[row]
        step = np.zeros(size)
        for repeat in range(draws.shape[1]):
            sums, weights = G + H * step, H.copy()
            unpooled, freedom = sums.copy(), np.sum(H / (H + l2[term])) - 1
            if curves[term]:
                freedom = (
                    _pool_bins_into_pieces(sums, weights, draws[term, repeat], l2[term])
                    - 1
                    - (H[0] == 0)
                )
            newton = -sums / (weights + l2[term])
            if widths[term] > 0:
                _remove_main_effects(newton, H, l2[term], widths[term])
            gain, noise_gain = -np.sum(unpooled * newton), noise * max(freedom, 0)
            if gain > noise_gain:
                step += rates[term] * (1 - noise_gain / gain) * newton
        if not step.any():
            continue
        values[starts[term] : starts[term + 1]] += step
        for row in range(len(row_bins)):
            scores[row] += step[row_bins[row]]
            slope[row] += curvature[row] * step[row_bins[row]]
