"""`fit`: read, split, search, finish. Each step is a function of those before it."""

import math
import time
from dataclasses import replace

from fivefold.auto.affording import with_affordable_texts, with_timed_metric
from fivefold.auto.aims import loss_kind
from fivefold.auto.families import chosen_families
from fivefold.auto.finishing import Finish, closing_deadline
from fivefold.auto.model import Model
from fivefold.auto.progress import Progress
from fivefold.auto.sealing import read_for, seal
from fivefold.auto.searching import evaluator_for, run_search
from fivefold.errors import InputError
from fivefold.kernels.pacing import paced
from fivefold.kernels.threads import limit, serial_blas
from fivefold.metrics.names import resolve
from fivefold.options import Options, takes
from fivefold.tuning.journal import Precedent
from fivefold.tuning.search import Clock
from fivefold.tuning.warmup import warm_up


@takes(Options)
def fit(options: Options) -> Model:
    """Find a model that predicts one column of a table, and test it on rows that it never saw.

    Progress shows on a terminal. Warnings about the data are in the model's `summary`. Input that
    cannot be used raises `InputError`.

    Args:
        table: A file, or a pandas or Polars frame.
        target: The name of the column to predict.
    """
    if options.target is None:
        raise InputError("Name the column to predict, as target.")
    if options.metric is not None:
        resolve(options.metric)  # a misspelt name is refused before a long read
    loss_kind(options.loss)
    with Progress(options) as progress, limit(options.threads), serial_blas:
        return _fit(options, progress)


def _fit(options: Options, progress: Progress) -> Model:
    precedent = Precedent.of(options.journal)
    families = chosen_families(options.families, precedent)
    if not any(family.blends for family in families.values()):
        options = replace(options, blend=False)
    table = read_for(options, precedent.version)

    clock = Clock(math.inf if options.trials else options.budget, time.perf_counter())
    sealed = seal(table, options, precedent.version)
    del table
    sealed = with_affordable_texts(sealed, options)

    evaluator = with_timed_metric(evaluator_for(sealed, options, families), options)
    with clock.paused(), progress.compiling():
        warm_up(evaluator)
    search = run_search(evaluator, sealed, options, clock, progress.watcher(sealed.metric, clock))

    with paced(closing_deadline(clock)):
        return Finish(sealed, search, options, clock).model()
