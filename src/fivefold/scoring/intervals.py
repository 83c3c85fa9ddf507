"""95% intervals for any metric, by a Bayesian bootstrap that allows for rows not yet seen.

A plain bootstrap never draws a mistake worse than those in the sample, so it is too sure of
small or lucky test sets. Here the pessimistic end also draws on a fraction of an imagined bad
row, and the optimistic end on a fraction of a perfect one. For accuracy that is close to the
Jeffreys interval.
"""

from functools import singledispatch
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, stdtrit

from fivefold.arrays import Array
from fivefold.metrics.classification import given_to_truth
from fivefold.metrics.metric import Metric
from fivefold.scoring.held_out import HeldOut
from fivefold.targets import Targets
from fivefold.tasks import Binary, Classification, Task

_IMAGINED = 0.55  # how many rows the imagined ones count as, together
_WORSE = 1.3  # an imagined error, beside the worst that was seen
_SURPRISE = 0.02  # the most probability that an imagined bad row gives its own class
_WORK = 1_500_000  # cells to resample; large test sets get fewer draws, and need fewer
_DRAWS = 40, 1000
_ENOUGH_FOR_TAILS = 400  # draws; with fewer, the ends come from their mean and spread


class _Imagined(NamedTuple):
    y: Array
    bad: Array  # predictions for them
    perfect: Array
    shares: Array  # of their weight


@singledispatch
def _imagined(task: Task, held: HeldOut) -> _Imagined:
    worst = np.argmax(np.abs(held.predictions - held.targets.y))
    y, guess = held.targets.y[[worst]], held.predictions[[worst]]
    further = y + _WORSE * (guess - y)
    return _Imagined(y, np.where((guess > 0) & (further <= 0), guess, further), y, np.ones(1))


@_imagined.register
def _of_classes(task: Classification, held: HeldOut, y: Array | None = None) -> _Imagined:
    y = np.unique(held.targets.y) if y is None else y
    given = given_to_truth(held.targets.y, held.predictions, task.classes)
    least, right = min(float(given.min()), _SURPRISE, held.threshold / 2), np.eye(task.classes)[y]
    wrong = least * right + (1 - least) * np.roll(right, 1, axis=0)
    # The rarest class, of which least is known, gets the most.
    rarity = 1 / (np.bincount(held.targets.y, minlength=2)[y] + 1)
    shares = np.maximum(rarity / rarity.sum(), 1 / len(y))
    return _Imagined(y, task.compact(wrong), task.compact(right), shares)


@_imagined.register
def _of_two_classes(task: Binary, held: HeldOut) -> _Imagined:
    rows = _of_classes(task, held, np.arange(2))
    rows.bad[0] = max(rows.bad[0], (1 + held.threshold) / 2)
    return rows


def intervals(held: HeldOut, metrics: list[Metric]) -> dict[str, dict[str, float | None]]:
    """Each metric's value, low and high end; None where the rows leave it undefined."""
    rng, count = np.random.default_rng(0), int(held.clusters.max()) + 1
    draws = int(np.clip(_WORK // held.predictions.size, *_DRAWS))
    own, extra = held.targets.weights, _imagined(held.task, held)
    totals = np.bincount(held.clusters, own)
    typical = (totals**2).sum() / totals.sum()
    weights = np.hstack(
        [
            np.take(rng.standard_exponential((draws, count)), held.clusters, axis=1) * own,
            rng.gamma(_IMAGINED * extra.shares, typical, (draws, len(extra.y))),
        ]
    )
    resamples = Targets(np.concatenate([held.targets.y, extra.y]), weights)
    freedom = max(count - 1, 1)
    reach = stdtrit(freedom, 0.975) * np.sqrt((count + 1) / freedom)  # few clusters: wider

    def end(metric: Metric, imagined: Array, side: int) -> float:
        predictions = np.concatenate([held.predictions, imagined])
        scores = held.task.score(metric, resamples, predictions, held.threshold)
        if draws >= _ENOUGH_FOR_TAILS:
            return float(np.quantile(scores, ndtr(side * reach)))
        return float(scores.mean() + side * reach * scores.std(ddof=1))

    results: dict[str, dict[str, float | None]] = {}
    for metric in metrics:
        value = held.score(metric)
        ends = [
            value,
            end(metric, extra.bad, metric.sign),
            end(metric, extra.perfect, -metric.sign),
        ]
        if not np.isfinite(ends).all():
            results[metric.name] = dict.fromkeys(("value", "low", "high"))
            continue
        low, high = metric.bounded(min(ends)), metric.bounded(max(ends))
        results[metric.name] = {"value": value, "low": min(low, value), "high": max(high, value)}
    return results
