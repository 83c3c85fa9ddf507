import json
import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from frames import codes, codes_in_order
from numpy.testing import assert_allclose, assert_array_equal

import fivefold as ff
from fivefold.budget import Budget
from fivefold.forecasting.sealing import read_series_table, seal_series
from fivefold.forecasting.training_windows import TrainingWindows, WindowCounts
from fivefold.series.forecast_limits import ForecastLimits
from fivefold.series.options import ForecastOptions
from fivefold.series.peers import PeerSimilarity
from fivefold.tuning.warmup import record_machine_slowness

HORIZON = 7
SHOPS = {"time": "day", "horizon": HORIZON, "series": "shop", "threads": 1}
CLASSICAL = {"families": ["ets", "theta"], "trials": 2}


def shops(count=6, days=105, seed=0):
    """A weekly pattern, and offers that add a half."""
    rng, parts = np.random.default_rng(seed), []
    for shop in range(count):
        times = pd.date_range(end="2024-06-30", periods=days - 3 * (shop % 4))
        offer = rng.random(len(times)) < 0.2
        usual = 10.0 ** (1 + shop % 3) * (1 + 0.3 * (times.day_of_week >= 5)) * (1 + 0.5 * offer)
        units = usual * rng.normal(1, 0.04, len(times))
        parts.append(pd.DataFrame({"shop": shop, "day": times, "offer": offer, "units": units}))
    return pd.concat(parts, ignore_index=True)


def split(table):
    later = table.day > table.day.max() - pd.Timedelta(days=HORIZON)
    return table[~later], table[later]


PAST, FUTURE = split(shops())
SEARCH = SHOPS | {"known": "offer", "trials": 6}


@pytest.fixture(scope="module")
def forecaster():
    return ff.forecast(PAST, "units", **SEARCH)


def test_it_learns_the_week_and_the_known_column(forecaster):
    answer, summary = forecaster.predict(FUTURE.drop(columns="units")), forecaster.summary
    assert answer.columns == ["shop", "day", "prediction", "low", "high"]
    assert answer["shop"].to_list() == FUTURE.shop.tolist()
    assert answer["day"].to_list() == FUTURE.day.tolist()
    assert np.abs(answer["prediction"].to_numpy() / FUTURE.units - 1).mean() < 0.05
    assert (
        summary["test"]["scores"]["mase"]["value"] < summary["test"]["seasonal_naive"]["mase"] / 2
    )
    families = {row["family"] for row in summary["leaderboard"]}
    assert families == {"combination", "ets", "theta", "seasonal_naive", "linear", "trees"}
    assert sum(summary["weights"].values()) == pytest.approx(1)
    assert json.loads(json.dumps(summary, allow_nan=False)) == summary


def test_the_scores_of_seasonal_naive_are_the_textbook_ones():
    summary = ff.forecast(PAST, "units", families="seasonal_naive", trials=1, **SHOPS).summary
    series = [rows.units.to_numpy() for _, rows in PAST.groupby("shop")]
    changes = [np.abs(y[7:] - y[:-7]) for y in series]
    mase = np.mean([each[-7:].mean() / each[:-7].mean() for each in changes])
    assert summary["test"]["seasonal_naive"]["mase"] == pytest.approx(mase)
    assert summary["test"]["scores"]["mase"]["value"] == pytest.approx(mase, rel=1e-5)


def test_changing_the_test_changes_no_choice(forecaster):
    changed = PAST.copy()
    last = split(PAST)[1].index
    changed.loc[last, "units"], changed.loc[last, "offer"] = -1e6, True
    ours, theirs = forecaster.summary, ff.forecast(changed, "units", **SEARCH).summary
    for summary in (ours := json.loads(json.dumps(ours)), theirs):
        for row in summary["leaderboard"]:
            del row["seconds"]
    for key in ("leaderboard", "backtest", "weights", "metric", "seasons"):
        assert ours[key] == theirs[key]
    assert theirs["test"]["scores"]["mase"]["value"] > 100


