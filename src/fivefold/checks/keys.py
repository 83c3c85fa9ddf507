"""Detects a repeated key, such as a customer number, by which a model could memorise the target.

The rows are sorted by each column. For such a key, neighbours with the same value have the same
target, while neighbours with different values differ as much as any two rows. A measurement fails
the second test, and a category with a few levels has too few values to be a key.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.checks.differences import Difference
from fivefold.checks.entities import named_as_key
from fivefold.errors import Notice
from fivefold.folds import Design
from fivefold.tables.rows import Column, Rows

# Agreement is 1 if the rows of a value share their target, and 0 if they differ as by chance.
# Each triple holds minimums: the agreement, the count of repeated values, and the share of rows
# that repeat an earlier value. Less is needed if agreement is nearly exact or the name is key-like.
_STRONG = 0.6, 100, 0.35
_NEARLY_EXACT = 0.95, 30, 0.2
_NAMED = 0.5, 15, 0.2
_FEW = 15  # also the rows that one value may always have
_CROWDED = 0.1  # a value in more of the rows stands for "none" or "other"
_SURE = 4  # standard errors above chance
_GLANCE = 15  # this × √rows are screened: about 100 repeats if keys come in pairs
_PROMISING = 0.3
_SUSPECTS = 4  # columns that are then checked on all rows


class _Agreement(NamedTuple):
    """How well the targets of neighbouring rows agree. Each array has an entry for each column."""

    within: Array  # the agreement of neighbours with equal values
    between: Array  # the agreement of neighbours with different values
    keys: Array  # how many values repeat
    repeats: Array  # how many rows repeat a value
    evidence: Array  # the repeated rows, discounted if one class is very common


def repeated_key(rows: Rows, y: Array, design: Design, difference: Difference) -> list[Notice]:
    """Warns of a column whose repeated values would let a model memorise the target.

    Only one row of each group or subject is examined: a group already stays on one side of a split,
    and a subject is meant to recur at every cut-off.
    """
    units = design.units if design.subjects is None else design.subjects
    order = np.random.default_rng(0).permutation(len(y))
    order = order[pl.Series(units[order]).is_first_distinct().to_numpy()]
    if len(order) < 2 * _FEW:
        return []
    glance = order[: int(_GLANCE * np.sqrt(len(order)))]
    seen = _agreement(_values(rows[glance]), y[glance], difference)
    promising = (seen.within >= _PROMISING) & (2 * seen.between < seen.within) & (seen.keys > 0)

    def likelihood(j: int) -> tuple[float, ...]:
        """Returns a sort key that prefers an entity's name or code to its other attributes."""
        column = rows.columns[j]
        coded = column.kind != "date" and not (rows.values[glance, j] % 1 > 0).any()
        weight = seen.within[j] * np.sqrt(seen.keys[j])
        return seen.keys[j] >= _FEW, named_as_key(column.source), coded, weight

    for j in sorted(np.flatnonzero(promising).tolist(), key=likelihood, reverse=True)[:_SUSPECTS]:
        column = rows.columns[j]
        alone = Rows((column,), rows.values[order, j, None], rows.texts)
        found = _agreement(_values(alone), y[order], difference)
        if _is_key(_Agreement(*(part[0] for part in found)), column.source, len(order)):
            column = _code_for(rows, j)
            message = (
                f"Rows with the same {column.source} have much the same target, and its "
                f"{found.keys[0]:,} repeated values fall on both sides of each "
                "split. If you will predict for new values of it, the scores are too good: "
                f"fit with group={column.source!r}."
            )
            return [Notice("repeated_key", message, (column.source,))]
    return []


def _code_for(rows: Rows, position: int) -> Column:
    """Returns the column to name in the warning: a key-like column in place of a measurement.

    A measurement, such as a user's mean rating, repeats only because its user does.
    """
    named = (column for column in rows.columns if named_as_key(column.source))
    measured = (rows.values[:, position] % 1 > 0).any()
    return next(named, rows.columns[position]) if measured else rows.columns[position]


def _is_key(found: _Agreement, name: str, rows: int) -> bool:
    ways = [_NAMED] if named_as_key(name) else [_STRONG, _NEARLY_EXACT]
    signs = np.array([found.within, found.keys, found.repeats / rows])
    return bool(
        (signs >= ways).all(axis=1).any()
        and found.within >= 2 * found.between
        and found.within * np.sqrt(found.evidence) >= _SURE
    )


def _values(rows: Rows) -> Array:
    """Returns the values as [columns, rows], with texts numbered so that equal texts are equal."""
    values = np.array(rows.values.T, order="C")
    for j in rows.positions("text"):
        texts = pl.Series(rows.text(j), dtype=pl.String)
        values[j] = np.where(np.isnan(values[j]), np.nan, texts.hash().rank("dense"))
    return values


def _agreement(values: Array, y: Array, difference: Difference) -> _Agreement:
    count, y = len(y), difference.coded(y, "average")
    chance = difference.by_chance(y)
    order = np.argsort(values, axis=1)
    values, steps = np.take_along_axis(values, order, axis=1), difference.between(y[order])
    reach = max(int(_CROWDED * count), _FEW)
    for line in np.flatnonzero((crowded := values[:, reach:] == values[:, :-reach]).any(axis=1)):
        values[line, np.isin(values[line], np.unique(values[line, reach:][crowded[line]]))] = np.nan
    same, next_ = values[:, 1:] == values[:, :-1], values[:, 1:] > values[:, :-1]
    with np.errstate(divide="ignore", invalid="ignore"):  # NaN fails every test
        within, between = (1 - (steps * p).sum(1) / p.sum(1) / chance for p in (same, next_))
    keys, repeats = same[:, 0] + (same[:, 1:] & ~same[:, :-1]).sum(axis=1), same.sum(axis=1)
    return _Agreement(within, between, keys, repeats, repeats * difference.evidence(chance))
