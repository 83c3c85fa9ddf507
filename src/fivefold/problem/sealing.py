"""Builds a problem from a table and seals its test rows. `fit` and `explore` both start here."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from fivefold import tables
from fivefold.arrays import Array
from fivefold.checks.survival_columns import check_time_is_start_time, likely_event_column
from fivefold.command_line import fit_command_and_remarks
from fivefold.errors import InputError, Notice
from fivefold.folds import SplitColumns, split_into_folds
from fivefold.metrics.lookup import resolve_metric
from fivefold.options import Options
from fivefold.problem.custom_folds import build_custom_folds, fold_column_name, fold_overlap_notices
from fivefold.problem.embargo import embargo_length, rows_before_custom_test
from fivefold.problem.flattening import FlatTable
from fivefold.problem.identifiers import find_identifier_column
from fivefold.problem.monotonicity import monotonic_directions
from fivefold.problem.problem import TableProblem, TableTarget
from fivefold.problem.roles import ColumnRoles, LabelledRows
from fivefold.problem.sampling import reindex_and_weight_to_full_table
from fivefold.problem.scenarios import guessed_split_roles, possible_scenarios, untested_scenarios
from fivefold.problem.splitting import (
    check_targets_vary,
    non_constant_target_mask,
    read_custom_test,
    split_train_test,
)
from fivefold.runtime.pipeline import table_to_rows
from fivefold.tables import ReadSettings, Schema, Table, Target
from fivefold.tables.raw import RawTable
from fivefold.tables.reservoir import Sample
from fivefold.tables.rows import Rows
from fivefold.task import Task
from fivefold.tasks.loss_and_metric import metric_for_target, resolve_loss_and_metric
from fivefold.tasks.task_choice import build_task, implied_task_kind_by_option, read_target_column
from fivefold.tuning.journal import JournalHead

_EMPTY_JOURNAL_HEAD = JournalHead()


def read_table_for_fit(
    options: Options, cells: RawTable | None = None, head: JournalHead = _EMPTY_JOURNAL_HEAD
) -> Table:
    """Reads the table that the options name, parsing the target columns as labels."""
    readers = head.recorded_problem.layout.readers if head.recorded_problem else None
    roles = (options.outcome_columns, options.column_for_role("group"))
    kind = implied_task_kind_by_option(options).get("task")
    numbers = None if kind is None else kind == "regression"
    return tables.parse_table(
        options.table, ReadSettings.from_options(options), *roles, numbers, cells, readers
    )


def build_problem_from_flat_table(
    flat: FlatTable, head: JournalHead = _EMPTY_JOURNAL_HEAD
) -> TableProblem:
    """Does what `build_sealed_problem` does, for a flat table built from related tables."""
    derivation = flat.flattening.derivation
    head = replace(head, split_columns=head.split_columns or flat.guessed_split)
    names = frozenset(one.name for one in derivation.features)
    subject = derivation.target.path.main_column if derivation.target else None
    table = replace(read_table_for_fit(flat.options, flat.raw_table, head), derived_columns=names)
    problem = build_sealed_problem(table, flat.options, head, flat.sample, subject)
    numbers = (
        j
        for j in problem.rows.column_positions("number")
        if problem.rows.columns[j].source in names
    )
    return replace(problem, derived_column_positions=tuple(numbers), flattening=flat.flattening)


def build_sealed_problem(
    table: Table,
    options: Options,
    head: JournalHead = _EMPTY_JOURNAL_HEAD,
    sample: Sample | None = None,
    subject: str | None = None,
) -> TableProblem:
    """Finds each target's task, sets the test rows aside, and learns column kinds from the rest.

    `subject` names the key column when each row is repeated at several cut-offs. No time or group
    column is then guessed.
    """
    if sample is not None:
        table = replace(
            table, original_row_count=sample.whole_table_row_count, positions=sample.positions
        )
    named, tasks = _find_roles_and_tasks(table, options, head)
    named = replace(named, subject=subject)
    scenarios = [] if subject else possible_scenarios(table, named, options)
    seal_with = partial(_seal_with_roles, table, options, head, sample, tasks=tasks)
    earlier = _roles_of_earlier_split(head.split_columns, table, named, options)
    guessed = (
        None
        if earlier
        else _first_testable_problem(seal_with, guessed_split_roles(scenarios, named, options))
    )
    problem = guessed or seal_with(earlier or named)
    return replace(
        problem,
        untested_scenarios=untested_scenarios(scenarios, problem.roles, problem.targets[0].notices),
    )


def _roles_of_earlier_split(
    split: SplitColumns | None, table: Table, named: ColumnRoles, options: Options
) -> ColumnRoles | None:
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


def _first_testable_problem(
    seal_with: Callable[[ColumnRoles], TableProblem], candidates: list[ColumnRoles]
) -> TableProblem | None:
    """Seals the table with each guessed split in turn, and returns the first usable problem."""
    for roles in candidates:
        with suppress(InputError):  # a guessed split must never make a table fail
            if _is_testable(problem := seal_with(roles)):
                return problem
    return None


def _is_testable(problem: TableProblem) -> bool:
    """Whether every target varies both in a fold's training rows and in the test rows."""
    folds = split_into_folds(problem.train.split_design, 2, np.random.default_rng(0))
    sides = [problem.train.targets.y[fold.train] for fold in folds[-1:]]
    sides += [problem.test.targets.y] if problem.test else []
    return bool(folds) and all(non_constant_target_mask(y).all() for y in sides)


