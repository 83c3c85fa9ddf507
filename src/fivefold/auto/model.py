"""A fitted model: what `fit` returns and `load` reads."""

import os
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.auto import saving
from fivefold.auto.roles import Roles
from fivefold.diagnosis import Evidence, explain
from fivefold.errors import InputError, Notice, check_share
from fivefold.metrics.classification import decide
from fivefold.metrics.intervals import Answers, intervals
from fivefold.metrics.metric import BUILTIN, Metric, reported
from fivefold.storage import write_atomically
from fivefold.tables import Layout, Schema, Table
from fivefold.tables.rows import Rows
from fivefold.tuning.blend import Blend
from fivefold.tuning.conformal import Conformal


def _warn(notices: list[Notice]) -> None:
    if notices:
        warnings.warn(" ".join(notice.message for notice in notices), stacklevel=4)


@dataclass(eq=False, repr=False)
class Model:
    """Rows are given as for `fit`: a path, or a pandas or Polars frame. Columns go by name."""

    summary: dict[str, Any]
    test_rows: Array  # positions of the sealed rows in the table
    _layout: Layout
    _schema: Schema
    _roles: Roles
    _blend: Blend
    _conformal: Conformal | None
    _evidence: Evidence

    @cached_property
    def _metric(self) -> Metric | None:
        """Not saved, so a user's own metric is known only to the model that `fit` returned."""
        return BUILTIN.get(self.summary["metric"])

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_metric"}

    @property
    def classes(self) -> list[Any] | None:
        """The labels, in the order of `predict_proba`'s columns; None for regression."""
        classes = self._roles.target.classes
        return None if classes is None else classes.tolist()

    @property
    def learners(self) -> list[tuple[Any, float]]:
        """Each fitted learner with its weight in the blend."""
        pairs = zip(self._blend.bags, self._blend.weights, strict=True)
        return [(one, weight / len(bag.learners)) for bag, weight in pairs for one in bag.learners]

    def predict(self, rows: Any, threshold: float | None = None) -> Array:
        """A label or number for each row. Of two classes, the positive wins above `threshold`."""
        return self._decided(self._answers(self._rows(rows)), threshold)

    def predict_proba(self, rows: Any) -> Array:
        """[rows, classes]: the probability of each of `classes`."""
        if self.classes is None:
            raise InputError("This model predicts a number. For a range, use predict_interval.")
        return self._by_class(self._answers(self._rows(rows)))

    def predict_interval(self, rows: Any, level: float = 0.9) -> Array:
        """[rows, 2]: a low and a high value, between which the truth lies in `level` of cases."""
        return self._bounds(self._answers(self._rows(rows)), level)

    def explain(self, rows: Any) -> pl.DataFrame:
        """What each column adds to each row's prediction, then a last column, the base value.

        A row adds up to the predicted number, to the probability of the positive class, or with
        many classes to that of the predicted class.
        """
        return self._explained(self._rows(rows))

    def evaluate(self, rows: Any) -> dict[str, dict[str, float | None]]:
        """Each metric's value, low and high end (95%) on rows that have the target."""
        table = self._table(rows, needed=(self._roles.target.name,), wanted=self._roles.names)
        labelled, notices = self._roles.labelled(table)
        predictions = self._answers(self._encoded(labelled.table, [*table.notices, *notices]))
        count, threshold = self._roles.class_count, self.summary["threshold"] or 0.5
        answers = Answers(
            labelled.y, predictions, labelled.weights, labelled.design.clusters(), count, threshold
        )
        return intervals(answers, reported(count, self._metric))

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML page that explains the model. It needs no data."""
        from fivefold.report import model_page

        write_atomically(path, model_page(self.summary, self._evidence).encode())

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write the whole way from raw columns to the answer as one ONNX graph."""
        from fivefold.export import to_onnx

        graph = to_onnx(self._schema, self._roles.target, self._blend, self.summary["threshold"])
        write_atomically(path, graph)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file that `load` reads."""
        saving.save(self, path)

    def __repr__(self) -> str:
        summary = self.summary
        test = summary["test"]
        score = (test["scores"][summary["metric"]] if test else summary["estimate"])["value"]
        shown = "undefined" if score is None else f"{score:.4g}"
        source = "test" if test else "estimated"
        problem = f"{summary['target']!r}: {summary['task']}"
        return f"<Model of {problem}, {source} {summary['metric']} {shown}>"

    def _repr_html_(self) -> str:
        from fivefold.report import model_page, notebook_html

        return notebook_html(model_page(self.summary, self._evidence))

    def _table(self, rows: Any, needed: tuple[str, ...] = (), wanted: Any = ()) -> Table:
        return self._layout.read(rows, [*needed, *(c.name for c in self._schema.columns)], wanted)

    def _encoded(self, table: Table, notices: list[Notice]) -> Rows:
        rows, odd = self._schema.rows(table)
        _warn([*notices, *odd])
        return rows

    def _rows(self, rows: Any) -> Rows:
        table = self._table(rows)
        return self._encoded(table, list(table.notices))

    def _answers(self, rows: Rows) -> Array:
        count = self._roles.class_count
        return self._blend.predict(rows) if len(rows) else np.empty((0, count) if count > 2 else 0)

    def _by_class(self, answers: Array) -> Array:
        if answers.ndim == 2:
            return answers
        return np.column_stack([1 - answers, answers])[:, self._roles.order]

    def _decided(self, answers: Array, threshold: float | None) -> Array:
        classes, count = self._roles.target.classes, self._roles.class_count
        if threshold is not None:
            if count != 2:
                raise InputError("A threshold is only for a model of two classes.")
            check_share("threshold", threshold, ends=True)
        if classes is None:
            return answers
        threshold = self.summary["threshold"] if threshold is None else threshold
        if threshold == 0.5:  # then a tie goes to the first class, as with any argmax
            return classes[self._by_class(answers).argmax(axis=1)]
        return classes[self._roles.order[decide(answers, count, threshold)]]

    def _bounds(self, answers: Array, level: float) -> Array:
        if self._conformal is None:
            raise InputError("This model predicts a class. For how sure it is, use predict_proba.")
        check_share("The interval's level", level)
        return self._conformal(answers, level)

    def _sheet(
        self,
        source: Any,
        keep: list[str],
        level: float | None,
        threshold: float | None,
        explained: bool,
    ) -> pl.DataFrame:
        """What the `predict` command writes."""
        rows = self._rows(source)
        answers = self._answers(rows)
        columns: dict[str, Any] = {"prediction": self._decided(answers, threshold).tolist()}
        if self.classes is not None:
            columns |= zip(
                (f"p_{label}" for label in self.classes), self._by_class(answers).T, strict=True
            )
        if level is not None:
            columns |= zip(("low", "high"), self._bounds(answers, level).T, strict=True)
        if explained:
            shares = self._explained(rows)
            names = [f"share_{name}" for name in shares.columns[:-1]]
            columns |= zip([*names, "base"], shares.get_columns(), strict=True)
        kept = self._layout.cells(source, keep).get_columns() if keep else []
        first = {f"{c.name}_input" if c.name in columns else c.name: c for c in kept}
        return pl.DataFrame(first | columns)

    def _explained(self, rows: Rows) -> pl.DataFrame:
        return explain(self._blend.predict, rows, self._evidence)
