"""Every L2 strength of a smooth loss in one pass over the rows.

One fit is bound by memory: it reads X to multiply it by a single vector. Here the candidates
take their L-BFGS steps together, so a pass is a matrix product, in float32. One Hessian's
eigenvectors precondition them all. Arrays of parameters are [candidates, outputs, columns + 1].
"""

from dataclasses import dataclass, replace

import numpy as np

from fivefold.arrays import Array
from fivefold.kernels.threads import blocks, parallel_map
from fivefold.losses import CrossEntropy
from fivefold.objective.linear import LinearProblem
from fivefold.optimizers.linear.batch import ROUNDING, descend_together
from fivefold.optimizers.linear.columns import Columns
from fivefold.optimizers.linear.fit import Fit
from fivefold.optimizers.linear.proximal import attainable
from fivefold.optimizers.newton import Newton

_PASSES_ONE_OUTPUT, _PASSES_MANY = 25, 300  # for one output, the other ways are quick too
_THINNING = 8  # a first fit sees one row in this many
_FAR = 40  # exp(−40) is nothing beside 1, yet far from the denormal numbers that stall BLAS


def _cross_entropy(scores: Array, y: Array) -> tuple[Array, Array]:
    """Loss and slope from one exponential, overwriting the scores."""
    if scores.shape[1] == 1:
        sign = (1 - 2 * y).astype(scores.dtype)
        scores *= sign
        odds = np.exp(np.clip(scores, -_FAR, _FAR))
        total = 1 + odds
        odds /= total
        odds *= sign
        return np.maximum(np.log(total, out=total), scores, out=total)[:, 0], odds
    rows = np.arange(len(y))
    scores -= scores.max(axis=1, keepdims=True)
    own = scores[:, y, rows]
    p = np.exp(np.maximum(scores, -_FAR, out=scores), out=scores)
    total = p.sum(axis=1, keepdims=True)
    p *= 1 / total
    p[:, y, rows] -= 1
    return np.log(total[:, 0]) - own, p


def _loss_and_slope(problem: LinearProblem, scores: Array, y: Array) -> tuple[Array, Array]:
    """For scores [candidates, outputs, rows]: the loss [candidates, rows], and its slope."""
    if type(problem.loss) is CrossEntropy:
        return _cross_entropy(scores, y)
    flat, repeated = scores.ravel(), np.tile(y, len(scores))
    slope, _ = problem.loss.derivatives(flat, repeated)
    loss = problem.loss(flat, repeated).reshape(len(scores), -1)
    return loss, slope.astype(scores.dtype).reshape(scores.shape)


