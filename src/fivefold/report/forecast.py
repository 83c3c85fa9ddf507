"""The HTML report on a forecaster."""

from functools import partial
from pathlib import Path, PurePath

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import MaxNLocator

from fivefold.arrays import Array
from fivefold.report.page import captioned_figure_html, render_template
from fivefold.report.series_chart_data import pack_chart_data, past_step_count_to_draw
from fivefold.report.style import BLUE, GREY, ORANGE, TEXT_COLOUR, add_legend, label_axes, truncate
from fivefold.report.value_formats import format_in_unit, set_unit_ticks, unit_affixes
from fivefold.scripts import read_script_and_hash
from fivefold.series.frequency import DAY
from fivefold.series.history import History
from fivefold.series.prediction_bands import DEFAULT_COVERAGE, Forecasts
from fivefold.series.summary_sentences import (
    describe_blend,
    describe_error_against_naive,
    describe_mean_or_median,
)
from fivefold.summary import ForecastSummary
from fivefold.tables.cells import CellReader

_MAX_SERIES_DRAWN = 6
_MAX_UNCERTAIN_SERIES = 10
_LEADERBOARD_ROWS_SHOWN = 10
_RELATIVE_WIDTH_SMOOTHING_SHARE = 0.1  # as a share of the median forecast
_MAX_STEPS_WITH_MARKERS = 40  # with fewer steps than this, each gets a dot
# Below either of these, the report does not mention that the error grows with the steps ahead.
_MIN_ERROR_GROWTH_RATIO = 1.25
_MIN_WINDOWS_FOR_ERROR_GROWTH = 10


def forecast_page(
    summary: ForecastSummary,
    history: History,
    zone: str | None,
    backtest: Forecasts,
    ahead: Forecasts | None,
    reader: CellReader,
) -> str:
    """Returns the forecast report as one HTML document.

    `history` ends with the future steps. Its times are in UTC if there is a `zone` to show them in.
    `reader` is the target column's reader.
    """
    scored, panel = summary.test or summary.backtest, history.panel
    parts = [("Test" if summary.test else "Backtest", ORANGE, backtest)]
    parts += [("Forecast", BLUE, ahead)] if ahead else []
    names, drawn = _series_display_names(summary, history), _series_to_draw(history, backtest)
    clock = {"dated": summary.dated, "zone": zone or "UTC"}
    clock["hourly"] = bool(np.any(panel.times[panel.end_indices[:, None] - [1, 2]] % DAY))
    return render_template(
        "forecast.html",
        summary=summary,
        table=PurePath(summary.table or "").name,
        metric=summary.metric.upper(),
        level=DEFAULT_COVERAGE,
        rounded=partial(format_in_unit, reader, summary.target),
        ratio=_error_ratio_to_naive(summary),
        growth=_error_growth_over_horizon(summary),
        verdict=describe_error_against_naive(summary),
        aim=describe_mean_or_median(summary),
        mixture=describe_blend(summary),
        series=[
            _series_figure(summary, history, n, names[n], parts, reader) for n in drawn.tolist()
        ],
        names=names,
        parts=history.bottom_series_count,
        ahead=ahead is not None,
        least_sure=_most_uncertain_series(history, ahead or backtest),
        data=pack_chart_data(history, summary.horizon, backtest, ahead)
        | clock
        | {"affixes": unit_affixes(reader)},
        **read_script_and_hash(Path(__file__).parent / "templates" / "forecast.js"),
        steps=_error_by_step_figure(summary, scored["by_step"]) if scored else None,
        leaders=[
            r
            for i, r in enumerate(summary.leaderboard)
            if i < _LEADERBOARD_ROWS_SHOWN or r["weight"] or not r["settings"]
        ],
    )


def _series_display_names(summary: ForecastSummary, history: History) -> list[str]:
    """Returns each series' display name. A numeric ID follows its column's name."""

    def shown(name: tuple[str | None, ...]) -> str:
        pairs = zip(summary.series, name, strict=False)
        return ", ".join(f"{column} " * cell.isdigit() + cell for column, cell in pairs if cell)

    names = [shown(name) or summary.target for name in history.names[: history.bottom_series_count]]
    return names + [f"Total of {shown(name) or 'all'}" for name in history.names[len(names) :]]


