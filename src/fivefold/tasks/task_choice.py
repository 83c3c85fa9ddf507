"""Chooses the task for a target column: the task that the user named, the task that other options
imply, or a guess."""

from contextlib import suppress
from itertools import combinations

from fivefold.errors import InputError, unknown_name_error
from fivefold.metrics.lookup import resolve_metric
from fivefold.metrics.metric import BuiltinMetric
from fivefold.options import Options
from fivefold.tables import Table, Target
from fivefold.tables.cells.number import NumberReader
from fivefold.tables.table import to_float_array
from fivefold.tables.target import are_class_labels_with_reason, checked_label_counts
from fivefold.task import TASKS_BY_NAME, Task
from fivefold.tasks.classes.multiclass import Multiclass
from fivefold.tasks.loss_and_metric import task_kind_for_loss
from fivefold.tasks.numbers.quantiles import Quantiles
from fivefold.tasks.numbers.regression import Regression
from fivefold.tasks.survival.survival import Survival

TARGET_PHRASE_BY_TASK_OPTION = {  # each with the kind of target that it applies to
    "event": "a time to an event",
    "positive": "two classes",
    "threshold": "two classes",
    "flag_share": "two classes",
    "costs": "classes",
    "monotonic": "a number or two classes",
    "exposure": "a number",
    "loss": "a number or classes",
}
_TASK_BY_OPTION: dict[str, type[Task]] = {"quantiles": Quantiles}  # giving the option selects it
_TASK_BY_KIND: dict[str, type[Task]] = {
    "regression": Regression,
    "classification": Multiclass,
    "survival": Survival,
}


def implied_task_kind_by_option(options: Options) -> dict[str, str]:
    """The kind of task that each given option implies, by option. An unknown task, metric or loss
    raises an error."""
    if options.task is not None and options.task not in list(TASKS_BY_NAME):
        raise unknown_name_error("task", options.task, sorted(TASKS_BY_NAME))
    metric = None if options.metric is None else resolve_metric(options.metric)
    selected = {name: task for name, task in _TASK_BY_OPTION.items() if getattr(options, name)}
    kinds = {
        "task": options.task and TASKS_BY_NAME[options.task].kind,
        "metric": metric.kind if isinstance(metric, BuiltinMetric) else None,
        "loss": task_kind_for_loss(options.loss),
        "exposure": None if options.exposure is None else Regression.kind,
    } | {f"{name} option": task.kind for name, task in selected.items()}
    return {option: kind for option, kind in kinds.items() if kind}


def read_target_column(table: Table, name: str, options: Options) -> Target:
    """Reads the column `name` as a target, for the task that the options ask for or that is
    guessed."""
    asked = implied_task_kind_by_option(options)
    for (one, kind), (other, other_kind) in combinations(asked.items(), 2):
        if kind != other_kind and other != "metric":  # metrics are checked later, with the target
            raise InputError(f"The {other} is for {other_kind}, but the {one} is for {kind}.")
    if options.task is not None:
        return TASKS_BY_NAME[options.task].read_target(table, name, options, "you asked")
    task, reason = _guess_task_class_and_reason(table, name, *next(iter(asked.items()), ("", None)))
    target = task.read_target(table, name, options, reason)
    if options.loss is not None and not asked and target.task == Multiclass.name:
        with suppress(InputError):  # a custom loss on numeric labels implies regression
            return Regression.read_target(table, name, options, "the loss is for regression")
    return target


def build_task(target: Target, options: Options) -> Task:
    """Builds the target's task. An option that the task does not accept raises an error."""
    asked = (task for name, task in _TASK_BY_OPTION.items() if getattr(options, name))
    task = next(asked, TASKS_BY_NAME[target.task])
    for option, purpose in TARGET_PHRASE_BY_TASK_OPTION.items():
        if option not in task.accepted_options and getattr(options, option) not in (None, {}):
            raise InputError(
                f"{option} is for {purpose}, but the task is {target.task}, as {target.reason}. "
                "Leave it out, or set the task."
            )
    return task.from_options(target, options)


def _guess_task_class_and_reason(
    table: Table, name: str, option: str, kind: str | None
) -> tuple[type[Task], str]:
    """The guessed task, and the reason in words. `option`, if not empty, names an option that
    implies this `kind` of task."""
    (labels, counts), reader = checked_label_counts(table, name), table.layout.readers[name]
    if len(labels) > 2 and not labels.dtype.is_numeric() and kind != Regression.kind:
        return Multiclass, f"{name} holds {len(labels):,} different labels"
    if kind is not None:
        return _TASK_BY_KIND[kind], f"the {option} is for {kind}"
    if len(labels) == 2:
        return Multiclass, f"{name} has two values"
    if (declared := table.layout.kinds.get(name)) in ("category", "number"):
        return (
            Regression if declared == "number" else Multiclass,
            f"{name} is declared a {declared}",
        )
    if reader.kind == "number" and not isinstance(reader, NumberReader):
        # Plain numbers may be class labels.
        return Regression, f"each {name} is a {reader}"
    numbered, holding = are_class_labels_with_reason(to_float_array(labels), counts)
    return Multiclass if numbered else Regression, f"{name} holds {holding}"
