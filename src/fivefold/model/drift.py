"""Finds the columns of new rows that have drifted from the training rows, and how much it matters.

A shift's *weight* is measured on the model. New rows that hold the values which have become more
common are given the values which have become rarer. The weight is the root mean square change in
their predictions, in standard deviations of the predictions.
"""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import InputError
from fivefold.fitted.sketch import Histogram
from fivefold.fitted.target import FittedTarget
from fivefold.model.shifts import Shift, shifts
from fivefold.runtime.input_warnings import InputWarnings, read_batch
from fivefold.runtime.pipeline import Pipeline
from fivefold.tables.batches import batches
from fivefold.tables.rows import Rows

_FALSE_ALARM = 0.01  # bounds the probability of finding any shift where there is none
_LEAST_DISTANCE = 0.1  # with enough rows, any two months differ by more than chance
_LEAST_SCORE = 0.04  # distance × weight
# For values that training hardly had: √share × weight, the root mean square change over all rows.
_LEAST_STRANGE = 0.06
# A column that changes no prediction may still reveal a fault in the data. At this weight, such a
# column counts as drifted from a distance of 0.8.
_LEAST_WEIGHT = 0.05
_KEPT_ROWS = 4000
_KEPT_CELLS = 2_000_000
_MOVED_ROWS = 200  # to measure the weight of one shift
_MEASURED_HERE = {"unseen", "empty_column"}  # the drift check measures these itself


def checked_rows(source: Any, pipeline: Pipeline) -> Iterator[Rows]:
    """Yields the rows in batches. After the last, one warning covers all input problems."""
    odd: InputWarnings | None = None
    for batch in batches(source, pipeline.layout, pipeline.needed):
        rows, found = read_batch(batch, pipeline)
        odd = found if odd is None else odd + found
        yield rows
    if odd is None or not odd.rows:
        raise InputError("The table has no rows to check.")
    if said := [n.message for n in odd.notices(pipeline) if n.code not in _MEASURED_HERE]:
        warnings.warn(" ".join(said), stacklevel=5)


def check(
    fitted: Sequence[FittedTarget], importance: Mapping[str, Any], parts: Iterable[Rows]
) -> dict[str, Any]:
    sketch: Sequence[Histogram] = fitted[0].sketch.value
    counts, sample = _counted(sketch, parts)
    sketched = [sample.columns[histogram.position] for histogram in sketch]
    usual = _by_importance(importance, [column.source for column in sketched])
    total, moves = sum(usual[column.source] ** 2 for column in sketched), _Moves(fitted, sample)
    entries = {name: [_entry(None, weight)] for name, weight in usual.items()}
    for histogram, new, column in zip(sketch, counts, sketched, strict=True):
        # Important columns get more of the significance level, so their tests have more power.
        level = _FALSE_ALARM * usual[column.source] ** 2 / total
        for shift in shifts(histogram, new, column, level):
            if column.name != column.source:
                shift = shift._replace(words=f"In {column.name}, {shift.words}")
            weight = moves.weight(histogram, shift) or usual[column.source]
            entries[column.source].append(_entry(shift, weight))
    columns = {name: max(own, key=_gravity) for name, own in entries.items()}
    worst = sorted(columns, key=lambda name: _gravity(columns[name]), reverse=True)
    return {
        "drifted": [name for name in worst if columns[name]["drifted"]],
        "columns": {name: columns[name] for name in worst},
    }


def _counted(sketch: Sequence[Histogram], parts: Iterable[Rows]) -> tuple[list[Array], Rows]:
    """Returns the new rows' counts in each histogram's bins, and a random sample of the rows that
    does not depend on how they were batched."""
    counts: list[Any] = [0] * len(sketch)
    rng, keys, kept = np.random.default_rng(0), np.empty(0), list[Rows]()
    for rows in parts:
        counts = [total + one.count(rows) for total, one in zip(counts, sketch, strict=True)]
        most = min(_KEPT_ROWS, _KEPT_CELLS // len(rows.columns))
        first = np.argsort(luck := rng.random(len(rows)))[:most]
        both = kept[0].joined(rows[first]) if kept else rows[first]
        first = np.argsort(keys := np.append(keys, luck[first]))[:most]
        keys, kept = keys[first], [both[first].compact()]
    return counts, kept[0]


def _entry(shift: Shift | None, weight: float) -> dict[str, Any]:
    distance, strange = (shift.distance, shift.strange) if shift else (0.0, 0.0)
    widespread = distance >= _LEAST_DISTANCE and distance * weight >= _LEAST_SCORE
    return {
        "drifted": widespread or strange**0.5 * weight >= _LEAST_STRANGE,
        "score": distance * weight,
        "distance": distance,
        "weight": weight,
        "change": shift.words if shift else None,
    }


def _gravity(entry: dict[str, Any]) -> tuple[bool, float]:
    return entry["drifted"], entry["score"]


def _by_importance(importance: Mapping[str, Any], names: list[str]) -> dict[str, float]:
    """Returns each column's weight where none is measured: 1 for the most important column.

    A loss grows as the square of a column's effect, so the weight is the square root of the
    relative importance. A column of unknown importance gets the median weight.
    """
    known = {name: max(loss, 0) for name, loss in importance.items() if loss is not None}
    most = max(known.values(), default=0) or 1
    weights = {name: max((loss / most) ** 0.5, _LEAST_WEIGHT) for name, loss in known.items()}
    usual = float(np.median(list(weights.values()))) if weights else 1.0
    return {name: weights.get(name, usual) for name in names}


class _Moves:
    """Measures how far a shift in one column moves the model's predictions."""

    def __init__(self, fitted: Sequence[FittedTarget], sample: Rows) -> None:
        self._fitted, self._sample = fitted, sample

    def weight(self, histogram: Histogram, shift: Shift) -> float | None:
        """Returns the shift's weight; with several targets, the greatest. Returns None if it cannot
        be measured, as for a text, whose values a histogram cannot generate."""
        bins, rng = histogram.bins(self._sample), np.random.default_rng(0)
        moved, left = np.flatnonzero(shift.surplus[bins] > 0), np.maximum(-shift.surplus, 0)
        if not (len(moved) and left.any() and histogram.has_examples):
            return None
        now, then = (self._sample[moved[:_MOVED_ROWS]] for _ in range(2))
        drawn = rng.choice(len(left), len(then), p=left / left.sum())
        then.values[:, histogram.position] = histogram.examples(drawn, self._sample, rng)
        weights = [_LEAST_WEIGHT]
        for one, usual in zip(self._fitted, self._usual, strict=True):
            new, old = (one.pipeline.predict(rows).astype(float) for rows in (now, then))
            if variance := np.concatenate([usual, old]).var(axis=0).sum():
                weights.append(float(np.sqrt(np.square(new - old).mean(axis=0).sum() / variance)))
        return max(weights)

    @cached_property
    def _usual(self) -> list[Array]:
        """Each target's predictions for rows like the training rows, as many as are perturbed."""
        each = (one.pipeline.predict(one.evidence.value.background) for one in self._fitted)
        return [own[np.arange(_MOVED_ROWS) % len(own)] for own in each]
