"""The page about a forecaster."""

from pathlib import PurePath

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import MaxNLocator

from fivefold.arrays import Array
from fivefold.report.amounts import rounded
from fivefold.report.page import figure, render
from fivefold.report.style import BLUE, GREY, INK, ORANGE, label, legend, plain_ticks, short
from fivefold.series.bands import LEVEL, Forecasts
from fivefold.series.phrases import against_naive, mixture
from fivefold.series.source import History
from fivefold.summary import ForecastSummary

_HORIZONS, _FEWEST_STEPS = 6, 40  # of each series, that are drawn
_LEADERS = 10
_GROWTH, _FEWEST_WINDOWS = 1.25, 10  # below either, a rise in error with the step is not told


def forecast_page(
    summary: ForecastSummary,
    history: History,
    drawn: Array,
    backtest: Forecasts,
    ahead: Forecasts | None,
) -> str:
    """One HTML document. If there are forecasts `ahead`, the history ends with their steps."""
    scored = summary.test or summary.backtest
    parts = [("Test" if summary.test else "Backtest", ORANGE, backtest)]
    parts += [("Forecast", BLUE, ahead)] if ahead else []
    return render(
        "forecast.html",
        summary=summary,
        table=PurePath(summary.table or "").name,
        metric=summary.metric.upper(),
        level=LEVEL,
        rounded=rounded,
        ratio=_ratio(summary),
        growth=_growth(summary),
        verdict=against_naive(summary),
        mixture=mixture(summary),
        series=[_series_figure(summary, history, int(number), parts) for number in drawn],
        steps=_steps_figure(summary, scored["by_step"]) if scored else None,
        leaders=[
            r
            for i, r in enumerate(summary.leaderboard)
            if i < _LEADERS or r["weight"] or not r["settings"]
        ],
    )


def _ratio(summary: ForecastSummary) -> float | None:
    """The test's scaled error over that of seasonal naive."""
    test, metric = summary.test, summary.metric
    naive = test and test["seasonal_naive"][metric]
    return test["scores"][metric]["value"] / naive if test and naive else None


def _growth(summary: ForecastSummary) -> float | None:
    """The error of the last third of the steps over the first's, if backtest and test agree."""
    if (backtest := summary.backtest) is None or backtest["windows"] < _FEWEST_WINDOWS:
        return None
    for scored in filter(None, (backtest, summary.test)):
        errors = np.array(scored["by_step"]["errors"], float)
        third = len(errors) // 3
        if not third or not errors[-third:].mean() >= _GROWTH * errors[:third].mean() > 0:
            return None
    return errors[-third:].mean() / errors[:third].mean()


def _series_figure(
    summary: ForecastSummary, history: History, number: int, parts: list[tuple[str, str, Forecasts]]
) -> Markup:
    panel = history.panel
    own = slice(panel.ends[number] - panel.lengths[number], panel.ends[number])
    times, values = panel.times[own], panel.values[own]
    times = times.astype(np.int64).astype("datetime64[s]") if summary.dated else times
    recent = slice(-max(_HORIZONS * summary.horizon, _FEWEST_STEPS), None)

    def draw(ax: Axes) -> None:
        seen = ~np.isnan(values[recent])
        lines = ax.plot(times[recent][seen], values[recent][seen], color=INK, linewidth=1)
        names = ["History"]
        for name, colour, forecasts in parts:
            if (rows := forecasts.series == number).any():
                at, marker = times[forecasts.position[rows]], "o" if rows.sum() == 1 else ""
                band = forecasts.low[rows], forecasts.high[rows]
                ax.fill_between(at, *band, color=colour, alpha=0.2, linewidth=4 * bool(marker))
                lines += ax.plot(at, forecasts.prediction[rows], color=colour, marker=marker)
                names.append(name)
        if summary.dated:
            ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=6))
            ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
        plain_ticks(ax.yaxis)
        legend(label(ax, "", summary.target), lines, names)

    name = ", ".join(map(str, history.names[number])) or summary.target
    return figure(short(name, 60), "", draw, height=2.4)


def _steps_figure(summary: ForecastSummary, errors: dict[str, list[float]]) -> Markup:
    def draw(ax: Axes) -> None:
        marker = "o" if len(errors["steps"]) < _FEWEST_STEPS else ""
        lines = ax.plot(errors["steps"], errors["errors"], color=BLUE, marker=marker)
        lines += ax.plot(errors["steps"], errors["seasonal_naive"], color=GREY, marker=marker)
        ax.set_ylim(bottom=0)
        ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        legend(
            label(ax, "steps ahead", summary.metric.upper()),
            lines,
            ["Forecast", "Seasonal naive"],
        )

    where = "test" if summary.test else "backtest"
    return figure("Error at each step ahead", f"In the {where}. Lower is better.", draw)
