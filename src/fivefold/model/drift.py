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
from fivefold.model.column_shifts import Shift, significant_shifts
from fivefold.runtime.input_warnings import InputWarnings, batch_to_rows_and_warnings
from fivefold.runtime.pipeline import Pipeline
from fivefold.tables.batches import read_batches
from fivefold.tables.rows import Rows

_FALSE_ALARM_RATE = 0.01  # bounds the probability of finding any shift where there is none
_MIN_SHARE_DIFFERENCE_FOR_DRIFT = 0.1  # with enough rows, any two months differ by more than chance
_MIN_DRIFT_SCORE = 0.04  # distance × weight
# For values that training hardly had: √share × weight, the root mean square change over all rows.
_MIN_NOVEL_VALUE_IMPACT_FOR_DRIFT = 0.06
# A column that changes no prediction may still reveal a fault in the data. At this weight, such a
# column counts as drifted from a distance of 0.8.
_MIN_COLUMN_WEIGHT = 0.05
_MAX_SAMPLE_ROWS = 4000
_MAX_SAMPLE_CELLS = 2_000_000
_MAX_PERTURBED_ROWS = 200  # to measure the weight of one shift
_SUPPRESSED_WARNING_CODES = {"unseen", "empty_column"}  # the drift check measures these itself


def read_batches_for_drift_check(source: Any, pipeline: Pipeline) -> Iterator[Rows]:
    """Yields the rows in batches. After the last, one warning covers all input problems."""
    input_warnings: InputWarnings | None = None
    for batch in read_batches(source, pipeline.layout, pipeline.required_columns):
        rows, batch_warnings = batch_to_rows_and_warnings(batch, pipeline)
        input_warnings = (
            batch_warnings if input_warnings is None else input_warnings + batch_warnings
        )
        yield rows
    if input_warnings is None or not input_warnings.row_count:
        raise InputError("The table has no rows to check.")
    if messages := [
        n.message
        for n in input_warnings.notices(pipeline)
        if n.code not in _SUPPRESSED_WARNING_CODES
    ]:
        warnings.warn(" ".join(messages), stacklevel=5)


def check_drift(
    fitted: Sequence[FittedTarget], importance: Mapping[str, Any], parts: Iterable[Rows]
) -> dict[str, Any]:
    sketch: Sequence[Histogram] = fitted[0].sketch.value
    counts, sample = _bin_counts_and_sample(sketch, parts)
    sketched = [sample.columns[histogram.position] for histogram in sketch]
    default_weights = _weights_from_importance(importance, [column.source for column in sketched])
    total = sum(default_weights[column.source] ** 2 for column in sketched)
    sensitivity = _PredictionSensitivity(fitted, sample)
    entries = {
        name: [_column_drift_entry(None, weight)] for name, weight in default_weights.items()
    }
    for histogram, new, column in zip(sketch, counts, sketched, strict=True):
        # Important columns get more of the significance level, so their tests have more power.
        level = _FALSE_ALARM_RATE * default_weights[column.source] ** 2 / total
        for shift in significant_shifts(histogram, new, column, level):
            if column.name != column.source:
                shift = shift._replace(description=f"In {column.name}, {shift.description}")
            weight = (
                sensitivity.measure_shift_impact(histogram, shift) or default_weights[column.source]
            )
            entries[column.source].append(_column_drift_entry(shift, weight))
    columns = {name: max(own, key=_severity_key) for name, own in entries.items()}
    worst = sorted(columns, key=lambda name: _severity_key(columns[name]), reverse=True)
    return {
        "drifted": [name for name in worst if columns[name]["drifted"]],
        "columns": {name: columns[name] for name in worst},
    }


