"""The encoder's blocks in ONNX.

Each follows its `transform` step by step and in the same precision, because a last digit can
decide on which side of a tree's split a row falls.
"""

from collections.abc import Callable
from functools import singledispatch
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.encoding import Block, Codes, Encoder, OneHot, Ramps, Rates, Raw, Scaled
from fivefold.encoding.categories import CROSS_SLOTS, Slots
from fivefold.encoding.quantities import DAY, LARGEST, OPERATIONS, PERIODS, Quantities
from fivefold.errors import InputError
from fivefold.export.graph import Tensor, for_each_row, hstack, take, where


def refusal(part: object) -> InputError:
    return InputError(f"{type(part).__name__} has no ONNX form. Serve this model with fivefold.")


def encode(encoder: Encoder, values: Tensor) -> Tensor:
    """From the float64 matrix of `Rows` to the encoder's float32 matrix."""
    parts = [part for block in encoder.blocks_ if (part := _block(block, values)) is not None]
    return hstack(parts) if parts else for_each_row(values, np.zeros(1, np.float32))


def _without_gaps(x: Tensor, filling: Array | float = 0.0) -> Tensor:
    return where(np.isnan(x), filling, x)


def _calendar(seconds: Tensor) -> Tensor:
    """Howard Hinnant's civil_from_days, whose years start in March and end in the leap day."""
    days = np.floor(seconds / DAY)
    day_of_era = (_without_gaps(days).astype(np.int64) + 719_468) % 146_097  # of 400 years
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
    """The sines, then the cosines, of the calendar's parts.

    Whole parts are looked up. Runtimes differ on whether sin π is 0 or 1e-16, and scaling a column
    that holds nothing else would magnify the difference.
    """
    steps, longest = np.tile(2 * np.pi / np.array(PERIODS), dates), max(PERIODS)
    whole, angles = np.floor(parts), np.outer(steps, np.arange(longest)).ravel()
    place = _without_gaps(whole).astype(np.int64) + longest * np.arange(len(steps))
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


def _quantities(source: Quantities, values: Tensor) -> Tensor:
    parts = [values.columns(source.numbers)]
    if len(source.dates):
        parts.append(_calendar(values.columns(source.dates)))
        if source.cyclic:
            parts += _waves(parts[-1], len(source.dates))
    if len(source.pairs):
        parts.append(_combine(values, source.pairs))
    return hstack(parts)


def _arcsinh(u: Tensor) -> Tensor:
    """In float64, for which ONNX Runtime has no Asinh; near zero by its series."""
    size = abs(u)
    far = np.log(size + np.sqrt(size * size + 1)) * u.apply("Sign")
    return where(size < 1e-3, u * (1 - u * u * (1 / 6 - u * u * (3 / 40))), far)


def _within_runs(slots: Slots, values: Tensor) -> Tensor:
    places = _without_gaps(values.columns(slots.positions) + 2).astype(np.int64)
    return where(places < slots.sizes, places, 1)


def _slots(slots: Slots, values: Tensor) -> Tensor:
    return _within_runs(slots, values) + slots.starts


@singledispatch
def _block(block: Block, values: Tensor) -> Tensor | None:
    """The block's float32 columns, or None if it has none."""
    raise refusal(block)


@_block.register
def _raw(block: Raw, values: Tensor) -> Tensor | None:
    if len(block.median_) == 0:
        return None
    centred = _quantities(block.source_, values) - block.median_
    return centred.clip(-LARGEST, LARGEST).astype(np.float32)


@_block.register
def _scaled(block: Scaled, values: Tensor) -> Tensor | None:
    if len(block.median_) == 0:
        return None
    x = _quantities(block.source_, values)
    u = _without_gaps((x.clip(block.low_, block.high_) - block.median_) * block.factor_)
    u = u.astype(np.float32)
    if block.scaling == "robust":
        u = u / np.sqrt(1 + u * u / 9)
    elif block.scaling == "log":
        u = _arcsinh(u.astype(float)).astype(np.float32)
    return hstack([u, u.like(np.isnan(x.columns(block.gaps_)))]) if len(block.gaps_) else u


@_block.register
def _ramps(block: Ramps, values: Tensor) -> Tensor | None:
    if len(block.column_) == 0:
        return None
    x = _without_gaps(_quantities(block.source_, values), block.median_).columns(block.column_)
    return ((x - block.middle_) * block.slope_).clip(-0.5, 0.5).astype(np.float32)


@_block.register
def _one_hot(block: OneHot, values: Tensor) -> Tensor | None:
    if block.width_ == 0:
        return None
    kept = np.flatnonzero(block.column_ < block.width_)
    category = np.searchsorted(block.slots_.starts, kept, side="right") - 1
    return (_slots(block.slots_, values).columns(category) == kept).astype(np.float32)


@_block.register
def _codes(block: Codes, values: Tensor) -> Tensor | None:
    return take(block.code_, _slots(block.slots_, values)) if len(block.code_) else None


@_block.register
def _rates(block: Rates, values: Tensor) -> Tensor | None:
    slots = [_slots(block.single_, values)] if len(block.single_.positions) else []
    if crosses := len(block.left_.positions):
        left, right = _within_runs(block.left_, values), _within_runs(block.right_, values)
        starts = block.single_.sizes.sum() + np.arange(crosses) * CROSS_SLOTS**2
        slots.append(left * CROSS_SLOTS + right + starts)
    return take(block.table_, hstack(slots)).flat() if slots else None
