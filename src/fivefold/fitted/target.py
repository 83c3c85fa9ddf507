"""The fitted model of one target."""

import warnings
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import InputError, Notice, check_share
from fivefold.fitted.out_of_fold import OutOfFold
from fivefold.folds import Design
from fivefold.problem.roles import Labelled, Roles
from fivefold.runtime.heads import EVEN
from fivefold.runtime.pipeline import Pipeline, rows_of
from fivefold.storage import Deferred
from fivefold.summary import Audit, Summary
from fivefold.tables import Schema
from fivefold.tables.levels import hashed, shown
from fivefold.tables.private import is_contact, named_as_person, without_cells
from fivefold.tables.rows import Rows

if TYPE_CHECKING:  # these import SciPy, which predicting does not need
    from fivefold.metrics.metric import Metric
    from fivefold.related.derivation import Derivation
    from fivefold.task import HeldOut


_NEW_OUTCOMES = (
    "{:,} rows have the same features as a training row, but many have a different target, so "
    "they were scored as new outcomes. If they are only training rows with corrected targets, the "
    "scores are too good."
)
_EARLIER = (
    "{:,} rows are from before the last training row, so the scores are better than later rows "
    "would get. These rows may also be training rows whose cells have changed."
)


class NewRows(NamedTuple):
    """New rows with known targets, on which a fitted model is scored."""

    held: "HeldOut"
    positions: Array  # the rows' positions in their table
    rows: Rows
    design: Design
    left_out: Array  # positions of rows that the model was trained on
    notices: list[Notice]

    def part(self, rows: Array) -> "HeldOut":
        """Returns the targets and predictions of a subset of the rows. Resampling clusters, such as
        time blocks, are formed afresh within the subset."""
        return replace(self.held[rows], clusters=self.design[rows].clusters())


class AllTrainedOn(InputError):
    @classmethod
    def of(cls, count: int) -> "AllTrainedOn":
        return cls(
            f"All {count:,} rows were trained on, so their score would say nothing about new rows. "
            "Give newer rows. To score these anyway, give training_rows=True "
            "(--training-rows)."
        )


