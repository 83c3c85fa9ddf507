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
from fivefold.export.graph import ML, Tensor, for_each_row, hstack, take, where
from fivefold.runtime.additive import LevelAxis, NumberAxis, Term
from fivefold.runtime.categories import (
    CROSS_SLOTS,
    SPECIAL_SLOTS,
    LevelCodes,
    OneHotColumns,
    Slots,
    TargetMeans,
)
from fivefold.runtime.crosses import CrossMeans, FactorProducts
from fivefold.runtime.encoding import Block, Encoding
from fivefold.runtime.numbers import (
    DAY,
    OPERATIONS,
    PERIODS,
    SMOOTH_CLIP,
    CentredNumbers,
    NumericFeatures,
    ScaledNumbers,
    SplineBasis,
)
from fivefold.tables.rows import LARGEST


def refusal(part: object) -> InputError:
    return InputError(f"{type(part).__name__} has no ONNX form. Serve this model with fivefold.")


def encode(encoding: Encoding, values: Tensor) -> Tensor:
    """Converts the float64 matrix of `Rows` to the encoding's float32 matrix."""
    parts = [part for block in encoding.blocks if (part := _block(block, values)) is not None]
    return hstack(parts) if parts else for_each_row(values, np.zeros(1, np.float32))


def _filled(x: Tensor, filling: Array | float = 0.0) -> Tensor:
    return where(np.isnan(x), filling, x)


def _calendar(seconds: Tensor) -> Tensor:
    """Returns each date's month, day of the month, weekday and hour.

    The algorithm is Howard Hinnant's civil_from_days, whose years start in March and end with the
    leap day.
    """
    days = np.floor(seconds / DAY)
    day_of_era = (_filled(days).astype(np.int64) + 719_468) % 146_097  # an era is 400 years
    # Nothing is negative from here on, so ONNX's division of whole numbers rounds down.
    year = (day_of_era - day_of_era / 1460 + day_of_era / 36_524 - day_of_era / 146_096) / 365
    day_of_year = day_of_era - (365 * year + year / 4 - year / 100)
    month = (5 * day_of_year + 2) / 153
    parts = [(month + 2) % 12, day_of_year - (153 * month + 2) / 5, (day_of_era + 2) % 7]
    parts = [where(np.isnan(seconds), seconds, part) for part in parts]
    parts.append((seconds - days * DAY) / 3600)
    stacked = [part.with_axis(2) for part in parts]
    return stacked[0].apply("Concat", *stacked[1:], axis=2).flat()


def _waves(parts: Tensor, dates: int) -> list[Tensor]:
    """Returns the sines and the cosines of the calendar parts.

    Whole-number parts are looked up in a table. ONNX runtimes differ on whether sin π is 0 or
    1e-16, and scaling a column that holds only such values would magnify the difference.
    """
    steps, longest = np.tile(2 * np.pi / np.array(PERIODS), dates), max(PERIODS)
    whole, angles = np.floor(parts), np.outer(steps, np.arange(longest)).ravel()
    place = _filled(whole).astype(np.int64) + longest * np.arange(len(steps))
    return [
        where(parts == whole, take(wave(angles), place), wave(parts * steps))
        for wave in (np.sin, np.cos)
    ]


def _combine(values: Tensor, pairs: Array) -> Tensor:
    operations: tuple[Callable[..., Any], ...] = OPERATIONS
    combined = hstack(
        [
            operations[operation](values.columns([left]), values.columns([right]))
            for operation, left, right in pairs
        ]
    )
    return where(abs(combined) <= LARGEST, combined, np.nan)


def _quantities(source: NumericFeatures, values: Tensor) -> Tensor:
    parts = [values.columns(source.numbers)]
    if len(source.dates):
        parts.append(_calendar(values.columns(source.dates)))
        if source.cyclic:
            parts += _waves(parts[-1], len(source.dates))
    if len(source.pairs):
        parts.append(_combine(values, source.pairs))
    return hstack(parts)


def _arcsinh(u: Tensor) -> Tensor:
    """Computes asinh in float64, which ONNX Runtime has no operator for. Near zero it uses the
    Taylor series."""
    size = abs(u)
    far = np.log(size + np.sqrt(size * size + 1)) * u.apply("Sign")
    return where(size < 1e-3, u * (1 - u * u * (1 / 6 - u * u * (3 / 40))), far)


