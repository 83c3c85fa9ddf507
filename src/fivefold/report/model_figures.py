"""The report's figures of the learning curve, importance, column effects and the search."""

from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from fivefold.diagnosis import Evidence
from fivefold.diagnosis.effects import ColumnEffect, WordEffects
from fivefold.diagnosis.phrases import FAMILY_NAMES_SINGULAR_AND_PLURAL
from fivefold.report import plots
from fivefold.report.page import captioned_figure_html
from fivefold.report.plots.curves import plot_train_and_held_out, set_x_scale_and_get_positions
from fivefold.report.sections import TaskSections
from fivefold.report.style import (
    BLUE,
    COLOURS,
    ORANGE,
    REFERENCE_LINE_STYLE,
    TEXT_COLOUR,
    add_legend,
    bar_chart_height,
    draw_bars,
    label_axes,
    set_compact_ticks,
    set_named_ticks,
    truncate,
)
from fivefold.report.wording import better_direction, metric_name
from fivefold.summary import LeaderboardRow, Summary

_MAX_IMPORTANCE_BARS = 10
_HYPERPARAMETER_EXPLANATIONS = {
    "strength": "A higher strength gives a simpler model.",
    "k": "More neighbours give a smoother model.",
    "rounds": "More trees follow the training rows more closely.",
    "epochs": "More epochs (passes over the table) follow the training rows more closely.",
}


def learning_curve_figures(summary: Summary, evidence: Evidence) -> list[Markup]:
    points = [(p.rows, p.training_score, p.held_score) for p in evidence.curve]
    if not points or summary.winner is None:
        return []

    def draw(ax: Axes) -> None:
        plot_train_and_held_out(ax, *zip(*points, strict=True))
        label_axes(ax, "rows trained on", metric_name(summary.metric))
        if ax.get_xscale() == "linear":
            ax.set_xlim(left=0)

    who = "The model" if summary.winner["weight"] == 1 else "The blend's main model"
    caption = (
        f"{who}, refitted on fewer rows; {better_direction(summary)} is better. "
        "If the blue line still improves at its right end, more rows would help."
    )
    return [captioned_figure_html("Learning curve", caption, draw)]


def importance_figure(summary: Summary, evidence: Evidence) -> Markup | None:
    measured = int(np.isfinite(list(evidence.importance.values())).sum())
    if not measured or summary.winner is None:
        return None
    used = len(evidence.background.positions_by_source())
    shown = min(measured, _MAX_IMPORTANCE_BARS)
    caption = (
        f"How much worse {metric_name(summary.metric)} gets on held-out rows when a column "
        "is shuffled." + (f" The top {shown} of {used:,} columns." if shown < used else "")
    )
    return captioned_figure_html(
        "Permutation importance",
        caption,
        lambda ax: plots.importance(evidence.importance, ax, _MAX_IMPORTANCE_BARS),
        bar_chart_height(shown),
    )


def word_effects_figure(sections: TaskSections, words: WordEffects) -> Markup:
    shown, names = list(words.words), sections.class_names
    if words.classes:
        shown = [f"{word} → {names[k]}" for word, k in zip(shown, words.classes, strict=True)]
    moved = "a class's probability" if words.classes else f"the {sections.prediction_axis_label()}"

    def draw(ax: Axes) -> None:
        draw_bars(ax, shown, words.moves, [BLUE if move > 0 else ORANGE for move in words.moves])
        label_axes(ax, "change in the prediction")

    return captioned_figure_html(
        f"The most important words in {truncate(words.column, 60)}",
        f"How far {moved} moves when the text is that one word instead of empty.",
        draw,
        bar_chart_height(len(shown)),
    )


