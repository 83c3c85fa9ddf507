"""Learning and validation curves: training and held-out scores by row count or by one setting."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import clone

from fivefold.arrays import Array
from fivefold.errors import InputError, unknown_name_error
from fivefold.folds import Fold
from fivefold.kernels.threads import serial_blas
from fivefold.metrics.metric import Metric
from fivefold.selection.arguments import checked_dataset_and_metric
from fivefold.selection.dataset import Dataset
from fivefold.selection.sharing.fits import FoldFits
from fivefold.selection.trials import candidate_indices_by_trial, map_over_fold_fits


@dataclass(frozen=True, eq=False)
class Curve:
    """A curve's scores on the training rows (`train`) and held-out rows (`held`): [value, fold]."""

    setting: str
    values: list[Any]
    train: Array
    held: Array
    metric: str


def _fold_scoring_training_too(train: Array, held: Array) -> Fold:
    """Return a fold that also predicts its training rows, so that one fit gives both scores."""
    return Fold(train, np.concatenate([train, held]))


def _train_and_held_out_scores(
    jobs: Sequence[tuple[Sequence[Any], Fold]], data: Dataset, metric: Metric
) -> list[Array]:
    """Return each job's scores as [2, candidates]: on the training rows, then the held-out rows."""

    def score(fits: FoldFits, fold: Fold) -> Array:
        cut, answers = [len(fold.train)], fits.predict_held_out(metric.needs)
        sides = zip(np.split(fold.held, cut), np.split(answers, cut, axis=1), strict=True)
        return np.stack([data.score(metric, rows, side) for rows, side in sides])

    with serial_blas:
        return map_over_fold_fits(jobs, data, score)


def validation_curve(
    learner: Any,
    X: Any,
    y: Any,
    setting: str,
    values: Iterable[Any],
    folds: Any = 5,
    metric: str | Metric | None = None,
    groups: Any = None,
    sample_weight: Any = None,
) -> Curve:
    """Cross-validate each value of one setting, such as "penalty__strength" or "k".

    The other arguments are those of `select`, and work is shared in the same way.
    """
    data, metric = checked_dataset_and_metric([learner], X, y, folds, metric, groups, sample_weight)
    if setting not in learner.get_params():
        raise unknown_name_error("setting", setting, list(learner.get_params()))
    values = list(values)
    candidates = [clone(learner).set_params(**{setting: value}) for value in values]
    asked = [_fold_scoring_training_too(fold.train, fold.held) for fold in data.folds]
    places = [
        (trial, k) for trial in candidate_indices_by_trial(candidates) for k in range(len(asked))
    ]
    jobs = [([candidates[i] for i in trial], asked[k]) for trial, k in places]
    scores = np.empty((2, len(values), len(asked)))
    for (trial, k), both in zip(
        places, _train_and_held_out_scores(jobs, data, metric), strict=True
    ):
        scores[:, trial, k] = both
    return Curve(setting, values, scores[0], scores[1], metric.name)


def _size_in_rows(size: Any, max_rows: int) -> int:
    """Convert a learning curve's size, which is a count or a share of `max_rows`, to a count."""
    if isinstance(size, Integral) and 1 <= int(size) <= max_rows:
        return int(size)
    if isinstance(size, Real) and 0 < float(size) <= 1:
        return max(1, round(float(size) * max_rows))
    raise InputError(f"A size must be a share up to 1.0 or a count up to {max_rows}, not {size!r}.")


def _stratified_shuffle(train: Array, data: Dataset) -> Array:
    """Shuffle the rows so that every prefix has all the classes, in their overall proportions."""
    train = np.random.default_rng(0).permutation(train)
    places = np.zeros(len(train))
    for label in range(data.class_count):
        members = data.y[train] == label
        places[members] = np.linspace(0, 1, members.sum(), endpoint=False)
    return train[np.argsort(places, kind="stable")]


def learning_curve(
    learner: Any,
    X: Any,
    y: Any,
    sizes: Iterable[float] = (0.1, 0.25, 0.5, 0.75, 1.0),
    folds: Any = 5,
    metric: str | Metric | None = None,
    groups: Any = None,
    sample_weight: Any = None,
) -> Curve:
    """Cross-validate the learner on growing random samples of each fold's training rows.

    A size is a count of rows, or a share of the rows that the smallest fold trains on. The other
    arguments are the same as for `select`.
    """
    data, metric = checked_dataset_and_metric([learner], X, y, folds, metric, groups, sample_weight)
    counts = [_size_in_rows(size, min(len(fold.train) for fold in data.folds)) for size in sizes]
    orders = [(_stratified_shuffle(fold.train, data), fold.held) for fold in data.folds]
    jobs = [
        ([learner], _fold_scoring_training_too(np.sort(train[:count]), held))
        for count in counts
        for train, held in orders
    ]
    scores = np.reshape(
        _train_and_held_out_scores(jobs, data, metric), (len(counts), len(orders), 2)
    )
    return Curve("rows", counts, scores[..., 0], scores[..., 1], metric.name)