def _series_to_draw(history: History, backtest: Forecasts) -> Array:
    """Picks a few series to draw, evenly spaced in rank from the largest to the smallest."""
    series, which = np.unique(backtest.series, return_inverse=True)
    if not len(series):
        return np.arange(min(_MAX_SERIES_DRAWN, len(history)))
    ranked = series[np.argsort(-np.bincount(which, np.abs(backtest.prediction)), kind="stable")]
    return ranked[np.linspace(0, len(ranked) - 1, min(_MAX_SERIES_DRAWN, len(ranked))).astype(int)]


def _most_uncertain_series(history: History, forecasts: Forecasts) -> list[dict[str, float]]:
    """Returns the series whose bands are widest relative to their forecasts.

    A share of the median forecast is added to each denominator, so that series near zero do not
    fill the list.
    """
    without_totals = forecasts[forecasts.series < history.bottom_series_count]
    series, which, counts = np.unique(
        without_totals.series, return_inverse=True, return_counts=True
    )
    if len(series) < 2:
        return []
    middle, low, high = (
        np.bincount(which, v) / counts
        for v in (without_totals.prediction, without_totals.low, without_totals.high)
    )
    sizes = np.abs(middle) + _RELATIVE_WIDTH_SMOOTHING_SHARE * np.median(np.abs(middle))
    relative_width = np.divide(high - low, sizes, out=high - low, where=sizes > 0)
    return [
        {"series": int(series[k]), "prediction": middle[k], "low": low[k], "high": high[k]}
        for k in np.argsort(-relative_width, kind="stable")[:_MAX_UNCERTAIN_SERIES]
    ]


def _error_ratio_to_naive(summary: ForecastSummary) -> float | None:
    """Returns the model's test error divided by seasonal naive's, or None without a test."""
    test, metric = summary.test, summary.metric
    naive = test and test["seasonal_naive"][metric]
    return test["scores"][metric]["value"] / naive if test and naive else None


def _error_growth_over_horizon(summary: ForecastSummary) -> float | None:
    """Returns the error in the last third of the horizon, divided by that in the first third.

    The result is None unless the backtest and any test both show a clear rise.
    """
    if (backtest := summary.backtest) is None or backtest[
        "windows"
    ] < _MIN_WINDOWS_FOR_ERROR_GROWTH:
        return None
    for scored in filter(None, (backtest, summary.test)):
        errors = np.array(scored["by_step"]["errors"], float)
        third = len(errors) // 3
        if (
            not third
            or not errors[-third:].mean() >= _MIN_ERROR_GROWTH_RATIO * errors[:third].mean() > 0
        ):
            return None
    return errors[-third:].mean() / errors[:third].mean()


def _series_figure(
    summary: ForecastSummary,
    history: History,
    number: int,
    name: str,
    parts: list[tuple[str, str, Forecasts]],
    reader: CellReader,
) -> Markup:
    panel = history.panel
    span = slice(panel.end_indices[number] - panel.lengths[number], panel.end_indices[number])
    times, values = panel.times[span], panel.values[span]
    times = times.astype(np.int64).astype("datetime64[s]") if summary.dated else times
    recent = slice(-past_step_count_to_draw(history, summary.horizon) - summary.horizon, None)

    def draw(ax: Axes) -> None:
        seen = ~np.isnan(values[recent])
        lines = ax.plot(times[recent][seen], values[recent][seen], color=TEXT_COLOUR, linewidth=1)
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
        set_unit_ticks(ax.yaxis, reader, summary.target)
        add_legend(label_axes(ax, "", summary.target), lines, names)

    return captioned_figure_html(truncate(name, 60), "", draw, height=2.4)


def _error_by_step_figure(summary: ForecastSummary, errors: dict[str, list[float]]) -> Markup:
    def draw(ax: Axes) -> None:
        marker = "o" if len(errors["steps"]) < _MAX_STEPS_WITH_MARKERS else ""
        lines = ax.plot(errors["steps"], errors["errors"], color=BLUE, marker=marker)
        lines += ax.plot(errors["steps"], errors["seasonal_naive"], color=GREY, marker=marker)
        ax.set_ylim(bottom=0)
        ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        add_legend(
            label_axes(ax, "steps ahead", summary.metric.upper()),
            lines,
            ["Forecast", "Seasonal naive"],
        )

    where = "test" if summary.test else "backtest"
    return captioned_figure_html(
        "Error at each step ahead", f"In the {where}. Lower is better.", draw
    )
