"""Guesses whether a model will predict later rows, new groups, or more rows like the table's.

The test split is then chosen to match that scenario.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from fivefold.checks.entities import guess_entity_columns
from fivefold.checks.time_column_guesses import guess_time_columns
from fivefold.errors import Notice
from fivefold.folds import SplitDesign
from fivefold.options import Options
from fivefold.problem.roles import ColumnRoles, LabelledRows
from fivefold.tables import Table

_MIN_ROWS_TO_GUESS_SPLIT = 40  # with fewer, only a random split leaves enough rows to test on


@dataclass(frozen=True)
class Scenario:
    """A way in which a model may be used: on later rows, or on new groups, as `column` defines."""

    kind: Literal["later", "new_groups"]
    column: str
    is_confident: bool = False  # whether the evidence is strong enough to split by it unasked

    @property
    def column_role_name(self) -> str:
        return "time" if self.kind == "later" else "group"

    def column_roles_for_split(self, roles: ColumnRoles) -> ColumnRoles:
        """Returns the column roles that split the rows for this scenario alone."""
        time, group = (self.column, None) if self.kind == "later" else (None, self.column)
        return replace(roles, time=time, group=group, guessed=True)

    def split_design(self, rows: LabelledRows, roles: ColumnRoles) -> SplitDesign:
        scenario_roles, count = self.column_roles_for_split(roles), len(rows.targets)
        units = (
            np.arange(count)
            if scenario_roles.group is None
            else rows.table.group_codes(scenario_roles.group)
        )
        return SplitDesign(rows.split_design.strata, units, scenario_roles.read_times(rows.table))


def possible_scenarios(table: Table, roles: ColumnRoles, options: Options) -> list[Scenario]:
    """Returns a scenario each for the likeliest time column and the likeliest group column.

    There are none if the user gave a test table or user-defined folds.
    """
    if len(table.frame) < _MIN_ROWS_TO_GUESS_SPLIT or options.test is not None:
        return []
    if not isinstance(options.folds, int):
        return []
    frame, kinds = table.without_non_data_rows().frame, table.layout.kinds
    excluded = {
        *roles.target_and_event_column_names,
        roles.weight,
        roles.exposure,
        *table.derived_columns,
    }
    names = [
        n for n in frame.columns if n not in excluded and kinds.get(n) not in ("ignored", "text")
    ]
    share = len(table.frame) / table.original_row_count
    times, groups = guess_time_columns(frame, names), guess_entity_columns(frame, names, share)
    return [
        *(Scenario("later", one.name, one.is_confident) for one in times[:1]),
        *(Scenario("new_groups", one.name, one.is_confident) for one in groups[:1]),
    ]


def guessed_split_roles(
    scenarios: list[Scenario], roles: ColumnRoles, options: Options
) -> list[ColumnRoles]:
    """Returns the guessed splits to try, in order; none if the user named a time or group."""
    if roles.time or roles.group:
        return []
    return [
        scenario.column_roles_for_split(roles)
        for scenario in scenarios
        if scenario.is_confident and getattr(options, scenario.column_role_name) is None
    ]


def untested_scenarios(
    scenarios: list[Scenario], roles: ColumnRoles, notices: list[Notice]
) -> tuple[Scenario, ...]:
    """Returns the scenarios that the chosen split does not test.

    A column with a `repeated_key` warning, which is found from the target, also counts as a group.
    """
    keys = [Scenario("new_groups", n.columns[0]) for n in notices if n.code == "repeated_key"]
    first = {scenario.kind: scenario for scenario in reversed([*scenarios, *keys])}
    return tuple(
        scenario
        for _, scenario in sorted(first.items())
        if getattr(roles, scenario.column_role_name) is None
        and scenario.column not in roles.column_names
    )
