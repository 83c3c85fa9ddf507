"""Ways into the steps of a fit, for the tests that look at one step alone."""

from dataclasses import replace

import numpy as np

import fivefold as ff
from fivefold.budget import Budget
from fivefold.folds import SplitDesign
from fivefold.options import Options
from fivefold.problem.folding import with_folds
from fivefold.problem.sealing import build_sealed_problem, read_table_for_fit
from fivefold.storage.types import all_stored_types
from fivefold.targets import Targets
from fivefold.tasks import Binary, Multiclass, Regression
from fivefold.tasks.task_choice import build_task, read_target_column
from fivefold.tuning.journal import JournalHead


def task_of(labels):
    """The task for a target with these labels; None for one of numbers."""
    if labels is None:
        return Regression()
    return Binary() if len(labels) == 2 else Multiclass(len(labels))


def target_in(table, name, **options):
    options = Options(None, name, **options)
    target = read_target_column(table, name, options)
    return target, build_task(target, options)


def target_notices(target, task, rows, values):
    y = task.target_values_to_y(values, target)
    design = SplitDesign(task.strata(y), np.arange(len(y)))
    return task.target_notices(target, rows, Targets(y), design, None)


def sections_of(model, **changes):
    """What its page is drawn from, with these changes to the evidence."""
    one = model._single_target()
    evidence = replace(one.evidence.value, **changes)
    return one.task.value.report_sections_class()(
        one.summary, evidence, one.pipeline.layout.readers
    )


def problem_of(table, target="y", head=None, **given):
    """Sealed, and in its folds."""
    options, head = Options(table, target, **{"trials": 1} | given), head or JournalHead()
    problem = build_sealed_problem(read_table_for_fit(options), options, head)
    return with_folds(problem, options, Budget.for_fit(options.budget, options.trials), head)


def with_blend(model, blend):
    one = model._single_target()
    return ff.Model((replace(one, pipeline=replace(one.pipeline, blend=blend)),), None)


def stored_types():
    """All that a file may hold of fivefold's own, by stored name."""
    every = all_stored_types().items()
    return {name: kind for name, kind in every if kind.class_path.startswith("fivefold.")}
