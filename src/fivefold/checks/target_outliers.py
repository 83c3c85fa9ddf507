"""Finds outliers of a numeric target that are typos or missing-value codes such as -999.

Under squared error, one such value outweighs every other row. A heavy tail is not mistaken for
outliers: the further apart its largest values lie, the further out an outlier must be.
"""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.errors import Notice
from fivefold.tables.table import Table, to_float_array
from fivefold.tables.target import Target

# This many rows and distinct values must remain, to show what is usual.
_MIN_NON_OUTLIER_ROWS = 12
_MIN_DISTINCT_NON_OUTLIERS = 10
# Outliers are at most this share of the distinct values, with the count clipped to this range.
# More of them would be a population of their own.
_MAX_OUTLIER_SHARE = 0.01
_MAX_OUTLIER_COUNT_BOUNDS = 5, 50
_TAIL_VALUE_COUNT = 30  # their spacings measure how heavy the tail is
_MIN_SENTINEL_ROWS = 5  # a value in this many rows may be a missing-value code
# An outlier lies this many times further from the median than all other values, and the tail
# reaches it with at most this probability. A likely sentinel has looser limits.
_MIN_OUTLIER_DISTANCE_RATIO = 8
_MAX_OUTLIER_P_VALUE = 1e-3
_MIN_SENTINEL_DISTANCE_RATIO = 3
_MAX_SENTINEL_P_VALUE = 1e-2
_SENTINEL_PATTERN = re.compile(
    r"-?(9{2,}[78]?(\.9+)?|8{3,}|7{3,}|3276[78]|65535|214748364[78])|-9(\.9+)?"
)
# next to smaller values, -1 may be one more step of the scale
_MINUS_ONE_SENTINEL_MIN_NEXT_VALUE = 5
# how far out another column's cell must be to explain an outlier
_MIN_CELL_RATIO_TO_EXPLAIN_OUTLIER = 1.5


@dataclass(frozen=True, eq=False)
class OutlierScreenedTarget(Target):
    """A numeric target whose outliers count as missing, at fit and in any later table."""

    far: tuple[float, ...]  # the outliers of the fitted table
    usual: tuple[float, float]  # the range of the other values; nothing within it is an outlier

    @classmethod
    def from_target(cls, target: Target, table: Table) -> "OutlierScreenedTarget":
        y = target.values(table)
        far = find_outlier_values(y, table.frame.drop(target.name))
        rest = y[~np.isin(y, far)]
        usual = float(np.fmin.reduce(rest)), float(np.fmax.reduce(rest))
        return cls(**vars(target), far=tuple(far.tolist()), usual=usual)

    def values(self, table: Table) -> Array:
        y = super().values(table)
        return np.where(self._outlier_mask(y, table), np.nan, y)

    def outlier_values(self, table: Table) -> Array:
        """Returns the target value of each row that is left out as an outlier."""
        y = super().values(table)
        return y[self._outlier_mask(y, table)]

    def _outlier_mask(self, y: Array, table: Table) -> Array:
        far = np.isin(y, self.far)
        if (beyond := ~far & ((y < self.usual[0]) | (y > self.usual[1]))).any():
            others = table.frame.drop(self.name)
            far |= beyond & np.isin(y, find_outlier_values(np.where(far, np.nan, y), others))
        return far


def missing_and_outlier_notices(
    target: Target, table: Table, y: Array, ending: str
) -> list[Notice]:
    """Warns of the rows whose target value is missing or an outlier.

    `ending` completes the warning by saying what becomes of those rows.
    """
    if not np.isnan(y).any():
        return []
    name = target.name
    outliers = target.outlier_values(table) if isinstance(target, OutlierScreenedTarget) else y[:0]
    notices = [_outlier_notice(name, outliers)] if len(outliers) else []
    if missing := int(np.isnan(y).sum()) - len(table.non_data_row_positions) - len(outliers):
        names = " or ".join(target.source_columns)
        message = f"{missing:,} of {len(y):,} rows have no usable {names}{ending}"
        notices.append(Notice("missing_target", message, (name,)))
    return notices


def _outlier_notice(name: str, outliers: Array) -> Notice:
    rows = "1 row was" if len(outliers) == 1 else f"{len(outliers):,} rows were"
    shown = ", ".join(
        f"{value:.12g}" for value in np.unique(outliers)[: _MAX_OUTLIER_COUNT_BOUNDS[0]]
    )
    message = (
        f"{rows} left out of training and scores, as {name} is {shown} there: so far from its "
        "other values that it looks like a typo, or a code for a missing value. If it is real, fit "
        f"with {name} given the kind number."
    )
    return Notice("far_target", message, (name,))


