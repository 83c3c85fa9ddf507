"""Staged fitting for learners that grow by rounds or epochs: one fit gives every stopping point.

All folds advance together, so each stage is a finished, cross-validated candidate, and the caller
can stop when the score stops improving or time runs out without wasting a fold.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from typing import Any

from fivefold.arrays import Array, Output
from fivefold.folds import Fold
from fivefold.kernels.threads import parallel_map
from fivefold.learners.base import known_to
from fivefold.learners.trees import BoostedTrees
from fivefold.selection.dataset import Dataset, features_key


def _grow(
    candidate: Any, data: Dataset, fold: Fold, stops: Sequence[int], output: Output
) -> Iterator[tuple[Any, Array | None]]:
    encoded = data.encoded(candidate.features, fold)
    targets = data.targets[fold.train]
    Z, y, weights = encoded.train, targets.y, targets.weight
    candidate = copy(candidate)
    candidate.features_ = encoded.features
    if isinstance(candidate, BoostedTrees):
        key = ("binned", features_key(candidate.features), fold, data.target_key, candidate.bins)
        stages = candidate.grow(
            data.cache.get(key, lambda: candidate.binned(Z, y, weights)), y, stops
        )
    else:
        stages = candidate.stages(Z, y, weights, stops)
    for learner in stages:
        if len(fold.held) == 0:
            yield learner, None
            continue
        answers = learner.predict_encoded(encoded.held, output)
        yield learner, data.among_all(answers, known_to(learner), output)


def stages(
    candidate: Any, data: Dataset, folds: Sequence[Fold], stops: Sequence[int], output: Output
) -> Iterator[list[tuple[Any, Any]]]:
    """At each stopping point, yield every fold's learner so far with its held-out predictions."""
    growing = [_grow(candidate, data, fold, stops, output) for fold in folds]
    for _ in stops:
        yield parallel_map(next, growing)
