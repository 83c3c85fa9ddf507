"""Reads the two columns of a survival target: how long a row was observed, and whether the event
happened."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.checks.survival_columns import event_label_position
from fivefold.checks.target_outliers import OutlierScreenedTarget, find_outlier_values
from fivefold.errors import InputError
from fivefold.metrics.survival import signed_durations
from fivefold.tables import Table, Target
from fivefold.tables.column_names import quoted_list
from fivefold.tables.target import label_counts

# If a larger share of rows has an extreme duration, that duration is the end of observation.
_MAX_DURATION_OUTLIER_SHARE = 0.01


@dataclass(frozen=True, eq=False)
class DurationTarget(OutlierScreenedTarget):
    """A survival target. Its values are durations, negated for censored rows."""

    event: Target  # the event column, whose positive class means that the event happened

    @classmethod
    def read(cls, table: Table, name: str, task: str, column: Any, positive: Any) -> Target:
        if (column := table.find_column_name(column)) == name:
            raise InputError("event must be a column of its own, beside the target's durations.")
        event = _read_event_column_as_target(table, column, task, positive)
        times = _read_durations(Target.for_regression(table, name, task, ""), table)
        far = find_outlier_values(times, table.frame.drop(name))
        if table.layout.kinds.get(name) == "number" or (
            np.isin(times, far).sum() > max(2, _MAX_DURATION_OUTLIER_SHARE * len(times))
        ):
            far = far[:0]
        found = cls(name, task, None, None, "", tuple(far.tolist()), (-np.inf, np.inf), event)
        ended = int(np.sum(event.values(table) == event.positive))
        reason = (
            f"{column} is {found.event_label} in the {ended:,} rows whose {name} ended in the event"
        )
        return replace(found, reason=reason)

    @property
    def source_columns(self) -> tuple[str, ...]:
        return self.name, self.event.name

    @property
    def event_label(self) -> Any:
        """The label that means that the event happened."""
        assert self.event.classes is not None and self.event.positive is not None
        return self.event.classes.tolist()[self.event.positive]

    def values(self, table: Table) -> Array:
        times, labels = _read_durations(self, table), self.event.values(table)
        unknown = np.isnan(labels) | np.isin(times, self.far)
        return np.where(unknown, np.nan, signed_durations(times, labels == self.event.positive))


def _read_durations(target: Target, table: Table) -> Array:
    times = Target.values(target, table)
    if len(bad := np.flatnonzero(times < 0)):
        raise InputError(
            f"{target.name!r} is how long a row was observed, so it cannot be negative, but it is "
            f"{times[bad[0]]:g} in row {table.original_positions()[bad[0]] + 1}"
            + (f", and below zero in {len(bad) - 1:,} more" if len(bad) > 1 else "")
            + ". Correct those rows; or if that value means unknown, list it in missing."
        )
    return times + 0.0  # never −0


def _read_event_column_as_target(table: Table, name: str, task: str, positive: Any) -> Target:
    labels = label_counts(table, name)[0]
    if labels.dtype.is_temporal():
        raise InputError(
            f"The event column {name!r} holds dates. Make one that is 1 where there is a date and "
            "0 elsewhere, and drop this one."
        )
    if len(labels) > 2:
        raise InputError(
            f"The event column {name!r} must have two labels, for has happened and not yet, but it "
            f"has {len(labels):,}: {quoted_list(labels)}. To predict one kind of event, make a "
            "column that is 1 for that kind and 0 for all else."
        )
    if not len(labels):
        raise InputError(f"The event column {name!r} is empty in every row.")
    event = Target.from_class_labels(name, task, labels, None, "")
    assert event.classes is not None
    if positive is not None:
        try:
            position: int | None = event.class_position(positive, "positive")
        except InputError:
            if len(labels) == 2:
                raise
            position = None
    else:
        position = event_label_position(name, labels)
    if position is None and len(labels) == 1:
        raise InputError(
            f"{name!r} is {labels[0]!r} in every row that has a value, so no event has happened, "
            "and there is nothing to learn. Give rows with events too; an empty cell counts as "
            "unknown. If that label is the event, name it as positive."
        )
    if position is None:
        raise InputError(
            f"Which label of {name!r} says that the event has happened: {labels[0]!r} or "
            f"{labels[1]!r}? Name it as positive (--positive)."
        )
    if len(labels) == 1 and table.frame[name].null_count() > len(table.non_data_row_positions):
        raise InputError(
            f"{name!r} is either {labels[0]!r} or empty. An empty cell counts as unknown, which "
            "would leave only the rows that had the event. Fill in 0 or no for the rest."
        )
    return Target(name, task, event.classes, position, "")
