"""The option `quantiles`."""

import io
import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn.metrics import mean_pinball_loss

import fivefold as ff
from fivefold.budget import Budget
from fivefold.folds import SplitDesign
from fivefold.serving.answers import ModelAnswerer
from fivefold.tables.rows import Column, Rows
from fivefold.targets import Targets
from fivefold.tasks.numbers.conformal import fit_conformal
from fivefold.tuning.quantiles import fit_quantile_head

QUICK = {"trials": 1, "families": ["linear"], "threads": 1}
LEVELS = [0.1, 0.5, 0.9]


def uneven(rows, seed=0):
    """The mean is 3a, and the deviation 0.2 + b."""
    rng = np.random.default_rng(seed)
    a, b = rng.random((2, rows))
    return pl.DataFrame({"a": a, "b": b, "y": 3 * a + (0.2 + b) * rng.normal(size=rows)})


def pinball(y, quantiles, levels=LEVELS, weights=None):
    each = zip(levels, quantiles.T, strict=True)
    return np.mean([mean_pinball_loss(y, own, alpha=q, sample_weight=weights) for q, own in each])


def skewed(rows, seed):
    """Noise of one size, whose long tail is above for x > 0 and below for the rest."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    y = np.sign(x) * (rng.exponential(size=rows) - 1)
    return Rows((Column("x", "number"),), x[:, None]), Targets(y), np.zeros(rows)


def head_for(levels, seen):
    design = SplitDesign(np.zeros(len(seen[0]), int), np.arange(len(seen[0])))
    return fit_quantile_head(tuple(levels), fit_conformal(*seen), *seen, design, seed=0)[0]


@pytest.fixture(scope="module")
def model():
    return ff.fit(uneven(2500), "y", quantiles=LEVELS, **QUICK)


def test_they_are_near_the_true_quantiles(model):
    new = uneven(4000, seed=1)
    a, b, y = new.to_numpy().T
    true = norm.ppf(LEVELS, 3 * a[:, None], 0.2 + b[:, None])
    predicted = model.predict_quantiles(new)
    assert pinball(y, predicted) < 1.02 * pinball(y, true)
    assert_allclose((y[:, None] <= predicted).mean(axis=0), LEVELS, atol=0.03)
    assert model.predict_quantiles(new.head(0)).shape == (0, 3)
    assert_allclose(model.predict_quantiles(new.row(5, named=True)), predicted[5:6])


def test_the_scores_are_scikit_learn_s():
    table = uneven(400).with_columns(w=1 + 5 * pl.col("b"))
    model = ff.fit(table, "y", quantiles=LEVELS, weight="w", metric="pinball", **QUICK)
    tested = table[model.test_rows]
    predicted, (y, w) = model.predict_quantiles(tested), tested["y", "w"].to_numpy().T
    inside = np.average((predicted[:, 0] <= y) & (y <= predicted[:, 2]), weights=w)
    for scores in (model.summary["test"]["scores"], model.evaluate(tested)):
        assert scores["pinball"]["value"] == pytest.approx(pinball(y, predicted, weights=w))
        assert scores["coverage"]["value"] == pytest.approx(inside)
        assert all(scores[n]["low"] < scores[n]["value"] < scores[n]["high"] for n in scores)
    top = model.summary["quantiles"]["0.9"]
    assert top["pinball"] == pytest.approx(pinball(y, predicted[:, 2:], [0.9], w))
    assert top["below"] == pytest.approx(np.average(y <= predicted[:, 2], weights=w))
    assert model.summary["metric"] == "mae"


def test_trees_learn_a_shape_that_changes_from_row_to_row():
    levels = np.linspace(0.1, 0.9, 9)  # more than are corrected directly
    head, (rows, targets, zeros) = head_for(levels, skewed(3000, 0)), skewed(5000, 1)
    above = rows.values > 0
    true = np.where(above, -np.log(1 - levels) - 1, 1 + np.log(levels))
    best = pinball(targets.y, true, levels)
    assert pinball(targets.y, head.quantiles(rows, zeros), levels) < 1.015 * best
    with Budget(deadline=0).pacing_loops():  # with no time, the conformal quantiles stand
        plain = head_for(levels, skewed(3000, 0))
    assert 1.03 * best < pinball(targets.y, plain.quantiles(rows, zeros), levels) < 1.1 * best


@settings(max_examples=8, derandomize=True, deadline=None)
@given(st.lists(st.floats(1e-4, 1 - 1e-4), min_size=1, max_size=8, unique=True))
def test_they_never_cross_in_whatever_order_they_are_asked_for(levels):
    rows, _, zeros = skewed(200, 1)
    quantiles = head_for(levels, skewed(400, 0)).quantiles(rows, zeros)
    assert (np.diff(quantiles[:, np.argsort(levels)]) >= 0).all()


def test_the_test_rows_change_nothing(model):
    table = uneven(2500)
    tested = pl.int_range(len(table)).is_in(model.test_rows.tolist())
    again = ff.fit(table.with_columns(pl.col("y") + 9 * tested), "y", quantiles=LEVELS, **QUICK)
    assert_array_equal(again.predict_quantiles(table), model.predict_quantiles(table))


def test_several_targets_have_them_and_are_served():
    table = uneven(300).with_columns(y=(pl.col("y") > 1).cast(int) + (pl.col("y") > 3), z="y")
    model = ff.fit(table, ["y", "z"], quantiles=LEVELS, test_size=0, **QUICK)
    predicted = model.predict_quantiles(table)
    assert predicted.shape == (300, 2, 3) and predicted[:, 0].min() == 0
    assert list(model.summary["quantiles"]) == ["0.1", "0.5", "0.9"]
    request = json.dumps({"rows": table["a", "b"].head(1).to_dicts()}).encode()
    [answer] = json.loads(ModelAnswerer(model)(request))["rows"]
    assert_allclose([[answer[f"{name}_q_{q}"] for q in LEVELS] for name in "yz"], predicted[0])


def test_the_commands(run, tmp_path):
    data, saved, page = (str(tmp_path / name) for name in ("t.csv", "m.ff", "r.html"))
    uneven(200).write_csv(data)

    flags = "--quantiles", "0.1, 0.5", "--quantiles", ".9", "--trials", "1", "--families", "linear"
    code, shown, _ = run("fit", data, "--target", "y", *flags, "--out", saved, "--report", page)
    assert code == 0 and "coverage" in shown
    assert "Rows at or below" in (tmp_path / "r.html").read_text()
    written = pl.read_csv(io.StringIO(run("predict", saved, data)[1]))
    assert written.columns == ["prediction", "q_0.1", "q_0.5", "q_0.9"]
    assert_allclose(written.drop("prediction"), ff.load(saved).predict_quantiles(data))


@pytest.mark.parametrize("levels", [[], [0, 0.5], [10, 90], [0.5, 0.5], "low", [np.nan], True, {}])
def test_levels_that_are_refused(levels):
    with pytest.raises(ff.InputError, match="between 0 and 1"):
        ff.fit("unread.csv", "y", quantiles=levels)


@pytest.mark.parametrize("option", [{"task": "binary"}, {"metric": "auc"}, {"monotonic": {"a": 1}}])
def test_options_that_do_not_go_with_them(option):
    with pytest.raises(ff.InputError, match=r"(?i)quantiles"):
        ff.fit(uneven(50), "y", quantiles=LEVELS, **option)


def test_what_has_no_quantiles_says_so(model, tmp_path):
    with pytest.raises(ff.InputError, match="cannot be exported"):
        model.export(tmp_path / "m.onnx")
    with pytest.raises(ff.InputError, match="no quantiles"):
        model.refit(uneven(100), quantiles=None).predict_quantiles(uneven(2))
