"""Differentiation rules for NumPy's products, reductions, indexing, reshaping and joining."""

from collections.abc import Callable
from inspect import signature
from typing import Any

import numpy as np
from scipy import sparse

from fivefold.arrays import Array
from fivefold.autodiff.elementwise import chain_rule
from fivefold.autodiff.tracer import (
    NUMPY_RULES,
    Pullback,
    Traced,
    primitive,
    record_operation,
    unsupported_error,
    untraced_value,
)


def _registers_rule_for(*functions: Any) -> Callable[[Any], Any]:
    """Returns a decorator that registers a differentiation rule for the given NumPy functions.

    Passing an option that the rule does not have raises an error that names the option.
    """

    def register(rule: Any) -> Any:
        known = signature(rule).parameters

        def checked(*args: Any, **options: Any) -> Any:
            for option in options:
                if option not in known:
                    raise unsupported_error(f"np.{functions[0].__name__} with {option}=")
            return rule(*args, **options)

        NUMPY_RULES.update(dict.fromkeys(functions, checked))
        return rule

    return register


@_registers_rule_for(np.matmul)
def _matmul(left: Any, right: Any) -> Any:
    a, b = (x if sparse.issparse(x) else np.asarray(untraced_value(x)) for x in (left, right))

    def gradient_a(upstream: Array) -> Array:
        if b.ndim == 1:
            return chain_rule(upstream[..., None], b)
        if b.ndim == 2:
            return upstream @ b.T
        return (upstream[..., None, :] if a.ndim == 1 else upstream) @ b.mT

    def gradient_b(upstream: Array) -> Array:
        if a.ndim == 1:
            return chain_rule(upstream, a) if b.ndim == 1 else a[:, None] * upstream[..., None, :]
        if a.ndim == 2:
            return a.T @ upstream
        return (a.mT @ upstream[..., None])[..., 0] if b.ndim == 1 else a.mT @ upstream

    def pullback(upstream: Array) -> tuple[Any, Any]:
        return (
            gradient_a(upstream) if type(left) is Traced else None,
            gradient_b(upstream) if type(right) is Traced else None,
        )

    return record_operation(a @ b, (left, right), pullback)


@_registers_rule_for(np.dot)
def _dot(a: Any, b: Any) -> Any:
    if np.ndim(b) > 2:
        raise unsupported_error("np.dot of stacks of matrices (the @ operator can)")
    return a * b if 0 in (np.ndim(a), np.ndim(b)) else _matmul(a, b)


@_registers_rule_for(np.outer)
def _outer(a: Any, b: Any) -> Any:
    return np.ravel(a)[:, None] * np.ravel(b)


def _broadcast_reduced(reduced: Any, x: Array, axis: Any, keepdims: bool) -> Array:
    """Broadcasts the result of a reduction back to the shape of its input x."""
    kept = reduced if keepdims or axis is None else np.expand_dims(reduced, axis)
    return np.full(x.shape, kept)


@_registers_rule_for(np.sum)
@primitive
def _sum(x: Array, axis: Any = None, *, keepdims: bool = False) -> tuple[Array, Pullback]:
    return x.sum(axis, keepdims=keepdims), lambda upstream: _broadcast_reduced(
        upstream, x, axis, keepdims
    )


