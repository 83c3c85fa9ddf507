"""Holidays, days of the month, the local clock, and days on which nothing is sold."""

import holidays
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from shop import ends, forecast, noisy, of_values, stacked

import fivefold as ff

DAYS = pd.date_range("2021-01-01", "2024-12-31")
WEEK = 500 * (1 + 0.2 * (DAYS.day_of_week >= 5))
ENGLAND = pd.DatetimeIndex(holidays.country_holidays("GB", "ENG", range(2021, 2025)))


@pytest.mark.parametrize(
    ("special", "factor", "options"),
    [
        ((DAYS.month == 12) & (DAYS.day == 25), 0.2, {}),  # in a leap year
        ((DAYS.month == 12) & (DAYS.day == 25), 0.2, {"metric": "mase"}),
        (DAYS.isin(pd.date_range(DAYS[0], DAYS[-1], freq="BME")), 3, {}),
        (DAYS.isin(pd.date_range(DAYS[0], DAYS[-1], freq="BME")), 3, {"metric": "mase"}),
        (DAYS.isin(pd.date_range(DAYS[0], DAYS[-1], freq="BMS")), 2, {}),
        (DAYS.isin(pd.date_range(DAYS[0], DAYS[-1], freq="WOM-2TUE")), 1.5, {}),
        (DAYS.is_month_end, 2, {}),
        ((DAYS.month == 11) & (DAYS.day_of_week == 3) & ((DAYS.day - 1) // 7 == 3), 0.5, {}),
        (DAYS.isin(ENGLAND), 0.4, {"holidays": "gb-eng"}),
    ],
)
def test_a_special_day_is_forecast_on_that_day(special, factor, options):
    usual = WEEK * np.where(special, factor, 1)
    horizon = 300 if "holidays" in options else 45  # as far back as Easter
    prediction, _, _ = ends(of_values(DAYS, noisy(usual), horizon, **options).predict())
    assert_allclose(prediction, usual[-horizon:], rtol=0.08)


def test_noise_is_given_no_special_days():
    table = stacked(
        DAYS, **{f"p{k}": np.random.default_rng(k).poisson(2**k / 8, 1461) for k in range(9)}
    )
    reasons = forecast(table, 90, series="item").explain()
    assert (reasons["holiday"] != 0).mean() < 0.005


def test_a_holiday_that_moves_is_followed_in_weeks():
    weeks = pd.date_range("2019-01-07", "2024-05-27", freq="W-MON")
    fridays = [
        day
        for day, name in holidays.DE(years=range(2019, 2025)).items()
        if day.weekday() == 4 and day.month in (3, 4)
    ]
    usual = np.where(weeks.isin(pd.DatetimeIndex(fridays) - pd.Timedelta(days=4)), 200.0, 100.0)
    prediction, _, _ = ends(of_values(weeks, noisy(usual), 16, holidays="DE").predict())
    assert_allclose(prediction, usual[-16:], rtol=0.1)


def test_a_place_without_holidays_is_named():
    with pytest.raises(ff.InputError, match="no holidays of 'US-XX'"):
        of_values(DAYS, WEEK, 7, holidays="US-XX")
    with pytest.raises(ff.InputError, match="holidays need dates"):
        of_values(np.arange(30), np.arange(30), 7, holidays="US")


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize(
    ("zone", "step", "end"),
    [
        ("Europe/Paris", "h", "2023-10-31"),
        ("America/New_York", "30min", "2024-03-12"),
        ("Australia/Sydney", "h", "2024-04-20"),  # the change is in the past
    ],
)
def test_a_peak_keeps_its_local_hour(zone, step, end, as_text):
    times = pd.date_range(end=end, periods=12_000 if as_text else 1200, freq=step, tz=zone)
    usual, horizon = np.where(times.hour == 8, 50.0, 10.0), 144
    answer = of_values(
        times.map(pd.Timestamp.isoformat) if as_text else times, noisy(usual), horizon
    ).predict()
    assert [t.isoformat() for t in answer["when"]] == [t.isoformat() for t in times[-horizon:]]
    assert_allclose(answer["prediction"], usual[-horizon:], rtol=0.1)


def test_a_closed_weekday_and_closed_days_are_zero_with_no_band():
    days, rng = DAYS[:214], np.random.default_rng(0)
    shut = (rng.random(len(days)) < 0.08) | (days == days[-3])
    closed = shut | (days.day_of_week == 6)
    table = stacked(days, a=rng.poisson(100 * ~closed), rare=rng.poisson(0.1 * ~closed))
    table["state"] = np.tile(np.where(shut, "closed", "open"), 2)
    later = table.when > days[-15]
    forecaster = forecast(table[~later], 14, series="item", known="state")
    prediction, _, high = ends(forecaster.predict(table[later]))
    assert not high[np.tile(closed[-14:], 2)].any()
    assert_allclose(prediction[:14], 100 * ~closed[-14:], rtol=0.05)


def test_a_holiday_on_which_nothing_sells_is_zero():
    closed = (DAYS.month == 12) & (DAYS.day == 25)
    _, _, high = ends(of_values(DAYS, noisy(WEEK * ~closed), 14).predict())
    assert np.array_equal(high == 0, closed[-14:])


def test_a_strong_offer_is_no_special_day_and_its_band_is_wider():
    offer = np.random.default_rng(0).random(len(DAYS)) < 0.08
    offer[-3:] = True
    table = pd.DataFrame({"when": DAYS, "offer": offer, "y": noisy(100 + 400.0 * offer, 0.05)})
    forecaster = forecast(table[-744:-14], 14, known="offer")
    prediction, low, high = ends(forecaster.predict(table))
    assert_allclose(prediction, 100 + 400 * offer[-14:], rtol=0.06)
    assert not forecaster.explain(table)["holiday"].to_numpy().any()
    assert (high - low)[-1] > 2.5 * (high - low)[~offer[-14:]].max()
