"""Guesses whether a model will predict later rows, new groups, or more rows like the table's.

The test split is then chosen to match that scenario.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from fivefold.checks.entities import entities
from fivefold.checks.event_times import event_times
from fivefold.errors import Notice
from fivefold.folds import Design
from fivefold.options import Options
from fivefold.problem.roles import Labelled, Roles
from fivefold.tables import Table

_FEWEST_ROWS = 40  # with fewer, only a random split leaves enough rows to test on


@dataclass(frozen=True)
class Use:
    """A way in which a model may be used: on later rows, or on new groups, as `column` defines."""

    kind: Literal["later", "new_groups"]
    column: str
    plain: bool = False  # whether the evidence is strong enough to split by it unasked

    @property
    def role(self) -> str:
        return "time" if self.kind == "later" else "group"

    def roles(self, roles: Roles) -> Roles:
        """Returns the column roles that split the rows for this scenario alone."""
        time, group = (self.column, None) if self.kind == "later" else (None, self.column)
        return replace(roles, time=time, group=group, guessed=True)

    def design(self, rows: Labelled, roles: Roles) -> Design:
        own, count = self.roles(roles), len(rows.targets)
        units = np.arange(count) if own.group is None else rows.table.groups(own.group)
        return Design(rows.design.strata, units, own.times(rows.table))


def possible_uses(table: Table, roles: Roles, options: Options) -> list[Use]:
    """Returns a scenario each for the likeliest time column and the likeliest group column.

    There are none if the user gave a test table or user-defined folds.
    """
    if len(table.frame) < _FEWEST_ROWS or options.test is not None:
        return []
    if not isinstance(options.folds, int):
        return []
    frame, kinds = table.data().frame, table.layout.kinds
    aside = {*roles.target_names, roles.weight, roles.exposure, *table.derived}
    names = [n for n in frame.columns if n not in aside and kinds.get(n) not in ("ignored", "text")]
    share = len(table.frame) / table.rows_read
    times, groups = event_times(frame, names), entities(frame, names, share)
    return [
        *(Use("later", one.name, one.plain) for one in times[:1]),
        *(Use("new_groups", one.name, one.plain) for one in groups[:1]),
    ]


def guesses(uses: list[Use], roles: Roles, options: Options) -> list[Roles]:
    """Returns the guessed splits to try, in order; none if the user named a time or group."""
    if roles.time or roles.group:
        return []
    return [use.roles(roles) for use in uses if use.plain and getattr(options, use.role) is None]


def other_uses(uses: list[Use], roles: Roles, notices: list[Notice]) -> tuple[Use, ...]:
    """Returns the scenarios that the chosen split does not test.

    A column with a `repeated_key` warning, which is found from the target, also counts as a group.
    """
    keys = [Use("new_groups", n.columns[0]) for n in notices if n.code == "repeated_key"]
    first = {use.kind: use for use in reversed([*uses, *keys])}
    return tuple(
        use
        for _, use in sorted(first.items())
        if getattr(roles, use.role) is None and use.column not in roles.names
    )
