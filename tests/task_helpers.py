from dataclasses import replace

import numpy as np

from fivefold.folds import Design
from fivefold.options import Options
from fivefold.targets import Targets
from fivefold.tasks import Binary, Multiclass, Regression
from fivefold.tasks.choosing import target_of, task_for


def task_of(labels):
    """The task for a target with these labels; None for one of numbers."""
    if labels is None:
        return Regression()
    return Binary() if len(labels) == 2 else Multiclass(len(labels))


def target_in(table, name, **options):
    options = Options(None, name, **options)
    target = target_of(table, name, options)
    return target, task_for(target, options)


def target_notices(target, task, rows, values):
    y = task.coded(values, target)
    design = Design(task.strata(y), np.arange(len(y)))
    return task.target_notices(target, rows, Targets(y), design, None)


def sections_of(model, **changes):
    """What its page is drawn from, with these changes to the evidence."""
    return model._roles.task.sections()(model.summary, replace(model._evidence.value, **changes))
