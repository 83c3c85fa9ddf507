"""The steps of `fit`, in order: read the table, seal the test, make folds, search, and finish."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial

from polars.exceptions import ColumnNotFoundError

from fivefold.budget import Budget, Stopwatch
from fivefold.errors import InputError
from fivefold.fitted.multi_target import MultiTargetInfo
from fivefold.fitted.target import FittedTarget
from fivefold.fitting.all_rows_training import AllRowsTrainer
from fivefold.fitting.extended_test import extended_test_reserve_seconds
from fivefold.fitting.families import chosen_families, drop_row_storing_families
from fivefold.fitting.finishing import finish_targets
from fivefold.fitting.learning_curve import all_rows_reserve_seconds, extra_search_seconds
from fivefold.fitting.progress import Progress
from fivefold.fitting.related_importance import table_importance_reserve_seconds
from fivefold.fitting.search_driver import search
from fivefold.fitting.target_finishing import EVIDENCE_BUDGET_SHARE, refits_on_training_rows
from fivefold.fitting.untested_scenarios import scenario_reserve_seconds
from fivefold.kernels.linked_forest import load_tree_walk_kernel
from fivefold.kernels.threads import limit_threads, serial_blas
from fivefold.options import Options
from fivefold.problem.budget_sizing import truncate_texts_to_budget
from fivefold.problem.flattening import FlatTable, flatten_related_tables
from fivefold.problem.folding import with_folds
from fivefold.problem.journal_record import (
    digest_cells_and_options,
    head_without_stale_problem,
    open_journal,
)
from fivefold.problem.problem import TableProblem
from fivefold.problem.sampling import read_table_or_sample
from fivefold.problem.sealing import (
    build_problem_from_flat_table,
    build_sealed_problem,
    read_table_for_fit,
)
from fivefold.problem.text_encoding import with_text_encoder
from fivefold.tables.frames import is_pandas
from fivefold.tables.raw import RawTable
from fivefold.tables.reservoir import Sample
from fivefold.tasks.loss_and_metric import replace_pinball_with_mae
from fivefold.tasks.task_choice import implied_task_kind_by_option
from fivefold.tuning.dask_client import min_worker_memory, optional_client_context
from fivefold.tuning.journal import JournalHead
from fivefold.tuning.warmup import record_machine_slowness

_MAX_SAMPLING_BUDGET_SHARE = 0.1  # the most of the budget that sampling a data frame is charged


def fit_table(options: Options) -> tuple[tuple[FittedTarget, ...], MultiTargetInfo | None]:
    """Runs a whole fit. Returns each target's model and, for a list of targets, what they share."""
    if options.target is None:
        raise InputError("Name the column to predict, as target.")
    implied_task_kind_by_option(options)  # a misspelt name is refused before a long read
    options, head = replace_pinball_with_mae(options), JournalHead.read(options.journal)
    families = chosen_families(options.families, head.family_names)
    families = drop_row_storing_families(families) if options.rows is False else families
    if not any(family.can_blend for family in families.values()):
        options = replace(options, blend=False)
    budget = Budget.for_fit(options.budget, options.trials, resumable=options.journal is not None)
    with limit_threads_and_show_progress(options.threads) as progress, ExitStack() as stack:
        with budget.stopwatch.paused():
            client = stack.enter_context(optional_client_context(options.scheduler))
        # An old journal, with no recorded problem, has predictions only for a sample's folds. So
        # no family is then trained on the rows outside the sample.
        all_rows_families = (
            () if head.family_names and head.recorded_problem is None else families.values()
        )
        read = partial(
            read_table_or_sample, options, budget, all_rows_families, min_worker_memory(client)
        )
        problem, head, digest = read_and_seal_problem(options, budget, head, read)
        problem = with_folds(problem, options, budget, head)
        with budget.stopwatch.paused(), progress.announcing_compilation():
            record_machine_slowness(budget)
            if options.max_latency and budget.is_timed:
                load_tree_walk_kernel()
        reserves = reserve_seconds_by_finishing_step(problem, budget)
        after_search = budget.without_overrun().child(**reserves)
        records = search(
            problem,
            families,
            budget,
            progress,
            seed=options.seed,
            user_chose_families=options.families is not None,
            refits=refits_on_training_rows(problem, options)
            + bool(problem.refits_with_test_rows and problem.test),
            blend=options.blend,
            reserves=reserves
            | {"all rows": all_rows_reserve_seconds(problem, budget, sum(reserves.values()))},
            extra_seconds=partial(extra_search_seconds, problem, after_search)
            if problem.trains_beyond_sample
            else None,
            scheduler=client,
            journal=partial(open_journal, problem, options, digest, families)
            if options.journal is not None
            else None,
        )
        if not problem.trains_beyond_sample:
            return finish_targets(problem, records, budget, options)
        step = AllRowsTrainer(problem, records[0], options, client)
        step.train(after_search, progress.trial_callback([problem.targets[0].metric], budget))
        return finish_targets(
            step.problem, [step.search_record], budget.without_overrun(), options, all_rows=step
        )


def reserve_seconds_by_finishing_step(problem: TableProblem, budget: Budget) -> dict[str, float]:
    """Returns the seconds that the search must leave for each finishing step, by step name."""
    return {
        "evidence": EVIDENCE_BUDGET_SHARE * budget.seconds,
        "other uses": scenario_reserve_seconds(problem, budget),
        "related tables": table_importance_reserve_seconds(problem, budget),
        "wider test": extended_test_reserve_seconds(problem, budget),
    }


def read_and_seal_problem(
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
    with budget.stopwatch.paused():
        cells, sample = read()
    if sample and sample.trains_on_all_rows and sample.source and sample.source.in_memory:
        budget.stopwatch.add_seconds(
            min(watch.elapsed(), budget.share_in_seconds(_MAX_SAMPLING_BUDGET_SHARE))
        )
    if sample and is_pandas(options.table) and options.related is None:
        options = replace(options, table=options.table.iloc[sample.positions])  # for class labels
    flat = (
        None
        if options.related is None
        else _with_derived_features(cells, sample, options, budget, head)
    )
    with budget.stopwatch.paused():
        digest = (
            ""
            if options.journal is None
            else digest_cells_and_options(flat.raw_table if flat else cells, options)
        )
        head = head_without_stale_problem(head, digest)
        table = flat or read_table_for_fit(options, cells, head)
        del cells, flat
    sealed = (
        build_problem_from_flat_table(table, head)
        if isinstance(table, FlatTable)
        else build_sealed_problem(table, options, head, sample)
    )
    problem = truncate_texts_to_budget(sealed, budget)
    del table, sealed
    with budget.stopwatch.paused():
        return with_text_encoder(problem, options), head, digest


def _with_derived_features(
    cells: RawTable, sample: Sample | None, options: Options, budget: Budget, head: JournalHead
) -> FlatTable:
    """Adds the features derived from related tables to the main table.

    The features recorded in the journal are reused, unless the journal was written for other tables
    or options.
    """
    if head.recorded_problem and head.recorded_problem.features:
        with suppress(InputError, LookupError, ColumnNotFoundError):
            flat = flatten_related_tables(
                cells, sample, options, budget, head.recorded_problem.features
            )
            if digest_cells_and_options(flat.raw_table, options) == head.recorded_problem.given:
                return flat
    return flatten_related_tables(cells, sample, options, budget)


@contextmanager
def limit_threads_and_show_progress(threads: int | None, quiet: bool = False) -> Iterator[Progress]:
    """A context that limits the number of threads, and yields the progress display."""
    with Progress(quiet) as progress, limit_threads(threads), serial_blas:
        yield progress
