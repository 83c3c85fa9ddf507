"""Chooses the test rows: a share of the table, or a separate table that the user gives."""

from dataclasses import replace

import numpy as np

from fivefold.arrays import Array
from fivefold.checks.duplicates import mask_of_test_rows_in_training
from fivefold.errors import InputError, Notice
from fivefold.folds import hold_out
from fivefold.options import Options
from fivefold.problem.embargo import embargo_too_long_error
from fivefold.problem.identifiers import custom_test_with_identifier
from fivefold.problem.roles import ColumnRoles, LabelledRows
from fivefold.tables.raw import RawTable
from fivefold.tuning.journal import JournalHead

_MIN_NEW_ROWS_FOR_REFIT_TEST = 30  # with fewer new rows, a refit keeps the usual test size
_MIN_REFIT_TEST_ROWS = 100  # a refit tests on at least this many new rows, if it has them


def split_train_test(
    all_rows: LabelledRows, roles: ColumnRoles, options: Options, head: JournalHead
) -> tuple[LabelledRows, LabelledRows | None]:
    """Returns the training rows and the test rows. A split that a journal recorded is reused."""
    if not options.test_size:
        return all_rows, None
    if head.recorded_problem:
        sides = head.recorded_problem.train, head.recorded_problem.test
        places = (
            all_rows.positions if all_rows.table.positions is None else all_rows.table.positions
        )
        kept, held_out = (np.flatnonzero(np.isin(places, side)) for side in sides)
    else:
        options = replace(
            options,
            test_size=_test_share_adjusted_for_refit(
                all_rows, options.test_size, head.old_training_rows_end_time
            ),
        )
        kept, held_out = _draw_train_test_positions(
            all_rows, options, roles.group is not None, head.settings.split_stream
        )
    if not len(held_out):
        return all_rows, None
    if not len(kept) and all_rows.split_design.embargo:
        raise embargo_too_long_error(roles.time, "the test")
    if not len(kept) and roles.group and roles.time:
        raise InputError(
            "No test rows can be found that are both later than the training rows and from a "
            f"different {roles.group}: there are too few values of {roles.group} or of "
            f"{roles.time}. Give only one of group and time."
        )
    check_targets_vary(all_rows.targets.y[kept], roles)
    return roles.take_and_regroup_duplicates(all_rows, kept), roles.take_and_regroup_duplicates(
        all_rows, held_out
    )


def _test_share_adjusted_for_refit(
    all_rows: LabelledRows, usual: float, new_after: float | None
) -> float:
    """Returns the share of rows to test on, which for a refit is the later half of the new rows.

    With a longer test, the refit would train on no more rows than the old model did, and comparing
    the two would be unfair.
    """
    if new_after is None or (time := all_rows.split_design.time) is None:
        return usual
    new = int(np.count_nonzero(time > new_after))
    if new < _MIN_NEW_ROWS_FOR_REFIT_TEST:
        return usual
    return min(usual, max(new / 2, min(new, _MIN_REFIT_TEST_ROWS)) / len(time))


def non_constant_target_mask(y: Array) -> Array:
    """Whether each target in y, [rows, targets], has more than one class or value."""
    return np.fmax.reduce(y) > np.fmin.reduce(y)


def check_targets_vary(y: Array, roles: ColumnRoles) -> None:
    """Raises unless each target in y, [rows, targets], has at least two classes or values."""
    for name, values in zip((one.name for one in roles.targets), y.T, strict=True):
        if not len(values := values[~np.isnan(values)]) and len(y):
            raise InputError(
                f"No training row has a value of {name!r}. Add rows that do, or leave that target "
                "out."
            )
        if not len(values) or np.ptp(values) == 0:
            raise InputError(
                f"The {len(values)} training rows hold only one class or value of {name}. "
                "Give more rows, or a smaller test_size."
            )


def read_custom_test(
    cells: RawTable,
    train: LabelledRows,
    needed: list[str],
    roles: ColumnRoles,
    identifier: str | None,
) -> tuple[LabelledRows | None, list[Notice]]:
    """Parses the user's test table as the training rows were parsed, and checks it for overlap."""
    table = train.table.layout.read(
        cells, [*roles.target_and_event_column_names, *needed], roles.column_names
    )
    test, found = roles.read_labelled_rows(table)
    rest, copied = _drop_test_rows_seen_in_training(
        train, custom_test_with_identifier(test, cells, identifier), roles
    )
    return rest, [*table.notices, *found, *_test_overlap_notices(train, test, roles), *copied]


def _draw_train_test_positions(
    all_rows: LabelledRows, options: Options, grouped: bool, stream: tuple[int, ...]
) -> tuple[Array, Array]:
    """Draws a new split, and returns the positions of the training rows and of the test rows."""
    design, rng = all_rows.split_design, np.random.default_rng([options.seed, *stream])
    if grouped or design.time is not None:
        split = hold_out(design, options.test_size, rng)
        return split.train, split.held
    # Draw row by row, then move duplicates to the side of their first occurrence. So the draw does
    # not depend on any feature, and changing the test rows' features cannot move another row.
    held_out = np.zeros(len(all_rows.targets), bool)
    held_out[
        hold_out(replace(design, unit_ids=np.arange(len(held_out))), options.test_size, rng).held
    ] = True
    _, first, unit = np.unique(design.unit_ids, return_index=True, return_inverse=True)
    held_out = held_out[first][unit]
    # A class that would have no training row is moved out of the test.
    held_out &= ~np.isin(unit, unit[~np.isin(design.strata, design.strata[~held_out])])
    return np.flatnonzero(~held_out), np.flatnonzero(held_out)


def _drop_test_rows_seen_in_training(
    train: LabelledRows, test: LabelledRows, roles: ColumnRoles
) -> tuple[LabelledRows | None, list[Notice]]:
    """Removes from the user's test table the rows that duplicate a training row.

    An equal row at a later time is not a duplicate.
    """
    excluded = [name for name in roles.column_names if name != roles.time]
    if not (copies := mask_of_test_rows_in_training(train.table, test.table, excluded)).any():
        return test, []
    rest = np.flatnonzero(~copies)
    message = f"{copies.sum():,} of the {len(copies):,} test rows are also training rows, so " + (
        "were left out of the test." if len(rest) else "there is no test. Give other rows."
    )
    return roles.take_and_regroup_duplicates(test, rest) if len(rest) else None, [
        Notice("test_overlap", message)
    ]


def _test_overlap_notices(
    train: LabelledRows, test: LabelledRows, roles: ColumnRoles
) -> list[Notice]:
    """Warns if the user's test table shares groups with the training rows, or is not later."""
    notices, present = [], test.table.frame.columns
    if roles.group is not None and roles.group in present:
        train_groups, test_groups = (
            set(side.table.frame[roles.group].drop_nulls()) for side in (train, test)
        )
        if shared := len(train_groups & test_groups):
            message = (
                f"{shared:,} groups are in both tables, which makes the test score too good. Keep "
                "each group in either the training table or the test table."
            )
            notices.append(Notice("test_overlap", message, (roles.group,)))
    times = train.split_design.time, test.split_design.time
    if (
        roles.time
        and times[0] is not None
        and times[1] is not None
        and times[1].min() < times[0].max()
    ):
        message = "The test table has rows from before the last training row. Test on later rows."
        notices.append(Notice("test_overlap", message, (roles.time,)))
    return notices
