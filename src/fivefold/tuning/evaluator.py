"""Runs one planned trial on the folds. Local threads and Dask workers both call this code."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fivefold.arrays import Array
from fivefold.budget import Budget, Expired, Stopwatch, check_deadline
from fivefold.folds import Fold, SplitDesign, subsample_training_rows
from fivefold.kernels.threads import allowed_threads, parallel_map, serial_blas
from fivefold.learners.custom_loss import CustomLoss
from fivefold.metrics.metric import Metric, UndefinedMetricError
from fivefold.runtime.blend import Bag
from fivefold.runtime.links import Link
from fivefold.runtime.pretrained_encoder import PretrainedEncoder
from fivefold.scoring.scorer import Scorer
from fivefold.selection.dataset import Dataset
from fivefold.selection.staged_fitting import fit_in_stages
from fivefold.selection.trials import fit_candidates_on_fold
from fivefold.targets import Targets
from fivefold.task import Task
from fivefold.tuning.family import BaseFamily, Recipe
from fivefold.tuning.members import member_from_learner
from fivefold.tuning.outcome import Outcome, TrialPlan, TrialResult
from fivefold.tuning.stats import DatasetStats

# With this few predictions, choosing along a path adds optimism, so every candidate's are kept.
_MAX_PREDICTIONS_TO_KEEP_PATH = 5000
_EARLY_STOPPING_MIN_GAIN = 4e-4  # a smaller gain counts towards early stopping
_SCORING_GRACE_SECONDS = 0.1  # fitted candidates are scored for this long, even past the deadline
_FOLDS_BEFORE_ABANDONING = 2
_REFIT_TIME_SAFETY_FACTOR = 1.3


class _TrialAbandoned(Exception):
    """Ends a trial whose loss on the first folds is far worse than that of its family's best."""


class _ScoredCandidate(NamedTuple):
    loss: float
    path_position: int
    predictions: Array
    get_fold_learners: Callable[[], Sequence[Any]]
    link: Link


