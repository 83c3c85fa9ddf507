import json

import numpy as np
import polars as pl
import pytest
from clocks import FakeClock
from frames import PENGUINS, as_promised, codes, mixed
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics as oracle

import fivefold as ff

TASKS = ["binary", "multiclass", "regression"]
FAMILIES = ["linear", "basis", "knn", "mlp", "trees"]


@pytest.fixture(scope="module", params=TASKS)
def fitted(request):
    frame = mixed(request.param, rows=400)
    return ff.fit(frame, target="y", trials=6), frame


def answers(model, rows):
    return model.predict(rows) if model.classes is None else model.predict_proba(rows)


def test_the_summary_is_json_with_the_promised_keys(fitted):
    model, _ = fitted
    summary = json.loads(json.dumps(model.summary, allow_nan=False))
    promised = "task target metric classes positive threshold rows columns test estimate trials"
    promised += " resumed_trials leaderboard importance diagnosis warnings seconds"
    assert set(promised.split()) <= summary.keys()
    assert (summary["rows"], summary["trials"], summary["warnings"]) == (400, 6, [])
    kinds = {"a": "number", "b": "number", "colour": "category", "till": "category", "due": "date"}
    assert summary["columns"] == kinds
    assert next(iter(summary["importance"])) == "a"
    assert sum(weight for _, weight in model.learners) == pytest.approx(1)


def test_the_test_score_is_that_of_the_model_on_the_sealed_rows(fitted):
    model, frame = fitted
    test, summary = frame[model.test_rows], model.summary
    if summary["task"] == "binary":
        expected = oracle.roc_auc_score(test["y"], model.predict_proba(test)[:, 1])
    elif summary["task"] == "multiclass":
        expected = oracle.log_loss(test["y"], model.predict_proba(test))
    else:
        expected = oracle.root_mean_squared_error(test["y"], model.predict(test))
    score = summary["test"]["scores"][summary["metric"]]
    assert score["low"] < score["value"] < score["high"]
    assert score["value"] == pytest.approx(expected)
    assert model.evaluate(test) == as_promised(summary["test"]["scores"])


def test_a_saved_model_answers_the_same(fitted, tmp_path):
    model, frame = fitted
    model.save(tmp_path / "model.ff")
    loaded = ff.load(tmp_path / "model.ff")
    assert loaded.summary == model.summary
    assert_array_equal(answers(loaded, frame), answers(model, frame))
    assert_array_equal(loaded.predict(frame), model.predict(frame))


def test_a_row_is_answered_alone_as_in_a_batch_and_columns_go_by_name(fitted):
    model, frame = fitted
    shuffled = frame.drop("y").select(reversed(frame.columns[:-1])).with_columns(extra=pl.lit("x"))
    assert_allclose(answers(model, shuffled[7]), answers(model, frame)[[7]], rtol=1e-9)
    assert len(model.predict(frame[:0])) == 0
    with pytest.raises(ff.InputError, match="colour"):
        model.predict(frame.drop("colour"))


def test_unseen_and_unreadable_cells_give_one_warning(fitted):
    model, frame = fitted
    odd = frame[:3].with_columns(colour=pl.lit("mauve"), a=pl.Series(["abc", "1e308", "1"]))
    with pytest.warns(UserWarning) as caught:
        assert np.isfinite(answers(model, odd)).all()
    assert len(caught) == 1


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_learns_every_task_as_one_plain_learner(family, task):
    model = ff.fit(
        mixed(task, 500).drop("due", "till"), "y", families=[family], trials=2, blend=False, folds=2
    )
    assert (
        model.summary["test"]["scores"]["r2" if task == "regression" else "accuracy"]["value"]
        > 0.75
    )
    assert [weight for _, weight in model.learners] == [1]
    assert {row["family"] for row in model.summary["leaderboard"]} == {family}
    assert not codes(model)


