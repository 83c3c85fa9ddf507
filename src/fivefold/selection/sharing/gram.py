"""Least squares on every fold from one pass over the rows.

A block is one fold's held-out rows. When the blocks cover the table exactly once, a fold's training
moments are the pooled moments of the other blocks. Adding blocks, rather than subtracting one from
the total, avoids cancellation error. Z-scoring only rescales the moments (Engstrøm and Jensen,
arXiv 2401.13185), and a block's moments give its squared error without any predictions.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone

from fivefold.arrays import Array
from fivefold.features.standardize import Standardize, safe_standard_deviations
from fivefold.kernels.threads import parallel_map
from fivefold.learners.base import as_transformer_list
from fivefold.losses import Squared
from fivefold.metrics import mse, r2, rmse
from fivefold.metrics.metric import Metric
from fivefold.optimizers.linear.moments import Moments, moments_of_row_sets, pool_moments
from fivefold.optimizers.linear.normal_equations import (
    CANCELLATION_THRESHOLD,
    MAX_CONDITION_FOR_SCORING,
    lasso_from_moments,
    max_condition_for_coefficients,
    ridge_from_moments,
)
from fivefold.optimizers.linear.proximal_newton import attainable_tolerance
from fivefold.optimizers.linear.result import LinearFit
from fivefold.selection.dataset import Dataset, take_rows
from fivefold.selection.sharing.linear import (
    DEFAULT_NEWTON,
    LinearFits,
    has_bias,
    l1_and_l2_strengths,
    learner_from_fit,
    linear_scores,
)

_MAX_FOLDS = 50
_MAX_GRAM_ENTRIES = 10**7  # in the moments of all the blocks together


def _folds_partition_rows(data: Dataset) -> bool:
    """Whether each row is held out by exactly one fold, and is a training row of every other."""
    rows, owner = len(data.y), np.full(len(data.y), -1, np.int8)
    for k, fold in enumerate(data.folds):
        owner[fold.held] = k
    if sum(len(fold.held) for fold in data.folds) != rows or owner.min() < 0:
        return False
    for k, fold in enumerate(data.folds):
        covered = owner == k
        covered[fold.train] = True
        if len(fold.train) + len(fold.held) != rows or not covered.all():
            return False
    return True


def _held_out_moments(data: Dataset) -> tuple[Array, list[Moments]] | None:
    """Return X as an array and each fold's held-out moments; None if the shortcut cannot apply."""
    if sparse.issparse(data.X) or len(getattr(data.X, "shape", ())) != 2:
        return None
    columns, folds = data.X.shape[1], data.folds
    narrow = 0 < columns <= min(len(fold.train) for fold in folds)
    if not narrow or len(folds) > min(_MAX_FOLDS, _MAX_GRAM_ENTRIES / columns**2):
        return None
    X = np.asarray(data.X)
    if X.dtype.kind not in "biuf" or not _folds_partition_rows(data):
        return None
    X = np.ascontiguousarray(X, np.float32 if X.dtype == np.float32 else np.float64)
    with np.errstate(all="ignore"):  # on missing values, the per-fold route raises the error
        blocks = moments_of_row_sets(X, data.y, data.targets.weight, [fold.held for fold in folds])
    usable = all(block.total_weight > 0 and np.isfinite(block.covariance).all() for block in blocks)
    return (X, blocks) if usable else None


def _mean_and_scale(moments: Moments) -> tuple[Array, Array]:
    """Return the `mean_` and `scale_` that `Standardize` would learn, given the rows' moments."""
    mean = moments.mean[: moments.feature_count]
    return mean, safe_standard_deviations(
        mean, np.diag(moments.covariance)[: moments.feature_count]
    )


