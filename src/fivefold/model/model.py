"""`Model`: the fitted model that `fit` returns and `load` reads.

Predicting needs only the runtime package. The code to score, report, explain and export is imported
on first use.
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
from fivefold.fitted.multi_target import MultiTargetInfo, mean_importance, nested_mean
from fivefold.fitted.target import FittedTarget
from fivefold.model.related_input import RelatedInput
from fivefold.model.survival_times import parse_elapsed, parse_times
from fivefold.options import check_keep_rows_flag
from fivefold.runtime.blend import Blend
from fivefold.runtime.multi_target import (
    MultiTargetBlend,
    MultiTargetHead,
    prefix_columns_by_target,
)
from fivefold.runtime.pipeline import Pipeline
from fivefold.runtime.terms_table import additive_terms_table
from fivefold.storage import write_atomically
from fivefold.tables import as_query_if_url
from fivefold.tables.rows import Rows

if TYPE_CHECKING:
    from fivefold.model.evaluating import Evaluation


@dataclass(eq=False, repr=False)
class Model:
    """A fitted model, as returned by `fit` or `load`.

    Methods that take `rows` accept the same kinds of table as `fit`, and find the columns by name.
    The arguments `rows`, `query`, `related` and `at` are described under `predict`.
    """

    _fitted: tuple[FittedTarget, ...]
    # Set if `fit` was given a list of targets; outputs then have a target axis.
    _joint: MultiTargetInfo | None
    _added: dict[str, Any] = field(default_factory=dict)  # keys that the user added to the summary
    _on_targets: Sequence[dict[str, Any]] = ()  # what the user added to each of `targets`

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The results of the fit as a plain dict: the problem, scores, leaderboard and warnings."""
        return self._summary_from_fit() | self._added

    @property
    def test_rows(self) -> Array:
        """The positions, in the table given to `fit`, of the rows of the sealed test."""
        return (self._joint or self._fitted[0]).test_rows

    @cached_property
    def targets(self) -> dict[str, "Model"]:
        """A separate model for each target, by the target's name."""
        models = {one.summary.target: Model((one,), None) for one in self._fitted}
        for model, own in zip(models.values(), self._on_targets, strict=False):
            vars(model).update(own)
        return models

    @property
    def classes(self) -> list[Any] | None:
        """The class labels, in the order of `predict_proba`'s columns; None for regression."""
        return self._pipeline.head.classes

    @property
    def threshold(self) -> Any:
        """The probability above which a model of two classes predicts the positive class.

        You can assign a new threshold, and the summary and the report are then scored again at that
        value. With several targets the threshold is a list: assign a list, or one number for all
        the targets.
        """
        each = [one.summary.threshold for one in self._fitted]
        return each if self._joint and each[0] is not None else each[0]

    @threshold.setter
    def threshold(self, value: Any) -> None:
        if self._joint:
            # Validates `value`.
            self._point_predictions(self._pipeline.head.empty_predictions(), value)
        listed = self._joint and isinstance(value, list)
        for k, one in enumerate(self._fitted):
            one.set_threshold(value[k] if listed else value)
        for model in (self, *self.targets.values()):
            model.summary = model.summary | model._summary_from_fit()

    @property
    def learners(self) -> list[tuple[Any, float]]:
        """The fitted learners in the blend, as a list of (estimator, weight) pairs."""
        blend = self._single_target(".learners").pipeline.blend
        return [
            (member.estimator.value, weight / len(bag.members))
            for bag, weight in zip(blend.bags, blend.weights, strict=True)
            for member in bag.members
        ]

    @property
    def out_of_fold(self) -> pl.DataFrame:
        """The cross-validated predictions, as a data frame of the training rows that were held out.

        The columns are `row` (the position in the table), `fold`, `prediction`, and for a
        classifier `p_<class>` for each class. Each prediction comes from learners that were not
        trained on that row.
        """

        def of(one: FittedTarget) -> pl.DataFrame:
            if (held := one.out_of_fold) is None:
                raise InputError(
                    "This model holds no out-of-fold predictions: it was saved without its rows, "
                    "or in format 1. Fit again."
                )
            head, where = one.pipeline.head, {"row": held.rows, "fold": held.folds}
            decided = head.point_predictions(held.predictions, one.summary.threshold).tolist()
            return pl.DataFrame(
                {**where, "prediction": decided, **head.probability_columns(held.predictions)}
            )

        return self._stack_target_frames([of(one) for one in self._fitted])

    @property
    def terms(self) -> pl.DataFrame:
        """The whole of an additive model, as a data frame of look-up tables.

        Each column or pair of columns has a table, and the frame has a row for each cell of each
        table. A prediction is the sum of the values of the cells that a row falls in, passed
        through the `link` function. Only a model fitted with `families=["additive"]` has terms.
        """
        each = [additive_terms_table(one.pipeline) for one in self._fitted]
        if any(terms is None for terms in each):
            raise InputError('Only an additive model has terms. Fit with families=["additive"].')
        return self._stack_target_frames(cast(list[pl.DataFrame], each))

    def refit(self, table: Any, **options: Any) -> "Model":
        """Train the same members with the same settings on new data, without a search.

        Returns a new model with its own sealed test, and leaves this model unchanged. The new
        model's `summary["previous"]` compares the two.

        Args:
            table: The rows to train on, with the same columns as before. A list of tables, such as
                the old table and this month's, is joined end to end.
            options: Any of `fit`'s options for reading or splitting that you want to change. If
                this model was loaded from a file, give your own `loss`, `metric` or `folds` again.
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
        """Predict each row: a number, or a class label of the same type as the target's values.

        For a time to an event, the prediction is the expected time, counted only up to the longest
        follow-up time in the training rows.

        Args:
            rows: A file, a pandas or Polars data frame, or a database URL. Also one row as a dict
                or a pandas Series, a list of such rows, or a dict of lists.
            threshold: For two classes, the probability above which the positive class is
                predicted. The default is the model's own `threshold`.
            query: The SQL query that selects the rows, if `rows` is a database URL.
            related: The current version of the related tables, if `fit` was given any.
            at: With `related`, the time to predict at, or the name of a column of such times. Rows
                that have their own time do not need it. The default is just after the last event.
        """
        return self._point_predictions(
            self._pipeline.raw_predictions(self._parse_rows(rows, query, related, at)), threshold
        )

    def predict_proba(
        self, rows: Any, *, query: str | None = None, related: Any = None, at: Any = None
    ) -> Array:
        """Predict class probabilities: an array [rows, classes], in the order of `classes`."""
        return self._pipeline.head.class_probabilities(
            self._pipeline.raw_predictions(self._parse_rows(rows, query, related, at))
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
        """Predict a range for each row of a numeric target: an array [rows, 2] of low and high
        ends.

        `level` is the share of rows whose true value should lie within their range.
        """
        rows = self._parse_rows(rows, query, related, at)
        return self._pipeline.widened_head.interval(
            rows, self._pipeline.raw_predictions(rows), level
        )

    def predict_quantiles(
        self, rows: Any, *, query: str | None = None, related: Any = None, at: Any = None
    ) -> Array:
        """Predict the `quantiles` that `fit` was given, in order: an array [rows, quantiles].

        Quantiles never cross: a higher level never gets a lower value.
        """
        rows = self._parse_rows(rows, query, related, at)
        return self._pipeline.widened_head.quantiles(rows, self._pipeline.raw_predictions(rows))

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
        """Predict the probability that the event has not happened by each time: [rows, times].

        The model must have been fitted with `event`.

        Args:
            rows: The rows to predict, as in `predict`.
            times: The times to predict for, in the target's unit. None may exceed the longest
                follow-up time in the training rows.
            elapsed: How long each row has already survived: a column's name, one number, or a
                number for each row. `times` then count from that point. A probability is NaN where
                `elapsed` plus the time exceeds the longest follow-up time.
            query: As in `predict`.
            related: As in `predict`.
            at: As in `predict`.
        """
        pipeline, times = self._pipeline, parse_times(times, self._pipeline)
        source = self._related_input(related, at).with_features(as_query_if_url(rows, query))
        if elapsed is not None:
            source = pipeline.layout.load_raw(source, pipeline.required_columns)
            elapsed = parse_elapsed(source, elapsed, pipeline.layout)
        curves = pipeline.raw_predictions(pipeline.read_rows(source, self._column_importance))
        return pipeline.head.with_survival_times(times, elapsed).survival_probabilities(curves)

    def features(
        self, rows: Any, *, query: str | None = None, related: Any = None, at: Any = None
    ) -> pl.DataFrame:
        """Return the features that the model derives from its related tables, for each row."""
        return self._related_input(related, at).derived_features(as_query_if_url(rows, query))

    def explain(
        self, rows: Any, *, query: str | None = None, related: Any = None, at: Any = None
    ) -> pl.DataFrame:
        """Split each row's prediction into a contribution from each column, plus a base value.

        Returns:
            A data frame with a column for each input column, and the base value last. Each row
            adds up to the predicted number, to the probability of the positive class or, with many
            classes, to the probability of the predicted class.
        """
        return self._stack_target_frames(
            self._contributions_by_target(self._parse_rows(rows, query, related, at))
        )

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
        """Score the model on rows whose target is known.

        Args:
            rows: A table as in `predict`, which also has the target column.
            threshold: For two classes, a threshold to score at in place of the model's own.
            query: As in `predict`.
            related: As in `predict`. A target that `fit` made from events is made from these too.
            at: As in `predict`. For a target made from events, the default is the start of the
                last complete window.
            training_rows: Whether to score rows that the model was trained on. By default they are
                left out, with a warning.
            strict: Whether to add `worse` to each score.

        Returns:
            A dict by metric name. Each entry has the score's `value`, the `low` and `high` ends of
            its 95% interval, and the score `expected` from the fit. With `strict`, `worse` says
            whether the score is clearly worse than expected.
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
        """Score the model separately on each slice of the rows, as `evaluate` does on all of them.

        A slice is one level of `column` or, for a number or a date, one range or period.

        Returns:
            A data frame with a row for each slice: its value of `column`, its count of `rows`, each
            score with the `_low` and `_high` ends of its interval, and whether the slice is
            clearly `worse` than the fit's score.
        """
        evaluation = self._evaluation(rows, threshold, query, related, at, training_rows)
        return self._stack_target_frames(evaluation.slice_score_frames(column))

    def check(
        self, rows: Any, *, query: str | None = None, related: Any = None, at: Any = None
    ) -> dict[str, Any]:
        """Check for drift: compare new rows with the training rows, one column at a time.

        The rows do not need the target.

        Returns:
            A dict of two entries, each with the worst column first. `drifted` lists the columns
            that have changed enough to matter. `columns` gives each column's `distance` (how much
            it changed), `weight` (how much that moves predictions), `score` (their product) and
            `change` (a description in words).
        """
        from fivefold.model.drift import check_drift, read_batches_for_drift_check

        if self._fitted[0].sketch.value is None:
            raise InputError(
                "A file of format 1 holds no histograms to compare new rows with. Fit again."
            )
        source = self._related_input(related, at).with_features(
            as_query_if_url(rows, query), drop_ineligible=True
        )
        return check_drift(
            self._fitted,
            self._column_importance,
            read_batches_for_drift_check(source, self._pipeline),
        )

    def report(self, path: str | os.PathLike[str], *, rows: bool | None = None) -> None:
        """Write a report on the model as one HTML page. The training data is not needed.

        `rows` says whether the page may show training rows, as in `save`.
        """
        write_atomically(path, self._report_html(rows).encode())

    def export(self, path: str | os.PathLike[str], *, rows: bool | None = None) -> None:
        """Write the model as one ONNX graph, which goes from raw columns to the prediction.

        `rows` says whether the file may hold training rows and names, as in `save`.
        """
        from fivefold.export import to_onnx

        self._check_holds_no_rows(rows)
        one = self._redacted_copy(rows)._single_target(".export(path)")
        write_atomically(path, to_onnx(one.pipeline, one.summary.target, one.summary.threshold))

    def save(self, path: str | os.PathLike[str], *, rows: bool | None = None) -> None:
        """Write the model to a file. `load` reads it back, and gives the same predictions.

        Args:
            path: Where to write. An existing file is replaced atomically.
            rows: How much of the training data the file may reveal. The default is the `rows` that
                `fit` was given. If that was not given either, the file holds no training row or
                identifier, and levels that may be people's names are hashed. True writes all that
                the model holds. False is stricter than the default: it also leaves out
                `out_of_fold`, the worst-predicted rows and the dots of the report's plots.

        Raises:
            InputError: If `rows` is False and the model predicts from encoded training rows.
        """
        write_atomically(path, storage.encode(self._copy_for_saving(rows)))

    def __copy__(self) -> "Model":
        """Returns a copy whose threshold can be set without changing this model's."""
        model = Model(tuple(map(copy, self._fitted)), self._joint)
        vars(model).update(self._user_added_state())
        if self._joint:
            model._on_targets = [one._user_added_state() for one in self.targets.values()]
        return model

    def _user_added_state(self) -> dict[str, Any]:
        """Returns the attributes and the summary keys that the user added to this model."""
        found, ours = self._summary_from_fit(), {*dir(Model), *(one.name for one in fields(self))}
        added = {key: value for key, value in self.summary.items() if key not in found}
        return {"_added": added} | {k: v for k, v in vars(self).items() if k not in ours}

    def __repr__(self) -> str:
        first, each = self._fitted[0].summary, [one.summary for one in self._fitted]
        score = nested_mean([own.score["value"] for own in each])
        shown = "undefined" if score is None else f"{score:.4g}"
        target = [own.target for own in each] if self._joint else first.target
        source = "test" if first.test else "estimated"
        return f"<Model of {target!r}: {first.task}, {source} {first.metric} {shown}>"

    def _repr_html_(self) -> str:
        from fivefold.report import notebook_html

        return notebook_html(self._report_html())

    def _summary_from_fit(self) -> dict[str, Any]:
        each = [one.summary for one in self._fitted]
        return self._joint.merged_summary(each) if self._joint else each[0].as_dict()

    def _single_target(self, member: str = "") -> FittedTarget:
        """Returns the single target, or raises if there are several. `member` is named in the
        error."""
        if self._joint:
            raise InputError(
                f"This model has several targets, but this works on one at a time. "
                f"In Python, use model.targets[{self._fitted[0].summary.target!r}]{member}."
            )
        return self._fitted[0]

    @cached_property
    def _pipeline(self) -> Pipeline:
        """The pipeline that predicts every target. With several targets, new rows are read once, by
        the pipeline of the target that had the most training rows."""
        if not self._joint:
            return self._fitted[0].pipeline
        blends = MultiTargetBlend(tuple(one.pipeline.blend for one in self._fitted))
        heads = MultiTargetHead(
            {one.summary.target: one.pipeline.widened_head for one in self._fitted}
        )
        fullest = max(self._fitted, key=lambda one: one.summary.training_rows)
        return replace(fullest.pipeline, blend=cast(Blend, blends), head=heads)

    @cached_property
    def _column_importance(self) -> dict[str, Any]:
        each = [one.summary.importance for one in self._fitted]
        return mean_importance(each) if self._joint else each[0]

    def _parse_rows(
        self, rows: Any, query: str | None = None, related: Any = None, at: Any = None
    ) -> Rows:
        source = self._related_input(related, at).with_features(as_query_if_url(rows, query))
        return self._pipeline.read_rows(source, self._column_importance)

    def _related_input(self, related: Any, at: Any) -> RelatedInput:
        return RelatedInput(self._fitted[0], related, at)

    def _evaluation(
        self, rows: Any, threshold: Any, query: Any, related: Any, at: Any, training_rows: bool
    ) -> "Evaluation":
        from fivefold.model.evaluating import Evaluation

        source = self._related_input(related, at).with_features_and_target(
            as_query_if_url(rows, query)
        )
        return Evaluation(self._fitted, source, threshold, training_rows)

    def _point_predictions(self, predictions: Array, threshold: float | None) -> Array:
        threshold = self.threshold if threshold is None else threshold
        return self._pipeline.head.point_predictions(predictions, threshold)

    def _output_values_by_column(
        self,
        rows: Rows,
        predictions: Array,
        threshold: float | None,
        level: float | None,
        times: tuple[float, ...] | None = None,
        elapsed: Array | None = None,
    ) -> dict[str, Any]:
        threshold = self.threshold if threshold is None else threshold
        return self._pipeline.widened_head.with_survival_times(times, elapsed).output_columns(
            rows, predictions, threshold, level
        )

    def _contributions_by_target(self, rows: Rows) -> list[pl.DataFrame]:
        from fivefold.diagnosis import explain

        return [
            explain(one.pipeline.blend.predict, rows, one.evidence.value, one.pipeline.head)
            for one in self._fitted
        ]

    def _contribution_columns(self, rows: Rows) -> dict[str, Any]:
        """Returns the columns that `fivefold predict --explain` adds to its output."""
        each = [
            {f"share_{column.name}": column for column in columns} | {"base": base}
            for *columns, base in self._contributions_by_target(rows)
        ]
        return prefix_columns_by_target(self.targets, each) if self._joint else each[0]

    def _stack_target_frames(self, each: list[pl.DataFrame]) -> pl.DataFrame:
        """Concatenates the targets' frames, with a first column that holds each target's name."""
        if not self._joint:
            return each[0]
        column = "target"
        while any(column in frame.columns for frame in each):
            column += "_"
        pairs = zip(self.targets, each, strict=True)
        named = [frame.select(pl.lit(name).alias(column), pl.all()) for name, frame in pairs]
        return pl.concat(named, how="diagonal_relaxed")

    def _report_html(self, rows: bool | None = None) -> str:
        from fivefold.report import model_page, multi_target_page

        written, pages = self._redacted_copy(rows), []
        for one in written._fitted:
            run, readers = self._joint or one.summary, one.pipeline.layout.readers
            summary = replace(one.summary, options=run.options, objects=run.objects)
            sections = one.task.value.report_sections_class()(summary, one.evidence.value, readers)
            pages.append((sections, additive_terms_table(one.pipeline)))
        return (
            multi_target_page(written._summary_from_fit(), pages)
            if self._joint
            else model_page(*pages[0])
        )

    def _copy_for_saving(self, rows: bool | None = None) -> "Model":
        """Returns the model as `save` writes it. By default, a model from an older file keeps its
        real background rows, because its explanations would otherwise change."""
        self._check_holds_no_rows(rows)
        whole = rows is None and not self._fitted[0].evidence.value.made_up
        return self._redacted_copy(whole or rows)

    def _check_holds_no_rows(self, rows: bool | None) -> None:
        """Raises if `rows` is False and the model predicts from encoded training rows."""
        if rows is False and self._pipeline.blend.holds_rows:
            raise InputError(
                "This model predicts from encoded training rows, so it cannot be written without "
                "them. Fit again with rows=False (--no-rows)."
            )

    def _redacted_copy(self, rows: bool | None) -> "Model":
        """Returns a copy for a file or a report, without the training data that `rows` forbids."""
        check_keep_rows_flag(rows)
        rows = self._fitted[0].summary.options.get("rows") if rows is None else rows
        model = copy(self)
        if not rows:
            schema = self._pipeline.schema.with_private_levels_hashed()
            model._fitted = tuple(one.anonymised(schema, rows is False) for one in self._fitted)
        return model
