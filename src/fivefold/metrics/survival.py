"""Time-to-event metrics, with inverse probability of censoring weights.

y is each row's duration, negated if the row was censored (had no event by the time it was last
seen). A row that is censored at some time counts as surviving the events at that time. The
censoring probabilities, and so the weights, are estimated from the rows being scored.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fivefold.arrays import Array
from fivefold.kernels.concordance import uno_concordance
from fivefold.metrics.metric import builtin

# Scoring stops when less than this share of rows is at risk, as later weights would be unstable.
_MIN_SHARE_AT_RISK = 0.1
_BRIER_TIME_COUNT = 20


@dataclass(frozen=True, eq=False)
class LifeTable:
    """The total weight of the events and of the censored rows at each distinct time. Any leading
    axes come from the weights."""

    times: Array
    event_weight_by_time: Array
    censored_weight_by_time: Array
    row_time_indices: Array  # each row's position in `times`

    @classmethod
    def from_outcomes(cls, y: Array, weights: Array | None = None) -> "LifeTable":
        weights = np.ones(len(y)) if weights is None else weights
        times, places = np.unique(absolute_durations(y), return_inverse=True)
        cells, size = 2 * places + (y < 0), 2 * len(times)
        totals = [np.bincount(cells, own, size) for own in weights.reshape(-1, len(y))]
        both = np.reshape(totals, (*weights.shape[:-1], len(times), 2))
        return cls(times, both[..., 0], both[..., 1], places)

    @cached_property
    def at_risk(self) -> Array:
        return np.cumsum(
            (self.event_weight_by_time + self.censored_weight_by_time)[..., ::-1], axis=-1
        )[..., ::-1]

    @cached_property
    def survival(self) -> Array:
        """The Kaplan-Meier survival probability: 1, and then the value after each of `times`."""
        return _kaplan_meier(self.event_weight_by_time, self.at_risk)

    @cached_property
    def uncensored_probability(self) -> Array:
        """The Kaplan-Meier probability of not yet being censored: 1, and then the value after each
        of `times`."""
        return _kaplan_meier(self.censored_weight_by_time, self.at_risk - self.event_weight_by_time)

    def count_times_until(self, times: Array | float) -> Array:
        """Returns each time's position in `survival` and `uncensored_probability`."""
        return np.searchsorted(self.times, times, "right")

    @cached_property
    def last_scored_time(self) -> float:
        """The last time that is scored."""
        return float(
            self.times[self.at_risk >= _MIN_SHARE_AT_RISK * self.at_risk[0] * (1 - 1e-9)][-1]
        )


def signed_durations(times: Array, happened: Array) -> Array:
    """Encodes outcomes as y: each duration, negated if the row was censored.

    A row censored at 0 gets a value just below 0, because much arithmetic loses the sign of −0.
    """
    return np.where(happened, times, -np.maximum(times, np.finfo(np.float32).tiny))


def absolute_durations(y: Array) -> Array:
    return np.where(y == -np.finfo(np.float32).tiny, 0.0, np.abs(y))


def _kaplan_meier(leaving: Array, at_risk: Array) -> Array:
    hazards = np.divide(leaving, at_risk, out=np.zeros_like(leaving), where=at_risk > 0)
    stays = np.concatenate([np.ones_like(hazards[..., :1]), (1 - hazards).clip(0)], axis=-1)
    return np.cumprod(stays, axis=-1)


def inverse_probability_weights(probabilities: Array) -> Array:
    """Returns the weights 1 / probability. A probability of 0 gives 0, since there is then no row
    to weight."""
    return np.divide(1, probabilities, out=np.zeros_like(probabilities), where=probabilities > 0)


@builtin("survival", higher_is_better=True)
def concordance(y: Array, predictions: Array, weights: Array | None, classes: int) -> Array:
    """Uno's concordance index: the probability that, of two rows, the one with the earlier event
    has the shorter predicted time.

    Each pair has the weight 1 / G², where G is the probability of remaining uncensored until that
    event.
    """
    if predictions.ndim > 1:
        return np.array([concordance.score(y, own, weights, classes) for own in predictions])
    weights = np.ones(len(y)) if weights is None else weights
    resamples = np.require(weights.reshape(-1, len(y)), float, ["C", "W"])
    table = LifeTable.from_outcomes(y, resamples.sum(axis=0))
    order = np.argsort(sort_keys := 2 * table.row_time_indices + (y < 0))
    last = 2 * table.count_times_until(table.last_scored_time) - 2
    ranks = np.unique(predictions, return_inverse=True)[1]
    shares = uno_concordance(order, sort_keys[order], ranks[order], resamples, int(last))
    return shares.reshape(weights.shape[:-1])


def brier_times(y: Array, weights: Array) -> Array:
    """Returns the times at which the Brier score is computed. They are the midpoints of equal steps
    up to the last scored time, so that their mean score approximates an integral."""
    horizon = LifeTable.from_outcomes(y, weights.reshape(-1, len(y)).sum(axis=0)).last_scored_time
    return (np.arange(_BRIER_TIME_COUNT) + 0.5) / _BRIER_TIME_COUNT * horizon


def integrated_brier_score(y: Array, probabilities: Array, weights: Array, times: Array) -> Array:
    """Returns Graf's integrated Brier score: the squared error of the survival `probabilities`,
    [rows, times], averaged over `times`.

    At each time, the rows whose outcome is known are weighted up to stand for the rows that were
    censored earlier.
    """
    table = LifeTable.from_outcomes(y, weights)
    later = absolute_durations(y)[:, None] > times
    censoring_weights = inverse_probability_weights(table.uncensored_probability)
    of_events = (y >= 0) * (np.square(probabilities) * ~later).sum(axis=1)
    ended = (weights * censoring_weights[..., table.row_time_indices]) @ of_events
    surviving = (weights @ (np.square(1 - probabilities) * later)) * censoring_weights[
        ..., table.count_times_until(times)
    ]
    return (ended + surviving.sum(axis=-1)) / weights.sum(axis=-1) / len(times)
