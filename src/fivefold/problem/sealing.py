"""Builds a problem from a table and seals its test rows. `fit` and `explore` both start here."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from fivefold import tables
from fivefold.arrays import Array
from fivefold.checks.durations import check_is_start, likely_event
from fivefold.command_line import fit_command
from fivefold.errors import InputError, Notice
from fivefold.folds import Split, split_into
from fivefold.metrics.names import resolve
from fivefold.options import Options
from fivefold.problem.constraints import constraints
from fivefold.problem.embargo import before_own_test, embargo_in
from fivefold.problem.flattening import Flat
from fivefold.problem.identifiers import identifier_of
from fivefold.problem.own_folds import fold_column, leaks, own_folds
from fivefold.problem.problem import TableProblem, TableTarget
from fivefold.problem.roles import Labelled, Roles
from fivefold.problem.sampling import placed
from fivefold.problem.splitting import check_variety, own_test, split, varied
from fivefold.problem.uses import guesses, other_uses, possible_uses
from fivefold.runtime.pipeline import rows_of
from fivefold.tables import Reading, Schema, Table, Target
from fivefold.tables.raw import RawTable
from fivefold.tables.reservoir import Sample
from fivefold.tables.rows import Rows
from fivefold.task import Task
from fivefold.tasks.choosing import asked_kinds, target_of, task_for
from fivefold.tasks.loss_and_metric import loss_and_metric, metric_for
from fivefold.tuning.journal import JournalHead
from fivefold.urls import is_url

_NEW = JournalHead()


def read_for(options: Options, cells: RawTable | None = None, head: JournalHead = _NEW) -> Table:
    """Reads the table that the options name, parsing the target columns as labels."""
    readers = head.problem.layout.readers if head.problem else None
    roles, kind = (options.answers, options.column("group")), asked_kinds(options).get("task")
    numbers = None if kind is None else kind == "regression"
    return tables.read(options.table, Reading.of(options), *roles, numbers, cells, readers)


def seal_flat(flat: Flat, head: JournalHead = _NEW) -> TableProblem:
    """Does what `seal` does, for a flat table that was built from related tables."""
    derivation, head = flat.flattening.derivation, replace(head, split=head.split or flat.guessed)
    names = frozenset(one.name for one in derivation.features)
    subject = derivation.target.path.root if derivation.target else None
    table = replace(read_for(flat.options, flat.cells, head), derived=names)
    problem = seal(table, flat.options, head, flat.sample, subject)
    numbers = (
        j for j in problem.rows.positions("number") if problem.rows.columns[j].source in names
    )
    return replace(problem, derived=tuple(numbers), flattening=flat.flattening)


def seal(
    table: Table,
    options: Options,
    head: JournalHead = _NEW,
    sample: Sample | None = None,
    subject: str | None = None,
) -> TableProblem:
    """Finds each target's task, sets the test rows aside, and learns column kinds from the rest.

    `subject` names the key column when each row is repeated at several cut-offs. No time or group
    column is then guessed.
    """
    if sample is not None:
        table = replace(table, rows_read=sample.rows_read, positions=sample.positions)
    named, tasks = _roles(table, options, head)
    named = replace(named, subject=subject)
    uses = [] if subject else possible_uses(table, named, options)
    sealed = partial(_sealed, table, options, head, sample, tasks=tasks)
    kept = _kept(head.split, table, named, options)
    guessed = None if kept else _first_testable(sealed, guesses(uses, named, options))
    problem = guessed or sealed(kept or named)
    return replace(problem, other_uses=other_uses(uses, problem.roles, problem.targets[0].notices))


def _kept(split: Split | None, table: Table, named: Roles, options: Options) -> Roles | None:
    """Returns the roles that keep the split of a journal or a refitted model.

    Returns None if there is no such split, the user asks for another, or its column is absent.
    """
    if split is None or named.time or named.group:
        return None
    if not split.guessed:
        return named
    role, column = ("time", split.time) if split.time else ("group", split.group)
    usable = getattr(options, role) is None and column in table.frame.columns
    return replace(named, **split._asdict()) if usable else None


def _first_testable(
    sealed: Callable[[Roles], TableProblem], tried: list[Roles]
) -> TableProblem | None:
    """Seals the table with each guessed split in turn, and returns the first usable problem."""
    for roles in tried:
        with suppress(InputError):  # a guessed split must never make a table fail
            if _is_testable(problem := sealed(roles)):
                return problem
    return None


def _is_testable(problem: TableProblem) -> bool:
    """Whether every target varies both in a fold's training rows and in the test rows."""
    folds = split_into(problem.train.design, 2, np.random.default_rng(0))
    sides = [problem.train.targets.y[fold.train] for fold in folds[-1:]]
    sides += [problem.test.targets.y] if problem.test else []
    return bool(folds) and all(varied(y).all() for y in sides)


