"""`audit` against fairlearn, and `flag_share`."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from fairlearn import metrics as fair
from frames import mixed
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

import fivefold as ff
from fivefold.targets import Targets
from fivefold.tasks.classes.decision_rule import threshold_for_flag_share

QUICK = {"trials": 1, "families": "linear", "folds": 2, "threads": 1}
ORACLES = {
    "flagged": fair.selection_rate,
    "false_positive_rate": fair.false_positive_rate,
    "false_negative_rate": fair.false_negative_rate,
    "precision": metrics.precision_score,
}


def table(task="binary", rows=1000):
    """`a` stands in for `sex`."""
    rng, frame = np.random.default_rng(5), mixed(task, rows)
    sex = np.where(frame["a"].to_numpy() + rng.standard_normal(rows) > 0, "f", "m")
    return frame.with_columns(sex=sex, w=rng.uniform(0.5, 2, rows))


TABLE = table()


@pytest.fixture(scope="module")
def model():
    return ff.fit(TABLE, "y", audit=["sex"], weight="w", flag_share=0.3, **QUICK)


@pytest.mark.parametrize("threshold", [None, 0.2])
def test_the_figures_are_fairlearns_at_any_threshold(model, tmp_path, threshold):
    model.save(tmp_path / "m.ff", rows=False)
    loaded, test = ff.load(tmp_path / "m.ff"), TABLE[model.test_rows]
    if threshold:
        loaded.threshold = threshold
    weights = {name: {"sample_weight": test["w"].to_numpy()} for name in ORACLES}
    truth, calls = test["y"].to_numpy() == "yes", loaded.predict(test) == "yes"
    expected = fair.MetricFrame(
        metrics=ORACLES,
        y_true=truth,
        y_pred=calls,
        sensitive_features=test["sex"].to_numpy(),
        sample_params=weights,
    ).by_group
    [audit] = loaded.summary["audit"]
    assert [level["level"] for level in audit["levels"]] == ["f", "m"]
    for level in audit["levels"]:
        own = test.filter(sex=level["level"])
        means = expected.loc[level["level"]].to_dict() | {
            "actual": np.average(own["y"] == "yes", weights=own["w"]),
            "predicted": np.average(loaded.predict_proba(own)[:, 1], weights=own["w"]),
        }
        assert {name: level[name]["value"] for name in means} == pytest.approx(means, abs=1e-6)


def test_the_intervals_are_wilsons_and_students():
    model = ff.fit(TABLE, "y", audit="sex", **QUICK)
    own, level = TABLE[model.test_rows].filter(sex="f"), model.summary["audit"][0]["levels"][0]
    wilson = stats.binomtest((model.predict(own) == "yes").sum(), len(own))
    student = stats.ttest_1samp(model.predict_proba(own)[:, 1], 0).confidence_interval()
    for name, ends in (("flagged", wilson.proportion_ci(method="wilson")), ("predicted", student)):
        assert (level[name]["low"], level[name]["high"]) == pytest.approx(tuple(ends))


def test_it_is_no_feature_and_its_stand_in_is_named(model, tmp_path):
    assert model.summary["columns"]["sex"] == "ignored" and "drop" not in model.summary["options"]
    assert (model.predict(TABLE.drop("sex")) == model.predict(TABLE)).all()
    assert list(model.summary["audit"][0]["proxies"]) == ["a"]
    assert list(model.refit(TABLE).summary["audit"][0]["proxies"]) == ["a"]
    model.report(path := tmp_path / "r.html")
    assert "Audit by sex" in path.read_text() and "What it does not show" in path.read_text()


@pytest.mark.parametrize(
    ("task", "options", "figure"),
    [("regression", {"test_size": 0}, "bias"), ("multiclass", {"own": True}, "confidence")],
)
def test_other_tasks_and_tests_are_audited_too(task, options, figure, tmp_path):
    frame = table(task, 300).with_columns(handled_by=pl.Series(["Ann Lee", "Bo Wu"] * 150))
    given = {"test": frame[200:]} if "own" in options else options
    model = ff.fit(frame[:200], "y", audit=["handled_by", "w"], **given, **QUICK)
    people, ranges = model.summary["audit"]
    assert sum(one["rows"] for one in ranges["levels"]) == (100 if "own" in options else 200)
    assert [one["level"] for one in people["levels"] if one[figure]] == ["Ann Lee", "Bo Wu"]
    model.save(tmp_path / "m.ff")
    model.report(tmp_path / "r.html")
    assert not any(b"Ann Lee" in path.read_bytes() for path in tmp_path.iterdir())


@settings(max_examples=30)
@given(st.lists(st.integers(0, 20), min_size=1, max_size=40), st.floats(0.01, 0.99))
def test_no_threshold_flags_nearer_to_the_share(steps, share):
    predictions = (np.array(steps) + 0.5) / 21
    found = threshold_for_flag_share(share, Targets(np.zeros(len(steps))), predictions)
    best = min(abs(np.mean(predictions > one) - share) for one in predictions)
    assert abs(np.mean(predictions > found) - share) == pytest.approx(best)


def test_flag_share_sets_the_threshold_that_the_scores_are_at(model):
    assert np.mean(model.predict(mixed(rows=5000, seed=1).with_columns(w=1)) == "yes") == (
        pytest.approx(0.3, abs=0.04)
    )
    test = TABLE[model.test_rows]
    recall = metrics.recall_score(
        test["y"], model.predict(test), pos_label="yes", sample_weight=test["w"]
    )
    assert model.summary["test"]["scores"]["recall"]["value"] == pytest.approx(recall)
    assert model.refit(TABLE, threshold=0.4).threshold == 0.4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"flag_share": 2}, "flag_share must"),
        ({"flag_share": 0.1, "threshold": 0.5}, "not both"),
        ({"flag_share": 0.1, "task": "regression", "target": "a"}, "for two classes"),
        ({"audit": "y"}, "is the target"),
        ({"audit": "sexx"}, "'sex'"),
    ],
)
def test_what_does_not_suit_is_refused(options, message):
    with pytest.raises(ff.InputError, match=message):
        ff.fit(TABLE, **{"target": "y"} | options, **QUICK)


def test_a_refit_keeps_out_what_the_old_model_was_kept_from():
    old = ff.fit(TABLE[:200], "y", audit="sex", drop=["w", "till"], **QUICK)
    columns = old.refit(TABLE[:300].drop("till"), audit="colour", drop="b").summary["columns"]
    assert [name for name, kind in columns.items() if kind != "ignored"] == ["a", "due"]


@pytest.mark.parametrize("name", ["sex", "people.sex"])
def test_it_does_not_reach_the_model_through_a_related_table(name):
    people = TABLE[:300].select("sex", "b").with_row_index("person_id")
    main = TABLE[:300].select("a", "y", *["sex"] * (name == "sex")).with_row_index("person_id")
    model = ff.fit(main, "y", related={"people": people}, audit=name, **QUICK)
    assert [level["level"] for level in model.summary["audit"][0]["levels"]] == ["f", "m"]
    assert model._pipeline.required_columns == ["a", "people.b"]


def test_a_share_that_ties_rule_out_earns_a_warning():
    model = ff.fit(TABLE.select("sex", "y"), "y", flag_share=0.02, **QUICK)
    assert "The nearest flags 0.0%" in model.summary["warnings"][0]["message"]


def test_the_page_of_new_rows_does_not_list_audited_people(run):
    frame = TABLE.with_columns(contact=pl.col("sex") + "@example.org")
    ff.fit(frame[:300], "y", audit=["contact", "sex"], **QUICK).save("m.ff")
    frame[300:].write_csv("t.csv")
    assert run("evaluate", "m.ff", "t.csv", "--report", "r.html")[0] == 0
    page = Path("r.html").read_text()
    assert "By sex" in page and "example.org" not in page
