"""After a search on a sample of a large table, trains the best trials again on all training rows.

The new trials are scored on the sample's held-out rows, so the blend chooses among them and the
search's own trials on equal terms. The test rows stay sealed.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from contextvars import copy_context
from dataclasses import replace
from itertools import repeat
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.budget import Budget, Expired
from fivefold.errors import Notice
from fivefold.kernels.threads import allowed_threads, limit_threads
from fivefold.options import Options
from fivefold.out_of_core.dask_shards import ClusterFailed, DaskShards
from fivefold.out_of_core.retraining import Retraining
from fivefold.out_of_core.shards import LocalShards, Shards
from fivefold.out_of_core.spooling import SpooledData, spool_training_rows
from fivefold.problem.full_table_split import HELD_OUT, TRAIN, UNUSED, SplitRule
from fivefold.problem.problem import TableProblem
from fivefold.problem.sampling import charged_reading_seconds
from fivefold.runtime.blend import Bag
from fivefold.tuning.members import member_from_learner
from fivefold.tuning.outcome import Outcome
from fivefold.tuning.schedule import Schedule
from fivefold.tuning.search import SearchRecord
from fivefold.tuning.search_result import SearchResult

_MAX_TRAINING_BUDGET_SHARE = 0.8  # matters where the budget has no deadline, as in a refit
_MIN_WEIGHT_TO_RETRAIN = 0.15  # a family's weight in the blend
# Trees gain most from more rows, so they are retrained even with no weight in the blend, if their
# loss is within this share of the best loss.
_MAX_LOSS_GAP_TO_RETRAIN_TREES = 0.1
_HELD_OUT_SCORING_RESERVE_SHARE = 0.03
_MIN_RETRAINING_PROGRESS = 0.75  # a second run must get this far to replace the first
_POLL_SECONDS = 0.2


class AllRowsTrainer:
    """Trains a search's best trials again on all the rows of a table that was sampled.

    `problem` and `search_record` start as the search's. Training adds new category levels to
    `problem`, and the new trials to `search_record`.
    """

    def __init__(
        self, problem: TableProblem, record: SearchRecord, options: Options, client: Any = None
    ) -> None:
        assert problem.sample is not None and problem.sample.source is not None
        self.problem = problem
        self.search_record = record
        self.options = options
        self.dask_client = client
        self.sample, self.source = problem.sample, problem.sample.source
        self.split_rule = SplitRule.from_sampled_problem(problem, options.test_size, options.seed)
        self.unsampled_row_hashes: Array | None = None  # of the training rows outside the sample
        self.available_row_count = 0.0  # how many rows there were to train on
        self.notices: list[Notice] = []
        # Each checkpoint is given as a share of the trial's run.
        self._checkpoint_progress_by_trial: dict[int, list[float]] = {}
        # Members are trained a second time to include the held-out rows, which in time order are
        # the latest, or the test rows under `refit_all`.
        self.needs_pass_with_later_rows = bool(
            self.split_rule.time_boundaries or (problem.refits_with_test_rows and problem.test)
        )
        self._seconds_per_training = 0.0

    def train(self, budget: Budget, watch: Callable[[list[Outcome]], None]) -> None:
        record, schedule = self.search_record, self.search_record.schedule
        schedule.update_outcomes(record.outcomes)
        schedule.evaluator.data.cache.clear()
        self._seconds_per_training = min(
            budget.seconds_left(), budget.share_in_seconds(_MAX_TRAINING_BUDGET_SHARE)
        ) / (1 + self.needs_pass_with_later_rows)
        if (
            record.interrupted
            or self._seconds_per_training <= 0
            or not (trials := self._trials_to_retrain(schedule))
        ):
            return
        runs = self._train_in_background(
            trials, TRAIN, budget.child(self._seconds_per_training), lambda: watch(record.outcomes)
        )
        outcomes = []
        for run in runs:
            with self._errors_as_notices():
                if outcome := run.outcome_from_checkpoints():
                    outcomes.append(replace(outcome, finished=budget.elapsed()))
                    self._checkpoint_progress_by_trial[outcome.plan.number] = [
                        point for point, *_ in run.checkpoints
                    ]
        self.search_record = replace(self.search_record, outcomes=[*record.outcomes, *outcomes])

    def retrain_with_later_rows(
        self, search_result: SearchResult, with_test: bool, budget: Budget
    ) -> dict[int, Bag]:
        """Trains again each member that was trained on all rows, adding the held-out rows and, if
        `with_test`, the test rows. Returns the new bags by their position in the blend."""
        members = {k: one for k, one in enumerate(search_result.members) if one[0].origin}
        if not members or not self.needs_pass_with_later_rows:
            return {}
        trials = [outcome.origin for outcome, *_ in members.values() if outcome.origin]
        until = [
            self._checkpoint_progress_by_trial[o.plan.number][result.best]
            for o, result, _ in members.values()
        ]
        side, bags = UNUSED if with_test else HELD_OUT, {}
        runs = self._train_in_background(
            trials, side, budget.child(self._seconds_per_training), lambda: None, until
        )
        for (k, (_, result, _)), run, point in zip(members.items(), runs, until, strict=False):
            if run.checkpoints and run.checkpoints[-1][0] >= _MIN_RETRAINING_PROGRESS * point:
                bags[k] = Bag((member_from_learner(run.checkpoints[-1][2]),), result.bag.link)
        if len(bags) < len(members):
            self._warn_unfinished("there was no time to train every member on the last rows")
        return bags

    def _trials_to_retrain(self, schedule: Schedule) -> list[Outcome]:
        """Returns the best trial of each promising family. If the only such family is the neural
        network, a spare thread may get that family's second-best trial."""
        families, weights = schedule.evaluator.families, dict[str, float]()
        pairs = sorted(
            zip(schedule.completed_trials, schedule.blend_weights, strict=True),
            key=lambda p: p[0][1].loss,
        )
        ranked = [done for done, _ in pairs if families[done[0].plan.family].supports_out_of_core]
        for (outcome, _), weight in pairs:
            weights[outcome.plan.family] = weights.get(outcome.plan.family, 0) + weight
        best = {outcome.plan.family: (outcome, result) for outcome, result in reversed(ranked)}
        if not best or (self._on_cluster and "trees" in best):
            return [best["trees"][0]] if best else []
        least = ranked[0][1].loss
        chosen = [
            outcome
            for name, (outcome, result) in sorted(best.items(), key=lambda pair: pair[1][1].loss)
            if weights[name] >= _MIN_WEIGHT_TO_RETRAIN
            or result.loss
            <= least + _MAX_LOSS_GAP_TO_RETRAIN_TREES * abs(least) * (name == "trees")
        ]
        if len(chosen) < min(2, allowed_threads()) and chosen[0].plan.family == "mlp":
            first, result = best["mlp"]
            epoch_seconds = (
                first.seconds / first.plan.rows / result.values[-1] * self.problem.rows_read
            )
            # With longer epochs, the spare thread is better spent on the first network's batches.
            if epoch_seconds < self._seconds_per_training / 2:
                chosen += [outcome for outcome, _ in ranked if outcome.plan.family == "mlp"][1:2]
        return chosen[: max(2, allowed_threads())]

    @property
    def _on_cluster(self) -> bool:
        given = self.source.path_query_or_frame
        return (
            bool(self.dask_client) and isinstance(given, str | os.PathLike) and os.path.isdir(given)
        )

    @contextmanager
    def _open_shards(self, trials: Sequence[Outcome], budget: Budget) -> Iterator[Shards]:
        if self._on_cluster and trials[0].plan.family == "trees":
            with closing(
                DaskShards(self.dask_client, os.fsdecode(self.source.path_query_or_frame), budget)
            ) as workers:
                try:
                    workers.create_shards_on_workers()
                except ClusterFailed as failure:
                    message = f"All the rows were trained on by this machine alone, as {failure}."
                    self.notices.append(Notice("cluster_failed", message))
                else:
                    yield workers
                    return
        budget.stopwatch.add_seconds(
            charged_reading_seconds(self.sample, budget) - self.sample.reading_seconds
        )
        with closing(LocalShards(self.source)) as local:
            yield local

    def _train_in_background(
        self,
        trials: Sequence[Outcome],
        side: int,
        budget: Budget,
        watch: Callable[[], None],
        until: Sequence[float] = (),
    ) -> list[Retraining]:
        """Trains on a background thread, so that this thread can show progress and catch Ctrl-C."""
        runs: list[Retraining] = []

        def work() -> None:
            with (
                self._errors_as_notices(),
                budget.enforced(),
                self._open_shards(trials, budget) as shards,
            ):
                data = spool_training_rows(self.problem, self.split_rule, side, shards, budget)
                runs.extend(self._build_retrainings(trials, data))
                self._train_concurrently(
                    runs,
                    budget.child(scoring=budget.share_in_seconds(_HELD_OUT_SCORING_RESERVE_SHARE)),
                    until,
                )
                if any(run.checkpoints for run in runs):
                    self._adopt_extended_schema(data, runs[0])

        with ThreadPoolExecutor(1, "fivefold-all-rows") as pool:
            running = pool.submit(copy_context().run, work)
            try:
                while (
                    wait([running], _POLL_SECONDS).not_done and not budget.stop_request.is_requested
                ):
                    watch()
            except KeyboardInterrupt:
                self.search_record = replace(self.search_record, interrupted=True)
            finally:
                budget.cancel()
        if budget.stop_request.is_requested:
            self.search_record = replace(self.search_record, interrupted=True)
        running.result()
        for run in (run for run in runs if run.cluster_failure):
            self._warn_cluster_failed(run.cluster_failure, bool(run.checkpoints))
        return runs

    def _train_concurrently(
        self, runs: list[Retraining], budget: Budget, until: Sequence[float]
    ) -> None:
        """Runs the trainings concurrently. A network or a linear model gets one thread, unless it
        runs alone, and trees get the remaining threads."""
        threads = allowed_threads()

        def train(run: Retraining, point: float, own: Budget) -> None:
            spreads = run.plan.family == "trees" or len(runs) == 1
            with (
                limit_threads(max(1, threads - len(runs) + 1) if spreads else 1),
                self._errors_as_notices(),
            ):
                run.run(own, point)

        with ThreadPoolExecutor(min(threads, len(runs)), "fivefold-all-rows") as pool:
            for k, (run, point) in enumerate(zip(runs, until or repeat(1.0), strict=False), 1):
                in_turn = budget.child(budget.seconds_left() * k / len(runs))
                pool.submit(
                    copy_context().run, train, run, point, in_turn if threads == 1 else budget
                )

    def _build_retrainings(self, trials: Sequence[Outcome], data: SpooledData) -> list[Retraining]:
        evaluator, fold = self.search_record.schedule.evaluator, self.problem.folds[-1]
        rows = replace(evaluator.data.X, columns=data.columns)
        evaluator = replace(evaluator, data=replace(evaluator.data, X=rows))
        row_of = np.full(len(self.sample.positions), -1)
        row_of[self.split_rule.positions_in_sample(self.problem.train.positions[fold.train])] = (
            range(len(fold.train))
        )
        first = max(outcome.plan.number for outcome in self.search_record.outcomes) + 1
        return [Retraining(evaluator, one, data, row_of, k) for k, one in enumerate(trials, first)]

    def _adopt_extended_schema(self, data: SpooledData, run: Retraining) -> None:
        """Switches to the schema that includes the category levels found outside the sample."""
        self.problem = replace(self.problem, schema=data.schema, rows=run.evaluator.data.X)
        self.search_record.schedule.evaluator = run.evaluator
        self.unsampled_row_hashes = data.unsampled_row_hashes
        self.available_row_count = self.available_row_count or data.row_count / data.kept_share

    @contextmanager
    def _errors_as_notices(self) -> Iterator[None]:
        """A context that turns any error into a warning, so that the sample's model is kept."""
        try:
            yield
        except Expired:
            pass
        except ClusterFailed as failure:
            self._warn_cluster_failed(str(failure), False)
        except Exception as error:
            self._warn_unfinished(f"{type(error).__name__}: {error}")

    def _warn_unfinished(self, cause: str) -> None:
        message = f"Training on all the rows did not finish: {cause.rstrip('.')}."
        self.notices.append(Notice("all_rows_failed", message))

    def _warn_cluster_failed(self, cause: str, has_trees: bool) -> None:
        kept = "The trees that had been grown were kept" if has_trees else "No trees were grown"
        message = f"Training on the Dask cluster ended early, as {cause}. {kept}. See its logs."
        self.notices.append(Notice("cluster_failed", message))
