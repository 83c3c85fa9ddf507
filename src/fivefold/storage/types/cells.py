"""The stored types of the cell readers."""

from typing import Any

from fivefold.storage.types.declaring import declare_type

# The fields of the number readers, with the values implied where formats 1 and 2 lack them.
OLD_FORMAT_NUMBER_READER_DEFAULTS: dict[str, Any] = {
    "scaled": False,
    "credit": 0,
    "m": None,
    "pair": "",
    "mark": None,
}
OLD_FORMAT_NUMBER_READER_DEFAULTS |= {
    "grouped": False,
    "units": (),
    "bare": True,
    "fractions": 1,
    "pooled": True,
}
OLD_FORMAT_NUMBER_READER_DEFAULTS |= {"stray_percent": False}

TYPES = {
    "StringCells": declare_type("tables.cells.strings.StringReader", "errors_are_missing missing"),
    "BooleanCells": declare_type("tables.cells.boolean.BooleanReader"),
    "NumberCells": declare_type(
        "tables.cells.number.NumberReader",
        " ".join(OLD_FORMAT_NUMBER_READER_DEFAULTS),
        optional="accepts_yes_no",
    ),
    "QuantityCells": declare_type(
        "tables.cells.number.QuantityReader", " ".join(OLD_FORMAT_NUMBER_READER_DEFAULTS)
    ),
    "BoundCells": declare_type("tables.cells.bounded_number.BoundedNumberReader", "amount"),
    "TimeCells": declare_type("tables.cells.time_of_day.TimeOfDayReader"),
    "DateCells": declare_type("tables.cells.date.DateReader", "order local zone last_year names"),
    "SerialDateCells": declare_type("tables.cells.serial_date.SerialDateReader", "number"),
    "TupleCells": declare_type(
        "tables.cells.number_lists.NumberListReader", "separator length ragged"
    ),
    "SetCells": declare_type("tables.cells.label_sets.LabelSetReader", "separator places"),
    "PartsCells": declare_type(
        "tables.cells.compound_strings.CompoundStringReader", "separator readers"
    ),
}