def test_changing_the_future_changes_no_feature_or_scale_before_it():
    def lessons(table):
        options = ForecastOptions(table, "units", known="offer", test_size=0, **SHOPS)
        problem = seal_series(read_series_table(options), options)
        # Which columns group the series, and how alike they are, is learned from all training rows.
        framing = replace(
            problem.framing,
            likeness=PeerSimilarity(0.5, 0.2, 1.0),
            limits=ForecastLimits(False, np.inf, ()),
        )
        snapshot = replace(problem.training_snapshot, framing=framing)
        return TrainingWindows.from_snapshot(snapshot, WindowCounts(200, 2000), "rmsse", seed=0)

    table = PAST.drop(index=range(40, 90, 6))
    later = table.day > table.day.max() - pd.Timedelta(days=20)
    ours, theirs = lessons(table), lessons(table.assign(units=table.units.where(~later, -1e6)))
    before = ours.origin_steps_from_end >= 20
    assert before.any()
    for name in ("features", "classical_forecast", "expected_error", "naive_error_scale", "floor"):
        first, second = getattr(ours.windows, name), getattr(theirs.windows, name)
        assert_array_equal(first[before], second[before])
        assert not np.array_equal(first[~before], second[~before])
    windows = ours.windows
    folds = ours.search_problem(seed=0).folds
    assert folds
    for fold in folds:
        for series in range(6):
            train, held = (
                rows[windows.series_indices[rows] == series] for rows in (fold.train, fold.held)
            )
            assert (windows.origin + windows.step_ahead)[train].max() < windows.origin[held].min()


def test_it_learns_from_the_test_before_it_predicts():
    table = PAST.assign(units=PAST.units + 5000 * (PAST.day >= split(PAST)[1].day.min()))
    assert ff.forecast(table, "units", **SHOPS | CLASSICAL).predict()["prediction"].min() > 4000


def test_bands_hold_their_share_and_widen():
    walks = 500 + np.random.default_rng(0).normal(size=(150, 46)).cumsum(axis=1)
    table = pl.DataFrame({"s": np.arange(150).repeat(40), "t": np.tile(np.arange(40), 150)})
    table = table.with_columns(y=walks[:, :40].ravel())
    forecaster = ff.forecast(table, "y", time="t", horizon=6, series="s", threads=1, **CLASSICAL)
    for level in (0.5, 0.8, 0.95):
        low, high = (
            forecaster.predict(level=level)[end].to_numpy().reshape(-1, 6)
            for end in ("low", "high")
        )
        assert np.mean((low <= walks[:, 40:]) & (walks[:, 40:] <= high)) == pytest.approx(
            level, abs=0.06
        )
        assert (high - low)[:, 5].mean() > 2 * (high - low)[:, 0].mean()


def test_bands_hold_at_steps_that_no_backtest_reaches():
    walks = 500 + np.random.default_rng(0).normal(size=(300, 54)).cumsum(axis=1)
    table = pl.DataFrame({"s": np.arange(300).repeat(24), "t": np.tile(np.arange(24), 300)})
    table = table.with_columns(y=walks[:, :24].ravel())
    answer = ff.forecast(table, "y", time="t", horizon=30, series="s", **CLASSICAL).predict()
    low, high = (answer[end].to_numpy().reshape(-1, 30) for end in ("low", "high"))
    held = ((low <= walks[:, 24:]) & (walks[:, 24:] <= high)).mean(axis=0)
    assert held.min() > 0.7 and held.max() < 0.9


@pytest.mark.parametrize("sold", [0.2, 0.7])
def test_lumpy_sales_get_their_mean_unless_the_median_is_asked_for(sold):
    rng = np.random.default_rng(0)
    table = shops(count=24)
    table = table.assign(units=rng.geometric(1 / 3, len(table)) * (rng.random(len(table)) < sold))
    forecaster = ff.forecast(table, "units", **SHOPS | CLASSICAL)
    answer = forecaster.predict()
    assert forecaster.summary["metric"] == "rmsse"
    assert answer["prediction"].mean() == pytest.approx(3 * sold, rel=0.15)
    assert answer["low"].min() == 0
    bias = forecaster.summary["test"]["scores"]["bias"]
    assert bias["low"] < 0 < bias["high"]
    median = ff.forecast(table, "units", metric="mae", families="linear", trials=1, **SHOPS)
    assert median.predict()["prediction"].mean() < 0.8 * 3 * sold


