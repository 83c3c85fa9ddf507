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
from fivefold.objective.settings import check_size
from fivefold.optimizers.progress import Progress
from fivefold.optimizers.schedules import CosineDecay, LearningRate, check_rate, schedule


def soft_threshold(weights: Array, amount: Any) -> None:
    """Moves each weight towards zero by `amount`, in place, stopping at zero."""
    weights -= np.clip(weights, -amount, amount)


@dataclass(frozen=True, eq=False)
class Point:
    """A parameter vector, with the objective's value there and the gradient of its smooth part."""

    objective: Objective
    parameters: Array
    value: float
    gradient: Array

    @classmethod
    def at(cls, objective: Objective, parameters: Array) -> "Point":
        value, gradient = objective.smooth_part(parameters)
        return cls(objective, parameters, value + objective.l1_part(parameters), gradient)

    def step(self, rate: float) -> "Point":
        """Returns the next iterate: a gradient step, then soft thresholding for the L1 penalty."""
        moved = self.parameters - rate * self.gradient
        soft_threshold(moved[: self.objective.layout.weights], rate * self.objective.l1)
        return Point.at(self.objective, moved)

    def descend(self, rate: float) -> tuple["Point", float]:
        """Returns the next iterate and its learning rate, by a backtracking line search.

        The rate is halved until a step lowers the objective enough. If no step does, this iterate
        is returned.
        """
        for _ in range(100):
            there = self.step(rate)
            moved = there.parameters - self.parameters
            if there.value <= self.value - 1e-4 * float(moved @ moved) / rate:
                return there, rate
            rate /= 2
        return self, rate

    def steepness(self) -> float:
        """Returns the largest entry, in size, of the smallest subgradient: 0 at the optimum."""
        slope, weights = self.gradient.copy(), self.parameters[: self.objective.layout.weights]
        slope[: len(weights)] += self.objective.l1 * np.sign(weights)
        soft_threshold(slope[: len(weights)], self.objective.l1 * (weights == 0))
        return float(np.abs(slope).max())

    def typical_slope(self) -> float:
        """Returns the median size of the gradient's nonzero entries.

        Unlike a norm, the median cannot be inflated by one column that is in large units.
        """
        slopes = np.abs(self.gradient[self.gradient != 0])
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
        check_rate(self.learning_rate)
        check_count("steps", self.steps, 1)
        check_size("tolerance", self.tolerance, zero=True)

    def start(self, parameters: Array, steps: int, rate: float = 0.1) -> Callable[[Array], None]:
        """Returns a function that updates `parameters` in place from a gradient, as in `Adam`."""
        rates = map(schedule(self.learning_rate or CosineDecay(rate), steps), count())

        def update(gradient: Array) -> None:
            parameters[:] -= next(rates) * gradient

        return update

    def minimize(self, objective: Objective) -> Solution:
        progress = Progress(self, objective)
        here = best = Point.at(objective, objective.start(np.random.default_rng(objective.seed)))
        progress.note(here.value)
        slope, mark, travel = here.typical_slope(), here, 0.0
        if self.learning_rate is None:
            path = _searched(here, self.steps)
        else:
            path = _scheduled(here, self.learning_rate, self.steps)
        with np.errstate(all="ignore"):  # a step that overflows is reported as divergence
            for here, rate in path:
                progress.note(here.value, rate)
                converged = here.steepness() <= self.tolerance * slope
                best = here if converged or here.value <= best.value else best
                if progress.validate(here.parameters, here.value) or converged:
                    break
                late = len(progress.history) > 0.8 * self.steps
                mark, travel = (mark, travel + rate) if late else (here, 0.0)
        if not (converged or has_curvature(objective.loss)):
            # Near a kink the gradient never shrinks, but its mean over many steps does.
            converged = np.abs(here.parameters - mark.parameters).max() < 0.005 * slope * travel
        return progress.solution(best.parameters, best.value, len(progress.history) - 1, converged)


def _scheduled(here: Point, learning_rate: Any, steps: int) -> Iterator[tuple[Point, float]]:
    for rate in map(schedule(learning_rate, steps), range(steps)):
        here = here.step(float(rate))
        yield here, rate


def _searched(here: Point, steps: int) -> Iterator[tuple[Point, float]]:
    """Yields each iterate and its learning rate, which a backtracking line search chooses.

    Each search starts from the Barzilai-Borwein rate, the inverse curvature along the last step. At
    a kink there may be no step that descends. So if the rate collapses, the remaining steps follow
    the subgradient method: they are taken at a falling rate whether they descend or not.
    """
    trial, first = 1.0, 0.0
    for step in range(steps):
        there, rate = here.descend(trial)
        first = first or rate
        if rate < 1e-5 * first and not has_curvature(here.objective.loss):
            yield from _scheduled(here, CosineDecay(first / 4), steps - step)
            return
        moved, turned = there.parameters - here.parameters, there.gradient - here.gradient
        bend = float(moved @ turned)
        trial = bend / float(turned @ turned) if bend > 0 else 2 * rate
        here = there
        yield here, rate
