"""Limited-memory BFGS, a quasi-Newton method that estimates curvature from recent gradients."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from scipy import optimize

from fivefold.arrays import Array
from fivefold.errors import check_count
from fivefold.kernels.threads import serial_blas
from fivefold.objective import Objective, Solution
from fivefold.objective.protocols import is_elastic_net
from fivefold.objective.setting_checks import check_positive
from fivefold.optimizers.bfgs import bfgs_iterates
from fivefold.optimizers.descent import Iterate
from fivefold.optimizers.monitor import TrainingMonitor

_MAX_FULL_BFGS_PARAMETERS = 300  # a step costs their square, and more of them need more steps


class _ChangeOfVariables:
    """A change of variables that makes the objective easier for L-BFGS, with the same optimum.

    A linear model's variables are the weights that it would have on z-scored columns. Under an L1
    penalty, each weight is split as w = u − v with u, v ≥ 0, so that |w| becomes the smooth u + v.
    """

    def __init__(self, objective: Objective) -> None:
        self.objective, self.n_weights = objective, objective.layout.weight_count
        self.weight_scales, self.column_means = np.ones(self.n_weights), None
        if objective.affine:
            mean, variance = objective.column_mean_and_variance()
            if objective.layout.size > self.n_weights:
                self.column_means = mean
                # A constant column has no variance, so it is scaled by its value.
                variance = np.where(variance > 1e-28 * mean**2, variance, mean**2)
            else:
                variance = variance + mean**2
            spread = np.sqrt(variance + 2 * objective.l2)
            self.weight_scales = np.repeat(np.where(spread > 0, spread, 1), objective.output_count)

    def initial_variables(self, parameters: Array) -> Array:
        """Returns the variables for a hypothesis's initial parameters.

        No rescaling is needed: only linear models are rescaled, and their parameters start at 0.
        """
        if not self.objective.l1:
            return parameters.astype(float)
        weights, biases = np.split(parameters.astype(float), [self.n_weights])
        return np.concatenate([np.maximum(weights, 0), np.maximum(-weights, 0), biases])

    def bounds(self) -> Any:
        biases = np.full(self.objective.layout.size - self.n_weights, -np.inf)
        lowest = np.append(np.zeros(2 * self.n_weights), biases)
        return optimize.Bounds(lowest, np.inf) if self.objective.l1 else None

    def to_parameters(self, variables: Array) -> Array:
        weights, biases = np.split(variables, [self.n_weights])
        if self.objective.l1:
            weights, biases = weights - biases[: self.n_weights], biases[self.n_weights :]
        weights = weights / self.weight_scales
        if self.column_means is not None:
            biases = biases - self.column_means @ weights.reshape(len(self.column_means), -1)
        return np.concatenate([weights, biases])

    def value_and_gradient(self, variables: Array, objective: Objective) -> tuple[float, Array]:
        value, gradient = objective.smooth_part(self.to_parameters(variables))
        weights, biases = np.split(gradient.astype(float), [self.n_weights])
        if self.column_means is not None:
            weights -= np.outer(self.column_means, biases).ravel()
        weights /= self.weight_scales
        if not self.objective.l1:
            return value, np.concatenate([weights, biases])
        l1_strengths = np.tile(self.objective.l1 / self.weight_scales, 2)
        value += float(l1_strengths @ variables[: len(l1_strengths)])
        return value, np.concatenate([l1_strengths + np.append(weights, -weights), biases])


@dataclass(frozen=True)
class LBFGS:
    """SciPy's L-BFGS-B, which remembers `memory` gradients and takes at most `steps` steps.

    It has converged when a restart changes the objective by less than the fraction `tolerance`.
    Kinks stall L-BFGS, so a loss that can smooth its corners is smoothed, over a width that shrinks
    tenfold at each restart. For any other nonsmooth loss or penalty, a small linear problem is
    finished by full-matrix BFGS.
    """

    steps: int = 10_000
    memory: int = 30
    tolerance: float = 1e-6

    def __post_init__(self) -> None:
        check_count("steps", self.steps, 1)
        check_count("memory", self.memory, 1)
        check_positive("tolerance", self.tolerance, allow_zero=True)

    def minimize(self, objective: Objective) -> Solution:
        problem, monitor = _ChangeOfVariables(objective), TrainingMonitor(self, objective)
        start = Iterate.evaluated_at(
            objective, objective.start(np.random.default_rng(objective.seed))
        )
        monitor.record_step(start.objective_value)
        variables = problem.initial_variables(start.parameters)
        value = start.objective_value
        converged = False
        can_smooth = (
            getattr(objective.loss, "kinked", False) and objective.gradient_method == "automatic"
        )
        rounding, before = np.inf if can_smooth else 0.0, np.inf
        while not (converged or monitor.stopped_early) and self._steps_left(monitor):
            rounding = min(rounding, abs(value)) / 10
            variables = self._run_until_stalled(problem, variables, rounding, monitor)
            value = monitor.history[-1]
            negligible = self.tolerance * max(abs(value), 1e-9 * abs(start.objective_value))
            converged, before = abs(before - value) <= negligible, value
        parameters = problem.to_parameters(variables)
        small = objective.affine and len(parameters) <= _MAX_FULL_BFGS_PARAMETERS
        may_be_on_a_kink = not (can_smooth and is_elastic_net(objective.penalty))
        if small and converged and may_be_on_a_kink and not monitor.stopped_early:
            stalled = (
                Iterate.evaluated_at(objective, parameters).subgradient_norm()
                > 1e-5 * start.median_abs_gradient()
            )
            parameters = (
                self._finish_with_full_bfgs(problem, variables, monitor) if stalled else parameters
            )
        steps = len(monitor.history) - 1
        return monitor.build_solution(parameters, objective.value(parameters), steps, converged)

    def _steps_left(self, monitor: TrainingMonitor) -> int:
        return self.steps + 1 - len(monitor.history)

    def _run_until_stalled(
        self,
        problem: _ChangeOfVariables,
        variables: Array,
        rounding: float,
        monitor: TrainingMonitor,
    ) -> Array:
        """Runs L-BFGS-B until it stalls, with the loss's corners smoothed over `rounding`."""
        objective = smoothed = problem.objective
        if rounding:
            loss: Any = objective.loss
            smoothed = replace(objective, loss=partial(loss, rounding=rounding))
        # SciPy's tolerances suit an objective near 1.
        unit = max(abs(monitor.history[-1]), 1e-9 * abs(monitor.history[0])) or 1.0
        overflow_value = problem.value_and_gradient(variables, smoothed)[0] + 1e3 * unit

        def scaled(variables: Array) -> tuple[float, Array]:
            value, gradient = problem.value_and_gradient(variables, smoothed)
            if not np.isfinite(value):  # the line search can only backtrack from a finite value
                return overflow_value / unit, np.zeros_like(gradient)
            return value / unit, gradient / unit

        def on_step(intermediate_result: Any) -> None:
            parameters = problem.to_parameters(intermediate_result.x)
            value = objective.value(parameters) if rounding else intermediate_result.fun * unit
            monitor.record_step(value)
            if monitor.check_early_stopping(parameters, value):
                raise StopIteration

        left = self._steps_left(monitor)
        options = {"maxcor": self.memory, "maxiter": left, "maxfun": 50 * left, "maxls": 50}
        with serial_blas:  # NumPy's and SciPy's BLAS alternate here, and their threads would clash
            return optimize.minimize(
                scaled,
                variables,
                jac=True,
                method="L-BFGS-B",
                bounds=problem.bounds(),
                callback=on_step,
                options=options | {"ftol": 1e-15, "gtol": 0},
            ).x

    def _finish_with_full_bfgs(
        self, problem: _ChangeOfVariables, variables: Array, monitor: TrainingMonitor
    ) -> Array:
        """Continues with full-matrix BFGS from where L-BFGS stalled; returns the better result.

        The start is perturbed slightly, because exactly on a kink no direction may seem to descend.
        """
        objective, stalled = problem.objective, problem.to_parameters(variables)
        basis = np.array([problem.to_parameters(axis) for axis in np.eye(len(variables))])
        nudge = np.random.default_rng(0).normal(0, 1e-7 * np.abs(variables).max(), len(variables))
        parameters = problem.to_parameters(variables + nudge)
        path = bfgs_iterates(objective.value_and_gradient, parameters, basis.T @ basis)
        for parameters, value in islice(path, self._steps_left(monitor)):
            monitor.record_step(min(value, monitor.history[-1]))
            if monitor.check_early_stopping(parameters, value):
                break
        if objective.l1:  # BFGS approaches the zeros that L1 gives, but never reaches them
            sizes = np.abs(parameters[: problem.n_weights] * problem.weight_scales)
            parameters[: problem.n_weights][sizes < 1e-8 * sizes.max()] = 0
        return min(parameters, stalled, key=objective.value)