def warn_of_training_rows(left_out: int, scored: int, stacklevel: int) -> None:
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
    roles: Roles
    task: Deferred
    evidence: Deferred
    lineage: Deferred  # what a refit starts from; holds None in file format 1
    out_of_fold: OutOfFold | None
    rescoring: Deferred | None  # for a model with a threshold, from file format 3
    sketch: Deferred = field(default_factory=Deferred)  # for drift; holds None in file format 1
    derivation: "Derivation | None" = None  # how features are derived from related tables
    hashes: Deferred = field(default_factory=Deferred)  # of the training rows, from file format 3

    @cached_property
    def metric(self) -> "Metric | None":
        """The metric that the model was chosen by. A user-defined metric is not saved, so this is
        None for one unless the model came straight from `fit`."""
        from fivefold.metrics.names import named

        return None if self.summary.own_metric else named(self.summary.metric)

    @cached_property
    def objects(self) -> dict[str, Any]:
        """The options that were given as the user's own Python objects, by name. They are not
        saved."""
        return {}

    def __copy__(self) -> "FittedTarget":
        """Returns a shallow copy that keeps the user-defined objects, which pickling would drop."""
        own = object.__new__(FittedTarget)
        vars(own).update(vars(self))
        return own

    def __getstate__(self) -> dict[str, Any]:
        return {name: v for name, v in vars(self).items() if name not in ("metric", "objects")}

    @property
    def threshold_was_set(self) -> bool:
        return (self.summary.fitted_threshold, self.summary.scored_threshold) != (None, None)

    def set_threshold(self, value: Any) -> None:
        """Sets the decision threshold, and recomputes the summary's scores and the report's
        evidence. A model from a file that is too old for that keeps its old scores."""
        if self.summary.threshold is None:
            raise InputError("A threshold is only for a model of two classes.")
        check_share("threshold", value, ends=True)
        summary, task, value = self.summary, self.task.value, float(value)
        if not self.threshold_was_set and self.rescoring is None:
            summary = replace(summary, scored_threshold=summary.threshold)
        elif not self.threshold_was_set:
            summary = replace(summary, fitted_threshold=summary.threshold)
        if self.rescoring is not None:
            summary = self.rescoring.value.summary(summary, task, self.metric, value)
            self.evidence = Deferred(
                self.rescoring.value.evidence(self.evidence.value, task, value)
            )
        self.summary = replace(summary, threshold=value)

    def held_out(self, source: Any, training_rows: bool = False) -> NewRows:
        """Reads and predicts the rows of `source` that have a target, ready for scoring.

        Rows that the model was trained on are left out unless `training_rows` is true. If no row is
        left, this raises an error.
        """
        from fivefold.task import HeldOut

        pipeline, roles, task = self.pipeline, self.roles, self.task.value
        every, notices = roles.labelled(pipeline.table(source, roles.target_names, roles.names))
        own = every.of_target(0, roles.target, task)
        rows, odd = rows_of(own.table, pipeline.schema, pipeline.exposure)
        learned, known = (
            (np.zeros(len(rows), bool), []) if training_rows else self._learned(own, rows)
        )
        if learned.all():
            raise AllTrainedOn.of(len(rows))
        left_out = own.positions[learned]
        if learned.any():
            own = own[np.flatnonzero(~learned)]
            rows, odd = rows_of(own.table, pipeline.schema, pipeline.exposure)
        notices = [one for one in notices if one.code != "duplicates"]  # only relevant to a split
        pipeline.warn_of(rows, notices := [*own.table.notices, *notices, *odd, *known])
        threshold = EVEN if self.summary.threshold is None else self.summary.threshold
        predicted = own.targets, pipeline.predict(rows), own.design.clusters()
        held = HeldOut(task, *predicted, threshold)
        return NewRows(held, own.positions, rows, own.design, left_out, notices)

    def _learned(self, own: Labelled, rows: Rows) -> tuple[Array, list[Notice]]:
        """Returns a mask of the rows that the model was trained on, and any overlap warning."""
        if (hashes := self.hashes.value) is None:
            return np.zeros(len(rows), bool), []
        learned, known = hashes.among(rows, own.targets.y, own.design.time)
        if self.derivation and self.derivation.target:
            overlaps, notices = self.derivation.overlap(own.design.time, hashes.last_time)
            return learned | overlaps, notices
        earlier, time = 0, own.design.time
        if time is not None and hashes.last_time is not None:
            earlier = int(np.sum(~learned & (time < hashes.last_time)))
        said = [_NEW_OUTCOMES.format(known)] * bool(known)
        said += [_EARLIER.format(earlier)] * bool(2 * earlier > np.sum(~learned))
        return learned, [Notice("test_overlap", message) for message in said[:1]]

    def anonymous(self, schema: Schema, without_rows: bool) -> "FittedTarget":
        """Returns a copy with nothing that may name a person. `schema` is the model's schema with
        its private levels hashed. `without_rows` also drops the data kept about single rows."""
        own, evidence = copy(self), self.evidence.value.anonymous(schema)
        own.pipeline = replace(self.pipeline, schema=schema)
        own.evidence = Deferred(evidence.without_rows() if without_rows else evidence)
        own.out_of_fold = None if without_rows else self.out_of_fold
        levels = (level for column in schema.columns for level in column.levels)
        names = (*schema.kinds, *(column.name for column in schema.columns))
        readable = *names, *levels, *(self.pipeline.head.classes or ())
        own.summary = self.summary.with_warnings(without_cells(self.summary.warnings, readable))
        if own.summary.audit:
            own.summary = replace(own.summary, audit=list(map(_unnamed, own.summary.audit)))
        return own


def _unnamed(audit: Audit) -> Audit:
    """Hashes the audited levels that clearly name people. Other levels stay readable, because a
    religion or an ethnic group may merely look like a name."""
    of_people = named_as_person(audit["column"])

    def level(name: Any) -> Any:
        private = isinstance(name, str) and name[:1] != "#" and (of_people or is_contact(name))
        return shown(hashed(name)) if private else name

    return audit | {"levels": [one | {"level": level(one["level"])} for one in audit["levels"]]}
