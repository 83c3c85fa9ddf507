import numpy as np
import polars as pl
import pytest
from diagnosis.studies import study_of
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import Ridge

import fivefold as ff
from fivefold.budget import Budget
from fivefold.diagnosis import gather_evidence
from fivefold.diagnosis.verdict import FitDiagnosis

# name: rows, columns, the truth, its noise, the families allowed, the verdict
PROBLEMS = {
    "a line for XOR": (800, 2, lambda X: X.prod(1) > 0, 0, "linear", "underfit"),
    "a line for a product": (800, 3, lambda X: X[:, 0] * X[:, 1], 0.1, "linear", "underfit"),
    "a line for a twist": (800, 2, lambda X: (X + 2).prod(1), 0.3, "linear", "underfit"),
    "a line for a line": (800, 5, lambda X: X[:, 0] - X[:, 1], 0.3, "linear", "good_fit"),
    "a noisy line": (1500, 5, lambda X: X[:, 0] - X[:, 1], 2, "linear", "good_fit"),
    "trees for a ring": (800, 2, lambda X: (X**2).sum(1) > 1.4, 0, "trees", "good_fit"),
    "many faint columns": (100, 200, lambda X: X.sum(1), 5, "linear", "overfit"),
    "trees on few rows": (150, 60, lambda X: X[:, :20].sum(1), 2, "trees", "overfit"),
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_fit_gives_the_verdict_that_a_problem_was_built_for(name):
    rows, columns, truth, noise, family, verdict = PROBLEMS[name]
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    y = truth(X) + noise * rng.normal(size=rows) if noise else truth(X)
    model = ff.fit(pl.DataFrame(X).with_columns(y=y), "y", families=family, trials=2)
    assert model.summary["diagnosis"] == verdict


def test_perfect_on_training_rows_and_nearly_so_on_others_is_a_good_fit():
    X = np.random.default_rng(0).normal(size=(1500, 3))
    forest = ExtraTreesClassifier(20, random_state=0)
    evidence = gather_evidence(study_of(forest, X, 1 * (X[:, 0] > X[:, 1])), Budget())
    assert evidence.fit.training_skill == pytest.approx(1)
    assert evidence.verdict == "good_fit"


def test_a_heavy_penalty_does_not_hide_rows_learned_by_heart():
    rng = np.random.default_rng(0)
    study = study_of(Ridge(1e4), rng.normal(size=(150, 400)), rng.normal(size=150))
    assert gather_evidence(study, Budget()).verdict == "overfit"


@pytest.mark.parametrize(
    ("climb", "verdict"), [(0.1, "overfit"), (None, "overfit"), (0, "good_fit")]
)
def test_the_learning_curve_settles_a_middling_gap(climb, verdict):
    assert FitDiagnosis(500, 100, 0, 0, 1.0, 0.55, pattern=0, climb=climb).verdict == verdict
