"""Encoding steps for numbers and dates: centred values, scaled values and linear splines."""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.encoding.encoder import BlocksWithCrossFittedColumns
from fivefold.encoding.relevance import (
    additive_residuals,
    column_quantiles,
    evenly_spaced_slice,
    most_predictive_indices,
    quantile_bin_indices,
    z_scored_targets,
)
from fivefold.runtime.numbers import (
    CALENDAR_PERIODS,
    COLUMN_PAIR_UFUNCS,
    CentredNumbers,
    NumericFeatures,
    PiecewiseLinearBasis,
    ScaledNumbers,
    Scaling,
    calendar_parts,
    combine_column_pairs,
)
from fivefold.tables.rows import CALENDAR_KIND, Rows
from fivefold.targets import Targets

# Quantiles come from a sample of about this many cells, with a row count within this range.
_QUANTILE_SAMPLE_CELLS = 1_000_000
_QUANTILE_SAMPLE_ROW_RANGE = 500, 8000
_MAX_COLUMNS_TO_PAIR = 12  # the most predictive numbers are tried in pairs
_MAX_ROWS_TO_RANK_PAIRS = 4000
MAX_DATES_WITH_PARTS = 16  # the calendar parts of hundreds would swamp the other columns
_SEASONALITY_SAMPLE_CELLS = 200_000  # date cells that are sampled to choose the most seasonal dates
# A new value is clipped to within this many training ranges of the training values. So a date's
# trend is extrapolated for about the length of a test period, and is then held level.
_MAX_EXTRAPOLATION_RANGES = 10
_MAX_DATE_EXTRAPOLATION_RANGES = 0.25
_SCALED_RANGE_WIDTH = 3  # range scaling then gives about the spread of z-scores
_MIN_SCALE_SHARE_OF_RANGE = 1e-12  # so that no scaled value overflows float32
_MAX_SPREAD_TREATED_AS_ZERO = 1e-300


