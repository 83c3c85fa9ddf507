"""Decomposition of many series at once: interpolation, seasonal effects and regression effects.

`pasts` is [windows, steps], with the latest step last. Each window's values begin at its entry in
`starts`.
"""

import numpy as np

from fivefold.arrays import Array
from fivefold.kernels.jit import jit_kernel

_SMOOTHING_RADIUS_DIVISOR = 12  # seasonal effects are smoothed over less than season / 12 each way
# A seasonal pattern, or a regression slope, with a smaller squared t statistic is treated as noise.
_MIN_SEASON_T_SQUARED = 4.0
_MIN_SLOPE_T_SQUARED = 3.0
_COORDINATE_DESCENT_SWEEPS = 20  # plenty for a few columns
_DIVISION_GUARD = 1e-300


@jit_kernel
def interpolate_missing(pasts: Array, starts: Array) -> Array:
    """Fills missing values by linear interpolation, and trailing ones with the last known value."""
    filled = pasts.copy()
    for w in range(len(pasts)):
        y, before = filled[w], starts[w]
        for t in range(before + 1, len(y)):
            if np.isnan(y[t]):
                y[t] = y[before]
                continue
            for between in range(before + 1, t):
                y[between] += (y[t] - y[before]) * (between - before) / (t - before)
            before = t
    return filled


@jit_kernel
def moving_average(y: Array, radius: int) -> Array:
    """Returns the centred moving average: the mean of the values within `radius` steps of each."""
    n = len(y)
    sums, means = np.zeros(n + 1), np.empty(n)
    for t in range(n):
        sums[t + 1] = sums[t] + y[t]
    for t in range(n):
        low, high = max(0, t - radius), min(n, t + radius + 1)
        means[t] = (sums[high] - sums[low]) / (high - low)
    return means


@jit_kernel
def moving_average_of_each_series(pasts: Array, starts: Array, radius: int) -> Array:
    means = pasts.copy()
    for w in range(len(pasts)):
        means[w, starts[w] :] = moving_average(pasts[w, starts[w] :], radius)
    return means


@jit_kernel
def _detrended(y: Array, season: int) -> Array:
    """Returns y minus its centred moving average over one season, extended linearly at each end."""
    n, half = len(y), season // 2
    detrended, pairs = moving_average(y, half), min(season, n - season)
    if season % 2 == 0:  # the window's two ends are the same phase, so each counts half
        for t in range(half, n - half):
            detrended[t] = (detrended[t] * (season + 1) - (y[t - half] + y[t + half]) / 2) / season
    first = last = 0.0
    for t in range(pairs):
        first += (y[t + season] - y[t]) / (season * pairs)
        last += (y[n - 1 - t] - y[n - 1 - t - season]) / (season * pairs)
    for t in range(1, half + 1):
        detrended[half - t] = detrended[half] - t * first
        detrended[n - 1 - half + t] = detrended[n - 1 - half] + t * last
    for t in range(n):
        detrended[t] = y[t] - detrended[t]
    return detrended


