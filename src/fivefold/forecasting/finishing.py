"""Turns the search's choice into a forecaster: tests it, fits its bands, and refits on all rows."""

from dataclasses import replace

import numpy as np

from fivefold.errors import Notice
from fivefold.fitting.finishing import closing
from fivefold.fitting.notices import search_notices
from fivefold.forecasting import summarising
from fivefold.forecasting.choosing import Choice, Run
from fivefold.forecasting.forecaster import Forecaster
from fivefold.forecasting.pipeline import ForecastPipeline, Outcomes
from fivefold.forecasting.scoring import with_actuals
from fivefold.forecasting.weighing import weighed
from fivefold.forecasting.windows import TrainingWindows
from fivefold.runtime.blend import Blend
from fivefold.series.bands import LEVEL, Bands, Forecasts
from fivefold.series.snapshot import Snapshot
from fivefold.summary import ForecastSummary
from fivefold.tuning.forecast_families import CLASSICAL


def finish(run: Run, choice: Choice | None) -> Forecaster:
    sealed, reader = run.sealed, run.sealed.source.reader
    pipeline = _pipeline(run, choice.trained(run.budget) if choice else None, choice, None)
    series, latest = run.tested_series(choice.pretrained if choice else None), sealed.latest()
    summary, recent = summarising.of_series(sealed, run.options), latest.some(series)
    shown = Forecasts(*[np.empty(0, int)] * 5)
    if sealed.tested:
        test = pipeline.forecasts(sealed.train, reader, series, LEVEL)
        test, shown = (
            replace(test, windows=with_actuals(sealed.train, test.windows)),
            test.forecasts,
        )
        summary["test"] = summarising.test_section(sealed, test)
        # The test has been scored, so its values can be learned from, except the suspect ones.
        at = recent.panel.starts[np.searchsorted(series, shown.series)] + shown.position
        test = replace(test, windows=replace(test.windows, actual=recent.panel.values[at]))
        pipeline = _pipeline(run, _retrained(run, choice, latest) or pipeline.blend, choice, test)
    elif choice:
        shown = _latest_backtest(choice, pipeline.bands)
    if choice:
        summary |= summarising.of_search(choice)
    if pipeline.pretrained:
        summary |= summarising.of_pretrained(summary, pipeline.pretrained, choice)
    notices = sealed.notices + latest.notices(reader, recent.in_doubt()) + _notices(choice)
    summary |= {
        "warnings": [n.as_dict() for n in notices],
        "seconds": round(run.budget.elapsed(), 3),
    }
    return Forecaster(ForecastSummary.of(**summary), sealed.source, sealed.history, pipeline, shown)


def _pipeline(
    run: Run, blend: Blend | None, choice: Choice | None, test: Outcomes | None
) -> ForecastPipeline:
    """Builds the pipeline, fitting its bands and any pretrained weight to the backtest and test."""
    framing, lengths = run.sealed.framing, run.sealed.train.history.panel.lengths
    unseen, beside, independent = [], [], 0.0
    if choice:
        training, beside = choice.training, choice.beside_pretrained()
        windows, independent = training.windows[choice.held], training.independent(choice.held)
        past = windows.origin / lengths[training.sample.series[windows.series]]
        unseen.append((windows, choice.predictions, past))
    if test:
        windows = test.windows
        unseen.append((windows, test.scaled, windows.origin / lengths[windows.series]))
        beside.append((windows, test.scaled, test.pretrained))
        independent += len(np.unique(windows.series))
    bands = Bands.of(unseen, framing.horizon, independent)
    pretrained = weighed(run.model, beside, bands, framing.power) if run.model else None
    return ForecastPipeline(framing, blend, bands, pretrained)


def _retrained(run: Run, choice: Choice | None, latest: Snapshot) -> Blend | None:
    """Refits the blend with the test's steps; None if it has nothing to learn, or time is short."""
    if not choice or all(o.plan.family in CLASSICAL for o, *_ in choice.found.members):
        return None
    if not choice.shrinkage or closing(run.budget).left() <= choice.seconds:
        return None
    training = TrainingWindows.of(latest, run.counts, run.sealed.metric, run.options.seed)
    return choice.trained(run.budget, training)


def _latest_backtest(choice: Choice, bands: Bands) -> Forecasts:
    windows = choice.training.windows[choice.held]
    latest = np.zeros(windows.series.max() + 1, np.int64)
    np.maximum.at(latest, windows.series, windows.origin)
    ends = bands.around(windows, choice.predictions, LEVEL)
    series = choice.training.sample.series[windows.series]
    forecasts = Forecasts(series, windows.origin + windows.step, *ends)
    return forecasts[windows.origin == latest[windows.series]]


def _notices(choice: Choice | None) -> list[Notice]:
    if choice is None:
        message = (
            "The series are too short or too constant for a backtest. The forecast is that of "
            "exponential smoothing and Theta, and its bands rest on those methods' own estimates."
        )
        return [Notice("no_backtest", message)]
    notices = search_notices(choice.found, choice.search)
    short = "The budget was so short that little could be learned across the series. Raise it."
    return [replace(n, message=short) if n.code == "short_budget" else n for n in notices]