def test_short_and_constant_series_get_sensible_forecasts(forecaster):
    cases = {"one": [5], "three": [20, 22, 21], "zero": [0] * 30, "flat": [-4] * 30}
    days = pd.date_range("2024-01-01", periods=40)
    history = pd.concat(
        pd.DataFrame({"shop": name, "day": days[: len(y)], "offer": False, "units": y})
        for name, y in cases.items()
    )
    future = pd.concat(pd.DataFrame({"shop": name, "day": days, "offer": False}) for name in cases)
    alone = ff.forecast(history[history.shop == "three"], "units", **SHOPS)
    assert codes_in_order(alone) == ["no_test", "no_backtest"]
    answers = [*forecaster.predict(future, history).partition_by("shop"), alone.predict()]
    for answer, level in zip(answers, [5, 21, 0, -4, 21], strict=True):
        assert_allclose(answer["prediction"], level, rtol=0.25)
        assert (answer["low"] < answer["high"]).all() == (level > 0)


def test_a_saved_forecaster_answers_as_it_did(forecaster, tmp_path):
    forecaster.save(tmp_path / "shops.ff")
    loaded, answer = ff.load(tmp_path / "shops.ff"), forecaster.predict(FUTURE)
    assert loaded.summary == forecaster.summary
    assert loaded.predict(FUTURE).equals(answer)
    assert loaded.predict(FUTURE, history=PAST).equals(answer)


def test_a_history_may_hold_the_future_and_come_from_a_database(forecaster, tmp_path):
    both, answer = pd.concat([PAST, FUTURE.assign(units=np.nan)]), forecaster.predict(FUTURE)
    assert forecaster.predict(history=both).equals(answer)
    with closing(sqlite3.connect(tmp_path / "shops.db")) as database:
        both.to_sql("sales", database, index=False)
    url, query = f"sqlite:///{tmp_path / 'shops.db'}", "select * from sales"
    assert forecaster.predict(history=url, query=query).equals(answer)
    assert forecaster.predict(url, PAST, query=query).equals(answer)


def test_the_time_and_the_series_may_be_a_frame_s_index():
    indexed = PAST.set_index(["shop", "day"])
    ours, plain = (ff.forecast(table, "units", **SHOPS | CLASSICAL) for table in (indexed, PAST))
    assert ours.predict().equals(plain.predict())
    assert plain.predict(history=indexed).equals(plain.predict())


def test_one_wild_value_does_not_move_the_forecast(forecaster):
    wild = PAST.assign(units=PAST.units.where(PAST.day != "2024-06-18", 1e6))
    ours, usual = (forecaster.predict(FUTURE, table)["prediction"] for table in (wild, PAST))
    assert_allclose(ours, usual, rtol=0.1)


def test_a_series_with_no_value_is_named(forecaster):
    with pytest.warns(UserWarning, match="leaves out 1, such as that of shop '2'"):
        answer = forecaster.predict(FUTURE, PAST.assign(units=PAST.units.where(PAST.shop != 2)))
    assert 2 not in answer["shop"]


def test_reasons_add_up_and_name_the_known_column(forecaster):
    reasons = forecaster.explain(FUTURE)
    assert reasons.columns[2:] == ["level", "season", "holiday", "offer", "adjustment"]
    assert_allclose(reasons[:, 2:].sum_horizontal(), forecaster.predict(FUTURE)["prediction"])
    size = 10.0 ** (1 + FUTURE.shop.to_numpy() % 3)
    assert_allclose(reasons["offer"] / size, 0.55 * FUTURE.offer, atol=0.15)
    weekend = FUTURE.day.dt.day_of_week.to_numpy() >= 5
    assert_allclose(reasons["season"] / size, 0.3 * (weekend - 2 / 7), atol=0.08)


