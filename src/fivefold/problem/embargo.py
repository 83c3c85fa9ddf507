"""The embargo, or option `gap`: a span of time that is left out before each held-out part."""

from typing import Any

import numpy as np

from fivefold.errors import InputError
from fivefold.problem.roles import Labelled, Roles
from fivefold.tables import Table
from fivefold.tables.spans import length_of
from fivefold.tables.units import DAY, YEAR

# A month and a year are at their longest, so that no less than the span is left out.
LONGEST = {YEAR / 12: 31 * DAY, YEAR: 366 * DAY}


def embargo_in(table: Table, time: str | None, gap: Any) -> float:
    """The gap in the units of `table.moments`: seconds for dates. It is 0 if there is none."""
    if gap is None or time is None:
        return 0.0
    dtype = table.frame[time].dtype
    dated = True if dtype.is_temporal() else False if dtype.is_numeric() else None
    return length_of(gap, "gap", time, dated, LONGEST)


def before_own_test(every: Labelled, roles: Roles, test: Any) -> Labelled:
    """The rows that lie more than the gap before the first of the user's test table."""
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
        f"No row is left to train on before {side}: the gap takes up all the earlier {time}. "
        "Give a shorter one."
    )
