"""Times without a row, series that stop, and series that have only begun."""

import numpy as np
import pandas as pd
import pytest
from frames import codes
from numpy.testing import assert_allclose
from shop import ends, forecast, noisy, stacked

import fivefold as ff

DAYS = pd.date_range("2024-01-01", periods=200)


def counts(rate, items=20):
    rng = np.random.default_rng(0)
    return stacked(DAYS, **{f"p{k}": rng.poisson(rate, len(DAYS)) for k in range(items)})


@pytest.mark.parametrize("rate", [0.08, 1.2, 4])
def test_a_log_of_sales_is_forecast_as_if_it_had_its_zeros(rate):
    table = counts(rate, 60)
    whole, log = (forecast(t, 14, series="item") for t in (table, table[table.y > 0]))
    assert (whole.summary["absent"], log.summary["absent"]) == ("unknown", "zero")
    assert "absent_times" in codes(log)
    ours, theirs = (f.predict().sort("item", "when") for f in (log, whole))
    assert ours["when"].equals(theirs["when"])
    assert ours["prediction"].mean() == pytest.approx(theirs["prediction"].mean(), rel=0.1)
    assert ours["prediction"].mean() == pytest.approx(rate, rel=0.2)


def test_the_guess_can_be_changed_both_ways():
    log = (table := counts(0.5))[table.y > 0]
    unknown = forecast(log, 7, series="item", absent="unknown").predict()["prediction"]
    amounts = forecast(log.assign(y=log.y * 2.5), 7, series="item", absent="zero").predict()
    assert unknown.mean() > 1 and amounts["prediction"].mean() == pytest.approx(1.25, rel=0.2)


def test_a_price_that_is_absent_with_the_sales_does_not_foretell_them():
    table = counts(0.7).assign(price=np.tile(1 + np.arange(200) // 10 % 2, 20))
    past, later = table[(table.y > 0) & (table.when < DAYS[-7])], table[table.when >= DAYS[-7]]
    forecaster = forecast(past, 7, series="item", known="price", families="trees")
    assert forecaster.predict(later)["prediction"].mean() == pytest.approx(0.7, rel=0.2)


@pytest.mark.parametrize("shared", [True, False])
def test_an_offer_is_not_carried_over_the_days_without_a_sale(shared):
    rng = np.random.default_rng(0)
    offer = np.tile(rng.random(200) < 0.2, 20) if shared else rng.random(4000) < 0.2
    table = counts(1).assign(offer=offer, y=rng.poisson(0.4 + 2 * offer))
    past, later = table[(table.y > 0) & (table.when < DAYS[-14])], table[table.when >= DAYS[-14]]
    forecaster = forecast(past, 14, series="item", known="offer")
    means = forecaster.predict(later).to_pandas().merge(later).groupby("offer").prediction.mean()
    assert_allclose(means, [0.4, 2.4], rtol=0.15)
    assert "known_guessed" in codes(forecaster)


def test_a_log_of_one_product_does_not_say_that_the_others_sold_nothing():
    log = (table := counts(3))[table.y > 0]
    forecaster, later = (
        forecast(log[log.when < DAYS[-7]], 7, series="item"),
        log[log.when >= DAYS[-7]],
    )
    errors = forecaster.predict().to_pandas().merge(table).eval("abs(prediction - y)")
    assert forecaster.evaluate(later)["mae"]["value"] == pytest.approx(errors.mean())
    with pytest.warns(UserWarning, match="Only the 1 series"):
        assert forecaster.evaluate(later[later.item == "p0"])["mae"]["value"] < 2.5


def test_a_live_series_is_forecast_from_the_last_date_and_an_ended_one_is_named():
    table = stacked(DAYS, **dict.fromkeys("abcd", noisy(np.full(200, 50.0))))
    last = table.item.map({"a": DAYS[-1], "b": DAYS[-1], "c": DAYS[-3], "d": DAYS[99]})
    forecaster = forecast(table[table.when <= last], 7, series="item")
    assert forecaster.predict()["when"][::7].to_list() == [DAYS[-1] + DAYS.freq] * 3 + [DAYS[100]]
    assert "ended_series" in codes(forecaster)


@pytest.mark.parametrize("sales", [noisy(np.full(200, 30.0)), np.arange(200) % 3 + 1])
@pytest.mark.parametrize("kept", [DAYS.day == 1, DAYS.is_month_end])
def test_a_series_with_another_step_is_named(kept, sales):
    table = stacked(DAYS, daily=sales, monthly=np.where(kept, 900, np.nan)).dropna()
    with pytest.raises(ff.InputError, match=r"item 'monthly' has a step of 1 month.* is 1 day"):
        forecast(table, 7, series="item")


@pytest.fixture(scope="module")
def kinds():
    """Ices sell at weekends and lunches on weekdays."""
    weekend, rng = DAYS.day_of_week >= 5, np.random.default_rng(0)
    patterns = {"ice": np.where(weekend, 300, 100), "lunch": np.where(weekend, 10, 30)}
    items = {
        f"{kind} {k}": noisy(rng.uniform(0.8, 1.2) * usual, 0.1, k)
        for kind, usual in patterns.items()
        for k in range(6)
    }
    table = stacked(
        DAYS,
        **items,
        **{"ice young": 0.5 * patterns["ice"][-3:], "lunch one": [30.0], "ice new": [np.nan]},
    )
    return table.assign(kind=table.item.str.split().str[0])


def test_new_series_borrow_from_their_like(kinds):
    forecaster = forecast(kinds, 7, series="item")
    assert forecaster.summary["peers"] == "kind" and "empty_series" not in codes(forecaster)
    launch = pd.DataFrame({"item": ["lunch later"], "kind": ["lunch"]})
    answers = forecaster.predict(launch).partition_by("item", as_dict=True)
    weekend = answers["ice 0",]["when"].dt.weekday().to_numpy() > 5
    expected = {
        "ice young": (165, 55),
        "lunch one": (10, 30),
        "ice new": (300, 100),
        "lunch later": (10, 30),
    }
    for name, usual in expected.items():
        assert_allclose(answers[name,]["prediction"], np.where(weekend, *usual), rtol=0.25)
    assert forecaster.explain().filter(item="ice new")["level"].mean() == pytest.approx(
        157, rel=0.2
    )
    assert forecaster.predict(history=kinds.drop(columns="kind")).equals(forecaster.predict())


@pytest.mark.parametrize("value", [3, 50])
def test_a_series_of_one_value_has_a_wider_band_than_those_of_its_size(value):
    table = counts(value)
    table = pd.concat([table, table[-1:].assign(item="new", y=value)])
    _, low, high = ends(forecast(table, 7, series="item").predict())
    widths = (high - low).reshape(-1, 7).mean(axis=1)
    assert widths[-1] > widths[:-1].max()
