"""Symbolic differentiation of a loss: the loss is run on symbols, and SymPy differentiates it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import InputError, import_optional
from fivefold.objective.setting_checks import function_or_class_name

_MAX_OUTPUTS = 12  # each class and output has a formula, whose length grows with the outputs


def _sympy_equivalent(name: str) -> Callable[..., Any] | None:
    """Returns SymPy's version of a NumPy function, or None if Python's operators suffice."""
    sympy = import_optional("sympy", "symbolic")
    same = ["exp", "log", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh"]
    return {
        **{function: getattr(sympy, function) for function in same},
        "absolute": sympy.Abs,
        "maximum": sympy.Max,
        "minimum": sympy.Min,
        "less": sympy.Lt,
        "less_equal": sympy.Le,
        "greater": sympy.Gt,
        "greater_equal": sympy.Ge,
        "log1p": lambda x: sympy.log(1 + x),
        "expm1": lambda x: sympy.exp(x) - 1,
        "logaddexp": lambda a, b: sympy.log(sympy.exp(a) + sympy.exp(b)),
        "clip": lambda x, low, high: sympy.Piecewise((low, x < low), (high, x > high), (x, True)),
        "where": lambda chosen, a, b: sympy.Piecewise((a, chosen), (b, True)),
    }.get(name)


class _SymbolicArray(np.ndarray):
    """An array of SymPy expressions that NumPy's functions accept."""

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **options: Any) -> Any:
        function = _sympy_equivalent(ufunc.__name__)
        if function is not None:
            ufunc = np.frompyfunc(function, ufunc.nin, 1)
        result = getattr(ufunc, method)(*map(np.asarray, args), **options)
        return np.asarray(result).view(_SymbolicArray)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function is np.where:
            where: Any = np.frompyfunc(_sympy_equivalent("where"), 3, 1)  # type: ignore[arg-type]
            return where(*map(np.asarray, args)).view(_SymbolicArray)
        return super().__array_function__(function, types, args, options)


class SymbolicSlope:
    """The derivative of a loss with respect to the scores, from formulas that SymPy derives.

    A classification loss has a separate formula for each true class.
    """

    def __init__(self, loss: Any, outputs: int) -> None:
        if outputs > _MAX_OUTPUTS:
            raise InputError(
                f'gradient="symbolic" would need very long formulas for {outputs} outputs. '
                'Use gradient="automatic".'
            )
        self.loss, self.output_count = loss, outputs
        self.classifies = getattr(loss, "classifies", False)
        cases = range(max(2, outputs)) if self.classifies else [None]
        self.slope_functions = [self._derive_slope_function(case) for case in cases]

    def _derive_slope_function(self, true_class: int | None) -> Callable[..., list[Any]]:
        sympy = import_optional("sympy", "symbolic")
        scores, targets = (sympy.symbols(f"{x}:{self.output_count}", real=True) for x in "sy")
        shape = (1, self.output_count) if self.output_count > 1 else (1,)
        s, y = (np.reshape(x, shape).view(_SymbolicArray) for x in (scores, targets))
        try:
            losses = self.loss(s, y if true_class is None else np.array([true_class]))
            slopes = [sympy.diff(sum(np.asarray(losses).flat), score) for score in scores]
            return sympy.lambdify(scores if self.classifies else scores + targets, slopes, "numpy")
        except (TypeError, ValueError, AttributeError, NotImplementedError) as error:
            raise InputError(
                f'gradient="symbolic" cannot turn the loss '
                f"{function_or_class_name(self.loss)} into a formula "
                f'({str(error).strip().splitlines()[0]}). Use gradient="automatic".'
            ) from error

    def __call__(self, scores: Array, y: Array) -> Array:
        scores = scores.reshape(len(y), -1)
        given = scores if self.classifies else np.column_stack([scores, y])
        slope = np.empty_like(scores)
        for case, formula in enumerate(self.slope_functions):
            rows = y == case if self.classifies else slice(None)
            for output, column in enumerate(formula(*given[rows].T)):
                slope[rows, output] = column
        return slope
