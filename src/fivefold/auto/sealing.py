"""Reads the problem out of a table and seals the test rows. `fit` and `explore` both start here."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fivefold import tables
from fivefold.arrays import Array
from fivefold.auto.constraints import constraints
from fivefold.auto.gaps import before_own_test, gap_in, too_long
from fivefold.auto.identifiers import identifier_of, with_identifier
from fivefold.auto.joint_roles import JointRoles, one_at_a_time
from fivefold.auto.own_folds import leaks, own_folds, with_fold_column
from fivefold.auto.roles import Labelled, Roles
from fivefold.checks.copies import shared_rows
from fivefold.errors import InputError, Notice
from fivefold.folds import Fold, hold_out
from fivefold.metrics.metric import Metric
from fivefold.metrics.names import resolve
from fivefold.options import Options
from fivefold.runtime.pipeline import rows_of
from fivefold.runtime.pretrained import PretrainedEncoder
from fivefold.storage import Deferred
from fivefold.tables import Reading, Schema, Table, Target
from fivefold.tables.raw import RawTable
from fivefold.tables.reservoir import Sample
from fivefold.tables.rows import Rows
from fivefold.targets import Targets
from fivefold.tasks import loss_and_metric as aims
from fivefold.tasks.choosing import asked_kinds, target_of, task_for
from fivefold.tuning.journal import JournalHead
from fivefold.urls import is_url

_NEW = JournalHead()


@dataclass(frozen=True, eq=False)
class Sealed:
    """A problem ready for a search. Everything but `test` and `roles` comes from training rows."""

    table: Table  # with no rows: it knows the name and how the cells were read
    rows_read: int
    roles: Roles
    metric: Metric
    loss: Any  # to train on
    monotonic: dict[int, int]  # directions, by position in the rows
    schema: Schema
    train: Labelled
    rows: Rows  # the training rows, as the schema encodes them
    test: Labelled | None
    test_rows: Array  # positions in the table; empty if the test is the user's own
    notices: list[Notice]
    whole: Labelled | None  # every row, if `refit_all` will need some that are on neither side
    folds: list[Fold] | None  # of the training rows, if the user chose them
    identifier: str | None  # the column that names the rows
    head: JournalHead
    text_encoder: PretrainedEncoder | None = None
    sample: Sample | None = None  # if the rows are only some of the table's


def _test_rows(
    every: Labelled, options: Options, grouped: bool, stream: tuple[int, ...]
) -> tuple[Array, Array]:
    """Positions to train on and to test on."""
    design, rng = every.design, np.random.default_rng([options.seed, *stream])
    if grouped or design.time is not None:
        split = hold_out(design, options.test_size, rng)
        return split.train, split.held
    # Draw row by row, then let copies follow the first of them. So the draw does not depend on
    # any feature, and changing the test rows' features cannot move another row.
    held = np.zeros(len(every.targets), bool)
    held[hold_out(replace(design, units=np.arange(len(held))), options.test_size, rng).held] = True
    _, first, unit = np.unique(design.units, return_index=True, return_inverse=True)
    held = held[first][unit]
    held &= ~np.isin(
        unit, unit[~np.isin(design.strata, design.strata[~held])]
    )  # train on every class
    return np.flatnonzero(~held), np.flatnonzero(held)


def _without_copies(
    train: Labelled, test: Labelled, roles: Roles
) -> tuple[Labelled | None, list[Notice]]:
    """The user's own test, less the training rows in it. A repeat at a later time is a new row."""
    aside = [name for name in roles.names if name != roles.time]
    if not (copies := shared_rows(train.table, test.table, aside)).any():
        return test, []
    rest = np.flatnonzero(~copies)
    message = f"{copies.sum():,} of the {len(copies):,} test rows are also training rows, so " + (
        "were left out of the test." if len(rest) else "there is no test. Give other rows."
    )
    return roles.part(test, rest) if len(rest) else None, [Notice("test_overlap", message)]


def _overlap(train: Labelled, test: Labelled, roles: Roles) -> list[Notice]:
    """Warnings that the user's own test table is not independent of the training rows."""
    notices, present = [], test.table.frame.columns
    if roles.group is not None and roles.group in present:
        ours, theirs = (set(side.table.frame[roles.group].drop_nulls()) for side in (train, test))
        if shared := len(ours & theirs):
            message = (
                f"{shared:,} groups are in both tables, which flatters the test. Keep each in one."
            )
            notices.append(Notice("test_overlap", message, (roles.group,)))
    times = train.design.time, test.design.time
    if (
        roles.time
        and times[0] is not None
        and times[1] is not None
        and times[1].min() < times[0].max()
    ):
        message = "The test table has rows from before the last training row. Test on later rows."
        notices.append(Notice("test_overlap", message, (roles.time,)))
    return notices


def check_variety(y: Array, target: Target) -> None:
    if len(y) == 0 or np.ptp(y) == 0:
        raise InputError(
            f"The {len(y)} training rows hold only one class or value of {target.name}. "
            "Give more rows, or a smaller test_size."
        )


