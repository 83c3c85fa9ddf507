"""Figures of a classifier's performance on held-out rows."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from markupsafe import Markup
from matplotlib.axes import Axes

from fivefold.report import plots
from fivefold.report.page import captioned_figure_html
from fivefold.report.plots.classes import MAX_CLASSES_DRAWN
from fivefold.report.style import REFERENCE_LINE_STYLE, add_legend, truncate
from fivefold.tasks.classes.performance import ClassPerformance, ProbabilityBins


def _curve_plotter(
    plot: Callable[..., Axes], bins_by_curve: tuple[ProbabilityBins, ...], names: Sequence[str]
) -> Any:
    """A function that draws `plot` for each set of bins. Several curves get a legend."""

    def draw(ax: Axes) -> None:
        lines = []
        for bins in bins_by_curve:
            plot(bins.truth, bins.probabilities, ax, sample_weight=bins.weights)
            lines.append(ax.lines[-1])
        if len(bins_by_curve) > 1:
            add_legend(ax, lines, names)
            for chance in set(ax.lines) - set(lines) if plot is plots.precision_recall else ():
                chance.remove()  # one chance line for each class would clutter the plot

    return draw


def _confusion_counts_plotter(
    plot: Callable[..., Axes], performance: ClassPerformance, names: Sequence[str]
) -> Any:
    return partial(
        plot,
        performance.actual,
        performance.predicted,
        sample_weight=performance.counts,
        names=names,
    )


def _confusion_figure(performance: ClassPerformance, names: Sequence[str], height: float) -> Markup:
    caption = "Blue cells count correct predictions; orange cells count mistakes."
    if len(names) > 10:
        caption += " The darkest orange is the commonest mistake, relative to its class's size."
    if len(names) > MAX_CLASSES_DRAWN:
        caption += f" Of {len(names):,} classes, the {MAX_CLASSES_DRAWN} most confused are shown."
    return captioned_figure_html(
        "Confusion matrix",
        caption,
        _confusion_counts_plotter(plots.confusion_matrix, performance, names),
        height,
    )


def binary_figures(
    performance: ClassPerformance, names: Sequence[str], threshold: float
) -> list[Markup]:
    """The figures for two classes. `names` holds the negative class's name, then the positive
    class's."""
    positive = f"“{truncate(names[1], 40)}”"

    def by_threshold(ax: Axes) -> None:
        _curve_plotter(plots.scores_by_threshold, performance.rankings, names)(ax)
        ax.axvline(threshold, **REFERENCE_LINE_STYLE)

    return [
        _confusion_figure(performance, names, 2.8),
        captioned_figure_html(
            "Precision, recall and F1 by threshold",
            f"The model predicts {positive} above the dashed threshold. Lower the threshold to "
            "find more such rows (recall); raise it for fewer false alarms (precision).",
            by_threshold,
        ),
        captioned_figure_html(
            "ROC curve",
            f"The share of {positive} rows found, against the share of others wrongly flagged. "
            "The top left corner is perfect; the dashed line is chance.",
            _curve_plotter(plots.roc, performance.rankings, names),
        ),
        captioned_figure_html(
            "Precision-recall curve",
            f"How often a prediction of {positive} is right, as more of those rows are found. "
            "The top right corner is perfect; the dashed line is chance.",
            _curve_plotter(plots.precision_recall, performance.rankings, names),
        ),
        captioned_figure_html(
            "Calibration",
            f"On the dashed line, probabilities mean what they say: of rows given 0.7, 70% are "
            f"{positive}. Small dots hold few rows, and stray by chance.",
            _curve_plotter(plots.calibration, (performance.confidence,), names),
        ),
    ]


def multiclass_figures(performance: ClassPerformance, names: Sequence[str]) -> list[Markup]:
    height = 3.0 if len(names) <= 10 else 4.1
    worst = f" Of {len(names):,} classes, the {MAX_CLASSES_DRAWN} worst are shown."
    worst *= len(names) > MAX_CLASSES_DRAWN
    each = "Each class against the rest" + (", pooled." if len(performance.rankings) == 1 else ".")
    return [
        _confusion_figure(performance, names, height),
        captioned_figure_html(
            "Precision, recall and F1 by class",
            "Recall is the share of a class that was found; precision is how often a prediction of "
            f"that class was right. The hardest class is on top.{worst}",
            _confusion_counts_plotter(plots.scores_by_class, performance, names),
            height,
        ),
        captioned_figure_html(
            "ROC curve",
            f"{each} The top left corner is perfect; the dashed line is chance.",
            _curve_plotter(plots.roc, performance.rankings, names),
        ),
        captioned_figure_html(
            "Precision-recall curve",
            f"{each} The top right corner is perfect: every row found, with no false alarm.",
            _curve_plotter(plots.precision_recall, performance.rankings, names),
        ),
        captioned_figure_html(
            "Calibration",
            "On the dashed line, probabilities mean what they say: of predictions made with 0.7, "
            "70% are right. Small dots hold few rows, and stray by chance.",
            _curve_plotter(plots.calibration, (performance.confidence,), names),
        ),
    ]
