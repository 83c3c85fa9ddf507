"""A user's estimators as full members of the search."""

import shutil
import sys
import threading
import time

import numpy as np
import onnx
import polars as pl
import pytest
from clocks import FakeClock
from frames import codes, mixed
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge, RidgeClassifier
from sklearn.neighbors import KNeighborsRegressor, NearestCentroid

import fivefold as ff
from fivefold.selection.sharing import separate

QUICK = {"folds": 2, "threads": 1}


class Mean(RegressorMixin, BaseEstimator):
    """Records what it is given, and misbehaves on request."""

    seen = []  # noqa: RUF012

    def __init__(self, fault=None, hook=None):
        self.fault, self.hook = fault, hook

    def fit(self, X, y):
        Mean.seen.append((X, y))
        if self.fault == "raises":
            raise RuntimeError("out of order")
        if self.fault == "slow":
            time.perf_counter.__self__.now += 4
        self.coef_ = np.linalg.lstsq(X, y - y.mean())[0]
        self.mean_ = y.mean()
        return self

    def predict(self, X):
        answers = X @ self.coef_ + self.mean_
        wrong = {"nan": answers * np.nan, "short": answers[:1], "words": ["a"] * len(X)}
        return wrong.get(self.fault, answers)


class Overconfident(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return np.zeros(len(X), int)

    def predict_proba(self, X):
        return np.full((len(X), 2), 7.0)


def families_of(model):
    return {row["family"] for row in model.summary["leaderboard"]} - {"blend"}


def test_an_estimator_is_tuned_explained_reported_and_saved(tmp_path):
    space = {"min_samples_leaf": ff.Between(1, 30), "max_features": ["sqrt", 0.5]}
    forest, frame = ff.Family(RandomForestClassifier(8), space, "forest"), mixed()
    model = ff.fit(frame, "y", families=[forest], trials=4, **QUICK)
    tried = [row["settings"] for row in model.summary["leaderboard"] if row["family"] == "forest"]
    assert len(tried) == 4
    assert {type(one["min_samples_leaf"]) for one in tried if one} == {int}
    assert not hasattr(forest.estimator, "estimators_")
    assert model.summary["test"]["scores"]["auc"]["value"] > 0.85
    assert_allclose(model.explain(frame[:2]).sum_horizontal(), model.predict_proba(frame[:2])[:, 1])
    model.report(tmp_path / "report.html")
    assert "forest" in (tmp_path / "report.html").read_text()
    with pytest.raises(ff.InputError, match="RandomForestClassifier has no ONNX form"):
        model.export(tmp_path / "model.onnx")
    model.save(tmp_path / "model.ff")
    loaded = ff.load(tmp_path / "model.ff", trusted=["sklearn.tree._tree.Tree"])
    assert_array_equal(loaded.predict_proba(frame), model.predict_proba(frame))
    again = ff.fit(frame, "y", families=[forest], trials=4, **QUICK)
    assert_array_equal(again.predict_proba(frame), model.predict_proba(frame))


@pytest.mark.parametrize("task", ["binary", "multiclass"])
@pytest.mark.parametrize(
    "estimator",
    [LogisticRegression(), RidgeClassifier(), NearestCentroid(), ff.KNNClassifier(9)],
    ids=lambda one: type(one).__name__,
)
def test_any_classifier_gives_probabilities(estimator, task):
    frame = mixed(task).drop("due", "till")
    model = ff.fit(frame, "y", families=estimator, trials=3, **QUICK)
    assert (model.summary["trials"], codes(model)) == (1, set())
    assert_allclose(model.predict_proba(frame).sum(axis=1), 1)
    assert model.summary["test"]["scores"]["accuracy"]["value"] > 0.6  # a constant has 0.4


def test_it_gets_finite_scaled_numbers_of_training_rows_and_the_target_as_it_is():
    frame, Mean.seen = mixed("regression").with_columns(pl.col("a") * 1e6), []
    model = ff.fit(frame, "y", families=[Mean(), PoissonRegressor()], trials=2, **QUICK)
    assert families_of(model) == {"Mean", "PoissonRegressor"}
    allowed = set(np.delete(frame["y"].to_numpy(), model.test_rows))
    assert all(np.abs(X).max() < 20 and set(y) <= allowed for X, y in Mean.seen)


@pytest.mark.parametrize("estimator", [Ridge(), KNeighborsRegressor(40)], ids=["takes", "does not"])
def test_weights_count_whether_or_not_it_takes_them(estimator):
    x, heavy = np.random.default_rng(0).standard_normal(600), np.arange(600) % 2 == 0
    frame = pl.DataFrame({"x": x, "y": np.where(heavy, x, -x), "w": np.where(heavy, 1, 0.02)})
    model = ff.fit(frame, "y", weight="w", families=[estimator], trials=1, **QUICK)
    assert model.predict(pl.DataFrame({"x": [1.0]}))[0] > 0.7


def test_a_linear_learner_shares_one_path_and_exports(monkeypatch, tmp_path):
    learner = ff.Learner(loss=ff.losses.CrossEntropy(), penalty=ff.penalties.L2())
    family = ff.Family(learner, {"penalty__strength": ff.Between(1e-5, 1.0)})
    monkeypatch.setattr(separate.SeparateFits, "fit_on_fold", None)
    model = ff.fit(mixed(), "y", families=[family], trials=5, **QUICK)
    assert (model.summary["trials"], len(model.summary["winner"]["path"]["scores"])) == (1, 10)
    model.export(tmp_path / "model.onnx")
    outputs = onnx.load(tmp_path / "model.onnx").graph.output
    assert [output.name for output in outputs] == ["prediction", "probabilities"]


def test_a_learner_of_any_parts_saves_without_skops_or_its_function(monkeypatch, tmp_path):
    learner = ff.Learner(
        ff.features.Standardize(),
        ff.hypotheses.MLP((4,), "tanh"),
        lambda s, y: np.log1p((s - y) ** 2),
        optimizer=ff.optimizers.Adam(0.2, epochs=20),
    )
    space, frame = {"hypothesis__hidden": [(3,), (4, 2)]}, mixed("regression")
    model = ff.fit(frame, "y", families=[ff.Family(learner, space)], trials=3, **QUICK)
    assert "trial_failed" not in codes(model)
    monkeypatch.setitem(sys.modules, "skops.io", None)
    model.save(tmp_path / "model.ff")
    assert_array_equal(ff.load(tmp_path / "model.ff").predict(frame), model.predict(frame))
    with pytest.raises(ff.InputError, match=r"\[skops\]"):
        ff.fit(frame, "y", families=Ridge(), trials=1, **QUICK).save(tmp_path / "model.ff")


@pytest.mark.parametrize("fault", ["raises", "nan", "short", "words"])
def test_one_that_fails_is_reported_and_soon_dropped(fault):
    broken = ff.Family(Mean(fault), {"hook": ff.Between(0, 1000)}, "broken")
    model = ff.fit(mixed("regression"), "y", families=["knn", broken], trials=12, **QUICK)
    assert (families_of(model), codes(model)) == ({"knn"}, {"trial_failed"})
    assert "broken" in model.summary["warnings"][0]["message"]


def test_numbers_that_are_no_probabilities_are_reported():
    model = ff.fit(mixed(), "y", families=["linear", Overconfident()], trials=2, **QUICK)
    assert "not probabilities" in model.summary["warnings"][0]["message"]


def test_a_slow_one_is_fitted_once_and_reported(monkeypatch):
    ff.fit(mixed("regression"), "y", trials=1, **QUICK)
    Mean.seen, slow = [], ff.Family(Mean("slow"), {"hook": ff.Between(0, 1000)}, "slow")
    FakeClock(monkeypatch, tick=2e-3)
    model = ff.fit(mixed("regression"), "y", families=["linear", slow], budget=10, threads=1)
    assert (len(Mean.seen), families_of(model)) == (1, {"linear"})
    assert "slow_family" in codes(model)


def test_an_unknown_type_loads_and_resumes_only_when_trusted(tmp_path):
    frame, name, journal = mixed("regression"), f"{__name__}.Mean", tmp_path / "search.journal"
    options = {"families": [Mean(), "linear"], "journal": journal, **QUICK}
    ff.fit(frame, "y", trials=2, **options)
    ff.fit(frame, "y", families=Mean(), trials=1, **QUICK).save(tmp_path / "model.ff")
    before = shutil.copy(journal, tmp_path / "before").read_bytes()
    for opening in (lambda: ff.load(tmp_path / "model.ff"), lambda: ff.fit(frame, "y", **options)):
        with pytest.raises(ff.InputError, match=name):
            opening()
    assert journal.read_bytes() == before
    assert len(ff.load(tmp_path / "model.ff", trusted=[name]).predict(frame)) == 300
    assert ff.fit(frame, "y", trials=3, trusted=name, **options).summary["resumed_trials"] == 2
    with pytest.raises(ff.InputError, match="another search"):
        ff.fit(frame, "y", trusted=name, **options | {"families": [Mean(hook=1), "linear"]})


def test_estimators_of_one_class_are_numbered():
    model = ff.fit(mixed("regression"), "y", families=[Ridge(), Ridge(9)], trials=2, **QUICK)
    assert families_of(model) == {"Ridge", "Ridge_2"}


@pytest.mark.parametrize(
    ("families", "message"),
    [
        (lambda: [Ridge()], "Ridge is not an estimator for classification"),
        (lambda: [Ridge], r"Ridge\(\)"),
        (lambda: [3], "not 3"),
        (lambda: [ff.Family(RidgeClassifier(), {"alpah": [1]})], "Did you mean 'alpha'"),
        (lambda: [ff.Family(RidgeClassifier(), {"alpha": 1})], "Between or a list"),
        (lambda: [ff.Family(RidgeClassifier(), name="trees")], "taken"),
        (lambda: [ff.Between(2, 1)], "low number"),
    ],
)
def test_a_family_that_cannot_work_is_refused(families, message):
    with pytest.raises(ff.InputError, match=message):
        ff.fit(mixed(), "y", families=families())


def test_one_that_hangs_is_left_behind_on_a_thread_that_python_does_not_wait_for(monkeypatch):
    clock, release, hung = FakeClock(monkeypatch), threading.Event(), []

    class Hanging(Mean):
        def fit(self, X, y):
            hung.append(threading.current_thread())
            clock.now += 2000
            release.wait(30)

    options = {"families": ["linear", Hanging()], "budget": 2000, **QUICK}
    try:
        model = ff.fit(mixed("regression"), "y", **options)
        assert families_of(model) == {"linear"} and "slow_family" in codes(model)
        assert [(thread.daemon, thread.is_alive()) for thread in hung] == [(True, True)]
    finally:
        release.set()
