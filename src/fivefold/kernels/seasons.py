"""Takes apart the pasts of many series: missing values, seasons, and the known columns' effects.

`pasts` is [windows, steps], latest last. A row's values begin at its entry of `starts`.
"""

import numpy as np

from fivefold.arrays import Array
from fivefold.kernels.jit import kernel

_SMOOTHED_SHARE = 12  # an effect may be averaged with those up to a twelfth of a season each side
_SEASON_NOISE, _EFFECT_NOISE = 4.0, 3.0  # the t² below which a pattern is taken for noise
_SWEEPS = 20  # of coordinate descent, which is plenty for a few columns
_TINY = 1e-300


@kernel
def interpolated(pasts: Array, starts: Array) -> Array:
    """Missing values lie on the line between their neighbours; the last ones stay level."""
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


@kernel
def moving_average(y: Array, reach: int) -> Array:
    """The mean of the values within `reach` steps of each."""
    n = len(y)
    sums, means = np.zeros(n + 1), np.empty(n)
    for t in range(n):
        sums[t + 1] = sums[t] + y[t]
    for t in range(n):
        low, high = max(0, t - reach), min(n, t + reach + 1)
        means[t] = (sums[high] - sums[low]) / (high - low)
    return means


@kernel
def moving_averages(pasts: Array, starts: Array, reach: int) -> Array:
    means = pasts.copy()
    for w in range(len(pasts)):
        means[w, starts[w] :] = moving_average(pasts[w, starts[w] :], reach)
    return means


@kernel
def _detrended(y: Array, season: int) -> Array:
    """Less the centred mean of a season, which goes on in a straight line at each end."""
    n, half = len(y), season // 2
    rest, pairs = moving_average(y, half), min(season, n - season)
    if season % 2 == 0:  # the two ends of the average are one phase, so each counts half
        for t in range(half, n - half):
            rest[t] = (rest[t] * (season + 1) - (y[t - half] + y[t + half]) / 2) / season
    first = last = 0.0
    for t in range(pairs):
        first += (y[t + season] - y[t]) / (season * pairs)
        last += (y[n - 1 - t] - y[n - 1 - t - season]) / (season * pairs)
    for t in range(1, half + 1):
        rest[half - t] = rest[half] - t * first
        rest[n - 1 - half + t] = rest[n - 1 - half] + t * last
    for t in range(n):
        rest[t] = y[t] - rest[t]
    return rest


@kernel
def _pattern(rest: Array, season: int, reach: int) -> tuple[Array, float, float]:
    """Each phase's mean, with later cycles counting more; the share of variance that it explains;
    and the weight of one value in it.

    Each cycle is predicted from the others. The slope of that regression shrinks the means, and
    so does its t statistic, in which autocorrelated residuals count as fewer.
    """
    n, smooth = len(rest), moving_average(rest, reach)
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
        xy, xx, yy = xy + others[t] * rest[t], xx + others[t] ** 2, yy + rest[t] ** 2
    slope = min(1.0, max(0.0, xy / (xx + _TINY)))
    lagged = unexplained = before = 0.0
    for t in range(n):
        residual = rest[t] - slope * others[t]
        lagged, unexplained, before = (
            lagged + residual * before,
            unexplained + residual**2,
            residual,
        )
    memory = (lagged / (unexplained + _TINY)) ** 2
    t_squared = (
        (n - season) * (1 - memory) / (1 + memory) * (yy - unexplained) / (unexplained + _TINY)
    )
    cycles = n / season
    shrunk = (
        slope * cycles / (cycles - 1 + slope)
    )  # Spearman and Brown: all cycles, not all but one
    shrunk *= 1 - _SEASON_NOISE / max(t_squared, _SEASON_NOISE)
    mean = 0.0
    for phase in range(season):
        mean += sums[phase] / weights[phase] / season
    for phase in range(season):
        sums[phase] = shrunk * (sums[phase] / weights[phase] - mean)
    return sums, 1 - unexplained / (yy + _TINY), shrunk / cycles / (2 * reach + 1)


@kernel
def seasonal_effects(pasts: Array, starts: Array, season: int, horizon: int) -> tuple[Array, Array]:
    """Classical additive decomposition: what the season adds at each step, past and ahead; and for
    each window, the weight of a value in its own effect.

    It is zero without a season and a half to go by. A long season's effects are smoothed as far as
    that helps to predict one cycle from the others.
    """
    effects, leverage = np.zeros((len(pasts), pasts.shape[1] + horizon)), np.zeros(len(pasts))
    for w in range(len(pasts)):
        y = pasts[w, starts[w] :]
        if len(y) < season + max(season // 2, 4):
            continue
        rest, best, reach = _detrended(y, season), 0.0, np.intp(0)
        while reach * _SMOOTHED_SHARE < season:
            pattern, explained, weight = _pattern(rest, season, reach)
            if explained > best:
                best, leverage[w] = explained, weight
                for phase in range(season):
                    for t in range(starts[w] + phase, effects.shape[1], season):
                        effects[w, t] = pattern[phase]
            reach = 2 * reach + 1
    return effects, leverage


@kernel
def regression_slopes(y: Array, X: Array) -> Array:
    """Least squares for each window, with the slopes that may be noise shrunk to zero.

    `y` is [windows, steps] and `X` [windows, columns, steps]. A step that is all zeros is unused.
    """
    slopes = np.zeros(X.shape[:2])
    for w in range(len(y)):
        residual, sizes = y[w].copy(), np.zeros(X.shape[1])
        used = error = 0.0
        for t in range(len(residual)):
            used += residual[t] != 0
            for j in range(len(sizes)):
                sizes[j] += X[w, j, t] ** 2
        for _ in range(_SWEEPS):
            for j in range(len(sizes)):
                move = 0.0
                for t in range(len(residual)):
                    move += X[w, j, t] * residual[t]
                move /= sizes[j] + _TINY
                slopes[w, j] += move
                for t in range(len(residual)):
                    residual[t] -= move * X[w, j, t]
        for t in range(len(residual)):
            error += residual[t] ** 2
        for j in range(len(sizes)):
            t_squared = slopes[w, j] ** 2 * sizes[j] * (used - len(sizes)) / (error + _TINY)
            slopes[w, j] *= 1 - _EFFECT_NOISE / max(t_squared, _EFFECT_NOISE)
    return slopes
