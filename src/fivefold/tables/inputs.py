"""Describes the input columns that a model needs, for callers outside Python."""

from dataclasses import dataclass
from itertools import filterfalse

from fivefold.tables.levels import is_hashed
from fivefold.tables.rows import Kind
from fivefold.tables.schema import Schema
from fivefold.tables.table import Layout


@dataclass(frozen=True)
class InputColumn:
    """A column of the user's table that every row sent to the model must have."""

    name: str
    kind: Kind
    description: str  # how the column is parsed, such as "number, in kg"
    levels: tuple[str, ...] = ()  # a category's levels, commonest first, without the hashed ones
    is_multi_valued: bool = False  # whether a cell holds several values, such as a set of labels


def required_input_columns(schema: Schema, layout: Layout) -> list[InputColumn]:
    readings = schema.describe_columns(layout)
    levels = {c.name: tuple(filterfalse(is_hashed, c.levels)) for c in schema.columns}
    return [
        InputColumn(
            name, schema.kinds[name], readings[name], levels.get(name, ()), name in schema.keys
        )
        for name in schema.source_columns
    ]
