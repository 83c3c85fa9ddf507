"""Real series' dates. No search is needed for these, so they name one classical family."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
from frames import codes, codes_in_order
from numpy.testing import assert_allclose

import fivefold as ff

QUICK = {"time": "when", "trials": 1, "families": "combination", "test_size": 0, "threads": 1}


def forecast(times, horizon=3, values=None, **options):
    values = 10 + np.arange(len(times)) % 3 if values is None else values
    table = pd.DataFrame({"when": times, "y": values})
    return ff.forecast(table, "y", horizon=horizon, **QUICK | options)


@pytest.mark.parametrize(
    ("step", "count", "seasons"),
    [
        ("15min", 30, [96, 672]),
        ("h", 30, [24, 168]),
        ("bh", 130, [8, 40]),
        ("D", 30, [7, 365]),
        ("B", 30, [5, 261]),
        (pd.offsets.CustomBusinessDay(weekmask="Mon Wed Fri"), 30, [3, 157]),
        ("W-TUE", 30, [52]),
        ("2W", 2, [26]),
        ("SMS", 30, [2, 24]),
        ("SME", 30, [2, 24]),
        ("4W", 30, [13]),
        ("30D", 30, [12]),
        ("35D", 30, [10]),
        ("91D", 30, [4]),
        ("364D", 30, []),
        ("MS", 30, [12]),
        ("ME", 26, [12]),
        ("BME", 30, [12]),
        ("BMS", 30, [12]),
        ("QE", 30, [4]),
        ("YS", 30, []),
    ],
)
def test_the_dates_go_on_as_pandas_would(step, count, seasons):
    times = pd.date_range("2021-01-04", periods=count + 12, freq=step)
    forecaster = forecast(times[:count], 12)
    assert forecaster.predict()["when"].to_list() == list(times[count:].to_pydatetime())
    assert forecaster.summary["seasons"] == seasons
    assert "absent_times" not in codes(forecaster)


@pytest.mark.parametrize("step", ["h", "D", "MS"])
@pytest.mark.parametrize("end", ["2023-03-25", "2023-10-28", "2023-10-31"])
def test_a_zone_is_kept_through_a_change_of_the_clocks(step, end):
    past = pd.date_range(end=end, periods=80, freq=step, tz="Europe/Paris")
    ahead = pd.date_range(past[-1], periods=31, freq=step)[1:]
    forecaster = forecast(past, 30)
    answer = forecaster.predict()["when"]
    assert answer.dtype.time_zone == "Europe/Paris"
    assert [moment.isoformat() for moment in answer] == [moment.isoformat() for moment in ahead]
    assert not {"absent_times", "clock_change"} & codes(forecaster)


@pytest.mark.parametrize(("end", "code"), [("03-28", "absent_times"), ("10-31", "clock_change")])
def test_local_hours_may_skip_or_repeat_one(end, code):
    times = pd.date_range(end=f"2023-{end}", periods=100, freq="h", tz="Europe/Paris")
    forecaster = forecast(times.tz_localize(None))
    assert codes_in_order(forecaster) == [code]
    assert str(forecaster.predict()["when"][0]) == f"2023-{end} 01:00:00"


def test_absent_dates_and_any_order_leave_the_week_in_place():
    times = pd.date_range("2024-01-01", periods=147)
    values = np.where(times.day_of_week == 5, 30.0, 10.0)
    kept = np.append(np.random.default_rng(0).permutation(139)[:110], 139)
    forecaster = forecast(times[kept], 7, values[kept])
    assert codes_in_order(forecaster) == ["absent_times"]
    assert_allclose(forecaster.predict()["prediction"], values[140:], atol=2)


@pytest.mark.parametrize(
    ("times", "following"),
    [
        (["2023Q3", "2023-q4", "Q1 2024"], ["2024-04-01", "2024-07-01"]),
        (["2023M11", "2023m12", "2024 M1"], ["2024-02-01", "2024-03-01"]),
        (["2020-W52", "2020 W53", "2021W1"], ["2021-01-11", "2021-01-18"]),
        (["2022-12-30", "2023-01-30", "2023-02-28"], ["2023-03-30", "2023-04-30"]),
        (["Nov-22", "Dec-22", "Jan-23"], ["2023-02-01", "2023-03-01"]),
        (["99-Nov", "99-Dec", "00-Jan"], ["2000-02-01", "2000-03-01"]),
        ([202350, 202351, 202352], ["202401", "202402"]),
        ([202050, 202051, 202052], ["202053", "202101"]),
        ([202411, 202412, 202501], ["202502", "202503"]),
        ([20240227, 20240228, 20240229], ["20240301", "20240302"]),
        (
            [f"2023-{month}-01T00:00:00+02:00" for month in ("08", "09", "10")],
            ["2023-11-01 00:00:00+02:00", "2023-12-01 00:00:00+02:00"],
        ),
        (
            [f"2023-0{month}-01T00:00:00+0{1 + (month > 3)}:00" for month in range(2, 10)],
            ["2023-10-01 00:00:00+02:00", "2023-11-01 00:00:00+01:00"],
        ),
    ],
)
def test_periods_as_people_write_them(times, following):
    assert list(map(str, forecast(times, 2).predict()["when"])) == following


@pytest.mark.parametrize("ticks", [1, 1000])
def test_unix_times_have_their_seasons(ticks):
    forecaster = forecast(ticks * (1_700_000_000 + 3600 * np.arange(30)), 1)
    assert forecaster.summary["seasons"] == [24, 168]
    assert forecaster.predict()["when"][0] == ticks * (1_700_000_000 + 3600 * 30)


@pytest.mark.parametrize(
    ("parts", "seasons", "following"),
    [
        ({"year": 2023, "month": [10, 11, 12]}, [12], (2024, 1)),
        ({"Month": ["Oct", "November", "Dec"], "Year": 2023}, [12], (1, 2024)),
        ({"yr": 2023, "quarter": ["Q2", "Q3", "Q4"]}, [4], (2024, 1)),
        ({"year": 2023, "week": [50, 51, 52]}, [52], (2024, 1)),
        ({"year": 2024, "month": 2, "day": [27, 28, 29]}, [7, 365], (2024, 3, 1)),
        ({"date": "2024-02-29", "hour": [21, 22, 23]}, [24, 168], (date(2024, 3, 1), 0)),
    ],
)
def test_a_time_may_be_in_several_columns(parts, seasons, following):
    table = pd.DataFrame(parts | {"y": [1.0, 2, 3]})
    forecaster = ff.forecast(table, "y", horizon=1, **QUICK | {"time": list(parts)})
    assert forecaster.summary["seasons"] == seasons
    assert forecaster.predict().select(list(parts)).row(0) == following


def test_years_with_decimals_have_their_season():
    for season in (4, 12):
        assert forecast(np.round(1990 + np.arange(9) / season, 2)).summary["seasons"] == [season]


def test_numbers_count_the_steps():
    assert forecast(range(1990, 2020, 2)).predict()["when"].to_list() == [2020, 2022, 2024]
    answer = forecast(np.round(1990 + np.arange(36) / 12, 2), season=3).predict()
    assert_allclose(answer["when"], 1993 + np.arange(3) / 12, atol=0.01)
    assert_allclose(answer["prediction"], [10, 11, 12], atol=0.01)


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["2024-01-01", "2024-01-02", "2024-01-02"], "2024-01-02 is repeated, in rows 2 and 3"),
        ([202409, 202410, 202411], "could be months or weeks"),
        ([202251, 202252, 202253], "202253.* is not a valid time"),
        (["2009/10", "2010/11", "2011/12"], "years that span two"),
        (["Jan-01", "Jan-02", "Jan-03"], "a day without its year"),
        (["2021", "2022", "2021 Q1", "2021 Q2", "2021 JAN"], "mixes years .*quarters .*months"),
        (["CDID", "Unit", "Notes", "Release", "2021", "2021 Q1"], "mixes .* notes.*'CDID'"),
        (
            ["CDID", "Unit", "Notes", "Release", "2021", "2022"],
            "under the header are notes.*'CDID'",
        ),
        (["soon", "later", "never"], "not a date or a number"),
        (["2024Q3", "2024Q4", "2024Q5"], "not a date or a number in 1 rows, such as row 3"),
        (["2024-01-01"], "time step is unknown"),
        ([1, 2, 3, 4, 5, 6, 10**9], "nearly all steps are absent"),
        ([10, 20, 30, 40, 50, 60, 61], "60 and 61 fall in one step"),
    ],
)
def test_times_that_cannot_be_used_are_named(times, message):
    with pytest.raises(ff.InputError, match=message):
        forecast(times)
