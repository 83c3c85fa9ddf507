"""Trials: groups of candidates that share work, fitted a fold at a time."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import numpy as np

from fivefold.folds import Fold
from fivefold.kernels.threads import allowed, parallel_map
from fivefold.selection.dataset import Dataset, features_key
from fivefold.selection.sharing.fits import Fits
from fivefold.selection.sharing.linear import LinearFits
from fivefold.selection.sharing.neighbours import NeighbourFits
from fivefold.selection.sharing.plain import PlainFits

Result = TypeVar("Result")
_SHORTCUTS = LinearFits, NeighbourFits
_FEW_CELLS = 100_000  # a smaller linear path is mostly Python, which holds the GIL
_ROWS_TO_SPLIT = 10_000  # with this many, a shortcut keeps several threads busy


def _shortcut(candidate: Any) -> Any:
    """Return the class that can fit this candidate together with similar candidates, if any."""
    return next((way for way in _SHORTCUTS if way.key(candidate) is not None), None)


def group(candidates: Sequence[Any]) -> list[list[int]]:
    """Group the candidates that can share work, and return each group's positions."""
    trials: dict[Hashable, list[int]] = {}
    features: dict[int, Hashable] = {}  # by identity, since hashing the settings can be slow
    for position, candidate in enumerate(candidates):
        key: Hashable = position
        if way := _shortcut(candidate):
            if id(candidate.features) not in features:
                features[id(candidate.features)] = features_key(candidate.features)
            key = way.key(candidate), features[id(candidate.features)]
        trials.setdefault(key, []).append(position)
    return list(trials.values())


def fit_fold(candidates: Sequence[Any], data: Dataset, fold: Fold) -> Fits:
    """Fit the candidates of one trial on the fold's training rows."""
    return (_shortcut(candidates[0]) or PlainFits).of(candidates, data, fold)


def on_folds(
    jobs: Sequence[tuple[Sequence[Any], Fold]], data: Dataset, use: Callable[[Fits, Fold], Result]
) -> list[Result]:
    """Fit each job's candidates on its fold, in parallel, and return each `use(fits, fold)`.

    Five folds on two threads would leave one thread idle at the end. So if the last jobs would
    occupy at most half the threads, they run one after another, each on all the threads.
    """

    def run(job: tuple[Sequence[Any], Fold]) -> Result:
        return use(fit_fold(job[0], data, job[1]), job[1])

    cells = np.prod(getattr(data.X, "shape", np.inf))
    plain = (_shortcut(own[0]) is LinearFits and not own[0].features for own, _ in jobs)
    if cells < _FEW_CELLS and all(plain):
        return list(map(run, jobs))
    together = len(jobs) - len(jobs) % allowed()
    last = jobs[together:]
    splittable = all(_shortcut(trial[0]) and len(f.train) >= _ROWS_TO_SPLIT for trial, f in last)
    if not splittable or 2 * len(last) > allowed():
        together = len(jobs)
    return parallel_map(run, jobs[:together]) + [run(job) for job in jobs[together:]]
