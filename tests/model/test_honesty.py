import numpy as np
import polars as pl
import pytest
from frames import as_promised, codes, mixed, noise
from numpy.testing import assert_array_equal

import fivefold as ff


def auc_of(model):
    return model.summary["test"]["scores"]["auc"]["value"]


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_the_seal_the_test_rows_features_do_not_touch_the_model(task):
    frame = mixed(task)
    first = ff.fit(frame, "y", trials=10, folds=3)
    sealed = pl.int_range(len(frame)).is_in(first.test_rows.tolist())
    changes = {
        "a": 1e6,
        "b": None,
        "colour": pl.lit("RED"),
        "till": pl.lit("new"),
        "due": pl.date(1999, 1, 1),
    }
    changed = frame.with_columns(
        pl.when(sealed).then(v).otherwise(n).alias(n) for n, v in changes.items()
    )
    second = ff.fit(changed, "y", trials=10, folds=3)
    answers = ff.Model.predict_proba if task == "binary" else ff.Model.predict
    assert_array_equal(second.test_rows, first.test_rows)
    assert_array_equal(answers(second, frame), answers(first, frame))
    assert second.summary["estimate"] == first.summary["estimate"]
    assert second.summary["test"] != first.summary["test"]


def test_a_count_of_trials_is_repeatable_on_any_threads_and_leaves_numpy_s_generator():
    frame, state = mixed(), np.random.get_state()[1].copy()
    one, all_, other = (
        ff.fit(frame, "y", trials=10, folds=2, **options).predict_proba(frame)
        for options in ({"threads": 1}, {}, {"seed": 1})
    )
    assert_array_equal(one, all_)
    assert not np.array_equal(one, other)
    assert_array_equal(np.random.get_state()[1], state)


def test_copies_stay_on_one_side():
    model = ff.fit(pl.concat([noise(100)] * 3), "y", trials=5, families=["knn", "trees"])
    assert set(np.bincount(model.test_rows % 100)) == {0, 3}
    assert model.summary["estimate"]["value"] < 0.65
    assert "duplicates" in codes(model)


def test_a_random_category_of_many_levels_gives_no_signal():
    shops = [f"s{n}" for n in np.random.default_rng(1).integers(300, size=1500)]
    model = ff.fit(noise(1500, 1).with_columns(till=pl.Series(shops)), "y", trials=8, folds=3)
    assert model.summary["estimate"]["value"] == pytest.approx(0.5, abs=0.05)
    assert auc_of(model) == pytest.approx(0.5, abs=0.08)
    assert "no_signal" in codes(model)


def test_the_estimate_is_not_the_winner_s_lucky_score():
    runs = [
        ff.fit(noise(80, 20, seed), "y", trials=8, families="knn,basis", test_size=0).summary
        for seed in range(8)
    ]
    raw = np.mean([run["leaderboard"][0]["score"] for run in runs])
    estimate = np.mean([run["estimate"]["value"] for run in runs])
    assert estimate == pytest.approx(0.5, abs=0.06)
    assert raw > estimate + 0.04


def test_a_patient_s_rows_are_never_split():
    rng = np.random.default_rng(0)
    patients = noise(60).with_row_index("patient")[np.repeat(np.arange(60), 10)]
    frame = patients.with_columns(pl.col("column_0") + 0.01 * rng.standard_normal(600))
    options = {"target": "y", "trials": 2, "families": "knn"}
    grouped, naive = (
        ff.fit(frame, group="patient", **options),
        ff.fit(frame, drop=["patient"], **options),
    )
    assert set(np.bincount(grouped.test_rows // 10)) == {0, 10}
    assert naive.summary["estimate"]["value"] > 0.95 > 0.7 > grouped.summary["estimate"]["value"]


def test_with_a_time_the_test_is_the_latest_rows():
    rng = np.random.default_rng(0)
    days, walk = np.datetime64("2020-01-01") + np.arange(400), rng.standard_normal(400).cumsum()
    order = rng.permutation(400)
    frame = pl.DataFrame({"day": days, "x": rng.random(400), "y": walk})[order]
    ordered, naive = (
        ff.fit(frame, "y", trials=3, folds=2, **options)
        for options in ({"time": "day"}, {"time": False})
    )
    assert sorted(order[ordered.test_rows]) == list(range(320, 400))
    assert ordered.summary["estimate"]["value"] > 1.5 * naive.summary["estimate"]["value"]


def test_one_s_own_test_table_is_scored_and_training_rows_in_it_are_not():
    train, test = mixed(), mixed(rows=100, seed=1)
    model = ff.fit(train, "y", test=test, trials=1, folds=2)
    assert (model.summary["training_rows"], len(model.test_rows)) == (300, 0)
    assert as_promised(model.summary["test"]["scores"]) == model.evaluate(test)
    assert not codes(model)
    mingled = ff.fit(train, "y", test=pl.concat([train[:3], test, train[50:90]]), trials=1, folds=2)
    assert mingled.summary["test"] == model.summary["test"] and codes(mingled) == {"test_overlap"}
    copied = ff.fit(train, "y", test=train[:100], trials=1, folds=2)
    assert copied.summary["test"] is None and codes(copied) == {"test_overlap"}


def test_a_leak_is_named_and_kept():
    model = ff.fit(
        mixed("regression").with_columns(echo=2 * pl.col("y") + 1), "y", trials=1, folds=2
    )
    assert [(w["code"], w["columns"]) for w in model.summary["warnings"]] == [("leak", ["echo"])]
    assert model.summary["columns"]["echo"] == "number"


def test_the_split_does_not_follow_a_column_that_was_drawn_from_the_same_seed():
    x = np.random.default_rng(0).uniform(size=400)
    sealed = ff.explore(pl.DataFrame({"x": x, "y": np.sin(x)}), "y", seed=0).test_rows
    assert x[sealed].mean() == pytest.approx(0.5, abs=0.1)


def test_a_test_table_with_no_rows_is_refused_as_that():
    with pytest.raises(ff.InputError, match="has no rows"):
        ff.fit(mixed(), "y", test=mixed().head(0), trials=1)
