"""The classical methods against plain loops and StatsForecast."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from fivefold.kernels.exponential_smoothing import initial_level_and_trend, run_smoothing_filter
from fivefold.kernels.seasons import (
    interpolate_missing,
    seasonal_effects_and_leverages,
    shrunk_regression_slopes,
)
from fivefold.series.classical_methods import (
    OUTLIER_THRESHOLD,
    PastValues,
    _smoothing_grid,
    fit_classical_methods,
    seasonal_naive,
    unusual_known_value_mask,
)

START = np.zeros(1, np.intp)


def two_series():
    rng, t = np.random.RandomState(0), np.arange(96)
    walk = 100 + np.cumsum(rng.normal(0.5, 1, 96)) + rng.normal(0, 1.5, 96)
    level, season = 100 + t + np.cumsum(rng.normal(0, 1, 96)), 1 + 0.2 * np.sin(2 * np.pi * t / 12)
    return {1: walk, 12: level * season * (1 + rng.normal(0, 0.02, 96))}


# StatsForecast 2.1.1 on those: AutoETS, Theta and SeasonalNaive; and AutoETS's deviations.
STATSFORECAST = {
    1: (
        [151.9, 152.83, 153.75, 154.68, 155.61, 156.54],
        [150.96, 151.14, 151.31, 151.49, 151.66, 151.84],
        [152.06] * 6,
        [2.2, 2.39, 2.61, 2.85, 3.1, 3.38],
    ),
    12: (
        [183.87, 204.74, 216.91, 226.05, 223.24, 205.73],
        [183.22, 204.33, 217.45, 225.99, 221.54, 205.03],
        [178.76, 193.39, 206.29, 216.59, 213.43, 193.52],
        [4.55] * 6,
    ),
}


@pytest.mark.parametrize("season", STATSFORECAST)
def test_forecasts_agree_with_statsforecast(season):
    ets, theta, naive, deviation = STATSFORECAST[season]
    seasons = (season,) * (season > 1)
    pasts = PastValues.with_missing_filled(two_series()[season][None], seasons)
    fits = fit_classical_methods(pasts, seasons, 6)
    assert_allclose(seasonal_naive(pasts, season, 6)[0], naive, atol=0.005)
    assert_allclose(fits.theta_forecast[0], theta, atol=deviation[0] / 2)
    assert np.all(
        np.abs(fits.ets_forecast[0] - ets) < deviation
    )  # it picks one form; we average them
    assert fits.ets_error_std[0, 0] == pytest.approx(deviation[0], rel=0.2)


def test_the_grid_gives_what_a_loop_gives_for_each_setting():
    y, grid = two_series()[12], _smoothing_grid(True)
    weights = np.random.default_rng(0).random(len(y))
    squares, rho, _, levels, trends, seasons = run_smoothing_filter(y, weights, grid, 12)
    starts = initial_level_and_trend(y, grid)
    for g in range(0, grid.shape[1], 7):
        (alpha, beta, phi, gamma, most, _), errors = grid[:, g], []
        level, trend, season = starts[0][g], starts[1][g], [0.0] * 12
        for value in y:
            effect = season.pop(0)
            errors.append(value - (level + phi * trend + effect))
            level, trend = level + phi * trend + alpha * errors[-1], phi * trend + beta * errors[-1]
            season.append(effect + gamma * errors[-1])
        before = np.append(0, errors[:-1])
        slope = np.clip((weights * before) @ errors / (weights @ before**2), 0, most)
        left = weights @ (errors - slope * before) ** 2
        assert_allclose([squares[g], rho[g], levels[g], trends[g]], [left, slope, level, trend])
        assert_allclose(seasons[:, g], season, atol=1e-9)


@pytest.mark.parametrize("season", [4, 7, 24])
def test_a_clean_season_is_found_under_a_trend(season):
    pattern = np.random.default_rng(season).normal(size=season)
    effects = np.tile(pattern - pattern.mean(), 6)
    past = effects[: 5 * season] + 0.3 * np.arange(5 * season)
    assert_allclose(
        seasonal_effects_and_leverages(past[None], START, season, season)[0][0], effects, atol=1e-6
    )


def test_only_lone_outliers_that_do_not_recur_are_left_out():
    pasts = 100 + np.random.default_rng(0).normal(size=(6, 120))
    pasts[0, 100] = 10_000
    pasts[1, [40, 92]] = 150  # a yearly event
    pasts[2, 100:] = 150  # a new level
    pasts[3, -1] = 150  # perhaps one
    pasts[4] = np.arange(120) == 100  # a rare sale
    offer = np.zeros((6, 1, 120))
    pasts[5, 70], offer[5, 0, 70] = 150, 1
    cleaned = PastValues.with_missing_filled(pasts, (52,)).without_outliers(
        (52,), unusual_known_value_mask(offer), OUTLIER_THRESHOLD
    )
    assert np.argwhere(~cleaned.is_observed).tolist() == [[0, 100]]
    assert cleaned.values[0, 100] == pytest.approx(100, abs=3)


def test_a_random_walk_is_seldom_given_a_long_season():
    walks = np.random.default_rng(0).normal(size=(100, 900)).cumsum(axis=1)
    effects = seasonal_effects_and_leverages(walks, np.zeros(100, np.intp), 365, 0)[0]
    assert effects.any(axis=1).mean() < 0.15


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.one_of(st.just(np.nan), st.floats(-9, 9)), max_size=12))
def test_missing_values_are_filled_as_numpy_does(rest):
    y = np.array([1.0, *rest])
    seen = np.flatnonzero(~np.isnan(y))
    expected = np.interp(np.arange(len(y)), seen, y[seen])
    assert_allclose(interpolate_missing(y[None], START)[0], expected, atol=1e-9)


def test_clear_slopes_are_those_of_least_squares():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3, 200))
    y = [3, -2, 0] @ X + rng.normal(0, 0.1, 200)
    slopes = shrunk_regression_slopes(y[None], X[None])[0]
    assert_allclose(slopes[:2], np.linalg.lstsq(X.T, y)[0][:2], rtol=1e-3)
    assert slopes[2] == 0
