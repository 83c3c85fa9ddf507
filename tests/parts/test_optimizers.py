import re
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC

from fivefold import InputError, Learner, losses, optimizers
from fivefold.hypotheses import Linear
from fivefold.losses import Absolute, CrossEntropy, Hinge, Poisson, Quantile, Squared, ZeroOne
from fivefold.optimizers import LBFGS, SGD, Adam, Genetic, GradientDescent, RandomSearch
from fivefold.penalties import L1, L2, ElasticNet

WITH_GRADIENTS = [GradientDescent(), SGD(), Adam(), LBFGS()]
BRIEF = [
    optimizers.Analytic(),
    optimizers.Newton(),
    GradientDescent(steps=30),
    SGD(epochs=8),
    Adam(epochs=15),
    LBFGS(steps=30),
    RandomSearch(20, 30),
    Genetic(30, 30),
]
LOSSES = [getattr(losses, name)() for name in losses.__all__ if name != "softmax"]


def name(part):
    return type(part).__name__


def pinball(scores, y):
    return np.where(y > scores, 0.8 * (y - scores), 0.2 * (scores - y))


def excess(learner, oracle, X, y):
    """By what share the learner's objective lies above that of the oracle's parameters."""
    parameters = np.append(oracle.coef_.T, oracle.intercept_)
    return learner.solution_.objective / learner.build_objective(X, y, None).value(parameters) - 1


@pytest.mark.parametrize(
    ("loss", "optimizer"),
    [
        *(
            (loss, optimizer)
            for loss in (Hinge(), CrossEntropy())
            for optimizer in (GradientDescent(), SGD(), Adam(), RandomSearch(), Genetic())
        ),
        (ZeroOne(), Genetic()),
    ],
    ids=name,
)
@pytest.mark.filterwarnings("error")
def test_defaults_classify_iris(loss, optimizer, iris):
    seeds = [0] if isinstance(optimizer, GradientDescent) else range(5)  # it draws nothing
    learners = [Learner(loss=loss, optimizer=optimizer, random_state=seed) for seed in seeds]
    assert np.median([learner.fit(*iris).score(*iris) for learner in learners]) >= 0.9


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("optimizer", BRIEF, ids=name)
@pytest.mark.parametrize("loss", LOSSES, ids=name)
def test_every_combination_trains_or_names_one_that_does(loss, optimizer, iris):
    X, y = iris[0], iris[1] * 4 + 1 if name(loss) in ("Gamma", "Hazard") else iris[1]
    for penalty in (None, L1(0.01), L2(0.01), ElasticNet(0.01, 0.01)):
        learner = Learner(loss=loss, penalty=penalty, optimizer=optimizer)
        try:
            learner.fit(X, y)
        except InputError as error:
            advised = re.search(r"optimizer=(\w+)\(\)", str(error))[1]
            learner.set_params(optimizer=next(o for o in BRIEF if name(o) == advised)).fit(X, y)
        objective, solution = learner.build_objective(X, y, None), learner.solution_
        assert_allclose(solution.objective, objective.value(solution.parameters))
        assert solution.objective < 0.9 * objective.value(np.zeros_like(solution.parameters))


@pytest.mark.parametrize("optimizer", WITH_GRADIENTS, ids=name)
def test_gradient_optimizers_reach_scikit_learns_optimum(optimizer, regression, iris):
    X, y = regression
    counts = np.random.default_rng(0).poisson(np.exp(y / 5))
    tight = {"tol": 1e-10, "max_iter": 10_000}
    for loss, penalty, oracle, data in [
        (Squared(), L2(0.1), linear_model.Ridge(0.1 * len(y)), (X, y)),
        (Squared(), L1(0.2), linear_model.Lasso(0.1, **tight), (X, y)),
        (Squared(), ElasticNet(0.2, 0.1), linear_model.ElasticNet(0.2, **tight), (X, y)),
        (Poisson(), L2(0.05), linear_model.PoissonRegressor(alpha=0.1, **tight), (X, counts)),
        (CrossEntropy(), L2(1 / 300), linear_model.LogisticRegression(**tight), iris),
    ]:
        learner = Learner(loss=loss, penalty=penalty, optimizer=optimizer).fit(*data)
        oracle.fit(*data)
        assert abs(excess(learner, oracle, *data)) < 1e-4
        assert_allclose(learner.coef_, oracle.coef_, atol=0.02)
        assert_array_equal(learner.coef_ == 0, oracle.coef_ == 0)
        assert learner.solution_.converged


@pytest.mark.parametrize(
    ("loss", "level"), [(Quantile(0.8), 0.8), (pinball, 0.8), (Absolute(), 0.5)]
)
@pytest.mark.parametrize("strength", [0, 0.03])
@pytest.mark.parametrize("offset", [0, 1e4])
def test_the_default_reaches_the_optimum_of_a_kinked_loss(
    loss, level, strength, offset, regression
):
    X, y = regression[0], regression[1] + offset
    alpha = strength / 2 if loss == Absolute() else strength
    oracle = linear_model.QuantileRegressor(quantile=level, alpha=alpha).fit(X, y)
    learner = Learner(loss=loss, penalty=L1(strength)).fit(X, y)
    assert abs(excess(learner, oracle, X, y)) < 1e-6
    assert_array_equal(learner.coef_ == 0, np.abs(oracle.coef_) < 1e-9)


def test_hinge_is_the_support_vector_machine(regression):
    X, y = regression[0], regression[1] > 1
    learner = Learner(loss=Hinge(), penalty=L2(1 / (2 * len(y)))).fit(X, y)
    assert_allclose(learner.coef_, SVC(kernel="linear", tol=1e-9).fit(X, y).coef_, atol=1e-4)


