"""The penalised empirical risk: the weighted mean loss over the rows, plus the penalty."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from fivefold.arrays import Array, Matrix
from fivefold.errors import InputError
from fivefold.kernels.threads import block_slices
from fivefold.objective.linear import LinearProblem
from fivefold.objective.protocols import Hypothesis, Loss, has_curvature, is_elastic_net
from fivefold.objective.setting_checks import function_or_class_name
from fivefold.objective.symbolic import SymbolicSlope
from fivefold.runtime.parameter_layout import ParameterLayout

_MAX_VALUES_PER_BLOCK = 2**21


def training_dtype(hypothesis: Any, X: Matrix) -> Any:
    """Returns the dtype that the hypothesis is trained in: float64 unless it chooses another."""
    return hypothesis.precision(X) if hasattr(hypothesis, "precision") else np.dtype(float)


@dataclass(frozen=True, eq=False)
class PenalisedRisk:
    """Σᵢ weightsᵢ loss(hypothesis(xᵢ), yᵢ) + penalty, as a function of a flat parameter vector."""

    hypothesis: Hypothesis
    loss: Loss
    penalty: Any  # a `Penalty`, any function of the weights, or None
    X: Matrix  # dense or CSR; float32 or float64
    y: Array  # class indices or numbers, [rows]; or [rows, outputs]
    weights: Array  # row weights, which sum to 1
    output_count: int
    gradient_method: str = "automatic"  # the method of differentiation: one of GRADIENT_METHODS
    seed: int | None = None

    @cached_property
    def layout(self) -> ParameterLayout:
        return ParameterLayout(self.hypothesis.shapes(self.X.shape[1], self.output_count))

    @cached_property
    def dtype(self) -> Any:
        return training_dtype(self.hypothesis, self.X)

    @cached_property
    def l1(self) -> float:
        return float(getattr(self.penalty, "l1", 0)) if is_elastic_net(self.penalty) else 0.0

    @cached_property
    def l2(self) -> float:
        return float(getattr(self.penalty, "l2", 0)) if is_elastic_net(self.penalty) else 0.0

    @property
    def affine(self) -> bool:
        return getattr(self.hypothesis, "affine", False)

    @cached_property
    def linear_problem(self) -> LinearProblem | None:
        """The same problem in the form that the linear solvers take, or None if they cannot."""
        if not (self.affine and has_curvature(self.loss) and is_elastic_net(self.penalty)):
            return None
        bias = self.layout.size > self.layout.weight_count
        return LinearProblem(
            self.X, self.y, self.weights, self.loss, self.output_count, bias, self.l1, self.l2
        )

    @cached_property
    def training_arrays(self) -> tuple[Matrix, Array, Array]:
        """X, y and the row weights, converted to the dtype that the hypothesis is trained in."""
        X = self.X.astype(self.dtype, copy=False)
        y = self.y.astype(self.dtype, copy=False) if self.y.dtype.kind == "f" else self.y
        return X, y, self.weights.astype(self.dtype, copy=False)

    @cached_property
    def symbolic_slope(self) -> SymbolicSlope:
        return SymbolicSlope(self.loss, self.output_count)

    def column_mean_and_variance(self) -> tuple[Array, Array]:
        """Returns the weighted mean and variance of each column of X."""
        X = self.training_arrays[0]
        mean = X.T @ self.weights
        if sparse.issparse(X):
            return mean, np.maximum(X.power(2).T @ self.weights - mean**2, 0)
        return mean, self.weights @ np.square(X - mean)

    def start(self, rng: np.random.Generator) -> Array:
        """Returns the initial parameters, as a flat vector."""
        arrays = self.hypothesis.initialize(self.X.shape[1], self.output_count, rng)
        return self.layout.join(arrays).astype(self.dtype, copy=False)

    def value(self, parameters: Array) -> float:
        return float(self.value_per_member(parameters[None])[0])

    def value_per_member(self, population: Array) -> Array:
        """Returns the objective for each parameter vector in `population`, [members, size].

        The rows of X are processed in blocks, to bound memory.
        """
        X, y, weights = self.training_arrays
        population = population.astype(self.dtype, copy=False)
        widest = max(shape[-1] for shape in self.layout.shapes)
        totals = np.zeros(len(population))
        for rows in block_slices(
            len(y), max(1, _MAX_VALUES_PER_BLOCK // (widest * len(population)))
        ):
            scores = self.hypothesis(self.layout.split(population), X[rows])
            losses = self.row_losses(
                scores.reshape(-1, self.output_count), np.concatenate([y[rows]] * len(population))
            )
            totals += losses.reshape(len(population), -1) @ weights[rows]
        if self.penalty is not None:
            totals += [self.penalty(member[: self.layout.weight_count]) for member in population]
        return totals

    def row_losses(self, scores: Any, y: Array) -> Any:
        """Returns each row's loss. `scores` is [rows, outputs], and may be a traced array."""
        losses = self.loss(scores.reshape(len(y)) if self.output_count == 1 else scores, y)
        shape = getattr(losses, "shape", ())
        if shape == (len(y),):
            return losses
        if shape == scores.shape:
            return np.sum(losses, axis=1)
        raise InputError(
            f"The loss {function_or_class_name(self.loss)} must give one number for each row, "
            f"shape ({len(y)},), but gave shape {shape}. Leave the mean over rows to the learner."
        )

    def l1_penalty(self, parameters: Array) -> float:
        return self.l1 and self.l1 * float(np.abs(parameters[: self.layout.weight_count]).sum())
