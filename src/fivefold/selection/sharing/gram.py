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
from fivefold.features.standardize import Standardize, scales
from fivefold.kernels.threads import parallel_map
from fivefold.learners.base import as_steps
from fivefold.losses import Squared
from fivefold.metrics import mse, r2, rmse
from fivefold.metrics.metric import Metric
from fivefold.optimizers.linear.fit import Fit
from fivefold.optimizers.linear.moments import Moments, moments_of, pooled
from fivefold.optimizers.linear.normal import (
    CANCELLED,
    FOR_SCORES,
    for_coefficients,
    lasso_from,
    ridge_from,
)
from fivefold.optimizers.linear.proximal import attainable
from fivefold.selection.dataset import Dataset, take
from fivefold.selection.sharing.linear import (
    NEWTON,
    LinearFits,
    adopted,
    has_bias,
    scores_of,
    strengths,
)

_MOST_FOLDS = 50
_MOST_CELLS = 10**7  # in the moments of all the blocks together


def _partitioned(data: Dataset) -> bool:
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


def _blocks(data: Dataset) -> tuple[Array, list[Moments]] | None:
    """Return X as an array and each fold's held-out moments; None if the shortcut cannot apply."""
    if sparse.issparse(data.X) or len(getattr(data.X, "shape", ())) != 2:
        return None
    columns, folds = data.X.shape[1], data.folds
    narrow = 0 < columns <= min(len(fold.train) for fold in folds)
    if not narrow or len(folds) > min(_MOST_FOLDS, _MOST_CELLS / columns**2):
        return None
    X = np.asarray(data.X)
    if X.dtype.kind not in "biuf" or not _partitioned(data):
        return None
    X = np.ascontiguousarray(X, np.float32 if X.dtype == np.float32 else np.float64)
    with np.errstate(all="ignore"):  # on missing values, the per-fold route raises the error
        blocks = moments_of(X, data.y, data.targets.weight, [fold.held for fold in folds])
    usable = all(block.weight > 0 and np.isfinite(block.covariance).all() for block in blocks)
    return (X, blocks) if usable else None


def _z_scores(moments: Moments) -> tuple[Array, Array]:
    """Return the `mean_` and `scale_` that `Standardize` would learn, given the rows' moments."""
    mean = moments.mean[: moments.columns]
    return mean, scales(mean, np.diag(moments.covariance)[: moments.columns])


@dataclass(frozen=True, eq=False)
class SharedGram:
    """Scores least-squares candidates on all folds from shared Gram matrices. The candidates may
    have no transformer, or only `Standardize`."""

    candidates: Sequence[Any]
    data: Dataset
    X: Array
    blocks: list[Moments]

    @classmethod
    def of(cls, candidates: Sequence[Any], data: Dataset) -> "SharedGram | None":
        """Return the shortcut, or None if it does not suit these candidates, rows or folds."""
        first = candidates[0]
        if LinearFits.key(first) is None or type(first.loss or Squared()) is not Squared:
            return None
        if [type(step) for step in as_steps(first.features)] not in ([], [Standardize]):
            return None
        found = data.cache.get(("blocks", data.folds, data.target_key), lambda: _blocks(data))
        return None if found is None else cls(candidates, data, *found)

    def _fit(self, moments: Moments, l1: Array, l2: Array, limit: float) -> list[Fit | None]:
        """Solve for each candidate's θ on the transformed columns. A fit is None where the moments
        are too ill-conditioned to give it."""
        first, fits = self.candidates[0], dict[int, Fit | None]()
        moments = moments.standardized(*_z_scores(moments)) if first.features else moments
        moments = moments if has_bias(first) else moments.about_zero()
        ridges, lassos = np.flatnonzero(l1 == 0), np.flatnonzero(l1)
        if len(ridges):
            fits.update(zip(ridges, ridge_from(moments, l2[ridges], self.X, limit), strict=True))
        if len(lassos):
            tolerance = attainable(NEWTON.tolerance, self.X)
            path = lasso_from(moments, l1[lassos], l2[lassos], self.X, tolerance)
            fits.update(zip(lassos, path, strict=True))
        return [fits[i] for i in range(len(l1))]

    def _score(self, theta: Array, k: int, metric: Metric) -> Array:
        """Score fold k's held-out rows, for θ [candidates, columns + 1, outputs]."""
        block, data, held = self.blocks[k], self.data, self.data.folds[k].held
        if metric in (mse, rmse, r2):
            errors, terms = block.squared_errors(theta)
            variance = np.diag(block.covariance)[block.columns :]
            if np.all(errors > CANCELLED * terms) and variance.all():
                errors = np.sqrt(errors) if metric == rmse else errors
                return np.mean(1 - errors / variance if metric == r2 else errors, axis=1)
        predictions = scores_of(self.X[held], theta, data.y.ndim == 1)
        return data.score(metric, held, predictions)

    def scores(self, metric: Metric) -> tuple[Array, Array]:
        """Return scores [candidates, folds], and a mask of those that need a stabler solver."""
        l1, l2 = strengths(self.candidates)
        scores = np.full((len(l1), len(self.blocks)), np.nan)
        doubtful = np.ones(scores.shape, bool)

        def score(k: int) -> None:
            moments = pooled(self.blocks[:k] + self.blocks[k + 1 :])
            fits = self._fit(moments, l1, l2, FOR_SCORES)
            doubtful[:, k] = [fit is None for fit in fits]
            if doubtful[:, k].all():
                return
            theta = np.stack([fit.theta for fit in fits if fit])
            if self.candidates[0].features:  # the same fits, in terms of the raw columns
                mean, scale = _z_scores(moments)
                theta[:, :-1] /= scale[:, None]
                theta[:, -1] -= mean @ theta[:, :-1]
            scores[~doubtful[:, k], k] = self._score(theta, k, metric)

        parallel_map(score, range(len(self.blocks)))
        return scores, doubtful

    def refit(self, candidate: Any) -> Any:
        """Fit the candidate on all rows, or return None if the moments would lose precision."""
        moments, (l1, l2) = pooled(self.blocks), strengths([candidate])
        [fit] = self._fit(moments, l1, l2, for_coefficients(l2[0]))
        if fit is None:
            return None
        learner = adopted(candidate, fit, self.X, self.data.y, None)
        learner.features_ = [clone(step) for step in as_steps(candidate.features)]
        for step in learner.features_:
            step.fit(take(self.data.X, np.arange(2)))  # for the columns' count and names
            step.mean_, step.scale_ = _z_scores(moments)
        learner.note_input(self.data.X)
        return learner
