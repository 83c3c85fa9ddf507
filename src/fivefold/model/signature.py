"""Describes a model's inputs and outputs, for callers outside Python such as HTTP clients."""

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from fivefold.model.model import Model
from fivefold.tables.inputs import InputColumn, required_input_columns

if TYPE_CHECKING:
    from fivefold.related.derivation import Derivation


def input_columns(model: Model) -> list[InputColumn]:
    pipeline = model._pipeline
    inputs = required_input_columns(pipeline.schema, pipeline.layout)
    if pipeline.exposure is not None:
        inputs.append(InputColumn(pipeline.exposure, "number", "the exposure: a number, 0 or more"))
    return inputs


def main_table_inputs(model: Model, derivation: "Derivation", at: Any) -> list[InputColumn]:
    """Returns the inputs from the main table, for a model that derives the rest from related
    tables. If `at` gives one time for every row, the time column is not an input."""
    derived = {one.name for one in derivation.features}
    own = {one.name: one for one in input_columns(model) if one.name not in derived}
    inputs = {
        name: InputColumn(name, "category", "the key to related rows")
        for name in derivation.key_columns
    }
    inputs |= {
        name: InputColumn(name, "date", "date") for name in derivation.main_table_date_columns
    }
    if (clock := derivation.clock) and not derivation.target:
        inputs[clock.column] = InputColumn(
            clock.column, "date" if clock.form == "date" else "number", "the time of the row"
        )
    return [
        one for one in (inputs | own).values() if not (clock and at and one.name == clock.column)
    ]


def call_on_all_missing_row(model: Model, method: Any, inputs: Sequence[InputColumn] = ()) -> Any:
    """Calls `method` on one row of missing values, to find the types of its output."""
    row = {
        one.name: 1 if one.name == model._pipeline.exposure else None
        for one in inputs or input_columns(model)
    }
    with warnings.catch_warnings(action="ignore"):
        return method([row])
