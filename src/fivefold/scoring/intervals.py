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
from fivefold.budget.loops import amount_per_target, evaluate_grid_within_budget
from fivefold.metrics.metric import Metric
from fivefold.scoring.little_bootstrap import LittleBootstrap
from fivefold.summary import ScoreInterval
from fivefold.targets import Targets
from fivefold.task import HeldOutPredictions, PseudoRows

_TOTAL_PSEUDO_ROW_WEIGHT = 0.55  # in rows
_MAX_RESAMPLED_CELLS = 1_500_000  # large test sets get fewer draws, and need fewer
_DRAW_COUNT_RANGE = 40, 1000
_BOOTSTRAP_TIME_SHARE = 0.15  # for one end of one metric's interval
_MIN_DRAWS_FOR_QUANTILES = 400  # with fewer, the mean and deviation are used


def drop_undefined_scores(scores: Array) -> Array:
    """Drops the resamples on which a metric is undefined, as when a rare class is not drawn.

    The result is all NaN unless more than half of the scores, and at least two, are defined.
    """
    finite = scores[np.isfinite(scores)]
    return finite if len(finite) > max(1, len(scores) / 2) else np.full(len(scores), np.nan)


def _interval_end(scores: Array, clusters: int, side: int) -> float:
    """Returns the upper (`side` 1) or lower (−1) end, further out for few clusters or few draws."""
    freedom = max(clusters - 1, 1)
    known = freedom if len(scores) >= _DRAW_COUNT_RANGE[0] else min(freedom, len(scores) - 1)
    z = side * stdtrit(known, 0.975) * np.sqrt((clusters + 1) / freedom)
    if len(scores) >= _MIN_DRAWS_FOR_QUANTILES:
        return float(np.quantile(scores, ndtr(z)))
    return float(scores.mean() + z * scores.std(ddof=1))


def score_intervals(
    all_rows: HeldOutPredictions, metrics: list[Metric], is_constant: bool = False
) -> dict[str, ScoreInterval]:
    """Returns each metric's value and 95% interval; None where the rows leave the metric undefined.

    If the model `is_constant`, the pseudo-rows get the same prediction as all the other rows.
    """
    bootstrap = LittleBootstrap.from_predictions(all_rows)
    sample = bootstrap.subsample(all_rows)
    rng, count = np.random.default_rng(0), int(sample.cluster_ids.max()) + 1
    draws = int(
        np.clip(
            amount_per_target(_MAX_RESAMPLED_CELLS) // sample.predictions.size, *_DRAW_COUNT_RANGE
        )
    )
    counts = bootstrap.draw_row_weights(sample, draws, rng)

    def ends_with(pseudo_rows: PseudoRows, direction: int) -> list[float]:
        more = rng.gamma(
            _TOTAL_PSEUDO_ROW_WEIGHT * pseudo_rows.part_shares,
            1,
            (draws, len(pseudo_rows.part_shares)),
        )[:, pseudo_rows.part_of_row]
        weights = np.hstack([counts, more])
        weights *= np.append(sample.targets.weights, pseudo_rows.targets.weights)
        y = np.append(sample.targets.y, pseudo_rows.targets.y)
        pseudo_predictions = (
            sample.predictions[[0] * len(pseudo_rows.part_of_row)]
            if is_constant
            else pseudo_rows.predictions
        )
        predictions = np.concatenate([sample.predictions, pseudo_predictions])

        def end(metric: Metric) -> float:
            def scores_of(rows: slice) -> Array:
                def scores_at(some: Any) -> Array:
                    resamples = Targets(y[rows], weights[some, rows])
                    return sample.task.score(metric, resamples, predictions[rows], sample.threshold)

                return drop_undefined_scores(
                    evaluate_grid_within_budget(
                        scores_at, draws, _BOOTSTRAP_TIME_SHARE, metric.min_resamples
                    )[1]
                )

            if np.isnan(scores := scores_of(slice(None))).any():
                scores = scores_of(slice(len(sample.targets)))  # the pseudo-rows may be at fault
            return _interval_end(scores, count, direction * metric.sign)

        return list(map(end, metrics))

    bad, perfect = sample.task.bad_and_perfect_pseudo_rows(all_rows)
    results: dict[str, ScoreInterval] = {}
    for metric, *ends in zip(metrics, ends_with(bad, 1), ends_with(perfect, -1), strict=True):
        value = all_rows.score(metric)
        if sample is not all_rows:  # a subsample gives the interval's width, not its centre
            ends = [
                end + value - bootstrap.reweight_subsample_rows(sample).score(metric)
                for end in ends
            ]
        if not np.isfinite([value, *ends]).all():
            results[metric.name] = dict.fromkeys(("value", "low", "high"))
            continue
        low, high = metric.clip_score_to_range(min(ends)), metric.clip_score_to_range(max(ends))
        results[metric.name] = {"value": value, "low": min(low, value), "high": max(high, value)}
    return results
