"""Converts encoder blocks to ONNX.

Each converter follows its runtime block step by step and in the same precision, because the last
digit can decide on which side of a tree's split a row falls.
"""

from collections.abc import Callable
from functools import singledispatch
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import InputError
from fivefold.export.graph import ONNX_ML_DOMAIN, Tensor, hstack, repeat_for_each_row, take, where
from fivefold.runtime.additive import AdditiveTerm, CategoryBinner, NumberBinner
from fivefold.runtime.categories import (
    MISSING_AND_UNSEEN_SLOT_COUNT,
    SLOTS_PER_CROSSED_COLUMN,
    LevelSlots,
    OneHotColumns,
    OrdinalCodes,
    TargetEncoding,
)
from fivefold.runtime.crosses import CrossTargetEncoding, LatentFactorProducts
from fivefold.runtime.encoding import Block, Encoding
from fivefold.runtime.numbers import (
    CALENDAR_PERIODS,
    COLUMN_PAIR_UFUNCS,
    ROBUST_SCALING_LIMIT,
    CentredNumbers,
    NumericFeatures,
    PiecewiseLinearBasis,
    ScaledNumbers,
)
from fivefold.tables.rows import MAX_MAGNITUDE
from fivefold.tables.units import SECONDS_PER_DAY


def not_exportable_error(part: object) -> InputError:
    return InputError(f"{type(part).__name__} has no ONNX form. Serve this model with fivefold.")


def convert_encoding(encoding: Encoding, values: Tensor) -> Tensor:
    """Converts the float64 matrix of `Rows` to the encoding's float32 matrix."""
    parts = [
        part for block in encoding.blocks if (part := _convert_block(block, values)) is not None
    ]
    return hstack(parts) if parts else repeat_for_each_row(values, np.zeros(1, np.float32))


def _fill_missing(x: Tensor, filling: Array | float = 0.0) -> Tensor:
    return where(np.isnan(x), filling, x)


def _calendar_parts(seconds: Tensor) -> Tensor:
    """Returns each date's month, day of the month, weekday and hour.

    The algorithm is Howard Hinnant's civil_from_days, whose years start in March and end with the
    leap day.
    """
    days = np.floor(seconds / SECONDS_PER_DAY)
    day_of_era = (_fill_missing(days).astype(np.int64) + 719_468) % 146_097  # an era is 400 years
    # Nothing is negative from here on, so ONNX's division of whole numbers rounds down.
    year = (day_of_era - day_of_era / 1460 + day_of_era / 36_524 - day_of_era / 146_096) / 365
    day_of_year = day_of_era - (365 * year + year / 4 - year / 100)
    month = (5 * day_of_year + 2) / 153
    parts = [(month + 2) % 12, day_of_year - (153 * month + 2) / 5, (day_of_era + 2) % 7]
    parts = [where(np.isnan(seconds), seconds, part) for part in parts]
    parts.append((seconds - days * SECONDS_PER_DAY) / 3600)
    stacked = [part.expand_dims(2) for part in parts]
    return stacked[0].apply("Concat", *stacked[1:], axis=2).flatten_each_row()


def _calendar_sines_and_cosines(parts: Tensor, dates: int) -> list[Tensor]:
    """Returns the sines and the cosines of the calendar parts.

    Whole-number parts are looked up in a table. ONNX runtimes differ on whether sin π is 0 or
    1e-16, and scaling a column that holds only such values would magnify the difference.
    """
    steps, longest = np.tile(2 * np.pi / np.array(CALENDAR_PERIODS), dates), max(CALENDAR_PERIODS)
    whole, angles = np.floor(parts), np.outer(steps, np.arange(longest)).ravel()
    place = _fill_missing(whole).astype(np.int64) + longest * np.arange(len(steps))
    return [
        where(parts == whole, take(wave(angles), place), wave(parts * steps))
        for wave in (np.sin, np.cos)
    ]


def _combine_column_pairs(values: Tensor, pairs: Array) -> Tensor:
    operations: tuple[Callable[..., Any], ...] = COLUMN_PAIR_UFUNCS
    combined = hstack(
        [
            operations[operation](values.take_columns([left]), values.take_columns([right]))
            for operation, left, right in pairs
        ]
    )
    return where(abs(combined) <= MAX_MAGNITUDE, combined, np.nan)


def _numeric_features(source: NumericFeatures, values: Tensor) -> Tensor:
    parts = [values.take_columns(source.numbers)]
    if len(source.dates):
        parts.append(_calendar_parts(values.take_columns(source.dates)))
        if source.cyclic:
            parts += _calendar_sines_and_cosines(parts[-1], len(source.dates))
    if len(source.pairs):
        parts.append(_combine_column_pairs(values, source.pairs))
    return hstack(parts)


def _arcsinh(u: Tensor) -> Tensor:
    """Computes asinh in float64, which ONNX Runtime has no operator for. Near zero it uses the
    Taylor series."""
    size = abs(u)
    far = np.log(size + np.sqrt(size * size + 1)) * u.apply("Sign")
    return where(size < 1e-3, u * (1 - u * u * (1 / 6 - u * u * (3 / 40))), far)


