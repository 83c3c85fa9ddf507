"""Few rows can show only so much."""

import numpy as np
import polars as pl
import pytest
from frames import as_promised, codes, mixed
from numpy.testing import assert_array_equal

import fivefold as ff

LINEAR = {"families": "linear", "trials": 1}


@pytest.mark.parametrize("classes", [2, 3])
def test_no_probability_is_surer_than_the_rows_can_show(classes):
    y = np.arange(150) % classes
    frame = pl.DataFrame({"x": 10 * y + np.random.default_rng(0).random(150), "y": y})
    model = ff.fit(frame, "y", metric="log_loss", **LINEAR)
    probabilities = model.predict_proba(pl.DataFrame({"x": [0.0, 0.5, 10.5, 21]}))
    assert 0.99 < probabilities.max() < 1 - 0.2 / 120
    assert probabilities.sum(axis=1) == pytest.approx(1)
    # The estimate allows for one mistake in as many rows again.
    assert model.summary["estimate"]["high"] > -np.log(probabilities.min()) / 120


@pytest.mark.parametrize(
    ("rows", "options", "learners"),
    [(150, {}, 15), (240, {}, 10), (400, {}, 5), (150, {"folds": 3}, 3)],
)
def test_folds_are_repeated_where_rows_are_few(rows, options, learners):
    model = ff.fit(mixed("regression", rows), "y", **LINEAR, **options)
    assert (len(model.learners), model.summary["folds"]) == (learners, options.get("folds", 5))


def test_repeats_do_not_pass_for_more_rows(monkeypatch):
    def fitted():
        model = ff.fit(mixed("regression", 120), "y", test_size=0, **LINEAR)
        return model.summary["estimate"]["high"] - model.summary["estimate"]["low"]

    repeated = fitted()
    monkeypatch.setattr("fivefold.problem.folding._MAX_CV_REPEATS", 1)
    assert repeated == pytest.approx(fitted(), rel=0.25)


def test_repeated_folds_resume_exactly(tmp_path):
    frame, journal = mixed(rows=100).drop("till"), tmp_path / "journal"
    ff.fit(frame, "y", journal=journal, **LINEAR)
    resumed, unbroken = (
        ff.fit(frame, "y", families="linear", trials=2, journal=path) for path in (journal, None)
    )
    assert resumed.summary["resumed_trials"] == 1
    assert_array_equal(resumed.predict_proba(frame), unbroken.predict_proba(frame))


def test_a_saved_model_keeps_the_tail_and_the_spread_of_its_errors(tmp_path):
    rng = np.random.default_rng(0)
    x, noise = rng.standard_normal((2, 600))
    frame = pl.DataFrame({"x": x, "noise": noise, "y": 9 * x + rng.normal(0, np.exp(noise))})
    model = ff.fit(frame, "y", **LINEAR)
    model.save(tmp_path / "model.ff")
    loaded = ff.load(tmp_path / "model.ff")
    assert loaded.evaluate(frame[model.test_rows]) == as_promised(model.summary["test"]["scores"])
    calm, wild = np.diff(loaded.predict_interval(pl.DataFrame({"x": 0.0, "noise": [-1.0, 1]})))
    assert wild > 4 * calm


def test_one_wild_row_makes_the_score_uncertain():
    frame = mixed("regression")
    assert "uncertain_score" not in codes(ff.fit(frame, "y", **LINEAR))
    frame[7, "y"] = 500.0
    assert "uncertain_score" in codes(ff.fit(frame, "y", kinds={"y": "number"}, **LINEAR))
