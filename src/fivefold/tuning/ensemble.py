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
from fivefold.budget.loops import while_time_allows
from fivefold.encoding.relevance import evenly_spaced_slice
from fivefold.scoring.scorer import Scorer
from fivefold.tuning.outcome import Outcome, TrialResult, completed_trials

_GREEDY_STEPS = 20  # so the smallest weight is a twentieth
_SHORTLIST_SIZE = 12  # the best trials overall; each family's best two are added
# More or lighter members would slow prediction without improving it.
_MAX_MEMBERS = 8
_MIN_MEMBER_WEIGHT = 0.03
_LOSS_SHARE_PER_LATENCY_DOUBLING = 0.05  # the share of the loss that a doubled latency must save
# A gain is clear if it exceeds both a share of the loss and some bootstrap standard errors.
_CLEAR_WIN_RELATIVE_GAIN = 0.03
_CLEAR_WIN_STANDARD_ERRORS = 2
_GAIN_BOOTSTRAP_DRAWS = 30
_MAX_SELECTION_ROWS = 40_000  # more would hardly change the weights
# The number of resamples is limited by total work. One resample costs its rows plus a fixed
# overhead, for each trial up to about the size of the shortlist.
_MAX_RESAMPLING_WORK_ROWS = 2_000_000
_RESAMPLE_OVERHEAD_ROWS = 600
_MAX_TRIALS_IN_WORK_ESTIMATE = 24
_RESAMPLE_COUNT_RANGE = 3, 30
# Shares of the time left: for one greedy selection, and for all the resamples.
_GREEDY_TIME_SHARE = 0.4
_RESAMPLING_TIME_SHARE = 0.6


def _shortlisted_trial_indices(losses: Array, families: Array) -> Array:
    order = np.argsort(losses, kind="stable")
    leaders = [order[families[order] == family][:2] for family in np.unique(families)]
    return np.unique(np.concatenate([order[:_SHORTLIST_SIZE], *leaders]))


def greedy_blend_weights(scorer: Scorer, loss_inputs: Array, counts: Array | None = None) -> Array:
    """Return blend weights by greedy selection with replacement: each step adds the trial that
    lowers the loss most, and the weights of the best step are kept."""
    total, picks, losses = np.zeros_like(loss_inputs[0]), [], []
    for size in while_time_allows(range(1, _GREEDY_STEPS + 1), _GREEDY_TIME_SHARE):
        tried = scorer.loss_of_reduced_predictions(
            (loss_inputs + total) / loss_inputs.dtype.type(size), counts
        )
        picks.append(int(tried.argmin()))
        losses.append(tried.min())
        total += loss_inputs[picks[-1]]
    size = int(np.argmin(losses)) + 1
    return np.bincount(picks[:size], minlength=len(loss_inputs)) / size


def _weighted_sum(weights: Array, predictions: list[Array]) -> Array:
    return np.asarray(sum(w * p for w, p in zip(weights, predictions, strict=True) if w))


@dataclass(frozen=True, eq=False)
class Ensemble:
    members: list[tuple[Outcome, TrialResult, float]]  # heaviest first
    # How much selection inflates the out-of-fold score, in the metric's units.
    score_optimism: float
    loss_optimism: float  # how much selection lowers the loss that guides the search
    trials_considered: int = 1  # how many trials the members were chosen from


