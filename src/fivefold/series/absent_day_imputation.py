"""Imputes the known columns on the days for which a sales log has no row."""

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.series.panel import Panel, forward_fill, run_indices_and_positions

_SLOW_DAY_SALES_QUANTILE = 0.25  # a day up to this quantile is like a day without sales
_MIN_SHARE_OF_TIMES_AGREEING = 0.98  # for a column to count as common to all series
_MIN_AUTOCORRELATION_TO_FILL = 0.6  # at lag 1, for a column to be forward-filled


def impute_known_column(panel: Panel, column: Array, absent: Array) -> Array:
    """Returns a known column's likely values at the absent steps.

    If all series agree at each time, as with a holiday, the other series' value is used. If the
    column seldom changes, as with a price, it is forward-filled. Otherwise it takes its median on
    the days with the lowest sales.
    """
    series, seen = run_indices_and_positions(panel.lengths)[0], ~np.isnan(column)
    frame = pl.DataFrame(
        {"series": series, "time": panel.times, "x": pl.Series(column, nan_to_null=True)}
    )
    sales = pl.Series(np.where(absent, np.nan, panel.values), nan_to_null=True)
    frame, x = frame.with_columns(y=sales), pl.col("x")
    slow = pl.col("y") <= pl.col("y").quantile(_SLOW_DAY_SALES_QUANTILE)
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
    if shared.any() and np.mean((least == most)[shared]) >= _MIN_SHARE_OF_TIMES_AGREEING:
        usual = np.where(count > 0, least, usual)
    else:
        deviation = np.nan_to_num(column - usual)
        pairs = seen[1:] & seen[:-1] & (np.diff(series) == 0)
        if (deviation[1:] * deviation[:-1])[pairs].sum() > _MIN_AUTOCORRELATION_TO_FILL * (
            deviation[:-1] ** 2
        )[pairs].sum():
            usual = forward_fill(column, panel.start_indices)
    mostly_missing = np.mean(~seen[~absent]) > 0.5  # as in a column that names only the rare events
    return np.where(mostly_missing, np.nan, usual[absent])
