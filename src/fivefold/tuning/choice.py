"""Chooses the blend from out-of-fold predictions, and corrects its score for having been chosen.

The blend is greedy ensemble selection (Caruana and others, 2004). The correction is bootstrap
bias-corrected cross-validation (Tsamardinos and others, 2018): make every choice again on a
resample, and see how that choice does on the rows left out. The same resamples' blends are
averaged into the final one, which keeps a small table from being over-fitted.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.tuning.judge import Judge
from fivefold.tuning.outcome import Outcome, Result, results_of

_STEPS = 20
_SHORTLIST = 12  # the best results, to which each family's best two are added
_MOST_BAGS = 8
_LEAST_WEIGHT = 0.03
_SLOWNESS = 0.05  # the share of the loss that answering at half the wanted speed must save
_MOST_ROWS = 40_000


def _shortlist(losses: Array, families: Array) -> Array:
    order = np.argsort(losses, kind="stable")
    leaders = [order[families[order] == family][:2] for family in np.unique(families)]
    return np.unique(np.concatenate([order[:_SHORTLIST], *leaders]))


def _greedy(judge: Judge, essences: Array, counts: Array | None) -> Array:
    """Add, with replacement, whichever helps most; keep the best mixture on the way."""
    total, picks, losses = np.zeros_like(essences[0]), [], []
    for size in range(1, _STEPS + 1):
        tried = judge.loss((essences + total) / essences.dtype.type(size), counts)
        picks.append(int(tried.argmin()))
        losses.append(tried.min())
        total += essences[picks[-1]]
    size = int(np.argmin(losses)) + 1
    return np.bincount(picks[:size], minlength=len(essences)) / size


def _mix(weights: Array, predictions: list[Array]) -> Array:
    return np.asarray(sum(w * p for w, p in zip(weights, predictions, strict=True) if w))


@dataclass(frozen=True, eq=False)
class Choice:
    members: list[tuple[Outcome, Result, float]]  # heaviest first
    optimism: float  # how much the choosing flatters the out-of-fold score, in its own units
    loss_optimism: float  # and how much it lowers the steering loss


class Chooser:
    """Chooses among the outcomes so far. With `blend` off it picks the one best by the metric."""

    def __init__(self, outcomes: list[Outcome], judge: Judge, blend: bool) -> None:
        self.done, self.blend = results_of(outcomes), blend
        self.some = slice(None, None, -(-len(judge.y) // _MOST_ROWS))
        self.judge = judge[self.some]
        self.families = np.array([outcome.plan.family for outcome, _ in self.done])
        self.predictions = [result.predictions[self.some] for _, result in self.done]

    def weights(self, counts: Array | None = None, predictions: list[Array] | None = None) -> Array:
        """Each result's weight, judged on rows drawn `counts` times."""
        judge, predictions = self.judge, predictions or self.predictions
        weights = np.zeros(len(predictions))
        if not self.blend:
            scores = [judge.score(p, counts, judge.threshold(p, counts)) for p in predictions]
            losses = [judge.loss(judge.essence(p), counts) for p in predictions]
            weights[np.lexsort((losses, judge.metric.sign * np.array(scores)))[0]] = 1
            return weights
        essences = np.stack([judge.essence(p) for p in predictions])
        short = _shortlist(judge.loss(essences, counts), self.families)
        weights[short] = _greedy(judge, essences[short], counts)
        return weights

    def choose(self, clusters: Array, answer_seconds: float, rng: np.random.Generator) -> Choice:
        """The final choice. It aims to answer a row in `answer_seconds` on one core."""
        judge, clusters = self.judge, np.unique(clusters[self.some], return_inverse=True)[1]
        count, rows = clusters.max() + 1, len(clusters)
        resamples = int(np.clip(2_000_000 / (rows + 600) / min(len(self.done), 24), 3, 30))
        essences = [judge.essence(r.rivals) if len(r.rivals) > 1 else None for _, r in self.done]
        all_weights, replays = [self.weights()], []
        for _ in range(resamples):
            counts = np.bincount(rng.integers(count, size=count), minlength=count)[clusters] * 1.0
            again = [
                own if path is None else result.rivals[judge.loss(path, counts).argmin()]
                for own, path, (_, result) in zip(
                    self.predictions, essences, self.done, strict=True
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
        threshold, gaps = judge.threshold(chosen), list[Any]()
        for counts, replay in replays:
            if (left_out := np.flatnonzero(counts == 0)).size:
                rest, cut = judge[left_out], judge.threshold(replay, counts)
                ours, its = chosen[left_out], replay[left_out]
                score_gap = rest.score(ours, None, threshold) - rest.score(its, None, cut)
                gaps.append(
                    [score_gap, rest.loss(rest.essence(its)) - rest.loss(rest.essence(ours))]
                )
        optimism = np.ma.masked_invalid(gaps or [[0.0, 0.0]]).mean(axis=0).filled(0.0)
        members = [
            (*self.done[i], float(weights[i]))
            for i in map(int, np.argsort(-weights, kind="stable"))
            if weights[i]
        ]
        return Choice(members, *optimism.tolist())

    def _pruned(self, weights: Array, answer_seconds: float) -> Array:
        """Drop the light members, then any that slow the answers by more than they help."""
        kept = np.argsort(-weights, kind="stable")[:_MOST_BAGS]
        kept = kept[weights[kept] >= min(_LEAST_WEIGHT, weights.max())]
        costs = np.array([result.answer_cost for _, result in self.done])
        essences = {i: self.judge.essence(self.predictions[i]) for i in kept}

        def burden(members: Array) -> float:
            shares = weights[members] / weights[members].sum()
            loss = float(self.judge.loss(_mix(shares, [essences[i] for i in members])))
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
