"""Differentiation rules for NumPy's elementwise functions.

At a kink, the derivative is taken as the mean of the left and right derivatives.
"""

from collections.abc import Callable
from math import isnan, log, pi, sqrt
from typing import Any

import numpy as np
from scipy import special

from fivefold.autodiff.tracer import NUMPY_RULES, Traced, record_operation, untraced_value

# dy/dx for each y = f(x), as a function of x and y.
UNARY_DERIVATIVES: dict[Any, Callable[[Any, Any], Any]] = {
    np.negative: lambda x, y: -1,
    np.positive: lambda x, y: 1,
    np.absolute: lambda x, y: np.sign(x),
    np.fabs: lambda x, y: np.sign(x),
    np.square: lambda x, y: 2 * x,
    np.sqrt: lambda x, y: 0.5 / y,
    np.cbrt: lambda x, y: 1 / (3 * y * y),
    np.reciprocal: lambda x, y: -y * y,
    np.exp: lambda x, y: y,
    np.exp2: lambda x, y: log(2) * y,
    np.expm1: lambda x, y: np.exp(x),
    np.log: lambda x, y: 1 / x,
    np.log2: lambda x, y: 1 / (log(2) * x),
    np.log10: lambda x, y: 1 / (log(10) * x),
    np.log1p: lambda x, y: 1 / (1 + x),
    np.sin: lambda x, y: np.cos(x),
    np.cos: lambda x, y: -np.sin(x),
    np.tan: lambda x, y: 1 + y * y,
    np.arcsin: lambda x, y: 1 / np.sqrt(1 - x * x),
    np.arccos: lambda x, y: -1 / np.sqrt(1 - x * x),
    np.arctan: lambda x, y: 1 / (1 + x * x),
    np.sinh: lambda x, y: np.cosh(x),
    np.cosh: lambda x, y: np.sinh(x),
    np.tanh: lambda x, y: 1.0 - y * y,
    np.arcsinh: lambda x, y: 1 / np.hypot(x, 1),
    np.arccosh: lambda x, y: 1 / np.sqrt(x * x - 1),
    np.arctanh: lambda x, y: 1 / (1 - x * x),
    special.expit: lambda x, y: y * (1 - y),
    special.log_expit: lambda x, y: special.expit(-x),
    special.logit: lambda x, y: 1 / (x * (1 - x)),
    special.erf: lambda x, y: 2 / sqrt(pi) * np.exp(-x * x),
    special.gammaln: lambda x, y: special.digamma(x),
}

# ∂y/∂a and ∂y/∂b for each y = f(a, b), as functions of a, b and y. None stands for 1.
BINARY_DERIVATIVES: dict[Any, tuple[Any, Any]] = {
    np.add: (None, None),
    np.subtract: (None, lambda a, b, y: -1),
    np.multiply: (lambda a, b, y: b, lambda a, b, y: a),
    np.divide: (lambda a, b, y: np.divide(1, b, dtype=y.dtype), lambda a, b, y: -y / b),
    np.remainder: (None, lambda a, b, y: -(a // b)),
    np.power: (
        lambda a, b, y: chain_rule(a ** (b - 1), b),
        lambda a, b, y: chain_rule(y, np.log(a)),
    ),
    np.maximum: (
        lambda a, b, y: _is_greater_with_half_ties(a, b, y),
        lambda a, b, y: _is_greater_with_half_ties(b, a, y),
    ),
    np.minimum: (
        lambda a, b, y: _is_greater_with_half_ties(b, a, y),
        lambda a, b, y: _is_greater_with_half_ties(a, b, y),
    ),
    np.hypot: (lambda a, b, y: chain_rule(1 / y, a), lambda a, b, y: chain_rule(1 / y, b)),
    np.arctan2: (lambda a, b, y: b / (a * a + b * b), lambda a, b, y: -a / (a * a + b * b)),
    np.logaddexp: (lambda a, b, y: np.exp(a - y), lambda a, b, y: np.exp(b - y)),
}


def _is_greater_with_half_ties(a: Any, b: Any, like: Any) -> Any:
    """Returns 1 where a > b, 0 where a < b and ½ where they are equal, in the dtype of `like`."""
    return np.add(a > b, a >= b, dtype=like.dtype) / 2


def chain_rule(upstream: Any, slope: Any) -> Any:
    """Returns upstream · slope, where zero times anything, even NaN or infinity, is zero.

    This keeps the gradient finite when the branch that `where` did not take holds NaN, or when the
    square root in a norm has an infinite slope at zero.
    """
    product = upstream * slope
    if isnan(np.vdot(product, product)):  # the quickest way to ask whether any entry is NaN
        return np.where((upstream == 0) | (slope == 0), 0, product)
    return product


def _unary_rule(ufunc: Any, slope: Any) -> Callable[[Traced], Any]:
    def rule(x: Traced) -> Any:
        y = ufunc(x.value)
        return record_operation(y, (x,), lambda upstream: chain_rule(upstream, slope(x.value, y)))

    return rule


def _binary_rule(ufunc: Any, partial_a: Any, partial_b: Any) -> Callable[[Any, Any], Any]:
    def rule(left: Any, right: Any) -> Any:
        a, b = _untraced_operand(left), _untraced_operand(right)
        y = ufunc(a, b)

        def pullback(upstream: Any) -> tuple[Any, Any]:
            return (
                chain_rule(upstream, partial_a(a, b, y))
                if partial_a and a is not left
                else upstream,
                chain_rule(upstream, partial_b(a, b, y))
                if partial_b and b is not right
                else upstream,
            )

        return record_operation(y, (left, right), pullback)

    return rule


def _untraced_operand(x: Any) -> Any:
    if type(x) is Traced:
        return x.value
    return x if isinstance(x, (float, int)) else np.asarray(x)


def _zero_gradient_rule(function: Any) -> Callable[..., Any]:
    return lambda *args, **options: function(*map(untraced_value, args), **options)


# These functions are piecewise constant, so their results need no tracing.
_ZERO_GRADIENT_FUNCTION_NAMES = """less less_equal greater greater_equal equal not_equal isnan isinf
isfinite isclose allclose any all count_nonzero nonzero sign signbit floor ceil rint trunc round
floor_divide argmax argmin argsort shape ndim size result_type zeros_like ones_like empty_like"""

NUMPY_RULES.update({ufunc: _unary_rule(ufunc, slope) for ufunc, slope in UNARY_DERIVATIVES.items()})
NUMPY_RULES.update(
    {ufunc: _binary_rule(ufunc, *slopes) for ufunc, slopes in BINARY_DERIVATIVES.items()}
)
NUMPY_RULES.update(
    {
        getattr(np, name): _zero_gradient_rule(getattr(np, name))
        for name in _ZERO_GRADIENT_FUNCTION_NAMES.split()
    }
)
