"""Full-matrix BFGS, which keeps descending on nonsmooth objectives where L-BFGS stalls.

Lewis and Overton, "Nonsmooth optimization via quasi-Newton methods", 2013.
"""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from fivefold.arrays import Array

ValueAndGradient: TypeAlias = Callable[[Array], tuple[float, Array]]


def _weak_wolfe_line_search(
    function: ValueAndGradient, x: Array, value: float, slope: float, direction: Array
) -> tuple[Array, float, Array] | None:
    """Finds, by bisection, a step that meets the weak Wolfe conditions, and so may cross a kink.

    Returns the step with the value and gradient at its end, or None if there is no such step.
    """
    short, long, length = 0.0, np.inf, 1.0
    for _ in range(60):
        step = length * direction
        reached, gradient = function(x + step)
        if not reached < value + 1e-4 * length * slope:
            long = length
        elif gradient @ direction < 0.9 * slope:
            short = length
        else:
            return step, reached, gradient
        length = min((short + long) / 2, 2 * length)
    return None


def bfgs_iterates(
    function: ValueAndGradient, x: Array, inverse_hessian: Array
) -> Iterator[tuple[Array, float]]:
    """Yields each BFGS iterate and its value, until the line search finds no step that descends.

    `inverse_hessian` is the initial approximation of the inverse Hessian.
    """
    value, gradient = function(x)
    while True:
        direction = -inverse_hessian @ gradient
        slope = float(gradient @ direction)
        accepted = (
            _weak_wolfe_line_search(function, x, value, slope, direction) if slope < 0 else None
        )
        if accepted is None:
            return
        step, value, next_gradient = accepted
        change = next_gradient - gradient
        curvature, predicted_step = step @ change, inverse_hessian @ change
        half = (
            np.outer(step, (1 + change @ predicted_step / curvature) * step / 2 - predicted_step)
            / curvature
        )
        x, gradient, inverse_hessian = x + step, next_gradient, inverse_hessian + half + half.T
        yield x, value
