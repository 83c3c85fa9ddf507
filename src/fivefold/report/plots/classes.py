"""Plots of predicted classes. `names[label]` is a label's display name; for indices, use a list."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgb

from fivefold import metrics
from fivefold.arrays import Array
from fivefold.report.plots.inputs import check_row_arrays
from fivefold.report.style import (
    BLUE,
    LIGHT_GREY,
    ORANGE,
    TEXT_COLOUR,
    add_legend,
    axis_or_new,
    format_compact,
    label_axes,
    set_named_ticks,
    truncate,
)

MAX_CLASSES_DRAWN = 30
_MAX_CLASSES_TO_WRITE_COUNTS = 10
_CELL_CORNERS = 0.47 * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])


def _confusion_counts_and_names(
    y: Any, predictions: Any, sample_weight: Any, names: Any
) -> tuple[Array, Array]:
    y, predictions, weights = check_row_arrays(y, predictions, sample_weight)
    labels = np.union1d(y, predictions)
    shown = np.array([str(one if names is None else names[one]) for one in labels], object)
    return metrics.confusion_matrix(y, predictions, weights, labels), shown


def precision_recall_f1(correct: Array, actual: Array, predicted: Array) -> Array:
    """Stacks precision, recall and F1, from weighted counts of true, actual and predicted
    positives."""
    tops = np.stack([correct, correct, 2 * correct])
    bottoms = np.stack([predicted, actual, actual + predicted])
    return tops / np.where(bottoms > 0, bottoms, np.nan)


def _annotate_cells_with_counts(ax: Axes, counts: Array, shares: Array) -> None:
    roomy, size = len(counts) <= 4, min(13, 4 + 30 / len(counts))
    for (i, j), count in np.ndenumerate(counts):
        whole = 10 <= count < (1e7 if roomy else 1e4)
        text = f"{count:,.0f}" if whole else format_compact(float(f"{count:.2g}"))
        ink = "white" if i == j and shares[i, j] > 0.6 else TEXT_COLOUR
        if count or roomy:
            ax.text(j, i, text, ha="center", va="center", color=ink, size=size)


def confusion_matrix(
    y: Any,
    predictions: Any,
    ax: Axes | None = None,
    *,
    sample_weight: Any = None,
    names: Any = None,
) -> Axes:
    """Plots the count of rows by actual and predicted class.

    With over 30 classes, only the 30 that are most often confused are shown.
    """
    counts, shown = _confusion_counts_and_names(y, predictions, sample_weight, names)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
    confused = counts.sum(axis=0) + counts.sum(axis=1) - 2 * counts.diagonal()
    kept = np.sort(np.argsort(-confused, kind="stable")[:MAX_CLASSES_DRAWN])
    counts, shares, shown = counts[np.ix_(kept, kept)], shares[np.ix_(kept, kept)], shown[kept]
    ax = label_axes(axis_or_new(ax), "predicted", "actual")
    few = len(kept) <= _MAX_CLASSES_TO_WRITE_COUNTS

    actual, predicted = np.nonzero(few | (counts > 0))
    right, depth = actual == predicted, shares[actual, predicted]
    if not few and not right.all():  # with no count in the cells, faint mistakes would be missed
        depth = np.where(right, depth, depth / depth[~right].max())
    colours = np.where(right[:, None], to_rgb(BLUE), to_rgb(ORANGE))
    colours[depth == 0] = to_rgb("#8793a3")
    cells = np.column_stack([predicted, actual])[:, None] + _CELL_CORNERS
    tints = 1 - (0.08 + 0.92 * depth[:, None]) * (1 - colours)
    ax.add_collection(PolyCollection(list(cells), facecolors=tints.clip(0, 1)))
    if few:
        _annotate_cells_with_counts(ax, counts, shares)

    small = {} if len(kept) <= 16 else {"size": 7}
    crowded = len(kept) * max(len(truncate(name, 18)) for name in shown) > (30 if few else 32)
    turned = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if few else {"rotation": 90}
    set_named_ticks(ax.xaxis, shown, 26 if few else 14, **small, **(turned if crowded else {}))
    set_named_ticks(ax.yaxis, shown, 26 if few else 14, **small)
    ax.set(xlim=(-0.5, len(kept) - 0.5), ylim=(len(kept) - 0.5, -0.5))
    ax.spines[:].set_visible(False)
    return ax


def scores_by_class(
    y: Any,
    predictions: Any,
    ax: Axes | None = None,
    *,
    sample_weight: Any = None,
    names: Any = None,
) -> Axes:
    """Plots each class's precision, recall and F1, worst first, for at most 30 classes."""
    counts, shown = _confusion_counts_and_names(y, predictions, sample_weight, names)
    scores = precision_recall_f1(counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0))
    kept = np.argsort(scores[2], kind="stable")[:MAX_CLASSES_DRAWN]
    ax, scores, rows = axis_or_new(ax), scores[:, kept], np.arange(len(kept))
    ax.hlines(rows, np.fmin(*scores[:2]), np.fmax(*scores[:2]), color=LIGHT_GREY, linewidth=3)
    marks = [
        ax.plot(values, rows, mark, color=colour, markersize=size)[0]
        for values, mark, colour, size in zip(
            scores, "oD|", (BLUE, ORANGE, TEXT_COLOUR), (6, 3.8, 8), strict=True
        )
    ]
    set_named_ticks(ax.yaxis, shown[kept], 26, **({} if len(kept) <= 16 else {"size": 7}))
    ax.set(
        xlim=(max(-0.03, min(np.nanmin(scores) - 0.03, 0.8)), 1.02), ylim=(len(kept) - 0.4, -0.6)
    )
    add_legend(ax, marks, ["precision", "recall", "F1"])
    return ax
