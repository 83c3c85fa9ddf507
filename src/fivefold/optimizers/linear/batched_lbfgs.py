"""L-BFGS for many L2 strengths at once. Arrays are [candidates, outputs, columns + 1].

The solver works in the eigenbasis of one reference Hessian. There the loss's Hessian is nearly
diagonal. The penalty's is exactly diagonal, because only the weights are rotated and not the bias.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields

import numpy as np

from fivefold.arrays import Array
from fivefold.budget import check_deadline
from fivefold.optimizers.linear.result import LinearFit, estimate_remaining_decrease

LossAndGradient = Callable[[Array], tuple[Array, Array]]  # returns one of each for every candidate
FLOAT32_RELATIVE_ERROR = 1e-6  # of the sums in the loss, the gradient and the Hessian
_MAX_LBFGS_PAIRS = 12


def _dot_per_candidate(a: Array, b: Array) -> Array:
    """Returns each candidate's dot product, shaped to broadcast against its parameters."""
    return np.einsum("ijk,ijk->i", a, b)[:, None, None]


def _safe_divide(top: Array | float, bottom: Array, otherwise: Array | float) -> Array:
    return np.where(bottom > 0, top / bottom, otherwise)


@dataclass(eq=False)
class _ActiveCandidates:
    """The L-BFGS state of the candidates that have not converged, one per row of each array."""

    strength_index: Array  # each candidate's position in the list of L2 strengths
    penalty_hessian_diagonal: Array  # the diagonal of the penalty's Hessian
    loss_hessian_diagonal: Array  # the estimated diagonal of the loss's Hessian
    parameters: Array
    objective_value: Array
    gradient: Array
    step_length: Array  # the multiple of the direction that the next step tries
    last_decrement: Array  # −gradient · direction, at the last step
    curvature_pairs: list[tuple[Array, ...]]  # recent steps s, changes of gradient y, and 1 / (s·y)

    def subset(self, kept: Array) -> "_ActiveCandidates":
        arrays = {
            f.name: getattr(self, f.name)[kept] for f in fields(self) if f.name != "curvature_pairs"
        }
        return _ActiveCandidates(
            **arrays,
            curvature_pairs=[tuple(part[kept] for part in pair) for pair in self.curvature_pairs],
        )

    def search_direction(self) -> Array:
        """Returns the search direction −H⁻¹ gradient, by the L-BFGS two-loop recursion."""
        direction, alphas = -self.gradient, []
        for step, change, inverse in reversed(self.curvature_pairs):
            alphas.append(inverse * _dot_per_candidate(step, direction))
            direction -= alphas[-1] * change
        direction /= self.loss_hessian_diagonal + self.penalty_hessian_diagonal
        for step, change, inverse in self.curvature_pairs:
            direction += (alphas.pop() - inverse * _dot_per_candidate(change, direction)) * step
        return direction

    def try_step(self, direction: Array, evaluate: LossAndGradient) -> None:
        """Tries one step for each candidate. One whose step fails will try a shorter step next."""
        step = self.step_length * direction
        decrement = -_dot_per_candidate(self.gradient, direction)
        value, gradient = _penalised_loss_and_gradient(
            evaluate, self.parameters + step, self.penalty_hessian_diagonal
        )
        noise = FLOAT32_RELATIVE_ERROR * (1 + np.abs(self.objective_value))
        fell = value < self.objective_value - 1e-4 * self.step_length * decrement - noise
        # Near the minimum, float32 cannot resolve a decrease in value, but can a flatter slope.
        flattened = (value <= self.objective_value + noise) & (
            _dot_per_candidate(gradient, direction) <= 0.9 * decrement
        )
        taken = fell | flattened
        step, change = np.where(taken, step, 0), np.where(taken, gradient - self.gradient, 0)
        self.parameters, self.gradient = self.parameters + step, self.gradient + change
        self.objective_value = np.where(taken, value, self.objective_value)
        self.step_length = np.where(
            taken, np.minimum(4 * self.step_length, 1), self.step_length / 4
        )
        self._update_curvature(step, change)

    def _update_curvature(self, step: Array, change: Array) -> None:
        """Stores the new L-BFGS pair, and rescales the eigenvalues to the observed curvature."""
        self.curvature_pairs = [
            *self.curvature_pairs,
            (step, change, _safe_divide(1, _dot_per_candidate(step, change), 0)),
        ][-_MAX_LBFGS_PAIRS:]
        loss_change = change - self.penalty_hessian_diagonal * step
        weighted = loss_change / (self.loss_hessian_diagonal + self.penalty_hessian_diagonal)
        factor = _safe_divide(
            _dot_per_candidate(weighted, loss_change),
            _dot_per_candidate(weighted, self.loss_hessian_diagonal * step),
            1,
        )
        self.loss_hessian_diagonal = self.loss_hessian_diagonal * np.clip(factor, 1 / 4, 4)


