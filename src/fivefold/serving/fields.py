"""Builds the fields of the web form: their order, hints, example values and messages."""

import re
from dataclasses import dataclass, replace

import numpy as np

from fivefold.arrays import Array
from fivefold.diagnosis.background import made_up
from fivefold.fitted.sketch import MARGIN, PILE, Histogram
from fivefold.model.model import Model
from fivefold.report.amounts import amount, quoted, typed
from fivefold.tables.inputs import Input
from fivefold.tables.levels import is_hashed
from fivefold.tables.names import named_as_identifier
from fivefold.tables.rows import UNSEEN, Rows

_MENU = 50  # with more levels, typing is easier than picking from a menu
_ALL_SHOWN = 10
_SHOWN = 8  # the rest are in a collapsed section
_USUAL = 0.05, 0.95


@dataclass(frozen=True)
class Field:
    input: Input
    hint: str = ""
    example: str = ""
    main: bool = True  # False if the field is in the collapsed section
    required: bool = False

    @classmethod
    def of(cls, one: Input) -> "Field":
        """Returns a field whose hint says only how the column is read, such as its unit."""
        said = "" if one.reading in ("category", "text", "number") else one.reading
        return cls(
            one, "A date, such as 2024-03-25" if one.kind == "date" else said[:1].upper() + said[1:]
        )

    @property
    def menu(self) -> list[str]:
        return sorted(self.input.levels) if len(self.input.levels) <= _MENU else []


def model_fields(model: Model, inputs: list[Input]) -> list[Field]:
    """Returns a model's fields, most important first, after any non-features such as keys.

    The example values are from a synthetic row, which is an average of similar training rows.
    """
    pipeline, first = model._pipeline, model._fitted[0]
    evidence, importance = first.evidence.value, model._importance
    rows = evidence.background
    rows = rows if evidence.made_up else made_up(rows, rows)
    example = _most_ordinary(rows.values)
    places = {column.name: j for j, column in enumerate(pipeline.schema.columns)}
    sketch = {one.position: one for one in first.sketch.value or () if one.measure == "value"}

    def field(one: Input) -> Field:
        plain, j = Field.of(one), places.get(one.name)
        if j is None or one.has_parts or one.kind == "text":
            return replace(plain, example="1" * (one.name == pipeline.exposure))
        value, reader = example[j], pipeline.layout.readers[one.name]
        if one.kind == "category":
            level = pipeline.schema.columns[j].levels[int(value)] if value >= 0 else ""
            return replace(plain, example="" if is_hashed(level) else level)
        if j in sketch and len(sketch[j].edges) > 2:
            whole = not (2 * sketch[j].edges[1:-1] % 1).any()  # edges lie midway between values
            value, ends = np.round(value) if whole else value, _usual(sketch[j], whole)
            low, high = (amount(reader, one.name, end, 2 + whole) for end in ends)
            plain = replace(plain, hint=f"Usually {low}" + f" to {high}" * (low != high))
        return replace(plain, example=typed(reader, value) if np.isfinite(value) else "")

    ranks = {name: rank for rank, name in enumerate(importance)}
    own = {name: ranks.get(name, len(ranks)) for name in pipeline.schema.sources}
    own |= {name: len(ranks) + 1 for name in own if _is_serial(name, pipeline.schema.kinds[name])}
    ranked = sorted(inputs, key=lambda one: own.get(one.name, -1))
    shown = _SHOWN if len(ranked) > _ALL_SHOWN else _ALL_SHOWN
    return [replace(field(one), main=rank < shown) for rank, one in enumerate(ranked)]


def _most_ordinary(values: Array) -> Array:
    """Among the rows with fewest missing values, returns the one nearest the column medians."""
    ranks = (values[:, None] > values).mean(axis=1) - (values[:, None] < values).mean(axis=1)
    return values[np.lexsort([(ranks**2).sum(axis=1), np.isnan(values).sum(axis=1)])[0]]


def _is_serial(name: str, kind: str) -> bool:
    """Whether a column is a numeric ID, such as a parcel number. A model may use such a column,
    though nobody would think to fill it in."""
    return kind == "number" and (named_as_identifier(name) or bool(re.fullmatch("[A-Z]ID", name)))


def _usual(histogram: Histogram, whole: bool) -> Array:
    """Returns the low and high ends of a column's usual values, from its histogram.

    The histogram's outer edges lie a margin beyond the values, which is undone here. A value that
    is very common at either end has a bin of its own, and is then that end of the range.
    """
    edges, counts = histogram.edges.copy(), histogram.counts[:-2]
    span = np.ptp(edges) / (1 + 2 * MARGIN)
    edges[[0, -1]] = np.round(edges[[0, -1]] / span + [MARGIN, -MARGIN], 9) * span
    ends = np.interp(_USUAL, np.cumsum(counts) / counts.sum(), edges)
    ends = np.where(counts[[1, -1]] >= PILE * counts.sum(), edges[[0, -1]], ends)
    return np.round(ends) if whole else ends


def unreadable(field: Field, cell: object) -> str:
    kind = "a date" if field.input.kind == "date" else "a number"
    example = field.example or ("2024-03-25" if field.input.kind == "date" else "24")
    return f"{quoted(cell)} cannot be read as {kind} here. Type one such as {example}."


def remarks(model: Model, row: Rows) -> dict[str, str]:
    """Returns a note, by column, for each cell that makes the prediction less reliable."""
    said, ranges, [values] = {}, model._pipeline.ranges, row.values
    for j in row.positions("category"):
        if values[j] == UNSEEN:
            said[row.columns[j].source] = "The model did not see this value in training."
    if ranges is not None:
        seen = values[ranges.positions]
        for side, beyond in (("Lower", seen < ranges.low), ("Higher", seen > ranges.high)):
            for column in (row.columns[j] for j in ranges.positions[beyond]):
                if column.kind == "number":
                    said[column.source] = f"{side} than any value in the training data. Check it."
    return said
