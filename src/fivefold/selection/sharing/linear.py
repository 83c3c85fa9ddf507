"""Fits linear learners that differ only in their penalty, along one regularisation path."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from fivefold.arrays import Array, Matrix, Output
from fivefold.folds import Fold
from fivefold.hypotheses import Linear
from fivefold.learners.base import checked_numbers
from fivefold.learners.learner import Learner
from fivefold.learners.own_loss import OwnLoss
from fivefold.learners.parts import default_optimizer
from fivefold.losses import CrossEntropy, Gamma, Hazard, Huber, Poisson, Squared, Tweedie
from fivefold.objective.linear import LinearProblem
from fivefold.optimizers.linear.columns import Columns
from fivefold.optimizers.linear.continuation import can_follow, follow_path
from fivefold.optimizers.linear.fit import Fit
from fivefold.optimizers.linear.least_squares import all_moments, problem_moments, ridge_path
from fivefold.optimizers.linear.normal import FOR_SCORES, lasso_from
from fivefold.optimizers.linear.proximal import attainable, newton_path
from fivefold.optimizers.linear.steps import WIDEST_GRAM
from fivefold.optimizers.newton import Analytic, Newton
from fivefold.penalties import L1, L2, ElasticNet
from fivefold.selection.dataset import Dataset, features_key
from fivefold.selection.sharing.fits import Fits, unfitted
from fivefold.selection.sharing.lockstep import lockstep
from fivefold.selection.sharing.plain import PlainFits

NEWTON = Newton()
_SMOOTH_LOSSES = Squared, CrossEntropy, Huber, Poisson, Gamma, Tweedie, Hazard, OwnLoss
_LOCKSTEP_CELLS = 2_000_000  # batching helps once the rows outgrow the CPU cache


def strengths(candidates: Sequence[Any]) -> Array:
    """Return each candidate's l1 and l2 strengths: [2, candidates]."""
    penalties = [candidate.penalty or L2(0) for candidate in candidates]
    return np.array([[p.l1 for p in penalties], [p.l2 for p in penalties]], float)


def has_bias(candidate: Any) -> bool:
    return candidate.hypothesis is None or bool(candidate.hypothesis.bias)


def adopted(candidate: Any, fit: Fit, Z: Matrix, y: Array, classes: Array | None) -> Any:
    """Return a copy of the candidate that holds `fit`, for data shaped like Z and y. The caller
    must still set the copy's fitted features."""
    optimizer = candidate.optimizer or default_optimizer(
        Linear(), candidate.loss or Squared(), candidate.penalty, sparse.issparse(Z)
    )
    learner, solution = unfitted(candidate), fit.solution(optimizer, has_bias(candidate))
    learner.adopt(solution, Z.shape[1], fit.theta.shape[1], classes)
    learner.target_shape_ = y.shape[1:]
    return learner


