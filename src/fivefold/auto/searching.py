"""Sets a search up from the options, runs it, and leaves time for what must follow it."""

import hashlib
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import Any

import numpy as np

from fivefold.auto.options import Problem, Search
from fivefold.auto.saving import types
from fivefold.auto.sealing import Sealed
from fivefold.errors import InputError
from fivefold.kernels.threads import allowed
from fivefold.selection.dataset import Dataset
from fivefold.selection.folds import cross_validation, hold_out, with_inner
from fivefold.tuning import search
from fivefold.tuning.families import all_families
from fivefold.tuning.journal import Journal
from fivefold.tuning.outcome import Outcome
from fivefold.tuning.runners import Cluster, Threads
from fivefold.tuning.schedule import Schedule
from fivefold.tuning.trial import Workbench
from fivefold.tuning.warmup import machine_slowness

EVIDENCE_SHARE = 0.05  # of the budget
_MOST_FOLDED_ROWS = 200_000
_MOST_FOLDED_TEXT = 3_000_000  # characters
_CELLS_A_SECOND = 300_000  # of budget; past this a table is too large to fit five times
_MOST_HELD_ROWS = 40_000


def workbench(sealed: Sealed, problem: Problem, options: Search) -> Workbench:
    """The training rows in their folds. A table too large for that gets one hold-out."""
    train, rng = sealed.train, np.random.default_rng([problem.seed, 1])
    count = len(train.y)
    timed = options.trials is None and options.journal is None  # a journal outlives its budget
    characters = sum(map(len, sealed.rows.texts))
    cells = sealed.rows.values.size + characters
    hurried = timed and cells > _CELLS_A_SECOND * options.budget
    if count > _MOST_FOLDED_ROWS or (
        count > 15_000 and (hurried or characters > _MOST_FOLDED_TEXT)
    ):
        fold = hold_out(train.design, min(0.1, _MOST_HELD_ROWS / count), rng)
        folds = [with_inner(fold, train.design, rng)] if len(fold.held) and len(fold.train) else []
    else:
        folds = cross_validation(train.design, problem.folds, rng)
    if not folds:
        raise InputError(
            "The training rows cannot be split into folds: they are all one group, one moment "
            "or copies of one row."
        )
    # A fold that trains on one class teaches nothing.
    folds = [fold for fold in folds if np.ptp(train.y[fold.train]) > 0] or folds
    data = Dataset(sealed.rows, train.y, train.weights, sealed.roles.class_count, tuple(folds))
    return Workbench(data, train.design, sealed.metric, problem.seed)


def _subject(sealed: Sealed, problem: Problem, options: Search) -> dict[str, Any]:
    """All that the trials depend on. The budget and the count are left out, so they can grow."""
    digest, train, roles = hashlib.sha256(), sealed.train, sealed.roles
    for array in (
        sealed.rows.values,
        train.y,
        train.weights,
        train.design.units,
        train.design.time,
    ):
        digest.update(b"" if array is None else np.ascontiguousarray(array).data)
    columns = [
        f"Column(name={c.name!r}, kind={c.kind!r}, levels={c.levels!r})"
        for c in sealed.rows.columns
    ]
    listed = ", ".join(columns) + "," * (len(columns) == 1)
    digest.update(f"(({listed}), {sealed.rows.texts.tolist()!r})".encode())
    return {
        "target": roles.target.name,
        "task": roles.target.task,
        "positive": roles.target.positive,
        "weight": roles.weight,
        "group": roles.group,
        "time": roles.time,
        "test_size": float(problem.test_size) if problem.test is None else 0.0,
        "folds": int(problem.folds),
        "seed": int(problem.seed),
        "metric": sealed.metric.name,
        "families": options.family_names(),
        "data": digest.hexdigest(),
    }


def _reserve(bench: Workbench, options: Search, refits: int) -> Callable[[Schedule], float]:
    """How many seconds the steps after the search will need, if it ends as it stands."""
    closing_seconds = 0.15 + min(0.4, 6e-6 * len(bench.held)) + 4e-9 * bench.data.X.values.size

    def reserve(schedule: Schedule) -> float:
        used = [o for (o, _), w in zip(schedule.done, schedule.weights, strict=True) if w > 0]
        once = [1.5 * outcome.seconds / len(bench.data.folds) for outcome in used] or [0.0]
        refit = max(*once, sum(once) / allowed() if options.blend else 0)
        last_steps = min(closing_seconds * schedule.slowness, 0.2 * options.budget)
        return last_steps + EVIDENCE_SHARE * options.budget + refits * refit

    return reserve


def run_search(
    bench: Workbench,
    sealed: Sealed,
    problem: Problem,
    options: Search,
    clock: search.Clock,
    watch: Callable[[list[Outcome]], None],
) -> search.Search:
    with ExitStack() as stack:
        journal = None
        if options.journal is not None:
            journal = Journal(options.journal, _subject(sealed, problem, options), types())
            stack.enter_context(closing(journal))
        with clock.paused():  # a cluster's workers load their kernels, too
            runner = (
                Threads(bench) if options.scheduler is None else Cluster(bench, options.scheduler)
            )
        stack.enter_context(closing(runner))
        families = [all_families()[name] for name in options.family_names()]
        schedule = Schedule(bench, families, 1.0 if options.trials else machine_slowness())
        run = search.Search(schedule, runner, clock, journal, watch)
        if options.trials is not None:
            run.for_count(options.trials)
        else:
            refits = refits_on_training_rows(bench, options) + options.refit_all
            run.for_time(_reserve(bench, options, refits), 1 + 1.5 * refits / len(bench.data.folds))
        return run


def refits_on_training_rows(bench: Workbench, options: Search) -> bool:
    """A bag of fold models is kept, unless one learner is wanted or the early folds are stale."""
    return not options.blend or bench.design.time is not None
