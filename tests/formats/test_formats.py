"""Files that released versions wrote, with what they answered then. They are never made again."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from numpy.testing import assert_allclose

import fivefold as ff

FIRST = Path(__file__).parent / "version_1"
EXPECTED = json.loads((FIRST / "expected.json").read_text())
TABLE = FIRST / "table.csv"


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
