"""Ridge and lasso from the means and covariances alone, by the normal equations.

The normal equations square the problem's condition number. Where accuracy may have been lost, a fit
is therefore returned as None, and the caller must solve from the rows instead.
"""

import numpy as np
from scipy.linalg import cho_solve, lapack

from fivefold.arrays import Array
from fivefold.budget import check_deadline
from fivefold.kernels.active_set import lasso_path
from fivefold.optimizers.linear.l1_quadratic import SLOW_CONVERGENCE_MARGIN, minimize_l1_quadratic
from fivefold.optimizers.linear.moments import Moments, gram_dtype
from fivefold.optimizers.linear.result import LinearFit

# The largest condition numbers at which the normal equations are accurate enough.
MAX_CONDITION_FOR_SCORING = 1e10  # for a fit that is only scored, such as in cross-validation
_MAX_CONDITION_FOR_FLOAT32 = 1e12
CANCELLATION_THRESHOLD = 1e-8  # a sum this much smaller than its terms has lost half its digits
_MAX_STRENGTHS_FOR_CHOLESKY = 12  # for more strengths, one eigendecomposition is cheaper
_MAX_ACTIVE_SET_COLUMNS = 500  # more columns would be too slow to add one at a time


def max_condition_for_coefficients(l2: float) -> float:
    """Returns the largest acceptable condition number for a fit whose coefficients are kept.

    The limit is stricter without a penalty, because even the smallest coefficient must then be
    accurate.
    """
    return 1e7 if l2 else 1e4


def _ridge_by_eigenvectors(gram: Array, cross: Array, l2: Array) -> tuple[Array, Array]:
    """Returns W = V (Λ + l2)⁻¹ Vᵀ cross and the condition number, for each L2 strength."""
    values, vectors = np.linalg.eigh(gram)
    shifted = np.maximum(values + l2[:, None], np.finfo(float).tiny)
    with np.errstate(over="ignore", invalid="ignore"):  # the condition number shows if singular
        W = vectors @ ((vectors.T @ cross) / shifted[:, :, None])
        return W, np.where(values[0] + l2 > 0, shifted[:, -1] / shifted[:, 0], np.inf)


def _cholesky_and_ridged_gram(gram: Array, ridge: Array | float) -> tuple[Array | None, Array]:
    """Returns the upper Cholesky factor of gram + diag(ridge), or None; and that matrix itself."""
    check_deadline()
    matrix = gram.copy()
    diagonal = np.einsum("ii->i", matrix)
    diagonal += ridge
    diagonal[diagonal == 0] = 1  # a constant column, whose weight is zero
    try:
        return np.linalg.cholesky(matrix.T).T, matrix
    except np.linalg.LinAlgError:
        return None, matrix


def _ridge_by_cholesky(gram: Array, cross: Array, l2: float) -> tuple[Array, float]:
    """Returns the ridge weights W, and the condition number that bounds their error.

    That condition number is the one for columns scaled to unit length.
    """
    upper, matrix = _cholesky_and_ridged_gram(gram, l2)
    if upper is None:
        return np.zeros_like(cross), np.inf
    scale = 1 / np.sqrt(np.diag(matrix))
    reciprocal, _ = lapack.dpocon(upper * scale, np.max(np.abs(matrix) @ scale * scale))
    return cho_solve((upper, False), cross, check_finite=False), 1 / max(reciprocal, 1e-300)


def _ridge_from_float32_gram(gram: Array, cross: Array, l2: float) -> Array:
    """Returns the ridge weights W from a Gram matrix that was computed in float32.

    An L2 strength below the matrix's rounding error is raised to that error.
    """
    noise = np.finfo(np.float32).eps * np.sqrt(len(gram)) / 4 * np.diag(gram)
    for margin in 4.0 ** np.arange(12):
        upper, _ = _cholesky_and_ridged_gram(gram, np.maximum(l2, margin * noise))
        if upper is not None:
            return cho_solve((upper, False), cross, check_finite=False)
    return np.full_like(cross, np.nan)


