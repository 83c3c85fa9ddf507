"""Linear learners that differ only in their penalty: one path for all of them."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from fivefold.arrays import Array, Matrix, Output
from fivefold.hypotheses import Linear
from fivefold.learners.learner import Learner
from fivefold.losses import CrossEntropy, Huber, Poisson, Squared
from fivefold.objective.linear import LinearProblem
from fivefold.optimizers.linear.fit import Fit
from fivefold.optimizers.linear.least_squares import problem_moments, ridge_path
from fivefold.optimizers.linear.normal import FOR_SCORES, lasso_from
from fivefold.optimizers.linear.proximal import attainable, newton_path
from fivefold.optimizers.linear.steps import WIDEST_GRAM
from fivefold.optimizers.newton import Analytic, Newton
from fivefold.penalties import L1, L2, ElasticNet
from fivefold.selection.dataset import Dataset
from fivefold.selection.folds import Fold
from fivefold.selection.sharing.fits import Fits, numbers, unfitted
from fivefold.selection.sharing.lockstep import lockstep
from fivefold.selection.sharing.plain import PlainFits

NEWTON = Newton()
_LOCKSTEP_CELLS = 100_000  # on less than this, Newton is as quick


def strengths(candidates: Sequence[Any]) -> Array:
    """l1 and l2 of each candidate: [2, candidates]."""
    penalties = [candidate.penalty or L2(0) for candidate in candidates]
    return np.array([[p.l1 for p in penalties], [p.l2 for p in penalties]], float)


def has_bias(candidate: Any) -> bool:
    return candidate.hypothesis is None or bool(candidate.hypothesis.bias)


def adopted(candidate: Any, fit: Fit, closed_form: bool, classes: Array | None) -> Any:
    """A copy of the candidate, fitted but for its features."""
    optimizer = candidate.optimizer or (Analytic() if closed_form else NEWTON)
    learner, (size, outputs) = unfitted(candidate), fit.theta.shape
    learner.adopt(fit.solution(optimizer, has_bias(candidate)), size - 1, outputs, classes)
    return learner


def scores_of(X: Matrix, thetas: Array | Sequence[Array], flat: bool) -> Array:
    """X W + b for every θ in one product: [candidates, rows], then outputs unless `flat`."""
    theta = np.concatenate(list(thetas), axis=1)
    scores = theta[:-1].T @ X.T
    scores += theta[-1][:, None]
    if flat:
        return scores
    return scores.reshape(len(thetas), len(scores) // len(thetas), X.shape[0]).swapaxes(1, 2)


def _without_l1(problem: LinearProblem, l2: Array, narrow: bool) -> list[Fit | None]:
    X = problem.X
    if problem.least_squares and not sparse.issparse(X):
        return [*ridge_path(problem, l2, FOR_SCORES)]
    fits: list[Fit | None] = [None] * len(l2)
    if narrow and problem.y.ndim == 1 and X.size * problem.outputs >= _LOCKSTEP_CELLS:
        _fill(fits, l2 > 0, lambda some: lockstep(problem, l2[some]))
    return fits


def _fill(fits: list[Any], wanted: Array, solve: Any) -> None:
    """Put `solve(positions)` in the wanted positions, if there are any."""
    positions = np.flatnonzero(wanted)
    for position, fit in zip(positions, solve(positions) if len(positions) else [], strict=True):
        fits[position] = fit


def _solve(problem: LinearProblem, l1: Array, l2: Array) -> list[Fit]:
    """The quickest route for each pair of strengths; Newton's path takes what is left."""
    X, fits = problem.X, list[Any]([None] * len(l1))
    narrow = not sparse.issparse(X) and X.shape[1] <= min(X.shape[0], WIDEST_GRAM)
    _fill(fits, l1 == 0, lambda some: _without_l1(problem, l2[some], narrow))
    if problem.least_squares and narrow and l1.any():
        moments, tolerance = problem_moments(problem), attainable(NEWTON.tolerance, X)
        _fill(fits, l1 > 0, lambda some: lasso_from(moments, l1[some], l2[some], X, tolerance))
    _fill(
        fits,
        np.array([fit is None for fit in fits]),
        lambda some: newton_path(problem, l1[some], l2[some], NEWTON.tolerance, NEWTON.steps),
    )
    return fits


@dataclass(frozen=True, eq=False)
class LinearFits:
    """A θ for each candidate."""

    candidates: Sequence[Any]
    fits: list[Fit]
    features: list[Any]
    held: Matrix
    known: Array | None  # the classes that the training rows had
    data: Dataset

    @staticmethod
    def key(candidate: Any) -> Hashable:
        """Equal for candidates that can share, given equal features; None if this one cannot."""
        if type(candidate) is not Learner:
            return None
        loss, penalty = candidate.loss or Squared(), candidate.penalty or L2(0)
        shares = (
            type(candidate.hypothesis or Linear()) is Linear
            and type(loss) in (Squared, CrossEntropy, Huber, Poisson)
            and type(penalty) in (L1, L2, ElasticNet)
            and candidate.class_weight is None
            and candidate.gradient == "automatic"
        )
        closed_form = shares and type(loss) is Squared and penalty.l1 == 0
        if shares and candidate.optimizer in (None, NEWTON, Analytic() if closed_form else None):
            return loss, has_bias(candidate), candidate.optimizer
        return None

    @classmethod
    def of(cls, candidates: Sequence[Any], data: Dataset, fold: Fold) -> Fits:
        first, y, known = candidates[0], data.y[fold.train], None
        encoded, loss = data.encoded(first.features, fold), first.loss or Squared()
        X, outputs, weights = numbers(encoded.train), y[0].size, data.weights_of(fold.train)
        if data.classes:
            present = np.bincount(y) > 0
            known, y = np.flatnonzero(present), (np.cumsum(present) - 1)[y]
            known = known if data.labels is None else data.labels[known]
            outputs = len(known) if len(known) > 2 else len(known) - 1
        if outputs == 0 or (sparse.issparse(X) and first.optimizer == Analytic()):
            return PlainFits.of(candidates, data, fold)  # where the learner says what is wrong
        if hasattr(loss, "check_targets"):
            loss.check_targets(y)
        weights = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
        problem = LinearProblem(X, y, weights, loss, outputs, has_bias(first), 0.0, 0.0)
        fits = _solve(problem, *strengths(candidates))
        return cls(candidates, fits, encoded.features, numbers(encoded.held), known, data)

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
        candidate = self.candidates[index]
        closed_form = (
            type(candidate.loss or Squared()) is Squared
            and strengths([candidate])[0, 0] == 0
            and not sparse.issparse(self.held)
        )
        learner = adopted(candidate, self.fits[index], closed_form, self.known)
        learner.features_ = self.features
        return learner