@dataclass(frozen=True, eq=False)
class _Rows:
    """The loss on some rows, as a function of θ."""

    problem: LinearProblem  # its X is not used
    Z: Columns

    def thinned(self) -> "_Rows":
        problem = self.problem
        rows = np.random.default_rng(0).random(len(problem.y)) < 1 / _THINNING
        weights = problem.weights[rows] / problem.weights[rows].sum()
        few = replace(problem, y=problem.y[rows], weights=weights)
        return _Rows(few, replace(self.Z, X=self.Z.X[rows]))

    def evaluate(self, theta: Array) -> tuple[Array, Array]:
        """Each candidate's mean loss and its gradient."""
        X, y, (count, outputs, size) = self.Z.X, self.problem.y, theta.shape
        flat = theta.reshape(-1, size).astype(np.float32)
        W, b = np.ascontiguousarray(flat[:, :-1].T), flat[:, -1:]
        at_once = max(256, 200_000 // (size + 4 * len(flat)))  # rows whose arrays fit the cache

        def piece(rows: slice) -> tuple[Array, Array]:
            values, gradient = np.zeros(count), np.zeros(flat.shape)
            for start in range(rows.start, rows.stop, at_once):
                cut = slice(start, min(start + at_once, rows.stop))
                scores = np.add((X[cut] @ W).T, b, order="C")  # BLAS is quicker this way round
                weights = self.problem.weights[cut].astype(np.float32)
                loss, slope = _loss_and_slope(
                    self.problem, scores.reshape(count, outputs, -1), y[cut]
                )
                slope = slope.reshape(len(flat), -1)
                values += loss @ weights
                gradient[:, -1] += self.Z.one * (slope @ weights)
                slope *= weights
                gradient[:, :-1] += slope @ X[cut]
            return values, gradient

        values, gradients = zip(*parallel_map(piece, blocks(len(X), 10_000)), strict=True)
        return np.sum(values, axis=0), np.sum(gradients, axis=0).reshape(theta.shape)

    def hessian(self, theta: Array) -> Array:
        """The loss's Hessian at one candidate's θ, averaged over the outputs."""
        scores = self.Z.times(theta.T)
        given = scores[:, 0] if len(theta) == 1 else scores
        _, curvature = self.problem.loss.derivatives(given, self.problem.y)
        curvature = np.maximum(curvature, 0).reshape(len(scores), -1).mean(axis=1)
        return self.Z.gram(self.problem.weights * (curvature + (0.01 * curvature.mean() or 1)))


def _rough(rows: _Rows, l2: Array) -> Array:
    """Starting points, cheaply: from a sample of the rows if there are plenty, else zeros."""
    start = np.zeros((len(l2), rows.problem.outputs, rows.Z.X.shape[1] + 1))
    if np.count_nonzero(rows.problem.weights) < _THINNING * max(500, 20 * start[0].size):
        return start
    few = rows.thinned()
    # A sample overfits sooner, and a rare column may separate it: no penalty is left that weak.
    l2 = np.maximum(l2, 0.1 / len(few.Z.X) * np.median(np.var(few.Z.X[:500], axis=0)))
    fits = descend_together(few.evaluate, few.hessian(start[0]), l2, start, 1e-3, 15)
    return np.stack([fit.theta.T for fit in fits])


def _seen_through_rounding(hessian: Array, l2: Array) -> Array:
    """Whether each strength's flattest direction is curved enough for float32 to measure."""
    diagonal = np.diag(hessian)
    live = np.flatnonzero(diagonal[:-1])
    scale = np.sqrt(diagonal[live])
    values = np.linalg.eigvalsh(hessian[np.ix_(live, live)] / np.outer(scale, scale))
    flattest = values.min(initial=1) + 2 * l2 / diagonal.max()
    resolved = diagonal[live].min(initial=np.inf) + 2 * l2 > 1e-13 * diagonal.max()
    return (flattest > 10 * ROUNDING) & resolved


def lockstep(problem: LinearProblem, l2: Array) -> list[Fit | None]:
    """A fit for each strength that is worth trying. It has `converged` if float32 can vouch."""
    rows, many = _Rows(problem, Columns.of(problem, np.float32)), problem.outputs > 1
    tolerance = attainable(Newton().tolerance, problem.X)
    passes, fits = _PASSES_MANY if many else _PASSES_ONE_OUTPUT, list[Fit | None]([None] * len(l2))
    with np.errstate(all="ignore"):  # a step that overflows is not taken
        start = _rough(rows, l2)
        hessian = rows.hessian(start[np.argsort(l2)[len(l2) // 2]])
        if not np.isfinite(hessian).all():  # beyond float32's range
            return fits
        seen = _seen_through_rounding(hessian, l2) | (problem.X.dtype == np.float32)
        tried = np.flatnonzero(seen | many)  # with many classes, a rough fit saves Newton much
        if len(tried) == 0:
            return fits
        found = descend_together(rows.evaluate, hessian, l2[tried], start[tried], tolerance, passes)
    for i, fit in zip(tried, found, strict=True):
        fits[i] = Fit(rows.Z.uncentred(fit.theta), fit.history, fit.converged and bool(seen[i]))
    return fits
