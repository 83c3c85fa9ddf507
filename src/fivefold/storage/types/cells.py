"""The stored types of the readers of cells."""

from typing import Any

from fivefold.storage.types.declaring import stored

TYPES = {
    "StringCells": stored("tables.cells.strings.Strings", "errors_are_missing"),
    "BooleanCells": stored("tables.cells.boolean.Boolean"),
    "NumberCells": stored("tables.cells.number.Number", "mark grouped percent currency"),
    "QuantityCells": stored("tables.cells.quantity.Quantity", "units scaled number"),
    "BoundCells": stored("tables.cells.bound.Bound", "amount"),
    "DurationCells": stored("tables.cells.duration.Duration", "unit m number"),
    "TimeCells": stored("tables.cells.clock.TimeOfDay"),
    "DateCells": stored("tables.cells.date.Date", "order local zone"),
    "SerialDateCells": stored("tables.cells.serial.SerialDate", "number"),
    "TupleCells": stored("tables.cells.tuples.Numbers", "separator length ragged"),
    "SetCells": stored("tables.cells.sets.Labels", "separator places"),
    "PartsCells": stored("tables.cells.parts.Parts", "separator readers"),
}


def upgraded(name: str, fields: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """An object of format 2, with today's name and fields if it is a reader of amounts."""
    return name, fields
