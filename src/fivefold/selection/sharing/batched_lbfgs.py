"""Batched L-BFGS: fits every L2 strength of a smooth loss in the same passes over the rows.

A single fit is limited by memory bandwidth, as it reads X to multiply it by one vector. Here the
candidates take their L-BFGS steps together, so a pass is a float32 matrix product. One Hessian's
eigenvectors precondition every candidate. Parameters are [candidates, outputs, columns + 1].
"""

from dataclasses import dataclass, replace

import numpy as np

from fivefold.arrays import Array
from fivefold.kernels.threads import block_slices, parallel_map
from fivefold.losses import CrossEntropy
from fivefold.objective.linear import LinearProblem
from fivefold.optimizers.linear.batched_lbfgs import (
    FLOAT32_RELATIVE_ERROR,
    fit_l2_strengths_together,
)
from fivefold.optimizers.linear.design_matrix import DesignMatrix
from fivefold.optimizers.linear.proximal_newton import attainable_tolerance
from fivefold.optimizers.linear.result import LinearFit
from fivefold.optimizers.newton import Newton

_MAX_PASSES_ONE_OUTPUT = 25  # few, since the other solvers are quick for one output
_MAX_PASSES_MANY_OUTPUTS = 300
_SUBSAMPLING_FACTOR = 8  # the starting points are fitted on one row in this many
_MAX_ABS_LOGIT = 40  # exp(−40) is negligible, yet far above the denormals that stall BLAS


def _cross_entropy_and_slope(scores: Array, y: Array) -> tuple[Array, Array]:
    """Return the cross-entropy and its slope from one exponential, overwriting the scores."""
    if scores.shape[1] == 1:
        sign = (1 - 2 * y).astype(scores.dtype)
        scores *= sign
        odds = np.exp(np.clip(scores, -_MAX_ABS_LOGIT, _MAX_ABS_LOGIT))
        total = 1 + odds
        odds /= total
        odds *= sign
        return np.maximum(np.log(total, out=total), scores, out=total)[:, 0], odds
    rows = np.arange(len(y))
    scores -= scores.max(axis=1, keepdims=True)
    true_scores = scores[:, y, rows]
    p = np.exp(np.maximum(scores, -_MAX_ABS_LOGIT, out=scores), out=scores)
    total = p.sum(axis=1, keepdims=True)
    p *= 1 / total
    p[:, y, rows] -= 1
    return np.log(total[:, 0]) - true_scores, p


def _loss_and_slope(problem: LinearProblem, scores: Array, y: Array) -> tuple[Array, Array]:
    """Return the loss [candidates, rows] and its slope, for scores [candidates, outputs, rows]."""
    if type(problem.loss) is CrossEntropy:
        return _cross_entropy_and_slope(scores, y)
    flat, repeated = scores.ravel(), np.tile(y, len(scores))
    slope, _ = problem.loss.derivatives(flat, repeated)
    loss = problem.loss(flat, repeated).reshape(len(scores), -1)
    return loss, slope.astype(scores.dtype).reshape(scores.shape)


