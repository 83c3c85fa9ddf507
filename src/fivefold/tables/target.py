"""The column to predict: its task, its classes, and which of two classes is the positive one."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.errors import InputError
from fivefold.tables import limits
from fivefold.tables.cells import MAIN_VALUE_KEY
from fivefold.tables.cells.boolean import BOOLEAN_BY_ANY_SPELLING
from fivefold.tables.cells.number import NumberReader
from fivefold.tables.column_names import quoted_list
from fivefold.tables.frames import to_strings
from fivefold.tables.levels import LevelLookup, fold_case_and_spaces
from fivefold.tables.rows import MAX_MAGNITUDE, UNSEEN_LEVEL
from fivefold.tables.table import Table, to_float_array

_IS_POSITIVE_LABEL = (
    BOOLEAN_BY_ANY_SPELLING
    | dict.fromkeys(["+1", "+", "positive", "pos"], True)
    | dict.fromkeys(["-1", "-", "negative", "neg"], False)
)
_MAX_ARBITRARY_CLASS_CODES = 5  # so few distinct integers may be classes even if not consecutive
_MAX_INTEGER_CLASSES = 30  # more distinct integers than this are amounts, not classes


@dataclass(frozen=True, eq=False)
class Target:
    """The column to predict, with its task and classes.

    `reason` says why the task was chosen, and completes the sentence "Task: binary, as ...".
    """

    name: str
    task: str  # the task's name, such as "binary"
    classes: Array | None  # in the labels' own type; sorted, unless they have an order
    positive: int | None  # a position in `classes`
    reason: str

    @classmethod
    def for_regression(cls, table: Table, name: str, task: str, reason: str) -> "Target":
        checked_label_counts(table, name)
        _numeric_values(table, name)
        return cls(name, task, None, None, reason)

    @classmethod
    def for_classification(
        cls, table: Table, name: str, task: str, positive: Any, reason: str
    ) -> "Target":
        labels, counts = checked_label_counts(table, name)
        _check_class_count(name, counts)
        if name in table.target_level_orders:
            order = np.argsort(
                LevelLookup(table.target_level_orders[name], keep_case=True)(to_strings(labels))
            )
            labels, counts = labels.gather(order), counts[order]
        position = _choose_positive_class(labels, counts, positive) if len(labels) == 2 else None
        return cls.from_class_labels(name, task, labels, position, reason)

    @classmethod
    def from_class_labels(
        cls, name: str, task: str, labels: pl.Series, positive: int | None, reason: str
    ) -> "Target":
        classes = (
            labels.to_numpy().copy() if labels.dtype.is_numeric() else _labels_to_array(labels)
        )
        return cls(name, task, classes, positive, reason)

    @property
    def source_columns(self) -> tuple[str, ...]:
        """The names of the columns that the target's values are read from."""
        return (self.name,)

    @property
    def class_count(self) -> int:
        return 0 if self.classes is None else len(self.classes)

    def class_position(self, label: Any, what: str) -> int:
        """Returns the position of the class that a user names, in any spelling.

        `what` is how the error message refers to the label, if it is not a class.
        """
        assert self.classes is not None
        typed = self.classes.tolist() if self.classes.dtype == object else self.classes
        return _label_position(pl.Series(typed), label, what)

    def values(self, table: Table) -> Array:
        """Returns each row's target value or class position, with NaN where it is missing or
        infinite."""
        if self.classes is None:
            return _numeric_values(table, self.name)
        if any(n.code == "unreadable" and self.name in n.columns for n in table.notices):
            raise InputError(
                f"{self.name!r} holds labels of another type than the classes, which are "
                f"{quoted_list(self.classes.tolist())}. Mend or remove those rows."
            )
        cells = to_strings(_null_invalid_labels(table.frame[self.name]))
        typed = self.classes.tolist() if self.classes.dtype == object else self.classes
        labels = to_strings(pl.Series(typed)).to_list()
        codes = LevelLookup(labels, keep_case=self.name in table.layout.kinds)(cells)
        if len(unknown := np.flatnonzero(codes == UNSEEN_LEVEL)):
            raise InputError(
                f"{self.name!r} holds "
                f"{quoted_list(cells.gather(unknown).unique(maintain_order=True))}, but the "
                f"model's classes are {quoted_list(labels)}. Mend or remove those rows."
            )
        return codes


def _labels_to_array(labels: pl.Series) -> Array:
    return np.array(labels.to_list(), bool if labels.dtype == pl.Boolean else object)


