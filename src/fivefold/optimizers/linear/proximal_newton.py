"""Proximal Newton: each step minimises a quadratic model of the loss, plus the penalty."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from fivefold.arrays import Array
from fivefold.budget import check_deadline
from fivefold.objective.linear import LinearProblem
from fivefold.optimizers.linear.design_matrix import DesignMatrix, LazilyCentredDesignMatrix
from fivefold.optimizers.linear.newton_steps import (
    MAX_GRAM_COLUMNS,
    Hessian,
    conjugate_gradient_step,
    coordinate_descent_step,
    fista_step,
)
from fivefold.optimizers.linear.result import LinearFit

_FLOAT32_TOLERANCE = 1e-6
_MIN_WORKING_SET_GROWTH = 100  # a working set can take in at least this many new columns


def attainable_tolerance(tolerance: float, X: Array) -> float:
    """Returns the tolerance, raised for float32 data to the finest that their precision allows."""
    return max(tolerance, _FLOAT32_TOLERANCE) if X.dtype == np.float32 else tolerance


def _scores_shaped_for_loss(problem: LinearProblem, scores: Array) -> Array:
    """Returns the scores in the shape that the loss expects: [rows] for a single output."""
    return scores[:, 0] if problem.output_count == 1 and problem.y.ndim == 1 else scores


def _objective_value(problem: LinearProblem, theta: Array, scores: Array) -> float:
    with np.errstate(over="ignore", invalid="ignore"):  # a step that overflows will be shortened
        loss = problem.row_weights @ problem.loss(
            _scores_shaped_for_loss(problem, scores), problem.y
        )
    W = theta[:-1]
    return float(loss + problem.l1 * np.abs(W).sum() + problem.l2 * np.vdot(W, W))


def _loss_derivatives(problem: LinearProblem, scores: Array) -> tuple[Array, Array]:
    """Returns the slope and the curvature of each row's loss, both [rows, outputs]."""
    given = _scores_shaped_for_loss(problem, scores)
    slope, curvature = problem.loss.derivatives(given, problem.y)
    curvature = np.broadcast_to(curvature, given.shape).reshape(scores.shape)
    return slope.reshape(scores.shape), np.maximum(curvature, 0)


def _strengths_excluding_bias(strength: float, theta: Array) -> Array:
    """Returns the penalty strength for each row of θ, which is 0 for the row of biases."""
    return np.append(np.full(len(theta) - 1, strength), 0)[:, None]


def _gradient_and_hessian(
    problem: LinearProblem, Z: DesignMatrix, theta: Array, scores: Array, damping: float
) -> tuple[Array, Hessian]:
    """Returns the gradient and the Hessian of the objective without its L1 term."""
    weights, ridge = problem.row_weights[:, None], _strengths_excluding_bias(2 * problem.l2, theta)
    slope, curvature = _loss_derivatives(problem, scores)
    gradient = Z.transposed_times(weights * slope) + ridge * theta
    if problem.output_count > 1 and hasattr(problem.loss, "probabilities"):
        p = problem.loss.probabilities(scores)
        return gradient, Hessian(Z, weights * p, np.sqrt(weights) * p, ridge)
    if not curvature.all():
        # Where the loss is linear (Huber's tails), the model would have no minimum. Such rows get
        # the curvature slope² / loss, with which a Newton step on one row about reaches its target.
        loss = np.abs(problem.loss(_scores_shaped_for_loss(problem, scores), problem.y))[:, None]
        surrogate = np.divide(slope**2, loss, out=np.zeros_like(slope), where=loss > 0)
        curvature = np.where(curvature > 0, curvature, damping * surrogate)
    return gradient, Hessian(Z, weights * curvature, None, ridge)


