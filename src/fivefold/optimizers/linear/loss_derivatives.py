"""A smooth loss's value and slopes at given scores, and its Hessian for use as a preconditioner.

Scores here are [outputs, rows], so that sums over a few classes run along contiguous memory.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from fivefold.arrays import Array
from fivefold.budget import check_deadline
from fivefold.kernels.logistic import MAX_ABS_LOGIT, logistic_loss_and_slope
from fivefold.kernels.threads import block_slices
from fivefold.objective.linear import LinearProblem
from fivefold.optimizers.linear.design_matrix import DesignMatrix

# Costs in nanoseconds: of the loss for one score, of one stored cell in a pass over the rows, and
# of multiplying a pair of cells for a Hessian.
_NS_PER_SCORE = 6
_NS_PER_DENSE_CELL, _NS_PER_SPARSE_CELL = 0.6, 2.5
_NS_PER_DENSE_PRODUCT, _NS_PER_SPARSE_PRODUCT = 0.03, 0.7


@dataclass(frozen=True, eq=False)
class LossAtScores:
    """The mean loss at given scores, with each row's slope multiplied by the row's weight."""

    scores: Array
    mean_loss: float
    weighted_slopes: Array
    probabilities: Array | None = None  # of each class; if binary, of the wrong class only


def evaluate_loss(problem: LinearProblem, scores: Array) -> LossAtScores:
    y, weights, loss = problem.y, problem.row_weights, problem.loss
    if not getattr(loss, "classifies", False):
        slope, _ = loss.derivatives(scores[0], y)
        return LossAtScores(scores, weights @ loss(scores[0], y), (weights * slope)[None])
    if len(scores) == 1:
        slope, p_wrong = np.empty(len(y)), np.empty(len(y))
        return LossAtScores(
            scores,
            logistic_loss_and_slope(scores[0], y, weights, slope, p_wrong),
            slope[None],
            p_wrong,
        )
    true_class = y * len(y) + np.arange(len(y))
    p = scores - scores.max(axis=0)
    true_score = p.take(true_class)
    total = np.exp(np.maximum(p, -MAX_ABS_LOGIT, out=p), out=p).sum(axis=0)
    p *= 1 / total
    slope = p * weights
    slope.ravel()[true_class] -= weights
    return LossAtScores(scores, weights @ (np.log(total) - true_score), slope, p)


def hessian_cost_in_passes(Z: DesignMatrix, outputs: int) -> float:
    """Returns the approximate cost of building and factorising a Hessian, in passes over X."""
    rows, size = Z.X.shape[0], Z.X.shape[1] + 1
    if sparse.issparse(Z.X):
        cells = Z.X.nnz / rows + 1
        a_pass, hessian = _NS_PER_SPARSE_CELL * cells, _NS_PER_SPARSE_PRODUCT * cells**2
    else:
        a_pass, hessian = _NS_PER_DENSE_CELL * size, _NS_PER_DENSE_PRODUCT * size**2 + 2 * size
    if outputs > 1:
        hessian = _NS_PER_DENSE_PRODUCT * (outputs * size) ** 2 + 2 * outputs * size
    hessian += _NS_PER_DENSE_PRODUCT * (outputs * size) ** 3 / 2 / rows  # its Cholesky factor
    return hessian / (a_pass * np.sqrt(outputs) + _NS_PER_SCORE * outputs)


def _softmax_hessian_matrix(Z: DesignMatrix, p: Array, weights: Array) -> Array:
    """Returns the cross-entropy's Hessian, Σ weight (diag(p) − p pᵀ) ⊗ z zᵀ, in blocks by class."""
    classes, size = len(p), Z.X.shape[1] + 1
    total, dtype = np.zeros((classes * size, classes * size)), Z.X.dtype
    shares = (np.maximum(p, 1e-12) * np.sqrt(weights / weights.max())).astype(dtype)
    for cut in block_slices(len(weights), 1024):
        check_deadline()
        X = Z.X[cut].toarray() if sparse.issparse(Z.X) else Z.X[cut]
        columns = np.vstack([X.T, np.full(len(X), Z.bias_column_value, dtype)])
        products = (shares[:, None, cut] * columns).reshape(len(total), -1)
        total -= products @ products.T
    # A diagonal block is minus the sum of the others in its row. Using p − p² would lose digits.
    by_class, each = total.reshape(classes, size, classes, size), np.arange(classes)
    by_class[each, :, each] = 0
    diagonal_blocks = -by_class.sum(axis=2)
    by_class[each, :, each] = diagonal_blocks
    # Shifting all classes equally leaves the loss unchanged, so no step goes in that direction, and
    # any curvature along it makes the matrix invertible.
    by_class += diagonal_blocks.mean(axis=0)[:, None] / classes
    return total * weights.max()


def hessian_at(problem: LinearProblem, Z: DesignMatrix, at: LossAtScores) -> Array:
    """Returns the loss's Hessian, for parameters in the order [outputs, columns + 1]."""
    if at.probabilities is None:
        _, curvature = problem.loss.derivatives(at.scores[0], problem.y)
        fallback = 0.01 * np.mean(curvature) or 1.0  # for Huber's linear tails
        return Z.weighted_gram(problem.row_weights * np.where(curvature > 0, curvature, fallback))
    if problem.output_count > 1:
        return _softmax_hessian_matrix(Z, at.probabilities, problem.row_weights)
    return Z.weighted_gram(problem.row_weights * at.probabilities * (1 - at.probabilities))


def regularised_cholesky(hessian: Array, ridge: Array, rounding: float) -> Array | None:
    """Returns the lower Cholesky factor of hessian + diag(ridge), or None if there is none.

    Along linearly dependent columns only the ridge gives curvature, so the diagonal is first raised
    by the relative error `rounding`.
    """
    for margin in (1, 100):
        matrix, raised = hessian.copy(), hessian.diagonal() * (1 + margin * rounding) + ridge
        matrix.ravel()[:: len(matrix) + 1] = raised
        factor, failed = lapack.dpotrf(matrix.T, lower=True, clean=False, overwrite_a=True)
        if not failed:
            return factor
    return None
