"""Steps for numbers and dates."""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.encoding.encoder import Fitted
from fivefold.encoding.relevance import (
    in_bins,
    most_telling,
    quantiles,
    spaced,
    targets_of,
    unexplained,
)
from fivefold.runtime.numbers import (
    OPERATIONS,
    PERIODS,
    CentredNumbers,
    NumericFeatures,
    ScaledNumbers,
    Scaling,
    SplineBasis,
    calendar,
    combine,
)
from fivefold.tables.rows import CALENDAR, Rows
from fivefold.targets import Targets

_QUANTILE_CELLS, _QUANTILE_ROWS = 1_000_000, (500, 8000)  # a sample that is enough for quantiles
_PAIRED = 12  # how many of the most telling numbers are tried in pairs
_PAIRING_ROWS = 4000  # enough to rank the pairs
MOST_CALENDARS = (
    16  # dates that get calendar parts; those of hundreds would drown the other columns
)
_SEASONAL_CELLS = 200_000  # of dates, to choose them by
_BEYOND = 10  # ranges of the training values: a new value is held this near to them
_DATES_BEYOND = 0.25  # a trend is carried on for as long as a test is, and then held level
_UNITS_A_RANGE = 3  # under range scaling, which then spreads about as z-scores do
_FINEST_UNIT = 1e-12  # of the range, so that no scaled value overflows float32
_NO_WIDTH = 1e-300  # too small to divide by


def _sample(rows: Rows) -> Rows:
    size = np.clip(_QUANTILE_CELLS // len(rows.columns), *_QUANTILE_ROWS)
    return rows[spaced(len(rows), int(size))]


def _median(values: Array) -> Array:
    return quantiles(values, np.array([0.5]))[0]


def _most_seasonal(rows: Rows, y: Array, dates: Array) -> Array:
    """The dates whose month, day, weekday or hour tells most about the target."""
    sample = spaced(len(rows), _SEASONAL_CELLS // len(dates))
    bins = in_bins(calendar(rows.values[sample, dates]))
    owners = most_telling(bins, targets_of(y)[sample], bins.shape[1]) // len(PERIODS)
    return dates[sorted(list(dict.fromkeys(owners))[:MOST_CALENDARS])]


def _chooses_nothing(rows: Rows, pairs: int) -> bool:
    """Whether `numeric_features` has neither pairs nor dates to choose by the target."""
    return pairs == 0 and len(rows.positions("date")) <= MOST_CALENDARS


def numeric_features(rows: Rows, y: Array, cyclic: bool, pairs: int) -> NumericFeatures:
    """With the `pairs` that best explain what the numbers, taken one at a time, do not."""
    numbers, dates = (
        np.array(rows.positions(*k), np.intp) for k in (("number", "date"), ("date", CALENDAR))
    )
    if len(dates) > MOST_CALENDARS:
        dates = _most_seasonal(rows, y, dates)
    plain = NumericFeatures(numbers, dates, cyclic, np.empty((0, 3), np.intp))
    if pairs == 0 or len(numbers) < 2:
        return plain
    sample = spaced(len(rows), _PAIRING_ROWS)
    values, targets = rows.values[sample], targets_of(y)[sample]
    bins = in_bins(values[:, numbers])
    best = most_telling(bins, targets, _PAIRED)
    tried = np.array(
        [
            (operation, left, right)
            for left, right in combinations(numbers[best], 2)
            for operation in range(len(OPERATIONS))
        ]
    )
    rest = unexplained(bins[:, best], targets)
    return replace(plain, pairs=tried[most_telling(in_bins(combine(values, tried)), rest, pairs)])


@dataclass(frozen=True)
class Raw:
    """For trees: the numbers less their medians, with missing values left missing."""

    pairs: int = 0

    def ignores_target(self, rows: Rows) -> bool:
        return _chooses_nothing(rows, self.pairs)

    def fit(self, rows: Rows, targets: Targets, inner: Any) -> Fitted:
        source = numeric_features(rows, targets.y, cyclic=False, pairs=self.pairs)
        yield CentredNumbers(source, _median(source(_sample(rows)))), None


@dataclass(frozen=True)
class Scaled:
    """(x − median) / unit, with missing values at the median and flagged.

    The unit is the standard deviation; for range, part of the range, which keeps the proportions
    between pixels or ratings; for robust, the interquartile range; for log, a small one.
    """

    scaling: Scaling = "standard"

    def ignores_target(self, rows: Rows) -> bool:
        return _chooses_nothing(rows, 0)

    def fit(self, rows: Rows, targets: Targets, inner: Any) -> Fitted:
        source = numeric_features(rows, targets.y, cyclic=True, pairs=0)
        values, sample = source(rows), source(_sample(rows))
        lower, median, upper = quantiles(sample, np.array([0.25, 0.5, 0.75]))
        low = np.fmin.reduce(values, initial=np.inf).clip(max=median)
        high = np.fmax.reduce(values, initial=-np.inf).clip(min=median)
        span, distance = high - low, np.abs(np.nan_to_num(sample - median))
        if self.scaling == "standard":
            unit = np.maximum(np.sqrt((distance**2).mean(axis=0)), span / np.sqrt(2 * len(rows)))
        elif self.scaling == "range":
            unit = span / _UNITS_A_RANGE
        else:
            unit = _median(np.where(distance > 0, distance, np.nan))
            unit = unit if self.scaling == "log" else np.where(upper > lower, upper - lower, unit)
            unit = np.where(unit > 0, np.maximum(unit, span * _FINEST_UNIT), span)
        factor = np.divide(1, unit, out=np.zeros_like(unit), where=unit > _NO_WIDTH)
        reach = np.full(len(span), float(_BEYOND))
        reach[np.flatnonzero(np.isin(source.numbers, rows.positions("date")))] = _DATES_BEYOND
        limits = low - reach * span, high + reach * span
        flagged = np.flatnonzero(np.isnan(values).any(axis=0))
        yield ScaledNumbers(source, self.scaling, median, factor, *limits, flagged), None


@dataclass(frozen=True)
class LinearSpline:
    """A piecewise linear basis for each number, with its knots at quantiles."""

    knots: int = 8

    def ignores_target(self, rows: Rows) -> bool:
        return _chooses_nothing(rows, 0)

    def fit(self, rows: Rows, targets: Targets, inner: Any) -> Fitted:
        source = numeric_features(rows, targets.y, cyclic=False, pairs=0)
        sample, levels = source(_sample(rows)), np.linspace(0, 1, self.knots + 1)
        # A value that most rows share would take most of the knots, so it counts only once.
        median = _median(sample)
        crowded = (sample == median).mean(axis=0) > 0.5
        others = np.where(crowded & (sample == median), np.nan, sample)
        knots = np.sort(np.vstack([quantiles(others, levels), median]), axis=0).T
        widths = np.diff(knots, axis=1)
        useful = widths > _NO_WIDTH
        useful &= useful.sum(axis=1, keepdims=True) > 1  # one stretch is the column itself
        middle = (knots[:, :-1] + widths / 2)[useful]
        yield SplineBasis(source, median, np.nonzero(useful)[0], middle, 1 / widths[useful]), None