def _seal_with_roles(
    table: Table,
    options: Options,
    head: JournalHead,
    sample: Sample | None,
    roles: ColumnRoles,
    tasks: list[Task],
) -> TableProblem:
    """Splits the table by the given roles, and builds the problem from the training rows."""
    all_rows, notices = roles.read_labelled_rows(table)
    check_targets_vary(all_rows.targets.y, roles)
    if options.event is not None and all_rows.split_design.time is not None:
        check_time_is_start_time(
            str(roles.time), all_rows.split_design.time, all_rows.targets.y[:, 0]
        )
    design = replace(
        all_rows.split_design,
        strata=_row_strata(all_rows, roles, tasks),
        splits_groups_by_start=head.settings.by_first_moment,
        embargo=embargo_length(table, roles.time, options.gap),
    )
    all_rows, cells = replace(all_rows, split_design=design), _load_custom_test(table, options)
    if cells is None:
        train, test = split_train_test(all_rows, roles, options, head)
    else:
        train, test = rows_before_custom_test(all_rows, roles, cells), None
    unused = len(all_rows.targets) - len(train.targets) - (len(test.targets) if test else 0)
    refits_all = roles.time is not None if options.refit_all is None else bool(options.refit_all)
    whole = reindex_and_weight_to_full_table(all_rows, sample) if unused and refits_all else None
    train = reindex_and_weight_to_full_table(train, sample)
    test = test and reindex_and_weight_to_full_table(test, sample)
    test_rows = test.positions if test else train.positions[:0]

    schema, schema_notices = _learn_schema(train.table, roles, head)
    rows, row_notices = table_to_rows(train.table, schema, roles.exposure)
    notices = [*table.notices, *notices, *schema_notices, *row_notices]
    identifier = find_identifier_column(train.table, schema_notices, roles)
    audited = tuple(dict.fromkeys(map(table.find_column_name, options.audit)))
    if roles.exposure in audited:
        raise InputError("The exposure is part of every prediction, so it cannot be audited.")
    if cells is not None:
        test, test_notices = read_custom_test(
            cells, train, [*rows.positions_by_source(), *audited], roles, identifier
        )
        notices += test_notices
    if folds := build_custom_folds(train, roles, options):
        notices += fold_overlap_notices(folds, train.split_design, roles)

    def targets(options: Options) -> tuple[TableTarget, ...]:
        sides = train, test, whole
        return tuple(
            _build_target(k, task, roles, rows, sides, options) for k, task in enumerate(tasks)
        )

    each = targets(options)
    if len({target.metric.name for target in each}) > 1:  # different metrics cannot be averaged
        each = targets(replace(options, metric=tasks[0].default_metric))
    return TableProblem(
        rows=rows,
        targets=each,
        monotonic_directions=monotonic_directions(options.monotonic, table, rows),
        empty_table=table.take(np.arange(0)),
        rows_read=sample.whole_table_row_count if sample else len(table.frame),
        roles=roles,
        schema=schema,
        train=train,
        test=test,
        test_positions=test_rows,
        custom_folds=folds,
        identifier_column=identifier,
        sample=sample,
        refits_with_test_rows=refits_all,
        audited_columns=audited,
        notices=notices,
    )


def _find_roles_and_tasks(
    table: Table, options: Options, head: JournalHead
) -> tuple[ColumnRoles, list[Task]]:
    """Finds the target, weight, group, time, exposure and fold columns, and each target's task."""
    named = map(options.column_for_role, ("weight", "group", "time", "exposure"))
    weight, group, time, exposure = (
        None if name is None else table.find_column_name(name) for name in named
    )
    recorded = (
        {target.name: target for target in head.recorded_problem.targets}
        if head.recorded_problem
        else {}
    )
    targets, tasks = list[Target](), list[Task]()
    for target_options in options.per_target_options():
        for option, column in (("target", target_options.target), ("event", target_options.event)):
            if column is not None and table.find_column_name(column) in (
                weight,
                group,
                time,
                exposure,
            ):
                raise InputError(
                    f"The {option} must be a column of its own, not the weight, group, time or "
                    "exposure."
                )
        if (name := table.find_column_name(target_options.target)) in (
            target.name for target in targets
        ):
            raise InputError("One column is named twice among the targets. Name each once.")
        targets.append(recorded.get(name) or read_target_column(table, name, target_options))
        tasks.append(build_task(targets[-1], target_options))
        if options.has_several_targets and not (
            tasks[-1].allows_several_targets and tasks[-1].name == tasks[0].name
        ):
            found = [
                f"{t.name!r} is {t.task}, as {t.reason}" for t in {targets[0]: 0, targets[-1]: 0}
            ]
            raise InputError(
                f"Several targets must be all numbers or all binary, not a mix or of many classes: "
                f"{'; '.join(found)}. Fit them separately, or if all are numbers, "
                "set task to regression."
            )
    fold = fold_column_name(table, options.folds, [target.name for target in targets])
    return ColumnRoles(tuple(targets), weight, group, time, exposure, fold), tasks


