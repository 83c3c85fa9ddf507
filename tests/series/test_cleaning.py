"""Shocks, doubtful last values, and the range that a series keeps to."""

import numpy as np
import pandas as pd
import pytest
from frames import codes
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from shop import ends, forecast, noisy, of_values, stacked

from fivefold.kernels.shocks import running_median


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.integers(-5, 5), min_size=1, max_size=20), st.integers(0, 6))
def test_the_running_median_is_that_of_pandas(values, reach):
    y = pd.Series(values, dtype=float)
    expected = y.rolling(2 * reach + 1, min_periods=1, center=True).median()
    assert_allclose(running_median(y.to_numpy(copy=True), reach), expected)


@pytest.mark.parametrize("depth", [0.05, 0.4, 2.5])
@pytest.mark.parametrize(("step", "year", "years"), [("MS", 12, 6), ("W", 52, 4), ("D", 365, 4)])
def test_a_shock_is_set_aside(step, year, years, depth):
    times = pd.date_range(end="2022-06-01", periods=year * years, freq=step)
    usual = 1000 * (1 + 0.25 * np.sin(2 * np.pi * times.day_of_year / 365.25))
    shock, horizon = (times >= "2020-03-15") & (times < "2020-06-15"), year // 2
    calm, shaken = (
        of_values(times, noisy(usual * np.where(shock, factor, 1)), horizon)
        for factor in (1, depth)
    )
    assert "shock" in codes(shaken) - codes(calm)
    (_, least, most), (prediction, low, high) = ends(calm.predict()), ends(shaken.predict())
    assert_allclose(prediction, usual[-horizon:], rtol=0.08)
    assert np.mean(high - low) < 1.5 * np.mean(most - least)


def test_a_new_level_a_yearly_peak_and_small_counts_are_no_shocks():
    days, rng = pd.date_range("2021-01-01", "2023-09-30"), np.random.default_rng(0)
    table = stacked(
        days,
        moved=noisy(np.where(days > "2023-03-01", 300, 100)),
        peaks=noisy(np.where(days.month == 12, 300, 100)),
        **{f"p{k}": rng.poisson(k / 4, len(days)) for k in range(1, 12)},
    )
    assert not {"shock", "last_value"} & codes(forecast(table, 14, series="item"))


@pytest.mark.parametrize("metric", ["rmsse", "mase"])
@pytest.mark.parametrize(("step", "last"), [("D", 99999), ("D", -999), ("MS", 300), ("W", 140)])
def test_a_last_value_far_from_the_rest_is_doubted(step, last, metric):
    times = pd.date_range("2020-01-01", periods=40, freq=step)
    table = pd.DataFrame({"when": times, "y": [*noisy(np.full(39, 1000), 0.05), last]})
    forecaster = forecast(table, 3, metric=metric)
    assert "last_value" in codes(forecaster)
    with pytest.warns(UserWarning, match=f"doubted and not used, such as {last}"):
        answer = forecaster.predict(history=table)
    assert answer.equals(forecaster.predict())
    assert_allclose(answer["prediction"], 1000, rtol=0.06)
    assert answer["when"][0] > times[-1] and answer["high"].max() < 1250


def test_a_month_that_is_only_begun_shows_in_the_total_of_noisy_series():
    months, rng = pd.date_range("2021-01-01", periods=36, freq="MS"), np.random.default_rng(0)
    usual = np.append(np.full(35, 12), 4)
    table = stacked(months, **{f"p{k}": rng.poisson(usual) for k in range(40)})
    forecaster = forecast(table, 2, series="item")
    assert "last_value" in codes(forecaster) and forecaster.predict()["prediction"].mean() > 11.5


@pytest.mark.parametrize("cap", [100, 1, 250])
def test_a_cap_is_kept(cap):
    days = pd.date_range("2024-01-01", periods=200)
    demand = noisy(np.linspace(0.7, 1.02, 200) + 0.1 * (days.day_of_week > 4), 0.04)
    prediction, _, high = ends(of_values(days, cap * demand.clip(max=1), 14).predict())
    assert high.max() == cap and prediction.min() > 0.9 * cap


@pytest.mark.parametrize(
    ("name", "whole", "passes"),
    [("y", False, True), ("balance", True, True), ("y", True, False), ("sales", False, False)],
)
def test_a_balance_may_fall_through_zero_but_sales_may_not(name, whole, passes):
    values = 1000 - 9.8 * np.arange(100) + np.random.default_rng(0).normal(0, 5, 100)
    table = pd.DataFrame(
        {"when": pd.date_range("2024-01-01", periods=100), name: values.round(0 if whole else 2)}
    )
    prediction, low, high = ends(forecast(table, 20, name).predict())
    assert (prediction[-1] < -100 and low[-1] < high[-1]) if passes else low.min() == 0


@pytest.mark.parametrize(
    ("months", "start", "length", "depth"), [(36, 26, 5, 0.3), (30, 20, 2, 0.5)]
)
def test_a_shock_is_found_in_a_short_history(months, start, length, depth):
    times = pd.date_range("2019-01-01", periods=months + 6, freq="MS")
    usual = 1000 + 200 * np.sin(np.pi * np.arange(len(times)) / 6)
    values = noisy(usual, 0.015)
    values[start : start + length] *= depth
    assert_allclose(of_values(times, values, 6).predict()["prediction"], usual[-6:], rtol=0.06)
