"""The fast optimisers for linear models whose loss provides its second derivative."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from fivefold.errors import InputError, check_count, check_share
from fivefold.objective.linear import LinearProblem
from fivefold.objective.objective import Objective
from fivefold.objective.protocols import Solution
from fivefold.optimizers.linear.least_squares import ridge_path
from fivefold.optimizers.linear.normal_equations import max_condition_for_coefficients
from fivefold.optimizers.linear.proximal_newton import newton_path


def _require_linear_problem(optimizer: str, objective: Objective) -> LinearProblem:
    if objective.linear_problem is None:
        other = "Genetic" if getattr(objective.loss, "flat", False) else "Adam"
        raise InputError(
            f"{optimizer} needs a Linear hypothesis, a loss with curvature and an L1, L2 or "
            f"ElasticNet penalty, not {objective.hypothesis!r} with {objective.loss!r} and penalty "
            f"{objective.penalty!r}. Use optimizer={other}()."
        )
    return objective.linear_problem


@dataclass(frozen=True)
class Analytic:
    """Least squares and ridge regression in closed form: W = (XᵀX / n + l2)⁻¹ Xᵀy / n.

    Where that formula would be inaccurate, a QR factorisation with iterative refinement is used
    instead. If the columns are linearly dependent, the result is the minimum-norm solution.
    """

    def minimize(self, objective: Objective) -> Solution:
        problem = _require_linear_problem("Analytic", objective)
        if not problem.is_least_squares or problem.l1 > 0:
            part = objective.penalty if problem.is_least_squares else objective.loss
            raise InputError(f"Analytic has no closed form for {part!r}. Use optimizer=Newton().")
        if sparse.issparse(problem.X):
            raise InputError("Analytic would make a sparse X dense. Use optimizer=Newton().")
        [fit] = ridge_path(
            problem, np.array([problem.l2], float), max_condition_for_coefficients(problem.l2)
        )
        return fit.to_solution(self, problem.has_bias)


@dataclass(frozen=True)
class Newton:
    """Proximal Newton: each step minimises a quadratic model of the loss, plus the penalty.

    The step is found by conjugate gradients or, with an L1 penalty, by coordinate descent on a
    working set of columns. The method stops after a step whose predicted decrease is less than
    `tolerance` times the objective. For float32 data, the tolerance is at least 1e-6.
    """

    tolerance: float = 1e-10
    steps: int = 200

    def __post_init__(self) -> None:
        check_share("tolerance", self.tolerance)
        check_count("steps", self.steps, 1)

    def minimize(self, objective: Objective) -> Solution:
        problem = _require_linear_problem("Newton", objective)
        l1, l2 = np.array([[problem.l1], [problem.l2]], float)
        [fit] = newton_path(problem, l1, l2, self.tolerance, self.steps)
        return fit.to_solution(self, problem.has_bias)