def _roles(table: Table, options: Options, metric: Metric | None, head: JournalHead) -> Roles:
    if isinstance(options.target, list):
        return JointRoles.of([_roles(table, own, metric, head) for own in one_at_a_time(options)])
    named = [options.target, options.weight, options.group, options.time, options.exposure]
    name, *others = (None if name is None else table.column(name) for name in named)
    if name is None or name in others:
        raise InputError(
            "The target must be a column of its own, not the weight, group, time or exposure."
        )
    recorded = {target.name: target for target in head.problem.targets} if head.problem else {}
    target = recorded.get(name) or target_of(table, name, options)
    roles = Roles(target, *others, _task=Deferred(task_for(target, options)))
    return with_fold_column(roles, table, options.folds)


def target_notices(
    roles: Roles, rows: Rows, train: Labelled, test: Labelled | None, every: Targets
) -> list[Notice]:
    """What is odd about the target. Joint roles leave that to each of theirs."""
    if isinstance(roles, JointRoles):
        return []
    drawn = test.targets if test and roles.time is None else None
    return roles.task.target_notices(roles.target, rows, train.targets, train.design, drawn)


def _split(
    every: Labelled, roles: Roles, options: Options, head: JournalHead, own: RawTable | None
) -> tuple[Labelled, Labelled | None]:
    check_variety(every.targets.y, roles.target)
    if own is not None:
        return before_own_test(every, roles, own), None
    if not options.test_size:
        return every, None
    if head.problem:
        sides = head.problem.train, head.problem.test
        places = every.positions if every.table.positions is None else every.table.positions
        kept, held = (np.flatnonzero(np.isin(places, side)) for side in sides)
    else:
        kept, held = _test_rows(every, options, roles.group is not None, head.settings.split_stream)
    if not len(held):
        return every, None
    if not len(kept) and every.design.gap:
        raise too_long(roles.time, "the test")
    if not len(kept) and roles.group and roles.time:
        raise InputError(
            f"No test can be both later and of another {roles.group} than the training rows: "
            f"there are too few values of {roles.group} or of {roles.time}. Give only one of "
            "group and time."
        )
    check_variety(every.targets.y[kept], roles.target)
    return roles.part(every, kept), roles.part(every, held)


def _own_test(table: Table, options: Options) -> RawTable | None:
    if options.test is None:
        return None
    source = tables.queried(options.test, options.query if is_url(options.test) else None)
    return table.layout.load(source, table.layout.targets)


def _schema(train: Table, roles: Roles, head: JournalHead) -> tuple[Schema, list[Notice]]:
    # A date that orders the rows still tells of seasons and weekdays; a mere counter does not.
    dated = roles.time is not None and train.frame[roles.time].dtype.is_temporal()
    aside = [name for name in roles.names if not (dated and name == roles.time)]
    schema, notices = Schema.learn(train, aside)
    recorded = head.problem.kinds if head.problem else {}
    if kinds := {name: kind for name, kind in recorded.items() if schema.kinds[name] != kind}:
        layout = replace(train.layout, kinds=train.layout.kinds | kinds)
        return Schema.learn(replace(train, layout=layout), aside)
    return schema, notices


def seal(table: Table, options: Options, head: JournalHead = _NEW) -> Sealed:
    """Find the task, set the test rows aside, and learn the columns' kinds from the rest."""
    metric = None if options.metric is None else resolve(options.metric)
    roles = _roles(table, options, metric, head)
    task, target = roles.task, roles.target
    metric = aims.metric_for(metric, task, target)

    every, notices = roles.labelled(table)
    gap = gap_in(table, roles.time, options.gap)
    design = replace(every.design, by_first_moment=head.settings.by_first_moment, gap=gap)
    every, loaded = replace(every, design=design), _own_test(table, options)
    train, test = _split(every, roles, options, head, loaded)
    loss, metric = aims.loss_and_metric(options.loss, metric, task, train.targets, target.name)
    metric.check_targets(every.targets.y, target.name)
    test_rows = every.positions[:0] if test is None else test.positions

    schema, guesses = _schema(train.table, roles, head)
    rows, odd = rows_of(train.table, schema, roles.exposure)
    monotonic = constraints(options.monotonic, table, rows)
    notices = [*table.notices, *notices, *guesses, *odd]
    notices += target_notices(roles, rows, train, test, every.targets)
    identifier = identifier_of(train.table, guesses, roles)
    if loaded is not None:
        own = table.layout.read(loaded, [*table.layout.targets, *rows.sources()], roles.names)
        test, found = roles.labelled(own)
        metric.check_targets(test.targets.y, f"the test table's {target.name}")
        notices += [*own.notices, *found, *_overlap(train, test, roles)]
        test, copied = _without_copies(train, with_identifier(test, loaded, identifier), roles)
        notices += copied
    if folds := own_folds(train, roles, options):
        notices += leaks(folds, train.design, roles)
    unused = len(every.targets) - len(train.targets) - len(test_rows)
    whole = every if unused and options.refit_all else None
    empty = table.take(np.arange(0))
    return Sealed(
        empty,
        len(table.frame),
        roles,
        metric,
        loss,
        monotonic,
        schema,
        train,
        rows,
        test,
        test_rows,
        notices,
        whole,
        folds,
        identifier,
        head,
    )


def read_for(options: Options, cells: RawTable | None = None, head: JournalHead = _NEW) -> Table:
    """The table, with the target's cells read as labels may need."""
    readers = head.problem.layout.readers if head.problem else None
    roles, kind = (options.target, options.group), asked_kinds(options).get("task")
    numbers = None if kind is None else kind == "regression"
    return tables.read(options.table, Reading.of(options), *roles, numbers, cells, readers)
