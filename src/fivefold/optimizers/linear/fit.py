"""What the linear solvers give back."""

from dataclasses import dataclass

import numpy as np

from fivefold.arrays import Array
from fivefold.objective.protocols import Optimizer, Solution


@dataclass(frozen=True, eq=False)
class Fit:
    """θ, and the objective after each update that led to it."""

    theta: Array
    history: list[float]
    converged: bool = True

    def solution(self, optimizer: Optimizer, bias: bool) -> Solution:
        parameters = (self.theta if bias else self.theta[:-1]).flatten()
        history = np.array(self.history)
        steps = len(history)
        return Solution(parameters, float(history[-1]), steps, self.converged, optimizer, history)
