"""Files that released versions wrote, with what they answered then. They are never made again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from frames import codes
from numpy.testing import assert_allclose

import fivefold as ff

FIRST = Path(__file__).parent / "version_1"
EXPECTED = json.loads((FIRST / "expected.json").read_text())
MORE = json.loads((FIRST / "more.json").read_text())
TABLE, SHOPS = FIRST / "table.csv", FIRST / "shops.csv"
ROWS = pl.read_csv(SHOPS, infer_schema=False)[:6]


def assert_same(answers, expected):
    if np.asarray(expected).dtype.kind == "f":
        assert_allclose(answers, expected, rtol=1e-5)
    else:
        assert answers.tolist() == expected


@pytest.mark.parametrize("name", EXPECTED["models"])
def test_a_model_opens_whole(name, tmp_path):
    model, rows = ff.load(FIRST / name), pl.read_csv(TABLE)[:5]
    answers = model.predict_proba(rows) if model.classes else model.predict_interval(rows)
    assert_allclose(answers, EXPECTED["models"][name], rtol=1e-3, atol=1e-6)
    assert len(model.explain(rows)) == 5
    model.report(tmp_path / "report.html")
    assert "<figure" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("name", EXPECTED["learners"])
def test_a_learner_opens_whole(name):
    learner = ff.load(FIRST / name)
    answer = learner.predict if hasattr(learner, "predict") else learner.transform
    assert_allclose(answer(EXPECTED["X"]), EXPECTED["learners"][name], rtol=1e-3, atol=1e-6)


def test_a_policy_opens_whole():
    policy = ff.load(FIRST / "policy.ff")
    assert [policy.act(observation) for observation in EXPECTED["X"]] == EXPECTED["actions"]


def test_a_journal_resumes(tmp_path):
    journal = shutil.copy(FIRST / "search.journal", tmp_path)
    options = {"families": "linear,trees", "folds": 2, "drop": ["note", "kind", "size"]}
    summary = ff.fit(TABLE, "y", trials=3, journal=journal, **options).summary
    assert (summary["resumed_trials"], summary["trials"]) == (2, 3)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", MORE["models"])
def test_a_model_answers_explains_and_scores_as_it_did(name, tmp_path):
    was = MORE["models"][name]
    ff.load(FIRST / name).save(tmp_path / name)
    for model in (ff.load(FIRST / name), ff.load(tmp_path / name)):
        answers = model.predict_proba(ROWS) if model.classes else model.predict(ROWS)
        assert_allclose(answers, was["answers"], rtol=1e-5)
        assert_same(model.predict(ROWS), was["predictions"])
        assert_allclose(model.explain(ROWS[:2]).rows(), was["shares"], atol=1e-5)
        names = [type(learner).__name__ for learner, _ in model.learners]
        assert [name.replace("ConstantLearner", "Constant") for name in names] == was["learners"]
        if "interval" in was:
            assert_allclose(model.predict_interval(ROWS), was["interval"], rtol=1e-5)
    scores = model.evaluate(SHOPS)
    assert {name: scores[name]["value"] for name in was["scores"]} == pytest.approx(
        was["scores"], rel=1e-5
    )


@pytest.mark.parametrize("name", MORE["learners"])
def test_every_part_opens_whole(name):
    assert_same(ff.load(FIRST / name).predict(MORE["X"]), MORE["learners"][name])


def test_learners_of_frames_and_texts_and_unfitted_ones_open_whole():
    named = ff.load(FIRST / "named.ff")
    assert list(named.feature_names_in_) == ["u", "v"]
    assert_allclose(named.predict(pd.DataFrame(MORE["X"], columns=["u", "v"])), MORE["named"])
    probabilities = ff.load(FIRST / "text.ff").predict_proba(MORE["text"]["texts"])
    assert_allclose(probabilities, MORE["text"]["probabilities"], rtol=1e-5)
    assert ff.load(FIRST / "unfitted.ff").loss == ff.losses.Huber(2.0)


def test_a_member_that_was_saved_alone_opens_as_the_model_has_it():
    alone, (member, _) = ff.load(FIRST / "member_trees.ff"), ff.load(FIRST / "rates.ff").learners[0]
    assert alone.rounds == member.rounds
    assert_allclose(alone.forest_.value, member.forest_.value)
    members = [one for one, _ in ff.load(FIRST / "poisson.ff").learners if hasattr(one, "coef_")]
    assert_allclose(ff.load(FIRST / "member_linear.ff").coef_, members[0].coef_)


@pytest.mark.parametrize("name", MORE["policies"])
def test_policies_of_other_spaces_open_whole(name):
    policy, was = ff.load(FIRST / name), MORE["policies"][name]
    assert_allclose([policy.act(one) for one in was["observations"]], was["actions"], rtol=1e-5)


def test_a_journal_keeps_its_split_folds_and_families(tmp_path):
    was, journal = MORE["journals"][name := "default.journal"], shutil.copy(FIRST / name, tmp_path)
    for resumed in (was["trials"], was["trials"] + 1):  # the second time, it holds two formats
        model = ff.fit(SHOPS, trials=was["trials"] + 1, journal=journal, **was["options"])
        assert model.summary["resumed_trials"] == resumed
        assert model.test_rows.tolist() == was["test_rows"]
        scores = np.array([row["score"] for row in model.summary["leaderboard"]])
        assert all(np.isclose(scores, score).any() for score in was["scores"])
        assert not codes(model) & {"trial_failed", "journal_restarted"}


@pytest.mark.parametrize("name", ["torn.journal", "timed.journal"])
def test_a_journal_whose_units_are_now_read_keeps_its_records_and_its_split(name, tmp_path):
    was, journal = MORE["journals"][name], Path(shutil.copy(FIRST / name, tmp_path))
    for resumed in (0, was["trials"]):
        model = ff.fit(SHOPS, trials=was["trials"], journal=journal, **was["options"])
        assert (model.summary["resumed_trials"], model.summary["trials"]) == (
            resumed,
            was["trials"],
        )
        assert model.test_rows.tolist() == was["test_rows"]
        assert codes(model) & {"trial_failed", "journal_restarted"} == (
            set() if resumed else {"journal_restarted"}
        )
    records = (FIRST / name).read_bytes()
    assert (
        records[: records.rindex(b"fivefold\1") if "torn" in name else None] in journal.read_bytes()
    )
