"""Costs and thresholds."""

import copy
import pickle
import shlex
from functools import cache

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.metrics import recall_score

import fivefold as ff
from fivefold import InputError
from fivefold.command_line import fit_command_and_remarks
from fivefold.runtime.heads import CostSensitiveHead
from fivefold.tasks import Multiclass
from fivefold.tasks.classes.decision_figures import cumulative_gains
from fivefold.tasks.classes.performance import ProbabilityBins

QUICK = {"trials": 1, "families": "linear", "folds": 2, "threads": 1}
COSTS = {"two": {"No": 5, "Yes": 20}, "three": {"a": 1, "b": 6, "c": 2}}
RNG = np.random.default_rng(0)
X = RNG.standard_normal(400)
SIGNAL = X + RNG.standard_normal(400)
TABLES = {
    "two": pl.DataFrame({"x": X, "y": np.where(SIGNAL > 1, "Yes", "No")}),
    "three": pl.DataFrame({"x": X, "y": np.array(list("abc"))[np.digitize(SIGNAL, [-0.5, 0.5])]}),
    "number": pl.DataFrame({"x": X, "y": SIGNAL}),
}


@cache
def costed(name, positive=None, metric=None):
    return ff.fit(TABLES[name], "y", costs=COSTS[name], positive=positive, metric=metric, **QUICK)


def cheapest(probabilities, costs):
    """By the definition: each call's expected cost, from the whole matrix of costs."""
    return (probabilities @ (np.array(costs)[:, None] * (1 - np.eye(len(costs))))).argmin(axis=1)


def mean_cost(rows, called, costs):
    return np.mean([costs[y] * (y != call) for y, call in zip(rows["y"], called, strict=True)])


@pytest.mark.parametrize("case", [("two",), ("two", "No", "cost"), ("three",)], ids=str)
def test_the_cheapest_class_is_called_and_its_cost_scored(case, tmp_path):
    table, costs = TABLES[case[0]], COSTS[case[0]]
    costed(*case).save(tmp_path / "model.ff")
    for model in costed(*case), ff.load(tmp_path / "model.ff"):
        called, probabilities = model.predict(table), model.predict_proba(table)
        labels = np.array(model.classes)
        assert list(called) == list(labels[cheapest(probabilities, list(costs.values()))])
        assert (called != labels[probabilities.argmax(axis=1)]).any()
        assert_allclose(
            model.evaluate(table, training_rows=True)["cost"]["value"],
            mean_cost(table, called, costs),
        )
        test, held = model.summary["test"], table[model.test_rows]
        score = test["scores"]["cost"]
        assert_allclose(score["value"], mean_cost(held, called[model.test_rows], costs))
        assert score["low"] < score["value"] < score["high"]
        guess = labels[np.argmax([costs[k] * (table["y"] == k).sum() for k in labels])]
        assert_allclose(test["constant"]["cost"], mean_cost(held, [guess] * len(held), costs))


@settings(max_examples=20)
@given(st.lists(st.floats(0.01, 100), min_size=3, max_size=6))
def test_the_search_and_the_model_both_call_the_cheapest_class(costs):
    probabilities = np.random.default_rng(0).dirichlet(np.ones(len(costs)), 50)
    head = CostSensitiveHead(np.arange(len(costs)), np.array(costs))
    assert_allclose(head.point_predictions(probabilities, None), cheapest(probabilities, costs))
    task = Multiclass(len(costs), costs=tuple(costs))
    assert_allclose(task.point_predictions(probabilities, 0.5), cheapest(probabilities, costs))


def test_an_explanation_is_of_the_class_that_was_called():
    model, rows = costed("three"), TABLES["three"][:40]
    called = np.searchsorted(model.classes, model.predict(rows))
    expected = model.predict_proba(rows)[np.arange(40), called]
    assert_allclose(model.explain(rows).to_numpy().sum(axis=1), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("labels", "key"),
    [(("No", "Yes"), " yes"), ((0, 1), "1"), ((0.0, 1.0), 1), ((False, True), "true")],
)
def test_a_class_is_found_however_it_is_typed(labels, key):
    table = pl.DataFrame({"x": X, "y": [labels[int(s > 1)] for s in SIGNAL]})
    assert ff.fit(table, "y", costs={key: "9", labels[0]: 1}, **QUICK).threshold == 0.1


def test_a_threshold_is_used_by_the_search_the_test_and_the_model():
    table = TABLES["two"]
    model = ff.fit(table, "y", threshold=0.1, metric="recall", **QUICK)
    called = model.predict_proba(table)[:, 1] > 0.1
    assert list(model.predict(table) == "Yes") == list(called)
    recall = recall_score((table["y"] == "Yes")[model.test_rows], called[model.test_rows])
    assert model.summary["test"]["scores"]["recall"]["value"] == pytest.approx(recall)
    assert model.summary["leaderboard"][0]["score"] > 0.8


