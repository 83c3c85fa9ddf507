import copy

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from fivefold import InputError, KNNClassifier, KNNRegressor
from fivefold.features import Standardize, Text


def cloud(rows=3000, columns=6, seed=0):
    return np.random.default_rng(seed).standard_normal((rows, columns))


def plain_mean(X, y, weights, query, k, by_distance):
    """The documented rule, one distance at a time."""
    distances = cdist([query], X)[0]
    say = np.zeros(len(X))
    for radius in np.unique(distances[weights > 0]):
        ring = distances == radius
        say[ring] = weights[ring] * np.clip((k - say.sum()) / weights[ring].sum(), 0, 1)
    if by_distance:
        exact = distances == 0
        say = say * exact if say[exact].any() else say / np.where(exact, 1, distances)
    return say @ y / say.sum()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("learner", [KNNClassifier(), KNNRegressor(weights="distance")], ids=repr)
def test_follows_scikit_learn_conventions(learner):
    check_estimator(learner)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_matches_scikit_learn(weights):
    X, new = cloud() * np.arange(1, 7), cloud(600, seed=1)
    labels = np.array(["a", "b", "c"])[np.digitize(X[:, 0], [-0.5, 0.5])]
    ours = KNNClassifier(7, weights, Standardize()).fit(X, labels)
    theirs = make_pipeline(StandardScaler(), KNeighborsClassifier(7, weights=weights)).fit(
        X, labels
    )
    assert_allclose(ours.predict_proba(new), theirs.predict_proba(new))
    assert_array_equal(ours.predict(new), theirs.predict(new))
    assert_allclose(
        KNNRegressor(7, weights).fit(X, X[:, :2]).predict(new),
        KNeighborsRegressor(7, weights=weights).fit(X, X[:, :2]).predict(new),
    )


HARD = {
    "far from the origin": lambda X: (X + 10_000).astype(np.float32),
    "two distant clumps": lambda X: X * 1e-3 + 1e4 * np.sign(X[:, :1]),
    "an outlier": lambda X: np.vstack([X[1:], np.full(6, 1e30)]),
    "tiny": lambda X: X * 1e-100,
    "huge": lambda X: X * 1e100,
    "ties": lambda X: np.round(X).astype(np.float32),
    "all alike": np.zeros_like,
    "sorted": lambda X: np.sort(X, axis=0),
}


@pytest.mark.parametrize("case", HARD)
@pytest.mark.parametrize("k", [1, 40])
def test_neighbours_are_those_of_float64_distances(case, k):
    X = HARD[case](cloud())
    queries = np.vstack([X[::11], X[-1:]])
    distances, indices = KNNRegressor(k).fit(X, np.zeros(len(X))).kneighbors(queries)
    exact = cdist(queries, X)
    assert_allclose(distances, np.sort(exact)[:, :k], rtol=1e-12)
    assert_array_equal(indices[:-1], exact.argsort(kind="stable")[:-1, :k])


def test_a_query_beyond_float32_is_still_answered():
    X = np.arange(100.0)[:, None] * 1e-30
    assert KNNRegressor(1).fit(X, np.arange(100)).kneighbors([[1e12]])[0] == 1e12


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(0, 999), st.integers(1, 9), st.booleans(), st.booleans())
def test_ties_and_weights_follow_the_rule(seed, k, by_distance, as_sparse):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(0, 5, (200, 3)).astype(float), rng.standard_normal(200)
    weights = rng.choice([0, 0.01, 0.5, 30], 200, p=[0.3, 0.4, 0.25, 0.05])
    form = sparse.csr_array if as_sparse else np.asarray
    fitted = KNNRegressor(k, "distance" if by_distance else "uniform").fit(form(X), y, weights)
    expected = [plain_mean(X, y, weights, query, k, by_distance) for query in X[:10]]
    assert_allclose(fitted.predict(form(X[:10])), expected, atol=1e-10)


def test_row_order_does_not_matter():
    X, y = np.round(cloud(500, 3), 1), np.arange(500) % 3
    order, learner = (
        np.random.default_rng(0).permutation(500),
        KNNClassifier(4, features=Standardize()),
    )
    shares, labels = learner.fit(X, y).predict_proba(X), learner.predict(X)
    assert_array_equal(learner.fit(X[order], y[order]).predict_proba(X), shares)
    assert_array_equal(labels, shares.argmax(axis=1))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("output", ["predictions", "scores", "probabilities"])
def test_one_search_answers_for_every_k(classes, output):
    X, y, ks = np.round(cloud(400), 1), np.arange(400) % classes, [9, 1, 30, 9]
    fitted = KNNClassifier(weights="distance").fit_encoded(X, y, None)
    assert fitted.X_ is X
    together = fitted.predict_for_each_k(X + 0.1, ks, output)
    assert together.ndim == (2 if classes == 2 or output == "predictions" else 3)
    for k, answers in zip(ks, together, strict=True):
        alone = copy.copy(fitted).set_params(k=k)
        assert_array_equal(alone.predict_encoded(X + 0.1, output), answers)


def test_texts_as_rows():
    texts, labels = ["win cash now", "win a prize", "see you at home", "home at six"], [1, 1, 0, 0]
    fitted = KNNClassifier(1, features=Text(counts=False)).fit(texts, labels)
    assert_array_equal(fitted.predict(["WIN", "at home"]), [1, 0])


def test_no_rows_to_predict():
    fitted = KNNClassifier().fit(cloud(20), np.arange(20) % 3)
    assert fitted.predict_proba(cloud(0)).shape == (0, 3)


def test_k_above_the_total_weight_is_refused():
    fitted = KNNRegressor(5).fit(cloud(20), np.arange(20), np.full(20, 0.05))
    with pytest.raises(InputError, match="count for only 1"):
        fitted.predict(cloud(1))
