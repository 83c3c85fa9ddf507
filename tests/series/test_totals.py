"""Totals add up, and are reconciled as least squares would."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from shop import forecast, noisy, stacked

import fivefold as ff
from fivefold.series.hierarchy import Hierarchy

DAYS = pd.date_range("2024-01-01", periods=90)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.sets(st.tuples(*[st.sampled_from("abc")] * 3), min_size=1), st.integers(0, 9))
def test_the_tree_gives_what_the_matrices_give(names, seed):
    hierarchy, every = Hierarchy.from_names(names := sorted(names))
    summing = np.array(
        [
            [all(a in (b, None) for a, b in zip(row, name, strict=True)) for name in names]
            for row in every
        ]
    )
    forecasts, spreads = np.random.default_rng(seed).uniform(1, 9, (2, len(every), 1))
    expected = np.linalg.lstsq(summing / spreads, forecasts / spreads)[0]
    assert_allclose(hierarchy.reconcile_least_squares(forecasts, spreads**2), expected)
    assert_allclose(hierarchy.append_totals(expected), summing @ expected)


@pytest.fixture(scope="module")
def sales():
    rng = np.random.default_rng(0)
    table = stacked(DAYS, **{str(k): rng.poisson(k / 2 + 0.1, len(DAYS)) for k in range(12)})
    number = table.item.astype(int)
    return table.assign(
        region=np.where(number < 8, "north", "south"), store=number // 4, item=number % 4
    )


def test_totals_add_up_and_have_their_own_bands(sales, tmp_path):
    names = ["region", "store", "item"]
    forecaster = forecast(sales, 7, series=names, totals=True)
    answer = forecaster.predict()
    parts = answer.drop_nulls()
    assert len(answer) == 7 * (12 + 3 + 2 + 1) and answer["store"].dtype == pl.Int64
    for kept in range(3):
        totals = answer.filter(pl.sum_horizontal(pl.col(names).is_not_null()) == kept)
        sums = parts.drop(names[kept:]).group_by(*names[:kept], "when", maintain_order=True).sum()
        assert_allclose(totals["prediction"], sums["prediction"], rtol=1e-12)
        assert (totals["high"] < sums["high"]).all() and (totals["low"] > sums["low"]).all()
    assert answer["low"].min() >= 0
    levels = forecaster.summary["test"]["totals"]
    assert [level["by"] for level in levels] == [["region", "store"], ["region"], []]
    assert forecaster.summary["test"]["rows"] == 7 * 12
    reasons = forecaster.explain().drop(*names, "when")
    assert_allclose(reasons.sum_horizontal(), answer["prediction"])
    forecaster.save(tmp_path / "sales.ff")
    assert ff.load(tmp_path / "sales.ff").predict(history=sales).equals(answer)


def test_a_series_that_has_ended_adds_nothing(sales):
    table = sales[(sales.store > 0) | (sales.when < DAYS[40])].assign(y=lambda rows: rows.y + 5.5)
    answer = forecast(table, 7, series=["store", "item"], totals=True).predict()
    assert answer["when"].min() == DAYS[-1] + DAYS.freq
    assert answer.filter(store=0)["prediction"].max() < 0.5


def test_totals_need_names(sales):
    with pytest.raises(ff.InputError, match="name the columns"):
        forecast(sales, 7, totals=True)
    with pytest.raises(ff.InputError, match="empty cell in its name"):
        forecast(sales.replace("south", None), 7, series=["region", "store", "item"], totals=True)


@pytest.mark.parametrize("sold", [[np.nan], [200.0, 200.0]])
def test_a_new_product_adds_to_its_total_and_takes_from_no_other(sold):
    items = {f"p{k}": noisy(np.full(90, [10.0, 200][k % 2]), 0.05, k) for k in range(6)}
    table = stacked(DAYS, **items, new=sold).assign(
        dear=lambda rows: ~rows.item.isin(["p0", "p2", "p4"])
    )
    answer = forecast(table, 1, series="item", totals=True).predict()
    assert_allclose(answer["prediction"], [10, 200] * 3 + [200, 830], rtol=0.07)