def partial_dependence_figure(sections: TaskSections, effect: ColumnEffect, span: float) -> Markup:
    """Returns the partial dependence figure for one column.

    `span` is the minimum range of predictions to show, so that effects can be compared by eye.
    """
    answer, middle = sections.prediction_axis_label(), (effect.means.max() + effect.means.min()) / 2
    middle = np.clip(
        middle,
        sections.possible_prediction_range[0] + span / 2,
        sections.possible_prediction_range[1] - span / 2,
    )
    limits = middle - 0.56 * span, middle + 0.56 * span

    def draw(ax: Axes) -> None:
        if effect.kind == "category":
            order = np.argsort(-effect.means[:, 0])
            lines = ax.plot(effect.means[order], range(len(order)), "o", markersize=6)
            set_named_ticks(ax.yaxis, effect.values[order], 26)
            label_axes(ax, answer).set(xlim=limits, ylim=(len(effect.values) - 0.5, -0.5))
            ax.yaxis.grid(True)
            sections.set_prediction_ticks(ax.xaxis)
        else:
            lines = ax.plot(
                _set_date_ticks_and_get_x_values(ax, effect), effect.means, "o-", markersize=3
            )
            label_axes(ax, effect.column, answer).set(ylim=limits)
            sections.set_prediction_ticks(ax.yaxis)
            if effect.kind != "date":
                sections.set_column_ticks(ax.xaxis, effect.column)
        if effect.classes:
            add_legend(ax, lines, [sections.class_names[k] for k in effect.classes])

    which = "common level" if effect.kind == "category" else "value"
    caption = f"The mean prediction at each {which}, with the other columns left as they are."
    return captioned_figure_html(
        f"How the prediction moves with {truncate(effect.column, 60)}", caption, draw, 2.3
    )


def _set_date_ticks_and_get_x_values(ax: Axes, effect: ColumnEffect) -> Any:
    if effect.kind != "date":
        return effect.values
    locator = AutoDateLocator(minticks=2, maxticks=6)
    ax.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
    return effect.values.astype("int64").astype("datetime64[s]")


def search_figures(summary: Summary) -> list[Markup]:
    trials = [
        row
        for row in summary.leaderboard
        if row["family"] not in ("blend", "constant") and row["score"] is not None
    ]
    path = summary.winner["path"] if trials and summary.winner else {"scores": []}
    figures = [_search_progress_figure(summary, trials)] if len(trials) > 1 else []
    if summary.winner and sum(score is not None for score in path["scores"]) > 1:
        figures.append(_validation_curve_figure(summary, path, summary.winner["family"]))
    return figures


def _search_progress_figure(summary: Summary, trials: list[LeaderboardRow]) -> Markup:
    trials = sorted(trials, key=lambda row: row["finished"])
    rows = ((row["finished"], row["score"], row["family"]) for row in trials)
    times, scores, families = map(np.array, zip(*rows, strict=True))
    best = (np.maximum if summary.higher_is_better else np.minimum).accumulate(scores)
    # One dreadful trial would squash all the others into a line.
    behind = np.abs(scores - best[-1])
    near = behind <= (8 * np.quantile(behind, 0.75) or np.inf)
    colours = dict(zip(FAMILY_NAMES_SINGULAR_AND_PLURAL, COLOURS, strict=False))

    def draw(ax: Axes) -> None:
        present = list(dict.fromkeys(families[near]))
        dots = [
            ax.scatter(
                times[in_family],
                scores[in_family],
                20,
                colours.get(name, TEXT_COLOUR),
                linewidths=0,
                zorder=3,
            )
            for name in present
            for in_family in [near & (families == name)]
        ]
        ax.set_ylim(ax.get_ylim())
        ax.step(times, best, where="post", color=TEXT_COLOUR, linewidth=1)
        label_axes(ax, "seconds into the search", metric_name(summary.metric)).set_xlim(left=0)
        set_compact_ticks(ax.xaxis, ax.yaxis)
        add_legend(ax, dots, present)

    caption = (
        "Each dot is a trial, and the line is the best so far; "
        f"{better_direction(summary)} is better. "
        "If the line has been flat for a long time, more time would gain little."
        + ("" if near.all() else f" Trials too poor to show: {np.sum(~near)}.")
    )
    return captioned_figure_html("The search over time", caption, draw)


def _validation_curve_figure(summary: Summary, path: dict[str, Any], family: str) -> Markup:
    setting, scores, chosen = path["setting"], np.array(path["scores"], float), path["chosen"]

    def draw(ax: Axes) -> None:
        x = set_x_scale_and_get_positions(
            label_axes(ax, setting, metric_name(summary.metric)), path["values"]
        )
        ax.axvline(x[chosen], **REFERENCE_LINE_STYLE)
        ax.plot(x, scores, "o-", markevery=[chosen], markersize=6)

    caption = (
        f"The cross-validated score at each value of the main setting of the best "
        f"{family} trial; the dot marks the value chosen. "
        f"{_HYPERPARAMETER_EXPLANATIONS.get(setting, '')}"
    )
    return captioned_figure_html(f"The score against {setting}", caption, draw)
