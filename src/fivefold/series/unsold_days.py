"""The known columns of the days that a log of sales has no row for."""

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.series.panel import Panel, carried_forward, ranges

_SLOW = 0.25  # the quantile of sales, up to which a day is like one without any
_SHARED = 0.98  # of the times, at which the series agree
_LASTING = 0.6  # a correlation with the step before


def likely_values(panel: Panel, column: Array, absent: Array) -> Array:
    """A known column's values at the absent steps: those of the other series, if all agree at each
    time, as on a holiday; the last, if it changes seldom, as a price does; or else its usual value
    on the slowest days."""
    series, seen = ranges(panel.lengths)[0], ~np.isnan(column)
    frame = pl.DataFrame(
        {"series": series, "time": panel.times, "x": pl.Series(column, nan_to_null=True)}
    )
    sales = pl.Series(np.where(absent, np.nan, panel.values), nan_to_null=True)
    frame, x = frame.with_columns(y=sales), pl.col("x")
    slow = pl.col("y") <= pl.col("y").quantile(_SLOW)
    usual, least, most, count = (
        frame.select(
            usual=x.filter(slow).quantile(0.5, "lower").over("series"),
            least=x.min().over("time"),
            most=x.max().over("time"),
            count=x.count().over("time"),
        )
        .to_numpy()
        .T
    )
    shared = seen & (count > 1)
    if shared.any() and np.mean((least == most)[shared]) >= _SHARED:
        usual = np.where(count > 0, least, usual)
    else:
        apart = np.nan_to_num(column - usual)
        pairs = seen[1:] & seen[:-1] & (np.diff(series) == 0)
        if (apart[1:] * apart[:-1])[pairs].sum() > _LASTING * (apart[:-1] ** 2)[pairs].sum():
            usual = carried_forward(column, panel.starts)
    blank = np.mean(~seen[~absent]) > 0.5  # as in a column that names only the rare events
    return np.where(blank, np.nan, usual[absent])
