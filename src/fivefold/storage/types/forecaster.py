"""The stored types of a forecaster."""

from fivefold.storage.types.declaring import USER_ATTRIBUTES_FIELD, declare_estimator, declare_type
from fivefold.storage.types.model import SHARED_SUMMARY_FIELDS

TYPES = {
    "Forecaster": declare_type(
        "forecasting.forecaster.Forecaster",
        "summary=_summary source=_source history=_history pipeline=_pipeline "
        "backtest=_backtest added=_added",
        optional=USER_ATTRIBUTES_FIELD,
    ),
    "ForecastSummary": declare_type(
        "summary.ForecastSummary",
        f"{SHARED_SUMMARY_FIELDS} time series known series_count horizon step dated season seasons "
        "seed backtest test weights",
        optional="encoding absent holidays totals peers pretrained",
    ),
    "SeriesSource": declare_type(
        "series.table_adapter.SeriesTableAdapter",
        "reader grid known schema numbered ranges grouping described",
    ),
    "ForecastPipeline": declare_type(
        "forecasting.pipeline.ForecastPipeline", "framing blend bands pretrained"
    ),
    "PretrainedForecasts": declare_type(
        "forecasting.pipeline.WeightedPretrained", "model weight band_weight"
    ),
    "Chronos": declare_type("series.chronos.Chronos", "name revision checksum"),
    "Grid": declare_type("series.grid.TimeGrid", "step absent patience together"),
    "SeriesCalendar": declare_type("series.calendars.Calendar", "step holidays zone"),
    "SeriesLimits": declare_type("series.forecast_limits.ForecastLimits", "signed cap closed"),
    "Likeness": declare_type("series.peers.PeerSimilarity", "slope noise dispersion"),
    "SeriesReader": declare_type(
        "series.reading.SeriesReader", "layout target time series timeline"
    ),
    "Timeline": declare_type("series.time_codec.TimeCodec", "kind zone local patterns"),
    "EvenStep": declare_type("series.frequency.FixedStep", "size dated"),
    "OpeningStep": declare_type("series.frequency.OpeningHoursStep", "slots days"),
    "MonthlyStep": declare_type("series.frequency.MonthlyStep", "months anchor latest"),
    "TwiceMonthlyStep": declare_type("series.frequency.TwiceMonthlyStep", "first second"),
    "History": declare_type("series.history.History", "names panel groups", unsaved="hierarchy"),
    "Panel": declare_type("series.panel.Panel", "lengths values times known"),
    "Framing": declare_type(
        "series.framing.WindowFraming",
        "horizon seasons power dated known calendar limits likeness features corrections",
    ),
    "PickColumn": declare_type("tuning.forecast_families.PickColumnEncodingStep", "position"),
    "AsGiven": declare_estimator(
        "tuning.forecast_families.PassthroughLearner", "features", "features_"
    ),
    "OneColumn": declare_type("series.windows.PassthroughColumnBlock", "position"),
    "Bands": declare_type("series.prediction_bands.PredictionBands", "shares quantiles regression"),
    "Forecasts": declare_type(
        "series.prediction_bands.Forecasts", "series position prediction low high"
    ),
}
