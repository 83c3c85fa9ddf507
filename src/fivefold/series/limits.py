"""What a forecast cannot be: below zero, above a cap, or anything but zero while closed."""

import re
from dataclasses import dataclass

import numpy as np

from fivefold.arrays import Array
from fivefold.series.panel import Panel
from fivefold.tables.names import words

_SIGNED = re.compile(r"\b(balance|saldo|profit|net|margin|cash|change|return|temp(erature)?)s?\b")
_UNSIGNED = re.compile(r"\b(sale|sold|unit|demand|quantity|qty|count|revenue|order|price)s?\b")
_PILE, _FEWEST_PILED = 0.02, 5  # a cap holds that share of the values, and so many
_CHANCE = 0.01  # that so many zeros would fall on one kind of step by themselves
_FEWEST_CLOSED, _MOST_VALUES = 2, 12  # steps; and values of a known column that may say "closed"
_FALL_STEPS, _FALL_T, _STEADY = 24, 4.0, 0.7  # a fall is that clear, and keeps so much of its pace


def _pile(values: Array) -> Array:
    """Each row's greatest value, if it keeps coming back to just that; or else infinity."""
    most = np.fmax.reduce(values, axis=1, keepdims=True)
    at = values == most
    next_most = np.fmax.reduce(np.where(at, np.nan, values), axis=1, keepdims=True)
    fewest = np.maximum(_PILE * np.sum(~np.isnan(values), axis=1), _FEWEST_PILED)
    piled = at.sum(axis=1) >= np.maximum(fewest, 2 * np.sum(values == next_most, axis=1))
    piled &= np.sum(at[:, 1:] & ~at[:, :-1], axis=1) > 1
    return np.where(piled[:, None], most, np.inf)


def _falls_steadily(past: Array) -> Array:
    """What cannot pass zero slows down as it nears it."""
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
    """[windows, steps past and ahead]: the steps whose key has only had zeros, in too many steps
    for chance. A key is a small number, or −1 for none."""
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
    """Those that all the series share. Each window adds what its own past shows."""

    signed: bool | None  # whether a series that has never been below zero may be; None if it falls
    cap: float
    closed: tuple[tuple[int, float], ...]  # a known column's position, and its value then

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
        """[windows, steps], from their known columns."""
        shut = np.zeros(known.shape[:2], bool)
        for j, value in self.closed:
            shut |= known[..., j] == value
        return shut

    def bounds(self, past: Array) -> tuple[Array, Array]:
        """The least and the most that each window's forecast can be."""
        signed = (past < 0).any(axis=1, keepdims=True)
        signed |= _falls_steadily(past) if self.signed is None else self.signed
        floor = -_pile(-past)
        floor = np.maximum(floor, np.where(signed, -np.inf, 0.0))
        passed = (past > self.cap).any(axis=1, keepdims=True)
        return floor, np.minimum(_pile(past), np.where(passed, np.inf, self.cap))
