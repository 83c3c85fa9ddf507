"""The stored types of a forecaster."""

from fivefold.storage.types.declaring import NOTES, declared, estimator
from fivefold.storage.types.model import RUN

TYPES = {
    "Forecaster": declared(
        "forecasting.forecaster.Forecaster",
        "summary=_summary source=_source history=_history pipeline=_pipeline "
        "backtest=_backtest added=_added",
        optional=NOTES,
    ),
    "ForecastSummary": declared(
        "summary.ForecastSummary",
        f"{RUN} time series known series_count horizon step dated season seasons seed backtest "
        "test weights",
        optional="encoding absent holidays totals peers pretrained",
    ),
    "SeriesSource": declared(
        "series.source.SeriesSource", "reader grid known schema numbered ranges grouping described"
    ),
    "ForecastPipeline": declared(
        "forecasting.pipeline.ForecastPipeline", "framing blend bands pretrained"
    ),
    "PretrainedForecasts": declared("forecasting.pipeline.Pretrained", "model weight band_weight"),
    "Chronos": declared("series.chronos.Chronos", "name revision checksum"),
    "Grid": declared("series.grid.Grid", "step absent patience together"),
    "SeriesCalendar": declared("series.calendars.Calendar", "step holidays zone"),
    "SeriesLimits": declared("series.limits.Limits", "signed cap closed"),
    "Likeness": declared("series.peers.Likeness", "slope noise dispersion"),
    "SeriesReader": declared("series.reading.SeriesReader", "layout target time series timeline"),
    "Timeline": declared("series.timeline.Timeline", "kind zone local patterns"),
    "EvenStep": declared("series.steps.Even", "size dated"),
    "OpeningStep": declared("series.steps.Opening", "slots days"),
    "MonthlyStep": declared("series.steps.Monthly", "months anchor latest"),
    "TwiceMonthlyStep": declared("series.steps.TwiceMonthly", "first second"),
    "History": declared("series.history.History", "names panel groups", unsaved="hierarchy"),
    "Panel": declared("series.panel.Panel", "lengths values times known"),
    "Framing": declared(
        "series.framing.Framing",
        "horizon seasons power dated known calendar limits likeness features corrections",
    ),
    "PickColumn": declared("tuning.forecast_families.PickColumn", "position"),
    "AsGiven": estimator("tuning.forecast_families.AsGiven", "features", "features_"),
    "OneColumn": declared("series.windows.OneColumn", "position"),
    "Bands": declared("series.bands.Bands", "shares quantiles regression"),
    "Forecasts": declared("series.bands.Forecasts", "series position prediction low high"),
}
