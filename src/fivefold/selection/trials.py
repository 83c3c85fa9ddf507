"""Trials: groups of candidates that share work, fitted a fold at a time."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import numpy as np

from fivefold.folds import Fold
from fivefold.kernels.threads import allowed_threads, parallel_map
from fivefold.selection.dataset import Dataset, transformers_cache_key
from fivefold.selection.sharing.fits import FoldFits
from fivefold.selection.sharing.linear import LinearFits
from fivefold.selection.sharing.neighbours import NeighbourFits
from fivefold.selection.sharing.separate import SeparateFits

Result = TypeVar("Result")
_SHARED_FIT_CLASSES = LinearFits, NeighbourFits
_MIN_CELLS_FOR_THREADS = 100_000  # a smaller linear path is mostly Python, which holds the GIL
_MIN_ROWS_FOR_INNER_THREADS = 10_000  # with this many, a shortcut keeps several threads busy


def _shared_fit_class(candidate: Any) -> Any:
    """Return the class that can fit this candidate together with similar candidates, if any."""
    return next(
        (
            shortcut
            for shortcut in _SHARED_FIT_CLASSES
            if shortcut.sharing_key(candidate) is not None
        ),
        None,
    )


def candidate_indices_by_trial(candidates: Sequence[Any]) -> list[list[int]]:
    """Group the candidates that can share work, and return each group's positions."""
    trials: dict[Hashable, list[int]] = {}
    features: dict[int, Hashable] = {}  # by identity, since hashing the settings can be slow
    for position, candidate in enumerate(candidates):
        key: Hashable = position
        if shortcut := _shared_fit_class(candidate):
            if id(candidate.features) not in features:
                features[id(candidate.features)] = transformers_cache_key(candidate.features)
            key = shortcut.sharing_key(candidate), features[id(candidate.features)]
        trials.setdefault(key, []).append(position)
    return list(trials.values())


def fit_candidates_on_fold(candidates: Sequence[Any], data: Dataset, fold: Fold) -> FoldFits:
    """Fit the candidates of one trial on the fold's training rows."""
    return (_shared_fit_class(candidates[0]) or SeparateFits).fit_on_fold(candidates, data, fold)


def map_over_fold_fits(
    jobs: Sequence[tuple[Sequence[Any], Fold]],
    data: Dataset,
    use: Callable[[FoldFits, Fold], Result],
) -> list[Result]:
    """Fit each job's candidates on its fold, in parallel, and return each `use(fits, fold)`.

    Five folds on two threads would leave one thread idle at the end. So if the last jobs would
    occupy at most half the threads, they run one after another, each on all the threads.
    """

    def run(job: tuple[Sequence[Any], Fold]) -> Result:
        return use(fit_candidates_on_fold(job[0], data, job[1]), job[1])

    cells = np.prod(getattr(data.X, "shape", np.inf))
    plain = (
        _shared_fit_class(trial[0]) is LinearFits and not trial[0].features for trial, _ in jobs
    )
    if cells < _MIN_CELLS_FOR_THREADS and all(plain):
        return list(map(run, jobs))
    together = len(jobs) - len(jobs) % allowed_threads()
    last = jobs[together:]
    splittable = all(
        _shared_fit_class(trial[0]) and len(f.train) >= _MIN_ROWS_FOR_INNER_THREADS
        for trial, f in last
    )
    if not splittable or 2 * len(last) > allowed_threads():
        together = len(jobs)
    return parallel_map(run, jobs[:together]) + [run(job) for job in jobs[together:]]
