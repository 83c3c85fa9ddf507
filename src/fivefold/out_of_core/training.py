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
from fivefold.budget.loops import stretches
from fivefold.encoding.relevance import spaced
from fivefold.kernels.threads import allowed, limit, parallel_map
from fivefold.learners.base import as_steps, known_to
from fivefold.learners.trees import BoostedTrees, Boosting
from fivefold.optimizers import Adam, CosineDecay
from fivefold.out_of_core.features import BatchEncoder, BatchTargets
from fivefold.out_of_core.passes import Spooled
from fivefold.out_of_core.shard import Shard
from fivefold.out_of_core.shards import Local
from fivefold.out_of_core.workers import ClusterFailed
from fivefold.tuning.evaluator import TrialEvaluator
from fivefold.tuning.outcome import Outcome, Plan

_STOPS = 4  # the points in a run at which its learner is scored
_EXAMPLES = 50_000
_A_CROSSED_ROW = 3e-5  # core seconds; with less, crosses would cost too many rows

# Boosted trees. The total learning rate is the number of rounds times their mean learning rate.
_PATH_GROWTH = 0.25  # the total rate grows as this power of the number of rows
_LEAST_PATH = 8.0
_LEAST_RATE = 0.02
_MOST_RATE = 0.3
_FALL = 0.6  # the rate starts this share above its mean, and ends as far below
_FEWEST_ROUNDS = 60  # fewer rows are used if this many rounds would not fit the time
_COUNTED_ROUNDS = 200
_SCALING = 0.85  # boosting speeds up as this power of the threads
_PROBE_ROUNDS = 4
_PROBE_LEAVES = 16  # on few rows, more leaves would take more time than the rows do
_A_ROW = 44  # in addition to the row's cells
_A_CALL = 0.2  # the clock is checked between calls
_FEWEST_CALLS = 20

# Gradient descent on batches.
_STEPS = 3000  # the batch size aims at this many steps
_BATCH_SIZES = 256, 4096
_LINEAR_RATE = 0.03
_LINEAR_EPOCHS = 3


