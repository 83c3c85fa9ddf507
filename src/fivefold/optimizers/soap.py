"""SOAP (Vyas and others, 2024): Adam, in the eigenvectors of each layer's recent gradients."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import qr

from fivefold.arrays import Array
from fivefold.optimizers.stochastic import Adam, Update

_SMALLEST, _LARGEST = 16, 300  # a side of a matrix: a thinner one gains nothing; a longer is slow
_REFRESH = 20  # steps, between new eigenvectors
_MEMORY = 0.95  # of the gradients' covariance, to which every second step adds
_TINY = 1e-16  # a weight that has decayed to this is cleared, before it is a slow subnormal


class _Side:
    """The covariance of a matrix's gradients along its first axis, and the eigenvectors of that."""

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
        """One step of the QR iteration. Adam's running means, in the old basis, move with it."""
        image = self._scaled() @ self.basis + 1e-7 * self.basis
        order = np.argsort(-np.einsum("ij,ij->j", self.basis, image), kind="stable")
        basis = qr(image[:, order], check_finite=False)[0]
        mean[:], square[:] = basis.T @ (self.basis @ mean), square[order]
        self.basis = basis

    def turn(self, matrices: list[Array], rotation: Array) -> None:
        matrix = matrices[self.where]
        matrix[:] = matrix @ rotation if self.axis else rotation.T @ matrix

    def of(self, matrices: list[Array]) -> Array:
        return matrices[self.where].T if self.axis else matrices[self.where]


@dataclass(frozen=True)
class Soap(Adam):
    """A step costs more than Adam's, but a network needs far fewer to fit closely."""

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
        for side in update.state if update.steps % 2 == 0 else ():
            side.observe(side.of(slopes))
        if update.steps % _REFRESH == 0:
            update.parameters[np.abs(update.parameters) < _TINY] = 0
            for side in update.state:
                side.refresh(side.of(means), side.of(squares))
        for side in update.state:
            side.turn(slopes, side.basis)
        super().move(replace(update, parameters=step), gradient)
        for side in update.state:
            side.turn(steps, side.basis.T)
        update.parameters[: update.weights] *= 1 - update.rate * self.weight_decay
        update.parameters += step
