"""What a model takes and gives, for those who call it from outside Python."""

import warnings
from dataclasses import dataclass
from itertools import filterfalse
from typing import Any

from fivefold.model.model import Model
from fivefold.tables.levels import is_hashed
from fivefold.tables.rows import Kind


@dataclass(frozen=True)
class Input:
    """One of the user's columns that a row must name."""

    name: str
    kind: Kind
    reading: str  # in words, such as "number, in kg"
    levels: tuple[str, ...] = ()  # of a category, commonest first, but for those that are hashed
    has_parts: bool = False  # whether a cell gives several values, as a set of labels does


def inputs_of(model: Model) -> list[Input]:
    pipeline = model._pipeline
    schema, readings = pipeline.schema, pipeline.schema.readings(pipeline.layout)
    levels = {c.name: tuple(filterfalse(is_hashed, c.levels)) for c in schema.columns}
    inputs = [
        Input(name, schema.kinds[name], readings[name], levels.get(name, ()), name in schema.keys)
        for name in schema.sources
    ]
    if pipeline.exposure is not None:
        inputs.append(Input(pipeline.exposure, "number", "the exposure: a number, 0 or more"))
    return inputs


def tried(model: Model, method: Any) -> Any:
    """What a `method` gives for a row of missing values: an answer of the usual type."""
    row = {
        one.name: 1 if one.name == model._pipeline.exposure else None for one in inputs_of(model)
    }
    with warnings.catch_warnings(action="ignore"):
        return method([row])
