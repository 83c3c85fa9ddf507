"""Which columns of new rows have drifted from the training rows, and how much that matters.

A column's *distance* is the largest difference between the new and the training rows in the share
that lies in any one range or set of levels, among those that chance does not explain.
"""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import InputError
from fivefold.fitted.sketch import PILE, Histogram
from fivefold.runtime.input_warnings import InputWarnings, read_batch
from fivefold.runtime.pipeline import Pipeline
from fivefold.tables.batches import batches
from fivefold.tables.levels import shown
from fivefold.tables.names import listed
from fivefold.tables.rows import Column

_FALSE_ALARM = 0.01  # a bound on the chance that rows from the same source show any distance
_LEAST_DISTANCE = 0.1  # with enough rows, any two months differ by more than chance
_LEAST_SCORE = 0.04  # distance × weight
# Importance is measured among values like training's, so it cannot excuse a column that has left
# them altogether. At this weight, a column that seemed useless drifts at a distance of 0.8.
_LEAST_WEIGHT = 0.05
_MEASURED_HERE = {"unseen", "empty_column"}  # so `predict`'s warnings of them are not repeated
_SUBJECTS = {
    "value": "values are",
    "length": "texts have a length",
    "vocabulary": "texts have a percentage of common words",
}


class Change(NamedTuple):
    distance: float = 0.0
    words: str | None = None


class View(NamedTuple):
    """One way to compare: counts of the training and the new rows, and sets of their bins."""

    old: Array
    new: Array
    sets: Array  # bool [sets, bins]
    choices: Array | float  # for each set, the number of such sets that it could have been
    phrase: Callable[[Array], str]  # of a set, to follow "40% of"


def check(
    pipeline: Pipeline, sketch: Sequence[Histogram], importance: Mapping[str, Any], source: Any
) -> dict[str, Any]:
    counts: list[Any] = [0] * len(sketch)
    odd: InputWarnings | None = None
    for batch in batches(source, pipeline.layout, pipeline.needed):
        rows, found = read_batch(batch, pipeline)
        counts = [total + one.count(rows) for total, one in zip(counts, sketch, strict=True)]
        odd = found if odd is None else odd + found
    if odd is None or not odd.rows:
        raise InputError("The table has no rows to check.")
    if said := [n.message for n in odd.notices(pipeline) if n.code not in _MEASURED_HERE]:
        warnings.warn(" ".join(said), stacklevel=3)

    sketched = [rows.columns[histogram.position] for histogram in sketch]
    weights = _weights(importance, [column.source for column in sketched])
    total = sum(weights[column.source] ** 2 for column in sketched)
    changes: dict[str, Change] = {}
    for histogram, new, column in zip(sketch, counts, sketched, strict=True):
        views = list(_views(histogram, new, column))
        # The columns that matter most get most of the level, and so are tested most keenly.
        level = _FALSE_ALARM * weights[column.source] ** 2 / (total * len(views))
        own = [_largest_change(view, histogram.design_effect, level) for view in views]
        best = max(own, key=lambda change: change.distance)
        if best.words and column.name != column.source:
            best = best._replace(words=f"In {column.name}, {best.words}")
        if best.distance >= changes.get(column.source, Change()).distance:
            changes[column.source] = best
    columns = {name: _entry(change, weights[name]) for name, change in changes.items()}
    worst = sorted(
        columns, key=lambda name: (not columns[name]["drifted"], -columns[name]["score"])
    )
    return {
        "drifted": [name for name in worst if columns[name]["drifted"]],
        "columns": {name: columns[name] for name in worst},
    }


def _entry(change: Change, weight: float) -> dict[str, Any]:
    score = change.distance * weight
    return {
        "drifted": change.distance >= _LEAST_DISTANCE and score >= _LEAST_SCORE,
        "score": score,
        "distance": change.distance,
        "weight": weight,
        "change": change.words,
    }


def _weights(importance: Mapping[str, Any], names: list[str]) -> dict[str, float]:
    """1 for the most important. A loss grows as the square of a column's effect, hence the root.

    A column whose importance was not measured gets the median weight.
    """
    known = {name: max(loss, 0) for name, loss in importance.items() if loss is not None}
    most = max(known.values(), default=0) or 1
    weights = {name: max((loss / most) ** 0.5, _LEAST_WEIGHT) for name, loss in known.items()}
    usual = float(np.median(list(weights.values()))) if weights else 1.0
    return {name: weights.get(name, usual) for name in names}


