"""Monitoring of an iterative optimiser: loss history, divergence checks and early stopping."""

import math

import numpy as np

from fivefold.arrays import Array
from fivefold.budget import check_deadline
from fivefold.errors import InputError
from fivefold.objective import Objective, Optimizer, Solution


class TrainingMonitor:
    """Records an optimiser's steps, detects divergence, and builds the final `Solution`.

    If there are validation rows, the solution holds the parameters with the lowest validation loss.
    """

    def __init__(self, optimizer: Optimizer, objective: Objective) -> None:
        self.optimizer, self.objective = optimizer, objective
        self.history: list[float] = []
        self.validation_history: list[float] = []
        self.stopped_early = False
        self._best_on_validation: tuple[Array, float] | None = None
        self._divergence_threshold = math.inf

    def record_step(self, value: float, rate: float | None = None) -> None:
        """Records a step's objective and, given its learning `rate`, checks for divergence."""
        check_deadline()
        if not self.history:
            self._check_initial_objective(value)
            # A batch with large targets can have a far larger loss than the first, yet not diverge.
            self._divergence_threshold = 1e8 * (
                1 + abs(value) + float(np.abs(self.objective.y).max()) ** 2
            )
        if rate is not None and not abs(value) < self._divergence_threshold:
            raise self.divergence_error(rate)
        self.history.append(value)

    @staticmethod
    def _check_initial_objective(value: float) -> None:
        if not math.isfinite(value):
            raise InputError(
                f"The objective is {value} before the first step. The loss must be finite for "
                "scores near zero; if it is, scale X and y down."
            )

    def divergence_error(self, rate: float) -> InputError:
        return InputError(
            f"{type(self.optimizer).__name__} diverged at step {len(self.history)} with learning "
            f"rate {rate:g}. Lower learning_rate, or scale the columns with Standardize()."
        )

    def check_early_stopping(self, parameters: Array, value: float) -> bool:
        """Records the validation loss, if any, and returns whether patience has run out."""
        if self.objective.validation is None:
            return False
        losses = self.validation_history
        losses.append(self.objective.validation.value(parameters))
        checks_since_best = len(losses) - 1 - losses.index(min(losses))
        if checks_since_best == 0:
            self._best_on_validation = parameters.copy(), value
        self.stopped_early = checks_since_best == getattr(
            self.objective.hypothesis, "patience", None
        )
        return self.stopped_early

    def build_solution(
        self, parameters: Array, value: float, steps: int, converged: bool
    ) -> Solution:
        parameters, value = self._best_on_validation or (parameters, value)
        return Solution(
            parameters.astype(self.objective.dtype),
            float(value),
            steps,
            bool(converged or self.stopped_early),
            self.optimizer,
            np.array(self.history),
            np.array(self.validation_history) if self._best_on_validation else None,
        )