def test_actual_values_are_scored_as_they_arrive(forecaster):
    answer = (
        forecaster.predict(FUTURE)
        .to_pandas()
        .merge(FUTURE.reset_index(drop=True)[["units"]], left_index=True, right_index=True)
    )
    early = FUTURE.day < FUTURE.day.min() + pd.Timedelta(days=3)
    scores = forecaster.evaluate(pd.concat([PAST, FUTURE[early]]), strict=True)
    seen = answer[early.to_numpy()]
    assert scores["mae"]["value"] == pytest.approx((seen.prediction - seen.units).abs().mean())
    assert scores["bias"]["value"] == pytest.approx(seen.prediction.sum() / seen.units.sum() - 1)
    assert scores["coverage"]["value"] == seen.units.between(seen.low, seen.high).mean()
    assert scores["rmsse"]["expected"] == forecaster.summary["test"]["scores"]["rmsse"]["value"]
    assert scores["rmsse"]["worse"] is False
    assert forecaster.evaluate(FUTURE.assign(units=1.5 * FUTURE.units), strict=True)["rmsse"][
        "worse"
    ]
    with pytest.raises(ff.InputError, match="ends at 2024-06-23"):
        forecaster.evaluate(PAST)


def test_past_the_horizon_it_is_scored_from_later_origins():
    table = shops(count=2)
    earlier, last = split(table)
    forecaster = ff.forecast(split(earlier)[0], "units", **SHOPS | CLASSICAL)
    answers = pl.concat([forecaster.predict(), forecaster.predict(history=earlier)])
    errors = answers["prediction"].to_numpy() - pd.concat([split(earlier)[1], last]).units
    assert forecaster.evaluate(table)["mae"]["value"] == pytest.approx(errors.abs().mean())


def test_odd_known_values_are_met_as_a_model_meets_them():
    table = shops().assign(price=lambda rows: 4 - rows.offer + rows.index % 3 / 10)
    past, future = split(table)
    forecaster = ff.forecast(past, "units", known="price", **SHOPS | CLASSICAL)
    with pytest.warns(UserWarning, match="'price' lie far outside the range"):
        forecaster.predict(future.assign(price=100 * future.price))
    blank = future.index % 5 == 0
    with pytest.warns(UserWarning, match="'price' is missing in some steps ahead"):
        unsure = forecaster.predict(future.assign(price=future.price.mask(blank)))
    sure = forecaster.predict(future)
    assert unsure.filter(~blank).equals(sure.filter(~blank))
    widths = [(answer["high"] - answer["low"]).filter(blank) for answer in (unsure, sure)]
    assert (widths[0] > 1.5 * widths[1]).all()


def test_a_journal_resumes_and_refuses_another_search(forecaster, tmp_path):
    journal = tmp_path / "search.ffj"
    ff.forecast(PAST, "units", journal=journal, **SEARCH | {"trials": 4})
    resumed = ff.forecast(PAST, "units", journal=journal, **SEARCH)
    assert resumed.predict(FUTURE).equals(forecaster.predict(FUTURE))
    written = journal.read_bytes()
    ff.forecast(PAST, "units", journal=journal, **SEARCH)
    assert journal.read_bytes() == written
    with pytest.raises(ff.InputError, match="horizon was 7 and is now 5"):
        ff.forecast(PAST, "units", journal=journal, **SEARCH | {"horizon": 5})
    with pytest.raises(ff.InputError, match="training rows differ"):
        ff.forecast(PAST[1:], "units", journal=journal, **SEARCH)
    with pytest.raises(ff.InputError, match="task was 'forecast'"):
        ff.fit(PAST, "units", journal=journal, trials=1)
    assert journal.read_bytes() == written