def _bin_counts_and_sample(
    sketch: Sequence[Histogram], parts: Iterable[Rows]
) -> tuple[list[Array], Rows]:
    """Returns the new rows' counts in each histogram's bins, and a random sample of the rows that
    does not depend on how they were batched."""
    counts: list[Any] = [0] * len(sketch)
    rng, keys, kept = np.random.default_rng(0), np.empty(0), list[Rows]()
    for rows in parts:
        counts = [total + one.bin_counts(rows) for total, one in zip(counts, sketch, strict=True)]
        most = min(_MAX_SAMPLE_ROWS, _MAX_SAMPLE_CELLS // len(rows.columns))
        first = np.argsort(random_keys := rng.random(len(rows)))[:most]
        both = kept[0].concatenate(rows[first]) if kept else rows[first]
        first = np.argsort(keys := np.append(keys, random_keys[first]))[:most]
        keys, kept = keys[first], [both[first].without_unused_texts()]
    return counts, kept[0]


def _column_drift_entry(shift: Shift | None, weight: float) -> dict[str, Any]:
    distance, novel_share = (
        (shift.absolute_share_difference, shift.novel_value_share) if shift else (0.0, 0.0)
    )
    widespread = (
        distance >= _MIN_SHARE_DIFFERENCE_FOR_DRIFT and distance * weight >= _MIN_DRIFT_SCORE
    )
    return {
        "drifted": widespread or novel_share**0.5 * weight >= _MIN_NOVEL_VALUE_IMPACT_FOR_DRIFT,
        "score": distance * weight,
        "distance": distance,
        "weight": weight,
        "change": shift.description if shift else None,
    }


def _severity_key(entry: dict[str, Any]) -> tuple[bool, float]:
    return entry["drifted"], entry["score"]


def _weights_from_importance(importance: Mapping[str, Any], names: list[str]) -> dict[str, float]:
    """Returns each column's weight where none is measured: 1 for the most important column.

    A loss grows as the square of a column's effect, so the weight is the square root of the
    relative importance. A column of unknown importance gets the median weight.
    """
    known = {name: max(loss, 0) for name, loss in importance.items() if loss is not None}
    most = max(known.values(), default=0) or 1
    weights = {name: max((loss / most) ** 0.5, _MIN_COLUMN_WEIGHT) for name, loss in known.items()}
    usual = float(np.median(list(weights.values()))) if weights else 1.0
    return {name: weights.get(name, usual) for name in names}


class _PredictionSensitivity:
    """Measures how far a shift in one column moves the model's predictions."""

    def __init__(self, fitted: Sequence[FittedTarget], sample: Rows) -> None:
        self._fitted, self._sample = fitted, sample

    def measure_shift_impact(self, histogram: Histogram, shift: Shift) -> float | None:
        """Returns the shift's weight; with several targets, the greatest. Returns None if it cannot
        be measured, as for a text, whose values a histogram cannot generate."""
        bins, rng = histogram.bin_indices(self._sample), np.random.default_rng(0)
        moved = np.flatnonzero(shift.share_change_by_bin[bins] > 0)
        left = np.maximum(-shift.share_change_by_bin, 0)
        if not (len(moved) and left.any() and histogram.can_generate_example_values):
            return None
        now, then = (self._sample[moved[:_MAX_PERTURBED_ROWS]] for _ in range(2))
        drawn = rng.choice(len(left), len(then), p=left / left.sum())
        then.values[:, histogram.position] = histogram.example_values(drawn, self._sample, rng)
        weights = [_MIN_COLUMN_WEIGHT]
        for one, usual in zip(self._fitted, self._background_predictions, strict=True):
            new, old = (one.pipeline.raw_predictions(rows).astype(float) for rows in (now, then))
            if variance := np.concatenate([usual, old]).var(axis=0).sum():
                weights.append(float(np.sqrt(np.square(new - old).mean(axis=0).sum() / variance)))
        return max(weights)

    @cached_property
    def _background_predictions(self) -> list[Array]:
        """Each target's predictions for rows like the training rows, as many as are perturbed."""
        each = (one.pipeline.raw_predictions(one.evidence.value.background) for one in self._fitted)
        return [own[np.arange(_MAX_PERTURBED_ROWS) % len(own)] for own in each]
