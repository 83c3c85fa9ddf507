"""L-BFGS for many L2 strengths at once. Arrays are [candidates, outputs, columns + 1].

The solver works in the eigenbasis of one reference Hessian. There the loss's Hessian is nearly
diagonal. The penalty's is exactly diagonal, because only the weights are rotated and not the bias.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields

import numpy as np

from fivefold.arrays import Array
from fivefold.budget import check_deadline
from fivefold.optimizers.linear.fit import Fit, left_after

Evaluate = Callable[[Array], tuple[Array, Array]]  # returns one of each for every candidate
ROUNDING = 1e-6  # of the sums in the loss, the gradient and the Hessian
_MEMORY = 12


def _dot(a: Array, b: Array) -> Array:
    """Returns each candidate's dot product, shaped to broadcast against its parameters."""
    return np.einsum("ijk,ijk->i", a, b)[:, None, None]


def _ratio(top: Array | float, bottom: Array, otherwise: Array | float) -> Array:
    return np.where(bottom > 0, top / bottom, otherwise)


@dataclass(eq=False)
class _Batch:
    """The L-BFGS state of the candidates that have not converged, one per row of each array."""

    position: Array  # each candidate's position in the list of L2 strengths
    ridge: Array  # the diagonal of the penalty's Hessian
    spectrum: Array  # the estimated diagonal of the loss's Hessian
    point: Array
    value: Array
    gradient: Array
    length: Array  # the multiple of the direction that the next step tries
    promise: Array  # −gradient · direction, at the last step
    pairs: list[tuple[Array, ...]]  # recent steps s, changes of gradient y, and 1 / (s·y)

    def only(self, kept: Array) -> "_Batch":
        arrays = {f.name: getattr(self, f.name)[kept] for f in fields(self) if f.name != "pairs"}
        return _Batch(**arrays, pairs=[tuple(part[kept] for part in pair) for pair in self.pairs])

    def direction(self) -> Array:
        """Returns the search direction −H⁻¹ gradient, by the L-BFGS two-loop recursion."""
        direction, shares = -self.gradient, []
        for step, change, inverse in reversed(self.pairs):
            shares.append(inverse * _dot(step, direction))
            direction -= shares[-1] * change
        direction /= self.spectrum + self.ridge
        for step, change, inverse in self.pairs:
            direction += (shares.pop() - inverse * _dot(change, direction)) * step
        return direction

    def advance(self, direction: Array, evaluate: Evaluate) -> None:
        """Tries one step for each candidate. One whose step fails will try a shorter step next."""
        step, promise = self.length * direction, -_dot(self.gradient, direction)
        value, gradient = _penalised(evaluate, self.point + step, self.ridge)
        noise = ROUNDING * (1 + np.abs(self.value))
        fell = value < self.value - 1e-4 * self.length * promise - noise
        # Near the minimum, float32 cannot resolve a decrease in value, but can a flatter slope.
        flattened = (value <= self.value + noise) & (_dot(gradient, direction) <= 0.9 * promise)
        taken = fell | flattened
        step, change = np.where(taken, step, 0), np.where(taken, gradient - self.gradient, 0)
        self.point, self.gradient = self.point + step, self.gradient + change
        self.value = np.where(taken, value, self.value)
        self.length = np.where(taken, np.minimum(4 * self.length, 1), self.length / 4)
        self._learn(step, change)

    def _learn(self, step: Array, change: Array) -> None:
        """Stores the new L-BFGS pair, and rescales the eigenvalues to the observed curvature."""
        self.pairs = [*self.pairs, (step, change, _ratio(1, _dot(step, change), 0))][-_MEMORY:]
        bend = change - self.ridge * step
        weighted = bend / (self.spectrum + self.ridge)
        factor = _ratio(_dot(weighted, bend), _dot(weighted, self.spectrum * step), 1)
        self.spectrum = self.spectrum * np.clip(factor, 1 / 4, 4)


def _penalised(evaluate: Evaluate, point: Array, ridge: Array) -> tuple[Array, Array]:
    loss, gradient = evaluate(point)
    return loss[:, None, None] + _dot(point, ridge * point) / 2, gradient + ridge * point


def _eigenvectors(hessian: Array) -> tuple[Array, Array]:
    """Returns the rotation of the weights that diagonalises their Hessian, and that diagonal."""
    rotation, weights = np.eye(len(hessian)), hessian[:-1, :-1]
    values, rotation[:-1, :-1] = np.linalg.eigh(weights + np.diag(ROUNDING * np.diag(weights)))
    spectrum = np.append(values, hessian[-1, -1])
    return rotation, np.maximum(spectrum, 1e-15 * spectrum.max() or 1)


def _rotated(values: Array, rotation: Array) -> Array:
    return (values.reshape(-1, len(rotation)) @ rotation).reshape(values.shape)


def descend_together(
    evaluate: Evaluate, hessian: Array, l2: Array, start: Array, tolerance: float, passes: int
) -> list[Fit]:
    """Returns a fit for each L2 strength, by running L-BFGS on all of them in one batch.

    A candidate leaves the batch once it has converged.
    """
    rotation, spectrum = _eigenvectors(hessian)

    def in_rotation(point: Array) -> tuple[Array, Array]:
        loss, gradient = evaluate(_rotated(point, rotation.T))
        return loss, _rotated(gradient, rotation)

    point, ones = _rotated(start, rotation), np.ones((len(l2), 1, 1))
    ridge = 2 * l2[:, None, None] * np.append(np.ones(len(hessian) - 1), 0)
    value, gradient = _penalised(in_rotation, point, ridge)
    positions = np.arange(len(l2))
    batch = _Batch(positions, ridge, ones * spectrum, point, value, gradient, ones, 0 * ones, [])
    histories, fits = [list[float]() for _ in l2], {}
    for turn in range(passes + 1):
        check_deadline()
        direction = batch.direction()
        promise = -_dot(batch.gradient, direction)
        small = left_after(promise, batch.promise) <= tolerance * np.abs(batch.value)
        batch.promise = promise
        done = small.ravel() & (turn > 1)  # the first steps only scale the eigenvalues
        staying = ~done & (turn < passes)
        for at, i in enumerate(batch.position):
            histories[i].append(batch.value[at].item())
            if not staying[at]:
                last = batch.point[at] + direction[at] if done[at] else batch.point[at]
                fits[i] = Fit(rotation @ last.T, histories[i], bool(done[at]))
        if not staying.any():
            break
        batch = batch if staying.all() else batch.only(staying)
        batch.advance(direction[staying], in_rotation)
    return [fits[i] for i in range(len(l2))]
