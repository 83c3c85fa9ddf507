"""A list of targets in one search."""

import io
import math

import numpy as np
import polars as pl
import pytest
from clocks import FakeClock
from frames import codes, mixed
from hypothesis import given, settings
from hypothesis import strategies as st
from internals import problem_of
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import r2_score

import fivefold as ff
from fivefold.budget import Budget
from fivefold.budget.loops import amount_per_target
from fivefold.encoding import Encoder
from fivefold.fitting.search_driver import evaluator_for_each_target
from fivefold.folds import SplitDesign, cross_validation_folds, restrict_folds_to_rows
from fivefold.optimizers.linear.least_squares import moments_of_all_rows
from fivefold.optimizers.linear.moments import add_target_moments
from fivefold.selection.sharing import linear
from fivefold.tuning.families import FAMILIES
from fivefold.tuning.schedule import Schedule
from fivefold.tuning.target_schedules import TargetSchedules

QUICK = {"trials": 1, "families": ["linear"], "threads": 1}
NAMES = ["y", "<z>"]


def numbers(seed=0, rows=300):
    """The second target is on another scale, and tells nothing new."""
    frame = mixed("regression", rows, seed)
    noise = np.random.default_rng(seed + 99).normal(size=rows)
    return frame.with_columns((1000 * pl.col("a") + 100 * noise).alias("<z>"))


def emptied(frame, name, rows):
    return frame.with_columns(frame[name].scatter(list(rows), None))


@pytest.fixture(scope="module")
def table():
    return emptied(emptied(numbers(), "y", range(100)), "<z>", range(90, 140))


@pytest.fixture(scope="module")
def model(table):
    return ff.fit(table, NAMES, **QUICK)


@pytest.fixture(scope="module")
def labels():
    frame = mixed("binary").with_columns(flag=pl.col("a") > 0, bit=(pl.col("a") < -1).cast(int))
    return frame, ff.fit(frame, ["y", "flag", "bit"], **QUICK)


def test_each_target_is_predicted_and_none_is_a_feature(model):
    new = numbers(seed=1)
    predicted = model.predict(new.drop(NAMES))
    assert r2_score(new[NAMES], predicted, multioutput="raw_values").min() > 0.8
    assert model.predict(new.head(0)).shape == (0, 2)
    assert_array_equal(model.targets["<z>"].predict(new), predicted[:, 1])
    assert_array_equal(model.predict_interval(new)[:, 0], model.targets["y"].predict_interval(new))
    assert not set(NAMES) & {*model.summary["columns"], *model.summary["importance"]}


def test_a_target_of_large_numbers_does_not_drown_another_s_importance(model):
    own = model.targets["y"].summary["importance"]
    share = own["colour"] / sum(map(abs, own.values()))
    assert model.summary["importance"]["colour"] == pytest.approx(share / 2, rel=0.2)


def test_a_row_counts_for_the_targets_that_it_has(model, table):
    for name, part in model.targets.items():
        known = np.flatnonzero(table[name].is_not_null())
        assert_array_equal(part.test_rows, np.intersect1d(known, model.test_rows))
        assert_array_equal(part.out_of_fold["row"], np.setdiff1d(known, model.test_rows))
    assert model.summary["training_rows"] + model.summary["test"]["rows"] == 290
    assert "missing_target" in codes(model)
    assert model.out_of_fold["target"].unique(maintain_order=True).to_list() == NAMES


def test_the_scores_are_each_target_s_and_their_mean(model, table):
    tested = table[model.test_rows]
    predicted, each = model.predict(tested), []
    for name, own in zip(NAMES, predicted.T, strict=True):
        known = tested[name].is_not_null().to_numpy()
        each.append(r2_score(tested[name].drop_nulls(), own[known]))
        assert model.summary["targets"][name]["r2"]["value"] == pytest.approx(each[-1])
    assert model.summary["test"]["scores"]["r2"]["value"] == pytest.approx(np.mean(each))
    with pytest.warns(UserWarning, match="no usable"):
        assert model.evaluate(tested)["r2"]["value"] == pytest.approx(np.mean(each))


def test_the_test_rows_change_nothing(model, table):
    tested = pl.int_range(len(table)).is_in(model.test_rows.tolist())
    changed = table.with_columns(pl.col(name) + 7 * tested for name in [*NAMES, "a"])
    assert_array_equal(ff.fit(changed, NAMES, **QUICK).predict(table), model.predict(table))


def test_labels_keep_their_type(labels):
    frame, model = labels
    predicted, chances = model.predict(frame), model.predict_proba(frame)
    assert [type(label) for label in predicted[0]] == [str, bool, int]
    assert (predicted == frame["y", "flag", "bit"].to_numpy()).mean() > 0.9
    assert_array_equal(predicted == np.array(["yes", True, 1], object), chances > 0.5)
    assert model.classes == [["no", "yes"], [False, True], [0, 1]]


