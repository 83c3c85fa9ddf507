"""Finds the column by which a user would look a row up, such as a customer's ID."""

from dataclasses import replace

import polars as pl

from fivefold.errors import Notice
from fivefold.problem.roles import ColumnRoles, LabelledRows
from fivefold.tables import Table
from fivefold.tables.column_names import is_named_like_id
from fivefold.tables.raw import RawTable


def find_identifier_column(table: Table, notices: list[Notice], roles: ColumnRoles) -> str | None:
    """Returns the name of the column that best identifies each row, if there is one.

    The first choice is a column that is named like an ID and never repeats. Next comes one that was
    left out as an identifier, and then the subject, group or time column. So a column that the user
    dropped, which may be private, is used only if it is named like an ID.
    """
    others = (
        name for name in table.frame.columns if name not in roles.target_and_event_column_names
    )
    named = (name for name in others if is_named_like_id(name) or name.endswith("ID"))
    distinct = (name for name in named if table.frame[name].n_unique() == len(table.frame))
    found = (name for notice in notices if notice.code == "identifier" for name in notice.columns)
    return next(distinct, None) or next(found, None) or roles.subject or roles.group or roles.time


def custom_test_with_identifier(
    test: LabelledRows, loaded: RawTable, name: str | None
) -> LabelledRows:
    """Adds the identifier column, unparsed, to the rows of the user's test table if it has one."""
    table = test.table
    if name is None or name in table.frame.columns:
        return test
    if (cells := table.layout.raw_series_by_fitted_name(loaded, [], [name]).get(name)) is None:
        return test
    frame = table.frame.with_columns(cells.gather(test.positions).alias(name))
    return replace(test, table=replace(table, frame=frame))


def identifier_values(table: Table, identifier: str | None) -> pl.Series | None:
    return None if identifier is None else table.frame.get_column(identifier, default=None)
