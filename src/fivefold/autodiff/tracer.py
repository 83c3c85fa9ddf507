"""The autodiff tape: operations on traced arrays are recorded, then differentiated in reverse.

Each operation records its result, its arguments and its pullback. A pullback (vector-Jacobian
product) turns the gradient with respect to the result, called the upstream gradient, into the
gradients with respect to the arguments. Operations are recorded in topological order, so the
backward pass is one loop. Each traced array carries its tape, so there is no global state and
threads do not interfere.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import wraps
from typing import Any, NoReturn, TypeAlias

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import InputError

Pullback: TypeAlias = Callable[[Any], Any]
Tape: TypeAlias = list[tuple["Traced", Sequence[Any], Pullback]]

# Maps each supported NumPy function to its differentiable version, which takes traced arrays.
NUMPY_RULES: dict[Any, Callable[..., Any]] = {}


def unsupported_error(name: str) -> InputError:
    return InputError(
        f"Cannot differentiate {name}. Write it with other NumPy functions, "
        "or give its derivative with autodiff.primitive."
    )


def _raise_conversion_error(*_: Any) -> NoReturn:
    raise InputError(
        "Cannot differentiate through np.asarray, np.array, float() or the math module: they drop "
        "the gradient. Use NumPy's functions on the array as it is, and np.stack to join numbers."
    )


class _ConversionPlaceholder:
    """The placeholder that `np.asarray` makes of a traced array. Arithmetic on it is an error."""

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _raise_conversion_error
    __truediv__ = __rtruediv__ = __pow__ = __rpow__ = __neg__ = __abs__ = _raise_conversion_error
    __lt__ = __le__ = __gt__ = __ge__ = __float__ = __bool__ = _raise_conversion_error


def _as_method(function: Any) -> Callable[..., Any]:
    return lambda self, *args, **options: function(self, *args, **options)


def _as_operator(ufunc: Any) -> Callable[..., Any]:
    return lambda self, other: NUMPY_RULES[ufunc](self, other)


def _operator_and_reflection(ufunc: Any) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _as_operator(ufunc), lambda self, other: NUMPY_RULES[ufunc](other, self)


class Traced:
    """An array whose operations are recorded on a tape, so that they can be differentiated.

    `gradient_buffer` is optional preallocated memory that the array's gradient may be written to.
    """

    __slots__ = ("gradient", "gradient_buffer", "tape", "value")

    def __init__(self, value: Any, tape: Tape, buffer: Array | None = None) -> None:
        self.value, self.tape, self.gradient_buffer = value, tape, buffer
        self.gradient: Any = None

    def take_gradient_buffer(self) -> Array:
        """Returns memory for one term of the gradient: the buffer once, and then new arrays."""
        buffer, self.gradient_buffer = self.gradient_buffer, None
        return np.empty_like(self.value) if buffer is None else buffer

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **options: Any) -> Any:
        if method != "__call__":
            raise unsupported_error(f"np.{ufunc.__name__}.{method}")
        if options:
            raise unsupported_error(f"np.{ufunc.__name__} in place or with {', '.join(options)}=")
        if ufunc not in NUMPY_RULES:
            raise unsupported_error(ufunc.__name__)
        return NUMPY_RULES[ufunc](*args)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function not in NUMPY_RULES:
            raise unsupported_error(f"{function.__module__}.{function.__name__}")
        return NUMPY_RULES[function](*args, **options)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        # SciPy defers `sparse @ traced` to `__rmatmul__` only if this returns a 0-d object array.
        return np.array(_ConversionPlaceholder()) if dtype is None else _raise_conversion_error()

    def __getitem__(self, index: Any) -> Any:
        return NUMPY_RULES["index"](self, index)

    def __setitem__(self, index: Any, value: Any) -> NoReturn:
        raise unsupported_error("assignment into an array (np.where does the same)")

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"A traced array has no attribute {name!r}")
        raise unsupported_error(f"the array method {name}")

    def __len__(self) -> int:
        return len(self.value)

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __bool__(self) -> bool:
        return bool(self.value)

    def __repr__(self) -> str:
        return f"Traced({self.value!r})"

    def reshape(self, *shape: Any) -> Any:
        return NUMPY_RULES[np.reshape](self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: Any) -> Any:
        return NUMPY_RULES[np.transpose](self, axes[0] if len(axes) == 1 else axes or None)

    shape = property(lambda self: self.value.shape)
    ndim = property(lambda self: self.value.ndim)
    size = property(lambda self: self.value.size)
    dtype = property(lambda self: self.value.dtype)
    T = property(transpose)

    __add__, __radd__ = _operator_and_reflection(np.add)
    __sub__, __rsub__ = _operator_and_reflection(np.subtract)
    __mul__, __rmul__ = _operator_and_reflection(np.multiply)
    __truediv__, __rtruediv__ = _operator_and_reflection(np.divide)
    __floordiv__, __rfloordiv__ = _operator_and_reflection(np.floor_divide)
    __mod__, __rmod__ = _operator_and_reflection(np.remainder)
    __pow__, __rpow__ = _operator_and_reflection(np.power)
    __matmul__, __rmatmul__ = _operator_and_reflection(np.matmul)
    __lt__, __gt__ = _operator_and_reflection(np.less)
    __le__, __ge__ = _operator_and_reflection(np.less_equal)
    __eq__, __ne__ = _as_operator(np.equal), _as_operator(np.not_equal)
    __neg__, __pos__, __abs__ = map(_as_method, (np.negative, np.positive, np.absolute))
    __float__ = __int__ = _raise_conversion_error

    sum, mean, prod, var, std = map(_as_method, (np.sum, np.mean, np.prod, np.var, np.std))
    max, min, argmax, argmin = map(_as_method, (np.max, np.min, np.argmax, np.argmin))
    dot, clip, cumsum, trace = map(_as_method, (np.dot, np.clip, np.cumsum, np.trace))
    ravel, flatten, squeeze, swapaxes = map(
        _as_method, (np.ravel, np.ravel, np.squeeze, np.swapaxes)
    )
    copy, astype, take, repeat = map(_as_method, (np.copy, np.astype, np.take, np.repeat))


def untraced_value(x: Any) -> Any:
    return x.value if type(x) is Traced else x


def record_operation(value: Any, args: Sequence[Any], pullback: Pullback) -> Any:
    """Records an operation on its arguments' tape, and returns `value` as a traced array.

    If no argument is traced, `value` is returned as it is.
    """
    tape = None
    for arg in args:
        if type(arg) is Traced:
            if tape is not None and arg.tape is not tape:
                raise nested_gradient_error()
            tape = arg.tape
    if tape is None:
        return value
    result = Traced(value, tape)
    tape.append((result, args, pullback))
    return result


def nested_gradient_error() -> InputError:
    return InputError(
        "Cannot take a gradient inside another: autodiff gives first derivatives only."
    )


def primitive(function: Callable[..., tuple[Any, Pullback]]) -> Callable[..., Any]:
    """Turns a function that returns `(value, pullback)` into one differentiable operation.

    The function receives plain arrays. `pullback(upstream)` returns the gradient with respect to
    the first argument, or a tuple of gradients for the leading arguments. It must not modify
    `upstream`.
    """

    @wraps(function)
    def step(*args: Any, **options: Any) -> Any:
        value, pullback = function(*map(untraced_value, args), **options)
        if type(value) is Traced:
            raise InputError(f"Pass traced arrays to {function.__name__} as positional arguments.")
        return record_operation(
            np.float64(value) if type(value) is float else value, args, pullback
        )

    return step


def _unbroadcast(gradient: Array, shape: tuple[int, ...]) -> Array:
    """Sums a gradient over the axes that broadcasting added or stretched, to give it `shape`."""
    extra = gradient.ndim - len(shape)
    if extra < 0 or any(
        n not in (1, m) for n, m in zip(shape, gradient.shape[extra:], strict=True)
    ):
        raise InputError(f"A pullback gave shape {gradient.shape} for an argument of {shape}.")
    stretched = (extra + axis for axis, length in enumerate(shape) if length == 1)
    return gradient.sum(axis=(*range(extra), *stretched)).reshape(shape)


def backward(result: Traced, upstream: Any) -> None:
    """Runs the backward pass, which sets each input's `gradient` to that of Σ upstream · result.

    The pass empties the tape. Branches that were not taken may hold NaN, so call this function with
    NumPy's warnings silenced.
    """
    result.gradient, tape = upstream, result.tape
    while tape:
        node, args, pullback = tape.pop()
        if node.gradient is None:
            continue
        terms = pullback(node.gradient)
        if type(terms) is not tuple:
            terms = (terms,)
        for position, arg in enumerate(args):
            if type(arg) is not Traced:
                continue
            term = terms[position] if position < len(terms) else None
            if term is None:
                raise unsupported_error(f"argument {position + 1} of {pullback.__qualname__}")
            if term.shape != arg.value.shape:
                term = _unbroadcast(term, arg.value.shape)
            arg.gradient = term if arg.gradient is None else arg.gradient + term
