"""95% intervals for any metric, by a Bayesian bootstrap that allows for rows not yet seen.

A plain bootstrap never draws a mistake worse than those in the sample, so it is overconfident on
small or lucky test sets. Here the pessimistic end also draws on a fraction of a bad
pseudo-row, and the optimistic end on a fraction of a perfect one. For accuracy that is close to the
Jeffreys interval.
"""

from typing import Any

import numpy as np
from scipy.special import ndtr, stdtrit

from fivefold.arrays import Array
from fivefold.budget.loops import own_part, sampled
from fivefold.metrics.metric import Metric
from fivefold.scoring.little_bootstrap import LittleBootstrap
from fivefold.summary import Interval
from fivefold.targets import Targets
from fivefold.task import HeldOut, PseudoRows

_PRIOR_WEIGHT = 0.55  # in rows
_WORK = 1_500_000  # large test sets get fewer draws, and need fewer
_DRAWS = 40, 1000
_TIME_SHARE = 0.15  # for one end of one metric's interval
_ENOUGH_FOR_TAILS = 400  # with fewer, the mean and deviation are used


def defined(scores: Array) -> Array:
    """Drops the resamples on which a metric is undefined, as when a rare class is not drawn.

    The result is all NaN unless more than half of the scores, and at least two, are defined.
    """
    finite = scores[np.isfinite(scores)]
    return finite if len(finite) > max(1, len(scores) / 2) else np.full(len(scores), np.nan)


def _end(scores: Array, clusters: int, side: int) -> float:
    """Returns the upper (`side` 1) or lower (−1) end, further out for few clusters or few draws."""
    freedom = max(clusters - 1, 1)
    known = freedom if len(scores) >= _DRAWS[0] else min(freedom, len(scores) - 1)
    reach = side * stdtrit(known, 0.975) * np.sqrt((clusters + 1) / freedom)
    if len(scores) >= _ENOUGH_FOR_TAILS:
        return float(np.quantile(scores, ndtr(reach)))
    return float(scores.mean() + reach * scores.std(ddof=1))


def intervals(every: HeldOut, metrics: list[Metric], guesses: bool = False) -> dict[str, Interval]:
    """Returns each metric's value and 95% interval; None where the rows leave the metric undefined.

    If the model `is_constant`, the pseudo-rows get the same prediction as all the other rows.
    """
    little = LittleBootstrap.of(every)
    held = little.part(every)
    rng, count = np.random.default_rng(0), int(held.clusters.max()) + 1
    draws = int(np.clip(own_part(_WORK) // held.predictions.size, *_DRAWS))
    counts = little.counts(held, draws, rng)

    def ends_with(extra: PseudoRows, direction: int) -> list[float]:
        more = rng.gamma(_PRIOR_WEIGHT * extra.shares, 1, (draws, len(extra.shares)))[
            :, extra.parts
        ]
        weights = np.hstack([counts, more])
        weights *= np.append(held.targets.weights, extra.targets.weights)
        y = np.append(held.targets.y, extra.targets.y)
        said = held.predictions[[0] * len(extra.parts)] if guesses else extra.predictions
        predictions = np.concatenate([held.predictions, said])

        def end(metric: Metric) -> float:
            def scores_of(rows: slice) -> Array:
                def scores_at(some: Any) -> Array:
                    resamples = Targets(y[rows], weights[some, rows])
                    return held.task.score(metric, resamples, predictions[rows], held.threshold)

                return defined(sampled(scores_at, draws, _TIME_SHARE, metric.fewest_draws)[1])

            if np.isnan(scores := scores_of(slice(None))).any():
                scores = scores_of(slice(len(held.targets)))  # the pseudo-rows may be at fault
            return _end(scores, count, direction * metric.sign)

        return list(map(end, metrics))

    bad, perfect = held.task.pseudo_rows(every)
    results: dict[str, Interval] = {}
    for metric, *ends in zip(metrics, ends_with(bad, 1), ends_with(perfect, -1), strict=True):
        value = every.score(metric)
        if held is not every:  # a subsample gives the interval's width, not its centre
            ends = [end + value - little.standing(held).score(metric) for end in ends]
        if not np.isfinite([value, *ends]).all():
            results[metric.name] = dict.fromkeys(("value", "low", "high"))
            continue
        low, high = metric.bounded(min(ends)), metric.bounded(max(ends))
        results[metric.name] = {"value": value, "low": min(low, value), "high": max(high, value)}
    return results