def _views(histogram: Histogram, counts: Array, column: Column) -> Iterator[View]:
    old, new = histogram.counts[:-1], counts[:-1]
    yield _either(histogram.counts[-1], old.sum(), counts[-1], new.sum(), "cells are missing")
    if histogram.measure == "level":
        yield from _of_levels(old, new, histogram.novelty, column.levels)
    elif histogram.measure != "presence":
        yield from _of_ranges(old, new, histogram.edges, _SUBJECTS[histogram.measure])


def _either(old: float, old_rest: float, new: float, new_rest: float, words: str) -> View:
    counts = np.array([old, old_rest]), np.array([new, new_rest])
    return View(*counts, np.array([[True, False]]), 1, lambda _: words)


def _of_levels(old: Array, new: Array, novelty: float, levels: Sequence[str]) -> Iterator[View]:
    """Some unseen levels are to be expected, and fewer than that is no drift."""
    if new[0] > novelty * new.sum():
        expected = novelty * old.sum(), (1 - novelty) * old.sum()
        yield _either(*expected, new[0], new[1:].sum(), "values are new levels")
    old, new = (np.append(counts[1:-1], counts[0] + counts[-1]) for counts in (old, new))

    def phrase(chosen: Array) -> str:
        common = [shown(levels[j]) for j in np.flatnonzero(chosen[:-1]).tolist()]
        parts = [listed(common)] if common else []
        return "values are " + " or ".join([*parts, "rare"] if chosen[-1] else parts)

    sets = np.vstack([np.eye(len(old), dtype=bool), new * old.sum() > old * new.sum()])
    yield View(old, new, sets, 2 * np.append(np.full(len(old), len(old)), 2.0 ** len(old)), phrase)


def _of_ranges(old: Array, new: Array, edges: Array, subject: str) -> Iterator[View]:
    """Most changes are shifts, so the few ranges with an open end get half of the level."""
    first, last = np.triu_indices(len(old))
    bins = np.arange(len(old))
    sets = (first[:, None] <= bins) & (bins <= last[:, None])
    choices = 2 * np.where(sets[:, 0] | sets[:, -1], len(old), len(sets))

    def span(chosen: Array) -> str:
        low, high = np.flatnonzero(chosen)[[0, -1]]
        if low == 0 or high == len(edges):
            return f"above {_shown(edges[low - 1])}" if low else f"below {_shown(edges[high])}"
        return f"between {_shown(edges[low - 1])} and {_shown(edges[high])}"

    yield View(old, new, sets, choices, lambda chosen: f"{subject} {span(chosen)}")
    if old.max() >= PILE * old.sum():
        rest = bins != old.argmax()
        aside = subject.replace(" ", ", the commonest aside, ", 1)
        yield View(old * rest, new * rest, sets, choices, lambda chosen: f"{aside} {span(chosen)}")


def _shown(edge: float) -> str:
    return f"{edge:,.0f}" if 1e4 <= abs(edge) < 1e15 else f"{edge:.5g}"


def _largest_change(view: View, design_effect: float, level: float) -> Change:
    """For each of the choices, a G statistic so large has a chance below about exp(−G / 2)."""
    totals = np.array([[view.old.sum()], [view.new.sum()]], float)
    if not totals.all():
        return Change()
    inside = np.array([view.old, view.new], float) @ view.sets.T
    seen = np.array([inside, totals - inside])  # [in or out, old or new, sets]
    expected = seen.sum(axis=1, keepdims=True) * totals / totals.sum()
    ratios = np.divide(seen, expected, out=np.ones_like(seen), where=seen > 0)
    half_g = (seen * np.log(ratios)).sum(axis=(0, 1)) / design_effect
    old, new = inside / totals
    distances = np.abs(new - old) * (half_g > np.log(view.choices / level))
    if not distances.any():
        return Change()
    best = np.lexsort((new > old, distances.round(9)))[-1]  # of two, say where the rows have gone
    phrase = view.phrase(view.sets[best])
    words = f"{new[best]:.0%} of {phrase}, against {old[best]:.0%} in training"
    return Change(float(distances[best]), words)
