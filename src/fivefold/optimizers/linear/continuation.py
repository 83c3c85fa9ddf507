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
from fivefold.optimizers.linear.columns import Columns
from fivefold.optimizers.linear.curvature import Local, factorised, hessian_at, local, price
from fivefold.optimizers.linear.fit import Fit, left_after
from fivefold.optimizers.linear.steps import WIDEST_GRAM

_MEMORY = 12
_MOST_STEPS = 100
_MOST_COUPLED = 500  # a softmax's Hessian couples every pair of classes, so is large


def can_follow(problem: LinearProblem) -> bool:
    """Whether `fit_l2_path` suits the problem, which needs a Hessian small enough to store.

    The caller must check that a classification loss is the cross-entropy.
    """
    rows, columns = problem.X.shape
    few = problem.outputs == 1 or problem.outputs * (columns + 1) <= _MOST_COUPLED
    return few and problem.y.ndim == 1 and columns <= min(rows, WIDEST_GRAM)


class _Walk:
    """The solver's state along the L2 path: θ, its gradient, a Hessian and the L-BFGS pairs."""

    def __init__(self, problem: LinearProblem, Z: Columns) -> None:
        self.problem, self.Z = problem, Z
        self.price = min(price(Z, problem.outputs), _MOST_STEPS / 4)
        self.rounding = 1e-6 if Z.X.dtype == np.float32 else 1e-13
        self.penalised = np.tile(np.append(np.ones(Z.X.shape[1]), 0), problem.outputs)
        self.theta = np.zeros(len(self.penalised))
        self.at = local(problem, np.zeros((problem.outputs, len(problem.y))))
        self.gradient, self.floor = self._gradient(self.at), 1e-6 * abs(self.at.value)
        self._renew()

    def _shaped(self, flat: Array) -> Array:
        return flat.reshape(self.problem.outputs, -1).T

    def _flat(self, theta: Array) -> Array:
        """Flattens θ, removing any shift common to all classes, which only rounding introduces."""
        if self.problem.outputs > 1:
            theta = theta - theta.mean(axis=1, keepdims=True)
        return theta.T.ravel()

    def _gradient(self, at: Local) -> Array:
        return self._flat(self.Z.transposed_times(at.slope.T))

    def _renew(self) -> None:
        self.hessian, self.slow_steps = hessian_at(self.problem, self.Z, self.at), 0
        if not self.problem.bias:  # the biases have no slope, so any curvature keeps them at zero
            self.hessian += np.diag(1 - self.penalised)
        self.steps = self.changes = np.empty((0, len(self.theta)))

    def _direction(self, gradient: Array, ridge: Array, factor: Array) -> Array:
        """Returns the L-BFGS direction −H⁻¹ gradient, with the stored Hessian as initial matrix.

        Each loop of the two-loop recursion is one triangular solve (Byrd and others, 1994).
        """
        if len(self.steps) == 0:
            return lapack.dpotrs(factor, -gradient, lower=True)[0]
        S, Y = self.steps, self.changes + ridge * self.steps
        bends = S @ Y.T
        shares = lapack.dtrtrs(bends, S @ gradient)[0]
        direction = lapack.dpotrs(factor, shares @ Y - gradient, lower=True)[0]
        misses = bends.diagonal() * shares + Y @ direction
        return direction - lapack.dtrtrs(bends, misses, trans=1)[0] @ S

    def _advance(self, step: Array, ridge: Array, value: float, promise: float) -> bool:
        """Takes the first of 1, ½, ¼, ... times `step` that meets the Armijo condition.

        Returns whether any step was taken.
        """
        change = np.ascontiguousarray(self.Z.times(self._shaped(step)).T)
        for _ in range(40):
            theta, at = self.theta + step, local(self.problem, self.at.scores + change)
            if at.value + theta @ (ridge * theta) / 2 <= value - 1e-4 * promise:
                gradient = self._gradient(at)
                if step @ (turn := gradient - self.gradient) > 0:
                    self.steps = np.concatenate([self.steps[1 - _MEMORY :], step[None]])
                    self.changes = np.concatenate([self.changes[1 - _MEMORY :], turn[None]])
                self.theta, self.at, self.gradient = theta, at, gradient
                return True
            step, change, promise = step / 2, change / 2, promise / 2
        return False

    def minimum(self, l2: float, tolerance: float) -> Fit | None:
        """Moves on to the minimum for this L2 strength, and returns the fit, or None on failure."""
        ridge, factor, history, promise = 2 * l2 * self.penalised, None, list[float](), 0.0
        for count in range(_MOST_STEPS):
            check_deadline()
            if count > 0 and self.slow_steps >= self.price:
                self._renew()
                factor = None
            if (
                factor is None
                and (factor := factorised(self.hessian, ridge, self.rounding)) is None
            ):
                break
            pull = ridge * self.theta
            gradient, value = self.gradient + pull, float(self.at.value + self.theta @ pull / 2)
            step = self._flat(self._shaped(self._direction(gradient, ridge, factor)))
            promise, previous = -gradient @ step, promise
            history.append(value)
            if 0 <= left_after(promise, previous) <= tolerance * max(abs(value), self.floor):
                history[-1] -= float(promise) / 2  # the last step is too small to need checking
                return Fit(self.Z.uncentred(self._shaped(self.theta + step)), history)
            if not (promise > 0 and self._advance(step, ridge, value, promise)):
                break
            self.slow_steps += count > 0
        return None


def follow_path(
    problem: LinearProblem, Z: Columns, l2: Array, tolerance: float
) -> list[Fit | None]:
    """Returns a fit for each positive L2 strength, solving from the strongest to the weakest.

    If one strength fails to converge, its fit and those of all weaker strengths are None.
    """
    fits: list[Fit | None] = [None] * len(l2)
    with np.errstate(all="ignore"):  # a step that overflows is not taken
        walk = _Walk(problem, Z)
        if not np.isfinite(walk.hessian).all():  # beyond float32's range
            return fits
        for i in np.argsort(-l2):
            fits[i] = walk.minimum(l2[i], tolerance)
            if fits[i] is None:
                break
    return fits
