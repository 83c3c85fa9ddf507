"""Sets a search up from the options, runs it, and leaves time for what must follow it."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from fivefold.auto.affording import affordable_tenths, affords_every_fold, load, metric_reserve
from fivefold.auto.families import check_families, own_families
from fivefold.auto.gaps import too_long
from fivefold.auto.own_folds import fingerprint
from fivefold.auto.repeats import further_folds
from fivefold.auto.sealing import Sealed
from fivefold.errors import InputError
from fivefold.folds import Fold, cross_validation, hold_out, with_inner
from fivefold.kernels.threads import allowed
from fivefold.options import Options
from fivefold.selection.dataset import CACHE_BYTES, Cache, Dataset
from fivefold.tasks.own_losses import loss_fingerprint
from fivefold.tuning.cluster import Cluster
from fivefold.tuning.evaluator import TrialEvaluator
from fivefold.tuning.family import BaseFamily
from fivefold.tuning.journal import Journal, RecordedProblem
from fivefold.tuning.outcome import Outcome
from fivefold.tuning.runners import Runner, Threads
from fivefold.tuning.schedule import Schedule
from fivefold.tuning.screening import with_screens
from fivefold.tuning.search import Clock, Search
from fivefold.tuning.warmup import machine_slowness

EVIDENCE_SHARE = 0.05  # of the budget
# One hold-out replaces the folds past so many rows. It does so on a smaller table, down to the
# fewest rows whose tenth still ranks candidates, if there is much text or little time.
_MOST_FOLDED_ROWS, _FEWEST_FOR_HOLD_OUT = 200_000, 15_000
_MOST_FOLDED_TEXT = 3_000_000  # characters
_HELD_SHARE, _MOST_HELD_ROWS = 0.1, 40_000
# Seconds for the closing steps: at all; for each held row, up to a limit; for each cell.
_CLOSING, _A_HELD_ROW, _MOST_FOR_ROWS, _A_CELL = 0.15, 6e-6, 0.4, 4e-9
_A_PROBABILITY = 1.5e-7  # and for each row and class of many
_MOST_CLOSING_SHARE, _MOST_CLASSES_SHARE = 0.2, 0.3  # of the budget
_REFIT = 1.5  # what a fit on all rows costs beside one fold, with a margin


def _folds(sealed: Sealed, options: Options) -> list[Fold]:
    if sealed.folds is not None:
        return sealed.folds
    design, rng = sealed.train.design, np.random.default_rng([options.seed, 1])
    count, characters = len(sealed.rows), sum(map(len, sealed.rows.texts))
    heavy = load(sealed, options) > 1 or characters > _MOST_FOLDED_TEXT
    if count <= (_FEWEST_FOR_HOLD_OUT if heavy else _MOST_FOLDED_ROWS):
        if tenths := affordable_tenths(sealed, options):
            return cross_validation(design, 10, rng, last=tenths)
        folds = cross_validation(design, options.folds, rng)
        return folds if affords_every_fold(sealed, options) else folds[-1:]
    fold = hold_out(design, min(_HELD_SHARE, _MOST_HELD_ROWS / count), rng)
    return [with_inner(fold, design, rng)] if len(fold.held) and len(fold.train) else []


def _repeats(sealed: Sealed, options: Options) -> Sequence[Sequence[Fold]]:
    """The folds of each cross-validation."""
    if sealed.head.problem and sealed.folds is None:
        return sealed.head.problem.repeats
    train, folds = sealed.train, _folds(sealed, options)
    if not folds and train.design.gap:
        raise too_long(sealed.roles.time, "any fold")
    if not folds:
        raise InputError(
            "The training rows cannot be split into folds: they are all one group, one moment "
            "or copies of one row."
        )
    # A fold that trains on one class teaches nothing.
    folds = [fold for fold in folds if np.ptp(train.targets.y[fold.train]) > 0] or folds
    return [folds, *further_folds(sealed, options, folds)]


def evaluator_for(
    sealed: Sealed, options: Options, families: dict[str, BaseFamily]
) -> TrialEvaluator:
    """The training rows in their folds."""
    train, repeats = sealed.train, _repeats(sealed, options)
    # With one fold, there is one copy of an encoding.
    cache = Cache(CACHE_BYTES if len(repeats[0]) > 1 else CACHE_BYTES // 2)
    data = Dataset(
        sealed.rows, train.targets, sealed.roles.task.classes, tuple(chain(*repeats)), cache
    )
    aims = sealed.metric, sealed.loss, with_screens(families, sealed.rows)
    evaluator = TrialEvaluator(
        data,
        sealed.roles.task,
        train.design,
        *aims,
        options.seed,
        len(repeats),
        sealed.monotonic,
        sealed.text_encoder,
    )
    check_families(families, evaluator.stats, named=options.families is not None)
    return evaluator


def _digest(sealed: Sealed) -> str:
    """Of the training rows. What is hashed, and its spelling, are part of the journal's format."""
    digest, rows, train = hashlib.sha256(), sealed.rows, sealed.train
    targets, design = train.targets, train.design
    for array in (
        rows.values,
        targets.y,
        targets.weight,
        design.units,
        design.time,
        targets.offset,
    ):
        digest.update(b"" if array is None else np.ascontiguousarray(array).data)
    columns = [
        f"Column(name={c.name!r}, kind={c.kind!r}, levels={c.levels!r})" for c in rows.columns
    ]
    listed = ", ".join(columns) + "," * (len(columns) == 1)
    digest.update(f"(({listed}), {rows.texts.tolist()!r})".encode())
    return digest.hexdigest()


