"""Damped-trend Holt-Winters smoothing of many series, for a whole grid of settings in one pass.

With the one-step error e = y − (level + φ trend + season), the updates are:

    level ← level + φ trend + α e,    trend ← φ trend + β e,    season ← season + γ e

The settings are the innermost axis, so the processor's vector lanes run several at once, and no
optimiser is needed. A grid is [6, settings]. Its rows are α, β, φ and γ; the upper limit on ρ, the
errors' lag-1 autocorrelation, as in Taylor (2003); and the log of each setting's prior weight.
"""

import numpy as np

from fivefold.arrays import Array
from fivefold.kernels.jit import jit_kernel

_INITIAL_LEVEL_BACKCAST_STEPS = 40  # the initial level is estimated from this many first values
_MAX_LOG_WEIGHT_DEFICIT = 6.0  # a setting whose log weight is further below the best is left out
_FITTED_PARAMETER_COUNT = 3  # roughly the degrees of freedom that fitting one setting uses up
_DIVISION_GUARD = 1e-300


@jit_kernel
def linear_trend_slope(y: Array) -> float:
    """Returns the slope of the least-squares line through evenly spaced values."""
    n, total = len(y), 0.0
    for t in range(n):
        total += (t - (n - 1) / 2) * (y[t] - y[0])
    return 12 * total / max(n**3 - n, 1)


@jit_kernel
def initial_level_and_trend(y: Array, grid: Array) -> tuple[Array, Array]:
    """Returns each setting's level and trend before the first value.

    The trend is interpolated between the least-squares slope, which is best for α = 0, and the mean
    change per step, which is best for α = 1. The level is backcast: it is the exponentially
    smoothed mean of the first values, taken in reverse order.
    """
    alpha, phi, n, count = grid[0], grid[2], len(y), grid.shape[1]
    level, trend, total_weight = np.zeros(count), np.zeros(count), np.zeros(count)
    slope, change = linear_trend_slope(y), (y[n - 1] - y[0]) / max(n - 1, 1)
    for g in range(count):
        trend[g] = (slope + alpha[g] * (change - slope)) * (phi[g] > 0)
    for t in range(min(n, _INITIAL_LEVEL_BACKCAST_STEPS) - 1, -1, -1):
        for g in range(count):
            level[g] = (1 - alpha[g]) * level[g] + y[t] - (t + 1) * phi[g] * trend[g]
            total_weight[g] = (1 - alpha[g]) * total_weight[g] + 1
    for g in range(count):
        level[g] /= total_weight[g]
    return level, trend


@jit_kernel
def run_smoothing_filter(y: Array, weights: Array, grid: Array, season: int) -> tuple[Array, ...]:
    """Runs the smoothing recursions over one series, for every setting in the grid.

    Returns, for each setting: the weighted sum of squared errors after an AR(1) correction, Σ
    weight (eₜ − ρ eₜ₋₁)²; the fitted ρ; and the final error, level, trend and seasonal states.
    """
    alpha, beta, phi, gamma, count = grid[0], grid[1], grid[2], grid[3], grid.shape[1]
    level, trend = initial_level_and_trend(y, grid)
    squares, lagged, last = np.zeros(count), np.zeros(count), np.zeros(count)
    seasons, earlier = np.zeros((season, count)), np.zeros(count)
    for t in range(len(y)):
        value, weight, effect = y[t], weights[t], seasons[t % season]
        for g in range(count):
            damped = phi[g] * trend[g]
            error = value - level[g] - damped - effect[g]
            squares[g] += weight * error * error
            lagged[g] += weight * error * last[g]
            earlier[g] += weight * last[g] * last[g]
            level[g] += damped + alpha[g] * error
            trend[g] = damped + beta[g] * error
            effect[g] += gamma[g] * error
            last[g] = error
    rho = np.zeros(count)
    for g in range(count):
        rho[g] = min(grid[4, g], max(0.0, lagged[g] / (earlier[g] + _DIVISION_GUARD)))
        squares[g] = max(0.0, squares[g] - rho[g] * (2 * lagged[g] - rho[g] * earlier[g]))
    return squares, rho, last, level, trend, seasons


@jit_kernel
def _recent_error_variance(y: Array, weights: Array, grid: Array, g: int, season: int) -> float:
    """Returns the error variance of setting `g`, with the t-th error weighted by t²."""
    n, total_weight = len(y), _DIVISION_GUARD
    recent, alone = np.empty(n), np.empty((len(grid), 1))
    for t in range(n):
        recent[t] = weights[t] * (t + 1.0) ** 2
        total_weight += (weights[t] > 0) * (t + 1.0) ** 2
    for k in range(len(grid)):
        alone[k, 0] = grid[k, g]
    return (
        run_smoothing_filter(y, recent, alone, season)[0][0]
        / total_weight
        * n
        / max(n - _FITTED_PARAMETER_COUNT, 1)
    )


@jit_kernel
def forecast_averaged_over_grid(
    pasts: Array,
    starts: Array,
    weights: Array,
    grid: Array,
    season: int,
    horizon: int,
    max_sample_size: float,
) -> tuple[Array, Array, Array]:
    """Forecasts each window of past values by Bayesian model averaging over the grid.

    Returns the forecasts and their variances, both [windows, horizon], and each window's α, β, φ, γ
    and least-squares slope. Settings are weighted by prior × likelihood, and the likelihood counts
    a window as at most `max_sample_size` values. The variances are for an error of weight 1.
    """
    count = len(pasts)
    forecasts, variances = np.zeros((count, horizon)), np.zeros((count, horizon))
    settings = np.zeros((count, 5))
    for w in range(count):
        y, weight = pasts[w, starts[w] :], weights[w, starts[w] :]
        n, best, total = len(y), np.intp(0), 0.0
        log_weights, rho, last, level, trend, seasons = run_smoothing_filter(
            y, weight, grid, season
        )
        for g in range(len(log_weights)):
            log_weights[g] = grid[5, g] - min(
                max(n - _FITTED_PARAMETER_COUNT, 0), max_sample_size
            ) / 2 * np.log(log_weights[g] + _DIVISION_GUARD)
            best = np.intp(g) if log_weights[g] > log_weights[best] else best
        for g in range(len(log_weights)):
            if log_weights[g] < log_weights[best] - _MAX_LOG_WEIGHT_DEFICIT:
                continue
            share = np.exp(log_weights[g] - log_weights[best])
            phi_sum = 0.0
            rho_h = 1.0
            growth = 1.0
            total += share
            for k in range(4):
                settings[w, k] += share * grid[k, g]
            for h in range(horizon):
                phi_sum, rho_h = grid[2, g] * (1 + phi_sum), rho_h * rho[g]  # φ + ... + φʰ, and ρʰ
                ahead = level[g] + phi_sum * trend[g] + seasons[(n + h) % season, g]
                forecasts[w, h] += share * (ahead + rho_h * last[g])
                variances[w, h] += share * growth
                lasting = grid[0, g] + phi_sum * grid[1, g] + grid[3, g] * ((h + 1) % season == 0)
                growth += (lasting + rho_h) ** 2
        variance = _recent_error_variance(y, weight, grid, best, season)
        for h in range(horizon):
            forecasts[w, h] /= total
            variances[w, h] *= variance / total * (1 + h / n)  # the trend is only an estimate
        for k in range(4):
            settings[w, k] /= total
        settings[w, 4] = linear_trend_slope(y)
    return forecasts, variances, settings
