"""What a saved model holds, and what it takes to answer from one."""

import pickle
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from frames import FORMAT_1, mixed
from numpy.testing import assert_allclose, assert_array_equal

import fivefold as ff

PREDICT = """
import sys
import fivefold as ff
for path in sys.argv[2:]:
    assert len(ff.load(path).predict(sys.argv[1])) == 160
print(sorted({"sklearn", "optuna", "lightgbm", "matplotlib"} & set(sys.modules)))
"""


@pytest.fixture(scope="module")
def every_family():
    return ff.fit(FORMAT_1 / "shops.csv", "y", drop=["kind", "size", "count"], trials=5, folds=2)


def test_loading_and_predicting_import_no_training_library(every_family, tmp_path):
    every_family.save(tmp_path / "new.ff")
    models = [tmp_path / "new.ff", *(FORMAT_1 / name for name in ("dense_text.ff", "ngrams.ff"))]
    command = [sys.executable, "-c", PREDICT, FORMAT_1 / "shops.csv", *models]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "[]\n"


def test_a_loaded_model_s_learners_are_estimators_that_answer_as_it_does(tmp_path):
    frame = mixed("regression")
    ff.fit(frame, "y", families="linear", blend=False, trials=1).save(tmp_path / "model.ff")
    model = pickle.loads(pickle.dumps(ff.load(tmp_path / "model.ff")))
    [(learner, _)] = model.learners
    assert learner.solution_.converged
    assert learner.penalty.strength == model.summary["winner"]["settings"]["strength"]
    assert (
        np.corrcoef(learner.predict(model._parse_rows(frame)), model.predict(frame))[0, 1]
        > 1 - 1e-6
    )


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_a_file_without_rows_holds_none_and_answers_the_same(task, tmp_path):
    rng = np.random.default_rng(0)
    notes = [
        f"seen by the Night Nurse on ward {n} at {m}" for n, m in rng.integers(99, size=(300, 2))
    ]
    frame = mixed(task).with_columns(note=pl.Series(notes))
    model = ff.fit(frame, "y", families="linear,trees", trials=2, folds=2, rows=True)
    cell = model._single_target().evidence.value.background.values[0].tobytes()[:16]
    for rows in (True, False):
        model.save(tmp_path / "model.ff", rows=rows)
        content = (tmp_path / "model.ff").read_bytes()
        assert (b"Night Nurse" in content, cell in content) == (rows, rows)
    bare = ff.load(tmp_path / "model.ff")
    assert_array_equal(bare.predict(frame), model.predict(frame))
    answers = bare.predict_proba(frame[:3])[:, 1] if bare.classes else bare.predict(frame[:3])
    assert_allclose(bare.explain(frame[:3]).sum_horizontal(), answers)
    bare.report(tmp_path / "report.html")
    assert "saved without its rows" in (tmp_path / "report.html").read_text()


def test_editing_the_summary_changes_no_answer_and_added_keys_are_saved(tmp_path):
    frame = mixed()
    model = ff.fit(frame, "y", families="linear", trials=1, folds=2)
    answers, threshold = model.predict(frame), model.threshold
    model.summary.update(threshold=0.999, owner="sales")
    assert_array_equal(model.predict(frame), answers)
    model.save(tmp_path / "model.ff")
    summary = ff.load(tmp_path / "model.ff").summary
    assert (summary["threshold"], summary["owner"]) == (threshold, "sales")


def test_a_summary_that_was_taken_stays_as_it_was_when_the_threshold_is_set():
    model = ff.fit(mixed(), "y", families="linear", trials=1, folds=2)
    before, model.threshold = model.summary, 0.1
    assert (before["threshold"], model.summary["threshold"]) == (0.5, 0.1)
