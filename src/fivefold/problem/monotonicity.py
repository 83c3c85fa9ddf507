"""Translates the `monotonic` option into a direction for each of the model's input columns."""

from typing import Any

from fivefold.errors import InputError
from fivefold.tables import Table
from fivefold.tables.rows import Rows


def monotonic_directions(monotonic: Any, table: Table, rows: Rows) -> dict[int, int]:
    """Returns the monotonic direction, 1 or -1, of each constrained column by its position.

    Any further features that were made from a constrained column get 0.
    """
    if not monotonic:
        return {}
    directions, sources = dict[int, int](), rows.positions_by_source()
    for wanted, direction in monotonic.items():
        name = table.find_column_name(wanted)
        if name not in sources:
            raise InputError(f"monotonic names {name!r}, which the model does not learn from.")
        main, *others = sources[name]
        if rows.columns[main].kind not in ("number", "date"):
            raise InputError(
                f"monotonic needs numbers or dates, but {name!r} is read as a "
                f"{rows.columns[main].kind}. Write its values as numbers, in their order."
            )
        if int(direction):
            directions |= {main: int(direction)} | dict.fromkeys(others, 0)
    return directions
