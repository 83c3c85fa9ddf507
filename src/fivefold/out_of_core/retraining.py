"""Runs a trial from the search again on all the rows: trees on rows binned to one byte a cell, and
other learners on streamed batches.

Each run is paced by the clock. Its learning rate follows the share of its time that has passed, so
the run ends in a finished model however many steps fit.
"""

import math
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.budget import Budget, Expired, Stopwatch
from fivefold.budget.loops import paced_step_fractions
from fivefold.encoding.relevance import evenly_spaced_slice
from fivefold.kernels.threads import allowed_threads, limit_threads, parallel_map
from fivefold.learners.base import as_transformer_list, fitted_classes
from fivefold.learners.trees import BoostedTrees, BoostingRun
from fivefold.optimizers import Adam, CosineDecay
from fivefold.out_of_core.batch_encoding import BatchEncoder, BatchTargetTransformer
from fivefold.out_of_core.dask_shards import ClusterFailed
from fivefold.out_of_core.shard import Shard
from fivefold.out_of_core.shards import LocalShards
from fivefold.out_of_core.spooling import SpooledData
from fivefold.tuning.evaluator import TrialEvaluator
from fivefold.tuning.outcome import Outcome, TrialPlan

_CHECKPOINTS_PER_RUN = 4  # the points in a run at which its learner is scored
_ROWS_FOR_FINDING_BINS = 50_000
_MIN_ROW_SECONDS_FOR_CROSSES = 3e-5  # core seconds; with less, crosses would cost too many rows

# Boosted trees. The total learning rate is the number of rounds times their mean learning rate.
_TOTAL_RATE_ROW_GROWTH_EXPONENT = 0.25  # the total rate grows as this power of the number of rows
_MIN_TOTAL_LEARNING_RATE = 8.0
_MIN_MEAN_LEARNING_RATE = 0.02
_MAX_MEAN_LEARNING_RATE = 0.3
# the rate starts this share above its mean, and ends as far below
_LEARNING_RATE_SPREAD_ABOUT_MEAN = 0.6
_MIN_BOOSTING_ROUNDS = 60  # fewer rows are used if this many rounds would not fit the time
_MAX_ROUNDS_IF_UNTIMED = 200
_THREAD_SPEEDUP_EXPONENT = 0.85  # boosting speeds up as this power of the threads
_TIMING_PROBE_ROUNDS = 4
_TIMING_PROBE_LEAVES = 16  # on few rows, more leaves would take more time than the rows do
_LIGHTGBM_BYTES_PER_ROW = 44  # in addition to the row's cells
_SECONDS_PER_BOOST_CALL = 0.2  # the clock is checked between calls
_MIN_BOOST_CALLS = 20

# Gradient descent on batches.
_TARGET_GRADIENT_STEPS = 3000  # the batch size aims at this many steps
_BATCH_SIZE_RANGE = 256, 4096
_LINEAR_LEARNING_RATE = 0.03
_LINEAR_EPOCHS = 3


