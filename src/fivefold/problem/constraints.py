"""The `monotonic` option, as directions of the columns that the model sees."""

from typing import Any

from fivefold.errors import InputError
from fivefold.tables import Table
from fivefold.tables.rows import Rows


def constraints(monotonic: Any, table: Table, rows: Rows) -> dict[int, int]:
    """The direction of each constrained position in the rows; 0 for a column's further features."""
    if not monotonic:
        return {}
    found, sources = dict[int, int](), rows.sources()
    for wanted, direction in monotonic.items():
        name = table.column(wanted)
        if name not in sources:
            raise InputError(f"monotonic names {name!r}, which the model does not learn from.")
        main, *others = sources[name]
        if rows.columns[main].kind not in ("number", "date"):
            raise InputError(
                f"monotonic needs numbers or dates, but {name!r} is read as a "
                f"{rows.columns[main].kind}. Write its values as numbers, in their order."
            )
        if int(direction):
            found |= {main: int(direction)} | dict.fromkeys(others, 0)
    return found