def _slots_within_column(slots: LevelSlots, values: Tensor) -> Tensor:
    places = _fill_missing(
        values.take_columns(slots.positions) + MISSING_AND_UNSEEN_SLOT_COUNT
    ).astype(np.int64)
    return where(places < slots.sizes, places, 1)


def _level_slots(slots: LevelSlots, values: Tensor) -> Tensor:
    return _slots_within_column(slots, values) + slots.starts


@singledispatch
def _convert_block(block: Block, values: Tensor) -> Tensor | None:
    """Returns the block's float32 columns, or None if the block has no columns."""
    raise not_exportable_error(block)


@_convert_block.register
def _convert_centred_numbers(block: CentredNumbers, values: Tensor) -> Tensor | None:
    if len(block.median) == 0:
        return None
    centred = _numeric_features(block.source, values) - block.median
    return centred.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE).astype(np.float32)


@_convert_block.register
def _convert_scaled_numbers(block: ScaledNumbers, values: Tensor) -> Tensor | None:
    if len(block.median) == 0:
        return None
    x = _numeric_features(block.source, values)
    u = _fill_missing((x.clip(block.low, block.high) - block.median) * block.factor)
    u = u.astype(np.float32)
    if block.scaling == "robust":
        u = u / np.sqrt(1 + u * u / ROBUST_SCALING_LIMIT**2)
    elif block.scaling == "log":
        u = _arcsinh(u.astype(float)).astype(np.float32)
    return (
        hstack([u, u.cast_operand(np.isnan(x.take_columns(block.flagged)))])
        if len(block.flagged)
        else u
    )


@_convert_block.register
def _convert_piecewise_linear_basis(block: PiecewiseLinearBasis, values: Tensor) -> Tensor | None:
    if len(block.column) == 0:
        return None
    x = _fill_missing(_numeric_features(block.source, values), block.median).take_columns(
        block.column
    )
    return ((x - block.middle) * block.slope).clip(-0.5, 0.5).astype(np.float32)


@_convert_block.register
def _convert_one_hot(block: OneHotColumns, values: Tensor) -> Tensor | None:
    if block.width == 0:
        return None
    kept = np.flatnonzero(block.column < block.width)
    category = np.searchsorted(block.slots.starts, kept, side="right") - 1
    return (_level_slots(block.slots, values).take_columns(category) == kept).astype(np.float32)


@_convert_block.register
def _convert_ordinal_codes(block: OrdinalCodes, values: Tensor) -> Tensor | None:
    return take(block.code, _level_slots(block.slots, values)) if len(block.code) else None


@_convert_block.register
def _convert_target_encoding(block: TargetEncoding, values: Tensor) -> Tensor | None:
    slots = [_level_slots(block.single, values)] if len(block.single.positions) else []
    if crosses := len(block.left.positions):
        left = _slots_within_column(block.left, values)
        right = _slots_within_column(block.right, values)
        starts = block.single.sizes.sum() + np.arange(crosses) * SLOTS_PER_CROSSED_COLUMN**2
        slots.append(left * SLOTS_PER_CROSSED_COLUMN + right + starts)
    return take(block.table, hstack(slots)).flatten_each_row() if slots else None


@_convert_block.register
def _convert_cross_encoding(block: CrossTargetEncoding, values: Tensor) -> Tensor:
    keys = (
        hstack([_bin_indices(axis, values) for axis in block.axes]) @ block.strides + block.starts
    )
    cells = np.arange(len(block.keys))
    lookup = {"keys_tensor": block.keys, "values_tensor": cells, "default_tensor": cells[-1:] + 1}
    return take(
        block.table, keys.apply("LabelEncoder", domain=ONNX_ML_DOMAIN, **lookup)
    ).flatten_each_row()


@_convert_block.register
def _convert_factor_products(block: LatentFactorProducts, values: Tensor) -> Tensor:
    slots = _level_slots(block.slots, values)
    left, right = (take(block.vectors, slots.take_columns(side)).astype(float) for side in (0, 1))
    terms = left * right
    sums = terms.take_columns(np.arange(2, block.vectors.shape[1])).sum(), terms.sum()
    return hstack(sums).astype(np.float32)


def _bin_indices(axis: NumberBinner | CategoryBinner, values: Tensor) -> Tensor:
    if isinstance(axis, CategoryBinner):
        return take(axis.bins.astype(np.int64), _level_slots(axis.slots, values))
    x = values.take_columns([axis.position])
    x = x if axis.part is None else _calendar_parts(x).take_columns([axis.part])
    above = (x > np.append(-np.inf, axis.edges)[None]).astype(np.int64)  # NaN is above no edge
    return above.sum()


@_convert_block.register
def _convert_additive_term(block: AdditiveTerm, values: Tensor) -> Tensor:
    cells = _bin_indices(block.axes[0], values)
    for axis in block.axes[1:]:
        cells = cells * axis.bin_count + _bin_indices(axis, values)
    return cells.astype(np.float32)
