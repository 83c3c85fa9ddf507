"""Turns a finished search into a model: chooses the blend, scores the sealed test once, and gathers
the evidence for the report."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.budget import Budget, Stopwatch
from fivefold.diagnosis import DiagnosisInputs, Evidence, gather_evidence
from fivefold.errors import Notice
from fivefold.fitted.joint import Joint, mean_importance
from fivefold.fitted.out_of_fold import OutOfFold
from fivefold.fitted.rescoring import ProbabilityCounts, Rescoring
from fivefold.fitted.sketch import Histogram, sketch_of, sketch_seconds
from fivefold.fitted.target import FittedTarget
from fivefold.fitted.training_hashes import TrainingHashes, hashing_seconds
from fivefold.fitting import summarising
from fivefold.fitting.all_rows import AllRows
from fivefold.fitting.audit import Audited
from fivefold.fitting.baseline import Baseline
from fivefold.fitting.donors import donors_of
from fivefold.fitting.last_values import last_values_notices
from fivefold.fitting.latency import Latency, RowTimer, latency_notices
from fivefold.fitting.learning_curve import reach_notices
from fivefold.fitting.lineage import Lineage
from fivefold.fitting.notices import model_notices, search_notices
from fivefold.fitting.other_uses import other_uses
from fivefold.fitting.periods import Periods, widened
from fivefold.fitting.previous import Previous
from fivefold.fitting.related_tables import related_tables
from fivefold.fitting.wider_test import Scored, WiderTest, widens
from fivefold.folds import Design
from fivefold.options import Options
from fivefold.problem.given import given_options, object_options
from fivefold.problem.identifiers import names_in
from fivefold.problem.problem import TableProblem, TableTarget
from fivefold.problem.roles import Labelled
from fivefold.problem.sides import SplitRule
from fivefold.runtime.blend import Blend
from fivefold.runtime.heads import Head
from fivefold.runtime.pipeline import Pipeline, rows_of
from fivefold.runtime.ranges import Ranges
from fivefold.runtime.widening import widening
from fivefold.selection.dataset import Dataset
from fivefold.storage import Deferred
from fivefold.summary import Summary
from fivefold.tables import Reading
from fivefold.tables.rows import Rows
from fivefold.targets import Targets
from fivefold.task import HeldOut
from fivefold.tuning.finish import conclude, eligible, restored
from fivefold.tuning.search import SearchRecord

EVIDENCE_SHARE = 0.05
_FOR_EVIDENCE = 0.2  # refits and resampling end this long before the budget
# A head is fitted on at most 40,000 rows, or on fewer if the table has over 50 columns.
_HEAD_CELLS = 2_000_000
_HEAD_WIDTH = 50


def closing(budget: Budget) -> Budget:
    """Returns the budget for the steps after a search, less a reserve for the report's evidence."""
    return budget.child(evidence=_FOR_EVIDENCE / budget.sharers)


def refits_on_training_rows(problem: TableProblem, options: Options) -> bool:
    """Whether the members are refitted on all the training rows, in place of keeping the fold
    models. They are refitted if one learner is wanted, or in time order, where the early folds are
    stale."""
    return not options.blend or problem.train.design.time is not None


def finish(
    problem: TableProblem,
    records: Sequence[SearchRecord],
    budget: Budget,
    options: Options,
    previous: Sequence[Previous] = (),
    all_rows: AllRows | None = None,
) -> tuple[tuple[FittedTarget, ...], Joint | None]:
    """Runs the finishing steps for each target in turn.

    In a refit, `previous` has the old model of each target, whose blend weights are kept.
    """
    fitted, alone = [], _for_each_alone(options, problem.roles.target_names)
    for k, turn in enumerate(budget.turns(len(records))):
        with closing(turn).pacing():
            own = problem.targets[k], records[k], turn, alone[k], previous[k] if previous else None
            fitted.append(Finish(problem, *own, all_rows).fitted())
    importance = [one.summary.importance for one in fitted]
    ranked = mean_importance(importance) if options.several else importance[0]
    sketch = Deferred(_sketch(problem, ranked))
    for one in fitted:
        one.sketch, one.summary = sketch, replace(one.summary, seconds=round(budget.elapsed(), 3))
    if not options.several:
        return tuple(fitted), None
    tested = len(problem.test.targets) if problem.test else None
    given = given_options(options), object_options(options)
    return tuple(fitted), Joint(*given, len(problem.rows), problem.test_rows, tested)


