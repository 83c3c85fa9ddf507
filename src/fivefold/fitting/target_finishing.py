"""Turns one target's finished search into its model: chooses the blend, scores the sealed test
once, and gathers the evidence for the report."""

from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.budget import Budget, Stopwatch
from fivefold.diagnosis import DiagnosisInputs, Evidence, gather_evidence
from fivefold.errors import Notice
from fivefold.fitted.out_of_fold import OutOfFoldPredictions
from fivefold.fitted.rescoring import ProbabilityCounts, ThresholdRescoring
from fivefold.fitted.sketch import estimated_sketch_seconds
from fivefold.fitted.target import FittedTarget
from fivefold.fitted.training_hashes import TrainingHashes, estimated_hashing_seconds
from fivefold.fitting import summary_fields
from fivefold.fitting.all_rows_training import AllRowsTrainer
from fivefold.fitting.audit import AuditedColumn
from fivefold.fitting.baseline import Baseline
from fivefold.fitting.extended_test import ExtendedTest, ScoredRows, has_extended_test
from fivefold.fitting.imputation_donors import build_donor_imputer
from fivefold.fitting.latency import LatencyChoice, RowTimer, latency_notices
from fivefold.fitting.learning_curve import unused_rows_notices
from fivefold.fitting.naive_forecast_check import naive_forecast_notices
from fivefold.fitting.notices import model_notices, search_notices
from fivefold.fitting.period_scores import HeldOutPeriods, widen_test_intervals
from fivefold.fitting.previous_model import PreviousModel
from fivefold.fitting.refit_recipe import RefitRecipe
from fivefold.fitting.related_importance import summarise_related_tables
from fivefold.fitting.untested_scenarios import score_untested_scenarios
from fivefold.folds import SplitDesign
from fivefold.options import Options
from fivefold.problem.full_table_split import SplitRule
from fivefold.problem.identifiers import identifier_values
from fivefold.problem.problem import TableProblem, TableTarget
from fivefold.problem.roles import LabelledRows
from fivefold.runtime.blend import Blend
from fivefold.runtime.heads import Head
from fivefold.runtime.interval_widening import with_widened_intervals
from fivefold.runtime.pipeline import Pipeline, table_to_rows
from fivefold.runtime.training_ranges import TrainingRanges
from fivefold.selection.dataset import Dataset
from fivefold.storage import Deferred
from fivefold.summary import Summary
from fivefold.tables.rows import Rows
from fivefold.targets import Targets
from fivefold.task import HeldOutPredictions
from fivefold.tuning.search import SearchRecord
from fivefold.tuning.search_result import (
    choose_final_blend,
    trials_eligible_for_blend,
    with_learners_restored,
)

EVIDENCE_BUDGET_SHARE = 0.05
_EVIDENCE_RESERVE_SECONDS = 0.2  # refits and resampling end this long before the budget
# A head is fitted on at most 40,000 rows, or on fewer if the table has over 50 columns.
_MAX_HEAD_TRAINING_CELLS = 2_000_000
_FEATURE_COUNT_FLOOR_FOR_HEAD_CAP = 50


def post_search_budget(budget: Budget) -> Budget:
    """Returns the budget for the steps after a search, less a reserve for the report's evidence."""
    return budget.child(evidence=_EVIDENCE_RESERVE_SECONDS / budget.sharing_target_count)


def refits_on_training_rows(problem: TableProblem, options: Options) -> bool:
    """Whether the members are refitted on all the training rows, in place of keeping the fold
    models. They are refitted if one learner is wanted, or in time order, where the early folds are
    stale."""
    return not options.blend or problem.train.split_design.time is not None


