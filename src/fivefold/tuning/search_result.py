"""Turns a search's trials into a model: the blend, its threshold, and a bias-corrected score."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.budget import Expired
from fivefold.budget.loops import budget_for_share_of_time_left
from fivefold.errors import InputError
from fivefold.folds import Fold, SplitDesign, with_inner_folds
from fivefold.kernels.threads import parallel_map
from fivefold.runtime.blend import Bag, BagMember, Blend
from fivefold.scoring.estimate import optimism_corrected_score
from fivefold.selection.dataset import Dataset, transformers_cache_key
from fivefold.tables.rows import PredictFunction
from fivefold.task import HeldOutPredictions
from fivefold.tuning.ensemble import Ensemble, EnsembleSelector
from fivefold.tuning.evaluator import TrialEvaluator
from fivefold.tuning.members import constant_blend
from fivefold.tuning.outcome import Outcome, TrialResult, completed_trials

# Shares of the time left: to compare blends with and without stored rows, and to choose the blend.
_BLEND_COMPARISON_TIME_SHARE = 0.15
_BLEND_SELECTION_TIME_SHARE = 0.4
_MAX_RELATIVE_EXCESS_LOSS = 0.25  # over the best trial's loss, for a blend member in time order
_MIN_ROWS_PER_NEIGHBOUR = 3  # k-NN's candidates stop at a third of the rows
# The blend aims to predict three times its training rows, up to 100,000, within a tenth of the
# budget plus a second, on two cores with a margin.
_ASSUMED_PREDICT_TO_TRAIN_RATIO = 3
_MAX_ASSUMED_PREDICTIONS = 100_000
_ASSUMED_PREDICTION_CORES = 1.5


@dataclass(frozen=True, eq=False)
class SearchResult:
    """The model that a search chose, with its out-of-fold predictions and its estimated score. If
    the ensemble has no members, the blend is a constant guess."""

    evaluator: TrialEvaluator
    ensemble: Ensemble
    blend_of_fold_models: Blend  # made of the models that were trained on the folds
    out_of_fold: HeldOutPredictions
    score_and_interval: dict[str, float | None]

    @property
    def members(self) -> list[tuple[Outcome, TrialResult, float]]:
        return self.ensemble.members

    @property
    def loss_optimism(self) -> float:
        """How much selection lowered the out-of-fold loss that guides the search."""
        return max(0.0, self.ensemble.loss_optimism)

    def with_members(self, members: list[tuple[Outcome, TrialResult, float]]) -> "SearchResult":
        """Return the result for other members, recalibrated and rescored, at the same optimism."""
        return _build_search_result(self.evaluator, replace(self.ensemble, members=members))

    def with_sample_trained_members(self) -> "SearchResult":
        """Return the result with only members that were trained on the in-memory sample. A member
        that was retrained on all of a large table is replaced by its original trial."""
        if not any(outcome.origin for outcome, *_ in self.members):
            return self
        origins = completed_trials([outcome.origin or outcome for outcome, *_ in self.members])
        pairs = zip(origins, self.members, strict=True)
        return self.with_members([(*trial, weight) for trial, (*_, weight) in pairs])

    def constant_guess_blend(self, data: Dataset | None = None) -> Blend:
        data = data or self.evaluator.data
        return constant_blend(self.evaluator.task, data.targets, self.evaluator.loss)

    def refitted_blend(
        self, data: Dataset | None = None, design: SplitDesign | None = None
    ) -> Blend:
        """Return the blend with each member retrained once, on all the training rows or all of
        `data`.

        A member keeps its last fold's learner if the deadline stops its refit, or if it was already
        trained on more rows than these.
        """
        evaluator = self.evaluator
        if not self.members:
            return self.constant_guess_blend(data)
        design = design or evaluator.split_design
        every = np.arange(len(design.unit_ids))
        fold = with_inner_folds(
            Fold(every, every[:0]), design, np.random.default_rng(evaluator.seed)
        )
        bags = list(self.blend_of_fold_models.with_last_fold_only().bags)

        def refit(position: int) -> None:
            outcome, result, _ = self.members[position]
            rows = len(every) * outcome.plan.rows // evaluator.stats.max_train_rows
            sample = evaluator.subsampled_fold(fold, rows, design)
            if design.time is not None and result.varied == "rounds":
                result = _with_more_rounds(result, len(every), evaluator.data.folds)
            bags[position] = evaluator.refit_best_candidate(
                outcome.plan, result, sample, data, design
            )

        with suppress(Expired):
            parallel_map(refit, [k for k, one in enumerate(self.members) if not one[0].origin])
        return replace(self.blend_of_fold_models, bags=tuple(bags))

    def top_member_fit_seconds(self, spare: float) -> float:
        """Return the seconds that the heaviest member took per fold, or infinity if its refit
        cannot be interrupted and might take over `spare` seconds."""
        if not self.members:
            return 0.0
        outcome, evaluator = self.members[0][0], self.evaluator
        seconds = outcome.seconds / len(evaluator.data.folds)
        stops = evaluator.families[outcome.plan.family].is_interruptible
        return seconds if stops or seconds < spare else np.inf

    def out_of_core_predict_and_row_count(self) -> tuple[PredictFunction, int] | None:
        """Return the heaviest member's predict function and its count of training rows, if it was
        trained on more rows than are in memory."""
        for outcome, result, _ in self.members[:1]:
            if outcome.origin:
                return Blend((result.bag,)).predict, outcome.plan.rows
        return None

    def fit_top_member_on_sample(self, rows: int) -> tuple[Blend, Array]:
        """Fit the heaviest member on about `rows` of the last fold's training rows. Return that
        model and the indices of the rows used."""
        (outcome, result, _), last = self.members[0], self.evaluator.data.folds[-1]
        fold = self.evaluator.subsampled_fold(last, min(rows, outcome.plan.rows))
        if rows >= min(outcome.plan.rows, len(last.train)):
            return Blend((result.bag,)).with_last_fold_only(), fold.train
        plan = replace(
            outcome.plan, rows=max(rows, _MIN_ROWS_PER_NEIGHBOUR * result.settings.get("k", 0))
        )
        return Blend((self.evaluator.refit_best_candidate(plan, result, fold),)), fold.train


def _with_more_rounds(result: TrialResult, rows: int, folds: Sequence[Fold]) -> TrialResult:
    """Scale up the boosting rounds for a refit. Folds in time order train on far fewer rows than
    the whole table has, so their trees stop too soon."""
    growth = np.sqrt(rows / np.mean([len(fold.train) for fold in folds]))
    return replace(result, values=[round(growth * rounds) for rounds in result.values])


def _bags_with_shared_encodings(ensemble: Ensemble) -> tuple[Bag, ...]:
    """Return the members' bags with equal encodings merged into one object. Equal encodings are
    separate objects only if a trial came from a worker or a journal."""
    encoders_by_key: dict[Any, list[Any]] = {}

    def shared(member: BagMember, fold: int, rows: int) -> BagMember:
        learner = member.estimator.value
        key = transformers_cache_key(learner.features), fold, rows
        learner.features_ = encoders_by_key.setdefault(key, learner.features_)
        return replace(member, encoding=learner.features_[0].encoding_)

    return tuple(
        Bag(tuple(shared(m, k, o.plan.rows) for k, m in enumerate(r.bag.members)), r.bag.link)
        for o, r, _ in ensemble.members
    )


def _holds_training_rows(outcome: Outcome) -> bool:
    """Whether the trial's learners hold training rows. An empty bag counts, since a journal leaves
    out such learners."""
    bag = None if outcome.result is None else outcome.result.bag
    return bag is not None and (not bag.members or Blend((bag,)).holds_rows)


def without_row_holding_learners(outcome: Outcome) -> Outcome:
    """Return the trial as a journal keeps it: without its learners, if they hold training rows."""
    if outcome.result is None or not _holds_training_rows(outcome):
        return outcome
    return replace(outcome, result=replace(outcome.result, bag=Bag((), outcome.result.bag.link)))


def with_learners_restored(evaluator: TrialEvaluator, outcome: Outcome) -> Outcome:
    """Return the trial with any learners that a journal left out fitted again."""
    if (result := outcome.result) is None or result.bag.members:
        return outcome

    def member(fold: Fold) -> BagMember:
        sample = evaluator.subsampled_fold(fold, outcome.plan.rows)
        return evaluator.refit_best_candidate(outcome.plan, result, sample).members[0]

    bag = Bag(tuple(parallel_map(member, evaluator.data.folds)), result.bag.link)
    return replace(outcome, result=replace(result, bag=bag))


def trials_eligible_for_blend(
    evaluator: TrialEvaluator, outcomes: list[Outcome], blending: bool, may_hold_rows: bool
) -> list[Outcome]:
    """Return the trials that may join the blend. Trials whose learners hold training rows are left
    out, unless `may_hold_rows` is set and they clearly improve the blend."""
    rowless = [outcome for outcome in outcomes if not _holds_training_rows(outcome)]
    if len(rowless) == len(outcomes):
        return outcomes
    if not completed_trials(rowless):
        if may_hold_rows:
            return outcomes
        raise InputError(
            "Every model that was tried predicts from training rows, which rows=False forbids. "
            "Give more trials, or the families linear, mlp or trees."
        )
    if not may_hold_rows:
        return rowless
    with budget_for_share_of_time_left(_BLEND_COMPARISON_TIME_SHARE).pacing_loops():
        every, others = (
            EnsembleSelector(some, evaluator.scorer, blending) for some in (outcomes, rowless)
        )
        clusters = evaluator.split_design[evaluator.held_out_row_indices].bootstrap_cluster_ids()
        is_better = every.clearly_beats(others, clusters, np.random.default_rng(evaluator.seed))
    return outcomes if is_better else rowless


def choose_final_blend(
    evaluator: TrialEvaluator,
    outcomes: list[Outcome],
    blending: bool,
    seconds: float,
    weights: Sequence[float] | None = None,
) -> SearchResult:
    """Choose the blend, or use the given `weights`, and estimate the blend's score.

    `seconds` is the fit's budget, which also limits how slowly the blend may predict.
    """
    if not completed_trials(outcomes):
        return _build_search_result(evaluator, Ensemble([], 0.0, 0.0))
    if weights is not None:
        pairs = zip(completed_trials(outcomes), weights, strict=True)
        return _build_search_result(
            evaluator, Ensemble([(*done, w) for done, w in pairs], 0.0, 0.0)
        )
    if evaluator.split_design.time is not None:
        outcomes = _trials_near_best_loss(outcomes)
    seconds_per_row = (
        _ASSUMED_PREDICTION_CORES
        * (seconds / 10 + 1)
        / min(_ASSUMED_PREDICT_TO_TRAIN_RATIO * len(evaluator.data.y), _MAX_ASSUMED_PREDICTIONS)
    )
    clusters = evaluator.split_design[evaluator.held_out_row_indices].bootstrap_cluster_ids()
    with budget_for_share_of_time_left(_BLEND_SELECTION_TIME_SHARE).pacing_loops():
        selector = EnsembleSelector(outcomes, evaluator.scorer, blending)
        ensemble = selector.choose_ensemble(
            clusters, seconds_per_row, np.random.default_rng(evaluator.seed)
        )
    return _build_search_result(evaluator, ensemble)


def _trials_near_best_loss(outcomes: list[Outcome]) -> list[Outcome]:
    """Keep only the trials whose loss is near the best. In time order, a poor trial can enter a
    blend just because its drift cancels another's in these few periods, which does not last."""
    least = min(result.loss for _, result in completed_trials(outcomes))
    return [
        o
        for o, result in completed_trials(outcomes)
        if result.loss <= least + _MAX_RELATIVE_EXCESS_LOSS * abs(least)
    ]


