"""Turns the search's choice into a forecaster: tests it, fits its bands, and refits on all rows."""

from dataclasses import replace

import numpy as np

from fivefold.errors import Notice
from fivefold.fitting.finishing import post_search_budget
from fivefold.fitting.notices import search_notices
from fivefold.forecasting import summarising
from fivefold.forecasting.forecaster import Forecaster
from fivefold.forecasting.model_search import ForecastRun, SearchChoice
from fivefold.forecasting.pipeline import ForecastPipeline, ForecastResult
from fivefold.forecasting.pretrained_weight import fit_pretrained_weights
from fivefold.forecasting.scoring import window_rows_with_actuals
from fivefold.forecasting.training_windows import TrainingWindows
from fivefold.runtime.blend import Blend
from fivefold.series.prediction_bands import DEFAULT_COVERAGE, Forecasts, PredictionBands
from fivefold.series.snapshot import Snapshot
from fivefold.summary import ForecastSummary
from fivefold.tuning.forecast_families import CLASSICAL_FAMILIES


def build_forecaster(run: ForecastRun, choice: SearchChoice | None) -> Forecaster:
    sealed, reader = run.sealed_series, run.sealed_series.table_adapter.reader
    pipeline = _build_pipeline(
        run, choice.refit_blend(run.budget) if choice else None, choice, None
    )
    series = run.sample_test_series_indices(choice.pretrained_backtest if choice else None)
    latest = sealed.latest_snapshot()
    summary = summarising.series_summary(sealed, run.options)
    recent = latest.select_cleaned_series(series)
    shown = Forecasts(*[np.empty(0, int)] * 5)
    if sealed.has_test:
        test = pipeline.forecast(sealed.training_snapshot, reader, series, DEFAULT_COVERAGE)
        test, shown = (
            replace(test, windows=window_rows_with_actuals(sealed.training_snapshot, test.windows)),
            test.forecasts,
        )
        summary["test"] = summarising.summarise_test(sealed, test)
        # The test has been scored, so its values can be learned from, except the suspect ones.
        at = recent.panel.start_indices[np.searchsorted(series, shown.series)] + shown.position
        test = replace(test, windows=replace(test.windows, actual=recent.panel.values[at]))
        pipeline = _build_pipeline(
            run, _refit_on_latest_rows(run, choice, latest) or pipeline.blend, choice, test
        )
    elif choice:
        shown = _latest_backtest_forecasts(choice, pipeline.bands)
    if choice:
        summary |= summarising.search_summary(choice)
    if pipeline.pretrained:
        summary |= summarising.summary_fields_with_pretrained(summary, pipeline.pretrained, choice)
    notices = (
        sealed.notices
        + latest.suspect_value_notices(reader, recent.suspect_stats_per_series())
        + _backtest_notices(choice)
    )
    summary |= {
        "warnings": [n.as_dict() for n in notices],
        "seconds": round(run.budget.elapsed(), 3),
    }
    return Forecaster(
        ForecastSummary.from_fields(**summary),
        sealed.table_adapter,
        sealed.history,
        pipeline,
        shown,
    )


def _build_pipeline(
    run: ForecastRun, blend: Blend | None, choice: SearchChoice | None, test: ForecastResult | None
) -> ForecastPipeline:
    """Builds the pipeline, fitting its bands and any pretrained weight to the backtest and test."""
    framing = run.sealed_series.framing
    lengths = run.sealed_series.training_snapshot.history.panel.lengths
    held_out, with_pretrained, effective_windows = [], [], 0.0
    if choice:
        training, with_pretrained = choice.training_windows, choice.blend_and_pretrained_forecasts()
        windows = training.windows[choice.held_out_row_indices]
        effective_windows = training.effective_window_count(choice.held_out_row_indices)
        past = (
            windows.origin / lengths[training.series_sample.series_indices[windows.series_indices]]
        )
        held_out.append((windows, choice.out_of_fold_predictions, past))
    if test:
        windows = test.windows
        held_out.append(
            (
                windows,
                test.standardised_blend_forecasts,
                windows.origin / lengths[windows.series_indices],
            )
        )
        with_pretrained.append(
            (windows, test.standardised_blend_forecasts, test.pretrained_forecasts)
        )
        effective_windows += len(np.unique(windows.series_indices))
    bands = PredictionBands.fit(held_out, framing.horizon, effective_windows)
    pretrained = (
        fit_pretrained_weights(run.pretrained_model, with_pretrained, bands, framing.power)
        if run.pretrained_model
        else None
    )
    return ForecastPipeline(framing, blend, bands, pretrained)


def _refit_on_latest_rows(
    run: ForecastRun, choice: SearchChoice | None, latest: Snapshot
) -> Blend | None:
    """Refits the blend with the test's steps; None if it has nothing to learn, or time is short."""
    if not choice or all(
        o.plan.family in CLASSICAL_FAMILIES for o, *_ in choice.search_result.members
    ):
        return None
    if (
        not choice.blend_shrinkage_factor
        or post_search_budget(run.budget).seconds_left() <= choice.window_building_seconds
    ):
        return None
    training = TrainingWindows.from_snapshot(
        latest, run.window_counts, run.sealed_series.metric_name, run.options.seed
    )
    return choice.refit_blend(run.budget, training)


def _latest_backtest_forecasts(choice: SearchChoice, bands: PredictionBands) -> Forecasts:
    windows = choice.training_windows.windows[choice.held_out_row_indices]
    latest = np.zeros(windows.series_indices.max() + 1, np.int64)
    np.maximum.at(latest, windows.series_indices, windows.origin)
    ends = bands.forecast_with_band(windows, choice.out_of_fold_predictions, DEFAULT_COVERAGE)
    series = choice.training_windows.series_sample.series_indices[windows.series_indices]
    forecasts = Forecasts(series, windows.origin + windows.step_ahead, *ends)
    return forecasts[windows.origin == latest[windows.series_indices]]


def _backtest_notices(choice: SearchChoice | None) -> list[Notice]:
    if choice is None:
        message = (
            "The series are too short or too constant for a backtest. The forecast is that of "
            "exponential smoothing and Theta, and its bands rest on those methods' own estimates."
        )
        return [Notice("no_backtest", message)]
    notices = search_notices(choice.search_result, choice.search_record)
    short = "The budget was so short that little could be learned across the series. Raise it."
    return [replace(n, message=short) if n.code == "short_budget" else n for n in notices]
