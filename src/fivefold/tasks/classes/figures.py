"""Figures of a classifier's performance on held-out rows."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from markupsafe import Markup
from matplotlib.axes import Axes

from fivefold.report import plots
from fivefold.report.page import figure
from fivefold.report.plots.classes import MOST_CLASSES
from fivefold.report.style import CHANCE, legend, short
from fivefold.tasks.classes.performance import ClassPerformance, Tally


def _tallies(plot: Callable[..., Axes], tallies: tuple[Tally, ...], names: Sequence[str]) -> Any:
    """A function that draws `plot` for each set of bins. Several curves get a legend."""

    def draw(ax: Axes) -> None:
        lines = []
        for tally in tallies:
            plot(tally.truth, tally.probabilities, ax, sample_weight=tally.weights)
            lines.append(ax.lines[-1])
        if len(tallies) > 1:
            legend(ax, lines, names)
            for chance in set(ax.lines) - set(lines) if plot is plots.precision_recall else ():
                chance.remove()  # one chance line for each class would clutter the plot

    return draw


def _cells(plot: Callable[..., Axes], seen: ClassPerformance, names: Sequence[str]) -> Any:
    return partial(plot, seen.actual, seen.predicted, sample_weight=seen.counts, names=names)


def _confusion(seen: ClassPerformance, names: Sequence[str], height: float) -> Markup:
    caption = "Blue cells count correct predictions; orange cells count mistakes."
    if len(names) > 10:
        caption += " The darkest orange is the commonest mistake, relative to its class's size."
    if len(names) > MOST_CLASSES:
        caption += f" Of {len(names):,} classes, the {MOST_CLASSES} most confused are shown."
    return figure("Confusion matrix", caption, _cells(plots.confusion_matrix, seen, names), height)


def binary_figures(seen: ClassPerformance, names: Sequence[str], threshold: float) -> list[Markup]:
    """The figures for two classes. `names` holds the negative class's name, then the positive
    class's."""
    positive = f"“{short(names[1], 40)}”"

    def by_threshold(ax: Axes) -> None:
        _tallies(plots.scores_by_threshold, seen.rankings, names)(ax)
        ax.axvline(threshold, **CHANCE)

    return [
        _confusion(seen, names, 2.8),
        figure(
            "Precision, recall and F1 by threshold",
            f"The model predicts {positive} above the dashed threshold. Lower the threshold to "
            "find more such rows (recall); raise it for fewer false alarms (precision).",
            by_threshold,
        ),
        figure(
            "ROC curve",
            f"The share of {positive} rows found, against the share of others wrongly flagged. "
            "The top left corner is perfect; the dashed line is chance.",
            _tallies(plots.roc, seen.rankings, names),
        ),
        figure(
            "Precision-recall curve",
            f"How often a prediction of {positive} is right, as more of those rows are found. "
            "The top right corner is perfect; the dashed line is chance.",
            _tallies(plots.precision_recall, seen.rankings, names),
        ),
        figure(
            "Calibration",
            f"On the dashed line, probabilities mean what they say: of rows given 0.7, 70% are "
            f"{positive}. Small dots hold few rows, and stray by chance.",
            _tallies(plots.calibration, (seen.confidence,), names),
        ),
    ]


def multiclass_figures(seen: ClassPerformance, names: Sequence[str]) -> list[Markup]:
    height = 3.0 if len(names) <= 10 else 4.1
    worst = f" Of {len(names):,} classes, the {MOST_CLASSES} worst are shown."
    worst *= len(names) > MOST_CLASSES
    each = "Each class against the rest" + (", pooled." if len(seen.rankings) == 1 else ".")
    return [
        _confusion(seen, names, height),
        figure(
            "Precision, recall and F1 by class",
            "Recall is the share of a class that was found; precision is how often a prediction of "
            f"that class was right. The hardest class is on top.{worst}",
            _cells(plots.scores_by_class, seen, names),
            height,
        ),
        figure(
            "ROC curve",
            f"{each} The top left corner is perfect; the dashed line is chance.",
            _tallies(plots.roc, seen.rankings, names),
        ),
        figure(
            "Precision-recall curve",
            f"{each} The top right corner is perfect: every row found, with no false alarm.",
            _tallies(plots.precision_recall, seen.rankings, names),
        ),
        figure(
            "Calibration",
            "On the dashed line, probabilities mean what they say: of predictions made with 0.7, "
            "70% are right. Small dots hold few rows, and stray by chance.",
            _tallies(plots.calibration, (seen.confidence,), names),
        ),
    ]
