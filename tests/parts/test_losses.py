import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special
from sklearn import metrics

from fivefold import InputError, Learner, losses
from fivefold.autodiff import grad
from fivefold.hypotheses import MLP
from fivefold.optimizers import LBFGS, SGD, Adam, CosineDecay, Genetic
from fivefold.penalties import L1, L2, ElasticNet

DIFFERENTIABLE = [
    losses.Squared(),
    losses.Absolute(),
    losses.Huber(0.7),
    losses.Quantile(0.8),
    losses.Poisson(),
    losses.CrossEntropy(),
    losses.Hinge(),
]


def sample(loss, outputs, dtype=float):
    rng = np.random.default_rng(0)
    scores = rng.standard_normal((40, outputs) if outputs > 1 else 40).astype(dtype)
    if getattr(loss, "classifies", False):
        return scores, rng.integers(max(2, outputs), size=40)
    return scores, rng.uniform(0, 2, scores.shape).astype(dtype)


def test_formulas():
    s, y = sample(losses.Squared(), 1)
    assert_allclose(losses.Squared()(s, y).mean(), metrics.mean_squared_error(y, s))
    assert_allclose(losses.Absolute()(s, y).mean(), metrics.mean_absolute_error(y, s))
    assert_allclose(losses.Quantile(0.8)(s, y).mean(), metrics.mean_pinball_loss(y, s, alpha=0.8))
    assert_allclose(losses.Huber(0.7)(s, y), special.huber(0.7, s - y))
    s, y = sample(losses.Hinge(), 1)
    assert_allclose(losses.Hinge()(s, y).mean(), metrics.hinge_loss(y, s))
    assert_allclose(losses.CrossEntropy()(s, y).mean(), metrics.log_loss(y, special.expit(s)))
    s, y = np.array([[3.2, 5.1, -1.7], [1.3, 4.9, 2.0], [2.2, 2.5, -3.1]]), np.arange(3)
    assert_allclose(losses.Hinge()(s, y), [2.9, 0, 12.9])
    assert_allclose(losses.ZeroOne()(s, y), [1, 0, 1])
    w = np.array([3.0, -4.0])
    assert (L1(2)(w), L2(2)(w), ElasticNet(2, 1)(w)) == (14, 50, 39)


@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("loss", DIFFERENTIABLE, ids=repr)
def test_derivatives_match_autodiff_and_differences(loss, outputs):
    scores, y = sample(loss, outputs)
    slope, curvature = loss.derivatives(scores, y)
    assert_allclose(slope, grad(lambda s: loss(s, y).sum())(scores), atol=1e-12)
    nudge = 1e-6 * np.eye(outputs)[0]
    change = (
        loss.derivatives(scores + nudge, y)[0] - loss.derivatives(scores - nudge, y)[0]
    ) / 2e-6
    assert_allclose(curvature.reshape(40, -1)[:, 0], change.reshape(40, -1)[:, 0], atol=1e-6)
    scores, y = sample(loss, outputs, np.float32)
    assert {a.dtype.name for a in (loss(scores, y), *loss.derivatives(scores, y))} == {"float32"}


def test_cross_entropy_is_finite_at_huge_scores():
    loss, scores, y = losses.CrossEntropy(), np.array([1000.0, -1000.0]), np.array([0, 0])
    assert_allclose(loss(scores, y), [1000, 0])
    assert_allclose(grad(lambda s: loss(s, y).sum())(scores), [1, 0])


@pytest.mark.parametrize("way", ["manual", "symbolic", "numerical"])
@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("loss", DIFFERENTIABLE, ids=repr)
def test_every_way_gives_the_same_gradient(loss, outputs, way):
    rng = np.random.default_rng(1)
    X, y = rng.standard_normal((40, 2)), sample(loss, outputs)[1]
    learners = [Learner(None, MLP(3), loss, L2(0.1), gradient=g) for g in ("automatic", way)]
    automatic, other = (learner.build_objective(X, y, None) for learner in learners)
    point = rng.standard_normal(automatic.layout.size) / 2
    for ours, expected in zip(other.smooth_part(point), automatic.smooth_part(point), strict=True):
        assert_allclose(ours, expected, atol=1e-6)


@pytest.mark.parametrize("way", ["manual", "symbolic", "numerical"])
def test_every_way_reaches_the_same_optimum(way, iris):
    parts = {"loss": losses.CrossEntropy(), "penalty": L2(1e-3), "optimizer": LBFGS()}
    ours, expected = Learner(**parts, gradient=way).fit(*iris), Learner(**parts).fit(*iris)
    assert_allclose(ours.solution_.parameters, expected.solution_.parameters, atol=1e-5)


@pytest.mark.parametrize(
    ("learner", "reason"),
    [
        (Learner(loss=lambda s, y: (s - y) ** 2, gradient="manual"), "derivatives"),
        (Learner(loss=lambda s, y: special.erf(s - y), gradient="symbolic"), "formula"),
        (Learner(hypothesis=MLP(), gradient="numerical"), "hours"),
        (Learner(loss=lambda s, y: np.mean((s - y) ** 2)), "each row"),
        (Learner(loss=lambda s, y: (s > 0) != y), "Genetic"),
        (Learner(loss=lambda s, y: np.log(s - y)), "before the first step"),
        (Learner(gradient="automagic"), "automatic"),
        (Learner(loss=losses.Squared), "brackets"),
        (Learner(penalty=0.1), "L2"),
    ],
)
def test_a_refusal_says_why(learner, reason, iris):
    with pytest.raises(InputError, match=reason):
        learner.fit(*iris)


@pytest.mark.parametrize(
    ("build", "setting"),
    [
        (lambda: L2(-1), "strength"),
        (lambda: ElasticNet(l1=np.nan), "l1"),
        (lambda: losses.Quantile(1), "level"),
        (lambda: losses.Huber(0), "delta"),
        (lambda: MLP(dropout=1), "dropout"),
        (lambda: MLP((4, 0)), "hidden"),
        (lambda: MLP(activation="rleu"), "activation"),
        (lambda: Adam(batch_size=0), "batch_size"),
        (lambda: SGD("fast"), "learning_rate"),
        (lambda: CosineDecay(warmup=1), "warmup"),
        (lambda: Genetic(population=4, elite=4), "population"),
    ],
)
def test_bad_settings_are_refused_at_once(build, setting):
    with pytest.raises(InputError, match=setting):
        build()