def find_outlier_values(y: Array, others: pl.DataFrame) -> Array:
    """Returns the distinct values of y that are outliers. `others` holds the other columns."""
    values, counts = np.unique(y[~np.isnan(y)], return_counts=True)
    if len(values) < 3:
        return values[:0]
    if marked := int(counts[0] >= _MIN_SENTINEL_ROWS and _is_negative_sentinel(values, others)):
        y = np.where(y == values[0], np.nan, y)
    far = _values_beyond_tail(values[marked:], counts[marked:])
    piles = values[(counts >= _MIN_SENTINEL_ROWS) & (values < 0)]  # others may share the code
    unexplained = [v for v in far if v in piles or not _is_explained_by_a_column(y, far, v, others)]
    return np.append(values[:marked], unexplained)


def _looks_like_sentinel(value: float) -> bool:
    return bool(_SENTINEL_PATTERN.fullmatch(f"{value:.12g}"))


def _is_negative_sentinel(values: Array, others: pl.DataFrame) -> bool:
    """Whether the smallest value is a negative missing-value code, even if it is not far out.

    It must be the only negative value. It must also look like such a code, or be the only negative
    value of two other columns too.
    """

    def is_only_negative(own: Array) -> bool:
        return len(own) > _MIN_DISTINCT_NON_OUTLIERS and own[0] == values[0] < 0 <= own[1]

    if not is_only_negative(values):
        return False
    columns = (
        to_float_array(column.drop_nulls()) for column in others if column.dtype.is_numeric()
    )
    marked = _looks_like_sentinel(values[0]) or (
        values[0] == -1 and values[1] >= _MINUS_ONE_SENTINEL_MIN_NEXT_VALUE
    )
    return marked or sum(is_only_negative(np.unique(own)) for own in columns) >= 2


def _values_beyond_tail(values: Array, counts: Array) -> Array:
    """Returns the largest set of values that lie beyond a jump that the tail cannot explain.

    In a Pareto tail, k times the log of the ratio of the k-th largest value to the next is
    exponential, with one mean for all k (Rényi). So the ratio of the jump to the mean of the later
    spacings has an F distribution.
    """
    distances = np.abs(values - np.median(values))
    order = np.argsort(-distances)[: (len(values) + 1) // 2 + 1]
    order = order[distances[order] > 0]
    spacings = -np.diff(np.log(distances[order]))
    most = int(np.clip(_MAX_OUTLIER_SHARE * len(values), *_MAX_OUTLIER_COUNT_BOUNDS))
    rows = counts.sum()
    for count in (
        np.flatnonzero(spacings[:-1][:most] >= np.log(_MIN_SENTINEL_DISTANCE_RATIO))[::-1] + 1
    ):
        far = order[:count]
        jump = spacings[count - 1]
        tail = spacings[count : count + _TAIL_VALUE_COUNT]
        if 0 in values[far] or rows - counts[far].sum() < _MIN_NON_OUTLIER_ROWS:
            continue  # zero is a real value, however far it is from the rest
        sentinel_like = all(map(_looks_like_sentinel, values[far]))
        if len(values) - count < _MIN_DISTINCT_NON_OUTLIERS and not sentinel_like:
            continue
        piled = all(counts[j] >= _MIN_SENTINEL_ROWS or _looks_like_sentinel(values[j]) for j in far)
        spread = tail @ np.arange(1, len(tail) + 1)
        p_value = (spread / (spread + jump)) ** len(tail)
        if (piled and p_value < _MAX_SENTINEL_P_VALUE) or (
            jump >= np.log(_MIN_OUTLIER_DISTANCE_RATIO)
            and (sentinel_like or p_value < _MAX_OUTLIER_P_VALUE)
        ):
            return np.sort(values[far])
    return values[:0]


def _is_explained_by_a_column(y: Array, far: Array, value: float, others: pl.DataFrame) -> bool:
    """Whether another column separates the rows that have this outlier from the usual rows."""
    has_value, usual = y == value, ~np.isin(y, far) & ~np.isnan(y)
    for column in others:
        if column.dtype.is_numeric():
            cells = to_float_array(column)
            cells[np.isin(cells, far)] = np.nan  # one sentinel does not explain another
            selected, rest = cells[has_value], cells[usual & np.isfinite(cells)]
            if len(rest) and (
                _is_clearly_above(selected, rest) or _is_clearly_above(-selected, -rest)
            ):
                return True
        elif not column.dtype.is_temporal():
            level = column.filter(has_value).unique()
            same_level = column.eq_missing(level[0]).to_numpy()
            if len(level) == 1 and (same_level & ~usual).sum() > max(1, (same_level & usual).sum()):
                return True
    return False


def _is_clearly_above(selected: Array, rest: Array) -> bool:
    """Whether `selected` stands out above `rest`.

    A single value may be the greatest by chance, so it must be the greatest by a wide margin.
    """
    if len(selected) > 1:
        return bool(
            (rest >= selected.min()).sum() < len(selected) - 1 and not np.isnan(selected).any()
        )
    middle = np.median(rest)
    return bool(selected[0] - middle > _MIN_CELL_RATIO_TO_EXPLAIN_OUTLIER * (rest.max() - middle))
