"""Ridge regression by QR and SVD: slower than the normal equations, but numerically stable."""

import numpy as np

from fivefold.arrays import Array
from fivefold.budget import check_deadline
from fivefold.kernels.compensated_sums import add_residual_dot_products
from fivefold.kernels.threads import block_slices
from fivefold.objective.linear import LinearProblem
from fivefold.optimizers.linear.moments import cache_sized_row_slices, sampled_column_medians
from fivefold.optimizers.linear.result import LinearFit

_EPSILON = np.finfo(float).eps
_REFINEMENT_STEPS = 2


def _column_means(values: Array, problem: LinearProblem) -> Array:
    """Returns the weighted column means, exact for a constant column; zeros if there is no bias."""
    if not problem.has_bias:
        return np.zeros(values.shape[1])
    weights = problem.row_weights
    shift = sampled_column_medians(values, np.flatnonzero(weights)).astype(float)
    return shift + sum(
        weights[cut] @ (values[cut] - shift) for cut in cache_sized_row_slices(*values.shape)
    )


def _blockwise_r_factor(X: Array, Y: Array, weights: Array, mean: Array) -> Array:
    """Returns R from the QR factorisation of the centred, weighted [X Y], built block by block."""
    R = np.zeros((len(mean), len(mean)))
    for cut in block_slices(len(X), max(2000, 8 * len(mean))):
        check_deadline()
        block = np.sqrt(weights[cut, None]) * (np.hstack([X[cut], Y[cut]]) - mean)
        R = np.asarray(np.linalg.qr(np.vstack([block, R]), mode="r"))
    return R


def _pseudo_inverse_factors(A: Array, mean: Array, X: Array) -> tuple[Array, Array]:
    """Returns B and U such that B Uᵀ y is the minimum-norm w that minimises ‖A w − y‖.

    B Bᵀ is the pseudo-inverse of AᵀA. The rank is judged on columns of unit length, so that their
    units do not matter. A direction is dropped only if rounding, of X's entries or in the
    factorisation, could have produced it.
    """
    length = np.linalg.norm(A, axis=0)
    length[length == 0] = 1
    U, values, Vt = np.linalg.svd(A / length, full_matrices=False)
    noise = np.finfo(X.dtype).eps * (np.abs(Vt) @ (1 + np.abs(mean) / length))
    kept = values > noise + _EPSILON * values[0] * (len(mean) + np.sqrt(len(X)))
    B = (Vt[kept] / length).T / values[kept]
    null = (np.where(np.abs(Vt[~kept]) > 1e4 * _EPSILON, Vt[~kept], 0) / length).T
    basis = np.linalg.qr(null).Q
    return B - basis @ (basis.T @ B), U[:, kept]


def _refine_solution(problem: LinearProblem, y: Array, theta: Array, B: Array, mean: Array) -> None:
    """Corrects one output's θ in place, by a step of iterative refinement.

    The gradient is computed in twice the working precision.
    """
    total, compensation = np.zeros((2, len(theta)))
    for cut in cache_sized_row_slices(*problem.X.shape):
        rows = np.empty((cut.stop - cut.start, len(theta)))
        rows[:, :-1], rows[:, -1] = problem.X[cut], problem.has_bias
        weights = np.array(problem.row_weights[cut], float)
        add_residual_dot_products(
            rows, np.array(y[cut], float), weights, theta.copy(), total, compensation
        )
    total += compensation
    move = B @ (B.T @ (total[:-1] - mean * total[-1]))
    theta += np.append(move, total[-1] - mean @ move)


def _solve_tall(
    problem: LinearProblem, Y: Array, l2: Array, mean: Array, y_mean: Array
) -> list[Array]:
    """Returns θ for each L2 strength by QR, for an X with at least as many rows as columns."""
    X, p, thetas = problem.X, len(mean), []
    R = _blockwise_r_factor(X, Y, problem.row_weights, np.append(mean, y_mean))
    for strength in l2:
        check_deadline()
        B, U = _pseudo_inverse_factors(
            np.vstack([R[:p, :p], np.sqrt(strength) * np.eye(p)]), mean, X
        )
        W = B @ (U[:p].T @ R[:p, p:])
        thetas.append(np.vstack([W, y_mean - mean @ W]))
        if strength == 0:
            for output in list(range(Y.shape[1])) * _REFINEMENT_STEPS:
                _refine_solution(problem, Y[:, output], thetas[-1][:, output], B, mean)
    return thetas


def _solve_wide(
    problem: LinearProblem, Y: Array, l2: Array, mean: Array, y_mean: Array
) -> list[Array]:
    """Returns θ for each L2 strength, for an X with more columns than rows.

    W = V S (S² + l2)⁻¹ Uᵀ y, where U S Vᵀ is the SVD of A, the centred and weighted X. If the
    penalty is strong enough, U and S² come more cheaply from the small matrix A Aᵀ.
    """
    root = np.sqrt(problem.row_weights)[:, None]
    A, target = problem.X - mean, root * (Y - y_mean)
    A *= root
    squares, U = np.linalg.eigh(A @ A.T)
    if l2.min() > squares[-1] * (1e-12 if problem.X.dtype == np.float32 else 1e-8):
        weights = [A.T @ (U @ (U.T @ target / (squares + s)[:, None])) for s in l2]
    else:
        U, values, Vt = np.linalg.svd(A, full_matrices=False)
        rank = np.sum(values > _EPSILON * max(A.shape) * values[0])
        values, along = values[:rank, None], U[:, :rank].T @ target
        weights = [Vt[:rank].T @ (values / (values**2 + s) * along) for s in l2]
    return [np.vstack([W, y_mean - mean @ W]) for W in weights]


def ridge_by_qr_or_svd(problem: LinearProblem, l2: Array) -> list[LinearFit]:
    """Returns the ridge fit for each L2 strength: the minimum-norm one, if it is not unique."""
    X, Y = problem.X, problem.y.reshape(len(problem.y), -1)
    solve = _solve_wide if X.shape[1] > X.shape[0] else _solve_tall
    thetas = np.stack(solve(problem, Y, l2, _column_means(X, problem), _column_means(Y, problem)))
    values = l2 * np.square(thetas[:, :-1]).sum(axis=(1, 2))
    for cut in cache_sized_row_slices(*X.shape):
        residuals = Y[cut] - X[cut] @ thetas[:, :-1] - thetas[:, -1:]
        values += np.square(residuals).sum(axis=2) @ problem.row_weights[cut]
    return [LinearFit(theta, [value]) for theta, value in zip(thetas, values.tolist(), strict=True)]
