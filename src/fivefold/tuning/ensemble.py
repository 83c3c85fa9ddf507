"""Chooses the blend from out-of-fold predictions, and estimates the optimism of that choice.

The blend comes from greedy ensemble selection (Caruana and others, 2004). The optimism comes from
bootstrap bias-corrected cross-validation (Tsamardinos and others, 2018): make every choice again on
a resample, and score that choice on the rows left out. The resamples' blends are also averaged into
the final blend, which limits overfitting on a small table.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.budget.loops import in_time
from fivefold.encoding.relevance import spaced
from fivefold.scoring.scorer import Scorer
from fivefold.tuning.outcome import Outcome, Result, results_of

_STEPS = 20  # so the smallest weight is a twentieth
_SHORTLIST = 12  # the best trials overall; each family's best two are added
# More or lighter members would slow prediction without improving it.
_MOST_BAGS = 8
_LEAST_WEIGHT = 0.03
_SLOWNESS = 0.05  # the share of the loss that a doubled latency must save
# A gain is clear if it exceeds both a share of the loss and some bootstrap standard errors.
_CLEAR_GAIN = 0.03
_CLEAR_ERRORS = 2
_GAIN_DRAWS = 30
_MOST_ROWS = 40_000  # more would hardly change the weights
# The number of resamples is limited by total work. One resample costs its rows plus a fixed
# overhead, for each trial up to about the size of the shortlist.
_WORK = 2_000_000
_OVERHEAD = 600
_MOST_COUNTED = 24
_RESAMPLES = 3, 30
# Shares of the time left: for one greedy selection, and for all the resamples.
_GREEDY_SHARE = 0.4
_RESAMPLES_SHARE = 0.6


def _shortlist(losses: Array, families: Array) -> Array:
    order = np.argsort(losses, kind="stable")
    leaders = [order[families[order] == family][:2] for family in np.unique(families)]
    return np.unique(np.concatenate([order[:_SHORTLIST], *leaders]))


def mixture(scorer: Scorer, statistics: Array, counts: Array | None = None) -> Array:
    """Return blend weights by greedy selection with replacement: each step adds the trial that
    lowers the loss most, and the weights of the best step are kept."""
    total, picks, losses = np.zeros_like(statistics[0]), [], []
    for size in in_time(range(1, _STEPS + 1), _GREEDY_SHARE):
        tried = scorer.loss((statistics + total) / statistics.dtype.type(size), counts)
        picks.append(int(tried.argmin()))
        losses.append(tried.min())
        total += statistics[picks[-1]]
    size = int(np.argmin(losses)) + 1
    return np.bincount(picks[:size], minlength=len(statistics)) / size


def _mix(weights: Array, predictions: list[Array]) -> Array:
    return np.asarray(sum(w * p for w, p in zip(weights, predictions, strict=True) if w))


@dataclass(frozen=True, eq=False)
class Ensemble:
    members: list[tuple[Outcome, Result, float]]  # heaviest first
    optimism: float  # how much selection inflates the out-of-fold score, in the metric's units
    loss_optimism: float  # how much selection lowers the loss that guides the search
    trials: int = 1  # how many trials the members were chosen from


class EnsembleSelector:
    """Chooses a blend of the trials so far. If `blend` is false, it picks the single best trial by
    the metric."""

    def __init__(self, outcomes: list[Outcome], scorer: Scorer, blend: bool) -> None:
        self.done, self.blend = results_of(outcomes), blend
        self.some = spaced(len(scorer.targets), _MOST_ROWS)
        self.scorer = scorer[self.some]
        self.families = np.array([outcome.plan.family for outcome, _ in self.done])
        self.predictions = [result.predictions[self.some] for _, result in self.done]

    def weights(self, counts: Array | None = None, predictions: list[Array] | None = None) -> Array:
        """Return each trial's blend weight. `counts` says how often a resample draws each row."""
        scorer, predictions = self.scorer, predictions or self.predictions
        weights = np.zeros(len(predictions))
        if not self.blend:
            losses = [scorer.loss(scorer.statistic(p), counts) for p in predictions]
            if scorer.slow_metric:
                return np.eye(len(losses))[np.argmin(losses)]
            scores = [scorer.score(p, counts, scorer.threshold(p, counts)) for p in predictions]
            weights[np.lexsort((losses, scorer.metric.sign * np.array(scores)))[0]] = 1
            return weights
        statistics = np.stack([scorer.statistic(p) for p in predictions])
        short = _shortlist(scorer.loss(statistics, counts), self.families)
        weights[short] = mixture(scorer, statistics[short], counts)
        return weights

    def clearly_beats(
        self, other: "EnsembleSelector", clusters: Array, rng: np.random.Generator
    ) -> bool:
        """Whether this selector's blend beats the other's by a margin that is both large enough to
        matter and statistically significant."""
        scorer, clusters = self.scorer, np.unique(clusters[self.some], return_inverse=True)[1]
        ours, theirs = (scorer.statistic(_mix(s.weights(), s.predictions)) for s in (self, other))
        loss = float(scorer.loss(theirs))
        if not (gain := loss - float(scorer.loss(ours))) > _CLEAR_GAIN * abs(loss):
            return False
        draws = (rng.exponential(size=clusters.max() + 1)[clusters] for _ in range(_GAIN_DRAWS))
        gains = [scorer.loss(theirs, counts) - scorer.loss(ours, counts) for counts in draws]
        return bool(gain > _CLEAR_ERRORS * np.std(gains))

    def choose(self, clusters: Array, answer_seconds: float, rng: np.random.Generator) -> Ensemble:
        """Choose the final ensemble, aiming to predict a row in `answer_seconds` on one core."""
        scorer, clusters = self.scorer, np.unique(clusters[self.some], return_inverse=True)[1]
        count, rows = clusters.max() + 1, len(clusters)
        affordable = _WORK / (rows + _OVERHEAD) / min(len(self.done), _MOST_COUNTED)
        resamples = int(np.clip(affordable, *_RESAMPLES))
        statistics = [
            scorer.statistic(r.candidates) if len(r.candidates) > 1 else None for _, r in self.done
        ]
        all_weights, replays = [self.weights()], []
        for _ in in_time(range(resamples), _RESAMPLES_SHARE):
            counts = np.bincount(rng.integers(count, size=count), minlength=count)[clusters] * 1.0
            again = [
                own if path is None else result.candidates[scorer.loss(path, counts).argmin()]
                for own, path, (_, result) in zip(
                    self.predictions, statistics, self.done, strict=True
                )
            ]
            all_weights.append(self.weights(counts, again))
            replays.append((counts, _mix(all_weights[-1], again)))
        weights = (
            self._pruned(np.mean(all_weights, axis=0), answer_seconds)
            if self.blend
            else all_weights[0]
        )

        chosen = _mix(weights, self.predictions)
        threshold, leads = scorer.threshold(chosen), list[Any]()
        for counts, replay in in_time(replays, _RESAMPLES_SHARE):
            if (left_out := np.flatnonzero(counts == 0)).size:
                rest, cut = scorer[left_out], scorer.threshold(replay, counts)
                ours, its = chosen[left_out], replay[left_out]
                lead = rest.score(ours, None, threshold) - rest.score(its, None, cut)
                leads.append([lead, rest.loss_of(its) - rest.loss_of(ours)])
        optimism = np.ma.masked_invalid(leads or [[0.0, 0.0]]).mean(axis=0).filled(0.0)
        members = [
            (*self.done[i], float(weights[i]))
            for i in map(int, np.argsort(-weights, kind="stable"))
            if weights[i]
        ]
        return Ensemble(members, float(optimism[0]), float(optimism[1]), len(self.done))

    def _pruned(self, weights: Array, answer_seconds: float) -> Array:
        """Drop members with little weight, then any that slow prediction more than they help."""
        kept = np.argsort(-weights, kind="stable")[:_MOST_BAGS]
        kept = kept[weights[kept] >= min(_LEAST_WEIGHT, weights.max())]
        costs = np.array([result.answer_cost for _, result in self.done])
        statistics = {i: self.scorer.statistic(self.predictions[i]) for i in kept}

        def burden(members: Array) -> float:
            shares = weights[members] / weights[members].sum()
            loss = float(self.scorer.loss(_mix(shares, [statistics[i] for i in members])))
            return loss + abs(loss) * _SLOWNESS * np.log2(
                max(1, costs[members].sum() / answer_seconds)
            )

        while len(kept) > 1 and costs[kept].sum() > answer_seconds:
            lighter = min((kept[kept != i] for i in kept), key=burden)
            if burden(lighter) > burden(kept):
                break
            kept = lighter
        pruned = np.zeros(len(weights))
        pruned[kept] = weights[kept] / weights[kept].sum()
        return pruned
