"""From a finished search to a model: choose it, open the test once, and gather the evidence."""

import math
import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.auto import summary
from fivefold.auto.baseline import Baseline
from fivefold.auto.families import family_notices
from fivefold.auto.identifiers import names_in
from fivefold.auto.last_values import last_values_notices
from fivefold.auto.latency import Latency, Stopwatch, latency_notices
from fivefold.auto.lineage import Lineage
from fivefold.auto.model import Model
from fivefold.auto.notices import model_notices, search_notices
from fivefold.auto.out_of_fold import OutOfFold
from fivefold.auto.rescoring import ProbabilityCounts, Rescoring
from fivefold.auto.sealing import Sealed
from fivefold.auto.searching import EVIDENCE_SHARE, refits_on_training_rows
from fivefold.auto.sketch import sketch_of, sketch_seconds
from fivefold.auto.wider_test import Scored, WiderTest, widens
from fivefold.diagnosis import DiagnosisInputs, Evidence, gather_evidence
from fivefold.errors import Notice
from fivefold.kernels.pacing import paced
from fivefold.kernels.threads import Deadline, until
from fivefold.options import Options
from fivefold.runtime.blend import Blend
from fivefold.runtime.heads import Head
from fivefold.runtime.pipeline import Pipeline, rows_of
from fivefold.runtime.ranges import Ranges
from fivefold.selection.dataset import Dataset
from fivefold.storage import Deferred
from fivefold.tables.rows import Rows
from fivefold.task import HeldOut
from fivefold.tuning.finish import conclude, eligible, restored
from fivefold.tuning.search import Clock, Search

# The budget is promised as 1.1 × budget + 1 s. Refits and resamples end, and then the evidence, so
# many seconds after 1.05 × budget. That leaves the rest for what cannot be cut short.
_OVERRUN, _REFITS_END, _EVIDENCE_ENDS = 1.05, 0.3, 0.5
_HEAD_CELLS, _HEAD_WIDTH = 2_000_000, 50  # a head learns from 40,000 rows, or fewer wide ones


def closing_deadline(clock: Clock, grace: float = _REFITS_END) -> Deadline:
    return Deadline(clock.start + _OVERRUN * clock.budget + grace, clock.stop)


def sketch_for(sealed: Sealed, found: dict[str, Any]) -> Deferred:
    return Deferred(sketch_of(sealed.rows, sealed.train.design.units, found["importance"]))


