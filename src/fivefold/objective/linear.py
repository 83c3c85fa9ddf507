"""The objective of a linear hypothesis, as plain arrays for the fast solvers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fivefold.arrays import Array, Matrix


@dataclass(frozen=True, eq=False)
class LinearProblem:
    """Minimise Σᵢ weightsᵢ loss(xᵢ W + b, yᵢ) + l1 Σ|W| + l2 ΣW².

    The flat parameters are W, [columns, outputs] in row order, then b if there is a bias.
    """

    X: Matrix  # dense or CSR; float32 or float64
    y: Array
    weights: Array  # they sum to 1
    loss: Any  # has `derivatives`
    outputs: int
    bias: bool
    l1: float
    l2: float
    known_moments: Callable[[], Any] | None = None  # of X alone, where other problems share them

    @property
    def least_squares(self) -> bool:
        """Whether the loss is (y − s)², whose minimum has a closed form."""
        return bool(vars(type(self.loss)).get("quadratic"))  # a subclass may change the formula