@pytest.mark.parametrize(
    "labels", [(False, True), (-1, 1), ("01", "1"), (0.0, 1.0), ("NonCardiac", "Cardiac")], ids=str
)
def test_labels_keep_their_values_and_the_rarer_is_positive(labels, tmp_path):
    frame = mixed()
    y = np.array(labels)[(frame["y"] == "yes").to_numpy() * 1]
    ff.fit(frame.with_columns(y=y), "y", trials=1, folds=2).save(tmp_path / "model.ff")
    model = ff.load(tmp_path / "model.ff")
    predictions = model.predict(frame)
    assert model.summary["positive"] == labels[1]
    assert {type(label) for label in predictions.tolist()} == {type(labels[0])}
    assert np.mean(predictions == y) > 0.85
    assert_array_equal(np.array(model.classes)[model.predict_proba(frame).argmax(1)], predictions)
    assert set(model.predict(frame, threshold=0).tolist()) == {labels[1]}


def test_rare_classes_each_get_a_probability():
    frame = mixed("regression", 100).with_columns(y=np.repeat(list("abcd"), [50, 47, 2, 1]))
    model = ff.fit(frame, "y", trials=5, folds=2)
    assert_allclose(model.predict_proba(frame).sum(axis=1), 1)
    assert model.classes == list("abcd")
    assert "rare_class" in codes(model)
    assert "trial_failed" not in codes(model)


def test_rows_without_a_target_are_counted_and_left_out():
    frame = mixed("regression")
    model = ff.fit(
        frame.with_columns(y=np.where(np.arange(300) < 30, np.inf, frame["y"])), "y", trials=1
    )
    assert "missing_target" in codes(model)
    assert model.summary["rows"] == 300
    assert model.test_rows.min() >= 30


def test_f1_moves_the_threshold_towards_a_rare_class():
    rng = np.random.default_rng(0)
    x = rng.standard_normal(3000)
    frame = pl.DataFrame({"x": x, "y": x + rng.logistic(size=3000) > 3})
    model = ff.fit(frame, "y", metric="f1", trials=1)
    assert model.summary["threshold"] < 0.3
    assert_array_equal(
        model.predict(frame), model.predict_proba(frame)[:, 1] > model.summary["threshold"]
    )


@pytest.mark.parametrize(
    ("metric", "centre"), [("rmse", np.mean), ("mae", np.median), ("poisson_deviance", np.mean)]
)
def test_the_metric_chooses_between_the_mean_and_the_median(metric, centre):
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=1500)
    frame = pl.DataFrame({"x": x, "y": np.round((1 + x) * rng.exponential(20, 1500))})
    model = ff.fit(frame, "y", metric=metric, trials=5, folds=2, test_size=0)
    ones = frame.filter(x=1)
    assert model.predict(ones[0])[0] == pytest.approx(centre(ones["y"].to_numpy()), rel=0.08)
    assert "trial_failed" not in codes(model)


def test_a_metric_of_one_s_own_is_searched_reported_and_not_needed_to_load(tmp_path):
    def worst(y, predictions):
        return np.quantile(np.abs(y - predictions), 0.9)

    frame = mixed("regression")
    model = ff.fit(
        frame, "y", metric=ff.metrics.Metric(worst, higher_is_better=False), trials=2, folds=2
    )
    test = frame[model.test_rows]
    assert model.evaluate(test)["worst"]["value"] == pytest.approx(
        worst(test["y"].to_numpy(), model.predict(test))
    )
    model.save(tmp_path / "model.ff")
    assert "rmse" in ff.load(tmp_path / "model.ff").evaluate(test)


@pytest.mark.parametrize("family", FAMILIES)
def test_heavy_rows_outvote_light_ones(family):
    rng = np.random.default_rng(0)
    x, heavy = rng.standard_normal(600), np.arange(600) % 2 == 0
    frame = pl.DataFrame({"x": x, "y": np.where(heavy, x, -x), "w": np.where(heavy, 1, 0.02)})
    model = ff.fit(frame, "y", weight="w", families=family, trials=1, folds=2)
    assert model.summary["columns"]["w"] == "ignored"
    assert model.predict(pl.DataFrame({"x": [1.0]}))[0] > 0.7