@_registers_rule_for(np.mean)
def _mean(x: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    total = _sum(x, axis, keepdims=keepdims)
    return total / (x.size // total.size)


@_registers_rule_for(np.average)
def _average(x: Any, axis: Any = None, weights: Any = None) -> Any:
    if weights is None:
        return _mean(x, axis)
    if np.shape(weights) != np.shape(x):
        return np.moveaxis(x, axis, -1) @ weights / np.sum(weights)
    return np.sum(x * weights, axis) / np.sum(weights, axis)


@_registers_rule_for(np.var)
def _var(x: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    total = _sum(np.square(x - _mean(x, axis, keepdims=True)), axis, keepdims=keepdims)
    return total / (x.size // total.size - ddof)


@_registers_rule_for(np.std)
def _std(x: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    return np.sqrt(_var(x, axis, ddof=ddof, keepdims=keepdims))


@_registers_rule_for(np.prod)
@primitive
def _prod(x: Array, axis: Any = None, *, keepdims: bool = False) -> tuple[Array, Pullback]:
    def pullback(upstream: Array) -> Array:
        zero = x == 0
        factors = np.where(zero, 1, x)
        others = factors.prod(axis, keepdims=True) / factors
        no_other_zero = zero.sum(axis, keepdims=True) == zero
        return _broadcast_reduced(upstream, x, axis, keepdims) * others * no_other_zero

    return x.prod(axis, keepdims=keepdims), pullback


@_registers_rule_for(np.max, np.amax)
@primitive
def _max(x: Array, axis: Any = None, *, keepdims: bool = False) -> tuple[Array, Pullback]:
    top = x.max(axis, keepdims=keepdims)

    def pullback(upstream: Array) -> Array:
        tied = (x == _broadcast_reduced(top, x, axis, keepdims)).astype(x.dtype)
        return chain_rule(
            _broadcast_reduced(upstream, x, axis, keepdims), tied / tied.sum(axis, keepdims=True)
        )

    return top, pullback


@_registers_rule_for(np.min, np.amin)
def _min(x: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return -_max(-x, axis, keepdims=keepdims)


@_registers_rule_for(np.linalg.norm)
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    if ord in (None, "fro"):
        return np.sqrt(_sum(np.square(x), axis, keepdims=keepdims))
    if (x.ndim if axis is None else np.size(axis)) > 1 or ord <= 0:
        raise unsupported_error(f"np.linalg.norm with ord={ord!r} here")
    if ord == np.inf:
        return _max(abs(x), axis, keepdims=keepdims)
    return _sum(abs(x) ** ord, axis, keepdims=keepdims) ** (1 / ord)


@_registers_rule_for(np.cumsum)
@primitive
def _cumsum(x: Array, axis: int | None = None) -> tuple[Array, Pullback]:
    def pullback(upstream: Array) -> Array:
        return np.flip(np.flip(upstream, axis).cumsum(axis), axis).reshape(x.shape)

    return x.cumsum(axis), pullback


@_registers_rule_for(np.diff)
def _diff(x: Any, n: int = 1, axis: int = -1) -> Any:
    x = np.moveaxis(x, axis, 0)
    for _ in range(n):
        x = x[1:] - x[:-1]
    return np.moveaxis(x, 0, axis)


@_registers_rule_for(np.trace)
def _trace(x: Any) -> Any:
    return _sum(np.diagonal(x), -1)


@_registers_rule_for(np.where)
def _where(condition: Any, a: Any, b: Any) -> Any:
    chosen = untraced_value(condition)
    return record_operation(
        np.where(chosen, untraced_value(a), untraced_value(b)),
        (a, b),
        lambda upstream: (np.where(chosen, upstream, 0), np.where(chosen, 0, upstream)),
    )


@_registers_rule_for(np.clip)
def _clip(x: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    for bound, limit in (
        (a_min, np.maximum),
        (min, np.maximum),
        (a_max, np.minimum),
        (max, np.minimum),
    ):
        x = x if bound is None else limit(x, bound)
    return x


@_registers_rule_for(np.reshape)
@primitive
def _reshape(x: Array, shape: Any) -> tuple[Array, Pullback]:
    return x.reshape(shape), lambda upstream: upstream.reshape(x.shape)


@_registers_rule_for(np.astype)
@primitive
def _astype(x: Array, dtype: Any) -> tuple[Array, Pullback]:
    if np.dtype(dtype).kind != "f":
        raise unsupported_error(f"astype({np.dtype(dtype)})")
    return x.astype(dtype), lambda upstream: upstream.astype(x.dtype)


def _rearranging_rule(function: Any) -> Callable[..., Any]:
    """Returns the rule for a function that only moves, repeats or drops an array's entries.

    Applying the same function to the entries' positions shows where each output entry came from.
    """

    def rearrange(x: Array, *args: Any, **options: Any) -> tuple[Array, Pullback]:
        def pullback(upstream: Array) -> Array:
            # Positions count from 1, because np.diag and np.triu pad their results with 0.
            sources = function(np.arange(1, x.size + 1).reshape(x.shape), *args, **options)
            totals = np.bincount(np.ravel(sources), np.ravel(upstream), x.size + 1)
            return totals[1:].astype(x.dtype, copy=False).reshape(x.shape)

        return function(x, *args, **options), pullback

    return primitive(rearrange)


_REARRANGING_FUNCTION_NAMES = """transpose swapaxes moveaxis ravel squeeze expand_dims broadcast_to
atleast_1d atleast_2d copy flip roll tile repeat take take_along_axis diag diagonal triu tril"""
NUMPY_RULES.update(
    {
        getattr(np, name): _rearranging_rule(getattr(np, name))
        for name in _REARRANGING_FUNCTION_NAMES.split()
    }
)
NUMPY_RULES["index"] = _rearranging_rule(lambda x, index: x[index])


@_registers_rule_for(np.sort)
def _sort(x: Any, axis: int | None = -1) -> Any:
    return np.take_along_axis(x, np.argsort(x, axis), axis)


@_registers_rule_for(np.concatenate)
def _concatenate(arrays: Any, axis: int | None = 0) -> Any:
    if axis is None:
        return _concatenate([np.ravel(x) for x in arrays])
    values = [np.asarray(untraced_value(x)) for x in arrays]
    ends = np.cumsum([x.shape[axis] for x in values[:-1]], dtype=int)
    return record_operation(
        np.concatenate(values, axis),
        tuple(arrays),
        lambda upstream: tuple(np.split(upstream, ends, axis)),
    )


@_registers_rule_for(np.stack)
def _stack(arrays: Any, axis: int = 0) -> Any:
    return _concatenate([np.expand_dims(x, axis) for x in arrays], axis)


@_registers_rule_for(np.vstack)
def _vstack(arrays: Any) -> Any:
    return _concatenate([np.atleast_2d(x) for x in arrays])


@_registers_rule_for(np.hstack)
def _hstack(arrays: Any) -> Any:
    return _concatenate([np.atleast_1d(x) for x in arrays], int(np.ndim(arrays[0]) > 1))


@_registers_rule_for(np.column_stack)
def _column_stack(arrays: Any) -> Any:
    return _concatenate([np.reshape(x, (len(x), -1)) for x in arrays], 1)
