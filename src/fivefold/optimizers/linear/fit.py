"""What the linear solvers give back."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.objective.protocols import Optimizer, Solution


def left_after(promise: Any, previous: Any) -> Any:
    """What a step will leave to gain, if it shrinks that as the last did: at most a hundredfold."""
    return promise * np.minimum(np.maximum(promise / np.maximum(previous, 1e-300), 0.01), 1)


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
