"""Scores forecasts against actual values: in the test, and as later values arrive."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import stdtrit

from fivefold.arrays import Array
from fivefold.series.options import ERROR_EXPONENT_BY_METRIC
from fivefold.series.panel import series_index_batches
from fivefold.series.prediction_bands import DEFAULT_COVERAGE, Forecasts
from fivefold.series.scores import scaled_error_by_group
from fivefold.series.snapshot import Snapshot
from fivefold.series.windows import WindowRows

_MAX_MISSING_SHARE_IN_TOTAL = 0.1  # the missing series count at their last values
_MIN_SERIES_FOR_INTERVAL = 5
_UPPER_QUANTILE_LEVEL = 0.975  # of a 95% interval


def window_rows_with_actuals(snapshot: Snapshot, windows: WindowRows) -> WindowRows:
    """Fills in the actual values for the horizon after the snapshot.

    A total has an actual value only where nearly all the series in it have one.
    """
    history, panel = snapshot.history, snapshot.history.panel
    steps = np.arange(snapshot.framing.horizon)
    actual = panel.values_at(
        panel.flat_indices(np.arange(len(panel)), snapshot.past_lengths, steps)
    )
    if hierarchy := history.hierarchy:
        missing = np.isnan(actual[: history.bottom_series_count]) & (
            snapshot.past_lengths[: history.bottom_series_count, None] > 0
        )
        actual[hierarchy.append_totals(missing - _MAX_MISSING_SHARE_IN_TOTAL) > 0] = np.nan
    return replace(windows, actual=actual[windows.series_indices, windows.step_ahead])


def errors_by_step_ahead(
    windows: WindowRows, predictions: Array, scale: Array, power: int
) -> dict[str, Any]:
    """Returns the scaled errors of the forecast and of seasonal naive at each step ahead.

    Steps at which no row can be scored are left out.
    """
    steps = np.unique(windows.step_ahead[~np.isnan(windows.actual) & (scale > 0)]) + 1
    errors, naive = (
        scaled_error_by_group(windows.step_ahead, guess - windows.actual, scale, power)
        for guess in (predictions, windows.seasonal_naive_forecast)
    )
    return {"steps": steps, "errors": errors, "seasonal_naive": naive}


def _with_t_interval(value: float, per_series: Array, minimum: float) -> dict[str, float]:
    """Adds Student's t interval to a mean of `per_series` terms, if there are enough series."""
    count, half_width = len(per_series), np.nan
    if count >= _MIN_SERIES_FOR_INTERVAL:
        half_width = (
            stdtrit(count - 1, _UPPER_QUANTILE_LEVEL) * per_series.std(ddof=1) / np.sqrt(count)
        )
    return {
        "value": value,
        "low": np.maximum(value - half_width, minimum),
        "high": value + half_width,
    }


@dataclass(frozen=True, eq=False)
class ForecastsWithActuals:
    """Forecasts that have an actual value. Each series' errors are scaled by its whole past."""

    windows: WindowRows
    forecasts: Forecasts
    error_scales_by_metric: dict[str, Array]  # by metric, the chosen one first

    @classmethod
    def with_error_scales_from_past(
        cls, past: Snapshot, windows: WindowRows, forecasts: Forecasts, metric: str
    ) -> "ForecastsWithActuals":
        series, scales = np.unique(windows.series_indices), {}
        for name in dict.fromkeys([metric, *ERROR_EXPONENT_BY_METRIC]):
            scale = np.ones(len(past.past_lengths))
            for batch in series_index_batches(past.past_lengths[series]) if name != "mae" else ():
                panel = past.history.panel.select_series(
                    series[batch], past.past_lengths[series[batch]]
                )
                errors = panel.mean_seasonal_naive_errors(
                    past.framing.shortest_season, ERROR_EXPONENT_BY_METRIC[name]
                )
                scale[series[batch]] = errors ** (1 / ERROR_EXPONENT_BY_METRIC[name])
            scales[name] = scale[windows.series_indices]
        return cls(windows, forecasts, scales)[~np.isnan(windows.actual)]

    def __getitem__(self, rows: Array) -> "ForecastsWithActuals":
        scales = {name: scale[rows] for name, scale in self.error_scales_by_metric.items()}
        return ForecastsWithActuals(self.windows[rows], self.forecasts[rows], scales)

    def for_series_range(self, first: int, count: int) -> "ForecastsWithActuals":
        """Keeps the rows of `count` consecutive series, starting at `first`."""
        return self[
            (self.windows.series_indices >= first) & (self.windows.series_indices < first + count)
        ]

    def scores(self, predictions: Array | None = None) -> dict[str, dict[str, float]]:
        """Returns each metric with its interval, and `bias`: Σ (forecast − actual) / Σ |actual|."""
        series, actual, scores = self.windows.series_indices, self.windows.actual, {}
        errors = (self.forecasts.prediction if predictions is None else predictions) - actual
        for name, scale in self.error_scales_by_metric.items():
            each = scaled_error_by_group(series, errors, scale, ERROR_EXPONENT_BY_METRIC[name])
            scores[name] = _with_t_interval(each.mean() if len(each) else np.nan, each, 0.0)
        which = np.unique(series, return_inverse=True)[1]
        off, sizes = np.bincount(which, errors), np.bincount(which, np.abs(actual))
        bias = off.sum() / sizes.sum() if sizes.any() else np.nan
        each = (off - bias * sizes) / sizes.mean() if sizes.any() else off[:0]
        return scores | {"bias": _with_t_interval(bias, each, -np.inf)}

    @property
    def band_coverage(self) -> float:
        forecasts, actual = self.forecasts, self.windows.actual
        return float(np.mean((forecasts.low <= actual) & (actual <= forecasts.high)))

    def scores_for_summary(self) -> dict[str, Any]:
        """Returns the scores in the form of the summary's `test` section."""
        windows, (metric, scale) = self.windows, next(iter(self.error_scales_by_metric.items()))
        naive = self.scores(windows.seasonal_naive_forecast)
        return {
            "rows": len(windows),
            "series_count": len(np.unique(windows.series_indices)),
            "scores": self.scores(),
            "seasonal_naive": {name: score["value"] for name, score in naive.items()},
            "level": DEFAULT_COVERAGE,
            "coverage": self.band_coverage,
            "by_step": errors_by_step_ahead(
                windows, self.forecasts.prediction, scale, ERROR_EXPONENT_BY_METRIC[metric]
            ),
        }

    def scores_of_totals(self, counts: list[int], columns: tuple[str, ...]) -> list[dict[str, Any]]:
        """Scores each level of totals that has a value. `counts` gives the series in each level."""
        levels = map(self.for_series_range, np.cumsum(counts), counts[1:])
        return [
            {"by": columns[: -1 - k], "scores": level.scores(), "coverage": level.band_coverage}
            for k, level in enumerate(levels)
            if len(level.windows)
        ]