class Finish:
    def __init__(
        self,
        sealed: Sealed,
        search: Search,
        options: Options,
        clock: Clock,
        weights: Sequence[float] | None = None,
    ) -> None:
        """`weights`, if given, are those of the search's trials in the blend."""
        self.sealed, self.search, self.options, self.clock = sealed, search, options, clock
        self.evaluator = search.schedule.evaluator
        budget = Options.budget if options.trials else options.budget
        self.outcomes = search.outcomes
        if weights is None and not options.rows:
            self.outcomes = eligible(
                self.evaluator, search.outcomes, options.blend, options.rows is None
            )
        # Learners that a journal left out are fitted again. The earlier run paid for them.
        with clock.paused() if search.resumed else nullcontext():
            self.result = conclude(self.evaluator, self.outcomes, options.blend, budget, weights)
        self.refits = refits_on_training_rows(self.evaluator, options)
        self.latency = None if options.max_latency is None else self._quickened(options.max_latency)
        self.baseline = Baseline(sealed.roles.task, sealed.metric, sealed.train.targets)
        self.beats_constant = self.baseline.beaten_by(self.result)

    def _quickened(self, limit: float) -> Latency:
        """Puts a model that answers in time in place of the result, if that one does not."""
        may_bag = not (self.refits or (self.options.refit_all and self.sealed.test))
        watch = Stopwatch(self.sealed, measures=self.options.trials is None)
        outcomes = [restored(self.evaluator, outcome) for outcome in self.outcomes]
        latency = Latency.of(limit, watch, self.result, outcomes, may_bag)
        if latency.chosen is not latency.full:
            self.result = self.result.with_members(latency.chosen.members)
            self.refits |= may_bag and not latency.chosen.bagged
        return latency

    def model(self, sketched: bool = True) -> Model:
        """One of several targets is not `sketched`, as they have a sketch in common."""
        sealed, held = self.sealed, self.result.out_of_fold[self.evaluator.once]
        blend = self._final_blend()
        head, described = self._head(held)
        test_rows, notices = self._test_rows()
        unseen, scored = self._scored(blend, test_rows)
        with paced(closing_deadline(self.clock)):  # which reading may have put off
            test = None if test_rows is None else summary.test_section(scored.held, self.baseline)
        evidence = self._evidence(scored, head, test_rows)
        notices += scored.notices
        notices += (
            held.task.score_notices(
                sealed.roles.target, sealed.metric, held, None if test is None else scored.held
            )
            if self.result.members
            else []
        )
        notices += last_values_notices(sealed, unseen, self.evaluator.held[self.evaluator.once])
        refits_all = bool(self.options.refit_all) and not self.clock.stop.urgent
        if refits_all and test_rows is not None:
            blend = self._refitted_with(test_rows)
        notices = sealed.notices + notices + search_notices(self.result, self.search)
        notices += family_notices(self.search)
        notices += model_notices(self.result, self.baseline, self.beats_constant)
        found = summary.of_fit(sealed, self.search, self.result, self.options)
        found["refit_all"] = refits_all
        if self.latency is not None:
            section = self.latency.section(blend, self.result, unseen, test_rows)
            found["latency"] = summary.plain(section)
            notices += latency_notices(section)
        found |= summary.of_findings(test, evidence, notices, self.clock.elapsed())
        found |= summary.plain(described)
        if test_rows is not None:
            more = held.task.head_scores(head, test_rows, unseen, sealed.train.targets)
            found |= more.summary
            found["test"]["scores"] |= more.scores
            found["test"]["constant"] |= more.constant
        parts = sealed.table.layout, sealed.schema, blend, head, Ranges.of(sealed.rows)
        pipeline = Pipeline(*parts, held.heaviness, sealed.roles.exposure)
        tested = np.sort(scored.positions) if widens(sealed) else sealed.test_rows
        model = self._model(found, tested, pipeline, evidence)
        if model.threshold is not None:
            model._rescoring = Deferred(self._rescoring(scored.held))
        if sketched:
            model._sketch = sketch_for(sealed, found)
        return model

    def _model(
        self, found: dict[str, Any], tested: Array, pipeline: Pipeline, evidence: Evidence
    ) -> Model:
        sealed, result = self.sealed, self.result
        folds, predictions = self.evaluator.data.folds, result.out_of_fold.predictions
        out_of_fold = OutOfFold.of(folds, sealed.train.positions, predictions)
        later = Deferred(evidence), Deferred(Lineage.of(result))
        model = Model(found, tested, pipeline, sealed.roles, *later, out_of_fold)
        given = {name: getattr(self.options, name) for name in ("loss", "metric", "folds")}
        model._metric = sealed.metric
        model._objects = {n: v for n, v in given.items() if not isinstance(v, str | int | None)}
        return model

    def _rescoring(self, unseen: HeldOut) -> Rescoring:
        counts, result, metric = ProbabilityCounts.of(unseen), self.result, self.sealed.metric
        if metric.needs != "predictions":
            return Rescoring(counts)
        constant = self.baseline.on(unseen, metric).predictions[0]
        folds = ProbabilityCounts.of(result.out_of_fold)
        return Rescoring(counts, folds, np.array(constant), result.ensemble.optimism)

    def _head(self, held: HeldOut) -> tuple[Head, dict[str, Any]]:
        rows, target = self.sealed.rows, self.sealed.roles.target
        step = -(-len(held.targets) * max(len(rows.columns), _HEAD_WIDTH) // _HEAD_CELLS)
        some = slice(None, len(held.targets), step)
        at, held, end = self.evaluator.held[some], held[some], closing_deadline(self.clock)
        with until(Deadline(time.perf_counter() + 0.6 * end.left(), end.stop)):
            return held.task.head(
                target, rows[at], held, self.sealed.train.design[at], self.options.seed
            )

    def _final_blend(self) -> Blend:
        if not self.refits:
            return self.result.blend
        with until(closing_deadline(self.clock)):
            return self.result.refitted()

    def _test_rows(self) -> tuple[Rows | None, list[Notice]]:
        """With anything odd in them that the training rows did not show."""
        if self.sealed.test is None:
            return None, []
        rows, odd = rows_of(self.sealed.test.table, self.sealed.schema, self.sealed.roles.exposure)
        said = {"unseen", *(notice.code for notice in self.sealed.notices)}
        return rows, [notice for notice in odd if notice.code not in said]

    def _unseen(self, blend: Blend, test_rows: Rows | None) -> HeldOut:
        """Predictions for the test rows; or without a test, out of fold."""
        held, test = self.result.out_of_fold, self.sealed.test
        if test is None or test_rows is None:
            return held[self.evaluator.once]
        predictions, clusters = blend.predict(test_rows), test.design.clusters()
        return replace(held, targets=test.targets, predictions=predictions, clusters=clusters)

    def _scored(self, blend: Blend, test_rows: Rows | None) -> tuple[HeldOut, Scored]:
        """`_unseen`; and the same with any sealed rows that a sample left behind."""
        sealed, options, start = self.sealed, self.options, time.perf_counter()
        unseen, held = self._unseen(blend, test_rows), self.evaluator.held[self.evaluator.once]
        if not widens(sealed):
            positions = sealed.test.positions if sealed.test else sealed.train.positions[held]
            names = names_in((sealed.test or sealed.train).table, sealed.identifier)
            names = names if sealed.test or names is None else names.gather(held)
            return unseen, Scored(unseen, positions, [], names)
        a_row, end = (
            (time.perf_counter() - start) / len(unseen.targets),
            closing_deadline(self.clock),
        )
        wider = WiderTest(sealed, options.test_size, options.seed)
        share = wider.share(a_row, end, options.budget)
        scored = wider.scored(unseen, blend.predict, share, end)
        if share:
            self.clock.start += min(wider.overtime(options.budget), time.perf_counter() - start)
        return unseen, scored

    def _evidence(self, scored: Scored, head: Head, test_rows: Rows | None) -> Evidence:
        sealed, result, folds = self.sealed, self.result, self.evaluator.data.folds
        held = self.evaluator.held[self.evaluator.once]

        def leader_on(rows: int) -> tuple[Any, Any]:
            leader, used = result.leader_on(rows)
            return leader.predict, used

        seconds = math.inf if self.options.trials else EVIDENCE_SHARE * self.options.budget
        inputs = DiagnosisInputs(
            sealed.metric,
            sealed.rows,
            sealed.train.targets,
            folds[-1].train,
            folds[-1].held,
            result.blend.of_last_fold().predict,
            leader_on if result.members else None,
            result.leader_seconds(seconds),
            scored.held,
            scored.positions,
            head,
            sealed.rows[held] if test_rows is None else test_rows,
            self.beats_constant,
            None if test_rows is None else (held, result.out_of_fold[self.evaluator.once]),
            scored.names,
            bool(self.options.rows),
        )
        deadline = closing_deadline(self.clock, _EVIDENCE_ENDS - sketch_seconds(sealed.rows))
        deadline.at = min(deadline.at, time.perf_counter() + seconds)
        return gather_evidence(inputs, deadline)

    def _refitted_with(self, test_rows: Rows) -> Blend:
        """The members, trained on the training and the test rows together."""
        sealed, train, test = self.sealed, self.sealed.train, self.sealed.test
        assert test is not None
        rows, targets, design = sealed.rows, train.targets, train.design
        if (whole := sealed.whole) is not None:
            rows = rows_of(whole.table, sealed.schema, sealed.roles.exposure)[0]
            targets, design = whole.targets, whole.design
        if whole is None or not len(sealed.test_rows):  # the user's own test is in no `whole`
            rows, targets = rows.joined(test_rows), targets.joined(test.targets)
            design = design.joined(test.design)
        return self.result.refitted(Dataset(rows, targets, sealed.roles.task.classes, ()), design)
