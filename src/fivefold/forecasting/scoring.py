"""Scores forecasts against actual values: in the test, and as later values arrive."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import stdtrit

from fivefold.arrays import Array
from fivefold.series.bands import LEVEL, Forecasts
from fivefold.series.options import POWERS
from fivefold.series.panel import in_parts
from fivefold.series.scores import by_group
from fivefold.series.snapshot import Snapshot
from fivefold.series.windows import Windows

_FEW_MISSING = 0.1  # the missing series count at their last values
_FEWEST_FOR_INTERVAL = 5
_UPPER_END = 0.975  # of a 95% interval


def with_actuals(snapshot: Snapshot, windows: Windows) -> Windows:
    """Fills in the actual values for the horizon after the snapshot.

    A total has an actual value only where nearly all the series in it have one.
    """
    history, panel = snapshot.history, snapshot.history.panel
    steps = np.arange(snapshot.framing.horizon)
    actual = panel.values_at(panel.places(np.arange(len(panel)), snapshot.pasts, steps))
    if hierarchy := history.hierarchy:
        missing = np.isnan(actual[: history.parts]) & (snapshot.pasts[: history.parts, None] > 0)
        actual[hierarchy.added_up(missing - _FEW_MISSING) > 0] = np.nan
    return replace(windows, actual=actual[windows.series, windows.step])


def by_step(windows: Windows, predictions: Array, scale: Array, power: int) -> dict[str, Any]:
    """Returns the scaled errors of the forecast and of seasonal naive at each step ahead.

    Steps at which no row can be scored are left out.
    """
    steps = np.unique(windows.step[~np.isnan(windows.actual) & (scale > 0)]) + 1
    ours, naive = (
        by_group(windows.step, guess - windows.actual, scale, power)
        for guess in (predictions, windows.seasonal_naive)
    )
    return {"steps": steps, "errors": ours, "seasonal_naive": naive}


def _with_interval(value: float, each: Array, least: float) -> dict[str, float]:
    """Adds Student's t interval to a mean of `per_series` terms, if there are enough series."""
    count, reach = len(each), np.nan
    if count >= _FEWEST_FOR_INTERVAL:
        reach = stdtrit(count - 1, _UPPER_END) * each.std(ddof=1) / np.sqrt(count)
    return {"value": value, "low": np.maximum(value - reach, least), "high": value + reach}


@dataclass(frozen=True, eq=False)
class Scored:
    """Forecasts that have an actual value. Each series' errors are scaled by its whole past."""

    windows: Windows
    forecasts: Forecasts
    scales: dict[str, Array]  # by metric, the chosen one first

    @classmethod
    def of(cls, past: Snapshot, windows: Windows, forecasts: Forecasts, metric: str) -> "Scored":
        series, scales = np.unique(windows.series), {}
        for name in dict.fromkeys([metric, *POWERS]):
            scale = np.ones(len(past.pasts))
            for some in in_parts(past.pasts[series]) if name != "mae" else ():
                panel = past.history.panel.some(series[some], past.pasts[series[some]])
                errors = panel.naive_errors(past.framing.season, POWERS[name])
                scale[series[some]] = errors ** (1 / POWERS[name])
            scales[name] = scale[windows.series]
        return cls(windows, forecasts, scales)[~np.isnan(windows.actual)]

    def __getitem__(self, rows: Array) -> "Scored":
        scales = {name: scale[rows] for name, scale in self.scales.items()}
        return Scored(self.windows[rows], self.forecasts[rows], scales)

    def among(self, first: int, count: int) -> "Scored":
        """Keeps the rows of `count` consecutive series, starting at `first`."""
        return self[(self.windows.series >= first) & (self.windows.series < first + count)]

    def scores(self, predictions: Array | None = None) -> dict[str, dict[str, float]]:
        """Returns each metric with its interval, and `bias`: Σ (forecast − actual) / Σ |actual|."""
        series, actual, scores = self.windows.series, self.windows.actual, {}
        errors = (self.forecasts.prediction if predictions is None else predictions) - actual
        for name, scale in self.scales.items():
            each = by_group(series, errors, scale, POWERS[name])
            scores[name] = _with_interval(each.mean() if len(each) else np.nan, each, 0.0)
        which = np.unique(series, return_inverse=True)[1]
        off, sizes = np.bincount(which, errors), np.bincount(which, np.abs(actual))
        bias = off.sum() / sizes.sum() if sizes.any() else np.nan
        each = (off - bias * sizes) / sizes.mean() if sizes.any() else off[:0]
        return scores | {"bias": _with_interval(bias, each, -np.inf)}

    @property
    def coverage(self) -> float:
        forecasts, actual = self.forecasts, self.windows.actual
        return float(np.mean((forecasts.low <= actual) & (actual <= forecasts.high)))

    def section(self) -> dict[str, Any]:
        """Returns the scores in the form of the summary's `test` section."""
        windows, (metric, scale) = self.windows, next(iter(self.scales.items()))
        naive = self.scores(windows.seasonal_naive)
        return {
            "rows": len(windows),
            "series_count": len(np.unique(windows.series)),
            "scores": self.scores(),
            "seasonal_naive": {name: score["value"] for name, score in naive.items()},
            "level": LEVEL,
            "coverage": self.coverage,
            "by_step": by_step(windows, self.forecasts.prediction, scale, POWERS[metric]),
        }

    def totals(self, counts: list[int], columns: tuple[str, ...]) -> list[dict[str, Any]]:
        """Scores each level of totals that has a value. `counts` gives the series in each level."""
        levels = map(self.among, np.cumsum(counts), counts[1:])
        return [
            {"by": columns[: -1 - k], "scores": level.scores(), "coverage": level.coverage}
            for k, level in enumerate(levels)
            if len(level.windows)
        ]
