"""The stored types of the readers of cells."""

from typing import Any

from fivefold.storage.types.declaring import stored

# The fields of a reader of amounts, with what formats 1 and 2 meant where they did not say.
_AMOUNTS: dict[str, Any] = {"scaled": False, "credit": 0, "m": None, "pair": "", "mark": None}
_AMOUNTS |= {"grouped": False, "units": (), "bare": True, "fractions": 1, "pooled": True}
_AMOUNTS |= {"stray_percent": False}

TYPES = {
    "StringCells": stored(
        "tables.cells.strings.Strings", "errors_are_missing missing", added={"missing": ()}
    ),
    "BooleanCells": stored("tables.cells.boolean.Boolean"),
    "NumberCells": stored("tables.cells.number.Number", " ".join(_AMOUNTS)),
    "QuantityCells": stored("tables.cells.number.Quantity", " ".join(_AMOUNTS)),
    "BoundCells": stored("tables.cells.bound.Bound", "amount"),
    "TimeCells": stored("tables.cells.clock.TimeOfDay"),
    "DateCells": stored(
        "tables.cells.date.Date",
        "order local zone last_year names",
        added={"last_year": 2068, "names": ("CST", "AST", "BST", "IST")},
    ),
    "SerialDateCells": stored("tables.cells.serial.SerialDate", "number"),
    "TupleCells": stored("tables.cells.tuples.Numbers", "separator length ragged"),
    "SetCells": stored("tables.cells.sets.Labels", "separator places"),
    "PartsCells": stored("tables.cells.parts.Parts", "separator readers"),
}


def upgraded(name: str, fields: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """An object of format 2, with today's name and fields if it is a reader of amounts."""
    if name == "NumberCells":
        unit = "%" if fields["percent"] else fields["currency"]
        own = {"mark": fields["mark"], "grouped": fields["grouped"], "units": (unit,) * bool(unit)}
        return name, _AMOUNTS | own | {"pair": "h"}  # format 1 read times of day with it
    if name not in ("QuantityCells", "DurationCells"):
        return name, fields
    marks = {key: fields["number"].fields[key] for key in ("mark", "grouped")}
    if name == "DurationCells":
        return "QuantityCells", _AMOUNTS | marks | {
            "units": (fields["unit"],),
            "m": fields["m"],
            "pair": "h",
        }
    units = tuple("%" if unit in ("percent", "pct") else unit for unit in fields["units"])
    return name, _AMOUNTS | marks | {"units": units, "scaled": fields["scaled"]}
