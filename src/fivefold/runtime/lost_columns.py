"""Refuses to predict a table in which the model's most important columns have no usable values."""

from collections.abc import Collection, Mapping
from typing import TypeAlias

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import InputError, Notice
from fivefold.tables.absence import Absence
from fivefold.tables.names import listed
from fivefold.tables.rows import UNSEEN, Rows

Importance: TypeAlias = Mapping[str, float | None]

# A table is refused once its unusable columns hold this share of the total feature importance. The
# lower limit applies if the most important column is one of them.
_MAIN = 0.2
_MOST = 0.5
_FEWEST_UNSEEN = 5  # fewer rows may all have a new level by chance


def lost_columns(rows: Rows) -> list[str]:
    """Returns the user's columns that are missing, or have an unseen level, in every row."""
    categories = np.array([column.kind == "category" for column in rows.columns])

    def lost(values: Array, at: list[int] | slice) -> Array:
        return (np.isnan(values) | (categories[at] & (values == UNSEEN))).all(axis=0)

    first = lost(rows.values[:1], slice(None))  # one row rules out nearly every column
    suspects = (item for item in rows.sources().items() if first[item[1][0]])
    return [name for name, at in suspects if lost(rows.values[:, at], at).all()]


def check_main_columns(
    lost: list[str],
    rows: int,
    notices: list[Notice],
    absence: Absence,
    importance: Importance,
    filled: Collection[str],
) -> None:
    """Raises `InputError` if the unusable columns hold too much of the model's feature importance.

    A single row is never refused. An empty column does not count if it was often missing in
    training, or if it is one of the `imputed` columns.
    """
    said = {(notice.code, name) for notice in notices for name in notice.columns}

    def cause(name: str) -> str | None:
        if ("unreadable", name) in said:
            return "unreadable"
        if ("unseen", name) in said:
            return "of a level unseen in training" if rows >= _FEWEST_UNSEEN else None
        unlikely = name in absence.shares and absence.unlikely(name, rows)
        return "missing" if unlikely and name not in filled else None

    worth = {name: value for name, value in importance.items() if value and value > 0}
    causes = {name: why for name in lost if rows > 1 and name in worth and (why := cause(name))}
    if not causes:
        return
    share = sum(worth[name] for name in causes) / sum(worth.values())
    if share < (_MAIN if max(worth, key=worth.__getitem__) in causes else _MOST):
        return
    names = sorted(causes, key=worth.__getitem__, reverse=True)
    details = "".join(f" {n.message}" for n in notices if n.cells and names[0] in n.columns)
    raise InputError(
        f"In all {rows:,} rows, {listed(names)} {'is' if len(names) == 1 else 'are'} "
        f"{' or '.join(dict.fromkeys(causes.values()))}. That is {share:.0%} of what the model "
        f"relies on, so its predictions would be useless.{details} Give values like those of the "
        f"training rows, or fit again with these rows or without {listed(names)}."
    )
