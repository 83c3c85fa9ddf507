"""The HTML report on a forecaster."""

from functools import partial
from pathlib import Path, PurePath

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import MaxNLocator

from fivefold.arrays import Array
from fivefold.report.amounts import affixes, amount, unit_ticks
from fivefold.report.page import figure, render
from fivefold.report.series_chooser import drawn_steps, packed
from fivefold.report.style import BLUE, GREY, INK, ORANGE, label, legend, short
from fivefold.scripts import inline_script
from fivefold.series.bands import LEVEL, Forecasts
from fivefold.series.history import History
from fivefold.series.phrases import against_naive, aim, mixture
from fivefold.series.steps import DAY
from fivefold.summary import ForecastSummary
from fivefold.tables.cells import Reader

_DRAWN = 6
_LEAST_SURE = 10
_LEADERS = 10
_SMALL = 0.1  # as a share of the median forecast
_MARKED_STEPS = 40  # with fewer steps than this, each gets a dot
# Below either of these, the report does not mention that the error grows with the steps ahead.
_GROWTH = 1.25
_FEWEST_WINDOWS = 10


def forecast_page(
    summary: ForecastSummary,
    history: History,
    zone: str | None,
    backtest: Forecasts,
    ahead: Forecasts | None,
    reader: Reader,
) -> str:
    """Returns the forecast report as one HTML document.

    `history` ends with the future steps. Its times are in UTC if there is a `zone` to show them in.
    `reader` is the target column's reader.
    """
    scored, panel = summary.test or summary.backtest, history.panel
    parts = [("Test" if summary.test else "Backtest", ORANGE, backtest)]
    parts += [("Forecast", BLUE, ahead)] if ahead else []
    names, drawn = _names(summary, history), _drawn(history, backtest)
    clock = {"dated": summary.dated, "zone": zone or "UTC"}
    clock["hourly"] = bool(np.any(panel.times[panel.ends[:, None] - [1, 2]] % DAY))
    return render(
        "forecast.html",
        summary=summary,
        table=PurePath(summary.table or "").name,
        metric=summary.metric.upper(),
        level=LEVEL,
        rounded=partial(amount, reader, summary.target),
        ratio=_ratio(summary),
        growth=_growth(summary),
        verdict=against_naive(summary),
        aim=aim(summary),
        mixture=mixture(summary),
        series=[
            _series_figure(summary, history, n, names[n], parts, reader) for n in drawn.tolist()
        ],
        names=names,
        parts=history.parts,
        ahead=ahead is not None,
        least_sure=_least_sure(history, ahead or backtest),
        data=packed(history, summary.horizon, backtest, ahead)
        | clock
        | {"affixes": affixes(reader)},
        **inline_script(Path(__file__).parent / "templates" / "forecast.js"),
        steps=_steps_figure(summary, scored["by_step"]) if scored else None,
        leaders=[
            r
            for i, r in enumerate(summary.leaderboard)
            if i < _LEADERS or r["weight"] or not r["settings"]
        ],
    )


def _names(summary: ForecastSummary, history: History) -> list[str]:
    """Returns each series' display name. A numeric ID follows its column's name."""

    def shown(name: tuple[str | None, ...]) -> str:
        pairs = zip(summary.series, name, strict=False)
        return ", ".join(f"{column} " * cell.isdigit() + cell for column, cell in pairs if cell)

    names = [shown(name) or summary.target for name in history.names[: history.parts]]
    return names + [f"Total of {shown(name) or 'all'}" for name in history.names[len(names) :]]


def _drawn(history: History, backtest: Forecasts) -> Array:
    """Picks a few series to draw, evenly spaced in rank from the largest to the smallest."""
    series, which = np.unique(backtest.series, return_inverse=True)
    if not len(series):
        return np.arange(min(_DRAWN, len(history)))
    ranked = series[np.argsort(-np.bincount(which, np.abs(backtest.prediction)), kind="stable")]
    return ranked[np.linspace(0, len(ranked) - 1, min(_DRAWN, len(ranked))).astype(int)]


def _least_sure(history: History, forecasts: Forecasts) -> list[dict[str, float]]:
    """Returns the series whose bands are widest relative to their forecasts.

    A share of the median forecast is added to each denominator, so that series near zero do not
    fill the list.
    """
    own = forecasts[forecasts.series < history.parts]
    series, which, counts = np.unique(own.series, return_inverse=True, return_counts=True)
    if len(series) < 2:
        return []
    middle, low, high = (
        np.bincount(which, v) / counts for v in (own.prediction, own.low, own.high)
    )
    sizes = np.abs(middle) + _SMALL * np.median(np.abs(middle))
    doubt = np.divide(high - low, sizes, out=high - low, where=sizes > 0)
    return [
        {"series": int(series[k]), "prediction": middle[k], "low": low[k], "high": high[k]}
        for k in np.argsort(-doubt, kind="stable")[:_LEAST_SURE]
    ]


def _ratio(summary: ForecastSummary) -> float | None:
    """Returns the model's test error divided by seasonal naive's, or None without a test."""
    test, metric = summary.test, summary.metric
    naive = test and test["seasonal_naive"][metric]
    return test["scores"][metric]["value"] / naive if test and naive else None


def _growth(summary: ForecastSummary) -> float | None:
    """Returns the error in the last third of the horizon, divided by that in the first third.

    The result is None unless the backtest and any test both show a clear rise.
    """
    if (backtest := summary.backtest) is None or backtest["windows"] < _FEWEST_WINDOWS:
        return None
    for scored in filter(None, (backtest, summary.test)):
        errors = np.array(scored["by_step"]["errors"], float)
        third = len(errors) // 3
        if not third or not errors[-third:].mean() >= _GROWTH * errors[:third].mean() > 0:
            return None
    return errors[-third:].mean() / errors[:third].mean()


def _series_figure(
    summary: ForecastSummary,
    history: History,
    number: int,
    name: str,
    parts: list[tuple[str, str, Forecasts]],
    reader: Reader,
) -> Markup:
    panel = history.panel
    own = slice(panel.ends[number] - panel.lengths[number], panel.ends[number])
    times, values = panel.times[own], panel.values[own]
    times = times.astype(np.int64).astype("datetime64[s]") if summary.dated else times
    recent = slice(-drawn_steps(history, summary.horizon) - summary.horizon, None)

    def draw(ax: Axes) -> None:
        seen = ~np.isnan(values[recent])
        lines = ax.plot(times[recent][seen], values[recent][seen], color=INK, linewidth=1)
        names = ["History"]
        for part, colour, forecasts in parts:
            if (rows := forecasts.series == number).any():
                at, marker = times[forecasts.position[rows]], "o" if rows.sum() == 1 else ""
                band = forecasts.low[rows], forecasts.high[rows]
                ax.fill_between(at, *band, color=colour, alpha=0.2, linewidth=4 * bool(marker))
                lines += ax.plot(at, forecasts.prediction[rows], color=colour, marker=marker)
                names.append(part)
        if summary.dated:
            ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=6))
            ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
        unit_ticks(ax.yaxis, reader, summary.target)
        legend(label(ax, "", summary.target), lines, names)

    return figure(short(name, 60), "", draw, height=2.4)


def _steps_figure(summary: ForecastSummary, errors: dict[str, list[float]]) -> Markup:
    def draw(ax: Axes) -> None:
        marker = "o" if len(errors["steps"]) < _MARKED_STEPS else ""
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
