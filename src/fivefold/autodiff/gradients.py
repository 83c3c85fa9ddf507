"""Gradients of whole functions by autodiff, and a check of them against central differences."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.autodiff.tracer import Tape, Traced, backward, nested_gradient_error, untraced_value
from fivefold.errors import InputError

# The cube root of float64's machine epsilon balances rounding error against truncation error.
_RELATIVE_STEP = 6e-6


def _map_nested(function: Callable[[Any], Any], nest: Any) -> Any:
    """Applies `function` to each array in nested lists, tuples and dicts, keeping the structure."""
    if isinstance(nest, dict):
        return {key: _map_nested(function, item) for key, item in nest.items()}
    if isinstance(nest, list | tuple):
        items = [_map_nested(function, item) for item in nest]
        return getattr(nest, "_make", type(nest))(items)
    return function(nest)


def _flatten_nested(nest: Any) -> list[Any]:
    arrays: list[Any] = []
    _map_nested(arrays.append, nest)
    return arrays


def _as_floats(x: Any) -> Array:
    if type(x) is Traced:
        raise nested_gradient_error()
    array = np.asarray(x)
    if array.dtype.kind not in "biuf":
        raise InputError(f"A gradient is taken with respect to real numbers, not {array.dtype}.")
    return array if array.dtype.kind == "f" else array.astype(float)


def _accumulated_gradient(leaf: Traced) -> Any:
    gradient = np.zeros_like(leaf.value) if leaf.gradient is None else leaf.gradient
    return np.array(gradient, leaf.value.dtype)[()]


def value_and_grad(function: Callable[..., Any]) -> Callable[..., tuple[Any, Any]]:
    """Returns a function that computes both the value and the gradient of a scalar `function`.

    The gradient is with respect to the first argument, and has the same structure as that argument:
    an array, or nested lists, tuples and dicts of arrays.
    """

    def differentiated(x: Any, *args: Any, **options: Any) -> tuple[Any, Any]:
        tape: Tape = []
        inputs = _map_nested(lambda leaf: Traced(_as_floats(leaf), tape), x)
        result = function(inputs, *args, **options)
        value = np.asarray(untraced_value(result))
        if value.size != 1 or value.dtype.kind not in "biuf":
            raise InputError(
                "A gradient needs a function that returns one real number (a scalar), not "
                f"{value.dtype} of shape {value.shape}. Sum the result, and avoid np.asarray."
            )
        if type(result) is Traced:
            if result.tape is not tape:
                raise nested_gradient_error()
            with np.errstate(all="ignore"):
                backward(result, np.ones_like(value))
        return value.reshape(())[()], _map_nested(_accumulated_gradient, inputs)

    return differentiated


def grad(function: Callable[..., Any]) -> Callable[..., Any]:
    """Returns a function that computes the gradient of `function` for its first argument."""
    both = value_and_grad(function)
    return lambda x, *args, **options: both(x, *args, **options)[1]


def central_differences(function: Callable[[Array], Any], x: Array) -> Array:
    """Estimates the gradient as (f(x + h) − f(x − h)) / 2h, with two evaluations per entry of x."""
    x = np.array(x, float)
    gradient = np.empty_like(x)
    for i in np.ndindex(x.shape):
        centre = x[i]
        h = _RELATIVE_STEP * max(1.0, abs(float(centre)))
        x[i] = centre + h
        above = np.asarray(function(x)).item()
        x[i] = centre - h
        gradient[i] = (above - np.asarray(function(x)).item()) / (2 * h)
        x[i] = centre
    return gradient


def check_gradient(
    function: Callable[[Any], Any], x: Any, gradient: Callable[[Any], Any] | None = None
) -> float:
    """Returns the error of a gradient at x, measured against central differences.

    x is an array, or nested lists, tuples and dicts of arrays. Autodiff's gradient is checked
    unless a `gradient` function is given. The error is the largest absolute difference, divided by
    the numerical gradient's largest entry if that exceeds 1. An error below 1e-6 means that the
    gradient is right; above 1e-3, the gradient is wrong or x is at a kink.
    """
    x = _map_nested(lambda leaf: np.array(leaf, float), x)

    def numerical_gradient(leaf: Array) -> Array:
        return central_differences(
            lambda moved: function(_map_nested(lambda other: moved if other is leaf else other, x)),
            leaf,
        )

    numerical = np.concatenate(_flatten_nested(_map_nested(numerical_gradient, x)), axis=None)
    analytic = np.concatenate(_flatten_nested((gradient or grad(function))(x)), axis=None)
    return float(np.abs(analytic - numerical).max() / max(1.0, np.abs(numerical).max()))