def test_refit_all_learns_from_the_test_rows_and_keeps_the_score():
    frame = mixed("regression")
    tested, refitted = (
        ff.fit(frame, "y", trials=3, folds=2, refit_all=flag) for flag in (False, True)
    )
    assert refitted.summary["refit_all"]
    assert refitted.summary["test"] == tested.summary["test"]
    before, after = (
        m.evaluate(frame[tested.test_rows], training_rows=True)["rmse"]["value"]
        for m in (tested, refitted)
    )
    assert after < before


def test_text_and_dates_are_learned_from():
    rng = np.random.default_rng(0)
    words = np.array(
        ["the", "food", "was", "and", "service", "very", "quite", "really", "our", "table", "night"]
    )
    happy = rng.random(400) < 0.5
    notes = [" ".join([*rng.choice(words, 6), "чудесно" if h else "ужасно"]) for h in happy]
    days = np.datetime64("2020-01-01") + rng.integers(0, 900, 400)
    frame = pl.DataFrame({"note": notes, "day": days, "y": 2.0 * happy + ~np.is_busday(days)})
    model = ff.fit(frame, "y", task="regression", trials=5, folds=2)
    assert model.summary["columns"] == {"note": "text", "day": "date"}
    assert model.summary["test"]["scores"]["r2"]["value"] > 0.88  # the text alone gives 0.83
    assert not codes(model) - {"leak"}


def test_intervals_hold_their_share_of_new_rows():
    model, new = ff.fit(mixed("regression", 1500), "y", trials=2), mixed("regression", 3000, seed=1)
    low, high = model.predict_interval(new, level=0.8).T
    held = np.mean((low <= new["y"].to_numpy()) & (new["y"].to_numpy() <= high))
    assert 0.77 < held < 0.86  # the bag beats the fold models whose residuals set the width


def test_a_model_comes_back_from_no_time_at_all():
    model = ff.fit(PENGUINS, "species", budget=1e-6)
    assert "short_budget" in codes(model)
    assert set(model.predict(PENGUINS)) == {"Adelie"}


@pytest.mark.parametrize("budget", [2, 6])
def test_a_search_uses_its_budget_and_keeps_it(budget, monkeypatch):
    """Each look at the clock, which long loops take at every step, costs half a millisecond."""
    ff.fit(PENGUINS, "species", trials=1)  # loading the kernels is off the clock
    clock = FakeClock(monkeypatch, tick=5e-4)
    model = ff.fit(PENGUINS, "species", budget=budget, threads=1)
    assert 0.6 * budget < clock.now < 1.1 * budget + 1
    assert model.summary["seconds"] == pytest.approx(clock.now, abs=0.05)
    assert model.summary["test"]["scores"]["accuracy"]["value"] > 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "specie"}, "species"),
        ({"budgte": 3}, "Did you mean 'budget'"),
        ({"budget": float("nan")}, "budget"),
        ({"trials": 0}, "trials"),
        ({"folds": 1}, "folds"),
        ({"test_size": 1}, "test_size"),
        ({"families": ["tree"]}, "Did you mean 'trees'"),
        ({"families": []}, "family"),
        ({"task": "cluster"}, "task"),
        ({"metric": "rmse"}, "species"),
        ({"group": "species"}, "own"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ff.InputError, match=message):
        ff.fit(PENGUINS, **{"target": "species"} | options)


def test_words_with_digits_are_text_too():
    words = np.random.default_rng(0).integers(200, size=(300, 8))
    frame = mixed().with_columns(note=pl.Series([" ".join(f"w{n}" for n in row) for row in words]))
    assert ff.fit(frame, "y", trials=1, folds=2).summary["columns"]["note"] == "text"
