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
from fivefold.tables.table import Table, floats
from fivefold.tables.target import Target

# This many rows and distinct values must remain, to show what is usual.
_FEWEST_ROWS = 12
_FEWEST_VALUES = 10
# Outliers are at most this share of the distinct values, with the count clipped to this range.
# More of them would be a population of their own.
_MOST_SHARE = 0.01
_MOST = 5, 50
_TAIL = 30  # their spacings measure how heavy the tail is
_PILE = 5  # a value in this many rows may be a missing-value code
# An outlier lies this many times further from the median than all other values, and the tail
# reaches it with at most this probability. A likely sentinel has looser limits.
_FAR = 8
_CHANCE = 1e-3
_FAR_MARKER = 3
_MARKER_CHANCE = 1e-2
_MARKER = re.compile(r"-?(9{2,}[78]?(\.9+)?|8{3,}|7{3,}|3276[78]|65535|214748364[78])|-9(\.9+)?")
_CLEAR_OF_ZERO = 5  # next to smaller values, -1 may be one more step of the scale
_FAR_CAUSE = 1.5  # how far out another column's cell must be to explain an outlier


@dataclass(frozen=True, eq=False)
class ScreenedTarget(Target):
    """A numeric target whose outliers count as missing, at fit and in any later table."""

    far: tuple[float, ...]  # the outliers of the fitted table
    usual: tuple[float, float]  # the range of the other values; nothing within it is an outlier

    @classmethod
    def of(cls, target: Target, table: Table) -> "ScreenedTarget":
        y = target.values(table)
        far = far_values(y, table.frame.drop(target.name))
        rest = y[~np.isin(y, far)]
        usual = float(np.fmin.reduce(rest)), float(np.fmax.reduce(rest))
        return cls(**vars(target), far=tuple(far.tolist()), usual=usual)

    def values(self, table: Table) -> Array:
        y = super().values(table)
        return np.where(self._is_far(y, table), np.nan, y)

    def set_aside(self, table: Table) -> Array:
        """Returns the target value of each row that is left out as an outlier."""
        y = super().values(table)
        return y[self._is_far(y, table)]

    def _is_far(self, y: Array, table: Table) -> Array:
        far = np.isin(y, self.far)
        if (beyond := ~far & ((y < self.usual[0]) | (y > self.usual[1]))).any():
            others = table.frame.drop(self.name)
            far |= beyond & np.isin(y, far_values(np.where(far, np.nan, y), others))
        return far


def left_out(target: Target, table: Table, y: Array, use: str) -> list[Notice]:
    """Warns of the rows whose target value is missing or an outlier.

    `ending` completes the warning by saying what becomes of those rows.
    """
    if not np.isnan(y).any():
        return []
    name = target.name
    aside = target.set_aside(table) if isinstance(target, ScreenedTarget) else y[:0]
    notices = [_far_notice(name, aside)] if len(aside) else []
    if missing := int(np.isnan(y).sum()) - len(table.nondata) - len(aside):
        message = (
            f"{missing:,} of {len(y):,} rows have no usable {' or '.join(target.columns)}{use}"
        )
        notices.append(Notice("missing_target", message, (name,)))
    return notices


def _far_notice(name: str, aside: Array) -> Notice:
    rows = "1 row was" if len(aside) == 1 else f"{len(aside):,} rows were"
    shown = ", ".join(f"{value:.12g}" for value in np.unique(aside)[: _MOST[0]])
    message = (
        f"{rows} left out of training and scores, as {name} is {shown} there: so far from its "
        "other values that it looks like a typo, or a code for a missing value. If it is real, fit "
        f"with {name} given the kind number."
    )
    return Notice("far_target", message, (name,))


