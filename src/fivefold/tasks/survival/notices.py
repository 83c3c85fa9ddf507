"""Columns that give a time to an event away."""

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

_ROWS, _FEWEST = 2000, 30  # of those with an event, and of the others
_CLOSE = 0.75  # a rank correlation


def survival_notices(name: str, rows: Rows, y: Array, design: Design) -> list[Notice]:
    happened, times = (y >= 0).astype(np.intp), durations(y)
    leaks = leak_notices(rows, happened, happened, LabelDifference())
    leaks += leak_notices(rows, times, np.zeros_like(happened), RankDifference())
    said = {column for notice in leaks for column in notice.columns}
    message = (
        f"{{}} moves closely with {name} even among the rows that have not ended, as a running "
        "total does. If that is not known when a row's time starts, the scores are too good: drop "
        "it and fit again."
    )
    leaks += about("leak", [one for one in _running_totals(rows, y) if one not in said], message)
    return leaks + repeated_key(rows, y, design, RankDifference())


def _running_totals(rows: Rows, y: Array) -> list[str]:
    """A cause of the event tells when it came, and a start date when the watching stopped. Only
    what grew while a row was watched tells both."""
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