def _fits_if_accurate(
    moments: Moments, W: Array, l1: Array, l2: Array, X: Array
) -> list[LinearFit | None]:
    """Returns a `LinearFit` for each candidate's weights, or None if the weights are inaccurate.

    They are inaccurate if they are NaN, or fit y so closely that rounding would show in the error.
    """
    theta = moments.append_biases(W)
    errors, terms = moments.mse_and_term_sizes(theta)
    accurate = (
        np.isfinite(errors) if X.dtype == np.float32 else errors >= CANCELLATION_THRESHOLD * terms
    )
    penalties = l1 * np.abs(W).sum(axis=(1, 2)) + l2 * np.square(W).sum(axis=(1, 2))
    values = (np.maximum(errors, 0).sum(axis=1) + penalties).tolist()
    each = zip(theta, values, np.ravel(accurate.all(axis=1)).tolist(), strict=True)
    return [LinearFit(one, [value]) if ok else None for one, value, ok in each]


def ridge_from_moments(
    moments: Moments, l2: Array, X: Array, max_condition: float
) -> list[LinearFit | None]:
    """Solves (covariance + l2) W = cross for each L2 strength. X is used for its dtype and width.

    A fit is None if its condition number exceeds `max_condition`.
    """
    p = moments.feature_count
    gram, cross = moments.covariance[:p, :p], moments.covariance[:p, p:]
    if gram_dtype(X) == np.float32:
        W = np.stack([_ridge_from_float32_gram(gram, cross, strength) for strength in l2])
        return _fits_if_accurate(moments, W, 0 * l2, l2, X)
    max_condition = _MAX_CONDITION_FOR_FLOAT32 if X.dtype == np.float32 else max_condition
    W, condition = np.empty((len(l2), *cross.shape)), np.full(len(l2), np.inf)
    if len(l2) > _MAX_STRENGTHS_FOR_CHOLESKY:
        W, condition = _ridge_by_eigenvectors(gram, cross, l2)
    # Unlike the eigendecomposition, Cholesky's accuracy does not depend on the columns' scales.
    for i in np.flatnonzero(condition > max_condition):
        W[i], condition[i] = _ridge_by_cholesky(gram, cross, l2[i])
    W[condition > max_condition] = np.nan
    return _fits_if_accurate(moments, W, 0 * l2, l2, X)


def lasso_from_moments(
    moments: Moments, l1: Array, l2: Array, X: Array, tolerance: float
) -> list[LinearFit | None]:
    """Fits the lasso or elastic net for each pair of strengths, from strongest to weakest.

    Each fit is warm-started from the one before. The active-set method is tried first, and
    coordinate descent takes over if that fails.
    """
    p, order = moments.feature_count, np.lexsort((-l2, -l1))
    hessian, cross = 2 * moments.covariance[:p, :p], moments.covariance[:p, p:]
    W, path = np.empty((len(l1), *cross.shape)), np.empty((len(l1), p))
    for output in range(cross.shape[1]):
        w, slope, solved = np.zeros(p), -2 * cross[:, output], 0
        min_decrease = tolerance * moments.covariance[p + output, p + output]
        if p <= _MAX_ACTIVE_SET_COLUMNS:
            scratch = np.empty((p, p)), np.empty(p, np.intp), np.zeros(p), np.empty(p)
            strengths = l1[order], 2 * l2[order]
            solved = lasso_path(
                hessian,
                slope,
                w,
                *strengths,
                min_decrease / SLOW_CONVERGENCE_MARGIN,
                path,
                *scratch,
            )
            W[order[:solved], :, output] = path[:solved]
        for i in order[solved:]:
            done = minimize_l1_quadratic(
                hessian, slope, w, np.full(p, l1[i]), 2 * l2[i], min_decrease
            )
            W[i, :, output] = w if done else np.nan
    return _fits_if_accurate(moments, W, l1, l2, X)