@dataclass(frozen=True, eq=False)
class _NewtonSolver:
    """The proximal Newton solver for one penalty. Its θ are for the centred columns of Z."""

    problem: LinearProblem
    Z: DesignMatrix
    tolerance: float
    min_objective_scale: float  # tolerances are relative to the objective, or to this if larger

    def solve(self, theta: Array, steps: int) -> tuple[LinearFit, Array]:
        """Takes at most `steps` Newton steps from θ, and returns the fit and its scores."""
        problem, Z, l1 = self.problem, self.Z, _strengths_excluding_bias(self.problem.l1, theta)
        scores, damping, history = Z.times(theta), 1.0, []
        value = _objective_value(problem, theta, scores)
        matrix = np.empty(0)
        built_for = np.empty(0)
        for _ in range(steps):
            check_deadline()
            gradient, hessian = _gradient_and_hessian(problem, Z, theta, scores, damping)
            size = max(abs(value), self.min_objective_scale)
            min_decrease = self.tolerance * size
            if problem.l1 == 0:
                step = conjugate_gradient_step(
                    hessian, gradient, size, problem.is_least_squares * min_decrease
                )
            elif problem.output_count > 1 or len(theta) > MAX_GRAM_COLUMNS:
                step = fista_step(hessian, gradient, theta, l1)
            else:
                # The squared loss has constant curvature, so its matrix is built only once.
                if not np.array_equal(hessian.curvature, built_for):
                    matrix, built_for = hessian.dense_matrix(), hessian.curvature
                step = coordinate_descent_step(matrix, gradient, theta, l1, min_decrease)
            added_penalty = np.sum(l1 * (np.abs(theta + step) - np.abs(theta)))
            decrement = -float(np.vdot(gradient, step) + added_penalty)
            change = Z.times(step)
            length, value = self._backtrack(theta, scores, step, change, value, decrement)
            if length:
                theta, scores = theta + length * step, scores + length * change
            history.append(value)
            unbounded = hasattr(problem.loss, "probabilities") and not (problem.l1 or problem.l2)
            if unbounded and value < self.min_objective_scale:
                return LinearFit(theta, history, converged=True), scores  # separable classes
            if decrement <= min_decrease or length == 0:
                return LinearFit(theta, history, bool(decrement <= 100 * min_decrease)), scores
            damping = max(damping / 4, 1e-8) if length == 1 else min(damping * 4, 1)
        return LinearFit(theta, history, converged=False), scores

    def _backtrack(
        self,
        theta: Array,
        scores: Array,
        step: Array,
        change: Array,
        value: float,
        decrement: float,
    ) -> tuple[float, float]:
        """Returns the first step length of 1, ½, ¼, ... that meets the Armijo condition, or 0.

        The objective at that step length is returned too.
        """
        rounding = 1e-15 * max(abs(value), self.min_objective_scale)
        for length in 0.5 ** np.arange(60):
            new = _objective_value(self.problem, theta + length * step, scores + length * change)
            if new <= value - 0.1 * length * decrement + rounding:
                return length, new
        return 0.0, value

    def column_gradient_sizes(self, scores: Array) -> Array:
        """Returns the size of the loss's gradient for each column, the largest over the outputs.

        A column's weights stay at zero while that size is below l1.
        """
        slope, _ = _loss_derivatives(self.problem, scores)
        gradient = self.Z.transposed_times(self.problem.row_weights[:, None] * slope)
        return np.abs(gradient[:-1]).max(axis=1)

    def solve_by_working_sets(
        self, theta: Array, gradient_sizes: Array, steps: int
    ) -> tuple[LinearFit, Array]:
        """Solves on working sets of columns, until no column outside the set would become nonzero.

        A working set holds the columns with nonzero weights and those with the largest gradients.
        Returns the fit and its `column_gradient_sizes`.
        """
        history: list[float] = []
        for _ in range(steps):
            used = theta[:-1].any(axis=1)
            set_size = min(
                used.sum() + max(_MIN_WORKING_SET_GROWTH, used.sum() // 2), len(gradient_sizes)
            )
            chosen = np.sort(
                np.argpartition(np.where(used, -np.inf, -gradient_sizes), set_size - 1)[:set_size]
            )
            part, at = replace(self, Z=self.Z.select_columns(chosen)), np.append(chosen, -1)
            fit, scores = part.solve(theta[at], steps)
            theta, gradient_sizes = np.zeros_like(theta), self.column_gradient_sizes(scores)
            theta[at], history = fit.theta, history + fit.objective_history
            excess = np.delete(gradient_sizes, chosen).max(initial=0) / self.problem.l1 - 1
            if excess <= 100 * self.tolerance or not fit.converged:
                return LinearFit(theta, history, fit.converged), gradient_sizes
        return LinearFit(theta, history, converged=False), gradient_sizes


def newton_path(
    problem: LinearProblem,
    l1: Array,
    l2: Array,
    tolerance: float,
    steps: int,
    starts: list[Array] | None = None,
) -> list[LinearFit]:
    """Returns a fit for each pair of L1 and L2 strengths.

    Each fit starts from its entry in `starts`, or else from the fit with the next stronger penalty.
    """
    theta, fits, gradient_sizes = np.zeros((problem.X.shape[1] + 1, problem.output_count)), {}, None
    by_sets = (l1 > 0) & (len(theta) > 2 * _MIN_WORKING_SET_GROWTH)
    # With L1 and one output, a step needs the whole Hessian, which is far faster from sparse rows.
    by_matrix = l1.all() and problem.output_count == 1 and not sparse.issparse(problem.X)
    compact = (
        DesignMatrix.try_sparse(problem) if by_matrix and len(theta) <= MAX_GRAM_COLUMNS else None
    )
    Z = compact or (LazilyCentredDesignMatrix if by_sets.all() else DesignMatrix).from_problem(
        problem
    )
    at_zero = _objective_value(problem, theta, np.zeros((len(problem.y), problem.output_count)))
    floor, tolerance = 1e-6 * abs(at_zero) or 1.0, attainable_tolerance(tolerance, problem.X)
    for i in np.lexsort((-l2, -l1)):
        solver = _NewtonSolver(replace(problem, l1=l1[i], l2=l2[i]), Z, tolerance, floor)
        theta = theta if starts is None else Z.to_centred_theta(starts[i])
        if by_sets[i]:
            gradient_sizes = (
                solver.column_gradient_sizes(Z.times(theta))
                if gradient_sizes is None
                else gradient_sizes
            )
            fit, gradient_sizes = solver.solve_by_working_sets(theta, gradient_sizes, steps)
        else:
            fit, _ = solver.solve(theta, steps)
        theta, fits[i] = fit.theta, replace(fit, theta=Z.to_uncentred_theta(fit.theta))
    return [fits[i] for i in range(len(l1))]
