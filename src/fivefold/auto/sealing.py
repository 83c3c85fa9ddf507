"""Reads the problem out of a table and seals the test rows. `fit` and `explore` both start here."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fivefold import tables
from fivefold.arrays import Array
from fivefold.auto.options import Problem
from fivefold.auto.roles import Labelled, Roles
from fivefold.errors import InputError, Notice
from fivefold.metrics.metric import Builtin, Metric, resolve
from fivefold.selection.folds import hold_out
from fivefold.tables import Reading, Schema, Table, Target
from fivefold.tables.rows import Rows

_DEFAULT_METRICS = {"binary": "auc", "multiclass": "log_loss", "regression": "rmse"}


@dataclass(frozen=True, eq=False)
class Sealed:
    """A problem ready for a search. Everything but `test` and `roles` comes from training rows."""

    table: Table  # with no rows: it knows the name and how the cells were read
    rows_read: int
    roles: Roles
    metric: Metric
    schema: Schema
    train: Labelled
    rows: Rows  # the training rows, as the schema encodes them
    test: Labelled | None
    test_rows: Array  # positions in the table; empty if the test is the user's own
    notices: list[Notice]


def _test_rows(every: Labelled, problem: Problem, grouped: bool) -> tuple[Array, Array]:
    """Positions to train on and to test on."""
    design, rng = every.design, np.random.default_rng(problem.seed)
    if grouped or design.time is not None:
        split = hold_out(design, problem.test_size, rng)
        return split.train, split.held
    # Draw row by row, then let copies follow the first of them. So the draw does not depend on
    # any feature, and changing the test rows' features cannot move another row.
    held = np.zeros(len(every.y), bool)
    held[hold_out(replace(design, units=np.arange(len(held))), problem.test_size, rng).held] = True
    _, first, unit = np.unique(design.units, return_index=True, return_inverse=True)
    held = held[first][unit]
    held &= ~np.isin(
        unit, unit[~np.isin(design.strata, design.strata[~held])]
    )  # train on every class
    return np.flatnonzero(~held), np.flatnonzero(held)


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
    return notices + tables.shared_rows(train.table, test.table, exclude=roles.names)


def _check_variety(y: Array, target: Target) -> None:
    if len(y) == 0 or np.ptp(y) == 0:
        raise InputError(
            f"The {len(y)} training rows hold only one class or value of {target.name}. "
            "Give more rows, or a smaller test_size."
        )


def seal(table: Table, problem: Problem, metric: str | Metric | None) -> Sealed:
    """Find the task, set the test rows aside, and learn the columns' kinds from the rest."""
    named = [problem.target, problem.weight, problem.group, problem.time]
    target_name, *others = (None if name is None else table.column(name) for name in named)
    if target_name is None or target_name in others:
        raise InputError("The target must be a column of its own, not the weight, group or time.")
    chosen = None if metric is None else resolve(metric)
    kind = chosen.kind if isinstance(chosen, Builtin) else None
    target = Target.learn(table, target_name, problem.task, problem.positive, kind)
    roles = Roles(target, *others)
    chosen = chosen or resolve(_DEFAULT_METRICS[target.task])
    chosen = chosen.for_classes(None if target.classes is None else target.classes[roles.order])

    every, notices = roles.labelled(table)
    if chosen.name == "poisson_deviance" and every.y.min() < 0:
        raise InputError(
            f"poisson_deviance is for counts, but {target.name} has values below zero."
        )
    _check_variety(every.y, target)
    train, test, test_rows = every, None, every.positions[:0]
    if problem.test is None and problem.test_size:
        kept, held = _test_rows(every, problem, roles.group is not None)
        if len(held):
            _check_variety(every.y[kept], target)
            train, test = roles.part(every, kept), roles.part(every, held)
            test_rows = test.positions

    # A date that orders the rows still tells of seasons and weekdays; a mere counter does not.
    dated = roles.time is not None and table.frame[roles.time].dtype.is_temporal()
    schema, found = Schema.learn(
        train.table, [n for n in roles.names if not (dated and n == roles.time)]
    )
    rows, odd = schema.rows(train.table)
    notices = [*table.notices, *notices, *found, *odd]
    notices += tables.check_training(
        rows, roles.order[train.y] if roles.class_count else train.y, target
    )
    if problem.test is not None:
        own = table.layout.read(
            problem.test, [target.name, *(c.name for c in schema.columns)], roles.names
        )
        test, found = roles.labelled(own)
        notices += [*own.notices, *found, *_overlap(train, test, roles)]
    empty = table.take(np.arange(0))
    return Sealed(
        empty, len(table.frame), roles, chosen, schema, train, rows, test, test_rows, notices
    )


def read_for(source: Any, reading: Reading, problem: Problem) -> Table:
    """The table, with the target's cells read as labels may need."""
    return tables.read(source, reading, target=problem.target, verbatim=problem.group)
