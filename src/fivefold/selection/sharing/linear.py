"""Fits linear learners that differ only in their penalty, along one regularisation path."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from fivefold.arrays import Array, Matrix, OutputKind
from fivefold.folds import Fold
from fivefold.hypotheses import Linear
from fivefold.learners.base import validate_encoded_features
from fivefold.learners.custom_loss import CustomLoss
from fivefold.learners.learner import Learner
from fivefold.learners.parts import default_optimizer
from fivefold.losses import CrossEntropy, Gamma, Hazard, Huber, Poisson, Squared, Tweedie
from fivefold.objective.linear import LinearProblem
from fivefold.optimizers.linear.continuation import can_fit_l2_path, fit_l2_path
from fivefold.optimizers.linear.design_matrix import DesignMatrix
from fivefold.optimizers.linear.least_squares import (
    moments_of_all_rows,
    problem_moments,
    ridge_path,
)
from fivefold.optimizers.linear.newton_steps import MAX_GRAM_COLUMNS
from fivefold.optimizers.linear.normal_equations import (
    MAX_CONDITION_FOR_SCORING,
    lasso_from_moments,
)
from fivefold.optimizers.linear.proximal_newton import attainable_tolerance, newton_path
from fivefold.optimizers.linear.result import LinearFit
from fivefold.optimizers.newton import Analytic, Newton
from fivefold.penalties import L1, L2, ElasticNet
from fivefold.selection.dataset import Dataset, transformers_cache_key
from fivefold.selection.sharing.batched_lbfgs import fit_l2_batch
from fivefold.selection.sharing.fits import FoldFits, unfitted_copy
from fivefold.selection.sharing.separate import SeparateFits

DEFAULT_NEWTON = Newton()
_SMOOTH_LOSSES = Squared, CrossEntropy, Huber, Poisson, Gamma, Tweedie, Hazard, CustomLoss
_MIN_CELLS_FOR_BATCHING = 2_000_000  # batching helps once the rows outgrow the CPU cache


def l1_and_l2_strengths(candidates: Sequence[Any]) -> Array:
    """Return each candidate's l1 and l2 strengths: [2, candidates]."""
    penalties = [candidate.penalty or L2(0) for candidate in candidates]
    return np.array([[p.l1 for p in penalties], [p.l2 for p in penalties]], float)


def has_bias(candidate: Any) -> bool:
    return candidate.hypothesis is None or bool(candidate.hypothesis.bias)


def learner_from_fit(
    candidate: Any, fit: LinearFit, Z: Matrix, y: Array, classes: Array | None
) -> Any:
    """Return a copy of the candidate that holds `fit`, for data shaped like Z and y. The caller
    must still set the copy's fitted features."""
    optimizer = candidate.optimizer or default_optimizer(
        Linear(), candidate.loss or Squared(), candidate.penalty, sparse.issparse(Z)
    )
    learner, solution = unfitted_copy(candidate), fit.to_solution(optimizer, has_bias(candidate))
    learner.set_solution(solution, Z.shape[1], fit.theta.shape[1], classes)
    learner.target_shape_ = y.shape[1:]
    return learner