def subject_of(
    sealed: Sealed, options: Options, families: Mapping[str, BaseFamily]
) -> dict[str, Any]:
    """All that the trials depend on. The budget and the count are left out, so they can grow."""
    roles = sealed.roles
    return {
        "target": roles.target.name,
        "task": roles.task.name,
        "positive": roles.target.positive,
        "weight": roles.weight,
        "group": roles.group,
        "time": roles.time,
        "test_size": float(options.test_size) if options.test is None else 0.0,
        "folds": options.folds if sealed.folds is None else fingerprint(sealed.folds),
        "gap": sealed.train.design.gap or None,
        "seed": int(options.seed),
        "metric": sealed.metric.name,
        **roles.task.journal_subject(roles.target),
        "families": list(families),
        "own families": own_families(families),
        "exposure": roles.exposure,
        "loss": None if options.loss is None else loss_fingerprint(sealed.loss, sealed.roles.task),
        "monotonic": {sealed.rows.columns[j].name: way for j, way in sealed.monotonic.items()}
        or None,
        "text_encoder": sealed.text_encoder and sealed.text_encoder.checksum,
        "data": _digest(sealed),
    }


def time_to_keep(
    evaluator: TrialEvaluator, options: Options
) -> tuple[Callable[[Schedule], float], float]:
    """How many seconds the steps after the search will need, if it ends as it stands; and how many
    times its own time a trial costs, once its refits are counted."""
    data, refits = evaluator.data, refits_on_training_rows(evaluator, options) + options.refit_all
    for_rows = min(_MOST_FOR_ROWS, _A_HELD_ROW * len(evaluator.held))
    closing_seconds = _CLOSING + for_rows + _A_CELL * data.X.values.size
    for_classes = _A_PROBABILITY * len(data.y) * (evaluator.task.outputs - 1)
    for_metric = metric_reserve(evaluator, options.budget)

    def reserve(schedule: Schedule) -> float:
        used = [o for (o, _), w in zip(schedule.done, schedule.weights, strict=True) if w > 0]
        once = [_REFIT * outcome.seconds / len(data.folds) for outcome in used] or [0.0]
        refit = max(*once, sum(once) / allowed() if options.blend else 0)
        last_steps = min(closing_seconds * schedule.slowness, _MOST_CLOSING_SHARE * options.budget)
        last_steps += min(for_classes * schedule.slowness, _MOST_CLASSES_SHARE * options.budget)
        last_steps += min(
            evaluator.task.head_seconds(len(evaluator.once)) * schedule.slowness,
            0.12 * options.budget,
        )
        return last_steps + for_metric + EVIDENCE_SHARE * options.budget + refits * refit

    return reserve, 1 + _REFIT * refits / len(data.folds)


@contextmanager
def opened(
    evaluator: TrialEvaluator,
    subject: Callable[[], dict[str, Any]],
    problem: RecordedProblem,
    options: Options,
    clock: Clock,
) -> Iterator[tuple[Runner, Journal | None]]:
    """Where trials run, and where they are recorded."""
    with ExitStack() as stack:
        journal = None
        if options.journal is not None:
            journal = Journal(options.journal, subject(), problem, options.trusted)
            stack.enter_context(closing(journal))
        local = options.scheduler is None
        runner: Runner = (
            Threads(evaluator) if local else Cluster(evaluator, options.scheduler, clock)
        )
        yield stack.enter_context(closing(runner)), journal


def run_search(
    evaluator: TrialEvaluator,
    sealed: Sealed,
    problem: RecordedProblem,
    options: Options,
    clock: Clock,
    watch: Callable[[list[Outcome]], None],
) -> Search:
    subject = partial(subject_of, sealed, options, evaluator.families)
    with opened(evaluator, subject, problem, options, clock) as (runner, journal):
        schedule = Schedule(evaluator, 1.0 if options.trials else machine_slowness())
        search = Search(schedule, runner, clock, journal, watch)
        if options.trials is not None:
            search.for_count(options.trials)
        else:
            search.for_time(*time_to_keep(evaluator, options))
        return search


def refits_on_training_rows(evaluator: TrialEvaluator, options: Options) -> bool:
    """A bag of fold models is kept, unless one learner is wanted or the early folds are stale."""
    return not options.blend or evaluator.design.time is not None
