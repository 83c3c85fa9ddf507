"""The fitted model of one target."""

import warnings
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import InputError, Notice, check_share
from fivefold.fitted.out_of_fold import OutOfFoldPredictions
from fivefold.folds import SplitDesign
from fivefold.problem.roles import ColumnRoles, LabelledRows
from fivefold.runtime.heads import DEFAULT_THRESHOLD
from fivefold.runtime.pipeline import Pipeline, table_to_rows
from fivefold.storage import Deferred
from fivefold.summary import ColumnAudit, Summary
from fivefold.tables import Schema
from fivefold.tables.levels import hash_level, level_for_display
from fivefold.tables.privacy import has_email_or_phone, is_named_like_person, redact_cell_values
from fivefold.tables.rows import Rows

if TYPE_CHECKING:  # these import SciPy, which predicting does not need
    from fivefold.metrics.metric import Metric
    from fivefold.related.derivation import Derivation
    from fivefold.task import HeldOutPredictions


_SAME_FEATURES_NEW_TARGET_WARNING = (
    "{:,} rows have the same features as a training row, but many have a different target, so "
    "they were scored as new outcomes. If they are only training rows with corrected targets, the "
    "scores are too good."
)
_EARLIER_ROWS_WARNING = (
    "{:,} rows are from before the last training row, so the scores are better than later rows "
    "would get. These rows may also be training rows whose cells have changed."
)


class EvaluationRows(NamedTuple):
    """New rows with known targets, on which a fitted model is scored."""

    targets_and_predictions: "HeldOutPredictions"
    positions: Array  # the rows' positions in their table
    rows: Rows
    split_design: SplitDesign
    skipped_training_positions: Array  # positions of rows that the model was trained on
    notices: list[Notice]

    def subset_targets_and_predictions(self, rows: Array) -> "HeldOutPredictions":
        """Returns the targets and predictions of a subset of the rows. Resampling clusters, such as
        time blocks, are formed afresh within the subset."""
        return replace(
            self.targets_and_predictions[rows],
            cluster_ids=self.split_design[rows].bootstrap_cluster_ids(),
        )


class OnlyTrainingRowsError(InputError):
    @classmethod
    def for_row_count(cls, count: int) -> "OnlyTrainingRowsError":
        return cls(
            f"All {count:,} rows were trained on, so their score would say nothing about new rows. "
            "Give newer rows. To score these anyway, give training_rows=True "
            "(--training-rows)."
        )


def warn_of_skipped_training_rows(left_out: int, scored: int, stacklevel: int) -> None:
    if left_out:
        message = (
            f"{left_out:,} of the {left_out + scored:,} rows were trained on, so were left out. "
            f"The scores are for the other {scored:,}."
        )
        warnings.warn(message, stacklevel=stacklevel)


