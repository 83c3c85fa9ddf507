"""The L2 regularisation path of a smooth loss, by warm starts from the strongest penalty down.

The loss does not depend on the strength, so three things carry over from one strength to the next:
the gradient at the last minimum, a Hessian, and the L-BFGS pairs that correct that Hessian. The
Hessian is rebuilt only when the extra steps have cost as much as rebuilding would. Parameters here
are one flat vector, ordered by output.
"""

import numpy as np
from scipy.linalg import lapack

from fivefold.arrays import Array
from fivefold.budget import check_deadline
from fivefold.objective.linear import LinearProblem
from fivefold.optimizers.linear.design_matrix import DesignMatrix
from fivefold.optimizers.linear.loss_derivatives import (
    LossAtScores,
    evaluate_loss,
    hessian_at,
    hessian_cost_in_passes,
    regularised_cholesky,
)
from fivefold.optimizers.linear.newton_steps import MAX_GRAM_COLUMNS
from fivefold.optimizers.linear.result import LinearFit, estimate_remaining_decrease

_MAX_LBFGS_PAIRS = 12
_MAX_STEPS_PER_STRENGTH = 100
_MAX_SOFTMAX_PARAMETERS = 500  # a softmax's Hessian couples every pair of classes, so is large


def can_fit_l2_path(problem: LinearProblem) -> bool:
    """Whether `fit_l2_path` suits the problem, which needs a Hessian small enough to store.

    The caller must check that a classification loss is the cross-entropy.
    """
    rows, columns = problem.X.shape
    few = (
        problem.output_count == 1 or problem.output_count * (columns + 1) <= _MAX_SOFTMAX_PARAMETERS
    )
    return few and problem.y.ndim == 1 and columns <= min(rows, MAX_GRAM_COLUMNS)