def linear_scores(X: Matrix, thetas: Array | Sequence[Array], flat: bool) -> Array:
    """Return X W + b for every θ in one product: [candidates, rows], then outputs unless `flat`."""
    theta = np.concatenate(list(thetas), axis=1)
    scores = theta[:-1].T @ X.T
    scores += theta[-1][:, None]
    if flat:
        return scores
    return scores.reshape(len(thetas), len(scores) // len(thetas), X.shape[0]).swapaxes(1, 2)


def _fit_smooth_l2_path(
    problem: LinearProblem, l2: Array, tolerance: float
) -> list[LinearFit | None]:
    """Fit each L2 strength of a smooth loss. A large dense table is tried by batched L-BFGS, and
    the strengths that remain are fitted by following the path."""
    Z, fits = DesignMatrix.try_sparse(problem), list[LinearFit | None]([None] * len(l2))
    if Z is None and problem.output_count == 1 and problem.X.size >= _MIN_CELLS_FOR_BATCHING:
        fits = [fit if fit and fit.converged else None for fit in fit_l2_batch(problem, l2)]
    if all(fits):
        return fits
    Z = Z or DesignMatrix.from_problem(problem, problem.X.dtype)
    left = l2[[fit is None for fit in fits]]
    followed = iter(fit_l2_path(problem, Z, left, tolerance))
    return [fit or next(followed) for fit in fits]


def _fit_multiclass_l2_path(
    problem: LinearProblem, l2: Array, tolerance: float
) -> list[LinearFit | None]:
    """Fit each L2 strength by batched L-BFGS. Newton's method finishes any unconverged fits."""
    fits = fit_l2_batch(problem, l2)
    if rough := {i: fit.theta for i, fit in enumerate(fits) if fit and not fit.converged}:
        weak, starts = l2[list(rough)], list(rough.values())
        finished = newton_path(problem, 0 * weak, weak, tolerance, DEFAULT_NEWTON.steps, starts)
        for i, fit in zip(rough, finished, strict=True):
            fits[i] = fit
    return fits


def _solve_all_strengths(
    problem: LinearProblem, l1: Array, l2: Array, newton: Newton
) -> list[LinearFit]:
    """Fit each pair of strengths by the quickest solver that applies, or by Newton's method."""
    X, dense, fits = problem.X, not sparse.issparse(problem.X), dict[int, LinearFit]()
    narrow = dense and X.shape[1] <= min(X.shape[0], MAX_GRAM_COLUMNS)

    def route(wanted: Array, solve: Callable[[Array, Array], Sequence[LinearFit | None]]) -> None:
        some = [i for i in np.flatnonzero(wanted).tolist() if i not in fits]
        found = solve(l1[some], l2[some]) if some else []
        fits.update((i, fit) for i, fit in zip(some, found, strict=True) if fit)

    tolerance = attainable_tolerance(newton.tolerance, X)
    if problem.is_least_squares:
        route(dense & (l1 == 0), lambda _, l2: ridge_path(problem, l2, MAX_CONDITION_FOR_SCORING))
        route(
            narrow & (l1 > 0),
            lambda l1, l2: lasso_from_moments(problem_moments(problem), l1, l2, X, tolerance),
        )
    elif (
        newton == DEFAULT_NEWTON
        and type(problem.loss) is not CustomLoss
        and can_fit_l2_path(problem)
    ):
        route((l1 == 0) & (l2 > 0), lambda _, l2: _fit_smooth_l2_path(problem, l2, tolerance))
    elif newton == DEFAULT_NEWTON and narrow and type(problem.loss) is CrossEntropy:
        route((l1 == 0) & (l2 > 0), lambda _, l2: _fit_multiclass_l2_path(problem, l2, tolerance))
    route(l1 >= 0, lambda l1, l2: newton_path(problem, l1, l2, tolerance, newton.steps))
    return [fits[i] for i in range(len(l1))]


def _shared_moments_getter(
    features: Any, data: Dataset, fold: Fold, X: Matrix, weights: Array
) -> Any:
    """Return a function that gives the Gram matrix, cached for all the targets that share these
    features' output; or None if no other target shares it."""
    if (cache := data.choose_shared_or_target_cache(features)) is data.cache:
        return None
    key = "moments", transformers_cache_key(features), fold, hash(weights.tobytes())
    return lambda: cache.get_or_compute(
        key, lambda: moments_of_all_rows(X, np.zeros(len(weights)), weights)
    )


@dataclass(frozen=True, eq=False)
class LinearFits:
    """Linear candidates fitted on one fold, with a parameter matrix θ for each."""

    candidates: Sequence[Any]
    fits: list[LinearFit]
    fitted_transformers: list[Any]
    held_out_X: Matrix
    training_classes: Array | None  # the classes among the training rows
    data: Dataset

    @staticmethod
    def sharing_key(candidate: Any) -> Hashable:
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
    def fit_on_fold(cls, candidates: Sequence[Any], data: Dataset, fold: Fold) -> FoldFits:
        first, y, known = candidates[0], data.y[fold.train], None
        encoded, loss = data.encode_fold(first.features, fold), first.loss or Squared()
        X = validate_encoded_features(encoded.train_X)
        outputs = y[0].size
        weights = data.targets[fold.train].weight
        if getattr(loss, "classifies", False):
            present = np.bincount(y) > 0
            known, y = np.flatnonzero(present), (np.cumsum(present) - 1)[y]
            known = known if data.class_labels is None else data.class_labels[known]
            outputs = len(known) if len(known) > 2 else len(known) - 1
        if outputs == 0 or (sparse.issparse(X) and first.optimizer == Analytic()):
            # The learner handles these cases.
            return SeparateFits.fit_on_fold(candidates, data, fold)
        if hasattr(loss, "check_targets"):
            loss.check_targets(y)
        weights = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
        shared = _shared_moments_getter(first.features, data, fold, X, weights)
        problem = LinearProblem(X, y, weights, loss, outputs, has_bias(first), 0.0, 0.0, shared)
        newton = first.optimizer if type(first.optimizer) is Newton else DEFAULT_NEWTON
        l1, l2 = l1_and_l2_strengths(candidates)
        fits = _solve_all_strengths(problem, l1, l2, newton)
        return cls(
            candidates,
            fits,
            encoded.fitted_transformers,
            validate_encoded_features(encoded.held_out_X),
            known,
            data,
        )

    def predict_held_out(self, output: OutputKind) -> Array:
        loss, outputs = self.candidates[0].loss, self.fits[0].theta.shape[1]
        thetas = [fit.theta for fit in self.fits]
        scores = linear_scores(self.held_out_X, thetas, outputs == 1 and self.data.y.ndim == 1)
        if self.training_classes is None:
            return loss.predict(scores) if hasattr(loss, "predict") else scores
        if output == "predictions":
            scores = (scores > 0).astype(np.intp) if outputs == 1 else scores.argmax(axis=-1)
        elif output == "probabilities":
            scores = np.stack([loss.probabilities(each) for each in scores])
        return self.data.outputs_for_all_classes(scores, self.training_classes, output)

    def fitted_candidate(self, index: int) -> Any:
        candidate, fit = self.candidates[index], self.fits[index]
        learner = learner_from_fit(
            candidate, fit, self.held_out_X, self.data.y, self.training_classes
        )
        learner.features_ = self.fitted_transformers
        return learner