@pytest.mark.parametrize("threshold", [0, np.float32(0.75)])
def test_a_threshold_can_be_set_and_is_saved(threshold, tmp_path):
    table, first = TABLES["two"], costed("two")
    model = copy.copy(first)
    model.threshold = threshold
    model.save(tmp_path / "model.ff")
    assert first.threshold == 0.2
    for again in ff.load(tmp_path / "model.ff"), pickle.loads(pickle.dumps(model)):
        assert again.threshold == again.summary["threshold"] == threshold
        assert list(again.predict(table)) == list(first.predict(table, threshold))
        scores = again.evaluate(table, training_rows=True)
        assert scores == first.evaluate(table, threshold=threshold, training_rows=True)
        assert_allclose(
            scores["cost"]["value"], mean_cost(table, again.predict(table), COSTS["two"])
        )


def test_a_bad_threshold_is_refused_and_changes_nothing():
    model = costed("two")
    for value in 20, -0.1, np.nan, "0.2", None:
        with pytest.raises(InputError, match="between 0 and 1"):
            model.threshold = value
    assert model.threshold == 0.2
    with pytest.raises(InputError, match="two classes"):
        costed("three").threshold = 0.2
    with pytest.raises(InputError, match="two classes"):
        costed("three").evaluate(TABLES["three"], threshold=0.2)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("two", {"costs": {"Yes": 2}, "threshold": 0.2}, "not both"),
        ("two", {"costs": {"Maybe": 2}}, "'Maybe', but the classes are"),
        ("two", {"costs": {"Yes": 2, "yes": 3}}, "twice"),
        ("two", {"costs": {"Yes": 500}}, "no cost for 'No'"),
        ("three", {"costs": {"b": 5}}, "no cost for 'a'.* 'c'"),
        ("two", {"costs": {"Yes": -2}}, "0 or more"),
        ("two", {"costs": {"Yes": "dear"}}, "to numbers"),
        ("two", {"costs": {"Yes": 0, "No": 0}}, "Every class"),
        ("two", {"costs": [1, 2]}, "must map classes"),
        ("two", {"threshold": 1.5}, "between 0 and 1"),
        ("two", {"metric": "cost"}, "needs fit's costs"),
        ("three", {"threshold": 0.2}, "for two classes"),
        ("number", {"threshold": 0.2}, "for two classes"),
        ("number", {"costs": {1: 2}}, "for classes"),
    ],
)
def test_contradictions_are_refused(name, options, message):
    for run in ff.fit, ff.explore:
        with pytest.raises(InputError, match=message):
            run(TABLES[name], "y", **options)


def test_a_journal_knows_its_costs(tmp_path):
    options = {"journal": tmp_path / "search.journal", **QUICK}
    ff.fit(TABLES["two"], "y", costs={"Yes": 3, "No": 1}, **options)
    assert (
        ff.fit(TABLES["two"], "y", costs={"yes": "3", "no": 1}, **options).summary["resumed_trials"]
        == 1
    )
    with pytest.raises(InputError, match="costs was"):
        ff.fit(TABLES["two"], "y", costs={"Yes": 4, "No": 1}, **options)


def test_the_command_repeats_the_costs():
    words = shlex.split(fit_command_and_remarks("t.csv", costed("two").summary["options"])[0])
    assert [words[i + 1] for i, w in enumerate(words) if w == "--costs"] == ["No=5.0", "Yes=20.0"]


def test_a_users_metric_is_not_mistaken_for_ours_of_the_same_name():
    metric = ff.metrics.Metric(lambda y, p: np.abs(y - p).max(), name="pinball")
    model = pickle.loads(pickle.dumps(ff.fit(TABLES["number"], "y", metric=metric, **QUICK)))
    assert "pinball" not in model.evaluate(TABLES["number"])


def test_the_classifier_takes_costs_by_its_labels():
    options = {"trials": 1, "families": "linear", "folds": 2, "costs": {"Yes": 4, "No": 1}}
    model = clone(ff.AutoClassifier(**options)).fit(X[:, None], TABLES["two"]["y"].to_numpy())
    called = model.predict_proba(X[:, None])[:, 1] > 0.2
    assert list(model.predict(X[:, None]) == "Yes") == list(called)


def test_gains_are_those_of_the_sorted_rows():
    truth, probabilities = SIGNAL > 1, 1 / (1 + np.exp(-X))
    found = truth[np.argsort(-probabilities)].cumsum() / truth.sum()
    tally = ProbabilityBins.from_rows(truth, probabilities, np.ones(400))
    assert_allclose(cumulative_gains(tally, np.arange(1, 401) / 400), found, atol=0.012)


def test_the_report_shows_lift_the_implied_threshold_and_a_later_one(tmp_path):
    model = copy.copy(costed("two"))
    model.threshold = 0.4
    model.report(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    for words in "Cumulative gains", "Lift", "dashed threshold of 0.2", "since been set to 0.4":
        assert words in page
