"""Newton steps for a linear model: the Hessian, and solvers that minimise the quadratic model."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve

from fivefold.arrays import Array
from fivefold.budget import check_deadline
from fivefold.optimizers.linear.design_matrix import DesignMatrix
from fivefold.optimizers.linear.l1_quadratic import minimize_l1_quadratic

MAX_GRAM_COLUMNS = 1500  # for a wider X, only Hessian-vector products are computed
_MAX_HESSIAN_PRODUCTS = 1000
# Limits on the dense block of columns that the preconditioner of a sparse X inverts exactly.
_MAX_PRECONDITIONER_BLOCK_COLUMNS = 200
_MAX_PRECONDITIONER_BLOCK_CELLS = 4_000_000
# The share of the loss's curvature that a diagonal preconditioner includes. Including all of it
# would scatter the many eigenvalues that equal the ridge (Hsia, Chiang and Lin, 2018).
_PRECONDITIONER_CURVATURE_SHARE = 0.01


@dataclass(frozen=True, eq=False)
class Hessian:
    """The Hessian Zᵀ C Z + ridge, where C for row i is diag(curvatureᵢ) − couplingᵢ couplingᵢᵀ."""

    Z: DesignMatrix
    curvature: Array  # [rows, outputs], multiplied by the row weights
    softmax_coupling: Array | None  # √weight × the class probabilities for a softmax; else None
    ridge_diagonal: Array  # [columns + 1, 1]

    def times(self, direction: Array) -> Array:
        check_deadline()
        change = self.Z.times(direction)
        response = self.curvature * change
        if self.softmax_coupling is not None:
            response -= (
                self.softmax_coupling
                * np.einsum("ij,ij->i", self.softmax_coupling, change)[:, None]
            )
        return self.Z.transposed_times(response) + self.ridge_diagonal * direction

    def row_curvature(self) -> Array:
        """Returns one curvature for each row: the mean over the outputs of the diagonal of C."""
        diagonal = (
            self.curvature
            if self.softmax_coupling is None
            else self.curvature - self.softmax_coupling**2
        )
        return np.maximum(diagonal.mean(axis=1), 0)

    def dense_matrix(self, share: float = 1.0) -> Array:
        """Returns the Hessian as a dense matrix; for several outputs, its mean diagonal block."""
        matrix = self.Z.weighted_gram(share * self.row_curvature())
        np.einsum("ii->i", matrix)[:] += self.ridge_diagonal[:, 0]
        return matrix

    def diagonal(self, share: float = 1.0) -> Array:
        """Returns ridge + share × the loss's diagonal, [columns + 1, 1], with zeros set to 1."""
        diagonal = (
            self.ridge_diagonal
            + share * self.Z.weighted_gram_diagonal(self.row_curvature())[:, None]
        )
        return np.where(diagonal > 0, diagonal, 1)


def _preconditioner(hessian: Hessian) -> Callable[[Array], Array]:
    """Returns a function that multiplies by an approximate inverse of the Hessian.

    The inverse is exact for one output and few columns, and diagonal for many columns.
    """
    Z, (rows, columns) = hessian.Z, hessian.Z.X.shape
    if columns <= min(max(rows, 100), 100 if sparse.issparse(Z.X) else MAX_GRAM_COLUMNS):
        return _inverse_operator(hessian.dense_matrix())
    diagonal = hessian.diagonal(_PRECONDITIONER_CURVATURE_SHARE)
    # Dense numeric columns beside sparse text columns would slow conjugate gradients to thousands
    # of steps. So the columns with the largest diagonal are inverted exactly, as one block. The
    # block takes a few columns for each column whose scale is about 1, like the bias's.
    like_the_bias = np.count_nonzero(diagonal[:-1] > diagonal[-1] / 4)
    count = min(
        8 * like_the_bias,
        _MAX_PRECONDITIONER_BLOCK_COLUMNS,
        _MAX_PRECONDITIONER_BLOCK_CELLS // rows,
    )
    if not (sparse.issparse(Z.X) and Z.bias_column_value and count):
        return lambda residual: residual / diagonal
    heavy = np.argsort(-diagonal[:-1, 0])[:count]
    block, at = Z.select_columns(heavy), np.append(heavy, -1)
    block = replace(block, X=block.X.astype(float).toarray())
    exact = _inverse_operator(
        replace(hessian, Z=block, ridge_diagonal=hessian.ridge_diagonal[at]).dense_matrix(
            _PRECONDITIONER_CURVATURE_SHARE
        )
    )

    def precondition(residual: Array) -> Array:
        improved = residual / diagonal
        improved[at] = exact(residual[at])
        return improved

    return precondition


