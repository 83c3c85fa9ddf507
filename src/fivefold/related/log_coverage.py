"""Warns when the logs do not cover the times being predicted, or have doubtful event times."""

from collections.abc import Iterable

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import Notice
from fivefold.related.database import Database
from fivefold.related.feature_groups import FeatureGroup
from fivefold.related.time_columns import format_time
from fivefold.tables.time_spans import SECONDS_PER_UNIT, span_in_words

# A log is stale if its last event is older than both of these limits.
_STALE_AFTER_LONGEST_WAITS = 2  # times its longest wait between events at the fit
_STALE_AFTER_WINDOW_SHARE = 0.5  # of its shortest feature window
_ROW_TIME_QUANTILE_TO_COVER = 0.9  # of the rows' times; the log should reach this time
_MAX_LOST_HISTORY_SHARE = 0.25
_MIN_EVENTS_TO_CHECK_START = 200


def coverage_notices(
    groups: Iterable[FeatureGroup], database: Database, times: Array, dated: bool
) -> list[Notice]:
    """Returns warnings for logs that end well before these `times`, or that start much later than
    they did at the fit."""
    if not np.isfinite(times).any():
        return []
    latest = float(np.nanquantile(times, _ROW_TIME_QUANTILE_TO_COVER, method="higher"))
    notices, shortest = list[Notice](), dict[str, float]()
    for group in groups:
        name, spans = group.path.table, [one.span for one in group.features if one.span]
        if spans and database.table_specs[name].clock:
            shortest[name] = min(shortest.get(name, np.inf), *spans)
    for name, window in shortest.items():
        actual, at_fit = database.time_range(name), database.table_specs[name].extent
        if at_fit is None:
            continue
        if actual is None:
            message = f"{name} has no events, so every row is taken to have had none."
            notices.append(Notice("stale_events", message, (name,)))
            continue
        if (lag := latest - actual.just_after_end) > max(
            _STALE_AFTER_LONGEST_WAITS * at_fit.longest_pause, _STALE_AFTER_WINDOW_SHARE * window
        ):
            unit = next((size for size in SECONDS_PER_UNIT.values() if size <= lag and dated), 1)
            message = (
                f"The events of {name} stop at {format_time(actual.end, dated)}, which is "
                f"{span_in_words(lag // unit * unit, dated)} before "
                f"{format_time(latest, dated)}. So every count of recent events is too low, and "
                "every time since an event is too long. Give the later events, or predict at an "
                "earlier time."
            )
            notices.append(Notice("stale_events", message, (name,)))
        many = (
            name in database.tables
            and len(database.tables[name].raw_cells) >= _MIN_EVENTS_TO_CHECK_START
        )
        if many and actual.start - at_fit.start > _MAX_LOST_HISTORY_SHARE * (
            at_fit.end - at_fit.start
        ):
            message = (
                f"The events of {name} start at {format_time(actual.start, dated)}, but when the "
                f"model was fitted they went back to {format_time(at_fit.start, dated)}. So "
                "all-time counts and sums are too low. Give the whole log."
            )
            notices.append(Notice("short_log", message, (name,)))
    return notices


def undated_and_stray_event_notices(database: Database, dated: bool) -> list[Notice]:
    """Returns warnings for events that have no time, or that lie far later than all the others."""
    notices = []
    for name in (name for name in database.tables if database.table_specs[name].has_times):
        times, extent = database.row_availability_times(name), database.time_range(name)
        if count := int(np.isnan(times).sum()):
            message = (
                f"{count:,} of the {len(times):,} rows of {name} have no time, so were left out. "
                "Fill in their times, if those rows matter."
            )
            notices.append(Notice("undated_events", message, (name,)))
        if extent and (count := int((times > extent.end).sum())):
            message = (
                f"{name} is taken to end at {format_time(extent.end, dated)}, as only "
                f"{count:,} of its rows lie far later than that, up to "
                f"{format_time(np.nanmax(times), dated)}. Check their times."
            )
            notices.append(Notice("stray_events", message, (name,)))
    return notices
