"""SOAP (Vyas and others, 2024): Adam in the eigenbasis of each layer's gradient covariance."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import qr

from fivefold.arrays import Array
from fivefold.optimizers.stochastic import Adam, Update

_SMALLEST = 16  # a thinner weight matrix gains nothing from preconditioning
_LARGEST = 300  # a longer axis would be too slow to precondition
_REFRESH = 20
_MEMORY = 0.95  # applied at every second step, when the covariance is updated
_TINY = 1e-16  # smaller weights are zeroed before they become slow subnormal numbers


class _Side:
    """The covariance of a weight matrix's gradients along one axis, and its eigenvectors."""

    def __init__(self, where: int, axis: int, gradient: Array) -> None:
        self.where, self.axis = where, axis
        self.covariance = gradient @ gradient.T
        self.basis = np.linalg.eigh(self._scaled())[1][:, ::-1].copy()

    def _scaled(self) -> Array:
        return np.nan_to_num(self.covariance / (np.trace(self.covariance) or 1))

    def observe(self, gradient: Array) -> None:
        self.covariance *= _MEMORY
        self.covariance += gradient @ gradient.T

    def refresh(self, mean: Array, square: Array) -> None:
        """Updates the eigenvectors by one QR iteration, and rotates Adam's moments to match."""
        image = self._scaled() @ self.basis + 1e-7 * self.basis
        order = np.argsort(-np.einsum("ij,ij->j", self.basis, image), kind="stable")
        basis = qr(image[:, order], check_finite=False)[0]
        mean[:], square[:] = basis.T @ (self.basis @ mean), square[order]
        self.basis = basis

    def turn(self, matrices: list[Array], rotation: Array) -> None:
        matrix = matrices[self.where]
        matrix[:] = matrix @ rotation if self.axis else rotation.T @ matrix

    def of(self, matrices: list[Array]) -> Array:
        """Returns this preconditioner's matrix from the list, with its own axis first."""
        return matrices[self.where].T if self.axis else matrices[self.where]


@dataclass(frozen=True)
class Soap(Adam):
    """The SOAP optimiser. A step costs more than Adam's, but a network needs far fewer steps."""

    def move(self, update: Update, gradient: Array) -> None:
        step = np.zeros_like(gradient)
        slopes, steps, means, squares = map(update.layout.split, (gradient, step, *update.memory))
        if update.steps == 1:
            update.state = [
                _Side(where, axis, slope.T if axis else slope)
                for where, slope in enumerate(slopes)
                if slope.ndim == 2 and min(slope.shape) >= _SMALLEST
                for axis in (0, 1)
                if slope.shape[axis] <= _LARGEST
            ]
        sides: list[_Side] = update.state
        for side in sides if update.steps % 2 == 0 else ():
            side.observe(side.of(slopes))
        if update.steps % _REFRESH == 0:
            update.parameters[np.abs(update.parameters) < _TINY] = 0
            for side in sides:
                side.refresh(side.of(means), side.of(squares))
        for side in sides:
            side.turn(slopes, side.basis)
        super().move(replace(update, parameters=step), gradient)
        for side in sides:
            side.turn(steps, side.basis.T)
        update.parameters[: update.weights] *= 1 - update.rate * self.weight_decay
        update.parameters += step