class Retraining:
    """Retrains one trial on all the rows. `run` keeps the learners that it has reached, even if
    time runs out or a worker is lost."""

    def __init__(
        self,
        evaluator: TrialEvaluator,
        origin: Outcome,
        data: SpooledData,
        row_of: Array,
        number: int,
    ) -> None:
        assert origin.result is not None
        self.evaluator = evaluator
        self.original_trial = origin
        self.spooled_data = data
        self.train_position_by_sample_row = row_of
        self.original_result, self.family = origin.result, evaluator.families[origin.plan.family]
        self.row_growth_factor = max(
            1.0, data.row_count / min(origin.plan.rows, evaluator.stats.max_train_rows)
        )
        settings = self.family.settings_for_more_rows(
            origin.plan.settings, evaluator.stats, self.row_growth_factor
        )
        self.plan = TrialPlan(
            number, self.family.name, settings, 1.0, evaluator.stats.max_train_rows, 0.0
        )
        self.checkpoints: list[tuple[float, Any, Any]] = []  # (progress, rounds or epochs, learner)
        self.shown_settings: dict[str, float] = {}  # settings that the run chose, for display
        self.rows_trained = 0
        self.cluster_failure = ""  # why the cluster did not finish, if it did not

    def run(self, budget: Budget, until: float = 1.0) -> None:
        """Trains until the progress reaches `until`, where 1 is the whole run."""
        self.stopwatch, self.threads, settings = Stopwatch(), allowed_threads(), self.plan.settings
        short = (
            budget.seconds_left() * self.threads
            < _MIN_ROW_SECONDS_FOR_CROSSES * budget.machine_slowness * self.spooled_data.row_count
        )
        if short and settings.get("crosses") and not self.evaluator.stats.has_identifier_pair:
            self.plan = replace(self.plan, settings=settings | {"crosses": 0})
        try:
            with budget.enforced(), np.errstate(all="ignore"):
                self.recipe = self.evaluator.recipe(self.plan)
                trees = isinstance(self.recipe.candidates[0], BoostedTrees)
                for checkpoint in (
                    self._train_boosted_trees(budget)
                    if trees
                    else self._train_by_gradient_descent(budget)
                ):
                    # Keep only the last learner from each equal part of the run.
                    earlier = math.ceil(_CHECKPOINTS_PER_RUN * checkpoint[0]) - 1
                    self.checkpoints = [
                        one for one in self.checkpoints if _CHECKPOINTS_PER_RUN * one[0] <= earlier
                    ] + [checkpoint]
                    if checkpoint[0] >= until:
                        break
        except Expired:
            pass
        except ClusterFailed as failure:
            self.cluster_failure = str(failure)
        self.core_seconds_used = self.stopwatch.elapsed() * self.threads

    def outcome_from_checkpoints(self) -> Outcome | None:
        """Scores the checkpoints on the sample's held-out rows, as any trial is scored. Returns
        None if there is no checkpoint."""
        if not self.checkpoints:
            return None
        evaluator, data, link = self.evaluator, self.evaluator.data, self.link
        _, values, learners = zip(*self.checkpoints, strict=True)
        Z = self.encoder.encoding(data.X[data.folds[-1].held])

        def outputs(learner: Any) -> Array:
            answers = learner.predict_encoded(Z, link.learner_output_kind)
            return data.outputs_for_all_classes(
                answers, fitted_classes(learner), link.learner_output_kind
            )

        pairs = zip(learners, parallel_map(outputs, learners), strict=True)
        path = ((lambda one=one: (one,), answers) for one, answers in pairs)
        shown = self.shown_settings | {"rows": self.rows_trained}
        recipe = replace(
            self.recipe,
            varied_setting=self.varied_setting,
            varied_setting_values=values,
            patience=0,
            reported_settings=shown,
        )
        result = evaluator.best_on_path(path, self.plan, recipe, link)
        plan = replace(self.plan, rows=self.rows_trained)
        return Outcome(plan, self.core_seconds_used, result, origin=self.original_trial)

    def _learner_with_fitted_encoder_and_y(self, position: int) -> tuple[Any, Array]:
        """Returns the trial's candidate learner at this position, with its encoder fitted, and the
        sample's y on the link's scale."""
        evaluator, data, settings = self.evaluator, self.spooled_data, self.plan.settings
        self.link = evaluator.make_uncalibrated_link(self.plan, self.recipe)
        fold = evaluator.data.folds[-1]
        learner = copy(self.recipe.with_single_value(position).candidates[0])
        recency = None
        if (half_life := settings.get("half_life")) and data.sample_times is not None:
            recency = replace(evaluator.split_design, time=data.sample_times).recency_weights(
                half_life
            )
        parts = evaluator.task, evaluator.loss, self.link, data.mean_weight, recency
        self.target_transformer = BatchTargetTransformer(*parts)
        [steps] = as_transformer_list(learner.features)
        seen = (
            evaluator.data.X,
            evaluator.task.impute_censored(evaluator.targets_per_exposure),
            fold,
            self.train_position_by_sample_row,
        )
        encoder = BatchEncoder.fit_on_sample(steps.steps, *seen, data.sample_times is not None)
        each = data.shards.call_on_each(Shard.target_sums, encoder, self.target_transformer)
        totals = {k: reduce(add, (sums[k] for sums in each)) for k in each[0]}
        self.encoder = encoder.with_recomputed_target_means(totals, evaluator.data.X)
        learner.features_ = [copy(steps)]
        learner.features_[0].encoding_ = self.encoder.encoding
        return learner, evaluator.task.learner_targets_and_class_count(
            self.link, evaluator.targets_per_exposure[fold.train]
        )[0].y

    def _encoded_sample_rows(self, count: int) -> Any:
        data = self.evaluator.data
        train = data.folds[-1].train
        return self.encoder.encoding(data.X[train[evenly_spaced_slice(len(train), count)]])

    def _train_boosted_trees(self, budget: Budget) -> Iterator[tuple[float, int, Any]]:
        shards, self.varied_setting = self.spooled_data.shards, "rounds"
        trees, y = self._learner_with_fitted_encoder_and_y(0)
        trees = trees.with_classes_and_outputs(y)
        examples = self._encoded_sample_rows(_ROWS_FOR_FINDING_BINS)
        start = trees.custom_initial_scores(trees.encode_labels(y), None)
        # Histograms are built twice as fast from a second copy of the bins, laid out by row.
        row_bytes = examples.shape[1] + _LIGHTGBM_BYTES_PER_ROW * trees.outputs_
        share = min(1, shards.memory_limit_bytes / row_bytes / self.spooled_data.row_count)
        if (
            shards.memory_limit_bytes / (row_bytes + examples.shape[1])
            >= self.spooled_data.row_count * share
        ):
            trees.settings = trees.settings | {"force_row_wise": True, "force_col_wise": False}
        binning, round_seconds = 0.0, 0.0
        if budget.is_timed:
            threads = self.threads if isinstance(shards, LocalShards) else shards.total_threads
            each = _binning_and_round_seconds_per_row(
                trees, examples, y[evenly_spaced_slice(len(y), _ROWS_FOR_FINDING_BINS)], start
            )
            binning, round_seconds = (
                seconds * self.spooled_data.row_count / threads**_THREAD_SPEEDUP_EXPONENT
                for seconds in each
            )
            share = min(
                share,
                max(budget.seconds_left(), 0) / (binning + _MIN_BOOSTING_ROUNDS * round_seconds),
            )
        rows = sum(
            shards.call_on_each(
                Shard.build_binned_dataset,
                trees,
                examples,
                self.encoder,
                self.target_transformer,
                share,
            )
        )
        round_seconds *= rows / self.spooled_data.row_count

        tuned = self.original_result.settings
        total_rate = max(tuned["rounds"] * tuned["learning_rate"], _MIN_TOTAL_LEARNING_RATE)
        total_rate *= (
            self.row_growth_factor * rows / self.spooled_data.row_count
        ) ** _TOTAL_RATE_ROW_GROWTH_EXPONENT
        max_rounds = min(
            total_rate / _MIN_MEAN_LEARNING_RATE,
            math.inf if budget.is_timed else _MAX_ROUNDS_IF_UNTIMED,
        )
        step = math.ceil(
            min(
                _SECONDS_PER_BOOST_CALL / round_seconds if round_seconds else math.inf,
                max_rounds / _MIN_BOOST_CALLS,
            )
        )
        calls, total = math.ceil(max_rounds / step), 0.0
        try:
            shards.start_boosting(start)
            run = paced_step_fractions(
                calls, budget, budget.count_that_fits(1, step * round_seconds, calls)
            )
            for done, (first, last) in enumerate(run, 1):
                mean = min(total_rate * (last - first) / step, _MAX_MEAN_LEARNING_RATE)
                rate = mean * (1 + _LEARNING_RATE_SPREAD_ABOUT_MEAN * (1 - first - last))
                total += step * rate
                trees = trees.with_added_trees(
                    step * done, shards.call_on_each(Shard.boost, step, rate)[0]
                )
                self.rows_trained = rows
                self.shown_settings = {"learning_rate": round(total / trees.rounds, 3)}
                if trees.forest_ is not None:
                    yield last, trees.rounds, trees
        finally:
            if isinstance(shards, LocalShards):
                shards.shard.release_booster_and_dataset()

    def _train_by_gradient_descent(self, budget: Budget) -> Iterator[tuple[float, float, Any]]:
        assert isinstance(self.spooled_data.shards, LocalShards)
        shard = self.spooled_data.shards.shard
        rows = self.spooled_data.row_count
        self.varied_setting = "epochs"
        learner, y = self._learner_with_fitted_encoder_and_y(
            (self.original_trial.plan.pinned or [self.original_result.best])[0]
        )
        examples, old = self._encoded_sample_rows(10), learner.optimizer
        epochs = (
            getattr(old, "epochs", _LINEAR_EPOCHS * self.row_growth_factor**0.5)
            / self.row_growth_factor**0.5
        )
        epochs = math.ceil(epochs)
        count = max(_CHECKPOINTS_PER_RUN, shard.batch_count(_effective_row_width(examples)))
        size = int(np.clip(epochs * rows / _TARGET_GRADIENT_STEPS, *_BATCH_SIZE_RANGE))
        if isinstance(old, Adam):  # weight decay acts at every step, and more rows need less of it
            decay = old.weight_decay * size / old.batch_size / self.row_growth_factor
            learner.optimizer = replace(old, batch_size=size, weight_decay=decay)
        else:
            strength = learner.penalty.strength / self.row_growth_factor
            learner.penalty = type(learner.penalty)(strength)
            self.shown_settings = {"strength": strength}
            learner.optimizer = Adam(CosineDecay(_LINEAR_LEARNING_RATE, warmup=0.05), size)
        reached = [0.0, 0]

        def parts() -> Iterator[Any]:
            batches = shard.encoded_batches(
                self.encoder, self.target_transformer, count, range(epochs * count)
            )
            for progress, batch in zip(
                paced_step_fractions(epochs * count, budget), batches, strict=False
            ):
                reached[:] = progress[1], reached[1] + len(batch[1])
                yield *batch, *progress

        some = np.unique(y, return_index=True)[1] if y.dtype.kind != "f" else np.arange(2)
        Z = examples[np.zeros(len(some), np.intp)]
        for fitted in learner.fit_batches(Z, y[some], parts()):
            self.rows_trained = min(rows, int(reached[1]))
            yield reached[0], round(reached[1] / rows, 2), fitted


