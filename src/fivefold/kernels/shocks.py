"""Detection of shocks: periods in which a series leaves its usual level and then returns to it."""

import numpy as np

from fivefold.arrays import Array
from fivefold.kernels.jit import jit_kernel

# A shock's core must differ from the level by this many standard deviations, and by this share of
# the level. The shock extends to either side while the z-score stays above the edge's limit.
_MIN_SHOCK_Z_SCORE = 5.0
_MIN_SHOCK_SHARE_OF_LEVEL = 0.25
_MIN_SHOCK_EDGE_Z_SCORE = 2.0
# With more shocks, or a larger share of steps in shocks, such periods are normal for the series.
_MAX_SHOCKS_PER_SERIES = 3
_MAX_SHARE_OF_STEPS_IN_SHOCKS = 0.3
_MAD_TO_STD = 1.48
_MIN_STD_PER_MEAN_CHANGE = 0.3  # a floor on the noise, as a share of the mean absolute change
_SEASON_TO_MAX_DATE_SHIFT_RATIO = 13  # a recurring event may shift by season / 13, as Easter does


@jit_kernel
def running_median(y: Array, radius: int) -> Array:
    """Returns the median of the values within `radius` steps of each, from a sorted window."""
    n, count = len(y), 0
    window, medians = np.empty(2 * radius + 2), np.empty(n)
    for t in range(-radius, n):
        if t + radius < n:
            at = count
            while at and window[at - 1] > y[t + radius]:
                window[at], at = window[at - 1], at - 1
            window[at], count = y[t + radius], count + 1
        if t - radius > 0:
            count -= 1
            for at in range(np.searchsorted(window[:count], y[t - radius - 1]), count):
                window[at] = window[at + 1]
        if t >= 0:
            medians[t] = (window[(count - 1) // 2] + window[count // 2]) / 2
    return medians


@jit_kernel
def _median(values: Array) -> float:
    return np.sort(values)[len(values) // 2]


@jit_kernel
def _non_recurring_residual_sizes(residuals: Array, lag: int) -> Array:
    """Returns how far each residual differs from the residuals `lag` steps before and after it.

    The result is 0 for a residual that recurs near either of those steps.
    """
    n = len(residuals)
    slack = lag // _SEASON_TO_MAX_DATE_SHIFT_RATIO
    differences = np.zeros(len(residuals))
    for t in range(n):
        least = np.inf
        for other in (t - lag, t + lag):
            if 0 <= other < n:
                least = min(least, abs(residuals[t] - residuals[other]), 2 * abs(residuals[t]))
                for near in range(max(0, other - slack), min(n, other + slack + 1)):
                    least *= 2 * residuals[near] * residuals[t] < residuals[t] ** 2
        differences[t] = least if least < np.inf else 0.0
    return differences


@jit_kernel
def shock_mask(y: Array, smoothing: int, radius: int, lag: int, min_length: int) -> Array:
    """Returns a mask of the steps that lie in a shock at least `min_length` steps long.

    One running median, within `smoothing` steps, removes short seasons. A second, within `radius`
    steps, gives the level, so a permanent level shift is not a shock. Nor is a pattern that recurs
    after `lag` steps, unless `lag` is 0.
    """
    n, in_shock = len(y), np.zeros(len(y), np.bool_)
    smooth = running_median(y, smoothing)
    level = running_median(smooth, radius)
    residuals = smooth - level
    # In a short series a shock inflates the noise, but only its edges affect the noise's changes.
    noise, width = smooth[lag:] - smooth[: n - lag] if lag else residuals, 2 * smoothing + 1
    changes = np.abs(noise[width:] - noise[:-width])
    robust_std = _MAD_TO_STD * min(_median(np.abs(noise - _median(noise))), _median(changes))
    min_std = np.full(
        n,
        _MIN_STD_PER_MEAN_CHANGE
        * np.abs(y[1:] - y[:-1]).mean()
        * (robust_std == 0 or y.min() == 0),
    )
    if np.mean(y % 1 == 0) > 0.5:  # counts have at least Poisson variance, and their medians jump
        min_std = np.maximum(min_std, np.sqrt(np.maximum(np.abs(smooth), np.abs(level))))
        robust_std = max(robust_std, 0.5)
    deviation = np.maximum(min_std / np.sqrt(width), robust_std + 1e-300)
    z_scores = (
        _non_recurring_residual_sizes(residuals, lag) if lag else np.abs(residuals)
    ) / deviation
    start = n_shocks = 0
    while start < n:
        end, core_steps = start, 0
        while (
            end < n
            and z_scores[end] > _MIN_SHOCK_EDGE_Z_SCORE
            and residuals[end] * residuals[start] > 0
        ):
            far = abs(residuals[end]) > _MIN_SHOCK_SHARE_OF_LEVEL * abs(level[end])
            end, core_steps = end + 1, core_steps + (far and z_scores[end] > _MIN_SHOCK_Z_SCORE)
        if 2 * core_steps > max(min_length, (end - start) // 2) and end - start >= min_length:
            n_shocks += 1
            if start > smoothing and end + max(2, smoothing) <= n:
                # A shock must also stand out from the periods just before and after it.
                depth, inside, span = residuals[start:end].mean(), y[start:end].mean(), end - start
                before, after = y[max(0, start - span) : start].mean(), y[end : end + span].mean()
                in_shock[start:end] = min((inside - before) / depth, (inside - after) / depth) > 0.5
        start = max(end, start + 1)
    return in_shock & (
        n_shocks <= _MAX_SHOCKS_PER_SERIES and in_shock.sum() <= _MAX_SHARE_OF_STEPS_IN_SHOCKS * n
    )
