"""New rows against what the fit promised: as a whole, by slices, and on a page."""

import json
from datetime import date
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from frames import mixed
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import root_mean_squared_error

import fivefold as ff
from fivefold.tables.slices import slice_by_column

QUICK = {"trials": 1, "families": "linear", "folds": 2, "threads": 1}
NEW = mixed("regression", 500, seed=1).with_columns(
    region=pl.Series(["north", "<b>south", "east", None] * 125)
)


@pytest.fixture(scope="module")
def model():
    return ff.fit(mixed("regression", 1000), "y", **QUICK)


def worsened(model, rows, factor):
    predicted = pl.lit(pl.Series(model.predict(rows)))
    return rows.with_columns(y=predicted + factor * (pl.col("y") - predicted))


def is_worse(model, rows):
    return any(score["worse"] for score in model.evaluate(rows, strict=True).values())


def test_fresh_rows_pass_and_half_as_much_error_again_does_not(model):
    fresh = [mixed("regression", 500, seed) for seed in range(1, 6)]
    assert not any(is_worse(model, rows) for rows in fresh)
    assert all(is_worse(model, worsened(model, rows, 1.5)) for rows in fresh)
    assert not is_worse(model, worsened(model, NEW, 0.5))


def test_expected_is_the_fits_score_at_the_same_threshold():
    model = ff.fit(table := mixed(), "y", **QUICK)
    for score in model.evaluate(table[model.test_rows], threshold=0.2).values():
        assert score["expected"] == pytest.approx(score["value"])
    assert model.threshold == 0.5


def test_each_slice_is_scored_as_its_own_table(model):
    found = model.evaluate_by(NEW, "region")
    assert found["region"].to_list() == ["<b>south", "east", "north", None]
    for row in found.iter_rows(named=True):
        own = NEW.filter(pl.col("region").eq_missing(row["region"]))
        assert row["rows"] == len(own) and row["rmse_low"] < row["rmse"] < row["rmse_high"]
        assert row["rmse"] == pytest.approx(root_mean_squared_error(own["y"], model.predict(own)))
    assert model.evaluate_by(NEW, "due")["due"][:2].to_list() == ["2020-Q1", "2020-Q2"]
    assert model.evaluate_by(NEW, "a")["rows"].to_list() == pytest.approx([100] * 5, abs=3)
    with pytest.raises(ff.InputError, match="'region'"):
        model.evaluate_by(NEW, "regoin")
    many = mixed("regression", 1001, seed=2).with_columns(row_id=pl.int_range(1001))
    with pytest.raises(ff.InputError, match="1,001 levels"):
        model.evaluate_by(many, "row_id")


@settings(max_examples=60)
@given(st.lists(st.none() | st.just(0.0) | st.floats(-1e9, 1e9), min_size=1, max_size=60))
def test_ranges_part_the_rows_in_order(values):
    labels, members = slice_by_column(pl.Series("x", values, pl.Float64))
    assert sorted(np.concatenate(members)) == list(range(len(values)))
    assert labels.is_unique().all()
    each = [[values[k] for k in own] for own in members if values[own[0]] is not None]
    assert all(max(a) < min(b) for a, b in pairwise(each))


def test_a_pile_of_zeros_is_one_range_and_days_make_weeks():
    labels, members = slice_by_column(pl.Series("x", [0] * 900 + list(range(1, 101))))
    assert (labels[0], len(members[0]), len(labels)) == ("under 1", 900, 5)
    june = pl.date_range(date(2024, 6, 3), date(2024, 6, 30), eager=True)
    assert slice_by_column(june).labels.to_list() == [
        f"2024-06-{day:02}" for day in (3, 10, 17, 24)
    ]


def test_the_command_says_where_it_is_worse_and_exits_with_1(model, run):
    model.save("m.ff")
    NEW.write_csv("good.csv")
    worsened(model, NEW, 1 + 3 * (pl.col("region") == "north").fill_null(False)).write_csv("b.csv")
    code, output, _ = run("evaluate", "m.ff", "good.csv", "--strict", "--report", "r.html")
    assert code == 0 and "No sign that the model is worse" in output
    assert "is still as good as expected" in Path("r.html").read_text()
    assert run("evaluate", "m.ff", "b.csv")[0] == 0
    flags = "evaluate", "m.ff", "b.csv", "--strict", "--by", "region"
    code, output, _ = run(*flags, "--report", "r.html")
    assert code == 1 and "Clearly worse than expected" in output
    assert [line.split()[0] for line in output.splitlines() if "clearly worse" in line] == ["north"]
    page = Path("r.html").read_text()
    assert "<b>region</b> is &#39;north&#39;." in page and "fivefold refit" in page
    assert "&lt;b&gt;south" in page and "<b>south" not in page
    found = json.loads(run(*flags, "--json")[1])
    assert found["scores"]["rmse"]["worse"] and len(found["by"]["region"]) == 4
    assert run("evaluate", "m.ff", "b.csv", "--report", "good.csv")[0] == 2


def test_one_of_several_targets_is_enough_to_be_worse(run):
    def table(seed):
        return mixed("regression", seed=seed).with_columns(z=pl.col("y") * 100 + pl.col("a"))

    (model := ff.fit(table(0), ["y", "z"], **QUICK)).save("m.ff")
    assert not is_worse(model, table(1))
    table(1).with_columns(pl.col("y") + 2).write_csv("t.csv")
    assert run("evaluate", "m.ff", "t.csv", "--strict", "--report", "r.html")[0] == 1
    found = model.evaluate_by("t.csv", "colour")
    assert found.select("target", "worse").rows() == [("y", True)] * 3 + [("z", False)] * 3


def test_rows_that_cannot_judge_it_say_so(model, run):
    model.save("m.ff")
    NEW[:2].with_columns(y=model.predict(NEW[:2]) + np.array([0, 0.6])).write_csv("t.csv")
    assert "Too few rows to tell" in run("evaluate", "m.ff", "t.csv")[1]
    with pytest.raises(ff.InputError, match=r"No row has a value of y\..*'y'"):
        model.evaluate(NEW.with_columns(y=pl.lit("soon")))
