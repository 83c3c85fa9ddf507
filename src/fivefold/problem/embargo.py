"""The embargo (the `gap` option): the period before the held-out rows that is not trained on."""

from typing import Any

import numpy as np

from fivefold.errors import InputError
from fivefold.problem.roles import ColumnRoles, LabelledRows
from fivefold.tables import Table
from fivefold.tables.time_spans import parse_span
from fivefold.tables.units import SECONDS_PER_DAY, SECONDS_PER_YEAR

# Months and years count at their longest, so that the embargo is never shorter than was asked.
LONGEST_MONTH_AND_YEAR_SECONDS = {
    SECONDS_PER_YEAR / 12: 31 * SECONDS_PER_DAY,
    SECONDS_PER_YEAR: 366 * SECONDS_PER_DAY,
}


def embargo_length(table: Table, time: str | None, gap: Any) -> float:
    """Returns the embargo in the time column's units (seconds for dates), or 0 if there is none."""
    if gap is None or time is None:
        return 0.0
    dtype = table.frame[time].dtype
    dated = True if dtype.is_temporal() else False if dtype.is_numeric() else None
    return parse_span(gap, "gap", time, dated, LONGEST_MONTH_AND_YEAR_SECONDS)


def rows_before_custom_test(all_rows: LabelledRows, roles: ColumnRoles, test: Any) -> LabelledRows:
    """Keeps the rows that come more than the embargo before the first of the user's test rows."""
    if not all_rows.split_design.embargo or roles.time is None:
        return all_rows
    later, _ = roles.read_labelled_rows(
        all_rows.table.layout.read(test, [*roles.target_and_event_column_names, roles.time])
    )
    assert all_rows.split_design.time is not None and later.split_design.time is not None
    kept = np.flatnonzero(
        later.split_design.time.min() - all_rows.split_design.time > all_rows.split_design.embargo
    )
    if not len(kept):
        raise embargo_too_long_error(roles.time, "the test")
    return roles.take_and_regroup_duplicates(all_rows, kept)


def embargo_too_long_error(time: str | None, side: str) -> InputError:
    return InputError(
        f"No row is left to train on before {side}: the gap covers every earlier {time}. "
        "Give a shorter gap."
    )
