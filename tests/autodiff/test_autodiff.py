import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special

from fivefold import InputError
from fivefold.autodiff import (
    check_gradient,
    grad,
    logsumexp,
    primitive,
    sigmoid,
    softmax,
    softplus,
    value_and_grad,
)
from fivefold.autodiff.elementwise import BINARY_DERIVATIVES, UNARY_DERIVATIVES
from fivefold.autodiff.stable import cross_entropy

quick = settings(derandomize=True, deadline=None, max_examples=5)
seeds = st.integers(0, 2**32 - 1)
SPARSE = sparse.random(4, 4, 0.5, format="csr", random_state=0)


def assert_differentiates(function, arrays, rng):
    """Random weights on the result, so that a misplaced entry shows."""
    plain = function(*arrays)
    weights = rng.standard_normal(np.shape(plain))

    def total(nest):
        return np.sum(function(*nest) * weights)

    assert_allclose(value_and_grad(total)(arrays)[0], np.sum(plain * weights), atol=1e-12)
    assert check_gradient(total, arrays) < 1e-6


@pytest.mark.parametrize("ufunc", UNARY_DERIVATIVES, ids=lambda ufunc: ufunc.__name__)
@quick
@given(seeds)
def test_unary_functions(ufunc, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0.1, 0.9, (2, 3)) + (ufunc is np.arccosh)
    with np.errstate(invalid="ignore"):
        x[0] = np.where(np.isfinite(ufunc(-x[0])), -x[0], x[0])
    assert_differentiates(ufunc, [x], rng)


@pytest.mark.parametrize("ufunc", BINARY_DERIVATIVES, ids=lambda ufunc: ufunc.__name__)
@quick
@given(seeds, st.sampled_from([(), (3,), (2, 1), (2, 3), (2, 1, 1)]), st.booleans())
def test_binary_functions_broadcast(ufunc, seed, shape, swap):
    rng = np.random.default_rng(seed)
    arrays = [rng.uniform(0.3, 2, (2, 3)), np.array(rng.uniform(0.3, 2, shape))]
    assert_differentiates(ufunc, arrays[::-1] if swap else arrays, rng)


@pytest.mark.parametrize("left", [(3,), (2, 3), (4, 2, 3), (1, 2, 3)])
@pytest.mark.parametrize("right", [(3,), (3, 2), (4, 3, 2)])
def test_matmul(left, right):
    rng = np.random.default_rng(0)
    assert_differentiates(np.matmul, [rng.normal(size=left), rng.normal(size=right)], rng)


EXPRESSIONS = """
2 - x / 3 + 1 / (x * x + 1) - (+x) ** 2 + 2**x + abs(-x) + x * [1, 2, 3, 4]
SPARSE @ x.T + sparse.csr_array(SPARSE) @ x.T
x @ SPARSE + SPARSE @ x[0] + x[1] @ SPARSE
np.dot(x, x[0]) + x.dot(2.0)[:, 0] + np.dot(x[0], x[1])
np.outer(x[0], x[:, 1])
x.sum() + x.sum(0) + np.sum(x, axis=-1, keepdims=True) + x.sum((0, 1))
x.mean(0) + np.mean(x) + x.var(1, ddof=1, keepdims=True) + x.std(axis=0)
np.average(x, 1, weights=[1, 2, 3, 4]) + np.average(x, weights=x * x) + np.average(x)
x.prod(0) + np.prod(x * (x > -1)) + np.prod(x, 1, keepdims=True)
x.max(0) + x.min() + np.amax(x, 1, keepdims=True) + np.amin(x, 0)
np.linalg.norm(x) + np.linalg.norm(x, 1, axis=0) + np.linalg.norm(x[0], np.inf)
x.cumsum(1) + np.cumsum(x).reshape(3, 4)
np.diff(x, 2) + np.diff(x, axis=0)[:1, :2] + np.trace(x)
np.where(x > 0, x * x, np.exp(x)) + np.where(x[0] < 0, 1.0, x)
np.clip(x, -0.5, 0.5) + x.clip(max=0.2) + np.clip(0.1, x - 1, x)
x[[0, 0, 2], [1, 1, 3]] + x[x > 0].sum() + x[::-1, None, 1] + sum(row[0] for row in x)
x.reshape(2, -1).T.ravel() + x.flatten() + np.reshape(x, 12) + x.astype(float).copy().ravel()
x[None].transpose(2, 0, 1).squeeze() + np.swapaxes(x, 0, 1) + np.moveaxis(x, 0, 1)
np.broadcast_to(np.expand_dims(x, 0), (2, 3, 4)) + np.flip(x, 0) + np.roll(x, 1)
np.tile(x, 2) + np.repeat(x, 2, axis=1) + np.take(x, [0] * 8, axis=1)
np.diag(x[0]) + np.triu(x.T @ x) + np.tril(x.T @ x) + np.diagonal(x.T @ x)
np.sort(x) + np.sort(x, axis=0) + np.sort(x, None)[:4]
np.concatenate([x, np.ones((3, 1)), x * x], axis=1) + np.concatenate([x, x], axis=None)[:9]
np.stack([x, x * x], -1).sum() + np.vstack([x, x[0]]) + np.hstack([x[0, :3], x[1, 1]])
np.column_stack([x, x[:, 0]]) + np.hstack([x, x[:, :1]])
softmax(x) + softmax(x, 0) + sigmoid(x) + softplus(x)
logsumexp(x) + logsumexp(x, 0) + logsumexp(x, axis=1, keepdims=True)
cross_entropy(x, np.array([3, 0, 1]))
x * np.sign(x) + np.floor(x) + np.zeros_like(x) + x.argmax()
"""