def _sample_for_quantiles(rows: Rows) -> Rows:
    size = np.clip(_QUANTILE_SAMPLE_CELLS // len(rows.columns), *_QUANTILE_SAMPLE_ROW_RANGE)
    return rows[evenly_spaced_slice(len(rows), int(size))]


def _column_medians(values: Array) -> Array:
    return column_quantiles(values, np.array([0.5]))[0]


def _most_seasonal_dates(rows: Rows, y: Array, dates: Array) -> Array:
    """Return the date columns whose month, day, weekday or hour best predicts the target."""
    sample = evenly_spaced_slice(len(rows), _SEASONALITY_SAMPLE_CELLS // len(dates))
    bins = quantile_bin_indices(calendar_parts(rows.values[sample, dates]))
    owners = most_predictive_indices(bins, z_scored_targets(y)[sample], bins.shape[1]) // len(
        CALENDAR_PERIODS
    )
    return dates[sorted(list(dict.fromkeys(owners))[:MAX_DATES_WITH_PARTS])]


def _is_target_independent(rows: Rows, pairs: int) -> bool:
    """Whether `choose_numeric_features` ignores the target, having no pairs or dates to pick."""
    return pairs == 0 and len(rows.column_positions("date")) <= MAX_DATES_WITH_PARTS


def choose_numeric_features(rows: Rows, y: Array, cyclic: bool, pairs: int) -> NumericFeatures:
    """Choose the numeric features: the numbers, the dates' calendar parts, and up to `pairs`
    arithmetic combinations of two numbers that best explain what single numbers do not."""
    numbers, dates = (
        np.array(rows.column_positions(*k), np.intp)
        for k in (("number", "date"), ("date", CALENDAR_KIND))
    )
    if len(dates) > MAX_DATES_WITH_PARTS:
        dates = _most_seasonal_dates(rows, y, dates)
    plain = NumericFeatures(numbers, dates, cyclic, np.empty((0, 3), np.intp))
    if pairs == 0 or len(numbers) < 2:
        return plain
    sample = evenly_spaced_slice(len(rows), _MAX_ROWS_TO_RANK_PAIRS)
    values, targets = rows.values[sample], z_scored_targets(y)[sample]
    bins = quantile_bin_indices(values[:, numbers])
    best = most_predictive_indices(bins, targets, _MAX_COLUMNS_TO_PAIR)
    tried = np.array(
        [
            (operation, left, right)
            for left, right in combinations(numbers[best], 2)
            for operation in range(len(COLUMN_PAIR_UFUNCS))
        ]
    )
    residuals = additive_residuals(bins[:, best], targets)
    return replace(
        plain,
        pairs=tried[
            most_predictive_indices(
                quantile_bin_indices(combine_column_pairs(values, tried)), residuals, pairs
            )
        ],
    )


@dataclass(frozen=True)
class Unscaled:
    """Encodes numbers for trees by subtracting their medians. Missing values stay missing."""

    pairs: int = 0  # how many arithmetic combinations of two numbers to add

    def ignores_target(self, rows: Rows) -> bool:
        return _is_target_independent(rows, self.pairs)

    def fit(self, rows: Rows, targets: Targets, inner: Any) -> BlocksWithCrossFittedColumns:
        source = choose_numeric_features(rows, targets.y, cyclic=False, pairs=self.pairs)
        yield CentredNumbers(source, _column_medians(source(_sample_for_quantiles(rows)))), None


@dataclass(frozen=True)
class Scaled:
    """Encodes numbers as (x − median) / unit. A missing value becomes the median and sets a flag.

    The unit depends on `scaling`. For "standard" it is the standard deviation. For "range" it is a
    part of the range, which keeps the proportions between pixels or ratings. For "robust" it is the
    interquartile range, and for "log" the median non-zero distance from the median.
    """

    scaling: Scaling = "standard"

    def ignores_target(self, rows: Rows) -> bool:
        return _is_target_independent(rows, 0)

    def fit(self, rows: Rows, targets: Targets, inner: Any) -> BlocksWithCrossFittedColumns:
        source = choose_numeric_features(rows, targets.y, cyclic=True, pairs=0)
        values, sample = source(rows), source(_sample_for_quantiles(rows))
        lower, median, upper = column_quantiles(sample, np.array([0.25, 0.5, 0.75]))
        low = np.fmin.reduce(values, initial=np.inf).clip(max=median)
        high = np.fmax.reduce(values, initial=-np.inf).clip(min=median)
        span, distance = high - low, np.abs(np.nan_to_num(sample - median))
        if self.scaling == "standard":
            unit = np.maximum(np.sqrt((distance**2).mean(axis=0)), span / np.sqrt(2 * len(rows)))
        elif self.scaling == "range":
            unit = span / _SCALED_RANGE_WIDTH
        else:
            unit = _column_medians(np.where(distance > 0, distance, np.nan))
            unit = unit if self.scaling == "log" else np.where(upper > lower, upper - lower, unit)
            unit = np.where(unit > 0, np.maximum(unit, span * _MIN_SCALE_SHARE_OF_RANGE), span)
        factor = np.divide(
            1, unit, out=np.zeros_like(unit), where=unit > _MAX_SPREAD_TREATED_AS_ZERO
        )
        reach = np.full(len(span), float(_MAX_EXTRAPOLATION_RANGES))
        reach[np.flatnonzero(np.isin(source.numbers, rows.column_positions("date")))] = (
            _MAX_DATE_EXTRAPOLATION_RANGES
        )
        limits = low - reach * span, high + reach * span
        flagged = np.flatnonzero(np.isnan(values).any(axis=0))
        yield ScaledNumbers(source, self.scaling, median, factor, *limits, flagged), None


@dataclass(frozen=True)
class LinearSpline:
    """Encodes each number in a piecewise-linear basis, with knots at the number's quantiles."""

    knots: int = 8

    def ignores_target(self, rows: Rows) -> bool:
        return _is_target_independent(rows, 0)

    def fit(self, rows: Rows, targets: Targets, inner: Any) -> BlocksWithCrossFittedColumns:
        source = choose_numeric_features(rows, targets.y, cyclic=False, pairs=0)
        sample, levels = source(_sample_for_quantiles(rows)), np.linspace(0, 1, self.knots + 1)
        # A value that most rows share would take most of the knots, so it counts only once.
        median = _column_medians(sample)
        crowded = (sample == median).mean(axis=0) > 0.5
        others = np.where(crowded & (sample == median), np.nan, sample)
        knots = np.sort(np.vstack([column_quantiles(others, levels), median]), axis=0).T
        widths = np.diff(knots, axis=1)
        useful = widths > _MAX_SPREAD_TREATED_AS_ZERO
        useful &= useful.sum(axis=1, keepdims=True) > 1  # a lone segment would repeat the column
        middle = (knots[:, :-1] + widths / 2)[useful]
        yield (
            PiecewiseLinearBasis(source, median, np.nonzero(useful)[0], middle, 1 / widths[useful]),
            None,
        )