@dataclass(frozen=True, eq=False)
class _BatchObjective:
    """The mean loss on some rows, as a function of every candidate's θ."""

    problem: LinearProblem  # Z is used in place of this problem's X
    Z: DesignMatrix

    def subsampled(self) -> "_BatchObjective":
        problem = self.problem
        rows = np.random.default_rng(0).random(len(problem.y)) < 1 / _SUBSAMPLING_FACTOR
        weights = problem.row_weights[rows] / problem.row_weights[rows].sum()
        few = replace(problem, y=problem.y[rows], row_weights=weights)
        return _BatchObjective(few, replace(self.Z, X=self.Z.X[rows]))

    def loss_and_gradient(self, theta: Array) -> tuple[Array, Array]:
        """Return each candidate's mean loss and gradient."""
        X, y, (count, outputs, size) = self.Z.X, self.problem.y, theta.shape
        flat = theta.reshape(-1, size).astype(np.float32)
        W, b = np.ascontiguousarray(flat[:, :-1].T), flat[:, -1:]
        at_once = max(256, 200_000 // (size + 4 * len(flat)))  # rows that fit the CPU cache

        def piece(rows: slice) -> tuple[Array, Array]:
            values, gradient = np.zeros(count), np.zeros(flat.shape)
            for start in range(rows.start, rows.stop, at_once):
                cut = slice(start, min(start + at_once, rows.stop))
                scores = np.add((X[cut] @ W).T, b, order="C")  # BLAS is quicker this way round
                weights = self.problem.row_weights[cut].astype(np.float32)
                loss, slope = _loss_and_slope(
                    self.problem, scores.reshape(count, outputs, -1), y[cut]
                )
                slope = slope.reshape(len(flat), -1)
                values += loss @ weights
                gradient[:, -1] += self.Z.bias_column_value * (slope @ weights)
                slope *= weights
                gradient[:, :-1] += slope @ X[cut]
            return values, gradient

        values, gradients = zip(*parallel_map(piece, block_slices(len(X), 10_000)), strict=True)
        return np.sum(values, axis=0), np.sum(gradients, axis=0).reshape(theta.shape)

    def hessian(self, theta: Array) -> Array:
        """Return the loss's Hessian at one candidate's θ, averaged over the outputs."""
        scores = self.Z.times(theta.T)
        given = scores[:, 0] if len(theta) == 1 else scores
        _, curvature = self.problem.loss.derivatives(given, self.problem.y)
        curvature = np.maximum(curvature, 0).reshape(len(scores), -1).mean(axis=1)
        return self.Z.weighted_gram(
            self.problem.row_weights * (curvature + (0.01 * curvature.mean() or 1))
        )


def _starting_points(objective: _BatchObjective, l2: Array) -> Array:
    """Return cheap starting points: fits on a sample if there are plenty of rows, or else zeros."""
    start = np.zeros((len(l2), objective.problem.output_count, objective.Z.X.shape[1] + 1))
    if np.count_nonzero(objective.problem.row_weights) < _SUBSAMPLING_FACTOR * max(
        500, 20 * start[0].size
    ):
        return start
    few = objective.subsampled()
    # A sample overfits sooner, and a rare column may separate it, so weak penalties are raised.
    l2 = np.maximum(l2, 0.1 / len(few.Z.X) * np.median(np.var(few.Z.X[:500], axis=0)))
    fits = fit_l2_strengths_together(
        few.loss_and_gradient, few.hessian(start[0]), l2, start, 1e-3, 15
    )
    return np.stack([fit.theta.T for fit in fits])


def _float32_resolvable_l2_mask(hessian: Array, l2: Array) -> Array:
    """For each strength, whether the flattest direction is curved enough for float32 to measure."""
    diagonal = np.diag(hessian)
    live = np.flatnonzero(diagonal[:-1])
    scale = np.sqrt(diagonal[live])
    values = np.linalg.eigvalsh(hessian[np.ix_(live, live)] / np.outer(scale, scale))
    flattest = values.min(initial=1) + 2 * l2 / diagonal.max()
    resolved = diagonal[live].min(initial=np.inf) + 2 * l2 > 1e-13 * diagonal.max()
    return (flattest > 10 * FLOAT32_RELATIVE_ERROR) & resolved


def fit_l2_batch(problem: LinearProblem, l2: Array) -> list[LinearFit | None]:
    """Return a fit for each L2 strength, or None for a strength that is not worth trying. A fit
    counts as converged only if float32 is precise enough to confirm it."""
    objective = _BatchObjective(problem, DesignMatrix.from_problem(problem, np.float32))
    many = problem.output_count > 1
    tolerance = attainable_tolerance(Newton().tolerance, problem.X)
    passes = _MAX_PASSES_MANY_OUTPUTS if many else _MAX_PASSES_ONE_OUTPUT
    fits = list[LinearFit | None]([None] * len(l2))
    with np.errstate(all="ignore"):  # a step that overflows is not taken
        start = _starting_points(objective, l2)
        hessian = objective.hessian(start[np.argsort(l2)[len(l2) // 2]])
        if not np.isfinite(hessian).all():  # beyond float32's range
            return fits
        precise = _float32_resolvable_l2_mask(hessian, l2) | (problem.X.dtype == np.float32)
        tried = np.flatnonzero(precise | many)  # even a rough multiclass fit speeds up Newton
        if len(tried) == 0:
            return fits
        found = fit_l2_strengths_together(
            objective.loss_and_gradient, hessian, l2[tried], start[tried], tolerance, passes
        )
    for i, fit in zip(tried, found, strict=True):
        fits[i] = LinearFit(
            objective.Z.to_uncentred_theta(fit.theta),
            fit.objective_history,
            fit.converged and bool(precise[i]),
        )
    return fits
