"""Computes the output of `fivefold predict`, one batch of rows at a time."""

import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.errors import InputError, check_count
from fivefold.model.model import Model
from fivefold.model.survival_times import parse_elapsed
from fivefold.runtime.heads import Head
from fivefold.runtime.input_warnings import InputWarnings, batch_to_rows_and_warnings
from fivefold.tables.batches import Batch, read_batches
from fivefold.tables.rows import Rows


@dataclass(frozen=True, eq=False)
class PredictedRows:
    """Some rows of the table, with the model's predictions."""

    positions: Array  # in the table
    raw_cells: pl.DataFrame  # the model's input columns, before parsing
    passthrough_columns: pl.DataFrame  # the columns that are copied to the output
    parsed_rows: Rows
    predictions: Array
    elapsed_survival_times: Array | None = None

    def top_ranked(self, count: int, head: Head) -> "PredictedRows":
        """Returns the `count` rows that the head ranks highest, in order. Ties keep table order."""
        merit = head.with_survival_times(None, self.elapsed_survival_times).row_ranking_scores(
            self.predictions
        )
        at = np.argsort(-merit, kind="stable")[:count]
        cells = _deep_copy_of_selected_rows(self.raw_cells, at)
        kept = _deep_copy_of_selected_rows(self.passthrough_columns, at)
        rows = self.parsed_rows[at].without_unused_texts()
        elapsed = None if self.elapsed_survival_times is None else self.elapsed_survival_times[at]
        return PredictedRows(self.positions[at], cells, kept, rows, self.predictions[at], elapsed)

    def concatenated(self, later: "PredictedRows") -> "PredictedRows":
        return PredictedRows(
            np.concatenate([self.positions, later.positions]),
            pl.concat([self.raw_cells, later.raw_cells], how="vertical_relaxed"),
            pl.concat(
                [self.passthrough_columns, later.passthrough_columns], how="vertical_relaxed"
            ),
            self.parsed_rows.concatenate(later.parsed_rows),
            np.concatenate([self.predictions, later.predictions]),
            None
            if self.elapsed_survival_times is None
            else np.append(self.elapsed_survival_times, np.asarray(later.elapsed_survival_times)),
        )


def _deep_copy_of_selected_rows(frame: pl.DataFrame, positions: Array) -> pl.DataFrame:
    """Returns a copy of these rows. A view would keep every batch's strings in memory."""
    return pl.DataFrame(frame[positions].to_arrow(), frame.schema) if frame.width else frame


@dataclass(frozen=True, eq=False)
class PredictionRequest:
    """A model, and the outputs that `fivefold predict` was asked to give for each row."""

    model: Model
    passthrough_names: Sequence[str] = ()
    interval_level: float | None = None
    threshold: float | None = None
    include_contributions: bool = False
    reason_count: int | None = None
    top_row_count: int | None = None
    survival_times: tuple[float, ...] | None = None
    elapsed_column: str | None = None  # the column of how long each row has already survived

    def __post_init__(self) -> None:
        # Raises if unsupported.
        self._head_with_survival_times.with_survival_times(
            None, None if self.elapsed_column is None else np.empty(0)
        )
        for name, count in (("--reasons", self.reason_count), ("--top", self.top_row_count)):
            if count is not None:
                check_count(name, count, 1)
                if self.model._joint:
                    raise InputError(
                        f"{name} is for one target, and this model has several. In Python, save "
                        "one as a model of its own: model.targets[name].save(path)."
                    )

    def output_batches(
        self, source: Any, scheduler: Any = None
    ) -> Generator[pl.DataFrame, None, None]:
        """Yields the output in batches. After the last, one warning covers all input problems."""
        pipeline, run = self.model._pipeline, _local_or_dask_map(scheduler)
        keep = [*self.passthrough_names, *filter(None, [self.elapsed_column])]
        results = run(
            self._batch_output_and_warnings,
            read_batches(source, pipeline.layout, pipeline.required_columns, keep),
        )
        input_warnings = best = None
        for answer, batch_warnings in results:
            input_warnings = (
                batch_warnings if input_warnings is None else input_warnings + batch_warnings
            )
            if self.top_row_count is None:
                yield answer
            else:
                best = (
                    answer
                    if best is None
                    else best.concatenated(answer).top_ranked(
                        self.top_row_count, self._head_with_survival_times
                    )
                )
        if best is not None:
            yield self._output_frame(best)
        if input_warnings and (notices := input_warnings.notices(pipeline)):
            pipeline.check_important_columns_usable(
                input_warnings.unusable_columns,
                input_warnings.row_count,
                notices,
                self.model._column_importance,
            )
            warnings.warn(" ".join(notice.message for notice in notices), stacklevel=2)

    @property
    def _head_with_survival_times(self) -> Head:
        return self.model._pipeline.head.with_survival_times(self.survival_times, None)

    def _batch_output_and_warnings(self, batch: Batch) -> tuple[Any, InputWarnings]:
        """Returns one batch's output and input warnings. With `top`, the output is only the batch's
        best rows, not yet explained, because few of them will be among the best overall."""
        pipeline, elapsed = self.model._pipeline, None
        rows, input_warnings = batch_to_rows_and_warnings(batch, pipeline)
        if self.elapsed_column is not None:  # that column is written to the output too
            kept = replace(batch.raw, frame=batch.passthrough_columns)
            elapsed = parse_elapsed(kept, self.elapsed_column, pipeline.layout)
        positions = batch.first_row_position + np.arange(len(rows))
        cells = pl.DataFrame(batch.raw.series_by_name)
        predicted = PredictedRows(
            positions,
            cells,
            batch.passthrough_columns,
            rows,
            pipeline.raw_predictions(rows),
            elapsed,
        )
        if self.top_row_count is None:
            return self._output_frame(predicted), input_warnings
        best = predicted.top_ranked(self.top_row_count, self._head_with_survival_times)
        # This raises early if the threshold or the level does not suit the model.
        self.model._output_values_by_column(
            best.parsed_rows, best.predictions, self.threshold, self.interval_level
        )
        return best, input_warnings

    def _output_frame(self, predicted: PredictedRows) -> pl.DataFrame:
        model, rows = self.model, predicted.parsed_rows
        asked = (
            self.threshold,
            self.interval_level,
            self.survival_times,
            predicted.elapsed_survival_times,
        )
        columns = model._output_values_by_column(rows, predicted.predictions, *asked)
        if self.include_contributions or self.reason_count:
            contributions = model._contribution_columns(rows)
        if self.reason_count:
            from fivefold.model.reasons import reason_columns

            seen = (
                rows,
                predicted.raw_cells,
                predicted.predictions,
                np.column_stack([*contributions.values()]),
            )
            columns |= reason_columns(model._pipeline, *seen, self.reason_count)
        columns |= contributions if self.include_contributions else {}
        first = {"row": predicted.positions} if self.top_row_count else {}
        taken = columns.keys() | first.keys()
        kept = {
            f"{c.name}_input" if c.name in taken else c.name: c
            for c in predicted.passthrough_columns
        }
        return pl.DataFrame(first | kept | columns)


def _local_or_dask_map(scheduler: Any) -> Callable[[Any, Iterable[Batch]], Iterator[Any]]:
    if scheduler is None:
        return map
    from fivefold.model.dask_map import remote_map

    return partial(remote_map, scheduler)