def _row_strata(all_rows: LabelledRows, roles: ColumnRoles, tasks: list[Task]) -> Array:
    """Returns each row's stratum for stratified splitting.

    With several targets, a row is stratified by its rarest label: a rare class, or a numeric target
    that few rows have.
    """
    if len(tasks) == 1:
        return all_rows.for_target(0, roles.sole_target_spec, tasks[0]).split_design.strata
    y, known = np.nan_to_num(all_rows.targets.y), ~np.isnan(all_rows.targets.y)
    each = [task.strata(own) for task, own in zip(tasks, y.T, strict=True)]
    kinds = 2 * np.arange(len(tasks)) + np.column_stack(each).astype(np.intp)
    counts = np.bincount(kinds.ravel(), known.ravel())
    return kinds[np.arange(len(kinds)), np.where(known, counts[kinds], np.inf).argmin(axis=1)]


def _load_custom_test(table: Table, options: Options) -> RawTable | None:
    """Loads the raw cells of the test table that the user gave, if there is one."""
    if options.test is None:
        return None
    source = tables.attach_query_if_database(options.test, options.query)
    return table.layout.load_raw(source, table.layout.targets)


def _learn_schema(
    train: Table, roles: ColumnRoles, head: JournalHead
) -> tuple[Schema, list[Notice]]:
    """Learns the columns' kinds from the training rows. Kinds that a journal recorded win."""
    # A time column of dates stays a feature, for its seasons and weekdays; a plain counter does
    # not. A guessed time column always stays, because the user did not ask to remove it.
    dated = roles.time is not None and train.frame[roles.time].dtype.is_temporal()
    excluded = [
        name for name in roles.column_names if name != roles.time or not (dated or roles.guessed)
    ]
    schema, notices = Schema.learn(train, excluded)
    recorded = head.recorded_problem.kinds if head.recorded_problem else {}
    if kinds := {name: kind for name, kind in recorded.items() if schema.kinds[name] != kind}:
        layout = replace(train.layout, kinds=train.layout.kinds | kinds)
        return Schema.learn(replace(train, layout=layout), excluded)
    return schema, notices


def _build_target(
    position: int,
    task: Task,
    roles: ColumnRoles,
    rows: Rows,
    sides: tuple[LabelledRows, LabelledRows | None, LabelledRows | None],
    options: Options,
) -> TableTarget:
    """Builds the target at `position`, with its loss, metric and warnings.

    `sides` holds the training rows, the test rows and all labelled rows, in that order.
    """
    target, known = roles.targets[position], sides[0].has_target_mask(position)
    name, train = target.name, sides[0].for_target(position, target, task)
    if sides[1] and not sides[1].has_target_mask(position).any():
        raise InputError(
            f"No test row has a value of {name!r}. Add rows that do, or leave that target out."
        )
    test, whole = (side and side.for_target(position, target, task) for side in sides[1:])
    task = task.fit_to_training_rows(train.targets, train.split_design)
    asked = metric_for_target(
        None if options.metric is None else resolve_metric(options.metric), task, target
    )
    loss, metric = resolve_loss_and_metric(options.loss, asked, task, train.targets, name)
    sealed_targets = test.targets if test and options.test is None else None
    metric.check_targets(
        (train.targets if sealed_targets is None else train.targets.concatenate(sealed_targets)).y,
        name,
    )
    if test and sealed_targets is None:
        metric.check_targets(test.targets.y, f"the test table's {name}")
    seen = rows if known.all() else rows[known], train.targets, train.split_design
    notices: list[Notice] = task.target_notices(
        target, *seen, None if roles.time else sealed_targets
    )
    derived = train.table.derived_columns  # these repeat whenever their key does, but are not keys
    notices = [n for n in notices if n.code != "repeated_key" or derived.isdisjoint(n.columns)]
    if options.event is None:
        notices += _censoring_notices(train.table, name)
    target_roles = replace(roles, targets=(target,))
    return TableTarget(
        name,
        task,
        metric,
        loss,
        known,
        train.targets,
        train.split_design,
        target_roles,
        train,
        test,
        whole,
        notices,
    )


def _censoring_notices(table: Table, target: str) -> list[Notice]:
    """Warns if the target looks like a censored duration, though `event` was not given."""
    if (event := likely_event_column(table, target)) is None:
        return []
    command = fit_command_and_remarks(table.name, {"target": target, "event": event})[0]
    message = (
        f"{event} seems to say whether {target} has ended. If so, many rows have not ended yet, "
        "and a plain fit predicts times that are too short. Fit the time to the event instead: "
        f"{command}"
    )
    return [Notice("censored", message, (event,))]
