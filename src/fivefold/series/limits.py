"""Limits on a forecast: a floor such as zero, a cap, and zero whenever the series is closed."""

import re
from dataclasses import dataclass

import numpy as np

from fivefold.arrays import Array
from fivefold.series.panel import Panel
from fivefold.tables.names import words

_SIGNED = re.compile(r"\b(balance|saldo|profit|net|margin|cash|change|return|temp(erature)?)s?\b")
_UNSIGNED = re.compile(r"\b(sale|sold|unit|demand|quantity|qty|count|revenue|order|price)s?\b")
_PILE = 0.02
_FEWEST_PILED = 5
_CHANCE = 0.01  # that so many zeros fall on one kind of step by chance
_FEWEST_CLOSED = 2
_MOST_VALUES = 12  # of a known column that may mean "closed"
_FALL_STEPS = 24
_FALL_T = 4.0
_STEADY = 0.7  # the later half's slope, as a share of the earlier half's


def _pile(values: Array) -> Array:
    """Returns each row's maximum if the row keeps returning to exactly that value, or else
    infinity."""
    most = np.fmax.reduce(values, axis=1, keepdims=True)
    at = values == most
    next_most = np.fmax.reduce(np.where(at, np.nan, values), axis=1, keepdims=True)
    fewest = np.maximum(_PILE * np.sum(~np.isnan(values), axis=1), _FEWEST_PILED)
    piled = at.sum(axis=1) >= np.maximum(fewest, 2 * np.sum(values == next_most, axis=1))
    piled &= np.sum(at[:, 1:] & ~at[:, :-1], axis=1) > 1
    return np.where(piled[:, None], most, np.inf)


def _falls_steadily(past: Array) -> Array:
    """Returns whether each positive row falls without slowing down, and so may cross zero.

    A quantity that cannot be negative slows down as it nears zero.
    """
    recent = past[:, -_FALL_STEPS:]
    halves = []
    for half in np.array_split(recent, 2, axis=1):
        x = np.arange(half.shape[1]) - (half.shape[1] - 1) / 2
        halves.append(half @ x / (x @ x))
    x = np.arange(recent.shape[1]) - (recent.shape[1] - 1) / 2
    slope = recent @ x / (x @ x)
    error = np.std(recent - np.outer(slope, x), axis=1) / np.sqrt(x @ x)
    steady = (slope < -_FALL_T * error) & (halves[1] < _STEADY * halves[0] + 8 * error)
    return (steady & (recent > 0).all(axis=1))[:, None]


def always_zero(past: Array, keys: Array) -> Array:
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
    closed = ~usual & (seen >= _FEWEST_CLOSED) & (zeros**seen * (size - 1) < _CHANCE)
    return closed.ravel()[cells]


@dataclass(frozen=True)
class Limits:
    """The limits that all the series share. Each window adds the limits that its own past shows."""

    # Whether a series that has never been negative may become so. None: only if it falls steadily.
    signed: bool | None
    cap: float
    closed: tuple[tuple[int, float], ...]  # (a known column's index, its value that means "closed")

    @classmethod
    def of(cls, panel: Panel, target: str) -> "Limits":
        values, closed = panel.values[None], []
        for j, column in enumerate(panel.known.T):
            if len(levels := np.unique(column[~np.isnan(column)])) <= _MOST_VALUES:
                keys = np.where(np.isnan(column), -1, np.searchsorted(levels, column))
                shut = always_zero(values, keys[None])[0]
                closed += [(j, float(level)) for level in np.unique(column[shut])]
        cap = float(_pile(values)[0, 0])
        cap = min(cap, 1.0) if not np.any((values < 0) | (values > 1)) else cap
        name, counts = words(target), not np.any(values % 1 > 0)
        unsigned = counts or _UNSIGNED.search(name) or np.any(values == 0)
        signed = bool(_SIGNED.search(name)) and not _UNSIGNED.search(name)
        return cls(signed or (False if unsigned else None), cap, tuple(closed))

    def shut(self, known: Array) -> Array:
        """Marks the steps, [windows, steps], at which a known column says the series is closed."""
        shut = np.zeros(known.shape[:2], bool)
        for j, value in self.closed:
            shut |= known[..., j] == value
        return shut

    def bounds(self, past: Array) -> tuple[Array, Array]:
        """Returns the floor and the ceiling of each window's forecast."""
        signed = (past < 0).any(axis=1, keepdims=True)
        signed |= _falls_steadily(past) if self.signed is None else self.signed
        floor = -_pile(-past)
        floor = np.maximum(floor, np.where(signed, -np.inf, 0.0))
        passed = (past > self.cap).any(axis=1, keepdims=True)
        return floor, np.minimum(_pile(past), np.where(passed, np.inf, self.cap))
