"""The embargo (the `gap` option): the period before the held-out rows that is not trained on."""

from typing import Any

import numpy as np

from fivefold.errors import InputError
from fivefold.problem.roles import Labelled, Roles
from fivefold.tables import Table
from fivefold.tables.spans import length_of
from fivefold.tables.units import DAY, YEAR

# Months and years count at their longest, so that the embargo is never shorter than was asked.
LONGEST = {YEAR / 12: 31 * DAY, YEAR: 366 * DAY}


def embargo_in(table: Table, time: str | None, gap: Any) -> float:
    """Returns the embargo in the time column's units (seconds for dates), or 0 if there is none."""
    if gap is None or time is None:
        return 0.0
    dtype = table.frame[time].dtype
    dated = True if dtype.is_temporal() else False if dtype.is_numeric() else None
    return length_of(gap, "gap", time, dated, LONGEST)


def before_own_test(every: Labelled, roles: Roles, test: Any) -> Labelled:
    """Keeps the rows that come more than the embargo before the first of the user's test rows."""
    if not every.design.embargo or roles.time is None:
        return every
    later, _ = roles.labelled(every.table.layout.read(test, [*roles.target_names, roles.time]))
    assert every.design.time is not None and later.design.time is not None
    kept = np.flatnonzero(later.design.time.min() - every.design.time > every.design.embargo)
    if not len(kept):
        raise too_long(roles.time, "the test")
    return roles.part(every, kept)


def too_long(time: str | None, side: str) -> InputError:
    return InputError(
        f"No row is left to train on before {side}: the gap covers every earlier {time}. "
        "Give a shorter gap."
    )