@pytest.mark.parametrize("optimizer", [None, LBFGS()], ids=name)
@pytest.mark.parametrize("loss", [Squared(), CrossEntropy(), Absolute()], ids=name)
def test_badly_scaled_columns_have_the_same_optimum(loss, optimizer, regression):
    X, y = regression
    y = y > 1 if loss == CrossEntropy() else y
    skewed = X * [1e4, 1, 1, 1, 1, 1] + [0, 1e4, 0, 0, 0, 0]
    plain, other = (Learner(loss=loss, optimizer=optimizer).fit(Z, y) for Z in (X, skewed))
    assert_allclose(other.solution_.objective, plain.solution_.objective, rtol=1e-6)


@pytest.mark.parametrize("loss", [Squared(), Absolute()], ids=name)
def test_a_fit_that_did_not_converge_says_so_once(loss, regression):
    X, y = regression[0] * [1e4, 1, 1, 1, 1, 1] + [0, 1e4, 0, 0, 0, 0], regression[1]
    learner = Learner(loss=loss, optimizer=GradientDescent(steps=500))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        learner.fit(X, y).fit_encoded(X, y, None)
    assert [warning.category for warning in caught] == [ConvergenceWarning]
    assert not learner.solution_.converged


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("optimizer", [GradientDescent(50.0), SGD(50.0), Adam(1e30)], ids=name)
def test_divergence_names_the_step_and_the_rate(optimizer, regression):
    with pytest.raises(InputError, match=r"step \d+ with learning rate (50|1e\+30)"):
        Learner(optimizer=optimizer).fit(*regression)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("optimizer", BRIEF[2:], ids=name)
def test_weights_repeat_rows_and_sparse_rows_act_as_dense(optimizer, regression):
    X, y = regression[0][:10], np.column_stack([regression[1], -regression[1]])[:10]
    counts = np.arange(10) % 3
    learner = Learner(penalty=L2(0.5), optimizer=optimizer)
    repeated = learner.fit(X.repeat(counts, 0), y.repeat(counts, 0)).predict(X)
    assert_allclose(learner.fit(sparse.csr_array(X), y, counts).predict(X), repeated, atol=1e-5)


def test_a_function_can_be_a_penalty(regression):
    ours = Learner(penalty=lambda weights: 0.1 * weights @ weights).fit(*regression)
    assert_allclose(ours.coef_, Learner(penalty=L2(0.1)).fit(*regression).coef_, atol=1e-6)


@pytest.mark.parametrize(
    ("rate", "expected"),
    [
        (0.5, [0.5, 0.5, 0.5, 0.5]),
        (lambda step: 1 + step, [1, 2, 3, 4]),
        (optimizers.StepDecay(1, 0.1, every=2), [1, 1, 0.1, 0.1]),
        (optimizers.ExponentialDecay(1, np.log(2)), [1, 1 / 2, 1 / 4, 1 / 8]),
        (optimizers.InverseTimeDecay(1, 1), [1, 1 / 2, 1 / 3, 1 / 4]),
        (optimizers.CosineDecay(1, warmup=0.5), [0.5, 1, 1, 0.5]),
    ],
)
def test_schedules_set_the_size_of_each_step(rate, expected):
    for optimizer in (GradientDescent(rate), SGD(rate, momentum=0)):
        position, path = np.zeros(1), [0.0]
        update = optimizer.start(position, steps=4)
        for _ in range(4):
            update(-np.ones(1))
            path.append(position[0])
        assert_allclose(np.diff(path), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_adam_follows_its_formula(dtype):
    rng = np.random.default_rng(0)
    ours = rng.standard_normal(37).astype(dtype)
    expected, m, v = ours.astype(float), 0, 0
    update = Adam(0.1, beta2=0.95, weight_decay=0.5).start(ours, steps=20, weights=30)
    for t, g in enumerate(rng.standard_normal((20, 37)).astype(dtype), 1):
        update(g)
        m, v = 0.9 * m + 0.1 * g, 0.95 * v + 0.05 * g**2
        expected[:30] *= 1 - 0.1 * 0.5
        expected -= 0.1 * m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.95**t)) + 1e-8)
    assert_allclose(ours, expected, atol=1e-5)


@pytest.mark.parametrize("optimizer", [RandomSearch(), Genetic()], ids=name)
def test_a_plain_function_is_minimised_even_through_noise(optimizer):
    solution = optimizer.minimize(
        lambda x: (1 - x[0]) ** 2 + 100 * (x[1] - x[0] ** 2) ** 2, [-1, 1]
    )
    assert_allclose(solution.parameters, [1, 1], atol=0.05)
    assert (np.diff(solution.history) <= 0).all()
    rng = np.random.default_rng(0)

    def noisy(members):
        return np.square(members - 3).sum(axis=1) + rng.normal(0, 0.1, len(members))

    found = optimizer.minimize(noisy, np.zeros(4), batched=True, noisy=True)
    assert_allclose(found.parameters, 3, atol=0.4)


@pytest.mark.parametrize("steps", [3, 60])  # full BFGS takes over after about 35
def test_lbfgs_stops_early_in_either_phase(steps, regression):
    class Impatient(Linear):
        patience = steps

    X, y = regression
    learner = Learner(hypothesis=Impatient(), loss=pinball, optimizer=LBFGS())
    held_out = learner.fit(X, y, validation=(X, -y)).solution_.validation_history
    assert len(held_out) - 1 - held_out.argmin() == steps
