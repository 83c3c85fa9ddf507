"""What each of the parts must offer, and what an optimiser gives back."""

from dataclasses import dataclass
from typing import Any, Protocol

from fivefold.arrays import Array


class Loss(Protocol):
    """The loss of each row. Scores are [rows] for one output, else [rows, outputs].

    Optional: `classifies = True` (y then holds class indices), `predict(scores)`,
    `probabilities(scores)`, and `derivatives(scores, y)`, which gives the slope and the
    curvature, each shaped like the scores.
    """

    def __call__(self, scores: Array, y: Array) -> Array: ...


class Penalty(Protocol):
    """l1 Σ|w| + l2 Σw², over the weights and never the biases."""

    @property
    def l1(self) -> float: ...

    @property
    def l2(self) -> float: ...

    def __call__(self, weights: Array) -> Array: ...


@dataclass(frozen=True, eq=False)
class Solution:
    """How a minimisation ended."""

    parameters: Array  # one flat vector
    objective: float
    steps: int  # a count of updates
    converged: bool
    optimizer: "Optimizer"
    history: Array  # the objective by step


class Optimizer(Protocol):
    def minimize(self, objective: Any) -> Solution: ...
