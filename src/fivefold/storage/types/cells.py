"""The stored types of the readers of cells."""

from typing import Any

from fivefold.storage.types.declaring import stored

# The fields of a reader of amounts, with what formats 1 and 2 meant where they did not say.
AMOUNTS: dict[str, Any] = {"scaled": False, "credit": 0, "m": None, "pair": "", "mark": None}
AMOUNTS |= {"grouped": False, "units": (), "bare": True, "fractions": 1, "pooled": True}
AMOUNTS |= {"stray_percent": False}

TYPES = {
    "StringCells": stored("tables.cells.strings.Strings", "errors_are_missing missing"),
    "BooleanCells": stored("tables.cells.boolean.Boolean"),
    "NumberCells": stored("tables.cells.number.Number", " ".join(AMOUNTS)),
    "QuantityCells": stored("tables.cells.number.Quantity", " ".join(AMOUNTS)),
    "BoundCells": stored("tables.cells.bound.Bound", "amount"),
    "TimeCells": stored("tables.cells.clock.TimeOfDay"),
    "DateCells": stored("tables.cells.date.Date", "order local zone last_year names"),
    "SerialDateCells": stored("tables.cells.serial.SerialDate", "number"),
    "TupleCells": stored("tables.cells.tuples.Numbers", "separator length ragged"),
    "SetCells": stored("tables.cells.sets.Labels", "separator places"),
    "PartsCells": stored("tables.cells.parts.Parts", "separator readers"),
}
