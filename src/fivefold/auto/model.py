"""A fitted model: what `fit` returns and `load` reads.

Predicting needs only the runtime. What reports, explains or exports is imported when it is used.
"""

import os
import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import polars as pl

from fivefold import storage
from fivefold.arrays import Array
from fivefold.auto.out_of_fold import OutOfFold
from fivefold.auto.roles import Roles
from fivefold.errors import InputError, check_share
from fivefold.metrics.metric import Metric
from fivefold.metrics.names import of_summary
from fivefold.runtime.heads import EVEN
from fivefold.runtime.pipeline import Pipeline
from fivefold.runtime.terms import terms_of
from fivefold.scoring.held_out import HeldOut
from fivefold.scoring.intervals import intervals
from fivefold.storage import Deferred, write_atomically
from fivefold.tables.rows import Rows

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

    @cached_property
    def _metric(self) -> Metric | None:
        """Not saved, so a user's own metric is known only to the model that `fit` returned."""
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
        """Of two classes, the positive one wins above this probability. It can be set."""
        return self.summary["threshold"]

    @threshold.setter
    def threshold(self, value: float) -> None:
        self._check_threshold(value)
        scored = {"scored_threshold": self.threshold}  # that which the summary's scores were got at
        self.summary = scored | self.summary | {"threshold": float(value)}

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

    def predict(self, rows: Any, threshold: float | None = None) -> Array:
        """A number, or a label of the target's own type, for each row.

        Args:
            rows: A file, or a pandas or Polars frame.
            threshold: Of two classes, the positive one wins above this probability.
        """
        return self._decided(self._pipeline.predict(self._rows(rows)), threshold)

    def predict_proba(self, rows: Any) -> Array:
        """[rows, classes]: the probability of each of `classes`."""
        return self._pipeline.head.probabilities(self._pipeline.predict(self._rows(rows)))

    def predict_interval(self, rows: Any, level: float = 0.9) -> Array:
        """[rows, 2]: a low and a high value, between which the truth lies in `level` of cases."""
        rows = self._rows(rows)
        return self._pipeline.head.interval(rows, self._pipeline.predict(rows), level)

    def explain(self, rows: Any) -> pl.DataFrame:
        """What each column adds to each row's prediction, then a last column, the base value.

        A row adds up to the predicted number, to the probability of the positive class, or with
        many classes to that of the predicted class.
        """
        return self._explained(self._rows(rows))

    def evaluate(
        self, rows: Any, threshold: float | None = None
    ) -> dict[str, dict[str, float | None]]:
        """Score the model on rows that have the target, at its own `threshold` or another.

        Returns:
            For each metric, its `value` and the `low` and `high` end of a 95% interval.
        """
        held, _ = self._held_out(rows, threshold)
        held = replace(held, heaviness=self._pipeline.heaviness)
        return intervals(held, held.task.metrics(self._metric))

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML page that explains the model. It needs no data."""
        write_atomically(path, self._page().encode())

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write the whole way from raw columns to the answer as one ONNX graph."""
        from fivefold.export import to_onnx

        target, threshold = self._roles.target.name, self.summary["threshold"]
        write_atomically(path, to_onnx(self._pipeline, target, threshold))

    def save(self, path: str | os.PathLike[str], *, rows: bool = True) -> None:
        """Write the model to a file that `load` reads.

        Args:
            path: Where to write. An old file there is replaced in one step.
            rows: False leaves out the raw rows that explanations and the report draw on.
                Predictions are the same, and explanations start from one made-up, typical row.
        """
        storage.save(self if rows else self._without_rows(), path)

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

    def _page(self) -> str:
        from fivefold.report import model_page

        return model_page(self.summary, self._evidence.value, terms_of(self._pipeline))

    def _rows(self, rows: Any) -> Rows:
        return self._pipeline.rows(self._pipeline.table(rows))

    def _held_out(self, rows: Any, threshold: float | None = None) -> tuple[HeldOut, Array]:
        """The rows that have the target, with its predictions; and their positions."""
        if threshold is not None:
            self._check_threshold(threshold)
        pipeline, roles = self._pipeline, self._roles
        labelled, notices = roles.labelled(pipeline.table(rows, [roles.target.name], roles.names))
        predictions = pipeline.predict(pipeline.rows(labelled.table, notices))
        clusters = labelled.design.clusters()
        threshold = next(t for t in (threshold, self.threshold, EVEN) if t is not None)
        held = HeldOut(roles.task, labelled.targets, predictions, clusters, threshold)
        return held, labelled.positions

    def _check_threshold(self, value: float) -> None:
        if self.threshold is None:
            raise InputError("A threshold is only for a model of two classes.")
        check_share("threshold", value, ends=True)

    def _decided(self, predictions: Array, threshold: float | None) -> Array:
        threshold = self.summary["threshold"] if threshold is None else threshold
        return self._pipeline.head.decide(predictions, threshold)

    def _explained(self, rows: Rows) -> pl.DataFrame:
        from fivefold.diagnosis import explain

        pipeline = self._pipeline
        return explain(pipeline.blend.predict, rows, self._evidence.value, pipeline.head)

    def _without_rows(self) -> "Model":
        if self._pipeline.blend.holds_rows:
            warnings.warn(
                "The file still holds encoded training rows, which nearest neighbours and radial "
                "features predict from. For a file with none, fit without knn and basis.",
                stacklevel=3,
            )
        return replace(
            self, _evidence=Deferred(self._evidence.value.without_rows()), _out_of_fold=None
        )

    def _sheet(
        self,
        source: Any,
        keep: list[str],
        level: float | None,
        threshold: float | None,
        explained: bool,
    ) -> pl.DataFrame:
        """What the `predict` command writes."""
        pipeline, rows = self._pipeline, self._rows(source)
        predictions = pipeline.predict(rows)
        columns: dict[str, Any] = {"prediction": self._decided(predictions, threshold).tolist()}
        columns |= pipeline.head.columns(predictions)
        if level is not None:
            bounds = pipeline.head.interval(rows, predictions, level)
            columns |= zip(("low", "high"), bounds.T, strict=True)
        if explained:
            shares = self._explained(rows)
            names = [f"share_{name}" for name in shares.columns[:-1]]
            columns |= zip([*names, "base"], shares.get_columns(), strict=True)
        kept = pipeline.layout.cells(source, keep).get_columns() if keep else []
        first = {f"{c.name}_input" if c.name in columns else c.name: c for c in kept}
        return pl.DataFrame(first | columns)