@dataclass(eq=False, repr=False)
class FittedTarget:
    """The fitted model of one target. Predicting needs only the `pipeline`; in a loaded model, each
    `Deferred` field is built when it is first used."""

    summary: Summary
    test_rows: Array
    pipeline: Pipeline
    roles: ColumnRoles
    task: Deferred
    evidence: Deferred
    lineage: Deferred  # what a refit starts from; holds None in file format 1
    out_of_fold: OutOfFoldPredictions | None
    rescoring: Deferred | None  # for a model with a threshold, from file format 3
    sketch: Deferred = field(default_factory=Deferred)  # for drift; holds None in file format 1
    derivation: "Derivation | None" = None  # how features are derived from related tables
    hashes: Deferred = field(default_factory=Deferred)  # of the training rows, from file format 3

    @cached_property
    def metric(self) -> "Metric | None":
        """The metric that the model was chosen by. A user-defined metric is not saved, so this is
        None for one unless the model came straight from `fit`."""
        from fivefold.metrics.lookup import metric_by_name

        return None if self.summary.own_metric else metric_by_name(self.summary.metric)

    @cached_property
    def user_object_options(self) -> dict[str, Any]:
        """The options that were given as the user's own Python objects, by name. They are not
        saved."""
        return {}

    def __copy__(self) -> "FittedTarget":
        """Returns a shallow copy that keeps the user-defined objects, which pickling would drop."""
        copied = object.__new__(FittedTarget)
        vars(copied).update(vars(self))
        return copied

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: v
            for name, v in vars(self).items()
            if name not in ("metric", "user_object_options")
        }

    @property
    def threshold_was_overridden(self) -> bool:
        return (self.summary.fitted_threshold, self.summary.scored_threshold) != (None, None)

    def set_threshold(self, value: Any) -> None:
        """Sets the decision threshold, and recomputes the summary's scores and the report's
        evidence. A model from a file that is too old for that keeps its old scores."""
        if self.summary.threshold is None:
            raise InputError("A threshold is only for a model of two classes.")
        check_share("threshold", value, inclusive=True)
        summary, task, value = self.summary, self.task.value, float(value)
        if not self.threshold_was_overridden and self.rescoring is None:
            summary = replace(summary, scored_threshold=summary.threshold)
        elif not self.threshold_was_overridden:
            summary = replace(summary, fitted_threshold=summary.threshold)
        if self.rescoring is not None:
            summary = self.rescoring.value.rescored_summary(summary, task, self.metric, value)
            self.evidence = Deferred(
                self.rescoring.value.rescored_evidence(self.evidence.value, task, value)
            )
        self.summary = replace(summary, threshold=value)

    def predict_rows_for_scoring(self, source: Any, training_rows: bool = False) -> EvaluationRows:
        """Reads and predicts the rows of `source` that have a target, ready for scoring.

        Rows that the model was trained on are left out unless `training_rows` is true. If no row is
        left, this raises an error.
        """
        from fivefold.task import HeldOutPredictions

        pipeline, roles, task = self.pipeline, self.roles, self.task.value
        all_targets, notices = roles.read_labelled_rows(
            pipeline.read_table(source, roles.target_and_event_column_names, roles.column_names)
        )
        labelled = all_targets.for_target(0, roles.sole_target_spec, task)
        rows, row_notices = table_to_rows(labelled.table, pipeline.schema, pipeline.exposure)
        learned, overlap_notices = (
            (np.zeros(len(rows), bool), [])
            if training_rows
            else self._training_row_mask_and_notices(labelled, rows)
        )
        if learned.all():
            raise OnlyTrainingRowsError.for_row_count(len(rows))
        left_out = labelled.positions[learned]
        if learned.any():
            labelled = labelled[np.flatnonzero(~learned)]
            rows, row_notices = table_to_rows(labelled.table, pipeline.schema, pipeline.exposure)
        notices = [one for one in notices if one.code != "duplicates"]  # only relevant to a split
        pipeline.warn_about_rows(
            rows, notices := [*labelled.table.notices, *notices, *row_notices, *overlap_notices]
        )
        threshold = DEFAULT_THRESHOLD if self.summary.threshold is None else self.summary.threshold
        predicted = (
            labelled.targets,
            pipeline.raw_predictions(rows),
            labelled.split_design.bootstrap_cluster_ids(),
        )
        held = HeldOutPredictions(task, *predicted, threshold)
        return EvaluationRows(
            held, labelled.positions, rows, labelled.split_design, left_out, notices
        )

    def _training_row_mask_and_notices(
        self, labelled: LabelledRows, rows: Rows
    ) -> tuple[Array, list[Notice]]:
        """Returns a mask of the rows that the model was trained on, and any overlap warning."""
        if (hashes := self.hashes.value) is None:
            return np.zeros(len(rows), bool), []
        learned, new_outcomes = hashes.trained_mask_and_new_outcome_count(
            rows, labelled.targets.y, labelled.split_design.time
        )
        if self.derivation and self.derivation.target:
            overlaps, notices = self.derivation.window_overlap_mask_and_notices(
                labelled.split_design.time, hashes.last_time
            )
            return learned | overlaps, notices
        earlier, time = 0, labelled.split_design.time
        if time is not None and hashes.last_time is not None:
            earlier = int(np.sum(~learned & (time < hashes.last_time)))
        messages = [_SAME_FEATURES_NEW_TARGET_WARNING.format(new_outcomes)] * bool(new_outcomes)
        messages += [_EARLIER_ROWS_WARNING.format(earlier)] * bool(2 * earlier > np.sum(~learned))
        return learned, [Notice("test_overlap", message) for message in messages[:1]]

    def anonymised(self, schema: Schema, without_rows: bool) -> "FittedTarget":
        """Returns a copy with nothing that may name a person. `schema` is the model's schema with
        its private levels hashed. `without_rows` also drops the data kept about single rows."""
        copied, evidence = copy(self), self.evidence.value.anonymised(schema)
        copied.pipeline = replace(self.pipeline, schema=schema)
        copied.evidence = Deferred(
            evidence.without_per_row_predictions() if without_rows else evidence
        )
        copied.out_of_fold = None if without_rows else self.out_of_fold
        levels = (level for column in schema.columns for level in column.levels)
        names = (*schema.kinds, *(column.name for column in schema.columns))
        readable = *names, *levels, *(self.pipeline.head.classes or ())
        copied.summary = self.summary.with_warnings(
            redact_cell_values(self.summary.warnings, readable)
        )
        if copied.summary.audit:
            copied.summary = replace(
                copied.summary, audit=list(map(_anonymised_audit, copied.summary.audit))
            )
        return copied


def _anonymised_audit(audit: ColumnAudit) -> ColumnAudit:
    """Hashes the audited levels that clearly name people. Other levels stay readable, because a
    religion or an ethnic group may merely look like a name."""
    of_people = is_named_like_person(audit["column"])

    def level(name: Any) -> Any:
        private = (
            isinstance(name, str) and name[:1] != "#" and (of_people or has_email_or_phone(name))
        )
        return level_for_display(hash_level(name)) if private else name

    return audit | {"levels": [one | {"level": level(one["level"])} for one in audit["levels"]]}
