"""The look that the examples' pictures share. Nothing here is about learning."""

import matplotlib.pyplot as plt
import numpy as np

INK, MUTED, GREY = "#1c2430", "#5d6877", "#9aa4b1"
COLOURS = ["#2563b0", "#d9711a", "#1a8f73", "#b04a94", "#6b5bd0"]
COLOURS += ["#8c7a1c", "#c4423f", "#3fa3c9", INK, GREY]

plt.rcParams.update(
    {
        "font.size": 9.5,
        "text.color": INK,
        "axes.titlesize": 10.5,
        "axes.titlelocation": "left",
        "axes.labelcolor": MUTED,
        "axes.edgecolor": GREY,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.prop_cycle": plt.cycler(color=COLOURS),
        "xtick.color": MUTED,
        "ytick.color": MUTED,
        "lines.linewidth": 1.7,
        "legend.frameon": False,
        "figure.constrained_layout.use": True,
        "figure.constrained_layout.w_pad": 0.08,
        "figure.constrained_layout.h_pad": 0.08,
        "savefig.dpi": 110,
    }
)


def panels(columns, rows=1, height=3.1, **options):
    """A figure as wide as a page, and its axes."""
    return plt.subplots(rows, columns, figsize=(9.5, height * rows), **options)


def digit_map(ax, points, digits, size=2.4):
    """Rows as dots in a plane, with each digit written at the middle of its own."""
    for digit, colour in zip(np.unique(digits), COLOURS, strict=False):
        own = points[digits == digit]
        ax.plot(*own.T, "o", color=colour, markersize=size, markeredgewidth=0, alpha=0.6)
        disc = {"boxstyle": "circle,pad=0.15", "facecolor": "white", "edgecolor": colour}
        ax.text(*np.median(own, axis=0), digit, ha="center", va="center", weight="bold", bbox=disc)
    ax.set_axis_off()
