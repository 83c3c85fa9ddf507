import pickle
import re

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from internals import task_of
from sklearn import metrics as oracle
from sklearn.linear_model import LogisticRegression, PoissonRegressor

import fivefold as ff
from fivefold import InputError, metrics
from fivefold.metrics.lookup import resolve_metric
from fivefold.metrics.sklearn_scorers import SCORER_VARIANTS
from fivefold.targets import Targets

# Those for clusters, and for several labels a row.
UNSUITED = "mutual_info|rand_|completeness|homogeneity|v_measure|fowlkes|_samples"
NAMES = [n for n in oracle.get_scorer_names() if not re.search(UNSUITED, n)]
ONLY_TWO = {"f1", "jaccard", "precision", "recall", "roc_auc", "average_precision"}
QUICK = {"trials": 1, "families": "linear", "folds": 2, "threads": 1}
RNG = np.random.default_rng(0)
X = RNG.standard_normal((90, 2))
AMOUNTS = np.exp(X[:, 0] / 2 + RNG.standard_normal(90) / 2)


@pytest.mark.parametrize("name", NAMES)
def test_a_scorers_name_gives_its_score(name):
    metric, scorer = resolve_metric(name), oracle.get_scorer(name)
    counts = [2] if name in ONLY_TWO or "ratio" in name else [3] if "top_k" in name else [2, 3]
    for count in counts if metric.kind == "classification" else [0]:
        y = AMOUNTS.argsort().argsort() ** 2 * count // 90**2 if count else AMOUNTS
        fitted = (LogisticRegression() if count else PoissonRegressor()).fit(X, y)
        guess = fitted.predict_proba(X) if count else fitted.predict(X)
        labels = np.arange(count) if count else None
        ours = pickle.loads(pickle.dumps(metric.for_classes(labels)))
        score = task_of(labels).score(ours, Targets(y), guess[:, 1] if count == 2 else guess)
        assert -ours.sign * score == pytest.approx(scorer(fitted, X, y))


@pytest.mark.parametrize("metric", SCORER_VARIANTS.values(), ids=SCORER_VARIANTS)
@settings(max_examples=5)
@given(seed=st.integers(0, 999))
def test_a_weight_counts_as_so_many_rows_for_each_candidate(metric, seed):
    rng = np.random.default_rng(seed)
    classes = 0 if metric.kind == "regression" else 2 if "ratio" in metric.name else 3
    y, weights = np.arange(30) % (classes or 7), rng.integers(1, 4, (2, 30))
    answers = rng.dirichlet([1, 1, 1], (2, 30)) if classes == 3 else rng.integers(2, size=(2, 30))

    def repeated(one, counts):
        return float(metric.score(y.repeat(counts), one.repeat(counts, axis=0), None, classes))

    by_weights = metric.score(y, answers[0], weights * 1.0, classes)
    assert by_weights == pytest.approx([repeated(answers[0], counts) for counts in weights])
    by_candidates = metric.score(y, answers, weights[0] * 1.0, classes)
    assert by_candidates == pytest.approx([repeated(one, weights[0]) for one in answers])


def test_an_undefined_score_does_not_win_the_threshold():
    y = (AMOUNTS > 1).astype(int)
    metric, chance = (
        resolve_metric("neg_negative_likelihood_ratio"),
        np.clip(X[:, 0], 0, 0.9) + 0.05,
    )
    threshold = task_of([0, 1]).choose_threshold(metric, Targets(y), chance)
    assert metric(y, chance > threshold) < 1


def test_names_that_mean_one_of_ours_become_ours():
    assert resolve_metric("neg_mean_squared_error") is metrics.mse
    assert resolve_metric("ROC_AUC") is metrics.auc
    assert resolve_metric("f1_macro").for_classes(np.arange(3)) is metrics.f1
    assert resolve_metric("f1_macro").for_classes(np.arange(2)) is not metrics.f1


def test_another_level_or_power_is_named_and_pickles():
    guess = AMOUNTS[::-1]
    for metric, expected in [
        (metrics.pinball.at(0.8), oracle.mean_pinball_loss(AMOUNTS, guess, alpha=0.8)),
        (metrics.tweedie_deviance.at(1.2), oracle.mean_tweedie_deviance(AMOUNTS, guess, power=1.2)),
    ]:
        assert metric(AMOUNTS, guess) == pytest.approx(expected)
        assert pickle.loads(pickle.dumps(metric)) is resolve_metric(metric.name) is metric
    assert metrics.pinball.at(0.5) is metrics.pinball
    with pytest.raises(InputError, match="between 0 and 1"):
        resolve_metric("pinball_80")


@pytest.mark.parametrize(
    ("name", "value"),
    [("mape", 0), ("rmsle", -2), ("gamma_deviance", 0), ("tweedie_deviance", -1)],
)
def test_a_target_outside_the_domain_is_refused(name, value):
    table = pl.DataFrame({"x": X[:, 0], "y": np.append(AMOUNTS[1:], value)})
    with pytest.raises(InputError, match=f"{name} is undefined .* y has in 1 of 90 rows"):
        ff.fit(table, "y", metric=name)


@pytest.mark.parametrize("name", ["pinball_0.8", "neg_max_error"])
def test_a_loaded_model_still_knows_its_metric(name, tmp_path):
    table = pl.DataFrame({"x": X[:, 0], "y": AMOUNTS})
    ff.fit(table, "y", metric=name, **QUICK).save(tmp_path / "model.ff")
    model, metric = ff.load(tmp_path / "model.ff"), resolve_metric(name)
    score = model.evaluate(table, training_rows=True)[metric.name]["value"]
    assert score == pytest.approx(metric(AMOUNTS, model.predict(table)))
