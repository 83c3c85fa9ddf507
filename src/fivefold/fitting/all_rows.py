"""After a search on a sample: its best trials are run again on all the training rows.

They are scored on the sample's held rows, so the blend chooses among them and the search's own
trials alike. The test rows stay sealed.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager, suppress
from contextvars import copy_context
from dataclasses import replace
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

_SEARCH_SHARE, _MORE_IF_LEVEL = 0.22, 0.25  # of the budget; more, if the learning curve is level
_LEVEL = 0.02  # of the loss: a curve that promises less from all the rows is nearly level
_AMPLE = 4  # times the leader's seconds for a row: what training on all the rows should be left
_MOST_SHARE = 0.8  # of the budget, where no end is set for it, as in a refit
_WORTH_RETRAINING = 0.15  # a family's weight in the blend
_NEAR = 0.1  # of the best loss: trees so near need no weight, as they gain most from rows
_SCORING = 0.03  # of the time, to score what was trained
_POLL = 0.2


def all_rows_seconds(problem: TableProblem, budget: Budget, others: float) -> float:
    """What to keep back from the search, beside so many seconds for `others`."""
    return max(0.0, (1 - _SEARCH_SHARE) * budget.seconds - others) * problem.extends


def more_search_seconds(problem: TableProblem, budget: Budget, schedule: Schedule) -> float:
    """What the search gets back of that, by its leader's learning curve.

    If the loss is a + b / √rows, what a quarter of the sample loses is all that more rows can gain.
    """
    if not schedule.done:
        return 0.0
    evaluator, (outcome, result) = schedule.evaluator, min(schedule.done, key=lambda d: d[1].loss)
    rows, fold = min(outcome.plan.rows, evaluator.stats.rows), evaluator.data.folds[-1]
    needed = _AMPLE * outcome.seconds / allowed() * problem.rows_read / rows
    spare = min(_MORE_IF_LEVEL * budget.seconds, budget.left() - needed)
    if spare <= outcome.seconds or not evaluator.families[outcome.plan.family].minds_deadline:
        return 0.0
    with suppress(Expired, ValueError), budget.child(outcome.seconds).enforced():
        bag = evaluator.refit(outcome.plan, result, evaluator.subsampled(fold, rows // 4))
        held = evaluator.data.X[fold.held]
        lost = evaluator.scorer.loss_of(held.exposed(bag.predict(held, {}))) - result.loss
        gain = lost * (1 - np.sqrt(rows / problem.rows_read)) / (abs(result.loss) or 1)
        return float(spare * np.clip(1 - gain / _LEVEL, 0, 1))
    return 0.0


class AllRows:
    """`problem` and `record` are the search's, with what this step adds to them."""

    def __init__(
        self, problem: TableProblem, record: SearchRecord, options: Options, client: Any = None
    ) -> None:
        assert problem.sample is not None and problem.sample.source is not None
        self.problem, self.record, self.options, self.client = problem, record, options, client
        self.sample, self.source = problem.sample, problem.sample.source
        self.rule = SplitRule.of(problem, options.test_size, options.seed)
        self.hashes: Array | None = None  # of the further rows that were learned from
        self.available = 0.0  # how many rows there were to train on
        self.notices: list[Notice] = []
        self._points: dict[int, list[float]] = {}  # by trial: how far through its run each stop is
        # In time order the held rows are the latest, so the members are trained again with them.
        self.twice = problem.refits_all or self.rule.times is not None

    def train(self, budget: Budget, watch: Callable[[list[Outcome]], None]) -> None:
        record, schedule = self.record, self.record.schedule
        schedule.learn(record.outcomes)
        schedule.evaluator.data.cache.clear()
        if record.interrupted or not (origins := self._origins(schedule)):
            return
        seconds = min(budget.left(), budget.share(_MOST_SHARE)) / (1 + self.twice)
        runs = self._run(origins, TRAIN, budget.child(seconds), lambda: watch(record.outcomes))
        outcomes = []
        for run in runs:
            with self._noticing():
                if outcome := run.outcome():
                    outcomes.append(replace(outcome, finished=budget.elapsed()))
                    self._points[outcome.plan.number] = [point for point, *_ in run.stops]
        self.record = replace(self.record, outcomes=[*record.outcomes, *outcomes])

    def retrained(self, found: SearchResult, with_test: bool, budget: Budget) -> dict[int, Bag]:
        """By place in the blend: its members of all rows, trained on the later rows too."""
        own = {k: one for k, one in enumerate(found.members) if one[0].origin}
        if not own or not self.twice:
            return {}
        origins = [outcome.origin for outcome, *_ in own.values() if outcome.origin]
        until = [self._points[o.plan.number][result.best] for o, result, _ in own.values()]
        seconds = min(budget.left(), budget.share(_MOST_SHARE / 2))
        side, bags = UNUSED if with_test else HELD, {}
        runs = self._run(origins, side, budget.child(seconds), lambda: None, until)
        for (k, (_, result, _)), run, point in zip(own.items(), runs, until, strict=False):
            if run.stops and run.stops[-1][0] >= point:
                bags[k] = Bag((member_of(run.stops[-1][2]),), result.bag.link)
        if len(bags) < len(own):
            self._say("the last rows were not learned from by every member, for lack of time")
        return bags

    def _origins(self, schedule: Schedule) -> list[Outcome]:
        """The best trial of each family that is worth it, and for a spare thread the next best."""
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
        """On another thread, so that this one shows progress and hears Ctrl-C."""
        runs: list[Retraining] = []

        def work() -> None:
            with self._noticing(), budget.enforced(), self._shards(origins, budget) as shards:
                data = spooled(self.problem, self.rule, side, shards, budget)
                runs.extend(self._retrainings(origins, data))
                _side_by_side(runs, budget.child(scoring=budget.share(_SCORING)), until, self)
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
        """From here on, rows are read with the further levels."""
        self.problem = replace(self.problem, schema=data.schema, rows=run.evaluator.data.X)
        self.record.schedule.evaluator, self.hashes = run.evaluator, data.hashes
        self.available = self.available or data.rows / data.share

    @contextmanager
    def _noticing(self) -> Iterator[None]:
        """Whatever goes wrong here, the sample's model stands."""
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
        kept = "The trees that had been grown were kept" if has_trees else "It gave no trees"
        message = f"Training on the Dask cluster ended early, as {cause}. {kept}. See its logs."
        self.notices.append(Notice("cluster_failed", message))


