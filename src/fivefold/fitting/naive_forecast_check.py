"""Warns when a table fitted in time order is really a set of time series, on which a naive forecast
(repeating the last known value) beats the model."""

import math
from itertools import combinations

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.errors import Notice
from fivefold.problem.problem import TableTarget
from fivefold.problem.roles import ColumnRoles
from fivefold.series.frequency import infer_step
from fivefold.task import HeldOutPredictions
from fivefold.tasks import Regression

_MAX_COLUMNS_SCANNED_FOR_KEY = 30  # the first columns of the table
_MAX_SERIES_KEY_CANDIDATES = 6  # tried alone and in pairs as the series key, text columns first
_MIN_ROWS_PER_SERIES = 4  # on average
_MAX_DUPLICATE_TIME_SHARE = 0.01  # rows that have the same series and time as another row
_MIN_SHARE_WITH_LAST_VALUE = 0.5  # held-out rows whose series has an earlier value
_MAX_ROWS_TO_CHECK = 1_000_000  # with more, the check would take too much of the budget
_MAX_NAIVE_ERROR_RATIO = 0.9  # the naive error over the model's must be below this, to warn


def _series_key_columns(columns: list[pl.Series], times: Array) -> list[str] | None:
    """Returns the fewest columns that identify a series, so that each time occurs once in each
    series. Returns None if no columns do."""
    moments, ranks = np.unique(times, return_inverse=True)
    if len(moments) >= (enough := (1 - _MAX_DUPLICATE_TIME_SHARE) * len(times)):
        return []
    frame = pl.DataFrame(
        [c for c in columns[:_MAX_COLUMNS_SCANNED_FOR_KEY] if not c.dtype.is_temporal()]
    )
    counts = {column.name: column.n_unique() for column in frame}
    names = [
        name for name, count in counts.items() if 1 < count <= len(times) / _MIN_ROWS_PER_SERIES
    ]
    names.sort(key=lambda name: frame[name].dtype.is_numeric())
    for size in (1, 2):
        for key in combinations(names[:_MAX_SERIES_KEY_CANDIDATES], size):
            if len(moments) * math.prod(counts[name] for name in key) < enough:
                continue
            series = _series_ids(frame, list(key))
            distinct = len(np.unique(series * len(moments) + ranks))
            if distinct >= enough >= _MIN_ROWS_PER_SERIES * series.max():
                return list(key)
    return None


def _series_ids(frame: pl.DataFrame, names: list[str]) -> Array:
    cells = pl.DataFrame({str(j): frame[name] for j, name in enumerate(names)})
    return cells.select(pl.struct(pl.all()).rank("dense")).to_series().to_numpy().astype(np.int64)


def _naive_forecasts(
    past: tuple[Array, Array, Array], series: Array, times: Array, dated: bool
) -> list[Array]:
    """Returns naive forecasts for later rows: each series' last value and, for each season length,
    its last value at the same point of the season. `past` is (series, times, targets)."""
    order = np.lexsort((past[1], past[0]))
    past_series, moments, y = (part[order] for part in past)
    follows = (np.diff(past_series) == 0) & (np.diff(moments) > 0)
    if not follows.any():
        return []
    step, guesses = infer_step(moments[:-1][follows], moments[1:][follows], dated), []
    ticks = [step.steps_between(moments.min(keepdims=True), each) for each in (moments, times)]
    for season in (1, *step.seasons):
        last = dict(
            zip((past_series * season + ticks[0] % season).tolist(), y.tolist(), strict=True)
        )
        wanted = (series * season + ticks[1] % season).tolist()
        guesses.append(np.array([last.get(key, np.nan) for key in wanted]))
    return guesses


def naive_forecast_notices(
    target: TableTarget, roles: ColumnRoles, unseen: HeldOutPredictions, held: Array
) -> list[Notice]:
    """Suggests `forecast` if a naive forecast clearly beats the model.

    `unseen` holds the predictions for the test rows. Without a test, it holds those for the
    held-out rows at the positions `held`, and only their later half is compared.
    """
    time, train, test = roles.time, target.train, target.test
    if time is None or train.split_design.time is None or not isinstance(target.task, Regression):
        return []
    if len(train.targets) > _MAX_ROWS_TO_CHECK or roles.subject:
        return []
    if test is None:
        moments = train.split_design.time
        later = moments[held] > np.median(moments[held])
        earlier = np.flatnonzero(moments <= np.median(moments[held]))
        train, test, unseen = train[earlier], train[held[later]], unseen[later]
    before, after = train.split_design.time, test.split_design.time
    if before is None or after is None or not len(after) or after.min() < before.max():
        return []
    frames = [side.table.frame for side in (train, test)]
    shared = [
        n for n in frames[0].columns if n in frames[1].columns and n not in roles.column_names
    ]
    if (names := _series_key_columns([frames[0][n] for n in shared], before)) is None:
        return []
    series = np.ones(len(before) + len(after), np.int64)
    if names:
        both = pl.concat(
            [pl.DataFrame([f[n] for n in names]) for f in frames], how="vertical_relaxed"
        )
        series = _series_ids(both, names)
    past = (series[: len(before)], before, train.targets.y)
    dated = frames[0][time].dtype.is_temporal()
    y, pairs = unseen.targets.y, []
    for guess in _naive_forecasts(past, series[len(before) :], after, dated):
        if (known := ~np.isnan(guess)).mean() >= _MIN_SHARE_WITH_LAST_VALUE:
            pairs.append([np.abs(each - y)[known].mean() for each in (guess, unseen.predictions)])
    if not (pairs := [pair for pair in pairs if pair[0] < _MAX_NAIVE_ERROR_RATIO * pair[1]]):
        return []
    naive, ours = (f"{error:,.0f}" if error >= 1000 else f"{error:.3g}" for error in min(pairs))
    given = f", series={names[0] if len(names) == 1 else names!r}" if names else ""
    message = (
        f"Repeating the last known values of {target.name} beats this model: a mean "
        f"absolute error of {naive} against {ours}. To learn from the past values, use "
        f"fivefold.forecast(..., time={time!r}{given}), or the command `fivefold forecast`."
    )
    return [Notice("use_forecast", message, (time, *names))]