def _inverse_operator(matrix: Array) -> Callable[[Array], Array]:
    diagonal = np.einsum("ii->i", matrix)
    diagonal[:] = np.where(diagonal > 0, diagonal * (1 + 1e-11), 1)  # columns may be dependent
    with suppress(np.linalg.LinAlgError):
        upper = np.linalg.cholesky(matrix).T
        if (np.diag(upper) ** 2 > 1e-9 * diagonal).all():
            return lambda residual: cho_solve((upper, False), residual, check_finite=False)
    # Along dependent columns the inverse would only magnify rounding: leave those directions out.
    scale = 1 / np.sqrt(diagonal)[:, None]
    values, vectors = np.linalg.eigh(scale * matrix * scale.T)
    kept = values > 1e-11 + 1e-14 * values[-1]
    root = scale * vectors[:, kept] / np.sqrt(values[kept])
    return lambda residual: root @ (root.T @ residual)


def conjugate_gradient_step(
    hessian: Hessian, gradient: Array, objective_scale: float, min_decrease: float
) -> Array:
    """Returns the Newton step, by solving H step = −gradient with preconditioned CG.

    The solve gets more precise as the predicted decrease gets small beside `objective_scale`. If
    `min_decrease` is nonzero, the solve instead runs until ten iterations together decrease the
    model by less than that. This suits least squares, where the quadratic model is exact and a
    restart would waste work.
    """
    precondition = _preconditioner(hessian)
    step, residual, gains = np.zeros_like(gradient), -gradient, list[float]()
    direction = precondition(residual)
    first = norm = np.vdot(residual, direction)
    for _ in range(_MAX_HESSIAN_PRODUCTS):
        response = hessian.times(direction)
        curvature = np.vdot(direction, response)
        if not curvature > 0:
            return step if gains else direction
        length = norm / curvature
        step, residual = step + length * direction, residual - length * response
        gains.append(length * norm)
        improved = precondition(residual)
        norm, previous = np.vdot(residual, improved), norm
        forcing = (
            1e-12 if min_decrease else np.clip(np.sqrt(sum(gains) / objective_scale), 1e-4, 0.01)
        )
        if norm <= forcing * first or (len(gains) >= 10 and sum(gains[-10:]) < min_decrease):
            break
        direction = improved + norm / previous * direction
    return step


def coordinate_descent_step(
    matrix: Array, gradient: Array, theta: Array, l1: Array, min_decrease: float
) -> Array:
    """Returns the L1-penalised Newton step by coordinate descent on the dense Hessian `matrix`.

    This is for one output and few columns.
    """
    w = theta[:, 0].copy()
    minimize_l1_quadratic(matrix, gradient[:, 0].copy(), w, l1[:, 0].copy(), 0.0, min_decrease)
    return w[:, None] - theta


def fista_step(hessian: Hessian, gradient: Array, theta: Array, l1: Array) -> Array:
    """Returns the L1-penalised Newton step by FISTA with restarts, without forming the Hessian."""
    diagonal, lipschitz, first, run = hessian.diagonal(), 1.0, 0.0, 0
    point = ahead = theta
    slope = slope_ahead = gradient
    for _ in range(_MAX_HESSIAN_PRODUCTS):
        rate = 1 / (lipschitz * diagonal)
        target = ahead - rate * slope_ahead
        new = target - np.clip(target, -rate * l1, rate * l1)
        move = new - ahead
        response, progress = hessian.times(move), np.vdot(move, move / rate)
        if np.vdot(move, response) > progress:  # the Lipschitz bound was too low
            lipschitz *= 2
            continue
        first, new_slope = first or progress * lipschitz, slope_ahead + response
        if progress * lipschitz <= 1e-3 * first:
            return new - theta
        run = 0 if np.vdot(move * diagonal, new - point) < 0 else run + 1
        momentum = run / (run + 3)
        ahead = new + momentum * (new - point)
        slope_ahead = new_slope + momentum * (new_slope - slope)
        point, slope = new, new_slope
    return point - theta
