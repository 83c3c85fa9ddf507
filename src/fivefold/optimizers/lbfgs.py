"""Limited-memory BFGS: curvature learned from the last few gradients."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize

from fivefold.arrays import Array
from fivefold.errors import check_count
from fivefold.kernels.threads import serial_blas
from fivefold.objective import Objective, Solution
from fivefold.objective.settings import check_size
from fivefold.optimizers.progress import Progress


class _Variables:
    """The problem in variables that suit L-BFGS, with the same optimum.

    A linear hypothesis's weights are those it would have on z-scored columns. With L1, each
    weight is the difference of two variables that stop at zero, whose sum is then |w|.
    """

    def __init__(self, objective: Objective) -> None:
        self.objective, self.weights = objective, objective.layout.weights
        self.scale, self.centre = np.ones(self.weights), None
        if objective.affine:
            mean, variance = objective.moments()
            if objective.layout.size > self.weights:
                self.centre = mean
                variance = np.where(variance > 1e-28 * mean**2, variance, mean**2)  # constants
            else:
                variance = variance + mean**2
            spread = np.sqrt(variance + 2 * objective.l2)
            self.scale = np.repeat(np.where(spread > 0, spread, 1), objective.outputs)

    def start(self, parameters: Array) -> Array:
        """For a hypothesis's first parameters, which are zero wherever they are rescaled."""
        if not self.objective.l1:
            return parameters.astype(float)
        weights, biases = np.split(parameters.astype(float), [self.weights])
        return np.concatenate([np.maximum(weights, 0), np.maximum(-weights, 0), biases])

    def bounds(self) -> Any:
        biases = np.full(self.objective.layout.size - self.weights, -np.inf)
        lowest = np.append(np.zeros(2 * self.weights), biases)
        return optimize.Bounds(lowest, np.inf) if self.objective.l1 else None

    def parameters(self, variables: Array) -> Array:
        weights, biases = np.split(variables, [self.weights])
        if self.objective.l1:
            weights, biases = weights - biases[: self.weights], biases[self.weights :]
        weights = weights / self.scale
        if self.centre is not None:
            biases = biases - self.centre @ weights.reshape(len(self.centre), -1)
        return np.concatenate([weights, biases])

    def value_and_gradient(self, variables: Array) -> tuple[float, Array]:
        value, gradient = self.objective.smooth_part(self.parameters(variables))
        weights, biases = np.split(gradient.astype(float), [self.weights])
        if self.centre is not None:
            weights -= np.outer(self.centre, biases).ravel()
        weights /= self.scale
        if not self.objective.l1:
            return value, np.concatenate([weights, biases])
        prices = np.tile(self.objective.l1 / self.scale, 2)
        value += float(prices @ variables[: len(prices)])
        return value, np.concatenate([prices + np.append(weights, -weights), biases])


@dataclass(frozen=True)
class LBFGS:
    """SciPy's L-BFGS-B, which remembers `memory` gradients, for at most `steps`.

    It has converged when a fresh start lowers the objective by less than the share `tolerance`.
    """

    steps: int = 5000
    memory: int = 30
    tolerance: float = 1e-10

    def __post_init__(self) -> None:
        check_count("steps", self.steps, 1)
        check_count("memory", self.memory, 1)
        check_size("tolerance", self.tolerance, zero=True)

    def minimize(self, objective: Objective) -> Solution:
        problem, progress = _Variables(objective), Progress(self, objective)
        variables = problem.start(objective.start(np.random.default_rng(objective.seed)))
        value = problem.value_and_gradient(variables)[0]
        progress.note(value)
        converged = False
        while not (converged or progress.stopped_early or len(progress.history) > self.steps):
            before = value
            variables = self._run(problem, variables, progress)
            value = progress.history[-1]
            converged = before - value <= self.tolerance * abs(value)
        parameters = problem.parameters(variables)
        return progress.solution(parameters, value, len(progress.history) - 1, converged)

    def _run(self, problem: _Variables, variables: Array, progress: Progress) -> Array:
        """Go on until the steps stall."""
        unit = abs(progress.history[0]) or 1.0  # SciPy's tolerances suit an objective near 1

        def scaled(variables: Array) -> tuple[float, Array]:
            value, gradient = problem.value_and_gradient(variables)
            if not np.isfinite(value):  # a wall that the line search can back away from
                return progress.history[-1] / unit + 1, np.zeros_like(gradient)
            return value / unit, gradient / unit

        def note(intermediate_result: Any) -> None:
            value = intermediate_result.fun * unit
            progress.note(value)
            if progress.validate(problem.parameters(intermediate_result.x), value):
                raise StopIteration

        left = self.steps + 1 - len(progress.history)
        options = {"maxcor": self.memory, "maxiter": left, "maxfun": 50 * left, "maxls": 50}
        with serial_blas:  # NumPy's and SciPy's BLAS take turns here, and their threads would clash
            return optimize.minimize(
                scaled,
                variables,
                jac=True,
                method="L-BFGS-B",
                bounds=problem.bounds(),
                callback=note,
                options=options | {"ftol": 1e-15, "gtol": 0},
            ).x