def _within_runs(slots: Slots, values: Tensor) -> Tensor:
    places = _filled(values.columns(slots.positions) + SPECIAL_SLOTS).astype(np.int64)
    return where(places < slots.sizes, places, 1)


def _slots(slots: Slots, values: Tensor) -> Tensor:
    return _within_runs(slots, values) + slots.starts


@singledispatch
def _block(block: Block, values: Tensor) -> Tensor | None:
    """Returns the block's float32 columns, or None if the block has no columns."""
    raise refusal(block)


@_block.register
def _raw(block: CentredNumbers, values: Tensor) -> Tensor | None:
    if len(block.median) == 0:
        return None
    centred = _quantities(block.source, values) - block.median
    return centred.clip(-LARGEST, LARGEST).astype(np.float32)


@_block.register
def _scaled(block: ScaledNumbers, values: Tensor) -> Tensor | None:
    if len(block.median) == 0:
        return None
    x = _quantities(block.source, values)
    u = _filled((x.clip(block.low, block.high) - block.median) * block.factor)
    u = u.astype(np.float32)
    if block.scaling == "robust":
        u = u / np.sqrt(1 + u * u / SMOOTH_CLIP**2)
    elif block.scaling == "log":
        u = _arcsinh(u.astype(float)).astype(np.float32)
    return hstack([u, u.like(np.isnan(x.columns(block.flagged)))]) if len(block.flagged) else u


@_block.register
def _spline(block: SplineBasis, values: Tensor) -> Tensor | None:
    if len(block.column) == 0:
        return None
    x = _filled(_quantities(block.source, values), block.median).columns(block.column)
    return ((x - block.middle) * block.slope).clip(-0.5, 0.5).astype(np.float32)


@_block.register
def _one_hot(block: OneHotColumns, values: Tensor) -> Tensor | None:
    if block.width == 0:
        return None
    kept = np.flatnonzero(block.column < block.width)
    category = np.searchsorted(block.slots.starts, kept, side="right") - 1
    return (_slots(block.slots, values).columns(category) == kept).astype(np.float32)


@_block.register
def _codes(block: LevelCodes, values: Tensor) -> Tensor | None:
    return take(block.code, _slots(block.slots, values)) if len(block.code) else None


@_block.register
def _target_means(block: TargetMeans, values: Tensor) -> Tensor | None:
    slots = [_slots(block.single, values)] if len(block.single.positions) else []
    if crosses := len(block.left.positions):
        left, right = _within_runs(block.left, values), _within_runs(block.right, values)
        starts = block.single.sizes.sum() + np.arange(crosses) * CROSS_SLOTS**2
        slots.append(left * CROSS_SLOTS + right + starts)
    return take(block.table, hstack(slots)).flat() if slots else None


@_block.register
def _cross_means(block: CrossMeans, values: Tensor) -> Tensor:
    keys = hstack([_bins(axis, values) for axis in block.axes]) @ block.strides + block.starts
    cells = np.arange(len(block.keys))
    lookup = {"keys_tensor": block.keys, "values_tensor": cells, "default_tensor": cells[-1:] + 1}
    return take(block.table, keys.apply("LabelEncoder", domain=ML, **lookup)).flat()


@_block.register
def _factor_products(block: FactorProducts, values: Tensor) -> Tensor:
    slots = _slots(block.slots, values)
    left, right = (take(block.vectors, slots.columns(side)).astype(float) for side in (0, 1))
    terms = left * right
    sums = terms.columns(np.arange(2, block.vectors.shape[1])).sum(), terms.sum()
    return hstack(sums).astype(np.float32)


def _bins(axis: NumberAxis | LevelAxis, values: Tensor) -> Tensor:
    if isinstance(axis, LevelAxis):
        return take(axis.bins.astype(np.int64), _slots(axis.slots, values))
    x = values.columns([axis.position])
    x = x if axis.part is None else _calendar(x).columns([axis.part])
    above = (x > np.append(-np.inf, axis.edges)[None]).astype(np.int64)  # NaN is above no edge
    return above.sum()


@_block.register
def _term(block: Term, values: Tensor) -> Tensor:
    cells = _bins(block.axes[0], values)
    for axis in block.axes[1:]:
        cells = cells * axis.size + _bins(axis, values)
    return cells.astype(np.float32)
