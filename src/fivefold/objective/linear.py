"""The objective of a linear model, as plain arrays for the specialised linear solvers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fivefold.arrays import Array, Matrix


@dataclass(frozen=True, eq=False)
class LinearProblem:
    """The problem of minimising Σᵢ weightsᵢ loss(xᵢ W + b, yᵢ) + l1 Σ|W| + l2 ΣW².

    The flat parameter vector holds W, [columns, outputs] in row-major order, then b if there is a
    bias.
    """

    X: Matrix  # dense or CSR; float32 or float64
    y: Array
    row_weights: Array  # row weights, which sum to 1
    loss: Any  # a loss that has a `derivatives` method
    output_count: int
    has_bias: bool
    l1: float
    l2: float
    # Returns the mean and covariance of X, when several problems with the same X share them.
    get_shared_moments: Callable[[], Any] | None = None

    @property
    def is_least_squares(self) -> bool:
        """Whether the loss is the squared error (y − s)², whose minimum has a closed form."""
        return bool(vars(type(self.loss)).get("quadratic"))  # a subclass may change the formula