def _sketch(problem: TableProblem, importance: dict[str, Any]) -> tuple[Histogram, ...]:
    """Returns the histograms of the training rows that `Model.check` compares new rows with.

    If the rows were made at cut-offs, only the last cut-off is used, because new rows come at a
    single cut-off too.
    """
    rows, design = problem.rows, problem.train.design
    if problem.refits_all and (test := problem.test):
        later = rows_of(test.table, problem.schema, problem.roles.exposure)[0]
        if design.subjects is None:
            rows, design = rows.joined(later), design.joined(test.design)
        else:
            rows, design = later, test.design
    if design.subjects is not None and design.time is not None:
        rows, design = rows[last := design.time == design.time.max()], design[last]
    growing = problem.flattening.derivation.growing if problem.flattening else ()
    sketch = sketch_of(rows, design.units, importance)
    return tuple(one for one in sketch if rows.columns[one.position].source not in growing)


def _for_each_alone(options: Options, names: list[str]) -> list[Options]:
    """Returns, for each target, the options of an equivalent fit of that target alone: with a share
    of the budget, and with the other targets dropped from the features."""
    if not options.several:
        return [options]
    limit = options.max_latency and options.max_latency / len(names)
    share, dropped = (
        replace(options, budget=options.budget / len(names), max_latency=limit),
        Reading.of(options).drop,
    )
    return [
        replace(own, drop=[*dropped, *(other for other in names if other != name)])
        for name, own in zip(names, share.for_each_target(), strict=True)
    ]


