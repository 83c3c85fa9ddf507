"""Compares a refitted model with the model that it was refitted from."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import InputError
from fivefold.fitted.target import FittedTarget, OnlyTrainingRowsError
from fivefold.metrics.metric import Metric
from fivefold.problem.problem import TableProblem, TableTarget
from fivefold.scoring.alignment import align_on_common_rows, swap_positive_class
from fivefold.scoring.paired import paired_difference_interval, perfect_score
from fivefold.summary import RefitComparison
from fivefold.tables.raw import RawTable
from fivefold.tables.reservoir import Sample
from fivefold.task import HeldOutPredictions

_MAX_COMPARED_ROWS = 20_000
_MIN_COMPARED_ROWS = 10
_NEGLIGIBLE_ERROR_CHANGE = 0.02  # as a share of the old model's error
_CUT_OFF_COLUMN_NAME = "the cut-off of each row"


@dataclass(frozen=True, eq=False)
class PreviousModel:
    """The old model of a refit, with the raw cells to score it on.

    The old model parses the cells itself, because the new model may read them in other units.
    """

    fitted_target: FittedTarget
    unparsed_new_table: RawTable  # the table that holds the rows to compare on
    new_table_sampling_record: Sample | None  # set if those cells are only a sample of that table
    related_tables: Any

    def compare_with_new(
        self,
        problem: TableProblem,
        target: TableTarget,
        unseen: HeldOutPredictions,
        positions: Array,
    ) -> RefitComparison:
        """Scores the old and the new model on rows that neither was trained on.

        `unseen` holds the new model's test predictions or, without a test, its out-of-fold
        predictions. `positions` locates those rows among the test rows or the training rows.
        """
        sampled = np.sort(np.random.default_rng(0).permutation(len(positions))[:_MAX_COMPARED_ROWS])
        try:
            with warnings.catch_warnings(action="ignore"):  # the new model gave the same warnings
                old_scored = self.fitted_target.predict_rows_for_scoring(
                    self._raw_rows_to_score(problem, target, positions[sampled])
                )
            known = {one.columns for one in problem.notices if one.code == "unreadable"}
            for one in old_scored.notices:
                if one.code == "unreadable" and one.columns not in known:
                    raise InputError(
                        f"The old model cannot read these rows as the new one does. {one.message}"
                    )
            labels = target.task.class_labels(target.roles.sole_target_spec)
            old_labels = self.fitted_target.task.value.class_labels(
                self.fitted_target.roles.sole_target_spec
            )
            held = old_scored.targets_and_predictions
            if labels is not None and labels.tolist() != old_labels.tolist():
                if len(labels) != 2 or labels.tolist() != old_labels.tolist()[::-1]:
                    raise InputError("The old model has different classes.")
                held = swap_positive_class(held)
            new, old = align_on_common_rows(
                replace(unseen[sampled], tail_heaviness=0.0),
                sampled,
                held,
                sampled[old_scored.positions],
            )
        except OnlyTrainingRowsError:
            return _skipped_comparison(
                "The old model was trained on all of the rows that the new one was not."
            )
        except InputError as error:
            return _skipped_comparison(str(error))
        if len(new.targets) < _MIN_COMPARED_ROWS:
            return _skipped_comparison(f"Only {len(new.targets)} rows are new to both models.")
        return _paired_comparison(new, old, target.metric)

    def _raw_rows_to_score(
        self, problem: TableProblem, target: TableTarget, positions: Array
    ) -> RawTable:
        if self.fitted_target.hashes.value is None:
            raise InputError(
                "The old model's file, of an earlier format, does not say which rows it saw."
            )
        side, derivation = target.test or target.train, self.fitted_target.derivation
        places = problem.original_positions(side.positions[positions])
        places = (
            places
            if self.new_table_sampling_record is None
            else np.searchsorted(self.new_table_sampling_record.positions, places)
        )
        frame, when = self.unparsed_new_table.frame[places], None
        if derivation and derivation.target:
            when = _CUT_OFF_COLUMN_NAME
            frame = frame.with_columns(
                side.table.frame[str(target.roles.time)][positions].alias(when)
            )
        cells = replace(self.unparsed_new_table, frame=frame, non_data_row_positions=(), notices=[])
        return (
            derivation.add_features_and_target_to_rows(cells, self.related_tables, when)
            if derivation
            else cells
        )


def _paired_comparison(
    new: HeldOutPredictions, old: HeldOutPredictions, metric: Metric
) -> RefitComparison:
    new_score = new.score(metric)
    old_score = old.score(metric)
    change = paired_difference_interval(new, old, metric)
    verdict = "alike"
    negligible = _NEGLIGIBLE_ERROR_CHANGE * abs(old_score - perfect_score(old, metric))
    significant = change["value"] is not None and not change["low"] <= 0 <= change["high"]
    if significant and not abs(change["value"]) <= negligible:
        verdict = "worse" if metric.sign * change["value"] > 0 else "better"
    return RefitComparison(
        rows=len(new.targets), new=new_score, old=old_score, difference=change, verdict=verdict
    )


def _skipped_comparison(reason: str) -> RefitComparison:
    return RefitComparison(rows=0, reason=reason)
