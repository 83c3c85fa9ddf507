"""Choosing among learners by cross-validation."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning

from fivefold.arrays import Array
from fivefold.errors import InputError
from fivefold.folds import Fold
from fivefold.kernels.threads import serial_blas
from fivefold.metrics.metric import Metric
from fivefold.selection.arguments import checked_dataset_and_metric
from fivefold.selection.dataset import Dataset
from fivefold.selection.sharing.fits import FoldFits
from fivefold.selection.sharing.gram import SharedGram
from fivefold.selection.sharing.linear import LinearFits
from fivefold.selection.sharing.separate import fit_clone
from fivefold.selection.trials import (
    candidate_indices_by_trial,
    fit_candidates_on_fold,
    map_over_fold_fits,
)


@dataclass(frozen=True, eq=False)
class Selection:
    """The result of `select`: every candidate's scores, and the best candidate."""

    scores: Array  # [candidate, fold], in the metric's own units
    best: Any  # the candidate with the best mean score, refitted on all rows
    best_index: int
    metric: str


def _cross_validate(candidates: Sequence[Any], data: Dataset, metric: Metric) -> Array:
    """Return scores as [candidate, fold], from shared Gram matrices where those apply and otherwise
    by fitting each fold."""
    scores = np.full((len(candidates), len(data.folds)), np.nan)
    places, jobs, unconverged = [], [], list[Any]()
    for trial in candidate_indices_by_trial(candidates):
        left = np.ones((len(trial), len(data.folds)), bool)
        if gram := SharedGram.if_applicable([candidates[i] for i in trial], data):
            scores[trial], left = gram.scores_and_unsolved_mask(metric)
        for k in np.flatnonzero(left.any(axis=0)):
            some = np.compress(left[:, k], trial)
            places.append((some, k))
            jobs.append(([candidates[i] for i in some], data.folds[k]))

    def score(fits: FoldFits, fold: Fold) -> Array:
        if isinstance(fits, LinearFits):
            unconverged.extend(fit for fit in fits.fits if not fit.converged)
        return data.score(metric, fold.held, fits.predict_held_out(metric.needs))

    for place, values in zip(places, map_over_fold_fits(jobs, data, score), strict=True):
        scores[place] = values
    if unconverged:
        message = f"{len(unconverged)} fits did not converge. Try a stronger penalty."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    return scores


def _best_index(scores: Array, metric: Metric) -> int:
    """Return the index of the best candidate, or the first in a tie. A fold on which the metric is
    undefined for every candidate is ignored."""
    counted = scores[:, ~np.isnan(scores).all(axis=0)]
    if np.isnan(counted).any(axis=1).all() or counted.size == 0:
        raise InputError(
            f"{metric.name} is undefined on these folds. Use fewer, or another metric."
        )
    return int(np.nanargmin(metric.sign * counted.mean(axis=1)))


def _refit(winner: Any, data: Dataset) -> Any:
    """Refit the best candidate on all rows, by a shortcut where that loses no precision."""
    every = np.arange(len(data.y))
    with serial_blas:
        if (gram := SharedGram.if_applicable([winner], data)) and (best := gram.refit(winner)):
            return best
        if LinearFits.sharing_key(winner) and is_classifier(winner):
            best = fit_candidates_on_fold([winner], data, Fold(every, every[:0])).fitted_candidate(
                0
            )
            best.record_input_columns(data.X)
            return best
    return fit_clone(winner, data.X, data.targets_with_class_labels(every))


def select(
    candidates: Iterable[Any],
    X: Any,
    y: Any,
    folds: Any = 5,
    metric: str | Metric | None = None,
    groups: Any = None,
    sample_weight: Any = None,
) -> Selection:
    """Score every candidate on the same folds, and refit the best on all rows.

    Args:
        candidates: Our learners or any scikit-learn estimators: all classifiers or all regressors.
            Candidates share work where they can.
        X: An array, a sparse matrix, a pandas or Polars frame, or a list of texts.
        y: Labels of any one type, or numbers in one column or several.
        folds: A count, a scikit-learn splitter, or a list of (training, held-out) positions. A
            count gives the same shuffled folds on every call, stratified for classifiers.
        metric: A name or a `Metric`. By default accuracy for classifiers, and mse otherwise.
        groups: A group for each row. With a count of folds, no group is split between training
            and held-out rows. A splitter is passed the groups.
        sample_weight: A weight for each row, used in both fitting and scoring.
    """
    if hasattr(candidates, "fit") or not isinstance(candidates, Iterable):
        raise InputError("select takes a list of candidates. Put a single one in brackets.")
    candidates = list(candidates)
    data, metric = checked_dataset_and_metric(
        candidates, X, y, folds, metric, groups, sample_weight
    )
    with serial_blas:  # so that no score depends on the number of threads
        scores = _cross_validate(candidates, data, metric)
        index = _best_index(scores, metric)
    return Selection(scores, _refit(candidates[index], data), index, metric.name)
