"""95% intervals for any metric, by a Bayesian bootstrap that allows for rows not yet seen.

A plain bootstrap never draws a mistake worse than those in the sample, so it is too sure of
small or lucky test sets. Here the pessimistic end also draws on a fraction of an imagined bad
row, and the optimistic end on a fraction of a perfect one. For accuracy that is close to the
Jeffreys interval.
"""

import numpy as np
from scipy.special import ndtr, stdtrit

from fivefold.metrics.metric import Metric
from fivefold.scoring.held_out import HeldOut
from fivefold.scoring.imagined import Imagined, imagined
from fivefold.targets import Targets

_IMAGINED = 0.55  # how many rows the imagined ones count as, together
_WORK = 1_500_000  # cells to resample; large test sets get fewer draws, and need fewer
_DRAWS = 40, 1000
_ENOUGH_FOR_TAILS = 400  # draws; with fewer, the ends come from their mean and spread


def intervals(held: HeldOut, metrics: list[Metric]) -> dict[str, dict[str, float | None]]:
    """Each metric's value, low and high end; None where the rows leave it undefined."""
    rng, count = np.random.default_rng(0), int(held.clusters.max()) + 1
    draws = int(np.clip(_WORK // held.predictions.size, *_DRAWS))
    counts = np.take(rng.standard_exponential((draws, count)), held.clusters, axis=1)
    freedom = max(count - 1, 1)
    reach = stdtrit(freedom, 0.975) * np.sqrt((count + 1) / freedom)  # few clusters: wider

    def ends_with(extra: Imagined, direction: int) -> list[float]:
        more = rng.gamma(_IMAGINED * extra.shares, 1, (draws, len(extra.shares)))[:, extra.parts]
        weights = np.hstack([counts, more])
        weights *= np.append(held.targets.weights, extra.targets.weights)
        resamples = Targets(np.append(held.targets.y, extra.targets.y), weights)
        predictions, ends = np.concatenate([held.predictions, extra.predictions]), []
        for metric in metrics:
            scores = held.task.score(metric, resamples, predictions, held.threshold)
            side = direction * metric.sign * reach
            if draws >= _ENOUGH_FOR_TAILS:
                ends.append(float(np.quantile(scores, ndtr(side))))
            else:
                ends.append(float(scores.mean() + side * scores.std(ddof=1)))
        return ends

    bad, perfect = imagined(held.task, held)
    results: dict[str, dict[str, float | None]] = {}
    for metric, *ends in zip(metrics, ends_with(bad, 1), ends_with(perfect, -1), strict=True):
        value = held.score(metric)
        if not np.isfinite([value, *ends]).all():
            results[metric.name] = dict.fromkeys(("value", "low", "high"))
            continue
        low, high = metric.bounded(min(ends)), metric.bounded(max(ends))
        results[metric.name] = {"value": value, "low": min(low, value), "high": max(high, value)}
    return results
