"""Full-batch gradient descent, with a proximal step so that an L1 penalty gives exact zeros."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import check_count
from fivefold.objective import Objective, Solution
from fivefold.objective.protocols import has_curvature
from fivefold.objective.setting_checks import check_positive
from fivefold.optimizers.monitor import TrainingMonitor
from fivefold.optimizers.schedules import (
    CosineDecay,
    LearningRate,
    as_schedule,
    check_learning_rate,
)


def soft_threshold(weights: Array, amount: Any) -> None:
    """Moves each weight towards zero by `amount`, in place, stopping at zero."""
    weights -= np.clip(weights, -amount, amount)


@dataclass(frozen=True, eq=False)
class Iterate:
    """A parameter vector, with the objective's value there and the gradient of its smooth part."""

    objective: Objective
    parameters: Array
    objective_value: float
    smooth_gradient: Array

    @classmethod
    def evaluated_at(cls, objective: Objective, parameters: Array) -> "Iterate":
        value, gradient = objective.smooth_part(parameters)
        return cls(objective, parameters, value + objective.l1_penalty(parameters), gradient)

    def proximal_gradient_step(self, rate: float) -> "Iterate":
        """Returns the next iterate: a gradient step, then soft thresholding for the L1 penalty."""
        moved = self.parameters - rate * self.smooth_gradient
        soft_threshold(moved[: self.objective.layout.weight_count], rate * self.objective.l1)
        return Iterate.evaluated_at(self.objective, moved)

    def backtracking_step(self, rate: float) -> tuple["Iterate", float]:
        """Returns the next iterate and its learning rate, by a backtracking line search.

        The rate is halved until a step lowers the objective enough. If no step does, this iterate
        is returned.
        """
        for _ in range(100):
            candidate = self.proximal_gradient_step(rate)
            moved = candidate.parameters - self.parameters
            if (
                candidate.objective_value
                <= self.objective_value - 1e-4 * float(moved @ moved) / rate
            ):
                return candidate, rate
            rate /= 2
        return self, rate

    def subgradient_norm(self) -> float:
        """Returns the largest entry, in size, of the smallest subgradient: 0 at the optimum."""
        slope = self.smooth_gradient.copy()
        weights = self.parameters[: self.objective.layout.weight_count]
        slope[: len(weights)] += self.objective.l1 * np.sign(weights)
        soft_threshold(slope[: len(weights)], self.objective.l1 * (weights == 0))
        return float(np.abs(slope).max())

    def median_abs_gradient(self) -> float:
        """Returns the median size of the gradient's nonzero entries.

        Unlike a norm, the median cannot be inflated by one column that is in large units.
        """
        slopes = np.abs(self.smooth_gradient[self.smooth_gradient != 0])
        return float(np.median(slopes)) if len(slopes) else 0.0


@dataclass(frozen=True)
class GradientDescent:
    """Full-batch gradient descent: w ← w − rate · gradient, for at most `steps` steps.

    If `learning_rate` is None, a line search chooses the rate of each step. The descent has
    converged when the gradient has shrunk by the factor `tolerance`.
    """

    learning_rate: LearningRate | None = None
    steps: int = 5000
    tolerance: float = 1e-6

    def __post_init__(self) -> None:
        check_learning_rate(self.learning_rate)
        check_count("steps", self.steps, 1)
        check_positive("tolerance", self.tolerance, allow_zero=True)

    def start(self, parameters: Array, steps: int, rate: float = 0.1) -> Callable[[Array], None]:
        """Returns a function that updates `parameters` in place from a gradient, as in `Adam`."""
        rates = map(as_schedule(self.learning_rate or CosineDecay(rate), steps), count())

        def update(gradient: Array) -> None:
            parameters[:] -= next(rates) * gradient

        return update

    def minimize(self, objective: Objective) -> Solution:
        monitor = TrainingMonitor(self, objective)
        current = best = Iterate.evaluated_at(
            objective, objective.start(np.random.default_rng(objective.seed))
        )
        monitor.record_step(current.objective_value)
        slope, tail_start, tail_rate_sum = current.median_abs_gradient(), current, 0.0
        if self.learning_rate is None:
            path = _iterates_by_line_search(current, self.steps)
        else:
            path = _iterates_by_schedule(current, self.learning_rate, self.steps)
        with np.errstate(all="ignore"):  # a step that overflows is reported as divergence
            for current, rate in path:
                monitor.record_step(current.objective_value, rate)
                converged = current.subgradient_norm() <= self.tolerance * slope
                best = (
                    current
                    if converged or current.objective_value <= best.objective_value
                    else best
                )
                if (
                    monitor.check_early_stopping(current.parameters, current.objective_value)
                    or converged
                ):
                    break
                late = len(monitor.history) > 0.8 * self.steps
                tail_start, tail_rate_sum = (
                    (tail_start, tail_rate_sum + rate) if late else (current, 0.0)
                )
        if not (converged or has_curvature(objective.loss)):
            # Near a kink the gradient never shrinks, but its mean over many steps does.
            converged = (
                np.abs(current.parameters - tail_start.parameters).max()
                < 0.005 * slope * tail_rate_sum
            )
        return monitor.build_solution(
            best.parameters, best.objective_value, len(monitor.history) - 1, converged
        )


def _iterates_by_schedule(
    current: Iterate, learning_rate: Any, steps: int
) -> Iterator[tuple[Iterate, float]]:
    for rate in map(as_schedule(learning_rate, steps), range(steps)):
        current = current.proximal_gradient_step(float(rate))
        yield current, rate


def _iterates_by_line_search(current: Iterate, steps: int) -> Iterator[tuple[Iterate, float]]:
    """Yields each iterate and its learning rate, which a backtracking line search chooses.

    Each search starts from the Barzilai-Borwein rate, the inverse curvature along the last step. At
    a kink there may be no step that descends. So if the rate collapses, the remaining steps follow
    the subgradient method: they are taken at a falling rate whether they descend or not.
    """
    trial_rate, first_rate = 1.0, 0.0
    for step in range(steps):
        candidate, rate = current.backtracking_step(trial_rate)
        first_rate = first_rate or rate
        if rate < 1e-5 * first_rate and not has_curvature(current.objective.loss):
            yield from _iterates_by_schedule(current, CosineDecay(first_rate / 4), steps - step)
            return
        moved = candidate.parameters - current.parameters
        gradient_change = candidate.smooth_gradient - current.smooth_gradient
        curvature = float(moved @ gradient_change)
        trial_rate = (
            curvature / float(gradient_change @ gradient_change) if curvature > 0 else 2 * rate
        )
        current = candidate
        yield current, rate
