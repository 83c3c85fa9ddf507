"""The interfaces of a hypothesis, loss, penalty and optimiser, and an optimiser's result."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np

from fivefold.arrays import Array, Matrix

# The transformations of y under which a loss's best prediction is transformed in the same way:
# a y ("scale"); a y + b ("affine"); or any increasing function, such as the log ("monotone").
Invariance: TypeAlias = Literal["scale", "affine", "monotone"]


class Hypothesis(Protocol):
    """A model's functional form: it maps X and a list of parameter arrays to scores.

    Scores are [rows, outputs]. One-dimensional parameter arrays are biases. Parameters with an
    extra leading axis are a population of models, and give scores for each member. `rng` is passed
    only during training.

    A hypothesis may also define `affine = True` and `bias`, if it computes X W + b; `precision(X)`,
    the dtype to compute in; `patience`, for early stopping; and `representation`.
    """

    def shapes(self, inputs: int, outputs: int) -> list[tuple[int, ...]]: ...

    def initialize(self, inputs: int, outputs: int, rng: np.random.Generator) -> list[Array]: ...

    def __call__(
        self, parameters: Sequence[Any], X: Matrix, rng: np.random.Generator | None = None
    ) -> Any: ...


class Loss(Protocol):
    """A function that returns each row's loss. Scores are [rows], or [rows, outputs] for several.

    A loss may also define:

    - `classifies = True`, if y holds class indices.
    - `predict(scores)`, `probabilities(scores)` and `check_targets(y)`.
    - `derivatives(scores, y)`, which returns the slope and the curvature (the first and second
      derivatives), each shaped like the scores.
    - `kinked = True`, if the loss is piecewise linear and so has no useful curvature. Its call must
      then accept `rounding`, the width over which to smooth the corners.
    - `flat = True`, if the loss is piecewise constant and so has no useful slope either.

    The model search also reads these, if they are defined:

    - `invariance`; or else `rescaled(centre, scale, z)`, the loss for z = (y − centre) / scale.
    - `log_link = True`, if `predict` is exp.
    - `degree`, by default 1: scaling y and the prediction by a scales the loss by a^degree.
    - `smoothed()`, a surrogate loss that has curvature, for a z-scored y.
    - `best_constant(y, weights)`, the best constant prediction in closed form.
    """

    def __call__(self, scores: Array, y: Array) -> Array: ...


class Penalty(Protocol):
    """An elastic-net penalty, l1 Σ|w| + l2 Σw², on the weights. Biases are never penalised."""

    @property
    def l1(self) -> float: ...

    @property
    def l2(self) -> float: ...

    def __call__(self, weights: Array) -> Array: ...


@dataclass(frozen=True, eq=False)
class Solution:
    """The result of a minimisation: the parameters found, and how the optimiser got there."""

    parameters: Array  # one flat vector
    objective: float
    steps: int  # the number of parameter updates
    converged: bool
    optimizer: "Optimizer"
    history: Array  # the objective at each step; with mini-batches, estimated on that step's batch
    validation_history: Array | None = None  # the validation rows' mean loss, by epoch or step


class Optimizer(Protocol):
    """An algorithm that minimises an objective.

    An optimiser that runs a set number of steps, rather than until convergence, may declare
    `fixed_length = True`.
    """

    def minimize(self, objective: Any) -> Solution: ...


def has_curvature(loss: Any) -> bool:
    return hasattr(loss, "derivatives") and not getattr(loss, "kinked", False)


def is_elastic_net(penalty: Any) -> bool:
    """Whether the penalty has the form l1 Σ|w| + l2 Σw². None and all built-in penalties do."""
    return penalty is None or (hasattr(penalty, "l1") and hasattr(penalty, "l2"))