def _binning_and_round_seconds_per_row(
    trees: BoostedTrees, Z: Array, y: Array, start: Array | None
) -> tuple[float, float]:
    """Returns the seconds for each row to bin it, and to run one round of boosting on it. Both are
    measured on these rows, with one thread."""
    with limit_threads(1):
        watch = Stopwatch()
        binned, y = trees.binned_dataset_from_batches(Z[::10], [len(y)], iter([(Z, y, None)]))
        binning = watch.elapsed()
        boosting = BoostingRun(
            trees, binned, y, start, {"min_data_in_leaf": 1, "num_leaves": _TIMING_PROBE_LEAVES}
        )
        boosting.boost_more_rounds(1)
        watch = Stopwatch()
        boosting.boost_more_rounds(_TIMING_PROBE_ROUNDS)
    deeper = np.log2(2 * (trees.settings or {})["num_leaves"]) / np.log2(2 * _TIMING_PROBE_LEAVES)
    return binning / len(y), deeper * watch.elapsed() / _TIMING_PROBE_ROUNDS / len(y)


def _effective_row_width(Z: Any) -> int:
    """Returns the row width by which batches are sized. For a sparse matrix, that is four times the
    mean number of stored cells in a row."""
    return Z.shape[1] if isinstance(Z, np.ndarray) else 4 * Z.nnz // Z.shape[0] + 1
