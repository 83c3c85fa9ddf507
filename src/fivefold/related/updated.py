"""Finds columns that were plainly written after the rows' times, such as a lifetime total.

Such a column puts rows in the order of their whole logs, and not in that of their pasts. Or, among
rows with the same value of it, more in the past goes with less in the future, as only a total has it.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.related.database import Database
from fivefold.related.deriving import FeatureGroup, Moments
from fivefold.tables.table import floats

_ROWS, _PAIRS, _FEWEST = 4000, 8000, 30
_EXACT, _CLOSE, _APART = 0.005, 0.15, 0.04  # shares of pairs that two orders disagree on
_TRADE_OFF, _SURE = -0.3, 4  # a correlation of signs; standard errors
_FEW_LEVELS = 10
_OF_THE_LOG = "count", "occasions", "sum", "mean", "max", "last", "recency", "distinct"
_ADDING_UP = "count", "sum"


def updated_later(
    columns: Sequence[pl.Series],
    groups: Sequence[FeatureGroup],
    moments: Moments,
    end: float,
    database: Database,
) -> list[str]:
    """The names of such `columns`, which have a cell for each of the `moments`."""
    if len(moments) < _FEWEST or not columns:
        return []
    at_the_end, logs = replace(moments, at=np.full(len(moments), end)), []
    for group in groups:
        own = tuple(one for one in group.features if one.statistic in _OF_THE_LOG and not one.span)
        if own and database.specs[group.path.table].timed and not group.path.single:
            sides = (
                replace(group, features=own).columns(m, database) for m in (moments, at_the_end)
            )
            logs += [
                (one.statistic, *map(floats, two)) for one, *two in zip(own, *sides, strict=True)
            ]
    pairs = np.random.default_rng(0).integers(len(moments), size=(2, _PAIRS))
    orders = [(_signs(past, pairs), _signs(whole, pairs)) for _, past, whole in logs]

    def was_updated(column: pl.Series) -> bool:
        values, levelled = _numbers(column)
        if np.count_nonzero(values != np.nanmedian(values)) < _FEWEST / 3:
            return False
        signs = _signs(values, pairs)
        for (statistic, past, whole), (by_past, by_whole) in zip(logs, orders, strict=True):
            own = _signs(_level_means(values, whole), pairs) if levelled else signs
            if (discord := _discord(own, by_whole)) > _CLOSE:
                continue
            if discord <= _EXACT and _discord(own, by_past) >= _APART:
                return True
            if statistic in _ADDING_UP and not levelled and _trades_off(values, past, whole - past):
                return True
        return False

    return [column.name for column in columns if column.count() and was_updated(column)]


def sample_of(count: int) -> Array:
    return np.sort(np.random.default_rng(0).permutation(count)[:_ROWS])


def _numbers(column: pl.Series) -> tuple[Array, bool]:
    """And whether they only number levels."""
    if column.dtype != pl.String:
        return floats(column), False
    few = column.n_unique() <= _FEW_LEVELS
    return floats(column.rank("dense")) if few else np.zeros(len(column)), True


def _level_means(levels: Array, values: Array) -> Array:
    codes, known = np.nan_to_num(levels).astype(int), ~np.isnan(values)
    sums = np.bincount(codes, np.nan_to_num(values))
    return (sums / np.maximum(np.bincount(codes, known), 1))[codes]


def _signs(values: Array, pairs: Array) -> Array:
    return np.nan_to_num(np.sign(values[pairs[0]] - values[pairs[1]])).astype(np.int8)


def _discord(one: Array, other: Array) -> float:
    """Of the pairs that neither order ties, rising together or opposed. With too few, a half."""
    agreement = one * other
    if (count := np.count_nonzero(agreement)) < _PAIRS / 50:
        return 0.5
    return (1 - abs(int(agreement.sum())) / count) / 2


def _trades_off(values: Array, past: Array, future: Array) -> bool:
    order = np.argsort(values, kind="stable")[: np.count_nonzero(~np.isnan(values))]
    agreement = np.sign(np.diff(past[order])) * np.sign(np.diff(future[order]))
    total, count = agreement.sum(), np.count_nonzero(agreement)
    return bool(total < min(_TRADE_OFF * count, -_SURE * np.sqrt(count)))
