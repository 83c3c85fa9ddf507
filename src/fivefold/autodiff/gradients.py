"""Gradients of whole functions, and central differences to check them by."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.autodiff.tracer import Tape, Traced, backward, nested_gradients, value_of
from fivefold.errors import InputError


def _map(function: Callable[[Any], Any], nest: Any) -> Any:
    """Apply `function` to each array in a nest of lists, tuples and dicts."""
    if isinstance(nest, dict):
        return {key: _map(function, item) for key, item in nest.items()}
    if isinstance(nest, list | tuple):
        items = [_map(function, item) for item in nest]
        return getattr(nest, "_make", type(nest))(items)
    return function(nest)


def _leaves(nest: Any) -> list[Any]:
    found: list[Any] = []
    _map(found.append, nest)
    return found


def _as_floats(x: Any) -> Array:
    if type(x) is Traced:
        raise nested_gradients()
    array = np.asarray(x)
    if array.dtype.kind not in "biuf":
        raise InputError(f"A gradient is taken with respect to real numbers, not {array.dtype}.")
    return array if array.dtype.kind == "f" else array.astype(float)


def _gradient_of(leaf: Traced) -> Any:
    gradient = np.zeros_like(leaf.value) if leaf.gradient is None else leaf.gradient
    return np.array(gradient, leaf.value.dtype)[()]


def value_and_grad(function: Callable[..., Any]) -> Callable[..., tuple[Any, Any]]:
    """A function that gives `function`'s value, one number, and its gradient.

    The gradient is with respect to the first argument, which is an array or a nest of lists,
    tuples and dicts of arrays, and has the same form.
    """

    def differentiated(x: Any, *args: Any, **options: Any) -> tuple[Any, Any]:
        tape: Tape = []
        inputs = _map(lambda leaf: Traced(_as_floats(leaf), tape), x)
        result = function(inputs, *args, **options)
        value = np.asarray(value_of(result))
        if value.size != 1 or value.dtype.kind not in "biuf":
            raise InputError(
                "A gradient needs a function that returns one real number (a scalar), not "
                f"{value.dtype} of shape {value.shape}. Sum the result, and avoid np.asarray."
            )
        if type(result) is Traced:
            if result.tape is not tape:
                raise nested_gradients()
            with np.errstate(all="ignore"):
                backward(result, np.ones_like(value))
        return value.reshape(())[()], _map(_gradient_of, inputs)

    return differentiated


def grad(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that gives the gradient of `function` with respect to its first argument."""
    both = value_and_grad(function)
    return lambda x, *args, **options: both(x, *args, **options)[1]


def central_differences(function: Callable[[Array], Any], x: Array, step: float = 6e-6) -> Array:
    """(f(x + h) − f(x − h)) / 2h along each entry of x: two evaluations for each.

    The default step, the cube root of float64's precision, balances rounding against curvature.
    """
    x = np.array(x, float)
    gradient = np.empty_like(x)
    for i in np.ndindex(x.shape):
        centre = x[i]
        h = step * max(1.0, abs(float(centre)))
        x[i] = centre + h
        above = np.asarray(function(x)).item()
        x[i] = centre - h
        gradient[i] = (above - np.asarray(function(x)).item()) / (2 * h)
        x[i] = centre
    return gradient


def check_gradient(
    function: Callable[[Any], Any], x: Any, gradient: Callable[[Any], Any] | None = None
) -> float:
    """How far a gradient is from central differences at x, an array or a nest of them.

    The gradient is autodiff's unless one is given. The answer is the largest difference, over the
    largest entry if that exceeds 1. Below 1e-6 is right, and above 1e-3 is wrong or at a kink.
    """
    x = _map(lambda leaf: np.array(leaf, float), x)

    def along(leaf: Array) -> Array:
        return central_differences(
            lambda moved: function(_map(lambda other: moved if other is leaf else other, x)), leaf
        )

    measured = np.concatenate(_leaves(_map(along, x)), axis=None)
    claimed = np.concatenate(_leaves((gradient or grad(function))(x)), axis=None)
    return float(np.abs(claimed - measured).max() / max(1.0, np.abs(measured).max()))
