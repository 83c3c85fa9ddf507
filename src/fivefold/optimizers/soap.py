"""SOAP (Vyas and others, 2024): Adam in the eigenbasis of each layer's gradient covariance."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import qr

from fivefold.arrays import Array
from fivefold.optimizers.stochastic import Adam, OptimizerState

_MIN_PRECONDITIONED_AXIS_LENGTH = 16  # a thinner weight matrix gains nothing from preconditioning
_MAX_PRECONDITIONED_AXIS_LENGTH = 300  # a longer axis would be too slow to precondition
_STEPS_PER_EIGENVECTOR_UPDATE = 20
_COVARIANCE_DECAY = 0.95  # applied at every second step, when the covariance is updated
_FLUSH_TO_ZERO_BELOW = 1e-16  # smaller weights are zeroed before they become slow subnormal numbers


class _AxisPreconditioner:
    """The covariance of a weight matrix's gradients along one axis, and its eigenvectors."""

    def __init__(self, matrix_index: int, axis: int, gradient: Array) -> None:
        self.matrix_index, self.axis = matrix_index, axis
        self.covariance = gradient @ gradient.T
        self.eigenvectors = np.linalg.eigh(self._unit_trace_covariance())[1][:, ::-1].copy()

    def _unit_trace_covariance(self) -> Array:
        return np.nan_to_num(self.covariance / (np.trace(self.covariance) or 1))

    def update_covariance(self, gradient: Array) -> None:
        self.covariance *= _COVARIANCE_DECAY
        self.covariance += gradient @ gradient.T

    def update_eigenvectors(self, mean: Array, square: Array) -> None:
        """Updates the eigenvectors by one QR iteration, and rotates Adam's moments to match."""
        image = self._unit_trace_covariance() @ self.eigenvectors + 1e-7 * self.eigenvectors
        order = np.argsort(-np.einsum("ij,ij->j", self.eigenvectors, image), kind="stable")
        basis = qr(image[:, order], check_finite=False)[0]
        mean[:], square[:] = basis.T @ (self.eigenvectors @ mean), square[order]
        self.eigenvectors = basis

    def rotate(self, matrices: list[Array], rotation: Array) -> None:
        matrix = matrices[self.matrix_index]
        matrix[:] = matrix @ rotation if self.axis else rotation.T @ matrix

    def oriented_matrix(self, matrices: list[Array]) -> Array:
        """Returns this preconditioner's matrix from the list, with its own axis first."""
        return matrices[self.matrix_index].T if self.axis else matrices[self.matrix_index]


@dataclass(frozen=True)
class Soap(Adam):
    """The SOAP optimiser. A step costs more than Adam's, but a network needs far fewer steps."""

    def apply_gradient(self, state: OptimizerState, gradient: Array) -> None:
        step = np.zeros_like(gradient)
        slopes, steps, means, squares = map(
            state.layout.split, (gradient, step, *state.running_moments)
        )
        if state.steps_taken == 1:
            state.extra_state = [
                _AxisPreconditioner(matrix_index, axis, slope.T if axis else slope)
                for matrix_index, slope in enumerate(slopes)
                if slope.ndim == 2 and min(slope.shape) >= _MIN_PRECONDITIONED_AXIS_LENGTH
                for axis in (0, 1)
                if slope.shape[axis] <= _MAX_PRECONDITIONED_AXIS_LENGTH
            ]
        sides: list[_AxisPreconditioner] = state.extra_state
        for side in sides if state.steps_taken % 2 == 0 else ():
            side.update_covariance(side.oriented_matrix(slopes))
        if state.steps_taken % _STEPS_PER_EIGENVECTOR_UPDATE == 0:
            state.parameters[np.abs(state.parameters) < _FLUSH_TO_ZERO_BELOW] = 0
            for side in sides:
                side.update_eigenvectors(side.oriented_matrix(means), side.oriented_matrix(squares))
        for side in sides:
            side.rotate(slopes, side.eigenvectors)
        super().apply_gradient(replace(state, parameters=step), gradient)
        for side in sides:
            side.rotate(steps, side.eigenvectors.T)
        state.parameters[: state.n_weights] *= 1 - state.current_rate * self.weight_decay
        state.parameters += step
