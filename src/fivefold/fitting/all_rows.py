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
from fivefold.kernels.threads import allowed, limit
from fivefold.options import Options
from fivefold.out_of_core.passes import Spooled, spooled
from fivefold.out_of_core.shards import Local, Shards
from fivefold.out_of_core.training import Retraining
from fivefold.out_of_core.workers import ClusterFailed, Workers
from fivefold.problem.problem import TableProblem
from fivefold.problem.sampling import charged_reading
from fivefold.problem.sides import HELD, TRAIN, UNUSED, SplitRule
from fivefold.runtime.blend import Bag
from fivefold.tuning.finish import SearchResult
from fivefold.tuning.members import member_of
from fivefold.tuning.outcome import Outcome
from fivefold.tuning.schedule import Schedule
from fivefold.tuning.search import SearchRecord

_MOST_SHARE = 0.8  # matters where the budget has no deadline, as in a refit
_WORTH_RETRAINING = 0.15  # a family's weight in the blend
# Trees gain most from more rows, so they are retrained even with no weight in the blend, if their
# loss is within this share of the best loss.
_NEAR = 0.1
_SCORING = 0.03
_FAR_ENOUGH = 0.75  # a second run must get this far to replace the first
_POLL = 0.2


class AllRows:
    """Trains a search's best trials again on all the rows of a table that was sampled.

    `problem` and `record` start as the search's. Training adds new category levels to `problem`,
    and the new trials to `record`.
    """

    def __init__(
        self, problem: TableProblem, record: SearchRecord, options: Options, client: Any = None
    ) -> None:
        assert problem.sample is not None and problem.sample.source is not None
        self.problem, self.record, self.options, self.client = problem, record, options, client
        self.sample, self.source = problem.sample, problem.sample.source
        self.rule = SplitRule.of(problem, options.test_size, options.seed)
        self.hashes: Array | None = None  # of the training rows outside the sample
        self.available = 0.0  # how many rows there were to train on
        self.notices: list[Notice] = []
        self._points: dict[int, list[float]] = {}  # as shares of the trial's run
        # Members are trained a second time to include the held-out rows, which in time order are
        # the latest, or the test rows under `refit_all`.
        self.twice = bool(self.rule.times or (problem.refits_all and problem.test))
        self._seconds = 0.0

    def train(self, budget: Budget, watch: Callable[[list[Outcome]], None]) -> None:
        record, schedule = self.record, self.record.schedule
        schedule.learn(record.outcomes)
        schedule.evaluator.data.cache.clear()
        self._seconds = min(budget.left(), budget.share(_MOST_SHARE)) / (1 + self.twice)
        if record.interrupted or self._seconds <= 0 or not (origins := self._origins(schedule)):
            return
        runs = self._run(
            origins, TRAIN, budget.child(self._seconds), lambda: watch(record.outcomes)
        )
        outcomes = []
        for run in runs:
            with self._noticing():
                if outcome := run.outcome():
                    outcomes.append(replace(outcome, finished=budget.elapsed()))
                    self._points[outcome.plan.number] = [point for point, *_ in run.stops]
        self.record = replace(self.record, outcomes=[*record.outcomes, *outcomes])

    def retrained(self, found: SearchResult, with_test: bool, budget: Budget) -> dict[int, Bag]:
        """Trains again each member that was trained on all rows, adding the held-out rows and, if
        `with_test`, the test rows. Returns the new bags by their position in the blend."""
        own = {k: one for k, one in enumerate(found.members) if one[0].origin}
        if not own or not self.twice:
            return {}
        origins = [outcome.origin for outcome, *_ in own.values() if outcome.origin]
        until = [self._points[o.plan.number][result.best] for o, result, _ in own.values()]
        side, bags = UNUSED if with_test else HELD, {}
        runs = self._run(origins, side, budget.child(self._seconds), lambda: None, until)
        for (k, (_, result, _)), run, point in zip(own.items(), runs, until, strict=False):
            if run.stops and run.stops[-1][0] >= _FAR_ENOUGH * point:
                bags[k] = Bag((member_of(run.stops[-1][2]),), result.bag.link)
        if len(bags) < len(own):
            self._say("there was no time to train every member on the last rows")
        return bags

    def _origins(self, schedule: Schedule) -> list[Outcome]:
        """Returns the best trial of each promising family. If the only such family is the neural
        network, a spare thread may get that family's second-best trial."""
        families, weights = schedule.evaluator.families, dict[str, float]()
        pairs = sorted(
            zip(schedule.done, schedule.weights, strict=True), key=lambda p: p[0][1].loss
        )
        ranked = [done for done, _ in pairs if families[done[0].plan.family].streams]
        for (outcome, _), weight in pairs:
            weights[outcome.plan.family] = weights.get(outcome.plan.family, 0) + weight
        best = {outcome.plan.family: (outcome, result) for outcome, result in reversed(ranked)}
        if not best or (self._on_cluster and "trees" in best):
            return [best["trees"][0]] if best else []
        least = ranked[0][1].loss
        chosen = [
            outcome
            for name, (outcome, result) in sorted(best.items(), key=lambda pair: pair[1][1].loss)
            if weights[name] >= _WORTH_RETRAINING
            or result.loss <= least + _NEAR * abs(least) * (name == "trees")
        ]
        if len(chosen) < min(2, allowed()) and chosen[0].plan.family == "mlp":
            first, result = best["mlp"]
            an_epoch = first.seconds / first.plan.rows / result.values[-1] * self.problem.rows_read
            # With longer epochs, the spare thread is better spent on the first network's batches.
            if an_epoch < self._seconds / 2:
                chosen += [outcome for outcome, _ in ranked if outcome.plan.family == "mlp"][1:2]
        return chosen[: max(2, allowed())]

    @property
    def _on_cluster(self) -> bool:
        given = self.source.given
        return bool(self.client) and isinstance(given, str | os.PathLike) and os.path.isdir(given)

    @contextmanager
    def _shards(self, origins: Sequence[Outcome], budget: Budget) -> Iterator[Shards]:
        if self._on_cluster and origins[0].plan.family == "trees":
            with closing(Workers(self.client, os.fsdecode(self.source.given), budget)) as workers:
                try:
                    workers.open()
                except ClusterFailed as failure:
                    message = f"All the rows were trained on by this machine alone, as {failure}."
                    self.notices.append(Notice("cluster_failed", message))
                else:
                    yield workers
                    return
        budget.watch.add(charged_reading(self.sample, budget) - self.sample.reading_seconds)
        with closing(Local(self.source)) as local:
            yield local

    def _run(
        self,
        origins: Sequence[Outcome],
        side: int,
        budget: Budget,
        watch: Callable[[], None],
        until: Sequence[float] = (),
    ) -> list[Retraining]:
        """Trains on a background thread, so that this thread can show progress and catch Ctrl-C."""
        runs: list[Retraining] = []

        def work() -> None:
            with self._noticing(), budget.enforced(), self._shards(origins, budget) as shards:
                data = spooled(self.problem, self.rule, side, shards, budget)
                runs.extend(self._retrainings(origins, data))
                self._side_by_side(runs, budget.child(scoring=budget.share(_SCORING)), until)
                if any(run.stops for run in runs):
                    self._adopt(data, runs[0])

        with ThreadPoolExecutor(1, "fivefold-all-rows") as pool:
            running = pool.submit(copy_context().run, work)
            try:
                while wait([running], _POLL).not_done and not budget.stop.asked:
                    watch()
            except KeyboardInterrupt:
                self.record = replace(self.record, interrupted=True)
            finally:
                budget.cancel()
        if budget.stop.asked:
            self.record = replace(self.record, interrupted=True)
        running.result()
        for run in (run for run in runs if run.failure):
            self._cluster_failed(run.failure, bool(run.stops))
        return runs

    def _side_by_side(self, runs: list[Retraining], budget: Budget, until: Sequence[float]) -> None:
        """Runs the trainings concurrently. A network or a linear model gets one thread, unless it
        runs alone, and trees get the remaining threads."""
        threads = allowed()

        def train(run: Retraining, point: float, own: Budget) -> None:
            spreads = run.plan.family == "trees" or len(runs) == 1
            with limit(max(1, threads - len(runs) + 1) if spreads else 1), self._noticing():
                run.run(own, point)

        with ThreadPoolExecutor(min(threads, len(runs)), "fivefold-all-rows") as pool:
            for k, (run, point) in enumerate(zip(runs, until or repeat(1.0), strict=False), 1):
                in_turn = budget.child(budget.left() * k / len(runs))
                pool.submit(
                    copy_context().run, train, run, point, in_turn if threads == 1 else budget
                )

    def _retrainings(self, origins: Sequence[Outcome], data: Spooled) -> list[Retraining]:
        evaluator, fold = self.record.schedule.evaluator, self.problem.folds[-1]
        rows = replace(evaluator.data.X, columns=data.columns)
        evaluator = replace(evaluator, data=replace(evaluator.data, X=rows))
        row_of = np.full(len(self.sample.positions), -1)
        row_of[self.rule.in_sample(self.problem.train.positions[fold.train])] = range(
            len(fold.train)
        )
        first = max(outcome.plan.number for outcome in self.record.outcomes) + 1
        return [Retraining(evaluator, one, data, row_of, k) for k, one in enumerate(origins, first)]

    def _adopt(self, data: Spooled, run: Retraining) -> None:
        """Switches to the schema that includes the category levels found outside the sample."""
        self.problem = replace(self.problem, schema=data.schema, rows=run.evaluator.data.X)
        self.record.schedule.evaluator, self.hashes = run.evaluator, data.hashes
        self.available = self.available or data.rows / data.share

    @contextmanager
    def _noticing(self) -> Iterator[None]:
        """A context that turns any error into a warning, so that the sample's model is kept."""
        try:
            yield
        except Expired:
            pass
        except ClusterFailed as failure:
            self._cluster_failed(str(failure), False)
        except Exception as error:
            self._say(f"{type(error).__name__}: {error}")

    def _say(self, cause: str) -> None:
        message = f"Training on all the rows did not finish: {cause.rstrip('.')}."
        self.notices.append(Notice("all_rows_failed", message))

    def _cluster_failed(self, cause: str, has_trees: bool) -> None:
        kept = "The trees that had been grown were kept" if has_trees else "No trees were grown"
        message = f"Training on the Dask cluster ended early, as {cause}. {kept}. See its logs."
        self.notices.append(Notice("cluster_failed", message))
