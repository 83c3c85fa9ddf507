"""The column by which a user would look a row up."""

from dataclasses import replace

import polars as pl

from fivefold.errors import Notice
from fivefold.problem.roles import Labelled, Roles
from fivefold.tables import Table
from fivefold.tables.names import named_as_identifier
from fivefold.tables.raw import RawTable


def identifier_of(table: Table, notices: list[Notice], roles: Roles) -> str | None:
    """One that is named so and never repeats; or was left out as one; or else the group or time.

    So a column that the user dropped, which may be private, is used only if it is named so.
    """
    others = (name for name in table.frame.columns if name not in roles.target_names)
    named = (name for name in others if named_as_identifier(name) or name.endswith("ID"))
    distinct = (name for name in named if table.frame[name].n_unique() == len(table.frame))
    found = (name for notice in notices if notice.code == "identifier" for name in notice.columns)
    return next(distinct, None) or next(found, None) or roles.subject or roles.group or roles.time


def with_identifier(test: Labelled, loaded: RawTable, name: str | None) -> Labelled:
    """The user's own test rows, with that column as it was typed, if their table has it."""
    table = test.table
    if name is None or name in table.frame.columns:
        return test
    if (cells := table.layout.matched(loaded, [], [name]).get(name)) is None:
        return test
    frame = table.frame.with_columns(cells.gather(test.positions).alias(name))
    return replace(test, table=replace(table, frame=frame))


def names_in(table: Table, identifier: str | None) -> pl.Series | None:
    return None if identifier is None else table.frame.get_column(identifier, default=None)