def test_thresholds_are_set_together_or_apart_and_saved(labels, tmp_path):
    frame, model = labels
    model.save(tmp_path / "m.ff")
    model = ff.load(tmp_path / "m.ff")
    model.threshold = [0.9, 0.5, 0.5]
    model.targets["bit"].threshold = 0.1
    model.save(tmp_path / "m.ff")
    called = ff.load(tmp_path / "m.ff").predict(frame) == np.array(["yes", True, 1], object)
    assert_array_equal(called, model.predict_proba(frame) > [0.9, 0.5, 0.1])
    with pytest.raises(ff.InputError, match="each of the 3"):
        model.threshold = [0.5]


def test_explanations_add_up_for_each_target(model, table):
    shares = model.explain(table.head(3))
    assert shares["target"].to_list() == ["y"] * 3 + ["<z>"] * 3
    assert_allclose(shares.drop("target").sum_horizontal(), model.predict(table.head(3)).T.ravel())


def test_encodings_and_gram_matrices_are_made_once_and_change_nothing(monkeypatch):
    table, counts = numbers().drop("till"), {"encoded": 0, "gram": 0}

    def counted(name, function):
        def call(*given, **named):
            counts[name] += 1
            return function(*given, **named)

        return call

    alone = [ff.fit(table.drop(other), name, **QUICK) for name, other in (NAMES, NAMES[::-1])]
    monkeypatch.setattr(Encoder, "fit_transform", counted("encoded", Encoder.fit_transform))
    monkeypatch.setattr(linear, "moments_of_all_rows", counted("gram", linear.moments_of_all_rows))
    ff.fit(table.drop("<z>"), "y", **QUICK)
    once, folds = counts["encoded"], 5  # each encoding of one target has a Gram matrix
    counts.update(encoded=0, gram=0)
    together = ff.fit(table, NAMES, **QUICK).predict(table)
    assert counts == dict.fromkeys(("encoded", "gram"), 2 * once - folds)
    assert_allclose(together, np.column_stack([m.predict(table) for m in alone]), rtol=1e-5)


def test_what_is_learned_from_one_target_does_not_reach_another():
    table = numbers()  # its shops are many enough to be target-encoded
    alone = ff.fit(table.drop("y"), "<z>", **QUICK).predict(table)
    assert_allclose(ff.fit(table, NAMES, **QUICK).predict(table)[:, 1], alone, rtol=1e-6)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(0, 999), st.integers(2, 40), st.integers(1, 5))
def test_shared_moments_are_numpy_s(seed, rows, columns):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(50, 1, (rows, columns)), rng.normal(-9, 3, rows)
    weights = rng.dirichlet(np.ones(rows))
    moments = add_target_moments(moments_of_all_rows(X, 0 * y, weights), X, y, weights)
    both = np.column_stack([X, y])
    assert_allclose(moments.covariance, np.cov(both.T, aweights=weights, bias=True), atol=1e-9)
    assert_allclose(moments.mean, weights @ both)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(0, 999))
def test_folds_of_some_rows_keep_each_row_s_side(seed):
    rng = np.random.default_rng(seed)
    folds = cross_validation_folds(SplitDesign(np.zeros(200, int), np.arange(200)), 3, rng)
    kept = rng.random(200) < 0.7
    rows = np.flatnonzero(kept)
    for old, new in zip(folds, restrict_folds_to_rows(folds, kept), strict=True):
        assert_array_equal(rows[new.held], np.intersect1d(old.held, rows))
        assert old.inner
        for was, now in zip(old.inner, new.inner, strict=True):
            assert_array_equal(rows[new.train][now.held], np.intersect1d(old.train[was.held], rows))


def test_a_journal_resumes_every_target(table, tmp_path):
    options = QUICK | {"journal": tmp_path / "j"}
    ff.fit(table, NAMES, **options)
    resumed = ff.fit(table, NAMES, **options | {"trials": 2})
    assert (resumed.summary["trials"], resumed.summary["resumed_trials"]) == (2, 1)
    afresh = ff.fit(table, NAMES, **QUICK | {"trials": 2})
    assert_array_equal(resumed.predict(table), afresh.predict(table))
    with pytest.raises(ff.InputError, match="another search"):
        ff.fit(table.with_columns(pl.col("<z>") + 1), NAMES, **options)


