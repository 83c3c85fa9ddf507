"""Builds the fields of the web form: their order, hints, example values and messages."""

import re
from dataclasses import dataclass, replace

import numpy as np

from fivefold.arrays import Array
from fivefold.diagnosis.background import neighbour_averaged_rows
from fivefold.fitted.sketch import MIN_POINT_MASS_SHARE, RANGE_MARGIN_SHARE, Histogram
from fivefold.model.model import Model
from fivefold.report.value_formats import format_as_parseable_cell, format_in_unit, quoted
from fivefold.tables.column_names import is_named_like_id
from fivefold.tables.inputs import InputColumn
from fivefold.tables.levels import is_hashed
from fivefold.tables.rows import UNSEEN_LEVEL, Rows

_MAX_MENU_LEVELS = 50  # with more levels, typing is easier than picking from a menu
_MAX_FIELDS_BEFORE_COLLAPSING = 10
_FIELDS_SHOWN_IF_COLLAPSED = 8  # the rest are in a collapsed section
_USUAL_RANGE_QUANTILES = 0.05, 0.95


@dataclass(frozen=True)
class Field:
    input_column: InputColumn
    hint: str = ""
    example: str = ""
    initially_visible: bool = True  # False if the field is in the collapsed section
    required: bool = False

    @classmethod
    def from_input_column(cls, one: InputColumn) -> "Field":
        """Returns a field whose hint says only how the column is read, such as its unit."""
        hint = "" if one.description in ("category", "text", "number") else one.description
        return cls(
            one, "A date, such as 2024-03-25" if one.kind == "date" else hint[:1].upper() + hint[1:]
        )

    @property
    def menu_options(self) -> list[str]:
        return (
            sorted(self.input_column.levels)
            if len(self.input_column.levels) <= _MAX_MENU_LEVELS
            else []
        )


def model_fields(model: Model, inputs: list[InputColumn]) -> list[Field]:
    """Returns a model's fields, most important first, after any non-features such as keys.

    The example values are from a synthetic row, which is an average of similar training rows.
    """
    pipeline, first = model._pipeline, model._fitted[0]
    evidence, importance = first.evidence.value, model._column_importance
    rows = evidence.background
    rows = rows if evidence.made_up else neighbour_averaged_rows(rows, rows)
    example = _row_nearest_column_medians(rows.values)
    places = {column.name: j for j, column in enumerate(pipeline.schema.columns)}
    sketch = {one.position: one for one in first.sketch.value or () if one.measure == "value"}

    def field(one: InputColumn) -> Field:
        plain, j = Field.from_input_column(one), places.get(one.name)
        if j is None or one.is_multi_valued or one.kind == "text":
            return replace(plain, example="1" * (one.name == pipeline.exposure))
        value, reader = example[j], pipeline.layout.readers[one.name]
        if one.kind == "category":
            level = pipeline.schema.columns[j].levels[int(value)] if value >= 0 else ""
            return replace(plain, example="" if is_hashed(level) else level)
        if j in sketch and len(sketch[j].edges) > 2:
            whole = not (2 * sketch[j].edges[1:-1] % 1).any()  # edges lie midway between values
            value, ends = np.round(value) if whole else value, _usual_range(sketch[j], whole)
            low, high = (format_in_unit(reader, one.name, end, 2 + whole) for end in ends)
            plain = replace(plain, hint=f"Usually {low}" + f" to {high}" * (low != high))
        return replace(
            plain, example=format_as_parseable_cell(reader, value) if np.isfinite(value) else ""
        )

    ranks = {name: rank for rank, name in enumerate(importance)}
    rank_of = {name: ranks.get(name, len(ranks)) for name in pipeline.schema.source_columns}
    rank_of |= {
        name: len(ranks) + 1
        for name in rank_of
        if _is_numeric_id(name, pipeline.schema.kinds[name])
    }
    ranked = sorted(inputs, key=lambda one: rank_of.get(one.name, -1))
    shown = (
        _FIELDS_SHOWN_IF_COLLAPSED
        if len(ranked) > _MAX_FIELDS_BEFORE_COLLAPSING
        else _MAX_FIELDS_BEFORE_COLLAPSING
    )
    return [replace(field(one), initially_visible=rank < shown) for rank, one in enumerate(ranked)]


def _row_nearest_column_medians(values: Array) -> Array:
    """Among the rows with fewest missing values, returns the one nearest the column medians."""
    ranks = (values[:, None] > values).mean(axis=1) - (values[:, None] < values).mean(axis=1)
    return values[np.lexsort([(ranks**2).sum(axis=1), np.isnan(values).sum(axis=1)])[0]]


def _is_numeric_id(name: str, kind: str) -> bool:
    """Whether a column is a numeric ID, such as a parcel number. A model may use such a column,
    though nobody would think to fill it in."""
    return kind == "number" and (is_named_like_id(name) or bool(re.fullmatch("[A-Z]ID", name)))


def _usual_range(histogram: Histogram, whole: bool) -> Array:
    """Returns the low and high ends of a column's usual values, from its histogram.

    The histogram's outer edges lie a margin beyond the values, which is undone here. A value that
    is very common at either end has a bin of its own, and is then that end of the range.
    """
    edges, counts = histogram.edges.copy(), histogram.counts[:-2]
    span = np.ptp(edges) / (1 + 2 * RANGE_MARGIN_SHARE)
    edges[[0, -1]] = (
        np.round(edges[[0, -1]] / span + [RANGE_MARGIN_SHARE, -RANGE_MARGIN_SHARE], 9) * span
    )
    ends = np.interp(_USUAL_RANGE_QUANTILES, np.cumsum(counts) / counts.sum(), edges)
    ends = np.where(counts[[1, -1]] >= MIN_POINT_MASS_SHARE * counts.sum(), edges[[0, -1]], ends)
    return np.round(ends) if whole else ends


def unreadable_cell_message(field: Field, cell: object) -> str:
    kind = "a date" if field.input_column.kind == "date" else "a number"
    example = field.example or ("2024-03-25" if field.input_column.kind == "date" else "24")
    return f"{quoted(cell)} cannot be read as {kind} here. Type one such as {example}."


def unusual_value_notes(model: Model, row: Rows) -> dict[str, str]:
    """Returns a note, by column, for each cell that makes the prediction less reliable."""
    notes, ranges, [values] = {}, model._pipeline.ranges, row.values
    for j in row.column_positions("category"):
        if values[j] == UNSEEN_LEVEL:
            notes[row.columns[j].source] = "The model did not see this value in training."
    if ranges is not None:
        seen = values[ranges.positions]
        for side, beyond in (("Lower", seen < ranges.low), ("Higher", seen > ranges.high)):
            for column in (row.columns[j] for j in ranges.positions[beyond]):
                if column.kind == "number":
                    notes[column.source] = f"{side} than any value in the training data. Check it."
    return notes
