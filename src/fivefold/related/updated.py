"""Finds columns that were plainly written after the rows' times, such as a lifetime total.

Its name may say so. Or it puts rows in the order of their whole logs, and not in that of their
pasts. Or, among rows with the same value of it, more in the past goes with less in the future,
which is so of a total, and not of a trait such as income.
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

_ROWS, _PAIRS, _FEWEST_ROWS = 4000, 8000, 30
_EXACT, _CLOSE, _APART = 0.005, 0.15, 0.04  # shares of pairs that two orders disagree on
_TRADE_OFF, _SURE = -0.3, 4  # a correlation of signs; standard errors
_LATE = 0.05  # of a column's dates, that lie after their rows' times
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
    """Among the main table's `attributes`, and the related tables' own fields.

    Unless they are taken `at_cut_offs`, the main table's rows are each of its own time. So there a
    name alone shows nothing.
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
    """Of a table with a date that lies after its rows' times: the cells that say that it is filled
    in, as a reason does of a cancellation. If it is when the row was modified, also its amounts."""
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
    """Its table's own columns that it uses, and that the user gave no kind."""
    table = database.tables[group.path.table]
    typed = {c.name for c in table.cells if isinstance(c.dtype, pl.Categorical | pl.Enum)}
    given = table.table.layout.kinds.keys() - typed
    return [one.column for one in group.fields if not one.joins and one.column not in given]


def _cells(
    group: FeatureGroup, names: list[str], moments: Moments, database: Database
) -> dict[str, pl.Series]:
    """A look-up's, with its time, whether or not the rows could see them."""
    frame, clock = database.tables[group.path.table].frame, database.specs[group.path.table].clock
    names = names + [c.column for c in [clock] if c and not UPDATED.search(words(c.column))]
    rows = moments.as_of(np.inf).last_rows(group.path, database)
    return {name: taken(frame[name], rows) for name in names}


def _constants(
    group: FeatureGroup, names: list[str], moments: Moments, database: Database
) -> dict[str, pl.Series]:
    """A log's numbers that are the same in all of a key's events, as if copied from a look-up."""
    numbers = [f.field for f in group.features if f.statistic == "max" and str(f.field) in names]
    ends = tuple(Feature("", end, field) for field in numbers for end in ("min", "max"))
    found = replace(group, features=ends).columns(moments.as_of(np.inf), database)
    each = zip(numbers, found[::2], found[1::2], strict=True)
    return {str(field): high for field, low, high in each if high.count() and low.equals(high)}


def _following_the_whole_log(
    suspects: Sequence[Array], group: FeatureGroup, moments: Moments, end: float, database: Database
) -> Array:
    """A mask of the suspects. A key counts once, or its rows would agree with each other."""
    rows = np.flatnonzero(moments.keys(group.path, database).is_first_distinct().to_numpy())
    own = tuple(one for one in group.features if one.statistic in _OF_THE_LOG)
    if len(rows) < _FEWEST_ROWS or not own:
        return np.zeros(len(suspects), bool)
    moments, values = moments[rows], np.array(suspects)[:, rows]

    def of_the_log(moments: Moments) -> Array:
        """The last is the time from a key's first event to its last."""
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
    """The column, or an indicator of each of a few levels."""
    if column.dtype != pl.String:
        return [floats(column)]
    column = column.alias("")
    levels = column.drop_nulls().unique()
    return [floats(column == level) for level in levels if len(levels) <= _FEW_LEVELS]


def _signs(values: Array, pairs: Array) -> Array:
    """[columns, pairs]: which of two rows is the greater; 0 if neither."""
    first, second = values[:, pairs[0]], values[:, pairs[1]]
    return (first > second).astype(np.float32) - (first < second)


def _discord(one: Array, other: Array, rows: Array) -> Array:
    """The share that two orders disagree on, or agree on if that is less, of the pairs that neither
    ties. It is a half where Kendall's τ is within chance for the `rows` that have both."""
    agreement, untied = np.abs(one @ other.T), (np.abs(one), np.abs(other))
    tau = agreement / np.sqrt(np.maximum(np.outer(*(own.sum(axis=1) for own in untied)), 1))
    return (
        1 - (tau * np.sqrt(rows) >= _SURE) * agreement / np.maximum(untied[0] @ untied[1].T, 1)
    ) / 2


def _trades_off(values: Array, past: Array, future: Array) -> bool:
    order = np.argsort(values, kind="stable")[: np.count_nonzero(~np.isnan(values))]
    agreement = np.sign(np.diff(past[order])) * np.sign(np.diff(future[order]))
    total, count = agreement.sum(), np.count_nonzero(agreement)
    return bool(total < min(_TRADE_OFF * count, -_SURE * np.sqrt(count)))