def _null_invalid_labels(column: pl.Series) -> pl.Series:
    """Returns the column with null in place of labels that are blank or not finite."""
    column = column.alias("label")
    if column.dtype.is_float():
        values = column.to_numpy()
        return pl.Series("label", np.where(np.isinf(values), np.nan, values + 0), nan_to_null=True)
    if column.dtype == pl.String:
        return column.set(column.str.strip_chars() == "", None)
    return column


def label_counts(table: Table, name: str) -> tuple[pl.Series, Array]:
    """Returns a column's distinct labels, sorted, and how many rows have each."""
    labels, counts = (
        _null_invalid_labels(table.frame[name]).drop_nulls().value_counts().sort("label")
    )
    return labels, counts.to_numpy().astype(np.int64)


def checked_label_counts(table: Table, name: str) -> tuple[pl.Series, Array]:
    """Returns a target's sorted labels and their counts, or raises an error if it has fewer than
    two."""
    if (rows := len(table.frame)) < 2:
        have = "only one row" if rows else "no rows"
        raise InputError(f"{table.name or 'The table'} has {have} of data. Fitting needs more.")
    labels, counts = label_counts(table, name)
    if len(labels) == 0:
        raise InputError(f"The target {name!r} is empty in every row.")
    if len(labels) == 1:
        raise InputError(
            f"The target {name!r} has only one class or value, {labels[0]!r}, so there is nothing "
            "to learn. Give rows with others too; an empty cell counts as unknown."
        )
    return labels, counts


def are_class_labels_with_reason(values: Array, counts: Array) -> tuple[bool, str]:
    """Returns whether a target's sorted distinct numbers are class labels, and a phrase that says
    why."""
    span = f"from {values[0]:g} to {values[-1]:g}"
    if (values != np.round(values)).any():
        return False, f"numbers with fractions, {span}"
    whole = f"{len(values):,} different whole numbers, {span}"
    if len(values) > _MAX_INTEGER_CLASSES or 2 * len(values) > counts.sum():
        return False, whole
    steps = values[-1] - values[0]
    numbered = values[0] in (-1, 0, 1) and steps < 1.25 * len(values)
    if len(values) <= _MAX_ARBITRARY_CLASS_CODES and (
        numbered or len(values) == 3 or steps >= len(values)
    ):
        return True, f"only {whole}"
    if not numbered:
        return False, f"{whole}, like a score or an amount"
    if 20 * counts[-1] < counts.max() and 5 * counts[-2] < counts.max():
        return False, f"{whole}, ever rarer like counts"
    return True, f"{whole}, like numbered classes"


def _check_class_count(name: str, counts: Array) -> None:
    if len(counts) > limits.SIZE_LIMITS["classes"]:
        raise InputError(
            f"{name!r} has {len(counts):,} different values, over the limit of "
            f"{limits.SIZE_LIMITS['classes']:,} classes. Group them, or predict a number."
        )
    if len(counts) > _MAX_INTEGER_CLASSES and counts.max() == 1:
        raise InputError(f"Every row has a different {name!r}, so there are no classes to learn.")


def _numeric_values(table: Table, name: str) -> Array:
    column = table.frame[name]
    if column.dtype.is_temporal():
        raise InputError(f"The target {name!r} holds dates. Predict a number of days instead.")
    if column.dtype == pl.String:
        cells = table.cells_for_reparsing(name)
        cells.context.separator = table.layout.origin.separator
        column = NumberReader().read(cells)[MAIN_VALUE_KEY]
        if name in cells.context.unreadable_cells:
            unparsed = cells.context.unreadable_cells[name].unique(maintain_order=True)
            raise InputError(
                f"Regression needs numbers, but {name!r} holds {quoted_list(unparsed)}. "
                "If these mean a missing value, list them in the option missing. Otherwise "
                "choose a task and metric for classes."
            )
    values = to_float_array(column)
    values[np.abs(values) > MAX_MAGNITUDE] = np.nan
    return values


def _label_position(labels: pl.Series, given: Any, what: str) -> int:
    position = LevelLookup(to_strings(labels).to_list(), keep_case=False)(pl.Series([str(given)]))[
        0
    ]
    if not position >= 0:
        raise InputError(f"{what} is {given!r}, but the classes are {quoted_list(labels)}.")
    return int(position)


def _choose_positive_class(labels: pl.Series, counts: Array, given: Any) -> int:
    """Picks the positive class: the one given, else the one that means yes, else the rarer, else
    the second."""
    if given is not None:
        return _label_position(labels, given, "positive")
    words = [fold_case_and_spaces(label) for label in to_strings(labels)]
    if set(meanings := [_IS_POSITIVE_LABEL.get(word) for word in words]) == {True, False}:
        return meanings.index(True)
    for position, word in enumerate(words):
        if word in ("true", "yes", "positive"):
            return position
    return int(counts[1] <= counts[0])
