"""Measures of a time to an event, weighted for censoring.

y is each row's duration, negated if the row was censored: still going when it was last seen. A row
that is censored at some time outlasts the events of that time. The chance of being censored, and so
the weights, come from the rows that are scored.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fivefold.arrays import Array
from fivefold.kernels.concordance import uno_concordance
from fivefold.metrics.metric import builtin

_STILL_WATCHED = 0.1  # of the rows, at the last time that is scored: later weights would be wild
_BRIER_TIMES = 20


@dataclass(frozen=True, eq=False)
class LifeTable:
    """Weights of rows at each distinct time. Leading axes are those of the weights."""

    times: Array
    events: Array
    censored: Array
    places: Array  # of each row, in `times`

    @classmethod
    def of(cls, y: Array, weights: Array | None = None) -> "LifeTable":
        weights = np.ones(len(y)) if weights is None else weights
        times, places = np.unique(durations(y), return_inverse=True)
        cells, size = 2 * places + (y < 0), 2 * len(times)
        totals = [np.bincount(cells, own, size) for own in weights.reshape(-1, len(y))]
        both = np.reshape(totals, (*weights.shape[:-1], len(times), 2))
        return cls(times, both[..., 0], both[..., 1], places)

    @cached_property
    def at_risk(self) -> Array:
        return np.cumsum((self.events + self.censored)[..., ::-1], axis=-1)[..., ::-1]

    @cached_property
    def survival(self) -> Array:
        """Kaplan and Meier's chance of no event yet: 1, and then after each of the times."""
        return _product_limit(self.events, self.at_risk)

    @cached_property
    def watched(self) -> Array:
        """The same for the chance of not being censored yet."""
        return _product_limit(self.censored, self.at_risk - self.events)

    def passed(self, times: Array | float) -> Array:
        """The position of each time in `survival` and `watched`."""
        return np.searchsorted(self.times, times, "right")

    @cached_property
    def horizon(self) -> float:
        """The last time that is scored."""
        return float(self.times[self.at_risk >= _STILL_WATCHED * self.at_risk[0] * (1 - 1e-9)][-1])


def signed(times: Array, happened: Array) -> Array:
    """y. A row that is censored at 0 is just below it, as many sums lose the sign of −0."""
    return np.where(happened, times, -np.maximum(times, np.finfo(np.float32).tiny))


def durations(y: Array) -> Array:
    return np.where(y == -np.finfo(np.float32).tiny, 0.0, np.abs(y))


def _product_limit(leaving: Array, at_risk: Array) -> Array:
    hazards = np.divide(leaving, at_risk, out=np.zeros_like(leaving), where=at_risk > 0)
    stays = np.concatenate([np.ones_like(hazards[..., :1]), (1 - hazards).clip(0)], axis=-1)
    return np.cumprod(stays, axis=-1)


def inverse(chances: Array) -> Array:
    """As weights. Where the chance is 0 there is no row to weigh."""
    return np.divide(1, chances, out=np.zeros_like(chances), where=chances > 0)


@builtin("survival", higher_is_better=True)
def concordance(y: Array, predictions: Array, weights: Array | None, classes: int) -> Array:
    """Uno's: the chance that of two rows, the one whose event comes first was given the shorter
    time. A pair weighs 1 / G², where G is the chance of being watched until that event."""
    if predictions.ndim > 1:
        return np.array([concordance.score(y, own, weights, classes) for own in predictions])
    weights = np.ones(len(y)) if weights is None else weights
    resamples = np.require(weights.reshape(-1, len(y)), float, ["C", "W"])
    table = LifeTable.of(y, resamples.sum(axis=0))
    order, last = (
        np.argsort(turns := 2 * table.places + (y < 0)),
        2 * table.passed(table.horizon) - 2,
    )
    ranks = np.unique(predictions, return_inverse=True)[1]
    shares = uno_concordance(order, turns[order], ranks[order], resamples, int(last))
    return shares.reshape(weights.shape[:-1])


def brier_times(y: Array, weights: Array) -> Array:
    """The middles of equal steps up to the horizon, so that a mean over them is an integral."""
    horizon = LifeTable.of(y, weights.reshape(-1, len(y)).sum(axis=0)).horizon
    return (np.arange(_BRIER_TIMES) + 0.5) / _BRIER_TIMES * horizon


def mean_brier(y: Array, chances: Array, weights: Array, times: Array) -> Array:
    """Graf's: the squared error of the `chances` of no event yet, [rows, times], over those times.

    At each time, the rows whose state is known stand for those that were censored before it.
    """
    table = LifeTable.of(y, weights)
    later, stands_for = durations(y)[:, None] > times, inverse(table.watched)
    of_events = (y >= 0) * (np.square(chances) * ~later).sum(axis=1)
    ended = (weights * stands_for[..., table.places]) @ of_events
    going = (weights @ (np.square(1 - chances) * later)) * stands_for[..., table.passed(times)]
    return (ended + going.sum(axis=-1)) / weights.sum(axis=-1) / len(times)
