"""A fitted model: what `fit` returns and `load` reads.

Predicting needs only the runtime. What scores, reports, explains or exports is imported when used.
"""

import os
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import polars as pl

from fivefold import storage
from fivefold.arrays import Array
from fivefold.errors import InputError
from fivefold.fitted.joint import Joint, averaged, mean_importance
from fivefold.fitted.target import FittedTarget
from fivefold.model.related_input import RelatedInput
from fivefold.model.times import elapsed_for, times_for
from fivefold.options import check_rows
from fivefold.runtime.blend import Blend
from fivefold.runtime.pipeline import Pipeline
from fivefold.runtime.several import Blends, Heads, by_target
from fivefold.runtime.terms import terms_of
from fivefold.storage import write_atomically
from fivefold.tables import queried
from fivefold.tables.rows import Rows

if TYPE_CHECKING:
    from fivefold.model.evaluating import Evaluation


@dataclass(eq=False, repr=False)
class Model:
    """What `fit` found. Each method takes rows as `fit` does, and finds their columns by name."""

    _fitted: tuple[FittedTarget, ...]
    _joint: Joint | None  # for a list of targets, whose answers have an axis for them
    _added: dict[str, Any] = field(default_factory=dict)  # the user's own keys of the summary
    _on_targets: Sequence[dict[str, Any]] = ()  # what the user added to each of `targets`

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The problem, the scores, the leaderboard and the warnings, as plain data."""
        return self._found() | self._added

    @property
    def test_rows(self) -> Array:
        """The positions of the sealed rows in the table."""
        return (self._joint or self._fitted[0]).test_rows

    @cached_property
    def targets(self) -> dict[str, "Model"]:
        """By its name, each target's own model."""
        models = {one.summary.target: Model((one,), None) for one in self._fitted}
        for model, own in zip(models.values(), self._on_targets, strict=False):
            vars(model).update(own)
        return models

    @property
    def classes(self) -> list[Any] | None:
        """The labels, in the order of `predict_proba`'s columns; None for regression."""
        return self._pipeline.head.classes

    @property
    def threshold(self) -> Any:
        """Of two classes, the positive one wins above this probability.

        It can be set, and the summary and the report are then scored at the new one. With several
        targets it is a list, and can be set to such a list or to one number for all.
        """
        each = [one.summary.threshold for one in self._fitted]
        return each if self._joint and each[0] is not None else each[0]

    @threshold.setter
    def threshold(self, value: Any) -> None:
        if self._joint:
            self._decided(self._pipeline.head.nothing(), value)  # which refuses what does not suit
        listed = self._joint and isinstance(value, list)
        for k, one in enumerate(self._fitted):
            one.set_threshold(value[k] if listed else value)
        for model in (self, *self.targets.values()):
            model.summary = model.summary | model._found()

    @property
    def learners(self) -> list[tuple[Any, float]]:
        """Each fitted learner, as an estimator, with its weight in the blend."""
        blend = self._only(".learners").pipeline.blend
        return [
            (member.estimator.value, weight / len(bag.members))
            for bag, weight in zip(blend.bags, blend.weights, strict=True)
            for member in bag.members
        ]

    @property
    def out_of_fold(self) -> pl.DataFrame:
        """Each training row that was held out: its `row` in the table, its `fold`, the `prediction`
        of the learners that were not trained on it, and `p_<class>`."""

        def of(one: FittedTarget) -> pl.DataFrame:
            if (held := one.out_of_fold) is None:
                raise InputError(
                    "This model holds no out-of-fold predictions: it was saved without its rows, "
                    "or in format 1. Fit again."
                )
            head, where = one.pipeline.head, {"row": held.rows, "fold": held.folds}
            decided = head.decide(held.predictions, one.summary.threshold).tolist()
            return pl.DataFrame({**where, "prediction": decided, **head.columns(held.predictions)})

        return self._stacked([of(one) for one in self._fitted])

    @property
    def terms(self) -> pl.DataFrame:
        """Every number of an additive model: a row for each cell of each column's or pair's table.

        A prediction is the `link` of the sum of the values whose cells a row falls in.
        """
        each = [terms_of(one.pipeline) for one in self._fitted]
        if any(terms is None for terms in each):
            raise InputError('Only an additive model has terms. Fit with families=["additive"].')
        return self._stacked(cast(list[pl.DataFrame], each))

    def refit(self, table: Any, **options: Any) -> "Model":
        """A new model from the same members and settings, with no search, and its own sealed test.

        Args:
            table: The new rows, with the same columns; or a list of tables, such as the old one
                and this month's. `summary["previous"]` compares the new model with this one.
            options: Any of `fit`'s for reading or splitting that are to differ. After a load, your
                own `loss`, `metric` or `folds` must be given again.
        """
        from fivefold.fitting.refitting import refit_table

        return Model(*refit_table(self._fitted, self._joint, table, options))

    def predict(
        self,
        rows: Any,
        threshold: float | None = None,
        *,
        query: str | None = None,
        related: Any = None,
        at: Any = None,
    ) -> Array:
        """A number, or a label of the target's own type, for each row.

        For a time to an event, it is the expected time, up to the longest that was watched.

        Args:
            rows: A file, a pandas or Polars frame, or a database's URL. Also one row as a dict or
                a pandas Series, a list of such rows, or a dict of lists.
            threshold: Of two classes, the positive one wins above this probability.
            query: The rows to read from a database.
            related: The related tables, if `fit` had them, as they now stand.
            at: The time to predict at, or a column of such times; unless the rows have their own.
                By default it is just after the last event.
        """
        return self._decided(
            self._pipeline.predict(self._rows(rows, query, related, at)), threshold
        )

    def predict_proba(
        self, rows: Any, *, query: str | None = None, related: Any = None, at: Any = None
    ) -> Array:
        """[rows, classes]: the probability of each of `classes`."""
        return self._pipeline.head.probabilities(
            self._pipeline.predict(self._rows(rows, query, related, at))
        )

    def predict_interval(
        self,
        rows: Any,
        level: float = 0.9,
        *,
        query: str | None = None,
        related: Any = None,
        at: Any = None,
    ) -> Array:
        """[rows, 2]: a low and a high value, between which the truth lies in `level` of cases."""
        rows = self._rows(rows, query, related, at)
        return self._pipeline.answering.interval(rows, self._pipeline.predict(rows), level)

    def predict_quantiles(
        self, rows: Any, *, query: str | None = None, related: Any = None, at: Any = None
    ) -> Array:
        """[rows, quantiles]: at the levels that `fit` was given, in order. They never cross."""
        rows = self._rows(rows, query, related, at)
        return self._pipeline.answering.quantiles(rows, self._pipeline.predict(rows))

    def predict_survival(
        self,
        rows: Any,
        times: Any,
        *,
        elapsed: Any = None,
        query: str | None = None,
        related: Any = None,
        at: Any = None,
    ) -> Array:
        """[rows, times]: the chance of no event yet at each time, if `fit` had an `event`.

        `times` are in the target's unit, up to the longest that was watched. With `elapsed`, which
        is a column's name or numbers, they count from now, for rows that have lasted so long. A
        chance is then NaN where the two add up to more than the longest.
        """
        pipeline, times = self._pipeline, times_for(times, self._pipeline)
        source = self._related(related, at).flat(queried(rows, query))
        if elapsed is not None:
            source = pipeline.layout.load(source, pipeline.needed)
            elapsed = elapsed_for(source, elapsed, pipeline.layout)
        curves = pipeline.predict(pipeline.read(source, self._importance))
        return pipeline.head.at(times, elapsed).survival(curves)

    def features(
        self, rows: Any, *, query: str | None = None, related: Any = None, at: Any = None
    ) -> pl.DataFrame:
        """The columns that the model derives from its related tables, for each row."""
        return self._related(related, at).features(queried(rows, query))

    def explain(
        self, rows: Any, *, query: str | None = None, related: Any = None, at: Any = None
    ) -> pl.DataFrame:
        """What each column adds to each row's prediction, then a last column, the base value.

        A row adds up to the predicted number, to the probability of the positive class, or with
        many classes to that of the predicted class.
        """
        return self._stacked(self._explained(self._rows(rows, query, related, at)))

    def evaluate(
        self,
        rows: Any,
        threshold: float | None = None,
        *,
        query: str | None = None,
        related: Any = None,
        at: Any = None,
        training_rows: bool = False,
        strict: bool = False,
    ) -> dict[str, dict[str, Any]]:
        """Score the model on rows that have the target, at its own `threshold` or another.

        Rows that it was trained on are left out, with a warning, unless `training_rows` is True.
        A target of events is made from `related`: at `at`, or else over the last whole window.

        Returns:
            For each metric: its `value`, the `low` and `high` end of a 95% interval, and the value
            that the fit `expected`. With `strict`, also whether it is clearly `worse` than that.
        """
        return self._evaluation(rows, threshold, query, related, at, training_rows).scores(strict)

    def evaluate_by(
        self,
        rows: Any,
        column: str,
        *,
        threshold: float | None = None,
        query: str | None = None,
        related: Any = None,
        at: Any = None,
        training_rows: bool = False,
    ) -> pl.DataFrame:
        """`evaluate` for each level of a column, range of a number, or period of a date.

        Returns:
            That column, `rows`, each score with its `_low` and `_high` end, and `worse`.
        """
        found = self._evaluation(rows, threshold, query, related, at, training_rows)
        return self._stacked(found.frames(column))

    def check(
        self, rows: Any, *, query: str | None = None, related: Any = None, at: Any = None
    ) -> dict[str, Any]:
        """Compare new rows with the training rows, column by column. They need no target.

        Returns:
            `drifted`, the columns whose change matters, and `columns`, with each one's `score`,
            `distance`, `weight` and `change` in words. Both have the worst first.
        """
        from fivefold.model.drift import check, checked_rows

        if self._fitted[0].sketch.value is None:
            raise InputError("A file of format 1 holds no sketch of its columns. Fit again.")
        source = self._related(related, at).flat(queried(rows, query), counted=True)
        return check(self._fitted, self._importance, checked_rows(source, self._pipeline))

    def report(self, path: str | os.PathLike[str], *, rows: bool | None = None) -> None:
        """Write one HTML page that explains the model. It needs no data. `rows` is as in `save`."""
        write_atomically(path, self._page(rows).encode())

    def export(self, path: str | os.PathLike[str], *, rows: bool | None = None) -> None:
        """Write one ONNX graph, from raw columns to the answer. `rows` is as in `save`."""
        from fivefold.export import to_onnx

        self._check_holds_no_rows(rows)
        one = self._written(rows)._only(".export(path)")
        write_atomically(path, to_onnx(one.pipeline, one.summary.target, one.summary.threshold))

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

    def __copy__(self) -> "Model":
        """With a threshold of its own."""
        model = Model(tuple(map(copy, self._fitted)), self._joint)
        vars(model).update(self._users_own())
        if self._joint:
            model._on_targets = [one._users_own() for one in self.targets.values()]
        return model

    def _users_own(self) -> dict[str, Any]:
        """The attributes, and the keys of the summary, that the user added."""
        found, ours = self._found(), {*dir(Model), *(one.name for one in fields(self))}
        added = {key: value for key, value in self.summary.items() if key not in found}
        return {"_added": added} | {k: v for k, v in vars(self).items() if k not in ours}

    def __repr__(self) -> str:
        first, each = self._fitted[0].summary, [one.summary for one in self._fitted]
        score = averaged([own.score["value"] for own in each])
        shown = "undefined" if score is None else f"{score:.4g}"
        target = [own.target for own in each] if self._joint else first.target
        source = "test" if first.test else "estimated"
        return f"<Model of {target!r}: {first.task}, {source} {first.metric} {shown}>"

    def _repr_html_(self) -> str:
        from fivefold.report import notebook_html

        return notebook_html(self._page())

    def _found(self) -> dict[str, Any]:
        each = [one.summary for one in self._fitted]
        return self._joint.summary(each) if self._joint else each[0].as_dict()

    def _only(self, use: str = "") -> FittedTarget:
        if self._joint:
            raise InputError(
                f"This model has several targets, and that is for one at a time. "
                f"In Python, use model.targets[{self._fitted[0].summary.target!r}]{use}."
            )
        return self._fitted[0]

    @cached_property
    def _pipeline(self) -> Pipeline:
        """Several targets' rows are read once, by the pipeline of the one that had most."""
        if not self._joint:
            return self._fitted[0].pipeline
        blends = Blends(tuple(one.pipeline.blend for one in self._fitted))
        heads = Heads({one.summary.target: one.pipeline.answering for one in self._fitted})
        fullest = max(self._fitted, key=lambda one: one.summary.training_rows)
        return replace(fullest.pipeline, blend=cast(Blend, blends), head=heads)

    @cached_property
    def _importance(self) -> dict[str, Any]:
        each = [one.summary.importance for one in self._fitted]
        return mean_importance(each) if self._joint else each[0]

    def _rows(
        self, rows: Any, query: str | None = None, related: Any = None, at: Any = None
    ) -> Rows:
        source = self._related(related, at).flat(queried(rows, query))
        return self._pipeline.read(source, self._importance)

    def _related(self, related: Any, at: Any) -> RelatedInput:
        return RelatedInput(self._fitted[0], related, at)

    def _evaluation(
        self, rows: Any, threshold: Any, query: Any, related: Any, at: Any, training_rows: bool
    ) -> "Evaluation":
        from fivefold.model.evaluating import Evaluation

        source = self._related(related, at).labelled(queried(rows, query))
        return Evaluation(self._fitted, source, threshold, training_rows)

    def _decided(self, predictions: Array, threshold: float | None) -> Array:
        threshold = self.threshold if threshold is None else threshold
        return self._pipeline.head.decide(predictions, threshold)

    def _answers(
        self,
        rows: Rows,
        predictions: Array,
        threshold: float | None,
        level: float | None,
        times: tuple[float, ...] | None = None,
        elapsed: Array | None = None,
    ) -> dict[str, Any]:
        threshold = self.threshold if threshold is None else threshold
        return self._pipeline.answering.at(times, elapsed).answers(
            rows, predictions, threshold, level
        )

    def _explained(self, rows: Rows) -> list[pl.DataFrame]:
        from fivefold.diagnosis import explain

        return [
            explain(one.pipeline.blend.predict, rows, one.evidence.value, one.pipeline.head)
            for one in self._fitted
        ]

    def _shares(self, rows: Rows) -> dict[str, Any]:
        """The columns that `predict --explain` adds."""
        each = [
            {f"share_{column.name}": column for column in columns} | {"base": base}
            for *columns, base in self._explained(rows)
        ]
        return by_target(self.targets, each) if self._joint else each[0]

    def _stacked(self, each: list[pl.DataFrame]) -> pl.DataFrame:
        """Several targets' frames, one under another, after a first column that names them."""
        if not self._joint:
            return each[0]
        column = "target"
        while any(column in frame.columns for frame in each):
            column += "_"
        pairs = zip(self.targets, each, strict=True)
        named = [frame.select(pl.lit(name).alias(column), pl.all()) for name, frame in pairs]
        return pl.concat(named, how="diagonal_relaxed")

    def _page(self, rows: bool | None = None) -> str:
        from fivefold.report import model_page, several_page

        written, pages = self._written(rows), []
        for one in written._fitted:
            run, readers = self._joint or one.summary, one.pipeline.layout.readers
            summary = replace(one.summary, options=run.options, objects=run.objects)
            sections = one.task.value.sections()(summary, one.evidence.value, readers)
            pages.append((sections, terms_of(one.pipeline)))
        return several_page(written._found(), pages) if self._joint else model_page(*pages[0])

    def _saved(self, rows: bool | None = None) -> "Model":
        """One from an older file is saved whole, or its explanations would change."""
        self._check_holds_no_rows(rows)
        whole = rows is None and not self._fitted[0].evidence.value.made_up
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
        rows = self._fitted[0].summary.options.get("rows") if rows is None else rows
        model = copy(self)
        if not rows:
            schema = self._pipeline.schema.hashed()
            model._fitted = tuple(one.anonymous(schema, rows is False) for one in self._fitted)
        return model
