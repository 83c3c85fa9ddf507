"""Refuses to predict a table in which the model's most important columns have no usable values."""

from collections.abc import Collection, Mapping
from typing import TypeAlias

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import InputError, Notice
from fivefold.tables.column_names import quoted_list
from fivefold.tables.missingness import TrainingMissingness
from fivefold.tables.rows import UNSEEN_LEVEL, Rows

ColumnImportances: TypeAlias = Mapping[str, float | None]

# A table is refused once its unusable columns hold this share of the total feature importance. The
# lower limit applies if the most important column is one of them.
_MAX_LOST_IMPORTANCE_WITH_TOP = 0.2
_MAX_LOST_IMPORTANCE = 0.5
_MIN_ROWS_TO_REFUSE_UNSEEN = 5  # fewer rows may all have a new level by chance


def find_unusable_columns(rows: Rows) -> list[str]:
    """Returns the user's columns that are missing, or have an unseen level, in every row."""
    categories = np.array([column.kind == "category" for column in rows.columns])

    def is_unusable(values: Array, at: list[int] | slice) -> Array:
        return (np.isnan(values) | (categories[at] & (values == UNSEEN_LEVEL))).all(axis=0)

    first = is_unusable(rows.values[:1], slice(None))  # one row rules out nearly every column
    suspects = (item for item in rows.positions_by_source().items() if first[item[1][0]])
    return [name for name, at in suspects if is_unusable(rows.values[:, at], at).all()]


def check_important_columns_usable(
    unusable: list[str],
    rows: int,
    notices: list[Notice],
    absence: TrainingMissingness,
    importance: ColumnImportances,
    imputed: Collection[str],
) -> None:
    """Raises `InputError` if the unusable columns hold too much of the model's feature importance.

    A single row is never refused. An empty column does not count if it was often missing in
    training, or if it is one of the `imputed` columns.
    """
    reported = {(notice.code, name) for notice in notices for name in notice.columns}

    def cause(name: str) -> str | None:
        if ("unreadable", name) in reported:
            return "unreadable"
        if ("unseen", name) in reported:
            return "of a level unseen in training" if rows >= _MIN_ROWS_TO_REFUSE_UNSEEN else None
        unlikely = name in absence.shares and absence.is_emptiness_unlikely(name, rows)
        return "missing" if unlikely and name not in imputed else None

    positive = {name: value for name, value in importance.items() if value and value > 0}
    causes = {
        name: why for name in unusable if rows > 1 and name in positive and (why := cause(name))
    }
    if not causes:
        return
    share = sum(positive[name] for name in causes) / sum(positive.values())
    if share < (
        _MAX_LOST_IMPORTANCE_WITH_TOP
        if max(positive, key=positive.__getitem__) in causes
        else _MAX_LOST_IMPORTANCE
    ):
        return
    names = sorted(causes, key=positive.__getitem__, reverse=True)
    details = "".join(f" {n.message}" for n in notices if n.cell_count and names[0] in n.columns)
    raise InputError(
        f"In all {rows:,} rows, {quoted_list(names)} {'is' if len(names) == 1 else 'are'} "
        f"{' or '.join(dict.fromkeys(causes.values()))}. That is {share:.0%} of what the model "
        f"relies on, so its predictions would be useless.{details} Give values like those of the "
        f"training rows, or fit again with these rows or without {quoted_list(names)}."
    )