class _PathSolver:
    """The solver's state along the L2 path: θ, its gradient, a Hessian and the L-BFGS pairs."""

    def __init__(self, problem: LinearProblem, Z: DesignMatrix) -> None:
        self.problem, self.Z = problem, Z
        self.hessian_cost_in_passes = min(
            hessian_cost_in_passes(Z, problem.output_count), _MAX_STEPS_PER_STRENGTH / 4
        )
        self.rounding_error = 1e-6 if Z.X.dtype == np.float32 else 1e-13
        self.penalty_mask = np.tile(np.append(np.ones(Z.X.shape[1]), 0), problem.output_count)
        self.theta = np.zeros(len(self.penalty_mask))
        self.current_loss = evaluate_loss(problem, np.zeros((problem.output_count, len(problem.y))))
        self.loss_gradient = self._loss_gradient(self.current_loss)
        self.min_objective_scale = 1e-6 * abs(self.current_loss.mean_loss)
        self._rebuild_hessian()

    def _unflatten(self, flat: Array) -> Array:
        return flat.reshape(self.problem.output_count, -1).T

    def _flatten(self, theta: Array) -> Array:
        """Flattens θ, removing any shift common to all classes, which only rounding introduces."""
        if self.problem.output_count > 1:
            theta = theta - theta.mean(axis=1, keepdims=True)
        return theta.T.ravel()

    def _loss_gradient(self, at: LossAtScores) -> Array:
        return self._flatten(self.Z.transposed_times(at.weighted_slopes.T))

    def _rebuild_hessian(self) -> None:
        self.hessian = hessian_at(self.problem, self.Z, self.current_loss)
        self.extra_steps_since_hessian = 0
        if not self.problem.has_bias:
            # The biases have no slope, so any curvature keeps them at zero.
            self.hessian += np.diag(1 - self.penalty_mask)
        self.recent_steps = self.gradient_changes = np.empty((0, len(self.theta)))

    def _lbfgs_direction(self, gradient: Array, ridge: Array, factor: Array) -> Array:
        """Returns the L-BFGS direction −H⁻¹ gradient, with the stored Hessian as initial matrix.

        Each loop of the two-loop recursion is one triangular solve (Byrd and others, 1994).
        """
        if len(self.recent_steps) == 0:
            return lapack.dpotrs(factor, -gradient, lower=True)[0]
        S, Y = self.recent_steps, self.gradient_changes + ridge * self.recent_steps
        SY = S @ Y.T
        alpha = lapack.dtrtrs(SY, S @ gradient)[0]
        direction = lapack.dpotrs(factor, alpha @ Y - gradient, lower=True)[0]
        corrections = SY.diagonal() * alpha + Y @ direction
        return direction - lapack.dtrtrs(SY, corrections, trans=1)[0] @ S

    def _take_backtracking_step(
        self, step: Array, ridge: Array, value: float, decrement: float
    ) -> bool:
        """Takes the first of 1, ½, ¼, ... times `step` that meets the Armijo condition.

        Returns whether any step was taken.
        """
        change = np.ascontiguousarray(self.Z.times(self._unflatten(step)).T)
        for _ in range(40):
            theta = self.theta + step
            at = evaluate_loss(self.problem, self.current_loss.scores + change)
            if at.mean_loss + theta @ (ridge * theta) / 2 <= value - 1e-4 * decrement:
                gradient = self._loss_gradient(at)
                if step @ (gradient_change := gradient - self.loss_gradient) > 0:
                    self.recent_steps = np.concatenate(
                        [self.recent_steps[1 - _MAX_LBFGS_PAIRS :], step[None]]
                    )
                    self.gradient_changes = np.concatenate(
                        [self.gradient_changes[1 - _MAX_LBFGS_PAIRS :], gradient_change[None]]
                    )
                self.theta, self.current_loss, self.loss_gradient = theta, at, gradient
                return True
            step, change, decrement = step / 2, change / 2, decrement / 2
        return False

    def solve_at_strength(self, l2: float, tolerance: float) -> LinearFit | None:
        """Moves on to the minimum for this L2 strength, and returns the fit, or None on failure."""
        ridge, factor, history, decrement = 2 * l2 * self.penalty_mask, None, list[float](), 0.0
        for count in range(_MAX_STEPS_PER_STRENGTH):
            check_deadline()
            if count > 0 and self.extra_steps_since_hessian >= self.hessian_cost_in_passes:
                self._rebuild_hessian()
                factor = None
            if (
                factor is None
                and (factor := regularised_cholesky(self.hessian, ridge, self.rounding_error))
                is None
            ):
                break
            penalty_gradient = ridge * self.theta
            gradient = self.loss_gradient + penalty_gradient
            value = float(self.current_loss.mean_loss + self.theta @ penalty_gradient / 2)
            step = self._flatten(self._unflatten(self._lbfgs_direction(gradient, ridge, factor)))
            decrement, previous = -gradient @ step, decrement
            history.append(value)
            if (
                0
                <= estimate_remaining_decrease(decrement, previous)
                <= tolerance * max(abs(value), self.min_objective_scale)
            ):
                history[-1] -= float(decrement) / 2  # the last step is too small to need checking
                return LinearFit(
                    self.Z.to_uncentred_theta(self._unflatten(self.theta + step)), history
                )
            if not (decrement > 0 and self._take_backtracking_step(step, ridge, value, decrement)):
                break
            self.extra_steps_since_hessian += count > 0
        return None


def fit_l2_path(
    problem: LinearProblem, Z: DesignMatrix, l2: Array, tolerance: float
) -> list[LinearFit | None]:
    """Returns a fit for each positive L2 strength, solving from the strongest to the weakest.

    If one strength fails to converge, its fit and those of all weaker strengths are None.
    """
    fits: list[LinearFit | None] = [None] * len(l2)
    with np.errstate(all="ignore"):  # a step that overflows is not taken
        solver = _PathSolver(problem, Z)
        if not np.isfinite(solver.hessian).all():  # beyond float32's range
            return fits
        for i in np.argsort(-l2):
            fits[i] = solver.solve_at_strength(l2[i], tolerance)
            if fits[i] is None:
                break
    return fits
