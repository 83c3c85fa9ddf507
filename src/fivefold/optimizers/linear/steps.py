"""The quadratic model of a linear objective, and the step to its minimum."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve

from fivefold.arrays import Array
from fivefold.budget import check_deadline
from fivefold.optimizers.linear.columns import Columns
from fivefold.optimizers.linear.quadratic import minimize_quadratic

WIDEST_GRAM = 1500  # columns; beyond this the Hessian is only ever multiplied by
_MOST_PRODUCTS = 1000
_HEAVY_COLUMNS, _HEAVY_CELLS = 200, 4_000_000
# Of the loss's curvature, in a preconditioner. All of it would scatter the many eigenvalues that
# equal the ridge (Hsia, Chiang and Lin, 2018).
_SHARE = 0.01


@dataclass(frozen=True, eq=False)
class Hessian:
    """Zᵀ C Z + ridge, where row i's C is diag(curvatureᵢ) − couplingᵢ couplingᵢᵀ."""

    Z: Columns
    curvature: Array  # [rows, outputs], times the rows' weights
    coupling: Array | None  # what a softmax adds
    ridge: Array  # [columns + 1, 1]

    def times(self, direction: Array) -> Array:
        check_deadline()
        change = self.Z.times(direction)
        response = self.curvature * change
        if self.coupling is not None:
            response -= self.coupling * np.einsum("ij,ij->i", self.coupling, change)[:, None]
        return self.Z.transposed_times(response) + self.ridge * direction

    def row_curvature(self) -> Array:
        """The mean of each row's own diagonal: one curvature to stand for all outputs."""
        own = self.curvature if self.coupling is None else self.curvature - self.coupling**2
        return np.maximum(own.mean(axis=1), 0)

    def matrix(self, share: float = 1.0) -> Array:
        """The Hessian itself for one output; for more, their mean block."""
        matrix = self.Z.gram(share * self.row_curvature())
        np.einsum("ii->i", matrix)[:] += self.ridge[:, 0]
        return matrix

    def diagonal(self, share: float = 1.0) -> Array:
        """The ridge plus a share of the loss's diagonal, with ones for zeros: [columns + 1, 1]."""
        diagonal = self.ridge + share * self.Z.diagonal(self.row_curvature())[:, None]
        return np.where(diagonal > 0, diagonal, 1)


def _preconditioner(hessian: Hessian) -> Callable[[Array], Array]:
    """An approximate inverse: exact for one output and few columns, a diagonal for many."""
    Z, (rows, columns) = hessian.Z, hessian.Z.X.shape
    if columns <= min(max(rows, 100), 100 if sparse.issparse(Z.X) else WIDEST_GRAM):
        return _inverse(hessian.matrix())
    diagonal = hessian.diagonal(_SHARE)
    # A table's numbers beside its sparse text would hold the iteration back for thousands of
    # steps. So the heaviest columns are inverted together: a few for each of about unit scale.
    like_the_bias = np.count_nonzero(diagonal[:-1] > diagonal[-1] / 4)
    count = min(8 * like_the_bias, _HEAVY_COLUMNS, _HEAVY_CELLS // rows)
    if not (sparse.issparse(Z.X) and Z.one and count):
        return lambda residual: residual / diagonal
    heavy = np.argsort(-diagonal[:-1, 0])[:count]
    block, at = Z.only(heavy), np.append(heavy, -1)
    block = replace(block, X=block.X.astype(float).toarray())
    exact = _inverse(replace(hessian, Z=block, ridge=hessian.ridge[at]).matrix(_SHARE))

    def precondition(residual: Array) -> Array:
        improved = residual / diagonal
        improved[at] = exact(residual[at])
        return improved

    return precondition


def _inverse(matrix: Array) -> Callable[[Array], Array]:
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


def smooth_step(hessian: Hessian, gradient: Array, size: float, enough: float) -> Array:
    """Solve H step = −gradient by conjugate gradients: closely when little is left to gain.

    `size` is that of the objective. Given a gain that is `enough` to ignore, they run until a few
    steps together gain less: that suits a model that is exact, where a restart would be a loss.
    """
    precondition = _preconditioner(hessian)
    step, residual, gains = np.zeros_like(gradient), -gradient, list[float]()
    direction = precondition(residual)
    first = norm = np.vdot(residual, direction)
    for _ in range(_MOST_PRODUCTS):
        response = hessian.times(direction)
        curvature = np.vdot(direction, response)
        if not curvature > 0:
            return step if gains else direction
        length = norm / curvature
        step, residual = step + length * direction, residual - length * response
        gains.append(length * norm)
        improved = precondition(residual)
        norm, previous = np.vdot(residual, improved), norm
        forcing = 1e-12 if enough else np.clip(np.sqrt(sum(gains) / size), 1e-4, 0.01)
        if norm <= forcing * first or (len(gains) >= 10 and sum(gains[-10:]) < enough):
            break
        direction = improved + norm / previous * direction
    return step


def coordinate_step(
    matrix: Array, gradient: Array, theta: Array, l1: Array, enough: float
) -> Array:
    """The step to the model's minimum under an L1 penalty, for one output and few columns."""
    w = theta[:, 0].copy()
    minimize_quadratic(matrix, gradient[:, 0].copy(), w, l1[:, 0].copy(), 0.0, enough)
    return w[:, None] - theta


def proximal_step(hessian: Hessian, gradient: Array, theta: Array, l1: Array) -> Array:
    """The same without a matrix: accelerated proximal gradient (FISTA), with restarts."""
    diagonal, bound, first, run = hessian.diagonal(), 1.0, 0.0, 0
    point = ahead = theta
    slope = slope_ahead = gradient
    for _ in range(_MOST_PRODUCTS):
        rate = 1 / (bound * diagonal)
        target = ahead - rate * slope_ahead
        new = target - np.clip(target, -rate * l1, rate * l1)
        move = new - ahead
        response, progress = hessian.times(move), np.vdot(move, move / rate)
        if np.vdot(move, response) > progress:  # more curved than the bound allowed for
            bound *= 2
            continue
        first, new_slope = first or progress * bound, slope_ahead + response
        if progress * bound <= 1e-3 * first:
            return new - theta
        run = 0 if np.vdot(move * diagonal, new - point) < 0 else run + 1
        momentum = run / (run + 3)
        ahead = new + momentum * (new - point)
        slope_ahead = new_slope + momentum * (new_slope - slope)
        point, slope = new, new_slope
    return point - theta
