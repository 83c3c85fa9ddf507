"""Builds the parts of a `ForecastSummary`."""

from dataclasses import asdict
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.forecasting.model_search import SearchChoice
from fivefold.forecasting.pipeline import ForecastResult, WeightedPretrained
from fivefold.forecasting.scoring import ForecastsWithActuals, errors_by_step_ahead
from fivefold.forecasting.sealing import SealedSeries
from fivefold.series.framing import CLASSICAL_METHOD_NAMES
from fivefold.series.options import ForecastOptions
from fivefold.series.scores import mean_scaled_error
from fivefold.tuning.outcome import completed_trials


def series_summary(sealed: SealedSeries, options: ForecastOptions) -> dict[str, Any]:
    """Returns the summary's facts about the series, with defaults in case no search is run."""
    source, framing = sealed.table_adapter, sealed.framing
    return {
        "task": "forecast",
        "target": source.reader.target,
        "time": time[0] if len(time := source.reader.time) == 1 else time,
        "series": source.reader.series,
        "known": source.known,
        "table": sealed.empty_table.name,
        "encoding": sealed.empty_table.layout.origin.code_page,
        "rows": sealed.empty_table.original_row_count,
        "series_count": len(sealed.history.panel),
        "horizon": framing.horizon,
        "step": str(source.grid.step),
        "absent": source.grid.absent,
        "holidays": options.holidays,
        "totals": options.totals,
        "peers": source.grouping,
        "dated": framing.dated,
        "season": framing.shortest_season,
        "seasons": framing.seasons,
        "metric": sealed.metric_name,
        "higher_is_better": False,
        "seed": options.seed,
        "trials": 0,
        "backtest": None,
        "test": None,
        "leaderboard": [],
        "weights": {CLASSICAL_METHOD_NAMES[0]: 1.0},
    }


def search_summary(choice: SearchChoice) -> dict[str, Any]:
    """Returns the summary's backtest, leaderboard and weights.

    These scores are optimistic, since the blend was chosen on the same backtest.
    """
    search_result = choice.search_result
    search = choice.search_record
    shrinkage = choice.blend_shrinkage_factor
    held_out = choice.training_windows.windows[choice.held_out_row_indices]
    framing = choice.training_windows.framing

    def score(predictions: Array) -> float:
        return mean_scaled_error(
            held_out.series_indices,
            predictions - held_out.actual,
            held_out.naive_error_scale,
            framing.power,
        )

    chosen = {
        outcome.plan.number: shrinkage * weight for outcome, _, weight in search_result.members
    }
    weights = {CLASSICAL_METHOD_NAMES[0]: 1 - shrinkage}
    for outcome, _, weight in search_result.members:
        weights[outcome.plan.family] = weights.get(outcome.plan.family, 0.0) + shrinkage * weight
    leaderboard: list[dict[str, Any]] = [
        {
            "family": outcome.plan.family,
            "settings": result.settings,
            "score": score(held_out.to_series_units(result.predictions)),
            "seconds": round(outcome.seconds, 3),
            "weight": chosen.get(outcome.plan.number, 0.0),
        }
        for outcome, result in completed_trials(search.outcomes)
    ]
    predictions = held_out.to_series_units(shrinkage * search_result.out_of_fold.predictions)
    return {
        "trials": len(search.outcomes),
        "backtest": {
            "windows": int(np.sum(held_out.step_ahead == 0)),
            "score": score(predictions),
            "seasonal_naive": score(held_out.seasonal_naive_forecast),
            "by_step": errors_by_step_ahead(
                held_out, predictions, held_out.naive_error_scale, framing.power
            ),
        },
        "leaderboard": sorted(leaderboard, key=lambda row: row["score"]),
        "weights": _nonzero_weights_descending(weights),
    }


def summarise_test(sealed: SealedSeries, tested: ForecastResult) -> dict[str, Any] | None:
    history = sealed.training_snapshot.history
    scored = ForecastsWithActuals.with_error_scales_from_past(
        sealed.training_snapshot, tested.windows, tested.forecasts, sealed.metric_name
    )
    if not len((parts := scored.for_series_range(0, history.bottom_series_count)).windows):
        return None
    if history.hierarchy is None:
        return parts.scores_for_summary()
    totals = scored.scores_of_totals(
        history.hierarchy.series_count_per_level, sealed.table_adapter.reader.series
    )
    return parts.scores_for_summary() | {"totals": totals}


def summary_fields_with_pretrained(
    summary: dict[str, Any], pretrained: WeightedPretrained, choice: SearchChoice | None
) -> dict[str, Any]:
    """Adds the pretrained model to the weights and the leaderboard, scaling the others down."""
    rest = 1 - pretrained.weight
    weights = {name: rest * w for name, w in summary["weights"].items()}
    rows = [row | {"weight": rest * row["weight"]} for row in summary["leaderboard"]]
    if choice and choice.pretrained_backtest:
        rows.append(
            choice.pretrained_backtest.leaderboard_row(choice.training_windows, pretrained.weight)
        )
    return {
        "pretrained": asdict(pretrained.model),
        "weights": _nonzero_weights_descending(weights | {"pretrained": pretrained.weight}),
        "leaderboard": sorted(rows, key=lambda row: row["score"]),
    }


def _nonzero_weights_descending(weights: dict[str, float]) -> dict[str, float]:
    return {name: w for name, w in sorted(weights.items(), key=lambda pair: -pair[1]) if w}