@dataclass(frozen=True, eq=False)
class SharedGram:
    """Scores least-squares candidates on all folds from shared Gram matrices. The candidates may
    have no transformer, or only `Standardize`."""

    candidates: Sequence[Any]
    data: Dataset
    X: Array
    held_out_moments: list[Moments]

    @classmethod
    def if_applicable(cls, candidates: Sequence[Any], data: Dataset) -> "SharedGram | None":
        """Return the shortcut, or None if it does not suit these candidates, rows or folds."""
        first = candidates[0]
        if LinearFits.sharing_key(first) is None or type(first.loss or Squared()) is not Squared:
            return None
        if [type(step) for step in as_transformer_list(first.features)] not in ([], [Standardize]):
            return None
        found = data.cache.get_or_compute(
            ("blocks", data.folds, data.target_cache_key), lambda: _held_out_moments(data)
        )
        return None if found is None else cls(candidates, data, *found)

    def _solve_from_moments(
        self, moments: Moments, l1: Array, l2: Array, max_condition: float
    ) -> list[LinearFit | None]:
        """Solve for each candidate's θ on the transformed columns. A fit is None where the moments
        are too ill-conditioned to give it."""
        first, fits = self.candidates[0], dict[int, LinearFit | None]()
        moments = moments.standardized(*_mean_and_scale(moments)) if first.features else moments
        moments = moments if has_bias(first) else moments.uncentred()
        ridges, lassos = np.flatnonzero(l1 == 0), np.flatnonzero(l1)
        if len(ridges):
            fits.update(
                zip(
                    ridges,
                    ridge_from_moments(moments, l2[ridges], self.X, max_condition),
                    strict=True,
                )
            )
        if len(lassos):
            tolerance = attainable_tolerance(DEFAULT_NEWTON.tolerance, self.X)
            path = lasso_from_moments(moments, l1[lassos], l2[lassos], self.X, tolerance)
            fits.update(zip(lassos, path, strict=True))
        return [fits[i] for i in range(len(l1))]

    def _score_held_out_fold(self, theta: Array, k: int, metric: Metric) -> Array:
        """Score fold k's held-out rows, for θ [candidates, columns + 1, outputs]."""
        block, data, held = self.held_out_moments[k], self.data, self.data.folds[k].held
        if metric in (mse, rmse, r2):
            errors, terms = block.mse_and_term_sizes(theta)
            variance = np.diag(block.covariance)[block.feature_count :]
            if np.all(errors > CANCELLATION_THRESHOLD * terms) and variance.all():
                errors = np.sqrt(errors) if metric == rmse else errors
                return np.mean(1 - errors / variance if metric == r2 else errors, axis=1)
        predictions = linear_scores(self.X[held], theta, data.y.ndim == 1)
        return data.score(metric, held, predictions)

    def scores_and_unsolved_mask(self, metric: Metric) -> tuple[Array, Array]:
        """Return scores [candidates, folds], and a mask of those that need a stabler solver."""
        l1, l2 = l1_and_l2_strengths(self.candidates)
        scores = np.full((len(l1), len(self.held_out_moments)), np.nan)
        unsolved = np.ones(scores.shape, bool)

        def score(k: int) -> None:
            moments = pool_moments(self.held_out_moments[:k] + self.held_out_moments[k + 1 :])
            fits = self._solve_from_moments(moments, l1, l2, MAX_CONDITION_FOR_SCORING)
            unsolved[:, k] = [fit is None for fit in fits]
            if unsolved[:, k].all():
                return
            theta = np.stack([fit.theta for fit in fits if fit])
            if self.candidates[0].features:  # the same fits, in terms of the raw columns
                mean, scale = _mean_and_scale(moments)
                theta[:, :-1] /= scale[:, None]
                theta[:, -1] -= mean @ theta[:, :-1]
            scores[~unsolved[:, k], k] = self._score_held_out_fold(theta, k, metric)

        parallel_map(score, range(len(self.held_out_moments)))
        return scores, unsolved

    def refit(self, candidate: Any) -> Any:
        """Fit the candidate on all rows, or return None if the moments would lose precision."""
        moments, (l1, l2) = pool_moments(self.held_out_moments), l1_and_l2_strengths([candidate])
        [fit] = self._solve_from_moments(moments, l1, l2, max_condition_for_coefficients(l2[0]))
        if fit is None:
            return None
        learner = learner_from_fit(candidate, fit, self.X, self.data.y, None)
        learner.features_ = [clone(step) for step in as_transformer_list(candidate.features)]
        for step in learner.features_:
            step.fit(take_rows(self.data.X, np.arange(2)))  # for the columns' count and names
            step.mean_, step.scale_ = _mean_and_scale(moments)
        learner.record_input_columns(self.data.X)
        return learner