def scores_of(X: Matrix, thetas: Array | Sequence[Array], flat: bool) -> Array:
    """Return X W + b for every θ in one product: [candidates, rows], then outputs unless `flat`."""
    theta = np.concatenate(list(thetas), axis=1)
    scores = theta[:-1].T @ X.T
    scores += theta[-1][:, None]
    if flat:
        return scores
    return scores.reshape(len(thetas), len(scores) // len(thetas), X.shape[0]).swapaxes(1, 2)


def _smooth_path(problem: LinearProblem, l2: Array, tolerance: float) -> list[Fit | None]:
    """Fit each L2 strength of a smooth loss. A large dense table is tried by batched L-BFGS, and
    the strengths that remain are fitted by following the path."""
    Z, fits = Columns.compact(problem), list[Fit | None]([None] * len(l2))
    if Z is None and problem.outputs == 1 and problem.X.size >= _LOCKSTEP_CELLS:
        fits = [fit if fit and fit.converged else None for fit in lockstep(problem, l2)]
    if all(fits):
        return fits
    Z, left = Z or Columns.of(problem, problem.X.dtype), l2[[fit is None for fit in fits]]
    followed = iter(follow_path(problem, Z, left, tolerance))
    return [fit or next(followed) for fit in fits]


def _many_class_path(problem: LinearProblem, l2: Array, tolerance: float) -> list[Fit | None]:
    """Fit each L2 strength by batched L-BFGS. Newton's method finishes any unconverged fits."""
    fits = lockstep(problem, l2)
    if rough := {i: fit.theta for i, fit in enumerate(fits) if fit and not fit.converged}:
        weak, starts = l2[list(rough)], list(rough.values())
        finished = newton_path(problem, 0 * weak, weak, tolerance, NEWTON.steps, starts)
        for i, fit in zip(rough, finished, strict=True):
            fits[i] = fit
    return fits


def _solve(problem: LinearProblem, l1: Array, l2: Array, newton: Newton) -> list[Fit]:
    """Fit each pair of strengths by the quickest solver that applies, or by Newton's method."""
    X, dense, fits = problem.X, not sparse.issparse(problem.X), dict[int, Fit]()
    narrow = dense and X.shape[1] <= min(X.shape[0], WIDEST_GRAM)

    def route(wanted: Array, solve: Callable[[Array, Array], Sequence[Fit | None]]) -> None:
        some = [i for i in np.flatnonzero(wanted).tolist() if i not in fits]
        found = solve(l1[some], l2[some]) if some else []
        fits.update((i, fit) for i, fit in zip(some, found, strict=True) if fit)

    tolerance = attainable(newton.tolerance, X)
    if problem.least_squares:
        route(dense & (l1 == 0), lambda _, l2: ridge_path(problem, l2, FOR_SCORES))
        route(
            narrow & (l1 > 0),
            lambda l1, l2: lasso_from(problem_moments(problem), l1, l2, X, tolerance),
        )
    elif newton == NEWTON and type(problem.loss) is not OwnLoss and can_follow(problem):
        route((l1 == 0) & (l2 > 0), lambda _, l2: _smooth_path(problem, l2, tolerance))
    elif newton == NEWTON and narrow and type(problem.loss) is CrossEntropy:
        route((l1 == 0) & (l2 > 0), lambda _, l2: _many_class_path(problem, l2, tolerance))
    route(l1 >= 0, lambda l1, l2: newton_path(problem, l1, l2, tolerance, newton.steps))
    return [fits[i] for i in range(len(l1))]


def _shared_moments(features: Any, data: Dataset, fold: Fold, X: Matrix, weights: Array) -> Any:
    """Return a function that gives the Gram matrix, cached for all the targets that share these
    features' output; or None if no other target shares it."""
    if (cache := data.cache_for(features)) is data.cache:
        return None
    key = "moments", features_key(features), fold, hash(weights.tobytes())
    return lambda: cache.get(key, lambda: all_moments(X, np.zeros(len(weights)), weights))


@dataclass(frozen=True, eq=False)
class LinearFits:
    """Linear candidates fitted on one fold, with a parameter matrix θ for each."""

    candidates: Sequence[Any]
    fits: list[Fit]
    features: list[Any]
    held: Matrix
    known: Array | None  # the classes among the training rows
    data: Dataset

    @staticmethod
    def key(candidate: Any) -> Hashable:
        """Return a key that is equal for candidates that can share a path if their features are
        equal, or None if this candidate cannot share."""
        if type(candidate) is not Learner:
            return None
        loss, penalty = candidate.loss or Squared(), candidate.penalty or L2(0)
        shares = (
            type(candidate.hypothesis or Linear()) is Linear
            and type(loss) in _SMOOTH_LOSSES
            and type(penalty) in (L1, L2, ElasticNet)
            and candidate.class_weight is None
            and candidate.gradient == "automatic"
        )
        closed_form = shares and type(loss) is Squared and penalty.l1 == 0
        ways = (type(None), Newton, Analytic) if closed_form else (type(None), Newton)
        if shares and type(candidate.optimizer) in ways:
            return loss, has_bias(candidate), candidate.optimizer
        return None

    @classmethod
    def of(cls, candidates: Sequence[Any], data: Dataset, fold: Fold) -> Fits:
        first, y, known = candidates[0], data.y[fold.train], None
        encoded, loss = data.encoded(first.features, fold), first.loss or Squared()
        X, outputs, weights = (
            checked_numbers(encoded.train),
            y[0].size,
            data.targets[fold.train].weight,
        )
        if getattr(loss, "classifies", False):
            present = np.bincount(y) > 0
            known, y = np.flatnonzero(present), (np.cumsum(present) - 1)[y]
            known = known if data.labels is None else data.labels[known]
            outputs = len(known) if len(known) > 2 else len(known) - 1
        if outputs == 0 or (sparse.issparse(X) and first.optimizer == Analytic()):
            return PlainFits.of(candidates, data, fold)  # the learner handles these cases
        if hasattr(loss, "check_targets"):
            loss.check_targets(y)
        weights = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
        shared = _shared_moments(first.features, data, fold, X, weights)
        problem = LinearProblem(X, y, weights, loss, outputs, has_bias(first), 0.0, 0.0, shared)
        newton = first.optimizer if type(first.optimizer) is Newton else NEWTON
        l1, l2 = strengths(candidates)
        fits = _solve(problem, l1, l2, newton)
        return cls(candidates, fits, encoded.features, checked_numbers(encoded.held), known, data)

    def predict(self, output: Output) -> Array:
        loss, outputs = self.candidates[0].loss, self.fits[0].theta.shape[1]
        thetas = [fit.theta for fit in self.fits]
        scores = scores_of(self.held, thetas, outputs == 1 and self.data.y.ndim == 1)
        if self.known is None:
            return loss.predict(scores) if hasattr(loss, "predict") else scores
        if output == "predictions":
            scores = (scores > 0).astype(np.intp) if outputs == 1 else scores.argmax(axis=-1)
        elif output == "probabilities":
            scores = np.stack([loss.probabilities(each) for each in scores])
        return self.data.among_all(scores, self.known, output)

    def learner(self, index: int) -> Any:
        candidate, fit = self.candidates[index], self.fits[index]
        learner = adopted(candidate, fit, self.held, self.data.y, self.known)
        learner.features_ = self.features
        return learner