class EnsembleSelector:
    """Chooses a blend of the trials so far. If `blend` is false, it picks the single best trial by
    the metric."""

    def __init__(self, outcomes: list[Outcome], scorer: Scorer, blend: bool) -> None:
        self.completed_trials, self.can_blend = completed_trials(outcomes), blend
        self.row_sample_slice = evenly_spaced_slice(len(scorer.targets), _MAX_SELECTION_ROWS)
        self.scorer = scorer[self.row_sample_slice]
        self.trial_family_names = np.array(
            [outcome.plan.family for outcome, _ in self.completed_trials]
        )
        self.trial_predictions = [
            result.predictions[self.row_sample_slice] for _, result in self.completed_trials
        ]

    def fit_blend_weights(
        self, counts: Array | None = None, predictions: list[Array] | None = None
    ) -> Array:
        """Return each trial's blend weight. `counts` says how often a resample draws each row."""
        scorer, predictions = self.scorer, predictions or self.trial_predictions
        weights = np.zeros(len(predictions))
        if not self.can_blend:
            losses = [
                scorer.loss_of_reduced_predictions(scorer.reduce_predictions_for_loss(p), counts)
                for p in predictions
            ]
            if scorer.is_metric_slow:
                return np.eye(len(losses))[np.argmin(losses)]
            scores = [
                scorer.score(p, counts, scorer.best_threshold(p, counts)) for p in predictions
            ]
            weights[np.lexsort((losses, scorer.metric.sign * np.array(scores)))[0]] = 1
            return weights
        loss_inputs = np.stack([scorer.reduce_predictions_for_loss(p) for p in predictions])
        short = _shortlisted_trial_indices(
            scorer.loss_of_reduced_predictions(loss_inputs, counts), self.trial_family_names
        )
        weights[short] = greedy_blend_weights(scorer, loss_inputs[short], counts)
        return weights

    def clearly_beats(
        self, other: "EnsembleSelector", clusters: Array, rng: np.random.Generator
    ) -> bool:
        """Whether this selector's blend beats the other's by a margin that is both large enough to
        matter and statistically significant."""
        scorer = self.scorer
        clusters = np.unique(clusters[self.row_sample_slice], return_inverse=True)[1]
        ours, theirs = (
            scorer.reduce_predictions_for_loss(
                _weighted_sum(s.fit_blend_weights(), s.trial_predictions)
            )
            for s in (self, other)
        )
        loss = float(scorer.loss_of_reduced_predictions(theirs))
        if not (
            gain := loss - float(scorer.loss_of_reduced_predictions(ours))
        ) > _CLEAR_WIN_RELATIVE_GAIN * abs(loss):
            return False
        draws = (
            rng.exponential(size=clusters.max() + 1)[clusters] for _ in range(_GAIN_BOOTSTRAP_DRAWS)
        )
        gains = [
            scorer.loss_of_reduced_predictions(theirs, counts)
            - scorer.loss_of_reduced_predictions(ours, counts)
            for counts in draws
        ]
        return bool(gain > _CLEAR_WIN_STANDARD_ERRORS * np.std(gains))

    def choose_ensemble(
        self, clusters: Array, answer_seconds: float, rng: np.random.Generator
    ) -> Ensemble:
        """Choose the final ensemble, aiming to predict a row in `answer_seconds` on one core."""
        scorer = self.scorer
        clusters = np.unique(clusters[self.row_sample_slice], return_inverse=True)[1]
        count, rows = clusters.max() + 1, len(clusters)
        affordable = (
            _MAX_RESAMPLING_WORK_ROWS
            / (rows + _RESAMPLE_OVERHEAD_ROWS)
            / min(len(self.completed_trials), _MAX_TRIALS_IN_WORK_ESTIMATE)
        )
        resamples = int(np.clip(affordable, *_RESAMPLE_COUNT_RANGE))
        loss_inputs = [
            scorer.reduce_predictions_for_loss(r.candidates) if len(r.candidates) > 1 else None
            for _, r in self.completed_trials
        ]
        all_weights, replays = [self.fit_blend_weights()], []
        for _ in while_time_allows(range(resamples), _RESAMPLING_TIME_SHARE):
            counts = np.bincount(rng.integers(count, size=count), minlength=count)[clusters] * 1.0
            reselected = [
                original
                if path is None
                else result.candidates[scorer.loss_of_reduced_predictions(path, counts).argmin()]
                for original, path, (_, result) in zip(
                    self.trial_predictions, loss_inputs, self.completed_trials, strict=True
                )
            ]
            all_weights.append(self.fit_blend_weights(counts, reselected))
            replays.append((counts, _weighted_sum(all_weights[-1], reselected)))
        weights = (
            self._pruned_weights(np.mean(all_weights, axis=0), answer_seconds)
            if self.can_blend
            else all_weights[0]
        )

        chosen = _weighted_sum(weights, self.trial_predictions)
        threshold, leads = scorer.best_threshold(chosen), list[Any]()
        for counts, replay in while_time_allows(replays, _RESAMPLING_TIME_SHARE):
            if (left_out := np.flatnonzero(counts == 0)).size:
                rest, cut = scorer[left_out], scorer.best_threshold(replay, counts)
                final, replayed = chosen[left_out], replay[left_out]
                lead = rest.score(final, None, threshold) - rest.score(replayed, None, cut)
                leads.append(
                    [lead, rest.loss_of_predictions(replayed) - rest.loss_of_predictions(final)]
                )
        optimism = np.ma.masked_invalid(leads or [[0.0, 0.0]]).mean(axis=0).filled(0.0)
        members = [
            (*self.completed_trials[i], float(weights[i]))
            for i in map(int, np.argsort(-weights, kind="stable"))
            if weights[i]
        ]
        return Ensemble(members, float(optimism[0]), float(optimism[1]), len(self.completed_trials))

    def _pruned_weights(self, weights: Array, answer_seconds: float) -> Array:
        """Drop members with little weight, then any that slow prediction more than they help."""
        kept = np.argsort(-weights, kind="stable")[:_MAX_MEMBERS]
        kept = kept[weights[kept] >= min(_MIN_MEMBER_WEIGHT, weights.max())]
        costs = np.array([result.answer_cost for _, result in self.completed_trials])
        loss_inputs = {
            i: self.scorer.reduce_predictions_for_loss(self.trial_predictions[i]) for i in kept
        }

        def penalised_loss(members: Array) -> float:
            shares = weights[members] / weights[members].sum()
            loss = float(
                self.scorer.loss_of_reduced_predictions(
                    _weighted_sum(shares, [loss_inputs[i] for i in members])
                )
            )
            return loss + abs(loss) * _LOSS_SHARE_PER_LATENCY_DOUBLING * np.log2(
                max(1, costs[members].sum() / answer_seconds)
            )

        while len(kept) > 1 and costs[kept].sum() > answer_seconds:
            lighter = min((kept[kept != i] for i in kept), key=penalised_loss)
            if penalised_loss(lighter) > penalised_loss(kept):
                break
            kept = lighter
        pruned = np.zeros(len(weights))
        pruned[kept] = weights[kept] / weights[kept].sum()
        return pruned
