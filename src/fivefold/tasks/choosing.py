"""Chooses the task for a target column: the task that the user named, the task that other options
imply, or a guess."""

from contextlib import suppress
from itertools import combinations

from fivefold.errors import InputError, unknown
from fivefold.metrics.metric import Builtin
from fivefold.metrics.names import resolve
from fivefold.options import Options
from fivefold.tables import Table, Target
from fivefold.tables.cells.number import Number
from fivefold.tables.table import floats
from fivefold.tables.target import are_classes, counted
from fivefold.task import TASKS, Task
from fivefold.tasks.classes.multiclass import Multiclass
from fivefold.tasks.loss_and_metric import loss_kind
from fivefold.tasks.numbers.quantiles import Quantiles
from fivefold.tasks.numbers.regression import Regression
from fivefold.tasks.survival.survival import Survival

TASK_OPTIONS = {  # each with the kind of target that it applies to
    "event": "a time to an event",
    "positive": "two classes",
    "threshold": "two classes",
    "flag_share": "two classes",
    "costs": "classes",
    "monotonic": "a number or two classes",
    "exposure": "a number",
    "loss": "a number or classes",
}
_ASKED_FOR_BY: dict[str, type[Task]] = {"quantiles": Quantiles}  # giving the option selects it
_OF_KIND: dict[str, type[Task]] = {
    "regression": Regression,
    "classification": Multiclass,
    "survival": Survival,
}


def asked_kinds(options: Options) -> dict[str, str]:
    """The kind of task that each given option implies, by option. An unknown task, metric or loss
    raises an error."""
    if options.task is not None and options.task not in list(TASKS):
        raise unknown("task", options.task, sorted(TASKS))
    metric = None if options.metric is None else resolve(options.metric)
    own = {name: task for name, task in _ASKED_FOR_BY.items() if getattr(options, name)}
    kinds = {
        "task": options.task and TASKS[options.task].kind,
        "metric": metric.kind if isinstance(metric, Builtin) else None,
        "loss": loss_kind(options.loss),
        "exposure": None if options.exposure is None else Regression.kind,
    } | {f"{name} option": task.kind for name, task in own.items()}
    return {option: kind for option, kind in kinds.items() if kind}


def target_of(table: Table, name: str, options: Options) -> Target:
    """Reads the column `name` as a target, for the task that the options ask for or that is
    guessed."""
    asked = asked_kinds(options)
    for (one, its), (other, theirs) in combinations(asked.items(), 2):
        if its != theirs and other != "metric":  # metrics are checked later, with the target
            raise InputError(f"The {other} is for {theirs}, but the {one} is for {its}.")
    if options.task is not None:
        return TASKS[options.task].read_target(table, name, options, "you asked")
    task, reason = _guess(table, name, *next(iter(asked.items()), ("", None)))
    target = task.read_target(table, name, options, reason)
    if options.loss is not None and not asked and target.task == Multiclass.name:
        with suppress(InputError):  # a custom loss on numeric labels implies regression
            return Regression.read_target(table, name, options, "the loss is for regression")
    return target


def task_for(target: Target, options: Options) -> Task:
    """Builds the target's task. An option that the task does not accept raises an error."""
    asked = (task for name, task in _ASKED_FOR_BY.items() if getattr(options, name))
    task = next(asked, TASKS[target.task])
    for option, purpose in TASK_OPTIONS.items():
        if option not in task.options and getattr(options, option) not in (None, {}):
            raise InputError(
                f"{option} is for {purpose}, but the task is {target.task}, as {target.reason}. "
                "Leave it out, or set the task."
            )
    return task.of(target, options)


def _guess(table: Table, name: str, option: str, kind: str | None) -> tuple[type[Task], str]:
    """The guessed task, and the reason in words. `option`, if not empty, names an option that
    implies this `kind` of task."""
    (labels, counts), reader = counted(table, name), table.layout.readers[name]
    if len(labels) > 2 and not labels.dtype.is_numeric() and kind != Regression.kind:
        return Multiclass, f"{name} holds {len(labels):,} different labels"
    if kind is not None:
        return _OF_KIND[kind], f"the {option} is for {kind}"
    if len(labels) == 2:
        return Multiclass, f"{name} has two values"
    if (declared := table.layout.kinds.get(name)) in ("category", "number"):
        return (
            Regression if declared == "number" else Multiclass,
            f"{name} is declared a {declared}",
        )
    if reader.kind == "number" and not isinstance(reader, Number):  # a `Number` may be a class
        return Regression, f"each {name} is a {reader}"
    numbered, holding = are_classes(floats(labels), counts)
    return Multiclass if numbered else Regression, f"{name} holds {holding}"