def far_values(y: Array, others: pl.DataFrame) -> Array:
    """Returns the distinct values of y that are outliers. `others` holds the other columns."""
    values, counts = np.unique(y[~np.isnan(y)], return_counts=True)
    if len(values) < 3:
        return values[:0]
    if marked := int(counts[0] >= _PILE and _is_negative_marker(values, others)):
        y = np.where(y == values[0], np.nan, y)
    far = _outlying(values[marked:], counts[marked:])
    piles = values[(counts >= _PILE) & (values < 0)]  # others may share the code
    unexplained = [v for v in far if v in piles or not _foretold(y, far, v, others)]
    return np.append(values[:marked], unexplained)


def _looks_marked(value: float) -> bool:
    return bool(_MARKER.fullmatch(f"{value:.12g}"))


def _is_negative_marker(values: Array, others: pl.DataFrame) -> bool:
    """Whether the smallest value is a negative missing-value code, even if it is not far out.

    It must be the only negative value. It must also look like such a code, or be the only negative
    value of two other columns too.
    """

    def alone(own: Array) -> bool:
        return len(own) > _FEWEST_VALUES and own[0] == values[0] < 0 <= own[1]

    if not alone(values):
        return False
    columns = (floats(column.drop_nulls()) for column in others if column.dtype.is_numeric())
    marked = _looks_marked(values[0]) or (values[0] == -1 and values[1] >= _CLEAR_OF_ZERO)
    return marked or sum(alone(np.unique(own)) for own in columns) >= 2


def _outlying(values: Array, counts: Array) -> Array:
    """Returns the largest set of values that lie beyond a jump that the tail cannot explain.

    In a Pareto tail, k times the log of the ratio of the k-th largest value to the next is
    exponential, with one mean for all k (Rényi). So the ratio of the jump to the mean of the later
    spacings has an F distribution.
    """
    distances = np.abs(values - np.median(values))
    order = np.argsort(-distances)[: (len(values) + 1) // 2 + 1]
    order = order[distances[order] > 0]
    gaps = -np.diff(np.log(distances[order]))
    most, rows = int(np.clip(_MOST_SHARE * len(values), *_MOST)), counts.sum()
    for count in np.flatnonzero(gaps[:-1][:most] >= np.log(_FAR_MARKER))[::-1] + 1:
        far, gap, tail = order[:count], gaps[count - 1], gaps[count : count + _TAIL]
        if 0 in values[far] or rows - counts[far].sum() < _FEWEST_ROWS:
            continue  # zero is a real value, however far it is from the rest
        written = all(map(_looks_marked, values[far]))
        if len(values) - count < _FEWEST_VALUES and not written:
            continue
        piled = all(counts[j] >= _PILE or _looks_marked(values[j]) for j in far)
        spread = tail @ np.arange(1, len(tail) + 1)
        chance = (spread / (spread + gap)) ** len(tail)
        if (piled and chance < _MARKER_CHANCE) or (
            gap >= np.log(_FAR) and (written or chance < _CHANCE)
        ):
            return np.sort(values[far])
    return values[:0]


def _foretold(y: Array, far: Array, value: float, others: pl.DataFrame) -> bool:
    """Whether another column separates the rows that have this outlier from the usual rows."""
    own, usual = y == value, ~np.isin(y, far) & ~np.isnan(y)
    for column in others:
        if column.dtype.is_numeric():
            cells = floats(column)
            cells[np.isin(cells, far)] = np.nan  # one sentinel does not explain another
            ours, rest = cells[own], cells[usual & np.isfinite(cells)]
            if len(rest) and (_above(ours, rest) or _above(-ours, -rest)):
                return True
        elif not column.dtype.is_temporal():
            level = column.filter(own).unique()
            alike = column.eq_missing(level[0]).to_numpy()
            if len(level) == 1 and (alike & ~usual).sum() > max(1, (alike & usual).sum()):
                return True
    return False


def _above(ours: Array, rest: Array) -> bool:
    """Whether `selected` stands out above `rest`.

    A single value may be the greatest by chance, so it must be the greatest by a wide margin.
    """
    if len(ours) > 1:
        return bool((rest >= ours.min()).sum() < len(ours) - 1 and not np.isnan(ours).any())
    middle = np.median(rest)
    return bool(ours[0] - middle > _FAR_CAUSE * (rest.max() - middle))
