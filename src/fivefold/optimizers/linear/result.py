"""The result type of the linear solvers, and the estimate that they use to test convergence."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.objective.protocols import Optimizer, Solution


def estimate_remaining_decrease(decrement: Any, previous: Any) -> Any:
    """Estimates how much the objective can still decrease after a step with this `decrement`.

    The estimate assumes that the decrement shrinks again by the same ratio as it did from
    `previous`, but at most a hundredfold.
    """
    return decrement * np.minimum(np.maximum(decrement / np.maximum(previous, 1e-300), 0.01), 1)


@dataclass(frozen=True, eq=False)
class LinearFit:
    """A linear model's fitted parameters θ, and the objective after each of the solver's steps."""

    theta: Array
    objective_history: list[float]
    converged: bool = True

    def to_solution(self, optimizer: Optimizer, bias: bool) -> Solution:
        parameters = (self.theta if bias else self.theta[:-1]).flatten()
        history = np.array(self.objective_history)
        steps = len(history)
        return Solution(parameters, float(history[-1]), steps, self.converged, optimizer, history)
