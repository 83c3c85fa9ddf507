"""Finds columns that leak the future because they were written after the rows' times, as a lifetime
total is.

There are three signs. The column's name may say so. The column may rank rows as their complete logs
do, and not as their past events do. Or, among rows with similar values of the column, more past
activity goes with less future activity, which is true of a total but not of a trait such as income.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.related.database import Database
from fivefold.related.deriving import FeatureGroup, Moments
from fivefold.related.features import Feature
from fivefold.related.keys import taken
from fivefold.related.links import Side
from fivefold.related.loaded import MAIN
from fivefold.related.timing import LOOKS_AHEAD, MODIFIED, UPDATED, named_as_updated
from fivefold.tables.names import words
from fivefold.tables.table import floats

_ROWS = 4000
_PAIRS = 8000
_FEWEST_ROWS = 30
# Discordance is the share of pairs of rows that two rankings put in opposite orders.
_EXACT = 0.005
_CLOSE = 0.15
_APART = 0.04
_TRADE_OFF = -0.3  # between the signs of changes in past and future
_SURE = 4  # standard errors
_LATE = 0.05  # of a column's dates that may lie after their rows' times
_FEW_LEVELS = 10
_OF_THE_LOG = "count", "occasions", "sum", "mean", "max", "last", "recency", "distinct"
_ADDING_UP = "count", "sum"


def updated_later(
    attributes: Sequence[str],
    at_cut_offs: bool,
    groups: Sequence[FeatureGroup],
    training: Moments,
    database: Database,
) -> list[Side]:
    """Returns the columns that seem to have been written after the rows' times, from among the main
    table's `attributes` and the related tables' fields.

    Unless rows are taken `at_cut_offs`, each main-table row was recorded at its own time, so a
    main-table column's name alone is no evidence.
    """
    moments = training[np.sort(np.random.default_rng(0).permutation(len(training))[:_ROWS])]
    columns = {Side(MAIN, n): taken(moments.main.frame[n], moments.rows) for n in attributes}
    overwritten = {s for s, cells in columns.items() if at_cut_offs or _is_late(cells, moments)}
    found: list[Side] = []
    for group in groups:
        table, fields = database.tables[group.path.table], _guessed_fields(group, database)
        own = (
            _cells(group, fields, moments, database)
            if group.path.single
            else _constants(group, fields, moments, database)
        )
        sides = {Side(table.name, name): cells for name, cells in own.items()}
        columns |= sides
        if group.path.single:
            overwritten.update(sides)
        found += [Side(table.name, name) for name in fields if LOOKS_AHEAD.search(words(name))]
    found += [side for side in overwritten if named_as_updated(columns[side], side.column)]
    times = {Side(name, spec.clock.column) for name, spec in database.specs.items() if spec.clock}
    for date in (side for side in overwritten - times if _is_late(columns[side], moments)):
        found += _written_with(date, columns)
    suspects = [(side, values) for side, cells in columns.items() for values in _as_numbers(cells)]
    for group in (one for one in groups if suspects and not one.path.single):
        if (extent := database.extent(group.path.table)) and not group.path.by_last_row:
            numbers = [values for _, values in suspects]
            shown = _following_the_whole_log(numbers, group, moments, extent.after, database)
            found += [side for side, _ in compress(suspects, shown)]
    return [side for side in dict.fromkeys([*columns, *found]) if side in found]


def _written_with(date: Side, columns: dict[Side, pl.Series]) -> list[Side]:
    """Returns the columns that were filled in together with a date that lies after the rows' times.

    These are the columns of the same table that reveal whether the date is present, as a
    cancellation's reason does. If the date says when a related row was modified, they are that
    table's numeric columns.
    """
    others = {
        s: c.alias("")
        for s, c in columns.items()
        if s.table == date.table and not c.dtype.is_temporal()
    }
    if date.table and MODIFIED.search(words(date.column)):
        return [side for side, cells in others.items() if cells.dtype.is_numeric()]
    filled = ~np.isnan(floats(columns[date]))
    if (rarer := min(filled.sum(), (~filled).sum())) < _FEWEST_ROWS / 3:
        return []

    def tells(cells: pl.Series) -> bool:
        levels = cells if cells.n_unique() <= _FEW_LEVELS else cells.is_null()
        counts = pl.DataFrame({"level": levels, "filled": filled}).group_by("level")
        odd = pl.min_horizontal(pl.col("filled").sum(), (~pl.col("filled")).sum())
        return bool(counts.agg(odd=odd)["odd"].sum() <= _LATE * rarer)

    return [side for side, cells in others.items() if tells(cells)]


def _is_late(cells: pl.Series, moments: Moments) -> bool:
    return cells.dtype.is_temporal() and bool(np.mean(floats(cells) > moments.at) > _LATE)


def _guessed_fields(group: FeatureGroup, database: Database) -> list[str]:
    """Returns the columns of the path's table that the group uses and the user gave no kind for."""
    table = database.tables[group.path.table]
    typed = {c.name for c in table.cells if isinstance(c.dtype, pl.Categorical | pl.Enum)}
    given = table.table.layout.kinds.keys() - typed
    return [one.column for one in group.fields if not one.joins and one.column not in given]


