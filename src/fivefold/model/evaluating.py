"""Scores a model on new labelled rows, overall and by slice, against the fit's own scores."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import PurePath
from typing import Any

import polars as pl

from fivefold import tables
from fivefold.diagnosis.evaluation_verdict import EvaluationVerdict, SliceScores
from fivefold.errors import InputError
from fivefold.fitted.multi_target import nested_mean
from fivefold.fitted.target import FittedTarget, warn_of_skipped_training_rows
from fivefold.model.drift import check_drift
from fivefold.scoring.expected_scores import ExpectedScores, is_any_score_worse
from fivefold.scoring.paired import perfect_score
from fivefold.summary import ColumnAudit, ScoreInterval
from fivefold.tables.column_names import find_column, match_columns
from fivefold.tables.levels import is_hashed
from fivefold.tables.privacy import has_email_or_phone, is_named_like_person
from fivefold.tables.raw import RawTable
from fivefold.tables.slices import slice_by_column

_MAX_SLICES = 1000
# If no column to slice by is given, the most important features with few levels are used.
_MAX_DEFAULT_SLICE_FEATURES = 2
_MAX_DEFAULT_SLICE_LEVELS = 20


class TargetEvaluation:
    def __init__(
        self,
        fitted: FittedTarget,
        cells: RawTable,
        threshold: Any,
        training_rows: bool,
        target_count: int,
    ) -> None:
        if threshold is not None:
            (fitted := copy(fitted)).set_threshold(threshold)
        self.fitted, self._raw_table, self._target_count = fitted, cells, target_count
        new = fitted.predict_rows_for_scoring(cells, training_rows)
        self.evaluation_rows = new._replace(
            targets_and_predictions=replace(
                new.targets_and_predictions, tail_heaviness=fitted.pipeline.heaviness
            )
        )
        self._slices_by_column: dict[Any, tuple[pl.Series, list[SliceScores]]] = {}
        self._expected_scores = ExpectedScores.from_summary(
            fitted.summary,
            self.evaluation_rows.targets_and_predictions.task.metrics_to_report(fitted.metric),
        )

    @cached_property
    def scores_against_expected(self) -> EvaluationVerdict:
        held, expected = self.evaluation_rows.targets_and_predictions, self._expected_scores
        scores = expected.score_and_compare(held, self._target_count)
        more = held.task.score_extra_outputs(
            self.fitted.pipeline.widened_head, self.evaluation_rows.rows, held, None
        )
        scores |= {
            name: expected.attach_expected_score(name, score) for name, score in more.scores.items()
        }
        judged = (one for one in expected.metrics if scores[one.name]["worse"] is not None)
        perfect = {metric.name: perfect_score(held, metric) for metric in judged}
        return EvaluationVerdict(self.fitted.summary, len(held.targets), scores, perfect)

    def slice_labels_and_scores(self, column: Any) -> tuple[pl.Series, list[SliceScores]]:
        """Returns the labels of a column's slices, as a series, and the scores of each slice."""
        if (column := str(column)) not in self._slices_by_column:
            self._slices_by_column[column] = self._score_slices(column)
        return self._slices_by_column[column]

    def _score_slices(self, column: Any) -> tuple[pl.Series, list[SliceScores]]:
        labels, members = slice_by_column(
            self._parse_column(column).gather(self.evaluation_rows.positions)
        )
        if len(labels) > _MAX_SLICES:
            raise InputError(
                f"{labels.name!r} has {len(labels):,} levels, and at most {_MAX_SLICES:,} are "
                "scored separately. Give a coarser column."
            )
        return labels, [
            SliceScores(
                label,
                len(own),
                self._expected_scores.score_and_compare(
                    self.evaluation_rows.subset_targets_and_predictions(own), len(labels)
                ),
            )
            for label, own in zip(labels, members, strict=True)
        ]

    def default_slice_columns(self) -> list[str]:
        """Returns the default columns to slice by: audited columns, the time column and the most
        important features. Columns that may identify people are left out."""
        summary = self.fitted.summary
        schema = self.fitted.pipeline.schema.with_private_levels_hashed()
        plain = {
            column.name
            for column in schema.columns
            if column.kind in ("number", "category")
            and len(column.levels) <= _MAX_DEFAULT_SLICE_LEVELS
            and not any(map(is_hashed, column.levels))
            and not is_named_like_person(column.name)
        }
        leading = [name for name in summary.importance if name in plain][
            :_MAX_DEFAULT_SLICE_FEATURES
        ]
        time = None if summary.cut_offs else self.fitted.roles.time  # a cut-off has one time
        names = [one["column"] for one in summary.audit or () if _is_safe_default_slice(one)]
        names += [*filter(None, [time]), *leading]
        return list(match_columns(dict.fromkeys(names), self._raw_table.frame.columns))

    def _parse_column(self, wanted: Any) -> pl.Series:
        """Parses a column of the new rows, as the fit did if the training table had that column."""
        cells, layout = self._raw_table, self.fitted.pipeline.layout
        name = find_column(wanted, cells.frame.columns)
        alone = replace(cells, frame=cells.frame[name].to_frame(), notices=[])
        if known := match_columns([name], layout.readers).get(name):
            return layout.parse(alone, [known]).frame[known].alias(name)
        return tables.parse_table(None, layout.reading, loaded=alone).frame[name]


