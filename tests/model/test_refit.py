"""What a model keeps of its search: its out-of-fold predictions, and how to fit it again."""

from copy import copy
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from frames import FORMAT_1, as_promised, codes, mixed, noise
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score

import fivefold as ff
from fivefold.storage import Deferred

QUICK = {"folds": 2, "threads": 1}


def members(model):
    rows = [row for row in model.summary["leaderboard"] if row["weight"]]
    return sorted((-row["weight"], row["family"], str(row["settings"])) for row in rows)


def reloaded(model, folder, **options):
    model.save(folder / "model.ff", **options)
    return ff.load(folder / "model.ff")


def test_out_of_fold_rows_are_the_training_rows_and_give_the_leaderboard_s_score(tmp_path):
    frame = mixed().with_columns(y=pl.when(pl.int_range(300) >= 10).then("y"))
    model = ff.fit(frame, "y", trials=3, folds=3, threads=1)
    held = reloaded(model, tmp_path).out_of_fold
    assert held.columns == ["row", "fold", "prediction", "p_no", "p_yes"]
    assert_array_equal(held["row"], np.setdiff1d(np.arange(10, 300), model.test_rows))
    assert set(held["fold"]) == {0, 1, 2}
    assert_array_equal(held["prediction"], np.where(held["p_yes"] > 0.5, "yes", "no"))
    blend = [row for row in model.summary["leaderboard"] if row["family"] == "blend"]
    score = (blend or model.summary["leaderboard"])[0]["score"]
    assert roc_auc_score(frame["y"][held["row"]], held["p_yes"]) == pytest.approx(score, abs=1e-4)
    with pytest.raises(ff.InputError, match="without its rows"):
        _ = reloaded(model, tmp_path, rows=False).out_of_fold


def test_an_out_of_fold_prediction_never_saw_its_own_label():
    frame = noise(300).with_columns(y=np.random.default_rng(1).standard_normal(300))
    options = {"families": [ff.KNNRegressor(1)], "trials": 1, "test_size": 0, **QUICK}
    model = ff.fit(frame, "y", **options)
    assert np.corrcoef(model.predict(frame), frame["y"])[0, 1] > 0.5  # it knows its rows by heart
    changed = frame.with_columns(y=frame["y"].clone().scatter(7, 1.5))
    before, after = (m.out_of_fold["prediction"] for m in (model, ff.fit(changed, "y", **options)))
    assert before[7] == after[7] and (before != after).any()


@pytest.mark.parametrize(("task", "rows"), [("multiclass", 400), ("regression", 2510)])
def test_a_refit_has_the_same_members_and_its_own_test(task, rows, tmp_path, monkeypatch):
    old, new = ff.fit(mixed(task), "y", trials=5, threads=1), mixed(task, rows, seed=1)
    monkeypatch.setattr("fivefold.tuning.schedule.Schedule.propose", None)
    model = reloaded(old, tmp_path).refit(new)
    assert members(model) == members(old)
    assert (len(model.test_rows), codes(model)) == (pytest.approx(rows / 5, abs=2), set())
    assert not set(model.out_of_fold["row"]) & set(model.test_rows)
    metric, test = model.summary["metric"], new[model.test_rows]
    assert model.evaluate(test)[metric] == as_promised(model.summary["test"]["scores"])[metric]
    assert model.evaluate(test)[metric]["value"] < 1.1 * old.evaluate(test)[metric]["value"]
    assert members(model.refit(mixed(task, 100, seed=2))) == members(old)


def test_a_refit_learns_nothing_from_its_test_rows():
    old, new = ff.fit(mixed("regression"), "y", trials=2, **QUICK), mixed("regression", seed=1)
    first = old.refit(new)
    spoiled = pl.when(pl.int_range(300).is_in(first.test_rows)).then(-pl.col("y")).otherwise("y")
    assert_allclose(old.refit(new.with_columns(y=spoiled)).predict(new), first.predict(new))


def test_a_refit_keeps_the_user_s_families_constraints_and_decisions(tmp_path):
    ridge = ff.Family(Ridge(), {"alpha": ff.Between(1.0, 99.0), "fit_intercept": [True]})
    path = ff.Family(ff.Learner(penalty=ff.penalties.L2()), {"penalty__strength": [0.1, 1e-3]})
    for family in (ridge, path):
        old = ff.fit(mixed("regression"), "y", families=[family], trials=3, **QUICK)
        assert members(reloaded(old, tmp_path).refit(mixed("regression", seed=1))) == members(old)
    old = ff.fit(mixed(), "y", families="additive", monotonic={"b": -1}, trials=1, **QUICK)
    old.threshold = 0.2
    model = reloaded(old, tmp_path).refit(mixed(seed=1))
    steps = np.diff(model.terms.filter(term="b").drop_nulls("low")["value"])
    assert steps.max() <= 0
    assert model.threshold == 0.2


def test_a_user_s_loss_must_be_given_again_after_a_load(tmp_path):
    def loss(s, y):
        return np.maximum(4 * (y - s), s - y)

    frame = mixed("regression")
    old = ff.fit(frame, "y", loss=loss, families="linear", trials=1, **QUICK)
    with pytest.raises(ff.InputError, match="loss="):
        reloaded(old, tmp_path).refit(frame)
    again = reloaded(old, tmp_path).refit(frame, loss=loss)
    assert_array_equal(again.predict(frame), old.refit(frame).predict(frame))


def test_what_cannot_be_refitted_says_why():
    first = ff.load(FORMAT_1 / "linear.ff")
    for asking in (lambda: first.refit(mixed()), lambda: first.out_of_fold):
        with pytest.raises(ff.InputError, match="format 1"):
            asking()
    model = ff.fit(mixed(), "y", trials=1, **QUICK)
    with pytest.raises(ff.InputError, match="no column 'colour'"):
        model.refit(mixed().drop("colour"))
    with pytest.raises(ff.InputError, match="option of refit 'budget'"):
        model.refit(mixed(), budget=3)


@pytest.mark.parametrize(
    ("rows", "row_seconds", "trials", "folds"),
    [
        (10_000, 1e-3, None, 1),
        (10_000, 1e-6, None, 2),
        (10_000, 1e-3, 1, 2),
        (1000, 1e-2, None, 3),
        (200, 1, None, 5),
    ],
)
def test_a_refit_fits_no_more_folds_than_the_old_budget_would_pay_for(
    rows, row_seconds, trials, folds
):
    x = np.random.default_rng(0).standard_normal((rows, 2))
    frame = pl.DataFrame({"x": x[:, 0], "y": x.sum(axis=1)})
    old = ff.fit(frame[:300], "y", families=["linear"], threads=1, trials=1)
    [own] = old._fitted
    own.summary = replace(own.summary, options=own.summary.options | {"trials": trials})
    own.lineage = Deferred(replace(own.lineage.value, row_seconds=row_seconds))
    new = old.refit(frame)
    assert new.out_of_fold["fold"].n_unique() == folds
    assert_allclose(new.predict({"x": [-1.0, 1.0]}), [-1, 1], atol=0.1)


def test_a_copy_keeps_the_user_s_loss():
    frame = mixed("regression")
    model = ff.fit(frame, "y", loss=lambda s, y: (s - y) ** 2, families="linear", trials=1, **QUICK)
    assert members(copy(model).refit(frame)) == members(model)