@pytest.mark.parametrize("expression", EXPRESSIONS.strip().splitlines())
@quick
@given(seeds)
def test_array_functions(expression, seed):
    rng = np.random.default_rng(seed)
    assert_differentiates(eval(f"lambda x: {expression}"), [rng.standard_normal((3, 4))], rng)


def test_stable_functions_match_scipy_at_extreme_scores():
    scores = np.array([[1000.0, -1000, 0], [-1000, -1000, -999], [0.3, 0.1, -2]])
    assert_allclose(softmax(scores), special.softmax(scores, axis=1))
    assert_allclose(logsumexp(scores, 1), special.logsumexp(scores, 1))
    assert_allclose(sigmoid(scores), special.expit(scores))
    assert_allclose(softplus(scores), np.logaddexp(0, scores))
    y = np.array([1, 0, 2])
    value, slope = value_and_grad(lambda s: cross_entropy(s, y).sum())(scores)
    assert_allclose(value, -special.log_softmax(scores, axis=1)[range(3), y].sum())
    assert_allclose(slope, special.softmax(scores, axis=1) - np.eye(3)[y], atol=1e-15)


@pytest.mark.parametrize(
    "norm", [np.linalg.norm, lambda x: np.sqrt(np.sum(x**2)), lambda x: (x @ x) ** 0.5]
)
def test_the_gradient_of_a_norm_at_zero_is_zero(norm):
    assert_array_equal(grad(norm)(np.zeros(3)), 0)


def test_a_branch_not_taken_does_not_spoil_the_gradient():
    with np.errstate(invalid="ignore"):
        assert grad(lambda x: np.where(x >= 0, x, np.sqrt(-x)))(1.0) == 1
        assert grad(lambda x: np.where(x >= 0, x, x * np.log(-x)))(1.0) == 1


def test_nests_keep_their_form_and_type():
    nest = {"a": [np.ones(2, np.float32), 3], "unused": (np.ones((2, 2)),)}
    gradient = grad(lambda p, scale: scale * p["a"][0].sum() * p["a"][1])(nest, 2)
    assert_array_equal(gradient["a"][0], np.float32([6, 6]), strict=True)
    assert gradient["a"][1] == 4
    assert_array_equal(gradient["unused"][0], np.zeros((2, 2)), strict=True)


def test_a_long_chain_needs_no_recursion():
    def chain(x):
        for _ in range(5000):
            x = x * 1.0001
        return x

    assert_allclose(grad(chain)(1.0), 1.0001**5000)


def test_a_users_primitive_and_the_checker_that_catches_a_wrong_one():
    right = primitive(lambda a, b: (a * b, lambda upstream: (upstream * b, upstream * a)))
    wrong = primitive(lambda a, b: (a * b, lambda upstream: (upstream * a, upstream * b)))
    point = [np.array([1.0, 2.0]), 5.0]
    assert check_gradient(lambda p: right(*p).sum(), point) < 1e-8
    assert check_gradient(lambda p: wrong(*p).sum(), point) > 0.1
    assert check_gradient(np.sum, point[0], gradient=np.zeros_like) > 0.9


@pytest.mark.parametrize(
    ("function", "named"),
    [
        (lambda x: np.fft.fft(x).sum(), "fft"),
        (lambda x: special.j0(x).sum(), "j0"),
        (lambda x: np.add.accumulate(x).sum(), "accumulate"),
        (lambda x: np.sum(x, where=x > 0), "where="),
        (lambda x: math.exp(x[0]), "math"),
        (lambda x: np.asarray(x).mean(), "asarray"),
        (lambda x: np.asarray(x).sum(), "asarray"),
        (lambda x: np.sum(x * np.asarray(x)), "asarray"),
        (lambda x: np.array([x[0], x[1]], float).sum(), "np.stack"),
        (lambda x: x.item(), "item"),
        (lambda x: x, "one real number"),
        (lambda x: grad(np.sum)(x).sum(), "first derivatives"),
        (lambda x: grad(lambda z: (x * z).sum())(1.0), "first derivatives"),
        (lambda x: primitive(lambda a, b: (a * b, lambda up: up * b))(x, x).sum(), "argument 2"),
    ],
)
def test_what_cannot_be_differentiated_is_named(function, named):
    with pytest.raises(InputError, match=named):
        grad(function)(np.array([1.0, 2.0]))
