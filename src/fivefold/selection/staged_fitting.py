"""Staged fitting for learners that grow by rounds or epochs: one fit gives every stopping point.

All folds advance together, so each stage is a finished, cross-validated candidate, and the caller
can stop when the score stops improving or time runs out without wasting a fold.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from typing import Any

from fivefold.arrays import Array, OutputKind
from fivefold.folds import Fold
from fivefold.kernels.threads import parallel_map
from fivefold.learners.base import fitted_classes
from fivefold.learners.trees import BoostedTrees
from fivefold.selection.dataset import Dataset, transformers_cache_key


def _grow_on_fold(
    candidate: Any, data: Dataset, fold: Fold, stops: Sequence[int], output: OutputKind
) -> Iterator[tuple[Any, Array | None]]:
    encoded = data.encode_fold(candidate.features, fold)
    targets = data.targets[fold.train]
    Z, y, weights = encoded.train_X, targets.y, targets.weight
    candidate = copy(candidate)
    candidate.features_ = encoded.fitted_transformers
    if isinstance(candidate, BoostedTrees):
        key = (
            "binned",
            transformers_cache_key(candidate.features),
            fold,
            data.target_cache_key,
            candidate.bins,
        )
        stages = candidate.staged_fits_on_binned(
            data.cache.get_or_compute(key, lambda: candidate.binned_dataset(Z, y, weights)),
            y,
            stops,
        )
    else:
        stages = candidate.stages(Z, y, weights, stops)
    for learner in stages:
        if len(fold.held) == 0:
            yield learner, None
            continue
        answers = learner.predict_encoded(encoded.held_out_X, output)
        yield learner, data.outputs_for_all_classes(answers, fitted_classes(learner), output)


def fit_in_stages(
    candidate: Any, data: Dataset, folds: Sequence[Fold], stops: Sequence[int], output: OutputKind
) -> Iterator[list[tuple[Any, Any]]]:
    """At each stopping point, yield every fold's learner so far with its held-out predictions."""
    growing = [_grow_on_fold(candidate, data, fold, stops, output) for fold in folds]
    for _ in stops:
        yield parallel_map(next, growing)