def _sealed(
    table: Table,
    options: Options,
    head: JournalHead,
    sample: Sample | None,
    roles: Roles,
    tasks: list[Task],
) -> TableProblem:
    """Splits the table by the given roles, and builds the problem from the training rows."""
    every, notices = roles.labelled(table)
    check_variety(every.targets.y, roles)
    if options.event is not None and every.design.time is not None:
        check_is_start(str(roles.time), every.design.time, every.targets.y[:, 0])
    design = replace(
        every.design,
        strata=_strata(every, roles, tasks),
        by_first_moment=head.settings.by_first_moment,
        embargo=embargo_in(table, roles.time, options.gap),
    )
    every, cells = replace(every, design=design), _own_cells(table, options)
    if cells is None:
        train, test = split(every, roles, options, head)
    else:
        train, test = before_own_test(every, roles, cells), None
    unused = len(every.targets) - len(train.targets) - (len(test.targets) if test else 0)
    refits_all = roles.time is not None if options.refit_all is None else bool(options.refit_all)
    whole = placed(every, sample) if unused and refits_all else None
    train, test = placed(train, sample), test and placed(test, sample)
    test_rows = test.positions if test else train.positions[:0]

    schema, guessed = _schema(train.table, roles, head)
    rows, odd = rows_of(train.table, schema, roles.exposure)
    notices = [*table.notices, *notices, *guessed, *odd]
    identifier = identifier_of(train.table, guessed, roles)
    audited = tuple(dict.fromkeys(map(table.column, options.audit)))
    if roles.exposure in audited:
        raise InputError("The exposure is part of every prediction, so it cannot be audited.")
    if cells is not None:
        test, found = own_test(cells, train, [*rows.sources(), *audited], roles, identifier)
        notices += found
    if folds := own_folds(train, roles, options):
        notices += leaks(folds, train.design, roles)

    def targets(options: Options) -> tuple[TableTarget, ...]:
        sides = train, test, whole
        return tuple(_target(k, task, roles, rows, sides, options) for k, task in enumerate(tasks))

    each = targets(options)
    if len({target.metric.name for target in each}) > 1:  # different metrics cannot be averaged
        each = targets(replace(options, metric=tasks[0].default_metric))
    return TableProblem(
        rows=rows,
        targets=each,
        monotonic=constraints(options.monotonic, table, rows),
        table=table.take(np.arange(0)),
        rows_read=sample.rows_read if sample else len(table.frame),
        roles=roles,
        schema=schema,
        train=train,
        test=test,
        test_rows=test_rows,
        own_folds=folds,
        identifier=identifier,
        sample=sample,
        refits_all=refits_all,
        audited=audited,
        notices=notices,
    )


def _roles(table: Table, options: Options, head: JournalHead) -> tuple[Roles, list[Task]]:
    """Finds the target, weight, group, time, exposure and fold columns, and each target's task."""
    named = map(options.column, ("weight", "group", "time", "exposure"))
    weight, group, time, exposure = (None if name is None else table.column(name) for name in named)
    recorded = {target.name: target for target in head.problem.targets} if head.problem else {}
    targets, tasks = list[Target](), list[Task]()
    for own in options.for_each_target():
        for option, column in (("target", own.target), ("event", own.event)):
            if column is not None and table.column(column) in (weight, group, time, exposure):
                raise InputError(
                    f"The {option} must be a column of its own, not the weight, group, time or "
                    "exposure."
                )
        if (name := table.column(own.target)) in (target.name for target in targets):
            raise InputError("One column is named twice among the targets. Name each once.")
        targets.append(recorded.get(name) or target_of(table, name, own))
        tasks.append(task_for(targets[-1], own))
        if options.several and not (tasks[-1].joins and tasks[-1].name == tasks[0].name):
            found = [
                f"{t.name!r} is {t.task}, as {t.reason}" for t in {targets[0]: 0, targets[-1]: 0}
            ]
            raise InputError(
                f"Several targets must be all numbers or all binary, not a mix or of many classes: "
                f"{'; '.join(found)}. Fit them separately, or if all are numbers, "
                "set task to regression."
            )
    fold = fold_column(table, options.folds, [target.name for target in targets])
    return Roles(tuple(targets), weight, group, time, exposure, fold), tasks