class Retraining:
    """Retrains one trial on all the rows. `run` keeps the learners that it has reached, even if
    time runs out or a worker is lost."""

    def __init__(
        self, evaluator: TrialEvaluator, origin: Outcome, data: Spooled, row_of: Array, number: int
    ) -> None:
        assert origin.result is not None
        self.evaluator, self.origin, self.data, self.row_of = evaluator, origin, data, row_of
        self.result, self.family = origin.result, evaluator.families[origin.plan.family]
        self.growth = max(1.0, data.rows / min(origin.plan.rows, evaluator.stats.rows))
        settings = self.family.for_more_rows(origin.plan.settings, evaluator.stats, self.growth)
        self.plan = Plan(number, self.family.name, settings, 1.0, evaluator.stats.rows, 0.0)
        self.stops: list[tuple[float, Any, Any]] = []  # (progress, rounds or epochs, learner)
        self.shown: dict[str, float] = {}  # settings that the run chose, for display
        self.rows = 0
        self.failure = ""  # why the cluster did not finish, if it did not

    def run(self, budget: Budget, until: float = 1.0) -> None:
        """Trains until the progress reaches `until`, where 1 is the whole run."""
        self.watch, self.threads, settings = Stopwatch(), allowed(), self.plan.settings
        short = budget.left() * self.threads < _A_CROSSED_ROW * budget.slowness * self.data.rows
        if short and settings.get("crosses") and not self.evaluator.stats.identifier_pairs:
            self.plan = replace(self.plan, settings=settings | {"crosses": 0})
        try:
            with budget.enforced(), np.errstate(all="ignore"):
                self.recipe = self.evaluator.recipe(self.plan)
                trees = isinstance(self.recipe.candidates[0], BoostedTrees)
                for stop in self._boosted(budget) if trees else self._descended(budget):
                    # Keep only the last learner from each equal part of the run.
                    earlier = math.ceil(_STOPS * stop[0]) - 1
                    self.stops = [one for one in self.stops if _STOPS * one[0] <= earlier] + [stop]
                    if stop[0] >= until:
                        break
        except Expired:
            pass
        except ClusterFailed as failure:
            self.failure = str(failure)
        self.seconds = self.watch.elapsed() * self.threads

    def outcome(self) -> Outcome | None:
        """Scores the checkpoints on the sample's held-out rows, as any trial is scored. Returns
        None if there is no checkpoint."""
        if not self.stops:
            return None
        evaluator, data, link = self.evaluator, self.evaluator.data, self.link
        _, values, learners = zip(*self.stops, strict=True)
        Z = self.encoder.encoding(data.X[data.folds[-1].held])

        def outputs(learner: Any) -> Array:
            answers = learner.predict_encoded(Z, link.output)
            return data.among_all(answers, known_to(learner), link.output)

        pairs = zip(learners, parallel_map(outputs, learners), strict=True)
        path = ((lambda one=one: (one,), answers) for one, answers in pairs)
        shown = self.shown | {"rows": self.rows}
        recipe = replace(self.recipe, varied=self.varied, values=values, patience=0, shown=shown)
        result = evaluator.best_on(path, self.plan, recipe, link)
        plan = replace(self.plan, rows=self.rows)
        return Outcome(plan, self.seconds, result, origin=self.origin)

    def _prepared(self, position: int) -> tuple[Any, Array]:
        """Returns the trial's candidate learner at this position, with its encoder fitted, and the
        sample's y on the link's scale."""
        evaluator, data, settings = self.evaluator, self.data, self.plan.settings
        self.link, fold = evaluator.link(self.plan, self.recipe), evaluator.data.folds[-1]
        learner = copy(self.recipe.narrowed(position).candidates[0])
        recency = None
        if (half_life := settings.get("half_life")) and data.times is not None:
            recency = replace(evaluator.design, time=data.times).recency(half_life)
        parts = evaluator.task, evaluator.loss, self.link, data.mean_weight, recency
        self.targets, [steps] = BatchTargets(*parts), as_steps(learner.features)
        seen = evaluator.data.X, evaluator.task.completed(evaluator.rates), fold, self.row_of
        encoder = BatchEncoder.fitted(steps.steps, *seen, data.times is not None)
        each = data.shards.each(Shard.totals, encoder, self.targets)
        totals = {k: reduce(add, (own[k] for own in each)) for k in each[0]}
        self.encoder = encoder.with_totals(totals, evaluator.data.X)
        learner.features_ = [copy(steps)]
        learner.features_[0].encoding_ = self.encoder.encoding
        return learner, evaluator.task.linked(self.link, evaluator.rates[fold.train])[0].y

    def _examples(self, count: int) -> Any:
        data = self.evaluator.data
        train = data.folds[-1].train
        return self.encoder.encoding(data.X[train[spaced(len(train), count)]])

    def _boosted(self, budget: Budget) -> Iterator[tuple[float, int, Any]]:
        shards, self.varied = self.data.shards, "rounds"
        trees, y = self._prepared(0)
        trees, examples = trees.for_target(y), self._examples(_EXAMPLES)
        start = trees.start(trees.coded(y), None)
        # Histograms are built twice as fast from a second copy of the bins, laid out by row.
        a_row = examples.shape[1] + _A_ROW * trees.outputs_
        share = min(1, shards.memory / a_row / self.data.rows)
        if shards.memory / (a_row + examples.shape[1]) >= self.data.rows * share:
            trees.settings = trees.settings | {"force_row_wise": True, "force_col_wise": False}
        binning, a_round = 0.0, 0.0
        if budget.timed:
            threads = self.threads if isinstance(shards, Local) else shards.threads
            each = _row_seconds(trees, examples, y[spaced(len(y), _EXAMPLES)], start)
            binning, a_round = (own * self.data.rows / threads**_SCALING for own in each)
            share = min(share, max(budget.left(), 0) / (binning + _FEWEST_ROUNDS * a_round))
        rows = sum(shards.each(Shard.bin, trees, examples, self.encoder, self.targets, share))
        a_round *= rows / self.data.rows

        found = self.result.settings
        path = max(found["rounds"] * found["learning_rate"], _LEAST_PATH)
        path *= (self.growth * rows / self.data.rows) ** _PATH_GROWTH
        most = min(path / _LEAST_RATE, math.inf if budget.timed else _COUNTED_ROUNDS)
        step = math.ceil(min(_A_CALL / a_round if a_round else math.inf, most / _FEWEST_CALLS))
        calls, total = math.ceil(most / step), 0.0
        try:
            shards.start_boosting(start)
            run = stretches(calls, budget, budget.affords(1, step * a_round, calls))
            for done, (first, last) in enumerate(run, 1):
                mean = min(path * (last - first) / step, _MOST_RATE)
                rate = mean * (1 + _FALL * (1 - first - last))
                total += step * rate
                trees = trees.with_trees(step * done, shards.each(Shard.boost, step, rate)[0])
                self.rows, self.shown = rows, {"learning_rate": round(total / trees.rounds, 3)}
                if trees.forest_ is not None:
                    yield last, trees.rounds, trees
        finally:
            if isinstance(shards, Local):
                shards.shard.finish()

    def _descended(self, budget: Budget) -> Iterator[tuple[float, float, Any]]:
        assert isinstance(self.data.shards, Local)
        shard, rows, self.varied = self.data.shards.shard, self.data.rows, "epochs"
        learner, y = self._prepared((self.origin.plan.pinned or [self.result.best])[0])
        examples, old = self._examples(10), learner.optimizer
        epochs = getattr(old, "epochs", _LINEAR_EPOCHS * self.growth**0.5) / self.growth**0.5
        epochs, count = math.ceil(epochs), max(_STOPS, shard.batches(_stored_width(examples)))
        size = int(np.clip(epochs * rows / _STEPS, *_BATCH_SIZES))
        if isinstance(old, Adam):  # weight decay acts at every step, and more rows need less of it
            decay = old.weight_decay * size / old.batch_size / self.growth
            learner.optimizer = replace(old, batch_size=size, weight_decay=decay)
        else:
            strength = learner.penalty.strength / self.growth
            learner.penalty, self.shown = type(learner.penalty)(strength), {"strength": strength}
            learner.optimizer = Adam(CosineDecay(_LINEAR_RATE, warmup=0.05), size)
        reached = [0.0, 0]

        def parts() -> Iterator[Any]:
            batches = shard.encoded(self.encoder, self.targets, count, range(epochs * count))
            for stretch, batch in zip(stretches(epochs * count, budget), batches, strict=False):
                reached[:] = stretch[1], reached[1] + len(batch[1])
                yield *batch, *stretch

        some = np.unique(y, return_index=True)[1] if y.dtype.kind != "f" else np.arange(2)
        Z = examples[np.zeros(len(some), np.intp)]
        for fitted in learner.streamed(Z, y[some], parts()):
            self.rows = min(rows, int(reached[1]))
            yield reached[0], round(reached[1] / rows, 2), fitted


def _row_seconds(
    trees: BoostedTrees, Z: Array, y: Array, start: Array | None
) -> tuple[float, float]:
    """Returns the seconds for each row to bin it, and to run one round of boosting on it. Both are
    measured on these rows, with one thread."""
    with limit(1):
        watch, (binned, y) = (
            Stopwatch(),
            trees.binned_batches(Z[::10], [len(y)], iter([(Z, y, None)])),
        )
        binning = watch.elapsed()
        boosting = Boosting(
            trees, binned, y, start, {"min_data_in_leaf": 1, "num_leaves": _PROBE_LEAVES}
        )
        boosting.advance(1)
        watch = Stopwatch()
        boosting.advance(_PROBE_ROUNDS)
    deeper = np.log2(2 * (trees.settings or {})["num_leaves"]) / np.log2(2 * _PROBE_LEAVES)
    return binning / len(y), deeper * watch.elapsed() / _PROBE_ROUNDS / len(y)


def _stored_width(Z: Any) -> int:
    """Returns the row width by which batches are sized. For a sparse matrix, that is four times the
    mean number of stored cells in a row."""
    return Z.shape[1] if isinstance(Z, np.ndarray) else 4 * Z.nnz // Z.shape[0] + 1
