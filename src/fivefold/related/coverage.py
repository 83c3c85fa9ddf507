"""Warns when the logs do not cover the times being predicted, or have doubtful event times."""

from collections.abc import Iterable

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import Notice
from fivefold.related.clocks import written
from fivefold.related.database import Database
from fivefold.related.deriving import FeatureGroup
from fivefold.tables.spans import UNITS, in_words

# A log is stale if its last event is older than both of these limits.
_PAUSES = 2  # times its longest wait between events at the fit
_OF_A_WINDOW = 0.5  # of its shortest feature window
_LATE_ROWS = 0.9  # of the rows' times; the log should reach this time
_LOST_HISTORY = 0.25
_FEWEST_EVENTS = 200


def coverage_notices(
    groups: Iterable[FeatureGroup], database: Database, times: Array, dated: bool
) -> list[Notice]:
    """Returns warnings for logs that end well before these `times`, or that start much later than
    they did at the fit."""
    if not np.isfinite(times).any():
        return []
    latest = float(np.nanquantile(times, _LATE_ROWS, method="higher"))
    notices, shortest = list[Notice](), dict[str, float]()
    for group in groups:
        name, spans = group.path.table, [one.span for one in group.features if one.span]
        if spans and database.specs[name].clock:
            shortest[name] = min(shortest.get(name, np.inf), *spans)
    for name, window in shortest.items():
        found, usual = database.extent(name), database.specs[name].extent
        if usual is None:
            continue
        if found is None:
            message = f"{name} has no events, so every row is taken to have had none."
            notices.append(Notice("stale_events", message, (name,)))
            continue
        if (lag := latest - found.after) > max(
            _PAUSES * usual.longest_pause, _OF_A_WINDOW * window
        ):
            unit = next((size for size in UNITS.values() if size <= lag and dated), 1)
            message = (
                f"The events of {name} stop at {written(found.end, dated)}, which is "
                f"{in_words(lag // unit * unit, dated)} before "
                f"{written(latest, dated)}. So every count of recent events is too low, and "
                "every time since an event is too long. Give the later events, or predict at an "
                "earlier time."
            )
            notices.append(Notice("stale_events", message, (name,)))
        many = name in database.tables and len(database.tables[name].cells) >= _FEWEST_EVENTS
        if many and found.start - usual.start > _LOST_HISTORY * (usual.end - usual.start):
            message = (
                f"The events of {name} start at {written(found.start, dated)}, but when the "
                f"model was fitted they went back to {written(usual.start, dated)}. So "
                "all-time counts and sums are too low. Give the whole log."
            )
            notices.append(Notice("short_log", message, (name,)))
    return notices


def log_notices(database: Database, dated: bool) -> list[Notice]:
    """Returns warnings for events that have no time, or that lie far later than all the others."""
    notices = []
    for name in (name for name in database.tables if database.specs[name].timed):
        times, extent = database.times(name), database.extent(name)
        if count := int(np.isnan(times).sum()):
            message = (
                f"{count:,} of the {len(times):,} rows of {name} have no time, so were left out. "
                "Fill in their times, if those rows matter."
            )
            notices.append(Notice("undated_events", message, (name,)))
        if extent and (count := int((times > extent.end).sum())):
            message = (
                f"{name} is taken to end at {written(extent.end, dated)}, as only "
                f"{count:,} of its rows lie far later than that, up to "
                f"{written(np.nanmax(times), dated)}. Check their times."
            )
            notices.append(Notice("stray_events", message, (name,)))
    return notices
