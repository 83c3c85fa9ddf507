"""Chooses the test rows: a share of the table, or a separate table that the user gives."""

from dataclasses import replace

import numpy as np

from fivefold.arrays import Array
from fivefold.checks.copies import shared_rows
from fivefold.errors import InputError, Notice
from fivefold.folds import hold_out
from fivefold.options import Options
from fivefold.problem.embargo import too_long
from fivefold.problem.identifiers import with_identifier
from fivefold.problem.roles import Labelled, Roles
from fivefold.tables.raw import RawTable
from fivefold.tuning.journal import JournalHead

_FEWEST_NEW = 30  # with fewer new rows, a refit keeps the usual test size
_FEWEST_TESTED = 100  # a refit tests on at least this many new rows, if it has them


def split(
    every: Labelled, roles: Roles, options: Options, head: JournalHead
) -> tuple[Labelled, Labelled | None]:
    """Returns the training rows and the test rows. A split that a journal recorded is reused."""
    if not options.test_size:
        return every, None
    if head.problem:
        sides = head.problem.train, head.problem.test
        places = every.positions if every.table.positions is None else every.table.positions
        kept, held = (np.flatnonzero(np.isin(places, side)) for side in sides)
    else:
        options = replace(options, test_size=_test_size(every, options.test_size, head.new_after))
        kept, held = _test_rows(every, options, roles.group is not None, head.settings.split_stream)
    if not len(held):
        return every, None
    if not len(kept) and every.design.embargo:
        raise too_long(roles.time, "the test")
    if not len(kept) and roles.group and roles.time:
        raise InputError(
            "No test rows can be found that are both later than the training rows and from a "
            f"different {roles.group}: there are too few values of {roles.group} or of "
            f"{roles.time}. Give only one of group and time."
        )
    check_variety(every.targets.y[kept], roles)
    return roles.part(every, kept), roles.part(every, held)


def _test_size(every: Labelled, usual: float, new_after: float | None) -> float:
    """Returns the share of rows to test on, which for a refit is the later half of the new rows.

    With a longer test, the refit would train on no more rows than the old model did, and comparing
    the two would be unfair.
    """
    if new_after is None or (time := every.design.time) is None:
        return usual
    new = int(np.count_nonzero(time > new_after))
    if new < _FEWEST_NEW:
        return usual
    return min(usual, max(new / 2, min(new, _FEWEST_TESTED)) / len(time))


def varied(y: Array) -> Array:
    """Whether each target in y, [rows, targets], has more than one class or value."""
    return np.fmax.reduce(y) > np.fmin.reduce(y)


def check_variety(y: Array, roles: Roles) -> None:
    """Raises unless each target in y, [rows, targets], has at least two classes or values."""
    for name, own in zip((one.name for one in roles.targets), y.T, strict=True):
        if not len(own := own[~np.isnan(own)]) and len(y):
            raise InputError(
                f"No training row has a value of {name!r}. Add rows that do, or leave that target "
                "out."
            )
        if not len(own) or np.ptp(own) == 0:
            raise InputError(
                f"The {len(own)} training rows hold only one class or value of {name}. "
                "Give more rows, or a smaller test_size."
            )


def own_test(
    cells: RawTable, train: Labelled, needed: list[str], roles: Roles, identifier: str | None
) -> tuple[Labelled | None, list[Notice]]:
    """Parses the user's test table as the training rows were parsed, and checks it for overlap."""
    table = train.table.layout.read(cells, [*roles.target_names, *needed], roles.names)
    test, found = roles.labelled(table)
    rest, copied = _without_copies(train, with_identifier(test, cells, identifier), roles)
    return rest, [*table.notices, *found, *_overlap(train, test, roles), *copied]


def _test_rows(
    every: Labelled, options: Options, grouped: bool, stream: tuple[int, ...]
) -> tuple[Array, Array]:
    """Draws a new split, and returns the positions of the training rows and of the test rows."""
    design, rng = every.design, np.random.default_rng([options.seed, *stream])
    if grouped or design.time is not None:
        split = hold_out(design, options.test_size, rng)
        return split.train, split.held
    # Draw row by row, then move duplicates to the side of their first occurrence. So the draw does
    # not depend on any feature, and changing the test rows' features cannot move another row.
    held = np.zeros(len(every.targets), bool)
    held[hold_out(replace(design, units=np.arange(len(held))), options.test_size, rng).held] = True
    _, first, unit = np.unique(design.units, return_index=True, return_inverse=True)
    held = held[first][unit]
    # A class that would have no training row is moved out of the test.
    held &= ~np.isin(unit, unit[~np.isin(design.strata, design.strata[~held])])
    return np.flatnonzero(~held), np.flatnonzero(held)


def _without_copies(
    train: Labelled, test: Labelled, roles: Roles
) -> tuple[Labelled | None, list[Notice]]:
    """Removes from the user's test table the rows that duplicate a training row.

    An equal row at a later time is not a duplicate.
    """
    aside = [name for name in roles.names if name != roles.time]
    if not (copies := shared_rows(train.table, test.table, aside)).any():
        return test, []
    rest = np.flatnonzero(~copies)
    message = f"{copies.sum():,} of the {len(copies):,} test rows are also training rows, so " + (
        "were left out of the test." if len(rest) else "there is no test. Give other rows."
    )
    return roles.part(test, rest) if len(rest) else None, [Notice("test_overlap", message)]


def _overlap(train: Labelled, test: Labelled, roles: Roles) -> list[Notice]:
    """Warns if the user's test table shares groups with the training rows, or is not later."""
    notices, present = [], test.table.frame.columns
    if roles.group is not None and roles.group in present:
        ours, theirs = (set(side.table.frame[roles.group].drop_nulls()) for side in (train, test))
        if shared := len(ours & theirs):
            message = (
                f"{shared:,} groups are in both tables, which makes the test score too good. Keep "
                "each group in either the training table or the test table."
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
