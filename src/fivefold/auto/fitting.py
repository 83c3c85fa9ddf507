"""`fit`: read, split, search, finish. Each step is a function of those before it."""

import math
import time
from dataclasses import replace

from fivefold.auto.affording import with_affordable_texts, with_timed_metric
from fivefold.auto.families import chosen_families, without_row_holders
from fivefold.auto.finishing import Finish, closing_deadline
from fivefold.auto.joint_roles import with_even_share
from fivefold.auto.model import Model
from fivefold.auto.progress import Progress
from fivefold.auto.resuming import digest_of, head_for, problem_of
from fivefold.auto.sampling import of_whole_table, placed_in, read_sample
from fivefold.auto.sealing import read_for, seal
from fivefold.auto.searching import evaluator_for, run_search
from fivefold.auto.several import Several
from fivefold.auto.text_encoding import with_text_encoder
from fivefold.auto.wider_test import widening_seconds
from fivefold.errors import InputError
from fivefold.kernels.nodes import load_walk
from fivefold.kernels.pacing import paced
from fivefold.kernels.threads import limit, serial_blas
from fivefold.options import Options, takes
from fivefold.tasks.choosing import asked_kinds
from fivefold.tasks.loss_and_metric import with_median_as_mae
from fivefold.tuning.journal import JournalHead
from fivefold.tuning.search import Clock
from fivefold.tuning.warmup import warm_up


@takes(Options)
def fit(options: Options) -> Model:
    """Find a model that predicts one column of a table, and test it on rows that it never saw.

    Progress shows on a terminal. Warnings about the data are in the model's `summary`. Input that
    cannot be used raises `InputError`.

    Args:
        table: A file, a folder of Parquet files, a pandas or Polars frame, or a database's URL.
        target: The name of the column to predict; or a list of names, of numbers or of binary
            columns, to predict them all.
    """
    if options.target is None:
        raise InputError("Name the column to predict, as target.")
    asked_kinds(options)  # a misspelt name is refused before a long read
    options = with_median_as_mae(options)
    with Progress(options) as progress, limit(options.threads), serial_blas:
        return _fit(options, progress)


def _fit(options: Options, progress: Progress) -> Model:
    head = JournalHead.of(options.journal)
    families = chosen_families(options.families, head.families)
    families = without_row_holders(families) if options.rows is False else families
    if not any(family.blends for family in families.values()):
        options = replace(options, blend=False)
    cells, sample = read_sample(options)
    digest = "" if options.journal is None else digest_of(cells, options)
    head = head_for(head, digest)
    table = placed_in(read_for(options, cells, head), sample)
    del cells

    clock = Clock(math.inf if options.trials else options.budget, time.perf_counter())
    sealed = of_whole_table(seal(table, options, head), sample)
    del table
    sealed = with_affordable_texts(sealed, options)
    with clock.paused():
        sealed = with_text_encoder(sealed, options)

    evaluator = with_timed_metric(
        evaluator_for(sealed, with_even_share(options), families), options
    )
    with clock.paused(), progress.compiling():
        warm_up(evaluator)
        if options.max_latency and not options.trials:
            load_walk()
    watch = progress.watcher(sealed.metric, clock)
    problem = problem_of(sealed, evaluator, digest)
    if isinstance(options.target, list):
        several = Several(sealed, evaluator, options)
        return several.model(several.search(problem, clock, watch), clock)
    with clock.withholding(widening_seconds(sealed, options.budget)):
        search = run_search(evaluator, sealed, problem, options, clock, watch)

    with paced(closing_deadline(clock)):
        return Finish(sealed, search, options, clock).model()