class TargetFinisher:
    """Runs the steps after the search for one target, and builds its `FittedTarget`."""

    def __init__(
        self,
        problem: TableProblem,
        target: TableTarget,
        search: SearchRecord,
        budget: Budget,
        options: Options,
        previous: PreviousModel | None,
        all_rows: AllRowsTrainer | None,
    ) -> None:
        self.problem, self.target, self.search_record = problem, target, search
        self.budget, self.options, self.evaluator = budget, options, search.schedule.evaluator
        self.training_rows: Rows = self.evaluator.data.X
        self.previous_model, self.all_rows_trainer, outcomes = previous, all_rows, search.outcomes
        keeps_weights = previous and not any(outcome.origin for outcome in outcomes)
        weights = (
            previous.fitted_target.lineage.value.weights if previous and keeps_weights else None
        )
        if weights is None and not options.rows:
            outcomes = trials_eligible_for_blend(
                self.evaluator, outcomes, options.blend, options.rows is None
            )
        # Learners that a journal left out are fitted again. The earlier run was charged for them.
        with budget.stopwatch.paused() if search.resumed_count else nullcontext():
            if options.max_latency is not None:  # any trial may then be chosen
                outcomes = [with_learners_restored(self.evaluator, outcome) for outcome in outcomes]
            self.search_result = choose_final_blend(
                self.evaluator, outcomes, options.blend, budget.seconds, weights
            )
        self.refits_members, self.latency_choice = refits_on_training_rows(problem, options), None
        if options.max_latency is not None:
            may_bag = not (self.refits_members or (problem.refits_with_test_rows and target.test))
            timer = RowTimer(problem, measures=budget.is_timed)
            self.latency_choice = LatencyChoice.choose_within_limit(
                options.max_latency, timer, self.search_result, outcomes, may_bag
            )
            if (chosen := self.latency_choice.chosen_blend) is not self.latency_choice.full_blend:
                self.search_result = self.search_result.with_members(chosen.members)
                self.refits_members |= may_bag and not chosen.is_bagged
        self.result_on_sample = self.search_result.with_sample_trained_members()
        self.baseline = Baseline(target.task, target.metric, target.training_targets)
        self.beats_constant = self.baseline.is_beaten_by(self.search_result)

    def build_fitted_target(self) -> FittedTarget:
        problem = self.problem
        target = self.target
        result = self.search_result
        options = self.options
        held = result.out_of_fold[self.evaluator.first_position_of_each_row]
        blend = self._blend_refitted_if_needed()
        head, described = self._fit_prediction_head(held)
        if result.members:
            blend = replace(
                blend,
                donors=build_donor_imputer(
                    self.training_rows, target.training_targets.y, problem.monotonic_directions
                ),
            )
        ranges = TrainingRanges.from_rows(self.training_rows)
        test_rows, row_notices = self._test_rows_and_notices()
        unseen, scored = self._predict_unseen_rows(blend, test_rows)
        test = None
        if test_rows is not None:
            more = target.task.score_extra_outputs(
                with_widened_intervals(head, blend, ranges),
                test_rows,
                unseen,
                target.training_targets,
            )
            test = summary_fields.test_scores(scored.held_out, self.baseline, more)
            described |= more.summary_entries
        score = test["scores"][target.metric.name] if test else None
        periods = HeldOutPeriods(target, result, unseen if test else None)
        stated = score or result.score_and_interval
        earlier = (
            self.previous_model.fitted_target.lineage.value.periods if self.previous_model else ()
        )
        by_period = periods.inherited_and_own_period_scores(
            self.baseline.metrics_to_report(), earlier
        )
        test = test and widen_test_intervals(test, self.baseline.metrics_to_report(), by_period)
        scenarios = score_untested_scenarios(
            problem,
            target,
            self.result_on_sample,
            self.baseline,
            stated,
            post_search_budget(self.budget),
        )
        inputs = self._diagnosis_inputs(scored, head, test_rows)
        related = summarise_related_tables(problem, inputs, post_search_budget(self.budget))
        side, at = self._split_rows_and_scored_indices()
        audited = [
            AuditedColumn.from_cells(side.table.frame[name][at], unseen)
            for name in problem.audited_columns
        ]
        audit = [
            one.summary(self.training_rows, target.train.table.frame[one.column]) for one in audited
        ]
        evidence = self._gather_report_evidence(inputs)
        notices = self._notices(row_notices, held, unseen, scored) + periods.degradation_notices(
            score
        )
        refits_all = problem.refits_with_test_rows and not self.budget.stop_request.has_deadline
        trained = self.training_rows, target.training_targets, target.split_design
        if refits_all and test_rows is not None:
            every, targets, design = trained = self._joined_training_and_test_data(test_rows)
            refitted = result.refitted_blend(
                Dataset(every, targets, target.task.class_count, ()), design
            )
            refitted = self._retrained_with_later_rows(refitted, with_test=True)
            blend, ranges = replace(refitted, donors=blend.donors), TrainingRanges.from_rows(every)
        notices += self._sampled_table_notices()
        latency = self.latency_choice and self.latency_choice.summary_section(
            blend, result, unseen, test_rows
        )
        notices += latency_notices(latency) if latency else []
        summary = Summary.from_fields(
            **summary_fields.problem_fields(problem, target, options),
            **summary_fields.search_fields(self.search_record, result),
            **described,
            related=related,
            audit=audit or None,
            previous=self.previous_model
            and self.previous_model.compare_with_new(problem, target, unseen, at),
            other_uses=scenarios,
            by_period=periods.summary(),
            refit_all=refits_all,
            trained_through=periods.last_training_time(refits_all),
            latency=latency,
            test=test,
            importance=evidence.importance,
            diagnosis=evidence.verdict,
            warnings=[notice.as_dict() for notice in notices],
            seconds=self.budget.elapsed(),
        )
        parts = problem.empty_table.layout, problem.schema, blend, head, ranges
        drawn = (
            target.test.positions
            if target.test and options.test is None
            else problem.test_positions
        )
        folds, predictions = self.evaluator.data.folds, result.out_of_fold.predictions
        fitted = FittedTarget(
            summary,
            np.sort(scored.positions)
            if has_extended_test(problem)
            else problem.original_positions(drawn),
            Pipeline(*parts, held.tail_heaviness, problem.roles.exposure),
            target.roles,
            Deferred(target.task),
            Deferred(evidence),
            Deferred(RefitRecipe.from_search_result(self.result_on_sample, by_period)),
            OutOfFoldPredictions.from_folds(
                folds, problem.original_positions(target.train.positions), predictions
            ),
            None
            if summary.threshold is None
            else Deferred(self._threshold_rescoring_data(scored.held_out, audited)),
        )
        given = {name: getattr(options, name) for name in ("loss", "metric", "folds")}
        fitted.metric = target.metric
        fitted.hashes = Deferred(TrainingHashes.from_rows(*trained, self._hashes_outside_sample()))
        fitted.derivation = problem.flattening.derivation if problem.flattening else None
        fitted.user_object_options = {
            n: v for n, v in given.items() if not isinstance(v, str | int | None)
        }
        return fitted

    def _notices(
        self,
        row_notices: list[Notice],
        held: HeldOutPredictions,
        unseen: HeldOutPredictions,
        scored: ScoredRows,
    ) -> list[Notice]:
        target = self.target
        result = self.search_result
        once = self.evaluator.first_position_of_each_row
        common = self.problem.notices
        notices = [n for n in common if n.code != "missing_target" or target.name in n.columns]
        notices += [*target.notices, *row_notices, *scored.notices]
        notices += naive_forecast_notices(
            target, self.problem.roles, unseen, self.evaluator.held_out_row_indices[once]
        )
        notices += search_notices(result, self.search_record)
        notices += model_notices(result, self.baseline, self.beats_constant)
        if result.members:
            test = scored.held_out if target.test else None
            notices += target.task.score_notices(
                target.roles.sole_target_spec, target.metric, held, test
            )
        return notices

    def _split_rows_and_scored_indices(self) -> tuple[LabelledRows, Array]:
        """Returns the side of the split that the scores come from (the test rows, or else the
        training rows), and the positions of the scored rows within that side."""
        if (test := self.target.test) is None:
            return self.target.train, self.evaluator.held_out_row_indices[
                self.evaluator.first_position_of_each_row
            ]
        return test, np.arange(len(test.targets))

    def _threshold_rescoring_data(
        self, unseen: HeldOutPredictions, audited: list[AuditedColumn]
    ) -> ThresholdRescoring:
        levels = tuple(
            tuple(map(ProbabilityCounts.from_held_out, one.held_out_by_level)) for one in audited
        )
        counts = ProbabilityCounts.from_held_out(unseen)
        result = self.search_result
        metric = self.target.metric
        if metric.needs != "predictions":
            return ThresholdRescoring(counts, audited=levels)
        constant = self.baseline.constant_predictions(unseen, metric).predictions[0]
        folds = ProbabilityCounts.from_held_out(result.out_of_fold)
        return ThresholdRescoring(
            counts, folds, np.array(constant), result.ensemble.score_optimism, levels
        )

    def _fit_prediction_head(self, held: HeldOutPredictions) -> tuple[Head, dict[str, Any]]:
        step = -(
            -len(held.targets)
            * max(len(self.training_rows.columns), _FEATURE_COUNT_FLOOR_FOR_HEAD_CAP)
            // _MAX_HEAD_TRAINING_CELLS
        )
        some, target = slice(None, len(held.targets), step), self.target
        at = self.evaluator.held_out_row_indices[some]
        seen = self.training_rows[at], held[some], target.split_design[at]
        return target.task.fit_head(target.roles.sole_target_spec, *seen, self.options.seed)

    def _blend_refitted_if_needed(self) -> Blend:
        if not self.refits_members:
            return self.search_result.blend_of_fold_models
        with post_search_budget(self.budget).enforced():
            blend = self.search_result.refitted_blend()
        tested_first = self.problem.refits_with_test_rows and self.target.test
        return blend if tested_first else self._retrained_with_later_rows(blend, with_test=False)

    def _retrained_with_later_rows(self, blend: Blend, with_test: bool) -> Blend:
        if self.all_rows_trainer is None:
            return blend
        bags = self.all_rows_trainer.retrain_with_later_rows(
            self.search_result, with_test, self.budget
        )
        return replace(blend, bags=tuple(bags.get(k, own) for k, own in enumerate(blend.bags)))

    def _sampled_table_notices(self) -> list[Notice]:
        trainer, outcomes = self.all_rows_trainer, self.search_record.outcomes
        available = trainer.available_row_count if trainer else 0
        unused = unused_rows_notices(
            self.problem, self.search_result, outcomes, available, self.budget
        )
        return [*(trainer.notices if trainer else []), *unused]

    def _hashes_outside_sample(self) -> Array | None:
        learned = any(outcome.origin for outcome, *_ in self.search_result.members)
        return (
            self.all_rows_trainer.unsampled_row_hashes
            if self.all_rows_trainer and learned
            else None
        )

    def _test_rows_and_notices(self) -> tuple[Rows | None, list[Notice]]:
        """Returns the test rows, and warnings of any problem that the training rows lacked."""
        if self.target.test is None:
            return None, []
        rows, row_notices = table_to_rows(
            self.target.test.table, self.problem.schema, self.target.roles.exposure
        )
        reported = {"unseen", *(notice.code for notice in self.problem.notices)}
        return rows, [notice for notice in row_notices if notice.code not in reported]

    def _predict_unseen_rows(
        self, blend: Blend, test_rows: Rows | None
    ) -> tuple[HeldOutPredictions, ScoredRows]:
        """Predicts the test rows; without a test, takes the out-of-fold predictions.

        Returns those predictions twice: alone, and extended with any sealed rows outside a sample.
        """
        problem, train, test = self.problem, self.target.train, self.target.test
        if test is None or test_rows is None:
            unseen = self.search_result.out_of_fold[self.evaluator.first_position_of_each_row]
            held = self._split_rows_and_scored_indices()[1]
            names = identifier_values(train.table, problem.identifier_column)
            names = None if names is None else names.gather(held)
            return unseen, ScoredRows(unseen, train.positions[held], [], names)
        watch, clusters = Stopwatch(), test.split_design.bootstrap_cluster_ids()
        predictions, held_out = blend.predict(test_rows), self.search_result.out_of_fold
        unseen = replace(
            held_out, targets=test.targets, predictions=predictions, cluster_ids=clusters
        )
        if not has_extended_test(problem):
            return unseen, ScoredRows(
                unseen, test.positions, [], identifier_values(test.table, problem.identifier_column)
            )
        drawn = problem, self.options.test_size, self.options.seed
        rule = (
            self.all_rows_trainer.split_rule
            if self.all_rows_trainer
            else SplitRule.from_sampled_problem(*drawn)
        )
        wider = ExtendedTest(problem, rule, self._hashes_outside_sample())
        seconds_per_row = watch.elapsed() / len(test_rows)
        return unseen, wider.score_within_budget(
            unseen, blend.predict, seconds_per_row, post_search_budget(self.budget)
        )

    def _diagnosis_inputs(
        self, scored: ScoredRows, head: Head, test_rows: Rows | None
    ) -> DiagnosisInputs:
        result, last, rows = self.search_result, self.evaluator.data.folds[-1], self.training_rows
        held = self.evaluator.held_out_row_indices[self.evaluator.first_position_of_each_row]
        seconds = self.budget.share_in_seconds(EVIDENCE_BUDGET_SHARE)

        def leader_on(count: int) -> tuple[Any, Any]:
            leader, used = self.result_on_sample.fit_top_member_on_sample(count)
            return leader.predict, used

        return DiagnosisInputs(
            self.target.metric,
            rows,
            self.target.training_targets,
            last.train,
            last.held,
            result.blend_of_fold_models.with_last_fold_only().predict,
            leader_on if result.members else None,
            self.result_on_sample.top_member_fit_seconds(seconds),
            scored.held_out,
            self.problem.original_positions(scored.positions),
            head,
            rows[held] if test_rows is None else test_rows,
            self.beats_constant,
            None
            if test_rows is None
            else (held, result.out_of_fold[self.evaluator.first_position_of_each_row]),
            scored.row_identifiers,
            bool(self.options.rows),
            result.out_of_core_predict_and_row_count(),
        )

    def _gather_report_evidence(self, inputs: DiagnosisInputs) -> Evidence:
        for_sketch = estimated_sketch_seconds(
            self.training_rows
        ) / self.budget.sharing_target_count + estimated_hashing_seconds(self.training_rows)
        seconds = self.budget.share_in_seconds(EVIDENCE_BUDGET_SHARE)
        return gather_evidence(inputs, self.budget.child(sketch=for_sketch).child(seconds))

    def _joined_training_and_test_data(self, test_rows: Rows) -> tuple[Rows, Targets, SplitDesign]:
        """Returns the training and the test rows joined, with their targets and design."""
        target, test = self.target, self.target.test
        assert test is not None
        rows, targets, design = self.training_rows, target.training_targets, target.split_design
        if (whole := target.all_rows_for_refit) is not None:
            rows = table_to_rows(whole.table, self.problem.schema, target.roles.exposure)[0]
            targets, design = whole.targets, whole.split_design
        if whole is None or self.options.test is not None:  # `whole` omits a user's test table
            rows, targets = rows.concatenate(test_rows), targets.concatenate(test.targets)
            design = design.concatenate(test.split_design)
        return rows, targets, design
