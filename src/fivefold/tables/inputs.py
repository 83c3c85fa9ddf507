"""The columns that a row must name, for those who call a model from outside Python."""

from dataclasses import dataclass
from itertools import filterfalse

from fivefold.tables.levels import is_hashed
from fivefold.tables.rows import Kind
from fivefold.tables.schema import Schema
from fivefold.tables.table import Layout


@dataclass(frozen=True)
class Input:
    """One of the user's columns that a row must name."""

    name: str
    kind: Kind
    reading: str  # in words, such as "number, in kg"
    levels: tuple[str, ...] = ()  # of a category, commonest first, but for those that are hashed
    has_parts: bool = False  # whether a cell gives several values, as a set of labels does


def schema_inputs(schema: Schema, layout: Layout) -> list[Input]:
    readings = schema.readings(layout)
    levels = {c.name: tuple(filterfalse(is_hashed, c.levels)) for c in schema.columns}
    return [
        Input(name, schema.kinds[name], readings[name], levels.get(name, ()), name in schema.keys)
        for name in schema.sources
    ]
