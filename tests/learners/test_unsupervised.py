import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import cluster, decomposition
from sklearn.datasets import load_digits
from sklearn.utils.estimator_checks import check_estimator

import fivefold as ff
from fivefold.features import RBF, Polynomial, Standardize, Text
from fivefold.kernels.threads import limit_threads
from fivefold.learners import pca


@pytest.fixture(scope="module")
def digits():
    return load_digits().data


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("learner", [ff.KMeans(3, n_init=2), ff.PCA()], ids=repr)
def test_follows_scikit_learn_conventions(learner):
    check_estimator(learner)


def test_inertia_is_as_low_as_scikit_learns(digits):
    ours = ff.KMeans(10).fit(digits)
    assert ours.inertia_ < 1.01 * cluster.KMeans(10, n_init=10, random_state=0).fit(digits).inertia_
    assert ours.score(digits) == pytest.approx(-ours.inertia_)
    assert_array_equal(ours.predict(digits), ours.labels_)


def test_lloyd_matches_scikit_learn_on_any_number_of_threads():
    rng = np.random.default_rng(0)
    X, weights = rng.standard_normal((20_000, 3)) + 1000, rng.random(20_000)
    settings = {"n_clusters": 6, "init": X[:6], "max_iter": 15, "tol": 0}
    ours = ff.KMeans(**settings).fit(X, sample_weight=weights)
    theirs = cluster.KMeans(**settings).fit(X, sample_weight=weights)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-9, rtol=0)
    assert (ours.inertia_, ours.n_iter_) == (pytest.approx(theirs.inertia_), theirs.n_iter_)
    with limit_threads(1):
        alone = ff.KMeans(**settings).fit(X, sample_weight=weights)
    assert_array_equal(alone.cluster_centers_, ours.cluster_centers_)


def test_an_empty_cluster_starts_again():
    fitted = ff.KMeans(3, init=[[0], [500], [600]]).fit([[0], [1], [10], [11], [20], [21]])
    assert set(fitted.labels_) == {0, 1, 2}


def test_more_clusters_than_distinct_rows():
    fitted = ff.KMeans(4).fit([[0.1], [0.7]] * 10)
    assert fitted.inertia_ == pytest.approx(0) and fitted.n_iter_ < 10


@pytest.mark.parametrize("rows", [40, 1797])
@pytest.mark.parametrize("wanted", [5, 0.9])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_pca_matches_scikit_learn(rows, wanted, form, digits):
    X = digits[:rows]
    ours, theirs = ff.PCA(wanted).fit(form(X)), decomposition.PCA(wanted, svd_solver="full").fit(X)
    for name in ("components_", "explained_variance_", "explained_variance_ratio_", "mean_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-9)
    Z = ours.transform(form(X))
    assert_allclose(
        ours.inverse_transform(Z), theirs.inverse_transform(theirs.transform(X)), atol=1e-8
    )


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_randomised_pca_finds_the_leading_components(form, monkeypatch):
    X = np.random.default_rng(0).standard_normal((400, 200)) / np.arange(1, 201) + 3
    exact = ff.PCA(4).fit(X).components_
    monkeypatch.setattr(pca, "_MAX_EXACT_SVD_COST", 0)
    monkeypatch.delattr(pca, "_exact_svd")
    assert_allclose(ff.PCA(4).fit(form(X)).components_, exact, atol=1e-7)


@pytest.mark.parametrize(
    "features",
    [ff.KMeans(4, n_init=1), ff.PCA(3), [Standardize(), ff.PCA(3), Polynomial(), RBF(9)], Text()],
    ids=repr,
)
def test_features_are_saved_with_their_learner(features, digits, tmp_path):
    X = [str(row) for row in digits[:99]] if isinstance(features, Text) else digits[:99]
    fitted = ff.KNNRegressor(3, "distance", features).fit(X[:80], np.arange(80))
    ff.save(fitted, tmp_path / "saved.ff")
    assert_allclose(ff.load(tmp_path / "saved.ff").predict(X[80:]), fitted.predict(X[80:]))
