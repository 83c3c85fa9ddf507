"""What each of the parts must offer, and what an optimiser gives back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np

from fivefold.arrays import Array, Matrix

# The changes of y that change a loss's best prediction in the same way: a y; a y + b; or any
# rising function of y, such as its log.
Invariance: TypeAlias = Literal["scale", "affine", "monotone"]


class Hypothesis(Protocol):
    """Scores, [rows, outputs], from X and a list of parameters. Those with one axis are biases.

    Parameters with a further leading axis are a population, and give scores for each member.
    `rng` is given in training only. Optional: `affine = True` for X W + b, with `bias`;
    `precision(X)`, the type to compute in; `patience`, for early stopping; `representation`.
    """

    def shapes(self, inputs: int, outputs: int) -> list[tuple[int, ...]]: ...

    def initialize(self, inputs: int, outputs: int, rng: np.random.Generator) -> list[Array]: ...

    def __call__(
        self, parameters: Sequence[Any], X: Matrix, rng: np.random.Generator | None = None
    ) -> Any: ...


class Loss(Protocol):
    """The loss of each row. Scores are [rows] for one output, else [rows, outputs].

    Optional: `classifies = True` (y then holds class indices), `predict(scores)`,
    `probabilities(scores)`, `check_targets(y)`, and `derivatives(scores, y)`, which gives the
    slope and the curvature, each shaped like the scores. `kinked = True` says that the loss is
    made of straight pieces, so has no curvature to use, and that its call takes `rounding`, a width
    over which to smooth the corners. `flat = True` says that it has no slope either.

    The search also reads: `invariance`, or else `rescaled(centre, scale, z)`, the loss for
    z = (y − centre) / scale; `log_link = True`, if `predict` is exp; `degree`, by default 1,
    such that scaling y and the prediction by a scales the loss by a^degree; `smoothed()`, a
    stand-in with curvature for a z-scored y; and `best_constant(y, weights)`, in closed form.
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
    history: Array  # the objective by step; with mini-batches, as that step's batch estimates it
    validation_history: Array | None = None  # the validation rows' mean loss, by epoch or step


class Optimizer(Protocol):
    """Optional: `fixed_length = True` if it runs for a set time, not until it converges."""

    def minimize(self, objective: Any) -> Solution: ...


def has_curvature(loss: Any) -> bool:
    return hasattr(loss, "derivatives") and not getattr(loss, "kinked", False)


def is_elastic(penalty: Any) -> bool:
    """Whether the penalty is l1 Σ|w| + l2 Σw², as ours are and as having none is."""
    return penalty is None or (hasattr(penalty, "l1") and hasattr(penalty, "l2"))
