"""The fitted model of one target."""

from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from fivefold.arrays import Array
from fivefold.errors import InputError, check_share
from fivefold.fitted.out_of_fold import OutOfFold
from fivefold.problem.roles import Roles
from fivefold.runtime.heads import EVEN
from fivefold.runtime.pipeline import Pipeline
from fivefold.storage import Deferred
from fivefold.summary import Summary
from fivefold.tables import Schema
from fivefold.tables.private import without_cells
from fivefold.tables.rows import Rows

if TYPE_CHECKING:  # these bring SciPy, which predicting does not need
    from fivefold.metrics.metric import Metric
    from fivefold.related.derivation import Derivation
    from fivefold.task import HeldOut


@dataclass(eq=False, repr=False)
class FittedTarget:
    """Predicting needs only the `pipeline`. After a load, what is deferred is built when used."""

    summary: Summary
    test_rows: Array
    pipeline: Pipeline
    roles: Roles
    task: Deferred
    evidence: Deferred
    lineage: Deferred  # holds None in format 1
    out_of_fold: OutOfFold | None
    rescoring: Deferred | None  # if there is a threshold, from format 3
    sketch: Deferred = field(default_factory=Deferred)  # holds None in format 1
    derivation: "Derivation | None" = None  # of features from related tables

    @cached_property
    def metric(self) -> "Metric | None":
        """Not saved, so a user's own metric is known only to the model that `fit` returned."""
        from fivefold.metrics.names import named

        return None if self.summary.own_metric else named(self.summary.metric)

    @cached_property
    def objects(self) -> dict[str, Any]:
        """Nor are the other options that are the user's own objects."""
        return {}

    def __copy__(self) -> "FittedTarget":
        """Unlike a pickle, it keeps the user's own objects."""
        own = object.__new__(FittedTarget)
        vars(own).update(vars(self))
        return own

    def __getstate__(self) -> dict[str, Any]:
        return {name: v for name, v in vars(self).items() if name not in ("metric", "objects")}

    @property
    def threshold_was_set(self) -> bool:
        return (self.summary.fitted_threshold, self.summary.scored_threshold) != (None, None)

    def check_threshold(self, value: Any) -> None:
        if self.summary.threshold is None:
            raise InputError("A threshold is only for a model of two classes.")
        check_share("threshold", value, ends=True)

    def set_threshold(self, value: Any) -> None:
        """The summary and the evidence are scored again, unless the file is too old for that."""
        self.check_threshold(value)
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

    def held_out(
        self, source: Any, threshold: float | None = None
    ) -> tuple["HeldOut", Array, Rows]:
        """The rows that have the target, with its predictions; their positions; their columns."""
        from fivefold.task import HeldOut

        if threshold is not None:
            self.check_threshold(threshold)
        pipeline, roles, task = self.pipeline, self.roles, self.task.value
        every, notices = roles.labelled(pipeline.table(source, roles.target_names, roles.names))
        own = every.of_target(0, roles.target, task)
        rows = pipeline.rows(own.table, notices)
        threshold = next(t for t in (threshold, self.summary.threshold, EVEN) if t is not None)
        held = HeldOut(task, own.targets, pipeline.predict(rows), own.design.clusters(), threshold)
        return held, own.positions, rows

    def anonymous(self, schema: Schema, without_rows: bool) -> "FittedTarget":
        """With no row, and nothing that names one. `schema` is its own, hashed."""
        own, evidence = copy(self), self.evidence.value.anonymous(schema)
        own.pipeline = replace(self.pipeline, schema=schema)
        own.evidence = Deferred(evidence.without_rows() if without_rows else evidence)
        own.out_of_fold = None if without_rows else self.out_of_fold
        levels = (level for column in schema.columns for level in column.levels)
        names = (*schema.kinds, *(column.name for column in schema.columns))
        readable = *names, *levels, *(self.pipeline.head.classes or ())
        own.summary = self.summary.with_warnings(without_cells(self.summary.warnings, readable))
        return own
