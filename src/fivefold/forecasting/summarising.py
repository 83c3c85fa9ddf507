"""Builds the parts of a `ForecastSummary`."""

from dataclasses import asdict
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.forecasting.choosing import Choice
from fivefold.forecasting.pipeline import Outcomes, Pretrained
from fivefold.forecasting.scoring import Scored, by_step
from fivefold.forecasting.sealing import SealedSeries
from fivefold.series.framing import METHODS
from fivefold.series.options import ForecastOptions
from fivefold.series.scores import scaled_error
from fivefold.tuning.outcome import results_of


def of_series(sealed: SealedSeries, options: ForecastOptions) -> dict[str, Any]:
    """Returns the summary's facts about the series, with defaults in case no search is run."""
    source, framing = sealed.source, sealed.framing
    return {
        "task": "forecast",
        "target": source.reader.target,
        "time": time[0] if len(time := source.reader.time) == 1 else time,
        "series": source.reader.series,
        "known": source.known,
        "table": sealed.table.name,
        "encoding": sealed.table.layout.origin.code_page,
        "rows": sealed.table.rows_read,
        "series_count": len(sealed.history.panel),
        "horizon": framing.horizon,
        "step": str(source.grid.step),
        "absent": source.grid.absent,
        "holidays": options.holidays,
        "totals": options.totals,
        "peers": source.grouping,
        "dated": framing.dated,
        "season": framing.season,
        "seasons": framing.seasons,
        "metric": sealed.metric,
        "higher_is_better": False,
        "seed": options.seed,
        "trials": 0,
        "backtest": None,
        "test": None,
        "leaderboard": [],
        "weights": {METHODS[0]: 1.0},
    }


def of_search(choice: Choice) -> dict[str, Any]:
    """Returns the summary's backtest, leaderboard and weights.

    These scores are optimistic, since the blend was chosen on the same backtest.
    """
    found, search, shrinkage = choice.found, choice.search, choice.shrinkage
    held, framing = choice.training.windows[choice.held], choice.training.framing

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
            "by_step": by_step(held, predictions, held.scale, framing.power),
        },
        "leaderboard": sorted(leaderboard, key=lambda row: row["score"]),
        "weights": _heaviest_first(weights),
    }


def test_section(sealed: SealedSeries, tested: Outcomes) -> dict[str, Any] | None:
    history = sealed.train.history
    scored = Scored.of(sealed.train, tested.windows, tested.forecasts, sealed.metric)
    if not len((parts := scored.among(0, history.parts)).windows):
        return None
    if history.hierarchy is None:
        return parts.section()
    totals = scored.totals(history.hierarchy.counts, sealed.source.reader.series)
    return parts.section() | {"totals": totals}


def of_pretrained(
    summary: dict[str, Any], pretrained: Pretrained, choice: Choice | None
) -> dict[str, Any]:
    """Adds the pretrained model to the weights and the leaderboard, scaling the others down."""
    rest = 1 - pretrained.weight
    weights = {name: rest * w for name, w in summary["weights"].items()}
    rows = [row | {"weight": rest * row["weight"]} for row in summary["leaderboard"]]
    if choice and choice.pretrained:
        rows.append(choice.pretrained.leaderboard_row(choice.training, pretrained.weight))
    return {
        "pretrained": asdict(pretrained.model),
        "weights": _heaviest_first(weights | {"pretrained": pretrained.weight}),
        "leaderboard": sorted(rows, key=lambda row: row["score"]),
    }


def _heaviest_first(weights: dict[str, float]) -> dict[str, float]:
    return {name: w for name, w in sorted(weights.items(), key=lambda pair: -pair[1]) if w}
