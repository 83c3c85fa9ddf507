"""A fitted model: what `fit` returns and `load` reads.

Predicting needs only the runtime. What scores, reports, explains or exports is imported when used.
"""

import os
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import polars as pl

from fivefold import storage
from fivefold.arrays import Array
from fivefold.auto.out_of_fold import OutOfFold
from fivefold.auto.roles import Roles
from fivefold.errors import InputError, check_share
from fivefold.options import check_rows
from fivefold.runtime.heads import EVEN
from fivefold.runtime.pipeline import Pipeline
from fivefold.runtime.terms import terms_of
from fivefold.storage import Deferred, write_atomically
from fivefold.tables import Schema, queried
from fivefold.tables.private import without_cells
from fivefold.tables.rows import Rows

if TYPE_CHECKING:
    from fivefold.metrics.metric import Metric
    from fivefold.task import HeldOut

_UNSAVED = "_metric", "_objects"


@dataclass(eq=False, repr=False)
class Model:
    """What `fit` found. Each method takes rows as `fit` does, and finds their columns by name.

    Attributes:
        summary: The problem, the scores, the leaderboard and the warnings, as plain data.
        test_rows: The positions of the sealed rows in the table.
    """

    summary: dict[str, Any]
    test_rows: Array
    _pipeline: Pipeline
    _roles: Roles
    _evidence: Deferred
    _lineage: Deferred  # holds None in format 1
    _out_of_fold: OutOfFold | None
    _sketch: Deferred = field(default_factory=Deferred)  # holds None in format 1
    _rescoring: Deferred | None = None  # for two classes, from format 3

    @cached_property
    def _metric(self) -> "Metric | None":
        """Not saved, so a user's own metric is known only to the model that `fit` returned."""
        from fivefold.metrics.names import of_summary

        return of_summary(self.summary)

    @cached_property
    def _objects(self) -> dict[str, Any]:
        """Nor are the other options that are the user's own objects."""
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _UNSAVED}

    @property
    def classes(self) -> list[Any] | None:
        """The labels, in the order of `predict_proba`'s columns; None for regression."""
        return self._pipeline.head.classes

    @property
    def threshold(self) -> float | None:
        """Of two classes, the positive one wins above this probability.

        It can be set, and the summary and the report are then scored at the new one.
        """
        return self.summary["threshold"]

    @threshold.setter
    def threshold(self, value: float) -> None:
        self._check_threshold(value)
        summary, task, value = self.summary, self._roles.task, float(value)
        if self._rescoring is None:  # an older file lacks the counts, so its scores stay
            summary = {"scored_threshold": self.threshold} | summary
        else:
            rescoring = self._rescoring.value
            summary = {"fitted_threshold": self.threshold} | summary
            summary = rescoring.summary(summary, task, self._metric, value)
            self._evidence = Deferred(rescoring.evidence(self._evidence.value, task, value))
        self.summary = summary | {"threshold": value}

    @property
    def _threshold_was_set(self) -> bool:
        return not self.summary.keys().isdisjoint(("fitted_threshold", "scored_threshold"))

    @property
    def learners(self) -> list[tuple[Any, float]]:
        """Each fitted learner, as an estimator, with its weight in the blend."""
        blend = self._pipeline.blend
        return [
            (member.estimator.value, weight / len(bag.members))
            for bag, weight in zip(blend.bags, blend.weights, strict=True)
            for member in bag.members
        ]

    @property
    def out_of_fold(self) -> pl.DataFrame:
        """Each training row that was held out: its `row` in the table, its `fold`, the `prediction`
        of the learners that were not trained on it, and `p_<class>`."""
        if (held := self._out_of_fold) is None:
            raise InputError(
                "This model holds no out-of-fold predictions: it was saved without its rows, or in "
                "format 1. Fit again."
            )
        answers: dict[str, Any] = {"prediction": self._decided(held.predictions, None).tolist()}
        answers |= self._pipeline.head.columns(held.predictions)
        return pl.DataFrame({"row": held.rows, "fold": held.folds} | answers)

    @property
    def terms(self) -> pl.DataFrame:
        """Every number of an additive model: a row for each cell of each column's or pair's table.

        A prediction is the `link` of the sum of the values whose cells a row falls in.
        """
        if (terms := terms_of(self._pipeline)) is None:
            raise InputError('Only an additive model has terms. Fit with families=["additive"].')
        return terms

    def refit(self, table: Any, **options: Any) -> "Model":
        """A new model from the same members and settings, with no search, and its own sealed test.

        Args:
            table: The new rows, with the same columns.
            options: Any of `fit`'s for reading or splitting that are to differ. After a load, your
                own `loss`, `metric` or `folds` must be given again.
        """
        from fivefold.auto.refitting import refit

        if (lineage := self._lineage.value) is None:
            raise InputError("A file of format 1 lacks what a refit needs. Fit again.")
        return refit(self, lineage, table, options)

    def predict(
        self, rows: Any, threshold: float | None = None, *, query: str | None = None
    ) -> Array:
        """A number, or a label of the target's own type, for each row.

        Args:
            rows: A file, a pandas or Polars frame, or a database's URL. Also one row as a dict or
                a pandas Series, a list of such rows, or a dict of lists.
            threshold: Of two classes, the positive one wins above this probability.
            query: The rows to read from a database.
        """
        return self._decided(self._pipeline.predict(self._rows(rows, query)), threshold)

    def predict_proba(self, rows: Any, *, query: str | None = None) -> Array:
        """[rows, classes]: the probability of each of `classes`."""
        return self._pipeline.head.probabilities(self._pipeline.predict(self._rows(rows, query)))

    def predict_interval(self, rows: Any, level: float = 0.9, *, query: str | None = None) -> Array:
        """[rows, 2]: a low and a high value, between which the truth lies in `level` of cases."""
        rows = self._rows(rows, query)
        return self._pipeline.head.interval(rows, self._pipeline.predict(rows), level)

    def predict_quantiles(self, rows: Any, *, query: str | None = None) -> Array:
        """[rows, quantiles]: at the levels that `fit` was given, in order. They never cross."""
        rows = self._rows(rows, query)
        return self._pipeline.head.quantiles(rows, self._pipeline.predict(rows))

    def explain(self, rows: Any, *, query: str | None = None) -> pl.DataFrame:
        """What each column adds to each row's prediction, then a last column, the base value.

        A row adds up to the predicted number, to the probability of the positive class, or with
        many classes to that of the predicted class.
        """
        return self._explained(self._rows(rows, query))

    def evaluate(
        self, rows: Any, threshold: float | None = None, *, query: str | None = None
    ) -> dict[str, dict[str, float | None]]:
        """Score the model on rows that have the target, at its own `threshold` or another.

        Returns:
            For each metric, its `value` and the `low` and `high` end of a 95% interval.
        """
        from fivefold.scoring.intervals import intervals

        held, _, rows = self._held_out(queried(rows, query), threshold)
        held = replace(held, heaviness=self._pipeline.heaviness)
        more = held.task.head_scores(self._pipeline.head, rows, held, None)
        return intervals(held, held.task.metrics(self._metric)) | more.scores

    def check(self, rows: Any, *, query: str | None = None) -> dict[str, Any]:
        """Compare new rows with the training rows, column by column. They need no target.

        Returns:
            `drifted`, the columns whose change matters, and `columns`, with each one's `score`,
            `distance`, `weight` and `change` in words. Both have the worst first.
        """
        from fivefold.auto.drift import check

        if (sketch := self._sketch.value) is None:
            raise InputError("A file of format 1 holds no sketch of its columns. Fit again.")
        return check(self._pipeline, sketch, self.summary["importance"], queried(rows, query))

    def report(self, path: str | os.PathLike[str], *, rows: bool | None = None) -> None:
        """Write one HTML page that explains the model. It needs no data. `rows` is as in `save`."""
        write_atomically(path, self._page(rows).encode())

    def export(self, path: str | os.PathLike[str], *, rows: bool | None = None) -> None:
        """Write one ONNX graph, from raw columns to the answer. `rows` is as in `save`."""
        from fivefold.export import to_onnx

        self._check_holds_no_rows(rows)
        target, threshold = self._roles.target.name, self.summary["threshold"]
        write_atomically(path, to_onnx(self._written(rows)._pipeline, target, threshold))

    def save(self, path: str | os.PathLike[str], *, rows: bool | None = None) -> None:
        """Write the model to a file that `load` reads. Its predictions are the same.

        Args:
            path: Where to write. An old file there is replaced in one step.
            rows: By default, as in `fit`: the file holds no training row or identifier, and levels
                that may name people are hashed. True writes all that the model holds. False also
                leaves out `out_of_fold`, the worst rows and the dots of the report's plots.

        Raises:
            InputError: If `rows` is False and the model predicts from encoded training rows.
        """
        write_atomically(path, storage.encode(self._saved(rows)))

    def __repr__(self) -> str:
        summary = self.summary
        test = summary["test"]
        score = (test["scores"][summary["metric"]] if test else summary["estimate"])["value"]
        shown = "undefined" if score is None else f"{score:.4g}"
        source = "test" if test else "estimated"
        problem = f"{summary['target']!r}: {summary['task']}"
        return f"<Model of {problem}, {source} {summary['metric']} {shown}>"

    def _repr_html_(self) -> str:
        from fivefold.report import notebook_html

        return notebook_html(self._page())

    def _page(self, rows: bool | None = None) -> str:
        from fivefold.report import model_page

        return model_page(*self._written(rows)._page_inputs())

    def _page_inputs(self) -> tuple[Any, ...]:
        return self._roles.task.sections()(self.summary, self._evidence.value), terms_of(
            self._pipeline
        )

    def _rows(self, rows: Any, query: str | None = None) -> Rows:
        return self._pipeline.read(queried(rows, query), self.summary["importance"])

    def _held_out(self, rows: Any, threshold: float | None = None) -> tuple["HeldOut", Array, Rows]:
        """The rows that have the target, with its predictions; their positions; their columns."""
        from fivefold.task import HeldOut

        if threshold is not None:
            self._check_threshold(threshold)
        pipeline, roles = self._pipeline, self._roles
        labelled, notices = roles.labelled(pipeline.table(rows, [roles.target.name], roles.names))
        rows = pipeline.rows(labelled.table, notices)
        predictions = pipeline.predict(rows)
        clusters = labelled.design.clusters()
        threshold = next(t for t in (threshold, self.threshold, EVEN) if t is not None)
        held = HeldOut(roles.task, labelled.targets, predictions, clusters, threshold)
        return held, labelled.positions, rows

    def _check_threshold(self, value: float) -> None:
        if self.threshold is None:
            raise InputError("A threshold is only for a model of two classes.")
        check_share("threshold", value, ends=True)

    def _decided(self, predictions: Array, threshold: float | None) -> Array:
        threshold = self.threshold if threshold is None else threshold
        return self._pipeline.head.decide(predictions, threshold)

    def _explained(self, rows: Rows) -> pl.DataFrame:
        from fivefold.diagnosis import explain

        pipeline = self._pipeline
        return explain(pipeline.blend.predict, rows, self._evidence.value, pipeline.head)

    def _shares(self, rows: Rows) -> dict[str, Any]:
        """The columns that `predict --explain` adds."""
        shares = self._explained(rows)
        names = [f"share_{name}" for name in shares.columns[:-1]]
        return dict(zip([*names, "base"], shares.get_columns(), strict=True))

    def _saved(self, rows: bool | None = None) -> "Model":
        """One from an older file is saved whole, or its explanations would change."""
        self._check_holds_no_rows(rows)
        whole = rows is None and not self._evidence.value.made_up
        return self._written(whole or rows)

    def _check_holds_no_rows(self, rows: bool | None) -> None:
        if rows is False and self._pipeline.blend.holds_rows:
            raise InputError(
                "This model predicts from encoded training rows, so it cannot be written without "
                "them. Fit again with rows=False (--no-rows)."
            )

    def _written(self, rows: bool | None) -> "Model":
        """The model as a file or a page is to have it."""
        check_rows(rows)
        rows = self.summary["options"].get("rows") if rows is None else rows
        return self if rows else self._anonymous(self._pipeline.schema.hashed(), rows is False)

    def _anonymous(self, schema: Schema, without_rows: bool) -> "Model":
        """`schema` is the model's own, hashed."""
        model, evidence = copy(self), self._evidence.value.anonymous(schema)
        model._pipeline = replace(self._pipeline, schema=schema)
        model._evidence = Deferred(evidence.without_rows() if without_rows else evidence)
        model._out_of_fold = None if without_rows else self._out_of_fold
        levels = (level for column in schema.columns for level in column.levels)
        names = (*schema.kinds, *(column.name for column in schema.columns))
        model.summary = without_cells(self.summary, (*names, *levels, *(self.classes or ())))
        return model

    def _answers(
        self, rows: Rows, predictions: Array, threshold: float | None, level: float | None
    ) -> dict[str, Any]:
        threshold = self.threshold if threshold is None else threshold
        return self._pipeline.head.answers(rows, predictions, threshold, level)
