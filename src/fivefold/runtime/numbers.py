"""Fitted encoders for number and date columns."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeAlias

import numpy as np

from fivefold.arrays import Array
from fivefold.runtime.block_merging import (
    Mergeable,
    MergedEncoderAndPositions,
    concatenate_field,
    consecutive_ranges,
    offset_and_concatenate_indices,
)
from fivefold.runtime.encoding import FeatureOrigin
from fivefold.storage import stored
from fivefold.tables.rows import MAX_MAGNITUDE, Rows
from fivefold.tables.units import SECONDS_PER_DAY

Scaling: TypeAlias = Literal["standard", "robust", "log", "range"]

CALENDAR_PERIODS = (12, 31, 7, 24)  # the cycle lengths of month, day of month, weekday and hour
COLUMN_PAIR_UFUNCS = (np.divide, np.subtract, np.add, np.multiply)
ROBUST_SCALING_LIMIT = 3  # scaled values saturate at this many interquartile ranges, as in RealMLP
_UNIX_EPOCH_WEEKDAY = 3  # the weekday of 1 January 1970


def calendar_parts(seconds: Array) -> Array:
    """Returns each date's month, day of the month, weekday (each from 0) and hour, as [rows, dates
    * 4]."""
    days = np.floor(seconds / SECONDS_PER_DAY)
    day = np.nan_to_num(days).astype(np.int64).astype("datetime64[D]")
    month = day.astype("datetime64[M]")
    parts = [
        month.astype(np.int64) % 12,
        (day - month).astype(np.int64),
        (days + _UNIX_EPOCH_WEEKDAY) % 7,
    ]
    stacked = np.stack([*parts, (seconds - days * SECONDS_PER_DAY) / 3600], axis=-1)
    stacked[np.isnan(seconds)] = np.nan
    return stacked.reshape(len(seconds), -1)


def combine_column_pairs(values: Array, pairs: Array) -> Array:
    """Returns one column for each (operation, left, right) in `pairs`: a ratio, difference, sum or
    product of two columns."""
    combined = np.empty((len(values), len(pairs)))
    with np.errstate(all="ignore"):
        for number, operation in enumerate(COLUMN_PAIR_UFUNCS):
            chosen = pairs[:, 0] == number
            combined[:, chosen] = operation(
                values[:, pairs[chosen, 1]], values[:, pairs[chosen, 2]]
            )
    combined[~(np.abs(combined) <= MAX_MAGNITUDE)] = np.nan
    return combined


@stored("NumericFeatures", "numbers dates cyclic pairs")
@dataclass(frozen=True, eq=False)
class NumericFeatures:
    """Computes the unscaled numeric features that an encoder starts from.

    Their order is: numbers and elapsed times; calendar parts; the parts' sines; the parts' cosines;
    arithmetic on pairs of columns.
    """

    numbers: Array  # positions in the rows
    dates: Array  # the positions of the dates whose calendar parts are used
    cyclic: bool  # whether the calendar parts also get sines and cosines
    pairs: Array  # [pairs, 3]: a position in COLUMN_PAIR_UFUNCS, and two positions in the rows

    @classmethod
    def from_columns(cls, positions: Array) -> Self:
        return cls(positions, np.empty(0, np.intp), False, np.empty((0, 3), np.intp))

    def __call__(self, rows: Rows) -> Array:
        parts = [np.take(rows.values, self.numbers, axis=1)]
        if len(self.dates):
            parts.append(calendar_parts(rows.values[:, self.dates]))
            if self.cyclic:
                angles = parts[-1] * np.tile(
                    2 * np.pi / np.array(CALENDAR_PERIODS), len(self.dates)
                )
                parts += [np.sin(angles), np.cos(angles)]
        if len(self.pairs):
            parts.append(combine_column_pairs(rows.values, self.pairs))
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    def feature_origins(self) -> list[FeatureOrigin]:
        parts = [FeatureOrigin((j,)) for j in self.dates.tolist() for _ in CALENDAR_PERIODS]
        return [
            *(FeatureOrigin((j,), is_increasing=True) for j in self.numbers.tolist()),
            *parts * (3 if self.cyclic else 1),
            *(FeatureOrigin((left, right)) for _, left, right in self.pairs.tolist()),
        ]


def _merged_numeric_features(blocks: Sequence[Any]) -> NumericFeatures:
    """Concatenates the blocks' sources. No source may have calendar parts or pairs, which
    `MergedEncodings` ensures before merging."""
    return NumericFeatures.from_columns(np.concatenate([block.source.numbers for block in blocks]))


@stored("CentredNumbers", "source median")
@dataclass(frozen=True, eq=False)
class CentredNumbers(Mergeable):
    """Encodes a number as x − median, which keeps detail that float32 would otherwise lose. Missing
    values stay missing."""

    source: NumericFeatures
    median: Array

    def __call__(self, rows: Rows) -> Array:
        return np.clip(self.source(rows) - self.median, -MAX_MAGNITUDE, MAX_MAGNITUDE).astype(
            np.float32
        )

    def feature_origins(self) -> list[FeatureOrigin]:
        return self.source.feature_origins()

    @classmethod
    def merged(cls, blocks: Sequence[Self]) -> MergedEncoderAndPositions:
        merged = cls(_merged_numeric_features(blocks), concatenate_field(blocks, "median"))
        return merged, consecutive_ranges(len(block.median) for block in blocks)


@stored("ScaledNumbers", "source scaling median factor low high flagged")
@dataclass(frozen=True, eq=False)
class ScaledNumbers(Mergeable):
    """Scales numbers as u = (x − median) × factor, with x clipped to [low, high], and appends
    missing-value indicators.

    Robust scaling clips u smoothly, as u / √(1 + (u / 3)²). Log scaling gives asinh(u).
    """

    source: NumericFeatures
    scaling: Scaling
    median: Array
    factor: Array
    low: Array
    high: Array
    flagged: Array  # the columns that had missing values in training

    def __call__(self, rows: Rows) -> Array:
        values = self.source(rows)
        missing = np.isnan(values)
        np.clip(values, self.low, self.high, out=values)
        values -= self.median
        values *= self.factor
        u = values.astype(np.float32)
        u[missing] = 0
        if self.scaling == "robust":
            u /= np.sqrt(1 + u * u / ROBUST_SCALING_LIMIT**2)
        elif self.scaling == "log":
            u = np.arcsinh(u)
        return np.hstack([u, missing[:, self.flagged]]) if len(self.flagged) else u

    def feature_origins(self) -> list[FeatureOrigin]:
        origins = self.source.feature_origins()
        return origins + [FeatureOrigin(origins[j].input_positions) for j in self.flagged]

    @property
    def merge_key(self) -> Hashable:
        return self.scaling

    @classmethod
    def merged(cls, blocks: Sequence[Self]) -> MergedEncoderAndPositions:
        widths = [len(block.median) for block in blocks]
        median, factor, low, high = (
            np.concatenate([np.broadcast_to(getattr(b, name), b.median.shape) for b in blocks])
            for name in ("median", "factor", "low", "high")
        )
        flagged = offset_and_concatenate_indices((block.flagged for block in blocks), widths)
        merged = cls(
            _merged_numeric_features(blocks), blocks[0].scaling, median, factor, low, high, flagged
        )
        flags = consecutive_ranges((len(block.flagged) for block in blocks), sum(widths))
        return merged, list(
            map(np.concatenate, zip(consecutive_ranges(widths), flags, strict=True))
        )


@stored("SplineBasis", "source median column middle slope")
@dataclass(frozen=True, eq=False)
class PiecewiseLinearBasis(Mergeable):
    """Piecewise-linear encoding: each segment between two knots gets a column that rises from −½ to
    ½."""

    source: NumericFeatures
    median: Array  # stands in for a missing value
    column: Array  # each segment's column in the source
    middle: Array  # each segment's midpoint
    slope: Array  # 1 / each segment's length

    def __call__(self, rows: Rows) -> Array:
        values = self.source(rows)
        ramps = np.take(np.where(np.isnan(values), self.median, values), self.column, axis=1)
        ramps -= self.middle
        ramps *= self.slope
        return np.clip(ramps, -0.5, 0.5, out=ramps).astype(np.float32)

    def feature_origins(self) -> list[FeatureOrigin]:
        origins = self.source.feature_origins()
        return [origins[j] for j in self.column]

    @classmethod
    def merged(cls, blocks: Sequence[Self]) -> MergedEncoderAndPositions:
        column = offset_and_concatenate_indices(
            (b.column for b in blocks), (len(b.median) for b in blocks)
        )
        median, middle, slope = (
            concatenate_field(blocks, name) for name in ("median", "middle", "slope")
        )
        merged = cls(_merged_numeric_features(blocks), median, column, middle, slope)
        return merged, consecutive_ranges(len(block.column) for block in blocks)
