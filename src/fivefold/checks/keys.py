"""Noticing a key, such as a customer's number, by which a model could look the target up.

Sort the rows by a column. If it is such a key, neighbours with one value have one target, while
neighbours with different values are as far apart as any two rows. A measurement fails the second
test, and a category with a few levels has too few values to be a key.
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
# Each way to be a key: the least agreement, count of repeated values, and share of rows that repeat
# an earlier one. Fewer signs will do if the agreement is nearly exact, or the name is a subject's.
_STRONG, _NEARLY_EXACT, _NAMED = (0.6, 100, 0.35), (0.95, 30, 0.2), (0.5, 15, 0.2)
_FEW = 15  # values, or rows of one value
_CROWDED = 0.1  # a value with more of the rows stands for "none" or "other", not for one subject
_SURE = 4  # standard errors between the agreement and chance
_GLANCE = 15  # times √rows are screened, which holds about 100 repeats if keys come in pairs
_PROMISING, _SUSPECTS = 0.3, 4  # the agreement at a glance, and how many then get a full look


class _Agreement(NamedTuple):
    """An entry for each column."""

    within: Array  # of neighbours with equal values
    between: Array  # of neighbours with different values
    keys: Array  # how many values repeat
    repeats: Array  # how many rows repeat a value
    evidence: Array  # the repeats, less where one class is so common that agreeing says little


def repeated_key(rows: Rows, y: Array, design: Design, difference: Difference) -> list[Notice]:
    """The rows of a unit are kept together already, and a subject's are meant to come again. So
    one of them stands for all."""
    units = design.units if design.subjects is None else design.subjects
    order = np.random.default_rng(0).permutation(len(y))
    order = order[pl.Series(units[order]).is_first_distinct().to_numpy()]
    if len(order) < 2 * _FEW:
        return []
    glance = order[: int(_GLANCE * np.sqrt(len(order)))]
    seen = _agreement(_values(rows[glance]), y[glance], difference)
    promising = (seen.within >= _PROMISING) & (2 * seen.between < seen.within) & (seen.keys > 0)

    def likelihood(j: int) -> tuple[float, ...]:
        """A subject's traits are keys to it as well, but its name or code is the one to give."""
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
                f"{found.keys[0]:,} repeated values fall on both sides of each split. If you will "
                f"predict for new ones, the scores are too good: fit with group={column.source!r}."
            )
            return [Notice("repeated_key", message, (column.source,))]
    return []


def _code_for(rows: Rows, position: int) -> Column:
    """A measurement, such as a user's mean rating, repeats only as its subject does."""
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
    """[columns, rows], in which equal texts have equal numbers."""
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
