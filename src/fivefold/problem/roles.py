"""The columns that are not features: targets, weight, group, time, exposure and fold."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from fivefold.arrays import Array
from fivefold.checks.duplicates import group_duplicate_rows
from fivefold.checks.target_outliers import missing_and_outlier_notices
from fivefold.errors import InputError, Notice
from fivefold.folds import SplitColumns, SplitDesign
from fivefold.tables import Table, Target
from fivefold.targets import Targets

if TYPE_CHECKING:  # it brings SciPy, which predicting does not need
    from fivefold.task import Task


@dataclass(frozen=True, eq=False)
class LabelledRows:
    """The rows of a table that have at least one target value.

    `targets.y` is [rows, targets], with NaN for a missing value, until `for_target` picks one.
    """

    table: Table
    positions: Array  # in the table as it was read
    targets: Targets
    split_design: SplitDesign

    def __getitem__(self, rows: Array) -> "LabelledRows":
        parts = self.positions[rows], self.targets[rows], self.split_design[rows]
        return LabelledRows(self.table.take(rows), *parts)

    def has_target_mask(self, position: int) -> Array:
        """Returns a mask of the rows that have a value of the target at `position`."""
        return ~np.isnan(self.targets.y[:, position])

    def for_target(self, position: int, target: Target, task: "Task") -> "LabelledRows":
        """Returns the rows that have the target at `position`, with y encoded for its task."""
        known = self.has_target_mask(position)
        labelled = self if known.all() else self[np.flatnonzero(known)]
        y = task.target_values_to_y(labelled.targets.y[:, position], target)
        weight = labelled.targets.weight
        if weight is not None and self.targets.y.shape[1] > 1:
            weight = weight / weight.mean()
        targets = Targets(np.ascontiguousarray(y), weight, labelled.targets.offset)
        return replace(
            labelled,
            targets=targets,
            split_design=replace(labelled.split_design, strata=task.strata(y)),
        )


def first_known_target_per_row(y: Array) -> Array:
    """Returns each row's first target value that is not missing.

    The duplicate check compares this value, and a user's splitter receives it as y.
    """
    return y[np.arange(len(y)), np.isnan(y).argmin(axis=1)]


@dataclass(frozen=True)
class ColumnRoles:
    """Names the columns that have a special role, such as target, weight, group or time."""

    targets: tuple[Target, ...]
    weight: str | None
    group: str | None
    time: str | None
    exposure: str | None
    fold: str | None = None  # the column that assigns rows to user-defined folds
    guessed: bool = False  # whether the time or group column was guessed, not named by the user
    subject: str | None = None  # the key column, when each row is repeated at several cut-offs

    @property
    def sole_target_spec(self) -> Target:
        """The single target. It is an error to ask when there are several."""
        [target] = self.targets
        return target

    @property
    def split_columns(self) -> SplitColumns:
        return SplitColumns(self.time, self.group, self.guessed)

    @property
    def target_and_event_column_names(self) -> list[str]:
        """The names of all columns that the targets are read from, including any event column."""
        return [name for target in self.targets for name in target.source_columns]

    @property
    def column_names(self) -> list[str]:
        others = self.weight, self.group, self.time, self.exposure, self.fold, self.subject
        return [*self.target_and_event_column_names, *(name for name in others if name is not None)]

    def read_usable_positions_and_targets(
        self, table: Table
    ) -> tuple[Array, Targets, list[Notice]]:
        """Returns the positions of the usable rows, their targets, and warnings about other rows.

        A usable row has a target value, and a weight and exposure above zero.
        """
        ending = " and were left out. Fill them in if you know the answers."
        ending = (
            ". They still count for any other target that they have."
            if self.targets[1:]
            else ending
        )
        y = np.column_stack([target.values(table) for target in self.targets])
        pairs = zip(self.targets, y.T, strict=True)
        notices = [
            notice
            for target, own in pairs
            for notice in missing_and_outlier_notices(target, table, own, ending)
        ]
        weights = table.weights(self.weight) if self.weight in table.frame.columns else None
        exposure = None if self.exposure is None else table.weights(self.exposure, "exposure")
        positive_masks = [amount > 0 for amount in (weights, exposure) if amount is not None]
        kept = np.flatnonzero(np.all([~np.isnan(y).all(axis=1), *positive_masks], axis=0))
        offset = None if exposure is None else np.log(exposure[kept])
        return kept, Targets(y[kept], None if weights is None else weights[kept], offset), notices

    def read_times(self, table: Table) -> Array | None:
        """Returns each row's time as a number, or None if the table has no time column.

        If the column was guessed, a row with no time counts as the earliest, because a guess must
        never make a table fail.
        """
        if self.time not in table.frame.columns:
            return None
        if not self.guessed:
            return table.required_times(self.time)
        times = table.times(self.time)
        known = np.isfinite(times)
        return np.where(known, times, times[known].min() if known.any() else 0)

    def read_labelled_rows(self, table: Table) -> tuple[LabelledRows, list[Notice]]:
        """Returns the usable rows with their groups and times, but with no strata yet.

        A weight, group or time column that the table lacks is skipped.
        """
        present = set(table.frame.columns)
        kept, targets, notices = self.read_usable_positions_and_targets(table)
        if len(table.frame) == 0:
            raise InputError(f"{table.name or 'The table'} has no rows.")
        if len(kept) == 0:
            named = " or ".join(self.target_and_event_column_names)
            counts = " and a weight or exposure above zero" * bool(self.weight or self.exposure)
            said = "".join(f" {one.message}" for one in table.notices if one.code == "unreadable")
            raise InputError(f"No row has a value of {named}{counts}.{said}")
        table, weights = table.take(kept), targets.weight
        units = table.group_codes(self.group) if self.group in present else np.arange(len(kept))
        time = self.read_times(table)
        if time is None:  # with a time column, an equal row on a later day is a new event
            excluded = [name for name in self.column_names if name != self.exposure]
            units, found = group_duplicate_rows(
                table, units, first_known_target_per_row(targets.y), exclude=excluded
            )
            notices += found
        if weights is not None:  # only their proportions matter, and k-NN counts them as rows
            targets = replace(targets, weight=weights / weights.mean())
        subjects = table.group_codes(self.subject) if self.subject in present else None
        design = SplitDesign(np.zeros(len(kept), np.intp), units, time, entity_ids=subjects)
        return LabelledRows(table, kept, targets, design), notices

    def take_and_regroup_duplicates(self, all_rows: LabelledRows, rows: Array) -> LabelledRows:
        """Returns some of the labelled rows, with duplicates detected again among those alone.

        Otherwise the test rows could influence which training rows count as duplicates.
        """
        part = self.read_labelled_rows(all_rows.table.take(rows))[0]
        design = replace(all_rows.split_design[rows], unit_ids=part.split_design.unit_ids)
        return replace(part, positions=all_rows.positions[rows], split_design=design)
