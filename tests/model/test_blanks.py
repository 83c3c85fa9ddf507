"""A blank that training never saw, and a date far outside it."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

import fivefold as ff
from fivefold.fitting.imputation_donors import build_donor_imputer
from fivefold.tables.rows import Column, Rows

QUICK = {"trials": 1, "families": "linear", "folds": 3, "threads": 1}
pytestmark = pytest.mark.filterwarnings("ignore:Every cell of")


def table(rows, seed):
    """Given b, a is normal with mean 0.6 b and deviation 0.8; so y is too, with 2.8 b and 2.45."""
    b, rest, c, noise = np.random.default_rng(seed).normal(size=(4, rows))
    a = 0.6 * b + 0.8 * rest
    return pl.DataFrame({"a": a, "b": b, "c": c, "y": 3 * a + b + 0.5 * noise})


TRAIN, NEW = table(1500, 0), table(600, 1)
BLANK = NEW.with_columns(a=None)


@pytest.fixture(scope="module")
def model():
    return ff.fit(TRAIN, "y", quantiles=[0.1, 0.9], **QUICK)


def test_the_answer_and_its_range_are_those_given_the_other_columns(model):
    mean, deviation = 2.8 * NEW["b"].to_numpy(), np.hypot(3 * 0.8, 0.5)
    assert np.sqrt(np.mean((model.predict(BLANK) - mean) ** 2)) < 0.25 * deviation
    for ends, level in (
        (model.predict_interval(BLANK), 0.9),
        (model.predict_quantiles(BLANK), 0.8),
    ):
        assert np.diff(ends).mean() == pytest.approx(
            2 * norm.ppf(0.5 + level / 2) * deviation, rel=0.12
        )
        inside = (NEW["y"] >= ends[:, 0]) & (NEW["y"] <= ends[:, 1])
        assert np.mean(inside.to_numpy()) == pytest.approx(level, abs=0.06)


def test_a_row_s_answer_does_not_depend_on_the_rows_beside_it(model, tmp_path):
    model.save(tmp_path / "m.ff")
    loaded, both = (
        ff.load(tmp_path / "m.ff"),
        pl.concat([BLANK[:20], NEW[:20]], how="vertical_relaxed"),
    )
    for ask in ("predict", "predict_interval", "predict_quantiles"):
        alone = [getattr(loaded, ask)(row)[0] for row in both.to_dicts()]
        assert_allclose(alone, getattr(model, ask)(both), rtol=1e-4, atol=1e-4)
    assert_allclose(model.explain(both).sum_horizontal(), model.predict(both), atol=1e-5)


def test_blank_categories_follow_the_columns_that_are_given():
    rng = np.random.default_rng(0)
    new, luck = rng.random(2000) < 0.3, rng.random((3, 2000))
    plan = np.where(luck[0] < np.where(new, 0.95, 0.05), "monthly", "yearly")
    y = luck[1] < np.where(plan == "monthly", 0.8, 0.1)
    model = ff.fit(pl.DataFrame({"new": new, "plan": plan, "x": luck[2], "y": y}), "y", **QUICK)
    said = model.predict_proba({"new": [True, False], "plan": [None, None], "x": [0.5, 0.5]})[:, 1]
    assert_allclose(said, [y[new].mean(), y[~new].mean()], atol=0.12)


def test_a_blank_that_training_had_keeps_its_meaning():
    unknown = pl.int_range(1500) % 10 == 0
    frame = TRAIN.with_columns(a=pl.when(~unknown).then("a"), y=pl.col("y") + 50 * unknown)
    assert ff.fit(frame, "y", **QUICK).predict({"a": None, "b": 0, "c": 0}) == pytest.approx(
        50, abs=2
    )


def test_a_monotonic_column_stays_so_beside_a_blank():
    model = ff.fit(TRAIN, "y", monotonic={"b": 1}, **QUICK | {"families": "trees"})
    rising = model.predict({"a": [None] * 50, "b": np.linspace(-2, 2, 50), "c": [0.0] * 50})
    assert (np.diff(rising) >= -1e-9).all() and rising[-1] > rising[0]


def test_no_donor_has_a_number_of_a_real_row():
    values = TRAIN.drop("y")[:60].to_numpy()
    donors = build_donor_imputer(
        Rows(tuple(Column(n, "number") for n in "abc"), values), values[:, 0], ()
    )
    assert not np.isin(donors.donor_values, values).any()
    assert_allclose(np.corrcoef(donors.donor_values.T), np.corrcoef(values.T), atol=0.15)


def test_a_far_date_is_warned_of_and_gets_a_sensible_answer_and_a_wider_range():
    days = np.datetime64("2004-01-01") + np.arange(364)
    frame = NEW[:364].select(
        "c", y=12 + pl.col("c") + pl.col("b") + np.arange(364) / 100, date=days
    )
    model, rows = (
        ff.fit(frame, "y", **QUICK),
        {"c": [0.0] * 4, "date": ["2004-07-01", "2032-07-01", "1948-07-01", "2008-07-01"]},
    )
    with pytest.warns(UserWarning, match="'date' lie far outside"):
        said, widths = model.predict(rows), np.diff(model.predict_interval(rows))[:, 0]
    assert (np.abs(said - said[0]) < [1, 1, 1, 4]).all()
    assert (widths[1:] > 1.5 * widths[0]).all()
