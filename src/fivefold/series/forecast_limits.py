"""Limits on a forecast: a floor such as zero, a cap, and zero whenever the series is closed."""

import re
from dataclasses import dataclass

import numpy as np

from fivefold.arrays import Array
from fivefold.series.panel import Panel
from fivefold.tables.column_names import name_as_words

_SIGNED_TARGET_NAME_PATTERN = re.compile(
    r"\b(balance|saldo|profit|net|margin|cash|change|return|temp(erature)?)s?\b"
)
_NON_NEGATIVE_TARGET_NAME_PATTERN = re.compile(
    r"\b(sale|sold|unit|demand|quantity|qty|count|revenue|order|price)s?\b"
)
_MIN_SHARE_AT_CAP = 0.02
_MIN_VALUES_AT_CAP = 5
_MAX_CLOSURE_P_VALUE = 0.01  # that so many zeros fall on one kind of step by chance
_MIN_STEPS_FOR_CLOSURE = 2
_MAX_CLOSURE_COLUMN_LEVELS = 12  # of a known column that may mean "closed"
_STEPS_TO_DETECT_FALL = 24
_MIN_FALL_T_STATISTIC = 4.0
_MIN_LATE_TO_EARLY_SLOPE_RATIO = 0.7  # the later half's slope, as a share of the earlier half's


def _saturation_cap(values: Array) -> Array:
    """Returns each row's maximum if the row keeps returning to exactly that value, or else
    infinity."""
    maximum = np.fmax.reduce(values, axis=1, keepdims=True)
    at = values == maximum
    runner_up = np.fmax.reduce(np.where(at, np.nan, values), axis=1, keepdims=True)
    min_count = np.maximum(
        _MIN_SHARE_AT_CAP * np.sum(~np.isnan(values), axis=1), _MIN_VALUES_AT_CAP
    )
    is_capped = at.sum(axis=1) >= np.maximum(min_count, 2 * np.sum(values == runner_up, axis=1))
    is_capped &= np.sum(at[:, 1:] & ~at[:, :-1], axis=1) > 1
    return np.where(is_capped[:, None], maximum, np.inf)


def _falls_steadily(past: Array) -> Array:
    """Returns whether each positive row falls without slowing down, and so may cross zero.

    A quantity that cannot be negative slows down as it nears zero.
    """
    recent = past[:, -_STEPS_TO_DETECT_FALL:]
    halves = []
    for half in np.array_split(recent, 2, axis=1):
        x = np.arange(half.shape[1]) - (half.shape[1] - 1) / 2
        halves.append(half @ x / (x @ x))
    x = np.arange(recent.shape[1]) - (recent.shape[1] - 1) / 2
    slope = recent @ x / (x @ x)
    error = np.std(recent - np.outer(slope, x), axis=1) / np.sqrt(x @ x)
    steady = (slope < -_MIN_FALL_T_STATISTIC * error) & (
        halves[1] < _MIN_LATE_TO_EARLY_SLOPE_RATIO * halves[0] + 8 * error
    )
    return (steady & (recent > 0).all(axis=1))[:, None]


def always_zero_step_mask(past: Array, keys: Array) -> Array:
    """Marks the steps of a kind (say, Sundays) that has only had zeros, too often for chance.

    `keys` gives each step's kind as a small number, or −1 for none. The result is [windows, steps
    past and ahead].
    """
    count, size = len(past), int(keys.max()) + 2
    cells = np.arange(count)[:, None] * size + keys + 1
    seen, sold = (
        np.bincount(cells[:, : past.shape[1]][chosen], minlength=count * size).reshape(count, size)
        for chosen in (~np.isnan(past), np.abs(past) > 0)
    )
    usual = (sold > 0) | (np.arange(size) == 0)
    steps = np.sum(seen * usual, axis=1, keepdims=True)
    zeros = (steps - sold.sum(axis=1, keepdims=True) + 1) / (steps + 1)
    closed = (
        ~usual
        & (seen >= _MIN_STEPS_FOR_CLOSURE)
        & (zeros**seen * (size - 1) < _MAX_CLOSURE_P_VALUE)
    )
    return closed.ravel()[cells]


@dataclass(frozen=True)
class ForecastLimits:
    """The limits that all the series share. Each window adds the limits that its own past shows."""

    # Whether a series that has never been negative may become so. None: only if it falls steadily.
    signed: bool | None
    cap: float
    closed: tuple[tuple[int, float], ...]  # (a known column's index, its value that means "closed")

    @classmethod
    def infer(cls, panel: Panel, target: str) -> "ForecastLimits":
        values, closed = panel.values[None], []
        for j, column in enumerate(panel.known.T):
            if len(levels := np.unique(column[~np.isnan(column)])) <= _MAX_CLOSURE_COLUMN_LEVELS:
                keys = np.where(np.isnan(column), -1, np.searchsorted(levels, column))
                is_closed = always_zero_step_mask(values, keys[None])[0]
                closed += [(j, float(level)) for level in np.unique(column[is_closed])]
        cap = float(_saturation_cap(values)[0, 0])
        cap = min(cap, 1.0) if not np.any((values < 0) | (values > 1)) else cap
        name, counts = name_as_words(target), not np.any(values % 1 > 0)
        unsigned = counts or _NON_NEGATIVE_TARGET_NAME_PATTERN.search(name) or np.any(values == 0)
        signed = bool(
            _SIGNED_TARGET_NAME_PATTERN.search(name)
        ) and not _NON_NEGATIVE_TARGET_NAME_PATTERN.search(name)
        return cls(signed or (False if unsigned else None), cap, tuple(closed))

    def closed_step_mask(self, known: Array) -> Array:
        """Marks the steps, [windows, steps], at which a known column says the series is closed."""
        closed = np.zeros(known.shape[:2], bool)
        for j, value in self.closed:
            closed |= known[..., j] == value
        return closed

    def floor_and_ceiling(self, past: Array) -> tuple[Array, Array]:
        """Returns the floor and the ceiling of each window's forecast."""
        signed = (past < 0).any(axis=1, keepdims=True)
        signed |= _falls_steadily(past) if self.signed is None else self.signed
        floor = -_saturation_cap(-past)
        floor = np.maximum(floor, np.where(signed, -np.inf, 0.0))
        exceeded_cap = (past > self.cap).any(axis=1, keepdims=True)
        return floor, np.minimum(_saturation_cap(past), np.where(exceeded_cap, np.inf, self.cap))
