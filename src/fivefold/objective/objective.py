"""The objective that every optimiser minimises."""

from dataclasses import dataclass

import numpy as np

from fivefold.arrays import Array
from fivefold.objective.gradients import GradientEvaluator
from fivefold.objective.risk import PenalisedRisk


@dataclass(frozen=True, eq=False)
class Objective(PenalisedRisk):
    """The penalised risk, with its gradient and optional validation rows for early stopping."""

    validation: "Objective | None" = None  # the loss on held-out rows

    def smooth_part(self, parameters: Array) -> tuple[float, Array]:
        """Returns the value and gradient without the L1 term, which optimisers handle apart."""
        differentiator = GradientEvaluator(self, parameters.astype(self.dtype, copy=False))
        with np.errstate(all="ignore"):
            return differentiator(*self.training_arrays), differentiator.gradient

    def value_and_gradient(self, parameters: Array) -> tuple[float, Array]:
        """Returns the whole objective and a subgradient, taking the slope of |w| at 0 as 0."""
        value, gradient = self.smooth_part(parameters)
        gradient[: self.layout.weight_count] += self.l1 * np.sign(
            parameters[: self.layout.weight_count]
        )
        return value + self.l1_penalty(parameters), gradient
