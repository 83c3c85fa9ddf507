"""Warnings about columns that leak a time to an event."""

import numpy as np
from scipy.stats import rankdata

from fivefold.arrays import Array
from fivefold.checks.differences import LabelDifference, RankDifference
from fivefold.checks.keys import repeated_key
from fivefold.checks.leaks import leak_notices
from fivefold.errors import Notice
from fivefold.folds import Design
from fivefold.metrics.survival import durations
from fivefold.tables.names import about
from fivefold.tables.rows import Rows

# These limits apply separately to the rows with an event and to the censored rows.
_ROWS = 2000
_FEWEST = 30
_CLOSE = 0.75  # a rank correlation with the duration


def survival_notices(name: str, rows: Rows, y: Array, design: Design) -> list[Notice]:
    happened, times = (y >= 0).astype(np.intp), durations(y)
    leaks = leak_notices(rows, happened, happened, LabelDifference())
    leaks += leak_notices(rows, times, np.zeros_like(happened), RankDifference())
    said = {column for notice in leaks for column in notice.columns}
    message = (
        f"{{}} moves closely with {name} even among rows that have not had the event, as a running "
        "total does. If its value is not known when a row's time starts, the scores are too good: "
        "drop it and fit again."
    )
    leaks += about("leak", [one for one in _running_totals(rows, y) if one not in said], message)
    return leaks + repeated_key(rows, y, design, RankDifference())


def _running_totals(rows: Rows, y: Array) -> list[str]:
    """The columns that track the duration both in rows with an event and in censored rows.

    A real cause predicts only the event times, and a start date only the censoring times. Only a
    value that grew while the row was observed predicts both.
    """
    columns, rng = rows.positions("number", "date"), np.random.default_rng(0)
    sides = [rng.permutation(np.flatnonzero(side))[:_ROWS] for side in (y >= 0, y < 0)]
    found = []
    for j in columns:
        ties = [_rank_correlation(rows.values[side, j], durations(y[side])) for side in sides]
        if min(ties) >= _CLOSE or max(ties) <= -_CLOSE:
            found.append(rows.columns[j].source)
    return list(dict.fromkeys(found))


def _rank_correlation(values: Array, times: Array) -> float:
    known = ~np.isnan(values)
    if known.sum() < _FEWEST or not (np.ptp(values[known]) and np.ptp(times[known])):
        return 0.0
    return float(np.corrcoef(rankdata(values[known]), rankdata(times[known]))[0, 1])
