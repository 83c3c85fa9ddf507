"""95% intervals for any metric, by a Bayesian bootstrap that allows for rows not yet seen.

A plain bootstrap never draws a mistake worse than those in the sample, so it is too sure of
small or lucky test sets. Here the pessimistic end also draws on a fraction of an imagined bad
row, and the optimistic end on a fraction of a perfect one. For accuracy that is close to the
Jeffreys interval.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, stdtrit

from fivefold.arrays import Array
from fivefold.metrics.classification import as_needed, given_to_truth
from fivefold.metrics.metric import Metric

_IMAGINED = 0.55  # how many rows the imagined ones count as, together
_WORK = 1_500_000  # cells to resample; large test sets get fewer draws, and need fewer
_ENOUGH_FOR_TAILS = 400


@dataclass(frozen=True, eq=False)
class Answers:
    """Rows' truth beside a model's numbers or probabilities."""

    y: Array
    predictions: Array
    weights: Array | None
    clusters: Array  # labels from 0; the rows of a cluster are resampled together
    classes: int
    threshold: float = 0.5

    def score(self, metric: Metric) -> float:
        given = as_needed(self.predictions, metric.needs, self.classes, self.threshold)
        return float(metric.score(self.y, given, self.weights, self.classes))


def _imagined(answers: Answers) -> tuple[Array, Array, Array]:
    """The truth of the imagined rows, with bad predictions for them and perfect ones."""
    y, predictions, classes = answers.y, answers.predictions, answers.classes
    if not classes:
        worst = np.argmax(np.abs(predictions - y))
        truth, guess = y[[worst]], predictions[[worst]]
        further = truth + 1.3 * (guess - truth)
        return truth, np.where((guess > 0) & (further <= 0), guess, further), truth
    truth = np.unique(y) if classes > 2 else np.arange(2)
    least = min(float(given_to_truth(y, predictions, classes).min()), 0.02, answers.threshold / 2)
    right = np.eye(classes)[truth]
    wrong = least * right + (1 - least) * np.eye(classes)[np.roll(truth, 1)]
    if classes > 2:
        return truth, wrong, right
    wrong[0, 1] = max(wrong[0, 1], (1 + answers.threshold) / 2)
    return truth, wrong[:, 1], right[:, 1]


def intervals(answers: Answers, metrics: list[Metric]) -> dict[str, dict[str, float | None]]:
    """Each metric's value, low and high end; None where the rows leave it undefined."""
    rng = np.random.default_rng(0)
    rows, count = len(answers.y), int(answers.clusters.max()) + 1
    draws = int(np.clip(_WORK // answers.predictions.size, 40, 1000))
    own = np.ones(rows) if answers.weights is None else answers.weights
    typical = np.bincount(answers.clusters, own)
    truth, bad, perfect = _imagined(answers)
    rarity = 1 / (np.bincount(answers.y, minlength=2)[truth] + 1) if answers.classes else np.ones(1)
    # The rarest class, of which least is known, gets the most.
    share = _IMAGINED * np.maximum(rarity / rarity.sum(), 1 / len(truth))
    weights = np.hstack(
        [
            np.take(rng.standard_exponential((draws, count)), answers.clusters, axis=1) * own,
            rng.gamma(share, (typical**2).sum() / typical.sum(), (draws, len(truth))),
        ]
    )
    y = np.concatenate([answers.y, truth])
    freedom = max(count - 1, 1)
    reach = stdtrit(freedom, 0.975) * np.sqrt((count + 1) / freedom)  # few clusters: wider

    def end(metric: Metric, imagined: Array, side: int) -> float:
        predictions = np.concatenate([answers.predictions, imagined])
        given = as_needed(predictions, metric.needs, answers.classes, answers.threshold)
        scores = metric.score(y, given, weights, answers.classes)
        if draws >= _ENOUGH_FOR_TAILS:
            return float(np.quantile(scores, ndtr(side * reach)))
        return float(scores.mean() + side * reach * scores.std(ddof=1))

    results: dict[str, dict[str, float | None]] = {}
    for metric in metrics:
        value = answers.score(metric)
        ends = [value, end(metric, bad, metric.sign), end(metric, perfect, -metric.sign)]
        if not np.isfinite(ends).all():
            results[metric.name] = dict.fromkeys(("value", "low", "high"))
            continue
        low, high = metric.bounded(min(ends)), metric.bounded(max(ends))
        results[metric.name] = {"value": value, "low": min(low, value), "high": max(high, value)}
    return results