@dataclass(frozen=True, eq=False)
class TrialEvaluator:
    """Runs trials for one target, and holds all that they need. It has no test rows."""

    data: Dataset
    task: Task
    split_design: SplitDesign
    metric: Metric
    loss: Any  # the training loss
    families: Mapping[str, BaseFamily]
    seed: int
    cv_repeat_count: int = 1  # of cross-validation; `data` lists the folds of each repeat in turn
    monotonic: dict[int, int] = field(default_factory=dict)
    text_encoder: PretrainedEncoder | None = None
    seconds_per_metric_call: float = 0.0  # the time for one call of the metric, if it was measured
    has_slow_metric: bool = False  # if so, the metric scores only each trial's best candidate

    @cached_property
    def stats(self) -> DatasetStats:
        data = self.data
        trained = [len(fold.train) for fold in data.folds]
        sizes = max(trained), min(trained), len(data.folds[-1].held)
        stats = DatasetStats.from_rows(
            data.X, self.targets_per_exposure, self.task, self.loss, sizes, self.monotonic
        )
        return replace(stats, text_encoder=self.text_encoder)

    @cached_property
    def targets_per_exposure(self) -> Targets:
        """The targets that learners predict: y per unit of exposure, if there is an exposure."""
        return self.data.targets.per_unit_exposure(self.loss)

    @cached_property
    def held_out_row_indices(self) -> Array:
        """The row to which each out-of-fold prediction belongs."""
        return np.concatenate([fold.held for fold in self.data.folds])

    @cached_property
    def first_position_of_each_row(self) -> Array:
        """The positions in `held_out_row_indices` at which each row first appears, as repeats list
        it again."""
        return np.sort(np.unique(self.held_out_row_indices, return_index=True)[1])

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(
            self.task,
            self.metric,
            self.data.targets[self.held_out_row_indices],
            self.has_slow_metric,
        )

    @cached_property
    def first_folds_slice(self) -> slice:
        """The part of `held_out_row_indices` in the first folds, on which a poor trial is
        abandoned."""
        return slice(sum(len(fold.held) for fold in self.data.folds[:_FOLDS_BEFORE_ABANDONING]))

    @property
    def refit_time_ratio(self) -> float:
        """The time to fit all rows, as a share of a trial's time on all folds, with a margin."""
        return (
            _REFIT_TIME_SAFETY_FACTOR
            * len(self.data.y)
            / sum(len(fold.train) for fold in self.data.folds)
        )

    def recipe(self, plan: TrialPlan) -> Recipe:
        position, rows = plan.pinned or (None, min(plan.rows, self.stats.max_train_rows))
        seed = int(np.random.default_rng([self.seed, plan.number]).integers(2**30))
        stats = replace(self.stats, max_train_rows=rows)
        recipe = self.families[plan.family].recipe(plan.settings, stats, plan.effort, seed)
        return recipe if position is None else recipe.with_single_value(position)

    def subsampled_fold(self, fold: Fold, rows: int, design: SplitDesign | None = None) -> Fold:
        """Return the fold with at most about `rows` training rows. Every caller gets the same
        sample."""
        rng = np.random.default_rng([self.seed, *fold.held[:1]])
        return self.data.cache.get_or_compute(
            ("sample", fold, rows),
            lambda: subsample_training_rows(fold, design or self.split_design, rows, rng),
        )

    def run(self, plan: TrialPlan, budget: Budget) -> Outcome:
        watch, result, error = Stopwatch(), None, ""
        try:
            with serial_blas, budget.enforced(), np.errstate(all="ignore"):
                link = self.make_uncalibrated_link(plan, recipe := self.recipe(plan))
                result = self.best_on_path(
                    self._fit_path(recipe, link, plan, budget), plan, recipe, link
                )
        except (Expired, _TrialAbandoned):
            pass
        except UndefinedMetricError:
            raise
        except Exception as failure:  # one bad trial must not end the search
            error = f"{type(failure).__name__}: {failure}"
        seconds = watch.elapsed() * min(allowed_threads(), len(self.data.folds))
        return Outcome(plan, seconds, result, error, cut_short=budget.seconds_left() <= 0)

    def make_uncalibrated_link(self, plan: TrialPlan, recipe: Recipe) -> Link:
        logged = bool(plan.settings.get("log_target"))
        return self.task.make_link(
            self.targets_per_exposure,
            self.loss,
            recipe.classifier_output_form,
            logged,
            recipe.scales_target,
        )

    def best_on_path(
        self, path: Iterable[tuple[Any, Array]], plan: TrialPlan, recipe: Recipe, link: Link
    ) -> TrialResult:
        """Calibrate and score each candidate on the path, and return the best as a `TrialResult`.

        `path` yields candidates in the form that `_fit_path` gives.
        """
        scorer, task = self.scorer, self.task
        scores, kept, best, stale, overtime = [], [], None, 0, None
        try:
            for learners, outputs in path:
                if not np.isfinite(outputs).all():
                    raise ArithmeticError("its predictions are not finite")
                link, predictions = self._calibrate_link_and_predict(link, outputs, scorer.targets)
                loss = scorer.loss_of_predictions(predictions)
                predictions = predictions.astype(task.out_of_fold_dtype)
                scores.append(np.nan if self.has_slow_metric else self._checked_score(predictions))
                kept += [predictions] if predictions.size <= _MAX_PREDICTIONS_TO_KEEP_PATH else []
                stale = (
                    stale + 1
                    if best and loss > best.loss - _EARLY_STOPPING_MIN_GAIN * abs(best.loss)
                    else 0
                )
                if best is None or loss < best.loss:
                    best = _ScoredCandidate(loss, len(scores) - 1, predictions, learners, link)
                if 0 < recipe.patience <= stale:
                    break
                overtime = overtime or Stopwatch()
                if overtime.elapsed() >= _SCORING_GRACE_SECONDS:
                    check_deadline()
        except Expired:
            if best is None:
                raise
        assert best is not None
        if self.has_slow_metric:
            scores[best.path_position] = self._checked_score(best.predictions)
        fitted, values = best.get_fold_learners(), list(recipe.varied_setting_values[: len(scores)])
        shown = (
            plan.settings
            | recipe.reported_settings
            | {recipe.varied_setting: values[best.path_position]}
        )
        shown |= {"rows": plan.rows} if plan.rows < self.stats.max_train_rows else {}
        return TrialResult(
            {name: value for name, value in shown.items() if value is not None},
            recipe.varied_setting,
            values,
            scores,
            best.path_position,
            best.loss,
            best.predictions,
            np.stack(kept or [best.predictions]),
            Bag(tuple(map(member_from_learner, fitted)), best.link),
            sum(map(recipe.answer_cost, fitted)),
        )

    def _checked_score(self, predictions: Array) -> float:
        """Score the predictions, and raise if the score is undefined. Skipping such a candidate
        would leave the search with the remaining candidates, which are often the worst."""
        task, y = self.task, self.scorer.targets.y
        score = float(self.scorer.score(predictions))
        if isinstance(self.loss, CustomLoss):
            self.loss.check_finite(task.to_custom_loss_input(predictions.astype(float)), y)
        task.check_score_is_finite(self.metric, score, y, predictions, task.default_threshold)
        return score

    def _fit_path(
        self, recipe: Recipe, link: Link, plan: TrialPlan, budget: Budget
    ) -> Iterator[tuple[Any, Array]]:
        """For each candidate, yield a function that returns its fold learners, and its out-of-fold
        outputs."""
        data = self._dataset_with_learner_targets(self.data, self.split_design, link, plan)
        folds = [self.subsampled_fold(fold, plan.rows) for fold in data.folds]
        if recipe.patience:
            for stage in fit_in_stages(
                recipe.candidates[0],
                data,
                folds,
                recipe.varied_setting_values,
                link.learner_output_kind,
            ):
                learners, outputs = zip(*stage, strict=True)
                yield (lambda learners=learners: learners), np.concatenate(outputs)
            return

        def fit(fold: Fold) -> tuple[Any, Array]:
            fits = fit_candidates_on_fold(recipe.candidates, data, fold)
            return fits, fits.predict_held_out(link.learner_output_kind)

        def fit_or_give_up(fold: Fold) -> tuple[Any, Array]:
            """Fit one fold, then give up if the other folds could not finish in time."""
            watch, fitted = Stopwatch(), fit(fold)
            if watch.elapsed() * -(-(len(folds) - 1) // allowed_threads()) > budget.seconds_left():
                budget.cancel()
            return fitted

        early = _FOLDS_BEFORE_ABANDONING if np.isfinite(plan.bar) else len(folds)
        done = [] if self.families[plan.family].is_interruptible else [fit_or_give_up(folds[0])]
        done += parallel_map(fit, folds[len(done) : early])
        if early < len(folds):
            self._abandon_if_far_behind(
                link, np.concatenate([outputs for _, outputs in done], axis=1), plan
            )
            done += parallel_map(fit, folds[early:])
        for i in range(len(recipe.candidates)):
            yield (
                lambda i=i: tuple(fits.fitted_candidate(i) for fits, _ in done),
                np.concatenate([outputs[i] for _, outputs in done]),
            )

    def _dataset_with_learner_targets(
        self, data: Dataset, design: SplitDesign, link: Link, plan: TrialPlan
    ) -> Dataset:
        """Return the dataset with the target and weights that learners train on under this link."""
        data = replace(data, targets=data.targets.per_unit_exposure(self.loss))
        targets, classes = self.task.learner_targets_and_class_count(link, data.targets)
        if (half_life := plan.settings.get("half_life")) and design.time is not None:
            targets = targets.with_resample_counts(design.recency_weights(half_life))
        data = replace(data, targets=self.task.impute_censored(data.targets))  # for the encoders
        return data.with_targets((link.form, half_life), targets, classes)

    def _calibrate_link_and_predict(
        self, link: Link, outputs: Array, targets: Targets
    ) -> tuple[Link, Array]:
        """Calibrate the link on these rows' outputs, and return it with the rows' predictions."""
        in_time_order = self.split_design.time is not None
        link = self.task.calibrate_link(
            link, outputs, targets.per_unit_exposure(self.loss), self.loss, in_time_order
        )
        return link, targets.scale_by_exposure(link(outputs))

    def _abandon_if_far_behind(self, link: Link, path: Array, plan: TrialPlan) -> None:
        """Abandon the trial if every candidate's loss on the first folds is above `plan.bar`."""
        scorer = self.scorer[self.first_folds_slice]
        for outputs in path:
            if (
                not scorer.loss_of_predictions(
                    self._calibrate_link_and_predict(link, outputs, scorer.targets)[1]
                )
                > plan.bar
            ):
                return
        raise _TrialAbandoned

    def refit_best_candidate(
        self,
        plan: TrialPlan,
        result: TrialResult,
        fold: Fold,
        data: Dataset | None = None,
        design: SplitDesign | None = None,
    ) -> Bag:
        """Train the result's best candidate on another fold, of this dataset or of `data`."""
        recipe, link = self.recipe(plan), result.bag.link
        data = self._dataset_with_learner_targets(
            data or self.data, design or self.split_design, link, plan
        )
        stop = result.values[result.best]
        fold = Fold(fold.train, fold.held[:0], fold.inner)
        with serial_blas, np.errstate(all="ignore"):
            if recipe.patience:
                [(learner, _)] = next(
                    fit_in_stages(
                        recipe.candidates[0], data, [fold], [stop], link.learner_output_kind
                    )
                )
            else:
                learner = fit_candidates_on_fold(
                    [recipe.candidates[result.best]], data, fold
                ).fitted_candidate(0)
        return Bag((member_from_learner(learner),), link)
