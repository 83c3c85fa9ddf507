"""Sentences that describe a forecaster's summary, for the report and the terminal."""

from fivefold.series.options import ERROR_EXPONENT_BY_METRIC
from fivefold.summary import ForecastSummary

_FAMILY_DISPLAY_NAMES = {
    "combination": "exponential smoothing with Theta",
    "ets": "exponential smoothing",
    "theta": "Theta",
    "seasonal_naive": "seasonal naive",
    "pretrained": "the pretrained model",
    "linear": "linear models",
}
_MIN_REPORTED_ERROR_CHANGE = 0.02  # relative; below it, the errors are called about equal


def describe_blend(summary: ForecastSummary) -> str:
    shares = summary.weights.items()
    return ", ".join(
        f"{_FAMILY_DISPLAY_NAMES.get(name, name)} ({share:.0%})"
        for name, share in shares
        if share >= 0.005
    )


def describe_mean_or_median(summary: ForecastSummary) -> str:
    if ERROR_EXPONENT_BY_METRIC[summary.metric] == 2:
        return "It aims at the mean, so its forecasts can be added up."
    return "It aims at the median, so its forecasts add up to too little if sales come in bursts."


def describe_error_against_naive(summary: ForecastSummary) -> str:
    """Says how the error compares with seasonal naive's in the test, or else in the backtest."""
    test, backtest, metric = summary.test, summary.backtest, summary.metric
    if test:
        where = "test"
        error = test["scores"][metric]["value"]
        naive = test["seasonal_naive"][metric]
    elif backtest:
        where, error, naive = "backtest", backtest["score"], backtest["seasonal_naive"]
    else:
        return "There was too little data to compare the forecast with seasonal naive."
    season = summary.season
    rival = "seasonal naive, which repeats the last " + (
        f"{season} steps" if season > 1 else "value"
    )
    if not naive:
        return f"In the {where}, there is no scaled error to compare with that of {rival}."
    if abs(change := error / naive - 1) < _MIN_REPORTED_ERROR_CHANGE:
        return f"In the {where}, its error is about that of {rival}."
    side = "below" if change < 0 else "above"
    return f"In the {where}, its error is {abs(change):.0%} {side} that of {rival}."
