"""The stored types of a forecaster."""

from fivefold.storage.types.declaring import NOTES, declared
from fivefold.storage.types.model import RUN

TYPES = {
    "Forecaster": declared(
        "forecasting.forecaster.Forecaster",
        "summary=_summary source=_source history=_history framing=_framing blend=_blend "
        "bands=_bands backtest=_backtest added=_added",
        optional=NOTES,
    ),
    "ForecastSummary": declared(
        "summary.ForecastSummary",
        f"{RUN} time series known series_count horizon step dated season seasons seed backtest "
        "test weights",
        optional="encoding",
    ),
    "SeriesSource": declared("series.source.SeriesSource", "reader step known schema numbered"),
    "SeriesReader": declared("series.reading.SeriesReader", "layout target time series timeline"),
    "Timeline": declared("series.timeline.Timeline", "kind zone local"),
    "EvenStep": declared("series.steps.Even", "size dated"),
    "OpeningStep": declared("series.steps.Opening", "slots days"),
    "MonthlyStep": declared("series.steps.Monthly", "months anchor latest"),
    "TwiceMonthlyStep": declared("series.steps.TwiceMonthly", "first second"),
    "History": declared("series.source.History", "names panel"),
    "Panel": declared("series.panel.Panel", "lengths values times known"),
    "Framing": declared("series.windows.Framing", "horizon seasons power dated known"),
    "OneColumn": declared("series.windows.OneColumn", "position"),
    "Bands": declared("series.bands.Bands", "shares quantiles"),
    "Forecasts": declared("series.bands.Forecasts", "series position prediction low high"),
}
