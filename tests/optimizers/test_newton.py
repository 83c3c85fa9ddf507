from fractions import Fraction
from math import comb

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ElasticNet as ScikitNet
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge

from fivefold import InputError, Learner
from fivefold.hypotheses import Linear
from fivefold.losses import CrossEntropy, Hinge, Huber, Poisson, Squared
from fivefold.optimizers import Analytic, Newton
from fivefold.optimizers.linear.newton_steps import Hessian
from fivefold.penalties import L1, L2, ElasticNet

pytestmark = pytest.mark.filterwarnings("error")


def regression(rows=200, columns=8):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns))
    X[:, 1:] += 0.7 * X[:, :-1]
    return X + 1, X[:, :4] @ [1, -2, 0.5, 0] + rng.standard_normal(rows), rng.random(rows) + 0.1


def violation(model, X, y):
    """How far the fit is from the conditions for a minimum, worked out from the loss's slope."""
    W, b = np.atleast_2d(model.coef_).T, model.intercept_
    scores = X @ W + b
    slope, _ = model.loss.derivatives(scores[:, 0] if W.shape[1] == 1 else scores, y)
    slope = slope.reshape(len(y), -1) / len(y)
    gradient, l1 = X.T @ slope + 2 * model.penalty.l2 * W, model.penalty.l1
    gaps = np.where(W == 0, np.abs(gradient) - l1, np.abs(gradient + l1 * np.sign(W)))
    return max(gaps.max(), np.abs(slope.sum(axis=0)).max())


@pytest.mark.parametrize("optimizer", [Analytic(), Newton()], ids=repr)
@pytest.mark.parametrize("shape", [(200, 8), (30, 150)])
@pytest.mark.parametrize("bias", [True, False])
def test_ridge_matches_scikit_learn(optimizer, shape, bias):
    X, y, weights = regression(*shape)
    Y = np.column_stack([y, y**2])
    model = Learner(None, Linear(bias), penalty=L2(0.1), optimizer=optimizer).fit(X, Y, weights)
    oracle = Ridge(0.1 * weights.sum(), fit_intercept=bias).fit(X, Y, weights)
    assert_allclose(model.predict(X), oracle.predict(X), atol=1e-5)
    errors = np.average(np.sum((oracle.predict(X) - Y) ** 2, axis=1), weights=weights)
    assert model.solution_.objective == pytest.approx(errors + 0.1 * np.sum(oracle.coef_**2))


@pytest.mark.parametrize("noise", [0, 1, 1e4])
@pytest.mark.parametrize("degree", [5, 8])
def test_analytic_recovers_a_polynomial_exactly(noise, degree):
    X = np.arange(21.0)[:, None] ** np.arange(1, degree + 1)
    residual = [(-1) ** i * comb(20, i) for i in range(21)]  # orthogonal to lower degrees
    model = Learner().fit(X, 1 + X.sum(axis=1) + noise * np.array(residual))
    assert_allclose(np.append(model.coef_, model.intercept_), 1, rtol=1e-7)


def test_analytic_keeps_every_column_of_a_nearly_singular_problem():
    x = np.linspace(-9, -3, 40)
    X, y = x[:, None] ** np.arange(11), np.sin(x) + np.cos(37 * x) / 100
    rows = np.vectorize(Fraction)(np.column_stack([X, y]))
    system = rows[:, :-1].T @ rows
    for j in range(11):  # Gauss-Jordan, in exact arithmetic
        pivot = system[j] / system[j, j]
        system -= np.outer(system[:, j], pivot)
        system[j] = pivot
    model = Learner().fit(X[:, 1:], y)
    assert_allclose(np.append(model.intercept_, model.coef_), system[:, -1].astype(float), 1e-9)


@pytest.mark.parametrize("rows", [5, 200])
def test_analytic_gives_the_least_norm_for_dependent_columns(rows):
    X, y, _ = regression(rows)
    X = np.column_stack([X, 3 * X[:, 0], X[:, 1] + X[:, 2] + 100, np.full(rows, 14.62)])
    expected = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), rcond=1e-10)[0]
    assert_allclose(Learner().fit(X, y).coef_, expected, atol=1e-9)


@pytest.mark.parametrize("loss", [Squared(), CrossEntropy()], ids=repr)
def test_units_and_offsets_do_not_change_the_fit(loss):
    X, y, _ = regression()
    odd = X * [1e4, 1, 1e-12, 1, 1, 1, 1, 1] + [0, 1e4, 0, 0, 0, 0, 0, 0]
    plain, scaled = (Learner(loss=loss).fit(Z, 1 * (y > 0)) for Z in (X, odd))
    assert scaled.solution_.objective == pytest.approx(plain.solution_.objective, rel=1e-9)