def _cells(
    group: FeatureGroup, names: list[str], moments: Moments, database: Database
) -> dict[str, pl.Series]:
    """Returns these columns of a look-up, and its time column, for each row. Values that were not
    yet known at the row's time are included."""
    frame, clock = database.tables[group.path.table].frame, database.specs[group.path.table].clock
    names = names + [c.column for c in [clock] if c and not UPDATED.search(words(c.column))]
    rows = moments.as_of(np.inf).last_rows(group.path, database)
    return {name: taken(frame[name], rows) for name in names}


def _constants(
    group: FeatureGroup, names: list[str], moments: Moments, database: Database
) -> dict[str, pl.Series]:
    """Returns the numeric columns of a log that are constant within each key's events, as if copied
    from a look-up."""
    numbers = [f.field for f in group.features if f.statistic == "max" and str(f.field) in names]
    ends = tuple(Feature("", end, field) for field in numbers for end in ("min", "max"))
    found = replace(group, features=ends).columns(moments.as_of(np.inf), database)
    each = zip(numbers, found[::2], found[1::2], strict=True)
    return {str(field): high for field, low, high in each if high.count() and low.equals(high)}


def _following_the_whole_log(
    suspects: Sequence[Array], group: FeatureGroup, moments: Moments, end: float, database: Database
) -> Array:
    """Returns a mask of the suspect columns that track a statistic of the whole log, future
    included, rather than of the past. Each key counts once, or else its rows would agree with each
    other."""
    rows = np.flatnonzero(moments.keys(group.path, database).is_first_distinct().to_numpy())
    own = tuple(one for one in group.features if one.statistic in _OF_THE_LOG)
    if len(rows) < _FEWEST_ROWS or not own:
        return np.zeros(len(suspects), bool)
    moments, values = moments[rows], np.array(suspects)[:, rows]

    def of_the_log(moments: Moments) -> Array:
        """Returns [statistics, rows], ending with the time from a key's first event to its last."""
        ends = Feature("first", "age"), Feature("last", "recency")
        *found, age, recency = map(
            floats, replace(group, features=own + ends).columns(moments, database)
        )
        return np.array([*found, np.round(np.nan_to_num(age - recency), 4)])

    past, whole = of_the_log(moments), of_the_log(moments.as_of(end))
    pairs = np.random.default_rng(0).integers(len(rows), size=(2, min(_PAIRS, len(rows) ** 2)))
    signs = _signs(values, pairs)
    known = np.isfinite(values).astype(np.float32)
    by_past, by_whole = (
        _discord(signs, _signs(log, pairs), known @ np.isfinite(log).T) for log in (past, whole)
    )
    found = (by_whole <= _EXACT) & (by_past >= _APART)
    totals = [*(one.statistic in _ADDING_UP and not one.span for one in own), True]
    for j, k in zip(*np.nonzero((by_whole <= _CLOSE) & totals), strict=True):
        found[j, k] |= _trades_off(values[j], past[k], whole[k] - past[k])
    return np.logical_or.reduce(found, axis=1)


def _as_numbers(column: pl.Series) -> list[Array]:
    """Returns a column as one numeric array, or a text column of few levels as 0/1 indicators."""
    if column.dtype != pl.String:
        return [floats(column)]
    column = column.alias("")
    levels = column.drop_nulls().unique()
    return [floats(column == level) for level in levels if len(levels) <= _FEW_LEVELS]


def _signs(values: Array, pairs: Array) -> Array:
    """Returns [columns, pairs]: 1 if a pair's first row is greater, −1 if less, or else 0."""
    first, second = values[:, pairs[0]], values[:, pairs[1]]
    return (first > second).astype(np.float32) - (first < second)


def _discord(one: Array, other: Array, rows: Array) -> Array:
    """Returns the share of untied pairs on which two rankings disagree, or agree if that is fewer.

    The result is 0.5 where Kendall's τ is not significant, given how many `rows` have both values.
    """
    agreement, untied = np.abs(one @ other.T), (np.abs(one), np.abs(other))
    tau = agreement / np.sqrt(np.maximum(np.outer(*(own.sum(axis=1) for own in untied)), 1))
    return (
        1 - (tau * np.sqrt(rows) >= _SURE) * agreement / np.maximum(untied[0] @ untied[1].T, 1)
    ) / 2


def _trades_off(values: Array, past: Array, future: Array) -> bool:
    """Whether, among rows with similar `values`, a larger `past` goes with a smaller `future`."""
    order = np.argsort(values, kind="stable")[: np.count_nonzero(~np.isnan(values))]
    agreement = np.sign(np.diff(past[order])) * np.sign(np.diff(future[order]))
    total, count = agreement.sum(), np.count_nonzero(agreement)
    return bool(total < min(_TRADE_OFF * count, -_SURE * np.sqrt(count)))
