"""The report's figures of the learning curve, importance, column effects and the search."""

from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from fivefold.diagnosis import Evidence
from fivefold.diagnosis.effects import Effect, Words
from fivefold.diagnosis.phrases import FAMILIES
from fivefold.report import plots
from fivefold.report.page import figure
from fivefold.report.plots.curves import positions_along, training_and_held
from fivefold.report.sections import Sections
from fivefold.report.style import (
    BLUE,
    CHANCE,
    COLOURS,
    INK,
    ORANGE,
    bar_height,
    bars,
    label,
    legend,
    name_ticks,
    plain_ticks,
    short,
)
from fivefold.report.wording import better, metric_name
from fivefold.summary import Summary, Trial

_BARS = 10
_SETTINGS = {
    "strength": "A higher strength gives a simpler model.",
    "k": "More neighbours give a smoother model.",
    "rounds": "More trees follow the training rows more closely.",
    "epochs": "More epochs (passes over the table) follow the training rows more closely.",
}


def curve_figures(summary: Summary, evidence: Evidence) -> list[Markup]:
    points = [(p.rows, p.training_score, p.held_score) for p in evidence.curve]
    if not points or summary.winner is None:
        return []

    def draw(ax: Axes) -> None:
        training_and_held(ax, *zip(*points, strict=True))
        label(ax, "rows trained on", metric_name(summary.metric))
        if ax.get_xscale() == "linear":
            ax.set_xlim(left=0)

    who = "The model" if summary.winner["weight"] == 1 else "The blend's main model"
    caption = (
        f"{who}, refitted on fewer rows; {better(summary)} is better. "
        "If the blue line still improves at its right end, more rows would help."
    )
    return [figure("Learning curve", caption, draw)]


def importance_figure(summary: Summary, evidence: Evidence) -> Markup | None:
    measured = int(np.isfinite(list(evidence.importance.values())).sum())
    if not measured or summary.winner is None:
        return None
    used, shown = len(evidence.background.sources()), min(measured, _BARS)
    caption = (
        f"How much worse {metric_name(summary.metric)} gets on held-out rows when a column "
        "is shuffled." + (f" The top {shown} of {used:,} columns." if shown < used else "")
    )
    return figure(
        "Permutation importance",
        caption,
        lambda ax: plots.importance(evidence.importance, ax, _BARS),
        bar_height(shown),
    )


def words_figure(sections: Sections, words: Words) -> Markup:
    shown, names = list(words.words), sections.names
    if words.classes:
        shown = [f"{word} → {names[k]}" for word, k in zip(shown, words.classes, strict=True)]
    moved = "a class's probability" if words.classes else f"the {sections.answer_name()}"

    def draw(ax: Axes) -> None:
        bars(ax, shown, words.moves, [BLUE if move > 0 else ORANGE for move in words.moves])
        label(ax, "change in the prediction")

    return figure(
        f"The most important words in {short(words.column, 60)}",
        f"How far {moved} moves when the text is that one word instead of empty.",
        draw,
        bar_height(len(shown)),
    )


def effect_figure(sections: Sections, effect: Effect, span: float) -> Markup:
    """Returns the partial dependence figure for one column.

    `span` is the minimum range of predictions to show, so that effects can be compared by eye.
    """
    answer, middle = sections.answer_name(), (effect.means.max() + effect.means.min()) / 2
    middle = np.clip(middle, sections.limits[0] + span / 2, sections.limits[1] - span / 2)
    limits = middle - 0.56 * span, middle + 0.56 * span

    def draw(ax: Axes) -> None:
        if effect.kind == "category":
            order = np.argsort(-effect.means[:, 0])
            lines = ax.plot(effect.means[order], range(len(order)), "o", markersize=6)
            name_ticks(ax.yaxis, effect.values[order], 26)
            label(ax, answer).set(xlim=limits, ylim=(len(effect.values) - 0.5, -0.5))
            ax.yaxis.grid(True)
            sections.prediction_ticks(ax.xaxis)
        else:
            lines = ax.plot(_along(ax, effect), effect.means, "o-", markersize=3)
            label(ax, effect.column, answer).set(ylim=limits)
            sections.prediction_ticks(ax.yaxis)
            if effect.kind != "date":
                sections.unit_ticks(ax.xaxis, effect.column)
        if effect.classes:
            legend(ax, lines, [sections.names[k] for k in effect.classes])

    which = "common level" if effect.kind == "category" else "value"
    caption = f"The mean prediction at each {which}, with the other columns left as they are."
    return figure(f"How the prediction moves with {short(effect.column, 60)}", caption, draw, 2.3)


def _along(ax: Axes, effect: Effect) -> Any:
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
    figures = [_search(summary, trials)] if len(trials) > 1 else []
    if summary.winner and sum(score is not None for score in path["scores"]) > 1:
        figures.append(_path(summary, path, summary.winner["family"]))
    return figures


def _search(summary: Summary, trials: list[Trial]) -> Markup:
    trials = sorted(trials, key=lambda row: row["finished"])
    rows = ((row["finished"], row["score"], row["family"]) for row in trials)
    times, scores, families = map(np.array, zip(*rows, strict=True))
    best = (np.maximum if summary.higher_is_better else np.minimum).accumulate(scores)
    # One dreadful trial would squash all the others into a line.
    behind = np.abs(scores - best[-1])
    near = behind <= (8 * np.quantile(behind, 0.75) or np.inf)
    colours = dict(zip(FAMILIES, COLOURS, strict=False))

    def draw(ax: Axes) -> None:
        present = list(dict.fromkeys(families[near]))
        dots = [
            ax.scatter(times[own], scores[own], 20, colours.get(name, INK), linewidths=0, zorder=3)
            for name in present
            for own in [near & (families == name)]
        ]
        ax.set_ylim(ax.get_ylim())
        ax.step(times, best, where="post", color=INK, linewidth=1)
        label(ax, "seconds into the search", metric_name(summary.metric)).set_xlim(left=0)
        plain_ticks(ax.xaxis, ax.yaxis)
        legend(ax, dots, present)

    caption = (
        "Each dot is a trial, and the line is the best so far; "
        f"{better(summary)} is better. "
        "If the line has been flat for a long time, more time would gain little."
        + ("" if near.all() else f" Trials too poor to show: {np.sum(~near)}.")
    )
    return figure("The search over time", caption, draw)


def _path(summary: Summary, path: dict[str, Any], family: str) -> Markup:
    setting, scores, chosen = path["setting"], np.array(path["scores"], float), path["chosen"]

    def draw(ax: Axes) -> None:
        x = positions_along(label(ax, setting, metric_name(summary.metric)), path["values"])
        ax.axvline(x[chosen], **CHANCE)
        ax.plot(x, scores, "o-", markevery=[chosen], markersize=6)

    caption = (
        f"The cross-validated score at each value of the main setting of the best "
        f"{family} trial; the dot marks the value chosen. {_SETTINGS.get(setting, '')}"
    )
    return figure(f"The score against {setting}", caption, draw)