def _penalised_loss_and_gradient(
    evaluate: LossAndGradient, point: Array, ridge: Array
) -> tuple[Array, Array]:
    loss, gradient = evaluate(point)
    return loss[:, None, None] + _dot_per_candidate(
        point, ridge * point
    ) / 2, gradient + ridge * point


def _diagonalise_hessian(hessian: Array) -> tuple[Array, Array]:
    """Returns the rotation of the weights that diagonalises their Hessian, and that diagonal."""
    rotation, weights = np.eye(len(hessian)), hessian[:-1, :-1]
    values, rotation[:-1, :-1] = np.linalg.eigh(
        weights + np.diag(FLOAT32_RELATIVE_ERROR * np.diag(weights))
    )
    spectrum = np.append(values, hessian[-1, -1])
    return rotation, np.maximum(spectrum, 1e-15 * spectrum.max() or 1)


def _rotated(values: Array, rotation: Array) -> Array:
    return (values.reshape(-1, len(rotation)) @ rotation).reshape(values.shape)


def fit_l2_strengths_together(
    evaluate: LossAndGradient,
    hessian: Array,
    l2: Array,
    start: Array,
    tolerance: float,
    passes: int,
) -> list[LinearFit]:
    """Returns a fit for each L2 strength, by running L-BFGS on all of them in one batch.

    A candidate leaves the batch once it has converged.
    """
    rotation, spectrum = _diagonalise_hessian(hessian)

    def in_rotation(point: Array) -> tuple[Array, Array]:
        loss, gradient = evaluate(_rotated(point, rotation.T))
        return loss, _rotated(gradient, rotation)

    point, ones = _rotated(start, rotation), np.ones((len(l2), 1, 1))
    ridge = 2 * l2[:, None, None] * np.append(np.ones(len(hessian) - 1), 0)
    value, gradient = _penalised_loss_and_gradient(in_rotation, point, ridge)
    positions = np.arange(len(l2))
    batch = _ActiveCandidates(
        positions, ridge, ones * spectrum, point, value, gradient, ones, 0 * ones, []
    )
    histories, fits = [list[float]() for _ in l2], {}
    for iteration in range(passes + 1):
        check_deadline()
        direction = batch.search_direction()
        decrement = -_dot_per_candidate(batch.gradient, direction)
        small = estimate_remaining_decrease(decrement, batch.last_decrement) <= tolerance * np.abs(
            batch.objective_value
        )
        batch.last_decrement = decrement
        done = small.ravel() & (iteration > 1)  # the first steps only scale the eigenvalues
        staying = ~done & (iteration < passes)
        for at, i in enumerate(batch.strength_index):
            histories[i].append(batch.objective_value[at].item())
            if not staying[at]:
                last = batch.parameters[at] + direction[at] if done[at] else batch.parameters[at]
                fits[i] = LinearFit(rotation @ last.T, histories[i], bool(done[at]))
        if not staying.any():
            break
        batch = batch if staying.all() else batch.subset(staying)
        batch.try_step(direction[staying], in_rotation)
    return [fits[i] for i in range(len(l2))]
