"""The close-fitting network: its waves, its smooth units, and SOAP."""

import numpy as np
from numpy.testing import assert_allclose

from fivefold import Learner
from fivefold.autodiff.gradients import central_differences
from fivefold.hypotheses import MLP
from fivefold.learners.periodic_mlp import PeriodicMLP
from fivefold.objective import ParameterLayout
from fivefold.objective.gradients import GradientEvaluator
from fivefold.optimizers import Adam
from fivefold.optimizers.soap import Soap

RNG = np.random.default_rng(0)
X = np.column_stack([RNG.standard_normal((400, 3)), RNG.integers(0, 4, 400)])
Y = np.sin(5 * X[:, 0]) + X[:, 1] * (X[:, 3] == 2)


def periodic(*hidden):
    return PeriodicMLP(MLP(hidden, "smooth_relu", embedded=(4,), embedding_size=2), 2)


def test_the_gradient_matches_differences():
    objective = Learner(hypothesis=periodic(4, 3)).build_objective(X[:30], Y[:30], None)

    def value(flat):
        scores = objective.hypothesis(objective.layout.split(flat), X[:30])
        return objective.row_losses(scores, Y[:30]).mean()

    differentiator = GradientEvaluator(objective, start := objective.start(RNG))
    differentiator(*objective.training_arrays)
    assert_allclose(differentiator.gradient, central_differences(value, start), atol=1e-7)


def test_the_runtime_answers_as_the_learner_does():
    learner = Learner(hypothesis=periodic(8, 8), optimizer=Adam(epochs=3)).fit(X, Y)
    assert_allclose(learner.predictor()(X), learner.predict(X), atol=1e-12)


def test_waves_fit_a_wiggle_more_closely():
    def error(hypothesis, optimizer):
        learner = Learner(hypothesis=hypothesis, optimizer=optimizer(0.01, epochs=40, beta2=0.95))
        return 1 - learner.fit(X, Y).score(X, Y)

    waves = periodic(32, 32)
    assert 2 * max(error(waves, Soap), error(waves, Adam)) < error(waves.network, Adam)


def test_soap_does_not_mind_how_a_layer_is_rotated():
    """Adam does, as it scales each weight by itself."""
    left, right = (np.linalg.qr(RNG.standard_normal((16, 16)))[0] for _ in range(2))
    gradients = RNG.standard_normal((45, 16, 16))

    def moved(optimizer, gradients):
        update = optimizer(0.1, epsilon=1e-3).start(np.zeros(256), len(gradients), weights=256)
        update.layout = ParameterLayout([(16, 16)])
        for gradient in gradients:
            update(gradient.ravel().copy())
        return update.parameters.reshape(16, 16)

    rotated = left @ gradients @ right
    assert_allclose(moved(Soap, rotated), left @ moved(Soap, gradients) @ right, atol=1e-6)
    assert not np.allclose(moved(Adam, rotated), left @ moved(Adam, gradients) @ right, atol=0.1)