class Evaluation:
    """A model's scores on one table, which is read once for all the targets and slices."""

    def __init__(
        self, fitted: Sequence[FittedTarget], source: Any, threshold: Any, training_rows: bool
    ) -> None:
        pipeline, targets = fitted[0].pipeline, [one.summary.target for one in fitted]
        cells = pipeline.layout.load_raw(source, [*targets, *pipeline.required_columns])
        self.per_target = [
            TargetEvaluation(one, cells, threshold, training_rows, len(fitted)) for one in fitted
        ]
        most = max(
            (one.evaluation_rows for one in self.per_target),
            key=lambda new: len(new.skipped_training_positions),
        )
        self.table_name = PurePath(cells.name or "").name
        self.skipped_training_row_count = len(most.skipped_training_positions)
        warn_of_skipped_training_rows(
            self.skipped_training_row_count, len(most.positions), stacklevel=5
        )

    @property
    def is_worse_than_expected(self) -> bool:
        return any(one.scores_against_expected.verdict == "worse" for one in self.per_target)

    def scores(self, strict: bool) -> dict[str, ScoreInterval]:
        """Returns the scores by metric. With several targets a score is their mean, and is `worse`
        if the score of any target is."""
        mean = nested_mean([one.scores_against_expected.scores for one in self.per_target])
        worse = {name: bool(score.pop("worse")) for name, score in mean.items()}
        return {name: own | {"worse": worse[name]} if strict else own for name, own in mean.items()}

    def html_report(self, by: Sequence[Any], importance: Mapping[str, Any]) -> str:
        """Returns the HTML report. If `by` is empty, the report slices by the default columns."""
        from fivefold.report import evaluation_page

        fitted = [one.fitted for one in self.per_target]
        rows = max((one.evaluation_rows.rows for one in self.per_target), key=len)
        drift = None if fitted[0].sketch.value is None else check_drift(fitted, importance, [rows])
        sliced = (
            map(one.slice_labels_and_scores, by or one.default_slice_columns())
            for one in self.per_target
        )
        named = ({labels.name: slices for labels, slices in own} for own in sliced)
        each = list(
            zip((one.scores_against_expected for one in self.per_target), named, strict=True)
        )
        return evaluation_page(each, drift, self.skipped_training_row_count, self.table_name)

    def slice_score_frames(self, column: Any) -> list[pl.DataFrame]:
        """Returns a data frame for each target, with a row for each slice of `column`."""
        return [
            _slice_scores_frame(*one.slice_labels_and_scores(column)) for one in self.per_target
        ]


def _is_safe_default_slice(audit: ColumnAudit) -> bool:
    """Whether an audited column suits a default slice: it has few levels, and neither its name nor
    its levels may identify people."""
    levels = [str(one["level"]) for one in audit["levels"]]
    private = is_named_like_person(audit["column"]) or any(
        n[:1] == "#" or has_email_or_phone(n) for n in levels
    )
    return 0 < len(levels) <= _MAX_DEFAULT_SLICE_LEVELS and not private


def _slice_scores_frame(labels: pl.Series, slices: list[SliceScores]) -> pl.DataFrame:
    columns = [pl.Series("rows", [one.row_count for one in slices])]
    for name in slices[0].scores:
        for key, suffix in (("value", ""), ("low", "_low"), ("high", "_high")):
            values = [one.scores[name][key] for one in slices]
            columns.append(pl.Series(name + suffix, values, pl.Float64))
    columns.append(pl.Series("worse", [is_any_score_worse(one.scores) for one in slices]))
    taken = labels.name in (column.name for column in columns)
    return pl.DataFrame([labels.alias(labels.name + "_" * taken), *columns])
