import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_circles

from fivefold import InputError, Learner
from fivefold.autodiff import check_gradient
from fivefold.budget import Budget, Expired
from fivefold.hypotheses import MLP, Linear
from fivefold.kernels import neural_net
from fivefold.losses import CrossEntropy
from fivefold.objective import ParameterLayout
from fivefold.objective.gradients import GradientEvaluator
from fivefold.optimizers import Adam


def rows_with_codes(rng):
    return np.column_stack([rng.standard_normal((12, 3)), rng.integers(4, size=(12, 2))])


@pytest.mark.parametrize("matrix", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("embedded", [(), (4, 5)])
@pytest.mark.parametrize(
    "activation", ["relu", "smooth_relu", "tanh", "sigmoid", "softplus", "linear"]
)
def test_the_gradient_matches_differences(activation, embedded, matrix):
    rng = np.random.default_rng(0)
    network = MLP((4, 3), activation, embedded=embedded, embedding_size=2)
    X, y = matrix(rows_with_codes(rng)), np.arange(12) % 3
    objective = Learner(None, network, CrossEntropy()).build_objective(X, y, rng.random(12))
    point = rng.standard_normal(objective.layout.size)
    assert check_gradient(objective.value, point, lambda p: objective.smooth_part(p)[1]) < 1e-7


@pytest.mark.parametrize("activation", ["relu", "smooth_relu", "tanh"])
def test_the_gradient_passes_through_the_units_that_dropout_kept(activation):
    rng = np.random.default_rng(0)
    learner = Learner(hypothesis=MLP((6, 5), activation, dropout=0.4))
    objective = learner.build_objective(rng.standard_normal((12, 3)), rng.random(12), None)

    def dropped(point):
        differentiator = GradientEvaluator(objective, point)
        return differentiator(
            *objective.training_arrays, np.random.default_rng(1)
        ), differentiator.gradient

    point = rng.standard_normal(objective.layout.size)
    assert check_gradient(lambda p: dropped(p)[0], point, lambda p: dropped(p)[1]) < 1e-7
    assert dropped(point)[0] != pytest.approx(objective.value(point))


def test_dropout_is_fair_and_independent():
    first, second = np.ones((2, 500, 128), np.float32)
    neural_net.bias_relu_dropout(first, np.zeros(128, np.float32), True, 0.25, 123)
    neural_net.bias_relu_dropout(second, np.zeros(128, np.float32), True, 0.25, 2**32 - 9)
    assert_allclose(np.unique(first), [0, 4 / 3])
    assert_allclose(first.mean(), 1, atol=0.01)
    for a, b in [(first, second), (first[1:], first[:-1]), (first[:, 1:], first[:, :-1])]:
        assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 0.015


@pytest.mark.parametrize("hypothesis", [Linear(), MLP((4,)), MLP((4,), embedded=(4, 4))], ids=repr)
def test_a_population_is_one_array_axis(hypothesis):
    rng = np.random.default_rng(0)
    X, layout = rows_with_codes(rng), ParameterLayout(hypothesis.shapes(5, 2))
    population = rng.standard_normal((3, layout.size))
    expected = np.array([hypothesis(layout.split(member), X) for member in population])
    for rows in (X, sparse.csr_array(X), np.stack([X] * 3)):
        assert_allclose(hypothesis(layout.split(population), rows), expected)


def test_the_signal_survives_many_layers():
    rng, network = np.random.default_rng(0), MLP((128,) * 10)
    units = network.representation(network.initialize(20, 1, rng), rng.normal(size=(99, 20)), 10)
    assert 0.05 < np.sqrt(np.mean(units**2)) < 1


def test_a_network_learns_circles_in_float32_and_shows_its_layers():
    X, y = make_circles(300, noise=0.05, factor=0.5, random_state=0)
    learner = Learner(None, MLP((16, 8)), CrossEntropy(), optimizer=Adam(0.02, epochs=30))
    assert learner.fit(X.astype(np.float32), y).score(X, y) > 0.98
    assert learner.solution_.steps == len(learner.solution_.history) == 30 * 5
    W1, b1, _, _, W3, b3 = learner.parameters_
    assert W1.dtype == learner.predict_proba(X.astype(np.float32)).dtype == np.float32
    assert_allclose(learner.transform(X, layer=0), np.maximum(X @ W1 + b1, 0), atol=1e-5)
    assert_allclose((learner.transform(X) @ W3 + b3)[:, 0], learner.decision_function(X), atol=1e-4)


def test_embeddings_learn_a_value_for_each_code():
    values = np.random.default_rng(0).standard_normal(20)
    X = np.arange(400)[:, None] % 20
    learner = Learner(hypothesis=MLP(8, embedded=(20,)), optimizer=Adam(0.02, epochs=30))
    assert learner.fit(X, values[X[:, 0]]).score(X, values[X[:, 0]]) > 0.99
    with pytest.raises(InputError, match="codes"):
        learner.predict([[-1]])


def test_early_stopping_restores_the_best_weights(regression):
    X, y = regression
    learner = Learner(hypothesis=MLP(64, patience=5), optimizer=Adam(0.03, epochs=500))
    losses = learner.fit(X[:30], y[:30], validation=(X[30:], y[30:])).solution_.validation_history
    assert len(losses) == losses.argmin() + 6 < 500
    assert_allclose(np.mean((learner.predict(X[30:]) - y[30:]) ** 2), losses.min())
    assert 5 < len(learner.fit(X, y).solution_.validation_history) < 500


def test_stages_are_independent_views_of_the_run_that_fit_makes(iris):
    def learner(epochs):
        return Learner(None, MLP(8, dropout=0.2), CrossEntropy(), None, Adam(0.01, epochs=epochs))

    candidate = learner(5)
    for stop, stage in zip([2, 5], list(candidate.stages(*iris, None, [2, 5])), strict=True):
        expected = learner(stop).fit(*iris).predict_proba(iris[0])
        assert_array_equal(stage.predict_proba(iris[0]), expected)
    assert not hasattr(candidate, "classes_")


def test_training_minds_the_deadline(iris):
    with Budget(deadline=0).enforced(), pytest.raises(Expired):
        Learner(hypothesis=MLP()).fit(*iris)
