"""Each shortcut against the plain loop, written out here."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import ElasticNet as ScikitNet
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, ShuffleSplit

from fivefold import KNNClassifier, KNNRegressor, Learner, metrics, select
from fivefold.features import Polynomial, Standardize
from fivefold.folds import Fold
from fivefold.hypotheses import Linear
from fivefold.kernels.threads import limit_threads
from fivefold.losses import CrossEntropy, Huber, Poisson
from fivefold.objective.linear import LinearProblem
from fivefold.optimizers.linear import continuation, normal_equations
from fivefold.optimizers.linear.design_matrix import DesignMatrix
from fivefold.penalties import L1, L2, ElasticNet
from fivefold.selection.dataset import Dataset
from fivefold.selection.sharing import linear
from fivefold.selection.trials import candidate_indices_by_trial, fit_candidates_on_fold
from fivefold.targets import Targets

pytestmark = pytest.mark.filterwarnings("error")
FOLDS = KFold(3, shuffle=True, random_state=0)


def table(rows=150, columns=6, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, columns))
    X[:, 1:] += 0.7 * X[:, :-1]
    y = X[:, :3] @ [1, -2, 0.5] + rng.standard_normal(rows)
    return X * rng.uniform(0.5, 3, columns) + 2, y, rng.integers(0, 4, rows) * 1.0


def plain_loop(candidates, X, y, metric, weights=None, folds=FOLDS):
    def score(candidate, train, held):
        on_train, on_held = (None, None) if weights is None else (weights[train], weights[held])
        fitted = clone(candidate).fit(X[train], y[train], on_train)
        answer = fitted.predict_proba if metric in ("log_loss", "auc") else fitted.predict
        return getattr(metrics, metric)(y[held], answer(X[held]), on_held)

    return np.array([[score(c, *split) for split in folds.split(X)] for c in candidates])


def check(candidates, X, y, metric, weights=None, folds=FOLDS, rtol=1e-6):
    assert len(candidate_indices_by_trial(candidates)) == 1
    chosen = select(candidates, X, y, folds, metric, sample_weight=weights)
    assert_allclose(chosen.scores, plain_loop(candidates, X, y, metric, weights, folds), rtol)
    direct = clone(candidates[chosen.best_index]).fit(X, y, weights)
    assert_allclose(chosen.best.predict(X) * 1.0, direct.predict(X) * 1.0, rtol, atol=rtol)
    return chosen


@settings(derandomize=True, deadline=None, max_examples=25)
@given(
    st.sampled_from([None, Standardize(), [Standardize(), Polynomial(2)]]),
    st.sampled_from(["mse", "rmse", "r2", "mae"]),
    st.sampled_from([FOLDS, ShuffleSplit(2, test_size=0.3, random_state=0)]),
    st.tuples(st.booleans(), st.booleans(), st.booleans()),
)
def test_least_squares(features, metric, folds, choices):
    bias, weighted, two_outputs = choices
    X, y, weights = table()
    X[:, 4], y = 14.62, np.column_stack([y, np.abs(y)]) if two_outputs else y
    penalties = [L2(1), L1(0.3), L2(1e-3), ElasticNet(0.05, 0.1), L1(0.02)]
    candidates = [Learner(features, Linear(bias), penalty=penalty) for penalty in penalties]
    check(candidates, X, y, metric, weights if weighted else None, folds, rtol=1e-5)


@pytest.mark.parametrize("scales", [1, [1e6, 1, 1e-4, 1, 1, 1]])
@pytest.mark.parametrize("features", [None, Standardize()])
def test_many_strengths_on_columns_of_any_scale(scales, features):
    X, y, weights = table()
    ridges = [Learner(features, penalty=L2(s)) for s in [0, *np.logspace(-8, 0, 15)]]
    check(ridges, X * scales + 1e4, y + 1e6, "mse", weights)


@pytest.mark.parametrize("features", [None, Standardize()])
def test_the_gram_route_fits_no_fold_from_rows(monkeypatch, features):
    X, y, _ = table()
    monkeypatch.delattr(Dataset, "encode_fold")
    monkeypatch.setattr(Learner, "fit", None)
    best = select([Learner(features, penalty=p) for p in (L2(0.01), L1(0.01))], X, y).best
    assert best.score(X, y) > 0.7
    assert best.n_features_in_ == 6


def test_lost_accuracy_is_noticed():
    x = np.linspace(-9, -3, 90)
    X, y = x[:, None] ** np.arange(1, 11), np.sin(x) + np.cos(37 * x) / 100
    check([Learner(penalty=L2(s)) for s in (0, 1e-12, 1e-3)], X, y, "mse", rtol=1e-5)


def test_a_nearly_exact_fit_keeps_its_tiny_error():
    X, y, _ = table()
    check([Learner(), Learner(penalty=L2(1e-9))], X, X[:, 0] + 1e-8 * y, "mse", rtol=1e-5)


@pytest.mark.parametrize("penalty", [L1, L2])
@pytest.mark.parametrize("loss", [None, CrossEntropy()])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_wide_and_sparse_paths(penalty, loss, form):
    X, y, weights = table(90, 400)
    X = form(np.where(X > 3, X, 0))
    candidates = [Learner(loss=loss, penalty=penalty(s)) for s in (0.03, 0.3, 0.1)]
    y, metric = (y > 0, "log_loss") if loss else (y, "mse")
    check(candidates, X, y, metric, weights, rtol=1e-4)


@pytest.mark.parametrize("task", ["two classes", "four classes", "poisson", "huber"])
@pytest.mark.parametrize(("features", "bias"), [(None, True), (Standardize(), False)])
@pytest.mark.parametrize("together", [True, False])
def test_smooth_paths_need_no_help_on_ordinary_data(monkeypatch, task, features, bias, together):
    monkeypatch.delattr(linear, "newton_path")
    if together:
        monkeypatch.setattr(linear, "_MIN_CELLS_FOR_BATCHING", 0)
        monkeypatch.setattr(continuation, "_MAX_SOFTMAX_PARAMETERS", 0)
        monkeypatch.delattr(linear, "fit_l2_path")
    X, y, weights = table(600)
    loss, y, metric = {
        "two classes": (CrossEntropy(), y > 0, "log_loss"),
        "four classes": (CrossEntropy(), np.digitize(y, [-1, 0, 1]), "log_loss"),
        "poisson": (Poisson(), np.round(np.exp(y / 2)), "mse"),
        "huber": (Huber(), y, "mae"),
    }[task]
    candidates = [Learner(features, Linear(bias), loss, L2(s)) for s in (1, 1e-2, 1e-5)]
    check(candidates, X, y, metric, weights, rtol=1e-4)


@pytest.mark.parametrize("cells", [0, np.inf])
def test_separable_classes_and_nearly_equal_columns(monkeypatch, cells):
    monkeypatch.setattr(linear, "_MIN_CELLS_FOR_BATCHING", cells)
    X, y, _ = table(600)
    candidates = [Learner(loss=CrossEntropy(), penalty=L2(s)) for s in (1e-2, 1e-7, 1e-12)]
    check(candidates[:2], X, X[:, 0] > 2, "log_loss", rtol=1e-3)
    X[:, 1] = X[:, 0] + 1e-5 * y
    check(candidates, X, y + X[:, 5] > 2, "log_loss", rtol=1e-3)


def one_hot_table(rows=400, seed=0):
    """Dependent columns: every level of three categories, some of them rare, and two numbers."""
    rng = np.random.default_rng(seed)
    codes = np.minimum(rng.geometric(0.3, (rows, 3)) - 1, [1, 7, 15])
    levels = [codes[:, [j]] == np.unique(codes[:, j]) for j in range(3)]
    X = np.column_stack([*levels, rng.standard_normal((rows, 2))])
    return X, X @ rng.standard_normal(X.shape[1]) + rng.standard_normal(rows)


def z_scores(X):
    return (X - X.mean(axis=0)) / X.std(axis=0)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("form", [z_scores, sparse.csr_array, np.float32])
def test_one_hot_logistic_path_matches_scikit_learn(monkeypatch, classes, form):
    monkeypatch.delattr(linear, "newton_path")
    X, y = one_hot_table()
    X, y = form(X), np.digitize(y, np.quantile(y, [0.6, 0.3][: classes - 1]))
    (train, held), Cs = next(FOLDS.split(y)), [1e-3, 30, 0.1, 1]
    candidates = [Learner(loss=CrossEntropy(), penalty=L2(0.5 / len(train) / C)) for C in Cs]
    scores = select(candidates, X, y, [(train, held)], "log_loss").scores[:, 0]
    for C, score in zip(Cs, scores, strict=True):
        oracle = LogisticRegression(C=C, solver="newton-cholesky", tol=1e-11)
        p = oracle.fit(X[train].astype(float), y[train]).predict_proba(X[held])
        expected = metrics.log_loss(y[held], p)
        assert score == pytest.approx(expected, rel=1e-3 if form is np.float32 else 1e-4)


@settings(derandomize=True, deadline=None, max_examples=10)
@given(st.integers(0, 1000), st.booleans())
def test_compact_columns_multiply_as_the_dense_ones_do(seed, bias):
    X, y = one_hot_table(seed=seed)
    X, weights = z_scores(X) if bias else X, np.random.default_rng(seed).dirichlet(np.ones(len(y)))
    compact = DesignMatrix.try_sparse(LinearProblem(X, y, weights, None, 1, bias, 0, 0))
    Z = np.column_stack([X - compact.column_offsets, np.full(len(y), 1.0 * bias)])
    assert_array_equal(compact.X.toarray(), Z[:, :-1])
    assert_allclose(compact.weighted_gram(weights), Z.T * weights @ Z, atol=1e-12)


def test_rows_denser_than_their_sample_stay_dense():
    X = np.ones((1200, 8))
    X[::3] = 0  # the rows that are sampled
    problem = LinearProblem(X, X[:, 0], np.full(1200, 1 / 1200), None, 1, False, 0, 0)
    assert DesignMatrix.try_sparse(problem) is None


@settings(derandomize=True, deadline=None, max_examples=10)
@given(st.integers(0, 1000), st.sampled_from([0, 0.5]))
def test_active_sets_solve_dependent_columns_alone(seed, ridge):
    X, y = one_hot_table(seed=seed)
    X, every, alphas = z_scores(X), np.arange(len(y)), np.geomspace(1, 1e-3, 6)
    candidates = [Learner(penalty=ElasticNet(2 * a, ridge * a)) for a in alphas]
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(normal_equations, "minimize_l1_quadratic")
        patch.delattr(linear, "newton_path")
        fits = fit_candidates_on_fold(candidates, Dataset(X, Targets(y), 0, ()), Fold(every, every))
    for a, ours in zip(alphas, fits.predict_held_out("predictions"), strict=True):
        oracle = ScikitNet(a * (1 + ridge), l1_ratio=1 / (1 + ridge), tol=1e-12, max_iter=10**5)
        assert_allclose(ours, oracle.fit(X, y).predict(X), atol=1e-6)


def test_a_wide_lasso_copies_no_more_than_its_working_sets():
    X, y, _ = table(100, 8000)
    X, lasso = X + 1e4, Learner(penalty=L1(1.0))
    expected = clone(lasso).fit(X - X.mean(axis=0), y).coef_
    tracemalloc.start()
    lasso.fit(X, y)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert_allclose(lasso.coef_, expected, atol=1e-6)
    assert peak < 0.9 * X.nbytes


@pytest.mark.parametrize("loss", [None, CrossEntropy()])
@pytest.mark.parametrize("cells", [0, np.inf])
def test_scores_do_not_depend_on_the_threads(monkeypatch, loss, cells):
    monkeypatch.setattr(linear, "_MIN_CELLS_FOR_BATCHING", cells)
    X, y, _ = table(18_000, 10)
    candidates = [Learner(loss=loss, penalty=L2(s)) for s in (1e-2, 1e-5)]
    metric = "log_loss" if loss else "mse"
    chosen = check(candidates, X, 1 * (y > 0), metric, rtol=1e-4)
    with limit_threads(1):
        assert_array_equal(select(candidates, X, 1 * (y > 0), FOLDS, metric).scores, chosen.scores)


@pytest.mark.parametrize("votes", ["uniform", "distance"])
@pytest.mark.parametrize("metric", ["accuracy", "auc", "mse"])
def test_neighbours(votes, metric):
    X, y, weights = table()
    kind, y = (KNNRegressor, y) if metric == "mse" else (KNNClassifier, np.digitize(y, [-1, 1]))
    check([kind(k, votes, Standardize()) for k in (7, 1, 20)], X, y, metric, weights)


def test_many_float32_columns_that_are_nearly_dependent():
    X, y, _ = table(1000, 3)
    Z = np.exp(-np.square(X[:, None] - X[:600]).sum(axis=2) / 50).astype(np.float32)
    ridges, fold = [Learner(penalty=L2(s)) for s in (1e-4, 1e-12)], Fold(*next(FOLDS.split(Z)))
    single, double = (
        fit_candidates_on_fold(ridges, Dataset(rows, Targets(y), 0, ()), fold).predict_held_out(
            "predictions"
        )
        for rows in (Z, Z.astype(float))
    )
    assert_allclose(single[0], double[0], atol=0.01)
    assert np.mean((single[1] - y[fold.held]) ** 2) < 1.3


@pytest.mark.parametrize(
    "candidate",
    [Learner(Standardize(), loss=CrossEntropy()), KNNClassifier(features=Standardize())],
)
def test_a_fold_that_lacks_a_class_answers_for_all(candidate):
    X, y, _ = table()
    y = np.digitize(y, [-1, 1])
    data, fold = (
        Dataset(X, Targets(y), 3, ()),
        Fold(np.flatnonzero(y != 1), np.arange(20)),
    )
    fits = fit_candidates_on_fold([candidate], data, fold)
    learner, [probabilities] = fits.fitted_candidate(0), fits.predict_held_out("probabilities")
    assert_allclose(probabilities[:, [0, 2]], learner.predict_proba(X[:20]), atol=1e-12)
    assert_array_equal(fits.predict_held_out("predictions")[0], learner.predict(X[:20]))
    assert learner.features_ is data.encode_fold(candidate.features, fold).fitted_transformers
