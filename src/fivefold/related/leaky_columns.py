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
from fivefold.related.feature_groups import FeatureGroup, RowsAsOf
from fivefold.related.features import Feature
from fivefold.related.keys import gather_or_null
from fivefold.related.links import TableColumn
from fivefold.related.loaded_table import MAIN_TABLE_NAME
from fivefold.related.time_guessing import (
    FORWARD_LOOKING_NAME_PATTERN,
    MODIFIED_DATE_NAME_PATTERN,
    OVERWRITTEN_DATE_NAME_PATTERN,
    is_named_as_overwritten,
)
from fivefold.tables.column_names import name_as_words
from fivefold.tables.table import to_float_array

_MAX_SAMPLE_ROWS = 4000
_MAX_ROW_PAIRS = 8000
_MIN_ROWS_FOR_LEAK_TEST = 30
# Discordance is the share of pairs of rows that two rankings put in opposite orders.
_MAX_EXACT_MATCH_DISCORDANCE = 0.005
_MAX_CLOSE_MATCH_DISCORDANCE = 0.15
_MIN_PAST_DISCORDANCE = 0.04
_MAX_TRADE_OFF_CORRELATION = -0.3  # between the signs of changes in past and future
_MIN_Z_SCORE = 4  # standard errors
_MAX_FUTURE_DATE_SHARE = 0.05  # of a column's dates that may lie after their rows' times
_MAX_LEVELS_TESTED_SEPARATELY = 10
_COMPARED_STATISTICS = "count", "occasions", "sum", "mean", "max", "last", "recency", "distinct"
_ADDITIVE_STATISTICS = "count", "sum"


def columns_updated_later(
    attributes: Sequence[str],
    at_cut_offs: bool,
    groups: Sequence[FeatureGroup],
    training: RowsAsOf,
    database: Database,
) -> list[TableColumn]:
    """Returns the columns that seem to have been written after the rows' times, from among the main
    table's `attributes` and the related tables' fields.

    Unless rows are taken `at_cut_offs`, each main-table row was recorded at its own time, so a
    main-table column's name alone is no evidence.
    """
    moments = training[
        np.sort(np.random.default_rng(0).permutation(len(training))[:_MAX_SAMPLE_ROWS])
    ]
    columns = {
        TableColumn(MAIN_TABLE_NAME, n): gather_or_null(
            moments.main_table.frame[n], moments.row_positions
        )
        for n in attributes
    }
    overwritten = {
        s for s, cells in columns.items() if at_cut_offs or _has_future_dates(cells, moments)
    }
    leaky: list[TableColumn] = []
    for group in groups:
        table = database.tables[group.path.table]
        fields = _columns_without_given_kind(group, database)
        by_name = (
            _look_up_columns_ignoring_time(group, fields, moments, database)
            if group.path.single
            else _log_columns_constant_per_key(group, fields, moments, database)
        )
        sides = {TableColumn(table.name, name): cells for name, cells in by_name.items()}
        columns |= sides
        if group.path.single:
            overwritten.update(sides)
        leaky += [
            TableColumn(table.name, name)
            for name in fields
            if FORWARD_LOOKING_NAME_PATTERN.search(name_as_words(name))
        ]
    leaky += [side for side in overwritten if is_named_as_overwritten(columns[side], side.column)]
    times = {
        TableColumn(name, spec.clock.column)
        for name, spec in database.table_specs.items()
        if spec.clock
    }
    for date in (side for side in overwritten - times if _has_future_dates(columns[side], moments)):
        leaky += _columns_written_at_future_date(date, columns)
    suspects = [
        (side, values) for side, cells in columns.items() for values in _as_numeric_columns(cells)
    ]
    for group in (one for one in groups if suspects and not one.path.single):
        if (extent := database.time_range(group.path.table)) and not group.path.follows_last_event:
            numbers = [values for _, values in suspects]
            shown = _mask_of_whole_log_trackers(
                numbers, group, moments, extent.just_after_end, database
            )
            leaky += [side for side, _ in compress(suspects, shown)]
    return [side for side in dict.fromkeys([*columns, *leaky]) if side in leaky]


def _columns_written_at_future_date(
    date: TableColumn, columns: dict[TableColumn, pl.Series]
) -> list[TableColumn]:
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
    if date.table and MODIFIED_DATE_NAME_PATTERN.search(name_as_words(date.column)):
        return [side for side, cells in others.items() if cells.dtype.is_numeric()]
    filled = ~np.isnan(to_float_array(columns[date]))
    if (rarer := min(filled.sum(), (~filled).sum())) < _MIN_ROWS_FOR_LEAK_TEST / 3:
        return []

    def reveals_date(cells: pl.Series) -> bool:
        levels = cells if cells.n_unique() <= _MAX_LEVELS_TESTED_SEPARATELY else cells.is_null()
        counts = pl.DataFrame({"level": levels, "filled": filled}).group_by("level")
        odd = pl.min_horizontal(pl.col("filled").sum(), (~pl.col("filled")).sum())
        return bool(counts.agg(odd=odd)["odd"].sum() <= _MAX_FUTURE_DATE_SHARE * rarer)

    return [side for side, cells in others.items() if reveals_date(cells)]


def _has_future_dates(cells: pl.Series, moments: RowsAsOf) -> bool:
    return cells.dtype.is_temporal() and bool(
        np.mean(to_float_array(cells) > moments.as_of_times) > _MAX_FUTURE_DATE_SHARE
    )


def _columns_without_given_kind(group: FeatureGroup, database: Database) -> list[str]:
    """Returns the columns of the path's table that the group uses and the user gave no kind for."""
    table = database.tables[group.path.table]
    typed = {c.name for c in table.raw_cells if isinstance(c.dtype, pl.Categorical | pl.Enum)}
    given = table.parsed_table.layout.kinds.keys() - typed
    return [one.column for one in group.fields if not one.joins and one.column not in given]