def test_the_report_draws_the_series_and_shows_names_as_text(tmp_path):
    table = PAST[PAST.shop < 2].assign(shop=lambda rows: rows.shop.map({0: "<b>$x$", 1: "B"}))
    ff.forecast(table, "units", **SHOPS | CLASSICAL).report(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert page.count("<figure") == 3
    assert (
        "on average" in page.partition("<main>")[0]
        and "RMSSE" not in page.partition("<details>")[0]
    )
    assert "&lt;b&gt;$x$" in page and "<b>$x$" not in page
    assert all(words in page for words in (">History<", ">Test<", ">Forecast<", "seasonal naive"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "needs the known 'offer'"),
        ({"future": FUTURE.drop(columns="offer")}, "future has no column 'offer'"),
        ({"future": FUTURE[:-1]}, "no row for 1 of the steps ahead, such as 2024-06-30.* shop '5'"),
        ({"future": pd.concat([FUTURE, FUTURE])}, "more than one row"),
        ({"future": FUTURE, "history": PAST[::7]}, "step is 1 day"),
        ({"future": FUTURE, "query": "select 1"}, "query is for a database"),
        ({"future": FUTURE, "level": 80}, "level must be"),
    ],
)
def test_predict_names_what_is_wrong(forecaster, arguments, message):
    with pytest.raises(ff.InputError, match=message):
        forecaster.predict(**arguments)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"series": None}, "is repeated.*as series"),
        ({"horizon": 0}, "horizon must be"),
        ({"horizon": 10**9}, "at most 10,000"),
        ({"time": None}, "as time"),
        ({"known": "units"}, "only one of"),
        ({"known": "ofer"}, "Did you mean 'offer'"),
        ({"season": 2.5}, "season must be"),
        ({"metric": "auc"}, "mase, rmsse"),
        ({"absent": "nil"}, "zero, unknown"),
        ({"holidays": True}, "must be a place"),
        ({"totals": "yes"}, "True or False"),
        ({"pretrained": True}, "a folder, or a name"),
        ({"test_size": 0.3}, "last horizon"),
        ({"families": "arima"}, "no family 'arima'"),
        ({"families": ["ets", ff.Family(ff.Learner(), name="ets")], "trials": 1}, "'ets' is taken"),
        ({"budget": -1}, "budget must be"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ff.InputError, match=message):
        ff.forecast(PAST, "units", **SHOPS | options)


def test_under_a_budget_each_classical_method_is_tried_once():
    families = ["ets", "theta", "seasonal_naive"]
    summary = ff.forecast(PAST, "units", families=families, budget=30, **SHOPS).summary
    assert sorted(row["family"] for row in summary["leaderboard"]) == sorted(families)


def test_a_slow_machine_makes_fewer_windows_unless_trials_are_counted(monkeypatch):
    options = ForecastOptions(PAST, "units", **SHOPS)
    problem = seal_series(read_series_table(options), options)

    def windows(slowness, trials=None):
        monkeypatch.setattr("fivefold.tuning.warmup.machine_slowness", lambda: slowness)
        record_machine_slowness(budget := Budget.for_fit(30, trials))
        return WindowCounts.for_budget(problem.training_snapshot, budget).windows

    assert windows(3) == pytest.approx(windows(1) / 3, abs=1)
    assert windows(3, trials=5) == windows(1, trials=5)


def test_a_budget_too_short_for_any_trial_still_gives_a_forecast():
    forecaster = ff.forecast(PAST, "units", budget=1e-3, **SHOPS)
    assert {"short_budget", "no_backtest"} & codes(forecaster)
    assert np.abs(forecaster.predict()["prediction"].to_numpy() / FUTURE.units - 1).mean() < 0.25


@pytest.mark.parametrize("test_size", [0.2, 0])
def test_fit_points_to_forecast_if_the_last_values_beat_it(test_size):
    rng = np.random.default_rng(0)
    table = PAST.assign(shop="s" + PAST.shop.astype(str), x=rng.normal(size=len(PAST)))
    options = {
        "time": "day",
        "trials": 1,
        "families": "linear",
        "threads": 1,
        "test_size": test_size,
    }
    walks = pd.Series(rng.normal(size=len(PAST))).groupby(PAST.shop.to_numpy()).cumsum().to_numpy()
    steps = 50 * (PAST.day > "2024-04-20") * (PAST.shop % 2)
    [warning] = [
        w
        for w in ff.fit(table.assign(units=walks + steps), "units", **options).summary["warnings"]
        if w["code"] == "use_forecast"
    ]
    assert "series='shop'" in warning["message"]
    assert "use_forecast" not in codes(
        ff.fit(table.assign(units=walks + 30 * table.x), "units", **options)
    )
