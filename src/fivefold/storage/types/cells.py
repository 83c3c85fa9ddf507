"""The stored types of the cell readers."""

from typing import Any

from fivefold.storage.types.declaring import declared

# The fields of the number readers, with the values implied where formats 1 and 2 lack them.
AMOUNTS: dict[str, Any] = {"scaled": False, "credit": 0, "m": None, "pair": "", "mark": None}
AMOUNTS |= {"grouped": False, "units": (), "bare": True, "fractions": 1, "pooled": True}
AMOUNTS |= {"stray_percent": False}

TYPES = {
    "StringCells": declared("tables.cells.strings.Strings", "errors_are_missing missing"),
    "BooleanCells": declared("tables.cells.boolean.Boolean"),
    "NumberCells": declared("tables.cells.number.Number", " ".join(AMOUNTS)),
    "QuantityCells": declared("tables.cells.number.Quantity", " ".join(AMOUNTS)),
    "BoundCells": declared("tables.cells.bound.Bound", "amount"),
    "TimeCells": declared("tables.cells.clock.TimeOfDay"),
    "DateCells": declared("tables.cells.date.Date", "order local zone last_year names"),
    "SerialDateCells": declared("tables.cells.serial.SerialDate", "number"),
    "TupleCells": declared("tables.cells.tuples.Numbers", "separator length ragged"),
    "SetCells": declared("tables.cells.sets.Labels", "separator places"),
    "PartsCells": declared("tables.cells.parts.Parts", "separator readers"),
}