class Finish:
    """Runs the steps after the search for one target, and builds its `FittedTarget`."""

    def __init__(
        self,
        problem: TableProblem,
        target: TableTarget,
        search: SearchRecord,
        budget: Budget,
        options: Options,
        previous: Previous | None,
        all_rows: AllRows | None,
    ) -> None:
        self.problem, self.target, self.search = problem, target, search
        self.budget, self.options, self.evaluator = budget, options, search.schedule.evaluator
        self.rows: Rows = self.evaluator.data.X
        self.previous, self.all_rows, outcomes = previous, all_rows, search.outcomes
        weighed = previous and not any(outcome.origin for outcome in outcomes)
        weights = previous.fitted.lineage.value.weights if previous and weighed else None
        if weights is None and not options.rows:
            outcomes = eligible(self.evaluator, outcomes, options.blend, options.rows is None)
        # Learners that a journal left out are fitted again. The earlier run was charged for them.
        with budget.watch.paused() if search.resumed else nullcontext():
            if options.max_latency is not None:  # any trial may then be chosen
                outcomes = [restored(self.evaluator, outcome) for outcome in outcomes]
            self.result = conclude(self.evaluator, outcomes, options.blend, budget.seconds, weights)
        self.refits, self.latency = refits_on_training_rows(problem, options), None
        if options.max_latency is not None:
            may_bag = not (self.refits or (problem.refits_all and target.test))
            timer = RowTimer(problem, measures=budget.timed)
            self.latency = Latency.of(options.max_latency, timer, self.result, outcomes, may_bag)
            if (chosen := self.latency.chosen) is not self.latency.full:
                self.result = self.result.with_members(chosen.members)
                self.refits |= may_bag and not chosen.bagged
        self.on_sample = self.result.on_sample()
        self.baseline = Baseline(target.task, target.metric, target.training)
        self.beats_constant = self.baseline.beaten_by(self.result)

    def fitted(self) -> FittedTarget:
        problem, target, result, options = self.problem, self.target, self.result, self.options
        held, blend = result.out_of_fold[self.evaluator.once], self._final_blend()
        head, described = self._head(held)
        if result.members:
            blend = replace(
                blend, donors=donors_of(self.rows, target.training.y, problem.monotonic)
            )
        ranges = Ranges.of(self.rows)
        test_rows, odd = self._test_rows()
        unseen, scored = self._scored(blend, test_rows)
        test = None
        if test_rows is not None:
            more = target.task.head_scores(
                widening(head, blend, ranges), test_rows, unseen, target.training
            )
            test = summarising.test_scores(scored.held, self.baseline, more)
            described |= more.summary
        score = test["scores"][target.metric.name] if test else None
        periods = Periods(target, result, unseen if test else None)
        stated = score or result.estimate
        earlier = self.previous.fitted.lineage.value.periods if self.previous else ()
        by_period = periods.scores(self.baseline.reported(), earlier)
        test = test and widened(test, self.baseline.reported(), by_period)
        uses = other_uses(
            problem, target, self.on_sample, self.baseline, stated, closing(self.budget)
        )
        inputs = self._diagnosis_inputs(scored, head, test_rows)
        related = related_tables(problem, inputs, closing(self.budget))
        side, at = self._unseen_side()
        audited = [Audited.of(side.table.frame[name][at], unseen) for name in problem.audited]
        audit = [one.summary(self.rows, target.train.table.frame[one.column]) for one in audited]
        evidence = self._evidence(inputs)
        notices = self._notices(odd, held, unseen, scored) + periods.notices(score)
        refits_all = problem.refits_all and not self.budget.stop.urgent
        trained = self.rows, target.training, target.design
        if refits_all and test_rows is not None:
            every, targets, design = trained = self._with(test_rows)
            refitted = result.refitted(Dataset(every, targets, target.task.classes, ()), design)
            refitted = self._with_later_rows(refitted, with_test=True)
            blend, ranges = replace(refitted, donors=blend.donors), Ranges.of(every)
        notices += self._sample_notices()
        latency = self.latency and self.latency.section(blend, result, unseen, test_rows)
        notices += latency_notices(latency) if latency else []
        summary = Summary.of(
            **summarising.of_problem(problem, target, options),
            **summarising.of_search(self.search, result),
            **described,
            related=related,
            audit=audit or None,
            previous=self.previous and self.previous.comparison(problem, target, unseen, at),
            other_uses=uses,
            by_period=periods.summary(),
            refit_all=refits_all,
            trained_through=periods.trained_through(refits_all),
            latency=latency,
            test=test,
            importance=evidence.importance,
            diagnosis=evidence.verdict,
            warnings=[notice.as_dict() for notice in notices],
            seconds=self.budget.elapsed(),
        )
        parts = problem.table.layout, problem.schema, blend, head, ranges
        drawn = target.test.positions if target.test and options.test is None else problem.test_rows
        folds, predictions = self.evaluator.data.folds, result.out_of_fold.predictions
        fitted = FittedTarget(
            summary,
            np.sort(scored.positions) if widens(problem) else problem.in_table(drawn),
            Pipeline(*parts, held.heaviness, problem.roles.exposure),
            target.roles,
            Deferred(target.task),
            Deferred(evidence),
            Deferred(Lineage.of(self.on_sample, by_period)),
            OutOfFold.of(folds, problem.in_table(target.train.positions), predictions),
            None if summary.threshold is None else Deferred(self._rescoring(scored.held, audited)),
        )
        given = {name: getattr(options, name) for name in ("loss", "metric", "folds")}
        fitted.metric = target.metric
        fitted.hashes = Deferred(TrainingHashes.of(*trained, self._further_hashes()))
        fitted.derivation = problem.flattening.derivation if problem.flattening else None
        fitted.objects = {n: v for n, v in given.items() if not isinstance(v, str | int | None)}
        return fitted

    def _notices(
        self, odd: list[Notice], held: HeldOut, unseen: HeldOut, scored: Scored
    ) -> list[Notice]:
        target, result, once = self.target, self.result, self.evaluator.once
        common = self.problem.notices
        notices = [n for n in common if n.code != "missing_target" or target.name in n.columns]
        notices += [*target.notices, *odd, *scored.notices]
        notices += last_values_notices(
            target, self.problem.roles, unseen, self.evaluator.held[once]
        )
        notices += search_notices(result, self.search)
        notices += model_notices(result, self.baseline, self.beats_constant)
        if result.members:
            test = scored.held if target.test else None
            notices += target.task.score_notices(target.roles.target, target.metric, held, test)
        return notices

    def _unseen_side(self) -> tuple[Labelled, Array]:
        """Returns the side of the split that the scores come from (the test rows, or else the
        training rows), and the positions of the scored rows within that side."""
        if (test := self.target.test) is None:
            return self.target.train, self.evaluator.held[self.evaluator.once]
        return test, np.arange(len(test.targets))

    def _rescoring(self, unseen: HeldOut, audited: list[Audited]) -> Rescoring:
        levels = tuple(tuple(map(ProbabilityCounts.of, one.held)) for one in audited)
        counts, result, metric = ProbabilityCounts.of(unseen), self.result, self.target.metric
        if metric.needs != "predictions":
            return Rescoring(counts, audited=levels)
        constant = self.baseline.on(unseen, metric).predictions[0]
        folds = ProbabilityCounts.of(result.out_of_fold)
        return Rescoring(counts, folds, np.array(constant), result.ensemble.optimism, levels)

    def _head(self, held: HeldOut) -> tuple[Head, dict[str, Any]]:
        step = -(-len(held.targets) * max(len(self.rows.columns), _HEAD_WIDTH) // _HEAD_CELLS)
        some, target = slice(None, len(held.targets), step), self.target
        at = self.evaluator.held[some]
        seen = self.rows[at], held[some], target.design[at]
        return target.task.head(target.roles.target, *seen, self.options.seed)

    def _final_blend(self) -> Blend:
        if not self.refits:
            return self.result.blend
        with closing(self.budget).enforced():
            blend = self.result.refitted()
        tested_first = self.problem.refits_all and self.target.test
        return blend if tested_first else self._with_later_rows(blend, with_test=False)

    def _with_later_rows(self, blend: Blend, with_test: bool) -> Blend:
        if self.all_rows is None:
            return blend
        bags = self.all_rows.retrained(self.result, with_test, self.budget)
        return replace(blend, bags=tuple(bags.get(k, own) for k, own in enumerate(blend.bags)))

    def _sample_notices(self) -> list[Notice]:
        said, available = (step.notices, step.available) if (step := self.all_rows) else ([], 0)
        reach = self.problem, self.result, self.search.outcomes, available, self.budget
        return [*said, *reach_notices(*reach)]

    def _further_hashes(self) -> Array | None:
        learned = any(outcome.origin for outcome, *_ in self.result.members)
        return self.all_rows.hashes if self.all_rows and learned else None

    def _test_rows(self) -> tuple[Rows | None, list[Notice]]:
        """Returns the test rows, and warnings of any problem that the training rows lacked."""
        if self.target.test is None:
            return None, []
        rows, odd = rows_of(self.target.test.table, self.problem.schema, self.target.roles.exposure)
        said = {"unseen", *(notice.code for notice in self.problem.notices)}
        return rows, [notice for notice in odd if notice.code not in said]

    def _scored(self, blend: Blend, test_rows: Rows | None) -> tuple[HeldOut, Scored]:
        """Predicts the test rows; without a test, takes the out-of-fold predictions.

        Returns those predictions twice: alone, and extended with any sealed rows outside a sample.
        """
        problem, train, test = self.problem, self.target.train, self.target.test
        if test is None or test_rows is None:
            unseen = self.result.out_of_fold[self.evaluator.once]
            held, names = self._unseen_side()[1], names_in(train.table, problem.identifier)
            names = None if names is None else names.gather(held)
            return unseen, Scored(unseen, train.positions[held], [], names)
        watch, clusters = Stopwatch(), test.design.clusters()
        predictions, held_out = blend.predict(test_rows), self.result.out_of_fold
        unseen = replace(held_out, targets=test.targets, predictions=predictions, clusters=clusters)
        if not widens(problem):
            return unseen, Scored(
                unseen, test.positions, [], names_in(test.table, problem.identifier)
            )
        drawn = problem, self.options.test_size, self.options.seed
        rule = self.all_rows.rule if self.all_rows else SplitRule.of(*drawn)
        wider = WiderTest(problem, rule, self._further_hashes())
        a_row = watch.elapsed() / len(test_rows)
        return unseen, wider.scored(unseen, blend.predict, a_row, closing(self.budget))

    def _diagnosis_inputs(
        self, scored: Scored, head: Head, test_rows: Rows | None
    ) -> DiagnosisInputs:
        result, last, rows = self.result, self.evaluator.data.folds[-1], self.rows
        held, seconds = self.evaluator.held[self.evaluator.once], self.budget.share(EVIDENCE_SHARE)

        def leader_on(count: int) -> tuple[Any, Any]:
            leader, used = self.on_sample.leader_on(count)
            return leader.predict, used

        return DiagnosisInputs(
            self.target.metric,
            rows,
            self.target.training,
            last.train,
            last.held,
            result.blend.of_last_fold().predict,
            leader_on if result.members else None,
            self.on_sample.leader_seconds(seconds),
            scored.held,
            self.problem.in_table(scored.positions),
            head,
            rows[held] if test_rows is None else test_rows,
            self.beats_constant,
            None if test_rows is None else (held, result.out_of_fold[self.evaluator.once]),
            scored.names,
            bool(self.options.rows),
            result.leader_of_all_rows(),
        )

    def _evidence(self, inputs: DiagnosisInputs) -> Evidence:
        for_sketch = sketch_seconds(self.rows) / self.budget.sharers + hashing_seconds(self.rows)
        seconds = self.budget.share(EVIDENCE_SHARE)
        return gather_evidence(inputs, self.budget.child(sketch=for_sketch).child(seconds))

    def _with(self, test_rows: Rows) -> tuple[Rows, Targets, Design]:
        """Returns the training and the test rows joined, with their targets and design."""
        target, test = self.target, self.target.test
        assert test is not None
        rows, targets, design = self.rows, target.training, target.design
        if (whole := target.whole) is not None:
            rows = rows_of(whole.table, self.problem.schema, target.roles.exposure)[0]
            targets, design = whole.targets, whole.design
        if whole is None or self.options.test is not None:  # `whole` omits a user's test table
            rows, targets = rows.joined(test_rows), targets.joined(test.targets)
            design = design.joined(test.design)
        return rows, targets, design
