from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from fivefold import InputError
from fivefold.features import RBF, Function, Polynomial, Standardize

FEATURES = [Standardize(), Polynomial(), RBF(5), Function()]


@pytest.fixture
def X():
    return np.random.default_rng(0).standard_normal((300, 4)) * [1, 2, 3, 4] + 5


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("feature", FEATURES, ids=repr)
def test_follows_scikit_learn_conventions(feature):
    check_estimator(feature)


@pytest.mark.parametrize("feature", FEATURES, ids=repr)
def test_bad_rows_get_one_line_and_no_rows_are_no_error(feature, X):
    width = feature.fit_transform(X).shape[1]
    assert feature.transform(X[:0]).shape == (0, width)
    causes = {"1D": X[0], "2 features": X[:, :2], "NaN": X * np.nan, "dim 3": X[None]}
    for cause, bad in (causes | {"'a'": [["a"] * 4]}).items():
        with pytest.raises(InputError, match=cause) as caught:
            feature.transform(bad)
        assert "\n" not in str(caught.value) and len(str(caught.value)) < 300


def test_z_scores_match_scikit_learn_on_repeated_rows(X):
    weights = np.arange(len(X)) % 4
    oracle = StandardScaler().fit(X.repeat(weights, axis=0))
    assert_allclose(Standardize().fit(X, sample_weight=weights).transform(X), oracle.transform(X))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_constant_is_told_from_a_tiny_column(dtype, form):
    X = np.column_stack([np.full(1000, 14.62), np.arange(1000) * 1e-12]).astype(dtype)
    assert_allclose(Standardize().fit(form(X)).scale_, [1, np.arange(1000).std() * 1e-12], 1e-6)


def test_sparse_columns_are_scaled_but_not_centred(X):
    X = sparse.csr_array(X * (X > 5))
    Z = Standardize().fit_transform(X)
    assert_allclose(Z.toarray(), StandardScaler(with_mean=False).fit_transform(X).toarray())


@pytest.mark.parametrize("degree", [1, 2, 4])
def test_polynomial_matches_scikit_learn_and_its_own_terms(degree, X):
    polynomial = Polynomial(degree)
    Z = polynomial.fit_transform(X)
    assert_allclose(Z, PolynomialFeatures(degree, include_bias=False).fit_transform(X))
    assert_allclose(Z.T, [X[:, term].prod(axis=1) for term in polynomial.terms_])
    assert_allclose(polynomial.transform(sparse.csr_array(X)).toarray(), Z)


@pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-18, reason="no extended precision")
def test_powers_are_rounded_once(X):
    exact = np.array([[float(Fraction(x) ** n) for n in range(1, 11)] for x in X[:, 0]])
    assert (Polynomial(10).fit_transform(X[:, :1]) == exact).mean() > 0.99


def test_a_huge_expansion_is_refused():
    with pytest.raises(InputError, match="lower degree"):
        Polynomial(5).fit(np.zeros((10, 200)))


@pytest.mark.parametrize("refine", [True, False])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-10)])
def test_rbf_is_its_formula_far_from_the_origin(refine, dtype, tolerance, X):
    X = (X + 10_000).astype(dtype)
    rbf = RBF(20, scale=0.7, refine=refine).fit(X)
    assert rbf.width_ == pytest.approx(0.7 * np.median(pdist(X)) / 2)
    expected = np.exp(-cdist(X, rbf.centres_, "sqeuclidean") / (2 * rbf.width_**2))
    assert_allclose(rbf.transform(X), expected, atol=tolerance)
    assert_allclose(rbf.transform(sparse.csr_array(X)), expected, atol=tolerance)


def test_rbf_has_no_more_centres_than_distinct_rows():
    X = np.repeat([[0.0], [1.0], [3.0]], [900, 5, 1], axis=0)
    rbf = RBF(10).fit(X)
    assert sorted(rbf.centres_[:, 0]) == [0, 1, 3]
    assert rbf.width_ == 0.5


def test_rbf_follows_a_refit(X):
    rbf = RBF(5)
    rbf.fit_transform(X)
    assert_array_equal(rbf.fit_transform(X[:50] ** 2), RBF(5).fit_transform(X[:50] ** 2))


def test_a_function_gets_the_rows_as_given():
    lengths = Function(lambda texts: [len(text) for text in texts])
    assert_array_equal(lengths.fit_transform(["a", "bcd"]), [[1.0], [3.0]])
    with pytest.raises(InputError, match="all rows at once"):
        Function(len).fit_transform(["a", "bcd"])