@pytest.mark.parametrize("shape", [(200, 8), (60, 900)])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_elastic_net_matches_scikit_learn(shape, form):
    X, y, weights = regression(*shape)
    model = Learner(penalty=ElasticNet(0.1, 0.01)).fit(form(X), y, weights)
    oracle = ScikitNet(0.06, l1_ratio=5 / 6, tol=1e-12, max_iter=10**5).fit(X, y, weights)
    assert_allclose(model.coef_, oracle.coef_, atol=1e-6)
    assert np.array_equal(model.coef_ == 0, oracle.coef_ == 0)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_logistic_matches_scikit_learn(classes, form):
    X, y = load_iris(return_X_y=True)
    y = np.minimum(2 - y, classes - 1)
    model = Learner(loss=CrossEntropy(), penalty=L2(1e-3)).fit(form(X), y)
    oracle = LogisticRegression(C=1 / (2e-3 * 150), solver="newton-cholesky", tol=1e-12).fit(X, y)
    assert_allclose(model.coef_.ravel(), oracle.coef_.ravel(), atol=1e-5)


def test_poisson_matches_scikit_learn_on_large_counts():
    X, y, _ = regression()
    counts = np.round(1e4 * np.exp(y / 3))
    model = Learner(loss=Poisson(), penalty=L2(0.1)).fit(X, counts)
    oracle = PoissonRegressor(alpha=0.2, solver="newton-cholesky", tol=1e-10).fit(X, counts)
    assert_allclose(model.coef_, oracle.coef_, atol=1e-6)


@pytest.mark.parametrize("penalty", [L2(1e-3), L1(1e-2)], ids=repr)
@pytest.mark.parametrize("columns", [8, 400])
@pytest.mark.parametrize("task", ["huber", "far huber", "two classes", "four classes"])
def test_newton_meets_the_conditions_for_a_minimum(penalty, columns, task):
    X, y, _ = regression(120, columns)
    loss, y = {
        "huber": (Huber(), y),
        "far huber": (Huber(), 100 * y + 1e4),
        "two classes": (CrossEntropy(), 1 * (y > 0)),
        "four classes": (CrossEntropy(), np.digitize(y, [-1, 0, 1])),
    }[task]
    assert violation(Learner(loss=loss, penalty=penalty).fit(X, y), X, y) < 1e-5


def test_separable_classes_stop_with_finite_weights():
    X, _, _ = regression()
    model = Learner(loss=CrossEntropy()).fit(X, X[:, 0] > 1)
    assert model.score(X, X[:, 0] > 1) == 1
    assert model.solution_.steps < 100


def test_too_few_steps_are_reported():
    X, y, _ = regression()
    with pytest.warns(ConvergenceWarning):
        model = Learner(loss=CrossEntropy(), optimizer=Newton(steps=2)).fit(X, y > 0)
    assert (model.solution_.steps, model.solution_.converged) == (2, False)


@pytest.mark.parametrize(
    ("parts", "form", "advice"),
    [
        ({"penalty": L1(0.1), "optimizer": Analytic()}, np.asarray, "Newton"),
        ({"loss": CrossEntropy(), "optimizer": Analytic()}, np.asarray, "Newton"),
        ({"optimizer": Analytic()}, sparse.csr_array, "Newton"),
        ({"loss": Hinge(), "optimizer": Newton()}, np.asarray, "Adam"),
    ],
)
def test_a_refusal_names_an_optimiser_that_suits(parts, form, advice):
    X, y, _ = regression()
    with pytest.raises(InputError, match=advice):
        Learner(**parts).fit(form(X), 1 * (y > 0))


def test_dense_columns_beside_sparse_ones_do_not_slow_the_solver(monkeypatch):
    rng, products, times = np.random.default_rng(0), [], Hessian.times
    dense = rng.standard_normal((400, 40)) * np.geomspace(1, 0.01, 40) @ rng.random((40, 40))
    X = sparse.hstack([dense, 0.1 * sparse.random(400, 600, 0.003, random_state=0)], "csr")
    y = X @ rng.standard_normal(640)
    monkeypatch.setattr(Hessian, "times", lambda *given: products.append(1) or times(*given))
    model = Learner(penalty=L2(1e-4), optimizer=Newton()).fit(X, y)
    assert_allclose(model.coef_, Ridge(400 * 1e-4).fit(X.toarray(), y).coef_, atol=1e-3)
    assert 0 < len(products) < 120  # a diagonal preconditioner needs about 300