@jit_kernel
def _shrunk_seasonal_pattern(
    detrended: Array, season: int, radius: int
) -> tuple[Array, float, float]:
    """Estimates the seasonal pattern of a detrended series, shrunk towards zero.

    Returns each phase's effect, in which later cycles count more; the share of variance that the
    pattern explains; and the leverage, which is the weight of one value in its phase's effect.

    Each cycle is regressed on the mean of the other cycles. The effects are shrunk by the slope of
    that regression, and again by its t statistic, for which autocorrelated residuals count as a
    smaller sample.
    """
    n, smooth = len(detrended), moving_average(detrended, radius)
    sums, weights, others = np.zeros(season), np.zeros(season), np.zeros(n)
    for phase in range(season):
        for t in range(phase, n, season):
            sums[phase] += (t + season) * smooth[t]
            weights[phase] += t + season
        if phase + season < n:
            for t in range(phase, n, season):
                others[t] = (sums[phase] - (t + season) * smooth[t]) / (weights[phase] - t - season)
    xy = xx = yy = 0.0
    for t in range(n):
        xy, xx, yy = xy + others[t] * detrended[t], xx + others[t] ** 2, yy + detrended[t] ** 2
    slope = min(1.0, max(0.0, xy / (xx + _DIVISION_GUARD)))
    lagged = unexplained = before = 0.0
    for t in range(n):
        residual = detrended[t] - slope * others[t]
        lagged, unexplained = lagged + residual * before, unexplained + residual**2
        before = residual
    rho_squared = (lagged / (unexplained + _DIVISION_GUARD)) ** 2
    t_squared = (
        (n - season)
        * (1 - rho_squared)
        / (1 + rho_squared)
        * (yy - unexplained)
        / (unexplained + _DIVISION_GUARD)
    )
    cycles = n / season
    # The Spearman-Brown formula turns the slope for all cycles but one into that for all cycles.
    shrinkage = slope * cycles / (cycles - 1 + slope)
    shrinkage *= 1 - _MIN_SEASON_T_SQUARED / max(t_squared, _MIN_SEASON_T_SQUARED)
    mean = 0.0
    for phase in range(season):
        mean += sums[phase] / weights[phase] / season
    for phase in range(season):
        sums[phase] = shrinkage * (sums[phase] / weights[phase] - mean)
    return sums, 1 - unexplained / (yy + _DIVISION_GUARD), shrinkage / cycles / (2 * radius + 1)


@jit_kernel
def seasonal_effects_and_leverages(
    pasts: Array, starts: Array, season: int, horizon: int
) -> tuple[Array, Array]:
    """Returns the seasonal effects of a classical additive decomposition, and their leverages.

    The effects cover each past and future step. A window's leverage is the weight of a value in its
    own effect. Effects are zero for a window shorter than one and a half seasons. A long season's
    effects are smoothed as far as that helps to predict one cycle from the others.
    """
    effects, leverage = np.zeros((len(pasts), pasts.shape[1] + horizon)), np.zeros(len(pasts))
    for w in range(len(pasts)):
        y = pasts[w, starts[w] :]
        if len(y) < season + max(season // 2, 4):
            continue
        detrended, best, radius = _detrended(y, season), 0.0, np.intp(0)
        while radius * _SMOOTHING_RADIUS_DIVISOR < season:
            pattern, explained, weight = _shrunk_seasonal_pattern(detrended, season, radius)
            if explained > best:
                best, leverage[w] = explained, weight
                for phase in range(season):
                    for t in range(starts[w] + phase, effects.shape[1], season):
                        effects[w, t] = pattern[phase]
            radius = 2 * radius + 1
    return effects, leverage


@jit_kernel
def shrunk_regression_slopes(y: Array, X: Array) -> Array:
    """Returns each window's least-squares slopes, shrunk towards zero where they may be noise.

    `y` is [windows, steps] and `X` is [windows, columns, steps]. A step that is all zeros is
    ignored.
    """
    slopes = np.zeros(X.shape[:2])
    for w in range(len(y)):
        residual, sizes = y[w].copy(), np.zeros(X.shape[1])
        used = error = 0.0
        for t in range(len(residual)):
            used += residual[t] != 0
            for j in range(len(sizes)):
                sizes[j] += X[w, j, t] ** 2
        for _ in range(_COORDINATE_DESCENT_SWEEPS):
            for j in range(len(sizes)):
                move = 0.0
                for t in range(len(residual)):
                    move += X[w, j, t] * residual[t]
                move /= sizes[j] + _DIVISION_GUARD
                slopes[w, j] += move
                for t in range(len(residual)):
                    residual[t] -= move * X[w, j, t]
        for t in range(len(residual)):
            error += residual[t] ** 2
        for j in range(len(sizes)):
            t_squared = (
                slopes[w, j] ** 2 * sizes[j] * (used - len(sizes)) / (error + _DIVISION_GUARD)
            )
            slopes[w, j] *= 1 - _MIN_SLOPE_T_SQUARED / max(t_squared, _MIN_SLOPE_T_SQUARED)
    return slopes
