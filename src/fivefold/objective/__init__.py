"""The training objective: the weighted mean of the loss over the rows, plus the penalty."""

from fivefold.objective.linear import LinearProblem
from fivefold.objective.objective import Objective
from fivefold.objective.protocols import Hypothesis, Loss, Optimizer, Penalty, Solution
from fivefold.runtime.parameter_layout import ParameterLayout

__all__ = [
    "Hypothesis",
    "LinearProblem",
    "Loss",
    "Objective",
    "Optimizer",
    "ParameterLayout",
    "Penalty",
    "Solution",
]