def _look_up_columns_ignoring_time(
    group: FeatureGroup, names: list[str], moments: RowsAsOf, database: Database
) -> dict[str, pl.Series]:
    """Returns these columns of a look-up, and its time column, for each row. Values that were not
    yet known at the row's time are included."""
    frame = database.tables[group.path.table].frame
    clock = database.table_specs[group.path.table].clock
    names = names + [
        c.column
        for c in [clock]
        if c and not OVERWRITTEN_DATE_NAME_PATTERN.search(name_as_words(c.column))
    ]
    rows = moments.with_as_of_time(np.inf).last_event_positions(group.path, database)
    return {name: gather_or_null(frame[name], rows) for name in names}


def _log_columns_constant_per_key(
    group: FeatureGroup, names: list[str], moments: RowsAsOf, database: Database
) -> dict[str, pl.Series]:
    """Returns the numeric columns of a log that are constant within each key's events, as if copied
    from a look-up."""
    numbers = [f.field for f in group.features if f.statistic == "max" and str(f.field) in names]
    ends = tuple(Feature("", end, field) for field in numbers for end in ("min", "max"))
    found = replace(group, features=ends).compute_columns(moments.with_as_of_time(np.inf), database)
    each = zip(numbers, found[::2], found[1::2], strict=True)
    return {str(field): high for field, low, high in each if high.count() and low.equals(high)}


def _mask_of_whole_log_trackers(
    suspects: Sequence[Array],
    group: FeatureGroup,
    moments: RowsAsOf,
    end: float,
    database: Database,
) -> Array:
    """Returns a mask of the suspect columns that track a statistic of the whole log, future
    included, rather than of the past. Each key counts once, or else its rows would agree with each
    other."""
    rows = np.flatnonzero(
        moments.row_keys_for_path(group.path, database).is_first_distinct().to_numpy()
    )
    compared = tuple(one for one in group.features if one.statistic in _COMPARED_STATISTICS)
    if len(rows) < _MIN_ROWS_FOR_LEAK_TEST or not compared:
        return np.zeros(len(suspects), bool)
    moments, values = moments[rows], np.array(suspects)[:, rows]

    def log_statistics(moments: RowsAsOf) -> Array:
        """Returns [statistics, rows], ending with the time from a key's first event to its last."""
        ends = Feature("first", "age"), Feature("last", "recency")
        *found, age, recency = map(
            to_float_array,
            replace(group, features=compared + ends).compute_columns(moments, database),
        )
        return np.array([*found, np.round(np.nan_to_num(age - recency), 4)])

    past, whole = log_statistics(moments), log_statistics(moments.with_as_of_time(end))
    pairs = np.random.default_rng(0).integers(
        len(rows), size=(2, min(_MAX_ROW_PAIRS, len(rows) ** 2))
    )
    signs = _pair_order_signs(values, pairs)
    known = np.isfinite(values).astype(np.float32)
    by_past, by_whole = (
        _discordance(signs, _pair_order_signs(log, pairs), known @ np.isfinite(log).T)
        for log in (past, whole)
    )
    found = (by_whole <= _MAX_EXACT_MATCH_DISCORDANCE) & (by_past >= _MIN_PAST_DISCORDANCE)
    totals = [*(one.statistic in _ADDITIVE_STATISTICS and not one.span for one in compared), True]
    for j, k in zip(*np.nonzero((by_whole <= _MAX_CLOSE_MATCH_DISCORDANCE) & totals), strict=True):
        found[j, k] |= _are_past_future_anticorrelated(values[j], past[k], whole[k] - past[k])
    return np.logical_or.reduce(found, axis=1)


def _as_numeric_columns(column: pl.Series) -> list[Array]:
    """Returns a column as one numeric array, or a text column of few levels as 0/1 indicators."""
    if column.dtype != pl.String:
        return [to_float_array(column)]
    column = column.alias("")
    levels = column.drop_nulls().unique()
    return [
        to_float_array(column == level)
        for level in levels
        if len(levels) <= _MAX_LEVELS_TESTED_SEPARATELY
    ]


def _pair_order_signs(values: Array, pairs: Array) -> Array:
    """Returns [columns, pairs]: 1 if a pair's first row is greater, −1 if less, or else 0."""
    first, second = values[:, pairs[0]], values[:, pairs[1]]
    return (first > second).astype(np.float32) - (first < second)


def _discordance(one: Array, other: Array, rows: Array) -> Array:
    """Returns the share of untied pairs on which two rankings disagree, or agree if that is fewer.

    The result is 0.5 where Kendall's τ is not significant, given how many `rows` have both values.
    """
    agreement, untied = np.abs(one @ other.T), (np.abs(one), np.abs(other))
    tau = agreement / np.sqrt(np.maximum(np.outer(*(mask.sum(axis=1) for mask in untied)), 1))
    return (
        1
        - (tau * np.sqrt(rows) >= _MIN_Z_SCORE) * agreement / np.maximum(untied[0] @ untied[1].T, 1)
    ) / 2


def _are_past_future_anticorrelated(values: Array, past: Array, future: Array) -> bool:
    """Whether, among rows with similar `values`, a larger `past` goes with a smaller `future`."""
    order = np.argsort(values, kind="stable")[: np.count_nonzero(~np.isnan(values))]
    agreement = np.sign(np.diff(past[order])) * np.sign(np.diff(future[order]))
    total, count = agreement.sum(), np.count_nonzero(agreement)
    return bool(total < min(_MAX_TRADE_OFF_CORRELATION * count, -_MIN_Z_SCORE * np.sqrt(count)))
