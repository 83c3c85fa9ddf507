"""The stored types of a forecaster."""

from fivefold.storage.types.declaring import NOTES, stored
from fivefold.storage.types.model import RUN

TYPES = {
    "Forecaster": stored(
        "forecasting.forecaster.Forecaster",
        "summary=_summary source=_source history=_history framing=_framing blend=_blend "
        "bands=_bands backtest=_backtest added=_added",
        optional=NOTES,
    ),
    "ForecastSummary": stored(
        "summary.ForecastSummary",
        f"{RUN} time series known series_count horizon step dated season seasons seed backtest "
        "test weights",
        optional="encoding",
    ),
    "SeriesSource": stored("series.source.SeriesSource", "reader step known schema numbered"),
    "SeriesReader": stored("series.reading.SeriesReader", "layout target time series timeline"),
    "Timeline": stored("series.timeline.Timeline", "kind zone local"),
    "EvenStep": stored("series.steps.Even", "size dated"),
    "OpeningStep": stored("series.steps.Opening", "slots days"),
    "MonthlyStep": stored("series.steps.Monthly", "months anchor latest"),
    "TwiceMonthlyStep": stored("series.steps.TwiceMonthly", "first second"),
    "History": stored("series.source.History", "names panel"),
    "Panel": stored("series.panel.Panel", "lengths values times known"),
    "Framing": stored("series.windows.Framing", "horizon seasons power dated known"),
    "OneColumn": stored("series.windows.OneColumn", "position"),
    "Bands": stored("series.bands.Bands", "shares quantiles"),
    "Forecasts": stored("series.bands.Forecasts", "series position prediction low high"),
}