def _side_by_side(
    runs: list[Retraining], budget: Budget, until: Sequence[float], step: AllRows
) -> None:
    """A network or a linear model takes one thread, and trees take the rest."""
    threads, points = allowed(), [*until, *[1.0] * len(runs)]

    def run(position: int, own: Budget) -> None:
        trees = runs[position].plan.family == "trees"
        with limit(max(1, threads - len(runs) + 1) if trees else 1), step._noticing():
            runs[position].run(own, points[position])

    if threads < len(runs):
        for position in range(len(runs)):
            run(position, budget.child(budget.left() / (len(runs) - position)))
        return
    with ThreadPoolExecutor(len(runs), "fivefold-all-rows") as pool:
        for position in range(len(runs)):
            pool.submit(copy_context().run, run, position, budget)


def reach_notices(
    problem: TableProblem, step: AllRows | None, found: SearchResult, budget: Budget
) -> list[Notice]:
    """How many rows the model learned from, if that is not all."""
    if problem.sample is None or problem.roles.subject:
        return []
    read, searched = problem.rows_read, len(problem.rows)
    if step is None:
        message = (
            f"Of {read:,} rows, a random {len(problem.sample.positions):,} were held, and the "
            f"search learned from {searched:,} of those. To hold more, give max_rows."
        )
        return [Notice("sampled", message)]
    tried = [o for o in step.record.outcomes if o.origin and o.result]
    if not tried:
        message = f"The model learned from a random {searched:,} of {read:,} rows. " + (
            "See the other warnings." if step.notices else "To reach more, raise the budget."
        )
        return [*step.notices, Notice("sampled", message)]
    fullest = max(tried, key=lambda outcome: outcome.plan.rows)
    if (reached := fullest.plan.rows) >= 0.999 * step.available:
        return step.notices
    assert fullest.result and fullest.origin and fullest.origin.result
    # The loss is taken to be a + b / √rows, through this trial's two sizes.
    small, loss = min(fullest.origin.plan.rows, searched), fullest.result.loss
    steps = np.diff(np.array([small, reached, step.available]) ** -0.5)
    gain = (fullest.origin.result.loss - loss) * steps[1] / min(steps[0], -1e-9) / (abs(loss) or 1)
    worth = f"up to about {min(gain, 0.99):.1%}" if gain >= 0.001 else "under 0.1%"
    longer = f"a budget of about {budget.seconds * step.available / reached:,.0f} s"
    message = (
        f"The model learned from {reached:,} of about {step.available:,.0f} training rows. By its "
        f"learning curve, all of them would lower its {found.evaluator.scorer.steering.name} by "
        f"{worth}. That needs {longer if budget.timed else 'more memory'}"
        f"{', and the memory for them' * budget.timed}."
    )
    return [*step.notices, Notice("sampled", message)]