def test_a_refit_keeps_each_target_s_members_and_positive_class(labels):
    frame, model = labels
    flipped = frame.with_columns(bit=pl.when(pl.col("a") < 1).then(1).otherwise(0))
    new = model.refit(flipped)
    assert new.summary["positive"] == ["yes", True, 1]
    assert (new.predict(frame) == flipped["y", "flag", "bit"].to_numpy()).mean() > 0.9
    for old, part in zip(model.targets.values(), new.targets.values(), strict=True):
        assert part.summary["winner"]["settings"] == old.summary["winner"]["settings"]
    assert new.targets["y"].refit(frame).summary["columns"]["flag"] == "ignored"


def test_under_a_budget_every_target_gets_trials(table, monkeypatch):
    ff.fit(table, NAMES, time="due", **QUICK)  # loading the kernels is off the clock
    FakeClock(monkeypatch, tick=5e-4)
    monkeypatch.setattr("fivefold.tuning.warmup.machine_slowness", lambda: 1.0)
    options = {"budget": 1, "threads": 1, "time": "due", "refit_all": True}
    model = ff.fit(table, NAMES, families=["linear"], **options)
    assert all(part.summary["winner"] for part in model.targets.values())


def test_a_trial_beyond_its_family_s_share_leaves_the_other_targets_their_time(table, monkeypatch):
    reaches = []
    monkeypatch.setattr(Schedule, "propose", lambda *arguments: reaches.append(arguments[-1]))
    evaluators = evaluator_for_each_target(problem_of(table, NAMES), FAMILIES, 0)
    TargetSchedules(evaluators, Budget()).propose(0, [], math.inf, 6.0)
    assert reaches == [3.0, 3.0]


def test_many_targets_share_the_least_that_a_closing_step_gets():
    with Budget.for_fit(30, trials=5).per_target(4).pacing_loops():
        assert amount_per_target(1.0) == 1.0  # no clock may decide under `trials`
    with Budget.for_fit(30, None).per_target(4).pacing_loops():
        assert amount_per_target(1.0) == 0.25


def test_the_commands(run, table, tmp_path):
    data, saved, page = (str(tmp_path / name) for name in ("t.csv", "m.ff", "r.html"))
    table.write_csv(data)

    flags = "--target", "y", "--target", "<z>", "--trials", "1", "--families", "linear"
    code, shown, _ = run("fit", data, *flags, "--out", saved, "--report", page)
    assert code == 0 and "<z>" in shown
    html = (tmp_path / "r.html").read_text()
    assert html.count("How well it predicts") == 2 and "&lt;z&gt;" in html and "<z>" not in html
    written = pl.read_csv(io.StringIO(run("predict", saved, data, "--interval", "0.8")[1]))
    assert written.columns == [f"{n}_{c}" for n in NAMES for c in ("prediction", "low", "high")]
    assert_allclose(written["<z>_prediction"], ff.load(saved).predict(data)[:, 1])


@pytest.mark.parametrize(
    ("targets", "cause"),
    [
        (["y", "flag"], "all numbers or all binary.*'flag' is binary"),
        (["colour", "till"], "'colour' is multiclass"),
        (["y", "y"], "different names"),
        (["y", "Y"], "twice"),
        ([], "different names"),
        (["y", "nope"], "no column 'nope'"),
    ],
)
def test_lists_that_are_refused(table, targets, cause):
    with pytest.raises(ff.InputError, match=cause):
        ff.fit(table.with_columns(flag=pl.col("a") > 0), targets, **QUICK)


def test_what_takes_one_target_says_so(model, table, tmp_path):
    for call in (
        lambda: model.export(tmp_path / "m.onnx"),
        lambda: ff.compare(model, model, table),
        lambda: ff.explore(table, NAMES),
    ):
        with pytest.raises(ff.InputError, match="at a time"):
            call()
    with pytest.raises(ff.InputError, match="no column '<z>'"):
        ff.fit(table, NAMES, test=table.drop("<z>"), **QUICK)


def test_what_a_user_adds_to_a_target_s_model_is_saved(tmp_path):
    model = ff.fit(numbers(), NAMES, **QUICK)
    model.targets["y"].summary["owner"], model.targets["y"].note = "sales", "checked"
    model.save(tmp_path / "m.ff")
    one, other = ff.load(tmp_path / "m.ff").targets.values()
    assert (one.summary["owner"], one.note) == ("sales", "checked")
    assert "owner" not in other.summary and not hasattr(other, "note")


def test_targets_that_would_get_different_metrics_get_one():
    frame = numbers().with_columns(years=pl.col("a").abs() + 1)  # only y is never negative
    model = ff.fit(frame, NAMES, exposure="years", **QUICK)
    assert [one.summary["metric"] for one in model.targets.values()] == ["rmse", "rmse"]
    assert f"rmse {model.summary['test']['scores']['rmse']['value']:.4g}" in repr(model)
