"""The steps of `fit`, in order: read the table, seal the test, make folds, search, and finish."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial

from polars.exceptions import ColumnNotFoundError

from fivefold.budget import Budget, Stopwatch
from fivefold.errors import InputError
from fivefold.fitted.joint import Joint
from fivefold.fitted.target import FittedTarget
from fivefold.fitting.all_rows import AllRows
from fivefold.fitting.families import chosen_families, without_row_holders
from fivefold.fitting.finishing import EVIDENCE_SHARE, finish, refits_on_training_rows
from fivefold.fitting.learning_curve import all_rows_seconds, more_search_seconds
from fivefold.fitting.other_uses import other_uses_seconds
from fivefold.fitting.progress import Progress
from fivefold.fitting.related_tables import related_tables_seconds
from fivefold.fitting.searching import search
from fivefold.fitting.wider_test import widening_seconds
from fivefold.kernels.nodes import load_walk
from fivefold.kernels.threads import limit, serial_blas
from fivefold.options import Options
from fivefold.problem.flattening import Flat, flattened
from fivefold.problem.folding import with_folds
from fivefold.problem.problem import TableProblem
from fivefold.problem.recording import digest_of, head_for, journal_for
from fivefold.problem.sampling import read_sample
from fivefold.problem.sealing import read_for, seal, seal_flat
from fivefold.problem.sizing import with_affordable_texts
from fivefold.problem.text_encoding import with_text_encoder
from fivefold.tables.frames import is_pandas
from fivefold.tables.raw import RawTable
from fivefold.tables.reservoir import Sample
from fivefold.tasks.choosing import asked_kinds
from fivefold.tasks.loss_and_metric import with_median_as_mae
from fivefold.tuning.connection import client_for, worker_memory
from fivefold.tuning.journal import JournalHead
from fivefold.tuning.warmup import gauge

_MOST_SAMPLING_SHARE = 0.1  # the most of the budget that sampling a data frame is charged


def fit_table(options: Options) -> tuple[tuple[FittedTarget, ...], Joint | None]:
    """Runs a whole fit. Returns each target's model and, for a list of targets, what they share."""
    if options.target is None:
        raise InputError("Name the column to predict, as target.")
    asked_kinds(options)  # a misspelt name is refused before a long read
    options, head = with_median_as_mae(options), JournalHead.of(options.journal)
    families = chosen_families(options.families, head.families)
    families = without_row_holders(families) if options.rows is False else families
    if not any(family.blends for family in families.values()):
        options = replace(options, blend=False)
    budget = Budget.of(options.budget, options.trials, resumable=options.journal is not None)
    with running(options.threads) as progress, ExitStack() as stack:
        with budget.watch.paused():
            client = stack.enter_context(client_for(options.scheduler))
        # An old journal, with no recorded problem, has predictions only for a sample's folds. So
        # no family is then trained on the rows outside the sample.
        trained = () if head.families and head.problem is None else families.values()
        read = partial(read_sample, options, budget, trained, worker_memory(client))
        problem, head, digest = read_problem(options, budget, head, read)
        problem = with_folds(problem, options, budget, head)
        with budget.watch.paused(), progress.compiling():
            gauge(budget)
            if options.max_latency and budget.timed:
                load_walk()
        reserves = closing_reserves(problem, budget)
        later = budget.without_overrun().child(**reserves)
        records = search(
            problem,
            families,
            budget,
            progress,
            seed=options.seed,
            named=options.families is not None,
            refits=refits_on_training_rows(problem, options)
            + bool(problem.refits_all and problem.test),
            blend=options.blend,
            reserves=reserves
            | {"all rows": all_rows_seconds(problem, budget, sum(reserves.values()))},
            more=partial(more_search_seconds, problem, later) if problem.extends else None,
            scheduler=client,
            journal=partial(journal_for, problem, options, digest, families)
            if options.journal is not None
            else None,
        )
        if not problem.extends:
            return finish(problem, records, budget, options)
        step = AllRows(problem, records[0], options, client)
        step.train(later, progress.watcher([problem.targets[0].metric], budget))
        return finish(step.problem, [step.record], budget.without_overrun(), options, all_rows=step)


def closing_reserves(problem: TableProblem, budget: Budget) -> dict[str, float]:
    """Returns the seconds that the search must leave for each finishing step, by step name."""
    return {
        "evidence": EVIDENCE_SHARE * budget.seconds,
        "other uses": other_uses_seconds(problem, budget),
        "related tables": related_tables_seconds(problem, budget),
        "wider test": widening_seconds(problem, budget),
    }


def read_problem(
    options: Options,
    budget: Budget,
    head: JournalHead,
    read: Callable[[], tuple[RawTable, Sample | None]],
) -> tuple[TableProblem, JournalHead, str]:
    """Reads the table and seals its test set.

    Returns the problem, the journal's head as it applies to this table, and the digest of the cells
    and options that shows whether the journal matches them. Reading is not charged to the budget,
    but deriving features and sampling a data frame are.
    """
    watch = Stopwatch()
    with budget.watch.paused():
        cells, sample = read()
    if sample and sample.extends and sample.source and sample.source.in_memory:
        budget.watch.add(min(watch.elapsed(), budget.share(_MOST_SAMPLING_SHARE)))
    if sample and is_pandas(options.table) and options.related is None:
        options = replace(options, table=options.table.iloc[sample.positions])  # for class labels
    flat = None if options.related is None else _flat(cells, sample, options, budget, head)
    with budget.watch.paused():
        digest = (
            "" if options.journal is None else digest_of(flat.cells if flat else cells, options)
        )
        head = head_for(head, digest)
        table = flat or read_for(options, cells, head)
        del cells, flat
    sealed = (
        seal_flat(table, head) if isinstance(table, Flat) else seal(table, options, head, sample)
    )
    problem = with_affordable_texts(sealed, budget)
    del table, sealed
    with budget.watch.paused():
        return with_text_encoder(problem, options), head, digest


def _flat(
    cells: RawTable, sample: Sample | None, options: Options, budget: Budget, head: JournalHead
) -> Flat:
    """Adds the features derived from related tables to the main table.

    The features recorded in the journal are reused, unless the journal was written for other tables
    or options.
    """
    if head.problem and head.problem.features:
        with suppress(InputError, LookupError, ColumnNotFoundError):
            flat = flattened(cells, sample, options, budget, head.problem.features)
            if digest_of(flat.cells, options) == head.problem.given:
                return flat
    return flattened(cells, sample, options, budget)


@contextmanager
def running(threads: int | None, quiet: bool = False) -> Iterator[Progress]:
    """A context that limits the number of threads, and yields the progress display."""
    with Progress(quiet) as progress, limit(threads), serial_blas:
        yield progress
