"""Warnings about columns that leak a time to an event."""

import numpy as np
from scipy.stats import rankdata

from fivefold.arrays import Array
from fivefold.checks.leaks import leak_notices
from fivefold.checks.repeated_keys import repeated_key_notices
from fivefold.checks.target_distances import LabelDistance, RankDistance
from fivefold.errors import Notice
from fivefold.folds import SplitDesign
from fivefold.metrics.survival import absolute_durations
from fivefold.tables.column_names import column_notice
from fivefold.tables.rows import Rows

# These limits apply separately to the rows with an event and to the censored rows.
_MAX_CORRELATION_ROWS = 2000
_MIN_CORRELATION_ROWS = 30
_MIN_LEAK_CORRELATION = 0.75  # a rank correlation with the duration


def survival_leak_notices(name: str, rows: Rows, y: Array, design: SplitDesign) -> list[Notice]:
    happened, times = (y >= 0).astype(np.intp), absolute_durations(y)
    leaks = leak_notices(rows, happened, happened, LabelDistance())
    leaks += leak_notices(rows, times, np.zeros_like(happened), RankDistance())
    warned = {column for notice in leaks for column in notice.columns}
    message = (
        f"{{}} moves closely with {name} even among rows that have not had the event, as a running "
        "total does. If its value is not known when a row's time starts, the scores are too good: "
        "drop it and fit again."
    )
    leaks += column_notice(
        "leak", [one for one in _running_total_columns(rows, y) if one not in warned], message
    )
    return leaks + repeated_key_notices(rows, y, design, RankDistance())


def _running_total_columns(rows: Rows, y: Array) -> list[str]:
    """The columns that track the duration both in rows with an event and in censored rows.

    A real cause predicts only the event times, and a start date only the censoring times. Only a
    value that grew while the row was observed predicts both.
    """
    columns, rng = rows.column_positions("number", "date"), np.random.default_rng(0)
    sides = [
        rng.permutation(np.flatnonzero(side))[:_MAX_CORRELATION_ROWS] for side in (y >= 0, y < 0)
    ]
    found = []
    for j in columns:
        correlations = [
            _rank_correlation(rows.values[side, j], absolute_durations(y[side])) for side in sides
        ]
        if (
            min(correlations) >= _MIN_LEAK_CORRELATION
            or max(correlations) <= -_MIN_LEAK_CORRELATION
        ):
            found.append(rows.columns[j].source)
    return list(dict.fromkeys(found))


def _rank_correlation(values: Array, times: Array) -> float:
    known = ~np.isnan(values)
    if known.sum() < _MIN_CORRELATION_ROWS or not (np.ptp(values[known]) and np.ptp(times[known])):
        return 0.0
    return float(np.corrcoef(rankdata(values[known]), rankdata(times[known]))[0, 1])
