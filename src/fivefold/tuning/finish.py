"""From a search's outcomes to the model: the blend, its threshold, and an honest estimate."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.kernels.threads import Expired, parallel_map
from fivefold.learners.constant import Constant
from fivefold.metrics.intervals import Answers, intervals
from fivefold.selection.dataset import Dataset, features_key
from fivefold.selection.folds import Design, Fold, with_inner
from fivefold.tuning.blend import Bag, Blend
from fivefold.tuning.choice import Choice, Chooser
from fivefold.tuning.links import ClassLink, NumberLink
from fivefold.tuning.outcome import Outcome, Result, results_of
from fivefold.tuning.trial import Workbench


def constant_blend(data: Dataset, metric: str) -> Blend:
    """The best guess that ignores the columns."""
    learner = Constant(data.classes, median=metric == "mae").fit_encoded(None, data.y, data.weights)
    even = np.full(data.classes, 1 / (data.classes or 1))
    link = ClassLink("probabilities", even) if data.classes else NumberLink("plain", 0.0, 1.0)
    return Blend((Bag((learner,), link),), (1.0,))


@dataclass(frozen=True, eq=False)
class Found:
    """The result of a search. With no members, the blend is a constant guess."""

    bench: Workbench
    members: list[tuple[Outcome, Result, float]]
    blend: Blend  # of the fold models
    answers: Answers  # out of fold
    estimate: dict[str, float | None]
    flattery: float  # how much of the out-of-fold steering loss is owed to the choosing

    def beats_a_constant(self) -> bool:
        """Whether its gain over a constant guess is larger than luck and choosing would give."""
        bench, answers = self.bench, self.answers
        guess = constant_blend(bench.data, bench.metric.name).predict(bench.data.X[bench.held[:1]])
        some = slice(None, None, -(-len(answers.y) // 5000))
        judge, clusters = bench.judge[some], answers.clusters[some]
        pair = judge.essence(np.stack(np.broadcast_arrays(guess, answers.predictions[some])))
        draws = np.random.default_rng(0).standard_exponential((40, clusters.max() + 1))
        gains = [np.subtract(*judge.loss(pair, counts[clusters])) for counts in draws]
        return bool(np.subtract(*judge.loss(pair)) - self.flattery > 1.3 * np.std(gains))

    def refitted(self, data: Dataset | None = None, design: Design | None = None) -> Blend:
        """Each member trained once, on all the training rows or on all of `data`.

        A member that the deadline stops keeps its last fold's learner.
        """
        bench = self.bench
        if not self.members:
            return constant_blend(data or bench.data, bench.metric.name)
        design = design or bench.design
        every = np.arange(len(design.units))
        fold = with_inner(Fold(every, every[:0]), design, np.random.default_rng(bench.seed))
        bags = list(self.blend.of_last_fold().bags)

        def refit(position: int) -> None:
            outcome, result, _ = self.members[position]
            rows = len(every) * outcome.plan.rows // bench.shape.rows
            bags[position] = bench.refit(
                outcome.plan, result, bench.thinned(fold, rows, design), data
            )

        with suppress(Expired):
            parallel_map(refit, range(len(bags)))
        return replace(self.blend, bags=tuple(bags))

    def leader_on(self, rows: int) -> tuple[Blend, Array]:
        """The heaviest member, fitted on about `rows` of the last fold; and those rows."""
        outcome, result, _ = self.members[0]
        fold = self.bench.thinned(self.bench.data.folds[-1], min(rows, outcome.plan.rows))
        if rows >= min(outcome.plan.rows, len(self.bench.data.folds[-1].train)):
            return Blend((result.bag,), (1.0,)).of_last_fold(), fold.train
        plan = replace(outcome.plan, rows=max(rows, 3 * result.settings.get("k", 0)))
        return Blend((self.bench.refit(plan, result, fold),), (1.0,)), fold.train


def _sharing_encoders(choice: Choice) -> tuple[Bag, ...]:
    """Make equal encoders one object, as they are unless a trial came from a worker or journal."""
    first: dict[Any, Any] = {}
    for outcome, result, _ in choice.members:
        for fold, learner in enumerate(result.bag.learners):
            key = features_key(learner.features), fold, outcome.plan.rows
            learner.features_ = first.setdefault(key, learner.features_)
    return tuple(result.bag for _, result, _ in choice.members)


def conclude(bench: Workbench, outcomes: list[Outcome], blending: bool, budget: float) -> Found:
    """Choose the model.

    It aims to answer three times as many rows as it was given, or at most 100,000, within a tenth
    of the budget and a second on two cores, with a margin.
    """
    answer_seconds = 1.5 * (budget / 10 + 1) / min(3 * len(bench.data.y), 100_000)
    judge, clusters = bench.judge, bench.design[bench.held].clusters()
    if results_of(outcomes):
        rng = np.random.default_rng(bench.seed)
        choice = Chooser(outcomes, judge, blending).choose(clusters, answer_seconds, rng)
        blend = Blend(_sharing_encoders(choice), tuple(weight for *_, weight in choice.members))
        predictions = blend.mix([result.predictions for _, result, _ in choice.members])
        link = bench.link("probabilities" if judge.classes else "plain")
        if isinstance(link, ClassLink) and len(choice.members) > 1:
            calibration = link.tuned(predictions, judge.y, judge.weights)
            blend, predictions = replace(blend, calibration=calibration), calibration(predictions)
    else:
        choice, blend = Choice([], 0.0, 0.0), constant_blend(bench.data, bench.metric.name)
        predictions = blend.predict(bench.data.X[bench.held])
    threshold = judge.threshold(predictions) if choice.members else 0.5
    answers = Answers(judge.y, predictions, judge.weights, clusters, judge.classes, threshold)
    raw = intervals(answers, [bench.metric])[bench.metric.name]
    correction = bench.metric.sign * max(0.0, -bench.metric.sign * choice.optimism)
    estimate = {
        end: None if v is None else bench.metric.bounded(v + correction) for end, v in raw.items()
    }
    return Found(bench, choice.members, blend, answers, estimate, max(0.0, choice.loss_optimism))