def _build_search_result(evaluator: TrialEvaluator, ensemble: Ensemble) -> SearchResult:
    data, task, scorer, metric = evaluator.data, evaluator.task, evaluator.scorer, evaluator.metric
    clusters = evaluator.split_design[evaluator.held_out_row_indices].bootstrap_cluster_ids()
    if ensemble.members:
        whole = completed_trials(
            [with_learners_restored(evaluator, outcome) for outcome, *_ in ensemble.members]
        )
        pairs = zip(whole, ensemble.members, strict=True)
        ensemble = replace(ensemble, members=[(*done, weight) for done, (*_, weight) in pairs])
        blend = Blend(
            _bags_with_shared_encodings(ensemble), tuple(weight for *_, weight in ensemble.members)
        )
        parts = [result.predictions for _, result, _ in ensemble.members]
        # A second calibration would make an interpretable model harder to read.
        calibrate = any(family.can_blend for family in evaluator.families.values())
        calibration = task.fit_final_link(
            blend.combine_bag_predictions(parts), scorer.targets, data.targets, calibrate
        )
        blend = replace(blend, calibration=calibration)
        predictions = blend.combine_bag_predictions(parts)
        threshold = scorer.best_threshold(predictions)
    else:
        threshold = task.default_threshold
        blend = constant_blend(task, data.targets, evaluator.loss)
        predictions = blend.predict(data.X[evaluator.held_out_row_indices])
    held = HeldOutPredictions(task, scorer.targets, predictions, clusters, threshold)
    held = replace(held, tail_heaviness=task.error_tail_heaviness(held))
    estimate = optimism_corrected_score(held, metric, ensemble.score_optimism)
    return SearchResult(evaluator, ensemble, blend, held, estimate)
