"""Sentences that describe a forecaster's summary, for the report and the terminal."""

from fivefold.series.options import POWERS
from fivefold.summary import ForecastSummary

_NAMES = {
    "combination": "exponential smoothing with Theta",
    "ets": "exponential smoothing",
    "theta": "Theta",
    "seasonal_naive": "seasonal naive",
    "pretrained": "the pretrained model",
    "linear": "linear models",
}
_ALIKE = 0.02  # relative; below it, the errors are called about equal


def mixture(summary: ForecastSummary) -> str:
    shares = summary.weights.items()
    return ", ".join(
        f"{_NAMES.get(name, name)} ({share:.0%})" for name, share in shares if share >= 0.005
    )


def aim(summary: ForecastSummary) -> str:
    if POWERS[summary.metric] == 2:
        return "It aims at the mean, so its forecasts can be added up."
    return "It aims at the median, so its forecasts add up to too little if sales come in bursts."


def against_naive(summary: ForecastSummary) -> str:
    """Says how the error compares with seasonal naive's in the test, or else in the backtest."""
    test, backtest, metric = summary.test, summary.backtest, summary.metric
    if test:
        where, ours, naive = "test", test["scores"][metric]["value"], test["seasonal_naive"][metric]
    elif backtest:
        where, ours, naive = "backtest", backtest["score"], backtest["seasonal_naive"]
    else:
        return "There was too little data to compare the forecast with seasonal naive."
    season = summary.season
    rival = "seasonal naive, which repeats the last " + (
        f"{season} steps" if season > 1 else "value"
    )
    if not naive:
        return f"In the {where}, there is no scaled error to compare with that of {rival}."
    if abs(change := ours / naive - 1) < _ALIKE:
        return f"In the {where}, its error is about that of {rival}."
    side = "below" if change < 0 else "above"
    return f"In the {where}, its error is {abs(change):.0%} {side} that of {rival}."
