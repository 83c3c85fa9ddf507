"""Files that `misread.py` made with the releases that took $181.26 CR for crore, or for nothing."""

import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from frames import codes
from numpy.testing import assert_allclose

import fivefold as ff


@pytest.fixture(params=["version_1", "version_2"])
def was(request, tmp_path, monkeypatch):
    monkeypatch.chdir(
        shutil.copytree(Path(__file__).parent / request.param / "misread", tmp_path / "copy")
    )
    return json.loads(Path("expected.json").read_text())


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_model_answers_as_it_did_but_for_the_misread_cell(was):
    model, amounts = ff.load("model.ff"), np.array(was["amounts"])
    answers = model.predict("table.csv")
    assert_allclose(answers[amounts > 0], np.array(was["predictions"])[amounts > 0], rtol=1e-5)
    assert_allclose(answers, model.predict(pl.read_csv("table.csv").with_columns(amount=amounts)))


def test_a_journal_resumes_unless_it_trained_on_that_cell_and_loses_nothing(was):
    records = Path("search.journal").read_bytes()
    model = ff.fit("table.csv", trials=2, journal="search.journal", **was["options"])
    trained_on = np.argmin(was["amounts"]) not in was["test_rows"]  # in format 2 alone
    assert ("journal_restarted" in codes(model)) == trained_on
    assert model.summary["resumed_trials"] == (0 if trained_on else 2)
    assert model.test_rows.tolist() == was["test_rows"]
    assert records in Path("search.journal").read_bytes()
    now = [row["settings"] for row in model.summary["leaderboard"]]
    old, new = (
        {(s["knots"], s["scaling"]) for s in own if "knots" in s} for own in (was["settings"], now)
    )
    assert old == new