def _strata(every: Labelled, roles: Roles, tasks: list[Task]) -> Array:
    """Returns each row's stratum for stratified splitting.

    With several targets, a row is stratified by its rarest label: a rare class, or a numeric target
    that few rows have.
    """
    if len(tasks) == 1:
        return every.of_target(0, roles.target, tasks[0]).design.strata
    y, known = np.nan_to_num(every.targets.y), ~np.isnan(every.targets.y)
    each = [task.strata(own) for task, own in zip(tasks, y.T, strict=True)]
    kinds = 2 * np.arange(len(tasks)) + np.column_stack(each).astype(np.intp)
    counts = np.bincount(kinds.ravel(), known.ravel())
    return kinds[np.arange(len(kinds)), np.where(known, counts[kinds], np.inf).argmin(axis=1)]


def _own_cells(table: Table, options: Options) -> RawTable | None:
    """Loads the raw cells of the test table that the user gave, if there is one."""
    if options.test is None:
        return None
    source = tables.queried(options.test, options.query if is_url(options.test) else None)
    return table.layout.load(source, table.layout.targets)


def _schema(train: Table, roles: Roles, head: JournalHead) -> tuple[Schema, list[Notice]]:
    """Learns the columns' kinds from the training rows. Kinds that a journal recorded win."""
    # A time column of dates stays a feature, for its seasons and weekdays; a plain counter does
    # not. A guessed time column always stays, because the user did not ask to remove it.
    dated = roles.time is not None and train.frame[roles.time].dtype.is_temporal()
    aside = [name for name in roles.names if name != roles.time or not (dated or roles.guessed)]
    schema, notices = Schema.learn(train, aside)
    recorded = head.problem.kinds if head.problem else {}
    if kinds := {name: kind for name, kind in recorded.items() if schema.kinds[name] != kind}:
        layout = replace(train.layout, kinds=train.layout.kinds | kinds)
        return Schema.learn(replace(train, layout=layout), aside)
    return schema, notices


def _target(
    position: int,
    task: Task,
    roles: Roles,
    rows: Rows,
    sides: tuple[Labelled, Labelled | None, Labelled | None],
    options: Options,
) -> TableTarget:
    """Builds the target at `position`, with its loss, metric and warnings.

    `sides` holds the training rows, the test rows and all labelled rows, in that order.
    """
    target, known = roles.targets[position], sides[0].having(position)
    name, train = target.name, sides[0].of_target(position, target, task)
    if sides[1] and not sides[1].having(position).any():
        raise InputError(
            f"No test row has a value of {name!r}. Add rows that do, or leave that target out."
        )
    test, whole = (side and side.of_target(position, target, task) for side in sides[1:])
    task = task.for_training(train.targets, train.design)
    asked = metric_for(None if options.metric is None else resolve(options.metric), task, target)
    loss, metric = loss_and_metric(options.loss, asked, task, train.targets, name)
    drawn = test.targets if test and options.test is None else None
    metric.check_targets((train.targets if drawn is None else train.targets.joined(drawn)).y, name)
    if test and drawn is None:
        metric.check_targets(test.targets.y, f"the test table's {name}")
    seen = rows if known.all() else rows[known], train.targets, train.design
    notices: list[Notice] = task.target_notices(target, *seen, None if roles.time else drawn)
    derived = train.table.derived  # these repeat whenever their key does, but are not keys
    notices = [n for n in notices if n.code != "repeated_key" or derived.isdisjoint(n.columns)]
    if options.event is None:
        notices += _censoring_notices(train.table, name)
    own = replace(roles, targets=(target,))
    return TableTarget(
        name,
        task,
        metric,
        loss,
        known,
        train.targets,
        train.design,
        own,
        train,
        test,
        whole,
        notices,
    )


def _censoring_notices(table: Table, target: str) -> list[Notice]:
    """Warns if the target looks like a censored duration, though `event` was not given."""
    if (event := likely_event(table, target)) is None:
        return []
    command = fit_command(table.name, {"target": target, "event": event})[0]
    message = (
        f"{event} seems to say whether {target} has ended. If so, many rows have not ended yet, "
        "and a plain fit predicts times that are too short. Fit the time to the event instead: "
        f"{command}"
    )
    return [Notice("censored", message, (event,))]
