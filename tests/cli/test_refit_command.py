"""`refit` on last month's table and this month's."""

import json
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import fivefold as ff

QUICK = {"trials": 1, "families": "linear", "folds": 2, "threads": 1}


def days(first, count, slope=1):
    rng = np.random.default_rng(first)
    day = [date(2024, 1, 1) + timedelta(first + n // 10) for n in range(10 * count)]
    x, shop = rng.uniform(0, 9, len(day)).round(3), rng.choice(list("abc"), len(day))
    y = (slope * x + (shop == "a") + rng.normal(0, 0.3, len(day))).round(3)
    return pl.DataFrame({"sold_at": day, "x": x, "shop": shop, "y": y})


OLD, JUNE = days(0, 152), days(152, 30, slope=1.5)


@pytest.fixture(scope="module")
def old():
    return ff.fit(OLD, "y", time="sold_at", **QUICK)


def test_it_learns_the_newest_rows_and_is_compared_on_rows_that_neither_saw(old, run):
    old.save("old.ff")
    OLD.write_csv("old.csv")
    JUNE.write_parquet("june.parquet")
    refit = "refit", "old.ff", "old.csv", "june.parquet", "--strict", "--out"
    code, output, _ = run(*refit, "next.ff", "--report", "r.html")
    assert code == 0 and "On 150 rows that neither" in output and "clearly better" in output
    summary = ff.load("next.ff").summary
    assert (summary["trained_through"], summary["rows"]) == ("2024-06-30", 1820)
    assert summary["winner"]["settings"] == old.summary["winner"]["settings"]
    assert summary["previous"]["new"] == summary["test"]["scores"]["rmse"]["value"]
    assert summary["previous"]["old"] == old.evaluate(JUNE[150:])["rmse"]["value"]
    code, _, errors = run("evaluate", "next.ff", "june.parquet")
    assert code == 2 and "were trained on" in errors
    code, _, errors = run(*refit, "old.ff")
    assert code == 2 and "uses that file" in errors


def test_a_clearly_worse_model_exits_with_1(old, run):
    old.save("old.ff")
    pl.concat([days(152, 15, slope=3), days(167, 5)]).write_csv("t.csv")
    code, output, _ = run("refit", "old.ff", "t.csv", "--strict", "--json")
    assert code == 1 and json.loads(output)["previous"]["verdict"] == "worse"


def test_with_no_new_rows_it_says_that_there_is_no_comparison(old):
    assert "trained on all" in old.refit(OLD).summary["previous"]["reason"]


def test_without_time_the_old_models_training_rows_are_left_out():
    old = ff.fit(OLD, "y", time=False, **QUICK)
    new = old.refit([OLD, JUNE], seed=1)
    fresh = np.isin(new.test_rows, old.test_rows) | (new.test_rows >= len(OLD))
    assert new.summary["previous"]["rows"] == fresh.sum() < len(fresh)


def test_the_interval_allows_for_the_periods_that_the_old_model_met():
    rough = pl.concat([days(0, 60), days(60, 20, slope=2), days(80, 72)])
    new = ff.fit(rough, "y", time="sold_at", **QUICK).refit([rough, days(152, 30)])
    score = new.summary["test"]["scores"]["rmse"]
    assert score["high"] > 2 * score["value"]


def test_tables_that_are_saved_otherwise_give_the_same_model(old, tmp_path):
    OLD.write_csv(first := tmp_path / "old.csv")
    first.write_text(first.read_text() + f",,Total,{OLD['y'].sum():.3f}\n")
    june = JUNE.select("y", "shop", "sold_at", X="x", extra=pl.lit("same"))
    june.write_csv(second := tmp_path / "june.csv", separator=";", decimal_comma=True)
    expected = old.refit(pl.concat([OLD, JUNE])).predict(JUNE)
    new = old.refit([first, second], drop="extra")
    assert new.predict(JUNE) == pytest.approx(expected) == new.predict(second)
    with pytest.raises(ff.InputError, match="has no column 'shop'"):
        old.refit([first, JUNE.drop("shop")])


def test_an_old_model_that_cannot_read_the_new_cells_is_not_called_worse(old):
    previous = old.refit(JUNE.with_columns(x=pl.format("{} km", "x"))).summary["previous"]
    assert previous["rows"] == 0 and "cannot read these rows" in previous["reason"]
