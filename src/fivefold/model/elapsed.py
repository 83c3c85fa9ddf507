"""How long new rows have lasted so far."""

from dataclasses import replace
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import InputError
from fivefold.tables import Layout, Target
from fivefold.tables.frames import from_objects
from fivefold.tables.names import find
from fivefold.tables.raw import RawTable


def elapsed_for(cells: RawTable, elapsed: Any, layout: Layout) -> Array:
    """From a column's name, one time for all rows, or one for each. They are read as the target
    was, so `24 months` will do. NaN where there is none."""
    name, rows = layout.targets[0], len(cells.frame)
    if isinstance(elapsed, str):
        column = cells.frame[find(elapsed, cells.frame.columns)]
    elif (values := np.asarray(elapsed, object)).shape in ((), (rows,)):
        column = from_objects(np.broadcast_to(values, rows).tolist())
    else:
        raise InputError(f"elapsed must be a column's name, a number, or {rows:,} numbers.")
    table = layout.parse(replace(cells, frame=column.alias(name).to_frame(), notices=[]), [name])
    times = Target(name, "", None, None, "").values(table)
    unread = [notice.message for notice in table.notices if notice.code == "unreadable"]
    if unread or (times < 0).any():
        cause = f"elapsed is how long a row has lasted: 0 or more, and written as {name!r} was."
        raise InputError(" ".join([cause, *unread]))
    return times
