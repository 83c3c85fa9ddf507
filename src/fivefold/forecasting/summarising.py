"""The parts of a `ForecastSummary`."""

from typing import Any

import numpy as np
from scipy.special import stdtrit

from fivefold.arrays import Array
from fivefold.forecasting.sealing import SealedSeries
from fivefold.series.bands import LEVEL, Forecasts
from fivefold.series.options import ForecastOptions
from fivefold.series.scores import POWERS, by_group, scaled_error
from fivefold.series.windows import METHODS, Framing, Windows
from fivefold.tuning.finish import SearchResult
from fivefold.tuning.outcome import results_of
from fivefold.tuning.search import SearchRecord

_FEWEST_FOR_INTERVAL, _UPPER_END = 5, 0.975  # series; and of a 95% interval


def of_series(sealed: SealedSeries, options: ForecastOptions) -> dict[str, Any]:
    """With the search's part as it stands if there was none."""
    source, framing = sealed.source, sealed.framing
    return {
        "task": "forecast",
        "target": source.reader.target,
        "time": source.reader.time,
        "series": source.reader.series,
        "known": source.known,
        "table": sealed.table.name,
        "encoding": sealed.table.layout.origin.code_page,
        "rows": sealed.table.rows_read,
        "series_count": len(sealed.history.panel),
        "horizon": framing.horizon,
        "step": str(source.step),
        "dated": framing.dated,
        "season": framing.season,
        "seasons": framing.seasons,
        "metric": sealed.metric,
        "higher_is_better": False,
        "seed": options.seed,
        "trials": 0,
        "backtest": None,
        "leaderboard": [],
        "weights": {METHODS[0]: 1.0},
    }


def _by_step(windows: Windows, predictions: Array, scale: Array, power: int) -> dict[str, Any]:
    """The scaled error at each step ahead that has one, and that of seasonal naive."""
    steps = np.unique(windows.step[~np.isnan(windows.actual) & (scale > 0)]) + 1
    ours, naive = (
        by_group(windows.step, guess - windows.actual, scale, power)
        for guess in (predictions, windows.seasonal_naive)
    )
    return {"steps": steps, "errors": ours, "seasonal_naive": naive}


def of_search(
    found: SearchResult, search: SearchRecord, held: Windows, shrinkage: float, framing: Framing
) -> dict[str, Any]:
    """Scores are the backtest's, which the choice has seen."""

    def score(predictions: Array) -> float:
        return scaled_error(held.series, predictions - held.actual, held.scale, framing.power)

    chosen = {outcome.plan.number: shrinkage * weight for outcome, _, weight in found.members}
    weights = {METHODS[0]: 1 - shrinkage}
    for outcome, _, weight in found.members:
        weights[outcome.plan.family] = weights.get(outcome.plan.family, 0.0) + shrinkage * weight
    leaderboard: list[dict[str, Any]] = [
        {
            "family": outcome.plan.family,
            "settings": result.settings,
            "score": score(held.unscaled(result.predictions)),
            "seconds": round(outcome.seconds, 3),
            "weight": chosen.get(outcome.plan.number, 0.0),
        }
        for outcome, result in results_of(search.outcomes)
    ]
    predictions = held.unscaled(shrinkage * found.out_of_fold.predictions)
    return {
        "trials": len(search.outcomes),
        "backtest": {
            "windows": int(np.sum(held.step == 0)),
            "score": score(predictions),
            "seasonal_naive": score(held.seasonal_naive),
            "by_step": _by_step(held, predictions, held.scale, framing.power),
        },
        "leaderboard": sorted(leaderboard, key=lambda row: row["score"]),
        "weights": {n: w for n, w in sorted(weights.items(), key=lambda pair: -pair[1]) if w},
    }


def _with_interval(each: Array) -> dict[str, float]:
    """The mean over series, with Student's interval if there are enough of them."""
    count = len(each)
    mean, reach = each.mean() if count else np.nan, np.nan
    if count >= _FEWEST_FOR_INTERVAL:
        reach = stdtrit(count - 1, _UPPER_END) * each.std(ddof=1) / np.sqrt(count)
    return {"value": mean, "low": np.maximum(mean - reach, 0), "high": mean + reach}


def test_section(
    sealed: SealedSeries, windows: Windows, forecasts: Forecasts
) -> dict[str, Any] | None:
    """Each series' scale is that of its whole past before the test."""
    if not len(windows):
        return None
    framing, actual, seen = sealed.framing, windows.actual, ~np.isnan(windows.actual)
    scales = {
        name: sealed.train.naive_errors(framing.season, power)[windows.series] ** (1 / power)
        for name, power in POWERS.items()
    } | {"mae": np.ones(len(windows))}

    def scores(predictions: Array) -> dict[str, Any]:
        return {
            name: _with_interval(
                by_group(windows.series, predictions - actual, scales[name], POWERS.get(name, 1))
            )
            for name in dict.fromkeys([sealed.metric, *scales])
        }

    inside = (forecasts.low <= actual) & (actual <= forecasts.high)
    return {
        "rows": seen.sum(),
        "series_count": len(np.unique(windows.series)),
        "scores": scores(forecasts.prediction),
        "seasonal_naive": {name: s["value"] for name, s in scores(windows.seasonal_naive).items()},
        "level": LEVEL,
        "coverage": inside[seen].mean(),
        "by_step": _by_step(windows, forecasts.prediction, scales[sealed.metric], framing.power),
    }
