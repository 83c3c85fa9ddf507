"""Detection of shocks: periods in which a series leaves its usual level and then returns to it."""

import numpy as np

from fivefold.arrays import Array
from fivefold.kernels.jit import kernel

# A shock's core must differ from the level by this many standard deviations, and by this share of
# the level. The shock extends to either side while the z-score stays above the edge's limit.
_DEVIATIONS = 5.0
_LEAST_SHARE = 0.25
_EDGE = 2.0
# With more shocks, or a larger share of steps in shocks, such periods are normal for the series.
_MOST_SHOCKS = 3
_MOST_SHOCKED = 0.3
_MAD_TO_DEVIATION = 1.48
_LEAST_DEVIATION = 0.3  # a floor on the noise, as a share of the mean absolute change
_MOVING = 13  # a recurring event may shift by season / 13, as Easter does


@kernel
def running_median(y: Array, reach: int) -> Array:
    """Returns the median of the values within `radius` steps of each, from a sorted window."""
    n, count = len(y), 0
    window, medians = np.empty(2 * reach + 2), np.empty(n)
    for t in range(-reach, n):
        if t + reach < n:
            at = count
            while at and window[at - 1] > y[t + reach]:
                window[at], at = window[at - 1], at - 1
            window[at], count = y[t + reach], count + 1
        if t - reach > 0:
            count -= 1
            for at in range(np.searchsorted(window[:count], y[t - reach - 1]), count):
                window[at] = window[at + 1]
        if t >= 0:
            medians[t] = (window[(count - 1) // 2] + window[count // 2]) / 2
    return medians


@kernel
def _median(values: Array) -> float:
    return np.sort(values)[len(values) // 2]


@kernel
def _surprises(rest: Array, lag: int) -> Array:
    """Returns how far each residual differs from the residuals `lag` steps before and after it.

    The result is 0 for a residual that recurs near either of those steps.
    """
    n, slack, surprises = len(rest), lag // _MOVING, np.zeros(len(rest))
    for t in range(n):
        least = np.inf
        for other in (t - lag, t + lag):
            if 0 <= other < n:
                least = min(least, abs(rest[t] - rest[other]), 2 * abs(rest[t]))
                for near in range(max(0, other - slack), min(n, other + slack + 1)):
                    least *= 2 * rest[near] * rest[t] < rest[t] ** 2
        surprises[t] = least if least < np.inf else 0.0
    return surprises


@kernel
def shocked(y: Array, smoothing: int, reach: int, lag: int, shortest: int) -> Array:
    """Returns a mask of the steps that lie in a shock at least `min_length` steps long.

    One running median, within `smoothing` steps, removes short seasons. A second, within `radius`
    steps, gives the level, so a permanent level shift is not a shock. Nor is a pattern that recurs
    after `lag` steps, unless `lag` is 0.
    """
    n, found = len(y), np.zeros(len(y), np.bool_)
    smooth = running_median(y, smoothing)
    level = running_median(smooth, reach)
    rest = smooth - level
    # In a short series a shock inflates the noise, but only its edges affect the noise's changes.
    noise, width = smooth[lag:] - smooth[: n - lag] if lag else rest, 2 * smoothing + 1
    changes = np.abs(noise[width:] - noise[:-width])
    usual = _MAD_TO_DEVIATION * min(_median(np.abs(noise - _median(noise))), _median(changes))
    least = np.full(
        n, _LEAST_DEVIATION * np.abs(y[1:] - y[:-1]).mean() * (usual == 0 or y.min() == 0)
    )
    if np.mean(y % 1 == 0) > 0.5:  # counts have at least Poisson variance, and their medians jump
        least = np.maximum(least, np.sqrt(np.maximum(np.abs(smooth), np.abs(level))))
        usual = max(usual, 0.5)
    deviation = np.maximum(least / np.sqrt(width), usual + 1e-300)
    surprises = (_surprises(rest, lag) if lag else np.abs(rest)) / deviation
    start = spells = 0
    while start < n:
        end, deep = start, 0
        while end < n and surprises[end] > _EDGE and rest[end] * rest[start] > 0:
            far = abs(rest[end]) > _LEAST_SHARE * abs(level[end])
            end, deep = end + 1, deep + (far and surprises[end] > _DEVIATIONS)
        if 2 * deep > max(shortest, (end - start) // 2) and end - start >= shortest:
            spells += 1
            if start > smoothing and end + max(2, smoothing) <= n:
                # A shock must also stand out from the periods just before and after it.
                depth, inside, span = rest[start:end].mean(), y[start:end].mean(), end - start
                before, after = y[max(0, start - span) : start].mean(), y[end : end + span].mean()
                found[start:end] = min((inside - before) / depth, (inside - after) / depth) > 0.5
        start = max(end, start + 1)
    return found & (spells <= _MOST_SHOCKS and found.sum() <= _MOST_SHOCKED * n)
