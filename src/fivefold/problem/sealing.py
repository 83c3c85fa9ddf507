"""Reads the problem out of a table and seals the test rows. `fit` and `explore` both start here."""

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
_ITS_OWN = "The target must be a column of its own, not the weight, group, time or exposure."


def read_for(options: Options, cells: RawTable | None = None, head: JournalHead = _NEW) -> Table:
    """The table, with the targets' cells read as labels may need."""
    readers = head.problem.layout.readers if head.problem else None
    roles, kind = (options.answers, options.column("group")), asked_kinds(options).get("task")
    numbers = None if kind is None else kind == "regression"
    return tables.read(options.table, Reading.of(options), *roles, numbers, cells, readers)


def seal_flat(flat: Flat, head: JournalHead = _NEW) -> TableProblem:
    """Of a table that was made from related ones."""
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
    """Find the tasks, set the test rows aside, and learn the columns' kinds from the rest.

    A `subject` is the key of rows that come at several cut-offs, which settles the use.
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
    """A journal or a refit goes on with the split that it has, unless the user says another."""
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
    for roles in tried:
        with suppress(InputError):  # a guess refuses no table
            if _is_testable(problem := sealed(roles)):
                return problem
    return None


def _is_testable(problem: TableProblem) -> bool:
    """Whether the split leaves something to learn from in a fold, and to score in the test."""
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
    if len({target.metric.name for target in each}) > 1:  # whose mean would mean nothing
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
    named = map(options.column, ("weight", "group", "time", "exposure"))
    weight, group, time, exposure = (None if name is None else table.column(name) for name in named)
    recorded = {target.name: target for target in head.problem.targets} if head.problem else {}
    targets, tasks = list[Target](), list[Task]()
    for own in options.for_each_target():
        if (name := table.column(own.target)) in (weight, group, time, exposure):
            raise InputError(_ITS_OWN)
        if name in (target.name for target in targets):
            raise InputError("One column is named twice among the targets. Name each once.")
        targets.append(recorded.get(name) or target_of(table, name, own))
        tasks.append(task_for(targets[-1], own))
        if {weight, group, time, exposure} & {*targets[-1].columns}:
            raise InputError(_ITS_OWN)
        if options.several and not (tasks[-1].joins and tasks[-1].name == tasks[0].name):
            found = [
                f"{t.name!r} is {t.task}, as {t.reason}" for t in {targets[0]: 0, targets[-1]: 0}
            ]
            raise InputError(
                f"Several targets must be all numbers or all binary, not a mix or of many classes: "
                f"{'; '.join(found)}. Fit them apart, or if all are numbers, give task regression."
            )
    fold = fold_column(table, options.folds, [target.name for target in targets])
    return Roles(tuple(targets), weight, group, time, exposure, fold), tasks


def _strata(every: Labelled, roles: Roles, tasks: list[Task]) -> Array:
    """With several targets a row goes by its rarest answer: a class, or a number that few have."""
    if len(tasks) == 1:
        return every.of_target(0, roles.target, tasks[0]).design.strata
    y, known = np.nan_to_num(every.targets.y), ~np.isnan(every.targets.y)
    each = [task.strata(own) for task, own in zip(tasks, y.T, strict=True)]
    kinds = 2 * np.arange(len(tasks)) + np.column_stack(each).astype(np.intp)
    counts = np.bincount(kinds.ravel(), known.ravel())
    return kinds[np.arange(len(kinds)), np.where(known, counts[kinds], np.inf).argmin(axis=1)]


def _own_cells(table: Table, options: Options) -> RawTable | None:
    if options.test is None:
        return None
    source = tables.queried(options.test, options.query if is_url(options.test) else None)
    return table.layout.load(source, table.layout.targets)


def _schema(train: Table, roles: Roles, head: JournalHead) -> tuple[Schema, list[Notice]]:
    # A date that orders the rows still tells of seasons and weekdays; a mere counter does not.
    # A guess takes no time from the features, as the user did not ask for that.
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
    """`sides` are the training rows, the test's and the whole table's."""
    target, known = roles.targets[position], sides[0].having(position)
    name, train = target.name, sides[0].of_target(position, target, task)
    if sides[1] and not sides[1].having(position).any():
        raise InputError(f"No test row has a value of {name!r}. Give some, or leave it out.")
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
    derived = train.table.derived  # which repeat as their keys do, and are none themselves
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
    if (event := likely_event(table, target)) is None:
        return []
    command = fit_command(table.name, {"target": target, "event": event})[0]
    message = (
        f"{event} seems to say whether {target} has ended. If so, many rows are still going, and a "
        f"plain fit predicts times that are too short. Fit the time to the event instead: {command}"
    )
    return [Notice("censored", message, (event,))]
