"""Scores a model on new labelled rows, overall and by slice, against the fit's own scores."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import PurePath
from typing import Any

import polars as pl

from fivefold import tables
from fivefold.diagnosis.standing import Slice, Standing
from fivefold.errors import InputError
from fivefold.fitted.joint import averaged
from fivefold.fitted.target import FittedTarget, warn_of_training_rows
from fivefold.model.drift import check
from fivefold.scoring.paired import perfect_score
from fivefold.scoring.promise import Promise, is_worse
from fivefold.summary import Audit, Interval
from fivefold.tables.levels import is_hashed
from fivefold.tables.names import find, match
from fivefold.tables.private import is_contact, named_as_person
from fivefold.tables.raw import RawTable
from fivefold.tables.slices import slices_of

_MOST_SLICES = 1000
# If no column to slice by is given, the most important features with few levels are used.
_SUGGESTED = 2
_FEW_LEVELS = 20


class TargetEvaluation:
    def __init__(
        self, fitted: FittedTarget, cells: RawTable, threshold: Any, training_rows: bool, among: int
    ) -> None:
        if threshold is not None:
            (fitted := copy(fitted)).set_threshold(threshold)
        self.fitted, self._cells, self._among = fitted, cells, among
        new = fitted.held_out(cells, training_rows)
        self.new = new._replace(held=replace(new.held, heaviness=fitted.pipeline.heaviness))
        self._sliced: dict[Any, tuple[pl.Series, list[Slice]]] = {}
        self._promise = Promise.of(fitted.summary, self.new.held.task.metrics(fitted.metric))

    @cached_property
    def standing(self) -> Standing:
        held, promise = self.new.held, self._promise
        scores = promise.scores(held, self._among)
        more = held.task.head_scores(self.fitted.pipeline.answering, self.new.rows, held, None)
        scores |= {name: promise.beside(name, score) for name, score in more.scores.items()}
        judged = (one for one in promise.metrics if scores[one.name]["worse"] is not None)
        perfect = {metric.name: perfect_score(held, metric) for metric in judged}
        return Standing(self.fitted.summary, len(held.targets), scores, perfect)

    def by(self, column: Any) -> tuple[pl.Series, list[Slice]]:
        """Returns the labels of a column's slices, as a series, and the scores of each slice."""
        if (column := str(column)) not in self._sliced:
            self._sliced[column] = self._slices(column)
        return self._sliced[column]

    def _slices(self, column: Any) -> tuple[pl.Series, list[Slice]]:
        labels, members = slices_of(self._column(column).gather(self.new.positions))
        if len(labels) > _MOST_SLICES:
            raise InputError(
                f"{labels.name!r} has {len(labels):,} levels, and at most {_MOST_SLICES:,} are "
                "scored separately. Give a coarser column."
            )
        return labels, [
            Slice(label, len(own), self._promise.scores(self.new.part(own), len(labels)))
            for label, own in zip(labels, members, strict=True)
        ]

    def suggested(self) -> list[str]:
        """Returns the default columns to slice by: audited columns, the time column and the most
        important features. Columns that may identify people are left out."""
        summary, schema = self.fitted.summary, self.fitted.pipeline.schema.hashed()
        plain = {
            column.name
            for column in schema.columns
            if column.kind in ("number", "category")
            and len(column.levels) <= _FEW_LEVELS
            and not any(map(is_hashed, column.levels))
            and not named_as_person(column.name)
        }
        leading = [name for name in summary.importance if name in plain][:_SUGGESTED]
        time = None if summary.cut_offs else self.fitted.roles.time  # a cut-off has one time
        names = [one["column"] for one in summary.audit or () if _names_nobody(one)]
        names += [*filter(None, [time]), *leading]
        return list(match(dict.fromkeys(names), self._cells.frame.columns))

    def _column(self, wanted: Any) -> pl.Series:
        """Parses a column of the new rows, as the fit did if the training table had that column."""
        cells, layout = self._cells, self.fitted.pipeline.layout
        name = find(wanted, cells.frame.columns)
        alone = replace(cells, frame=cells.frame[name].to_frame(), notices=[])
        if known := match([name], layout.readers).get(name):
            return layout.parse(alone, [known]).frame[known].alias(name)
        return tables.read(None, layout.reading, loaded=alone).frame[name]


class Evaluation:
    """A model's scores on one table, which is read once for all the targets and slices."""

    def __init__(
        self, fitted: Sequence[FittedTarget], source: Any, threshold: Any, training_rows: bool
    ) -> None:
        pipeline, targets = fitted[0].pipeline, [one.summary.target for one in fitted]
        cells = pipeline.layout.load(source, [*targets, *pipeline.needed])
        self.each = [
            TargetEvaluation(one, cells, threshold, training_rows, len(fitted)) for one in fitted
        ]
        most = max((one.new for one in self.each), key=lambda new: len(new.left_out))
        self.table, self.left_out = PurePath(cells.name or "").name, len(most.left_out)
        warn_of_training_rows(self.left_out, len(most.positions), stacklevel=5)

    @property
    def worse(self) -> bool:
        return any(one.standing.verdict == "worse" for one in self.each)

    def scores(self, strict: bool) -> dict[str, Interval]:
        """Returns the scores by metric. With several targets a score is their mean, and is `worse`
        if the score of any target is."""
        mean = averaged([one.standing.scores for one in self.each])
        worse = {name: bool(score.pop("worse")) for name, score in mean.items()}
        return {name: own | {"worse": worse[name]} if strict else own for name, own in mean.items()}

    def page(self, by: Sequence[Any], importance: Mapping[str, Any]) -> str:
        """Returns the HTML report. If `by` is empty, the report slices by the default columns."""
        from fivefold.report import evaluation_page

        fitted = [one.fitted for one in self.each]
        rows = max((one.new.rows for one in self.each), key=len)
        drift = None if fitted[0].sketch.value is None else check(fitted, importance, [rows])
        sliced = (map(one.by, by or one.suggested()) for one in self.each)
        named = ({labels.name: slices for labels, slices in own} for own in sliced)
        each = list(zip((one.standing for one in self.each), named, strict=True))
        return evaluation_page(each, drift, self.left_out, self.table)

    def frames(self, column: Any) -> list[pl.DataFrame]:
        """Returns a data frame for each target, with a row for each slice of `column`."""
        return [_frame(*one.by(column)) for one in self.each]


def _names_nobody(audit: Audit) -> bool:
    levels = [str(one["level"]) for one in audit["levels"]]
    private = named_as_person(audit["column"]) or any(n[:1] == "#" or is_contact(n) for n in levels)
    return 0 < len(levels) <= _FEW_LEVELS and not private


def _frame(labels: pl.Series, slices: list[Slice]) -> pl.DataFrame:
    columns = [pl.Series("rows", [one.rows for one in slices])]
    for name in slices[0].scores:
        for key, suffix in (("value", ""), ("low", "_low"), ("high", "_high")):
            values = [one.scores[name][key] for one in slices]
            columns.append(pl.Series(name + suffix, values, pl.Float64))
    columns.append(pl.Series("worse", [is_worse(one.scores) for one in slices]))
    taken = labels.name in (column.name for column in columns)
    return pl.DataFrame([labels.alias(labels.name + "_" * taken), *columns])
