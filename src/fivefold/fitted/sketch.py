"""A sketch of the training rows, for detecting drift: a small histogram of each column.

The sketch holds no row, and its bin edges lie between the values that were seen.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from fivefold.arrays import Array
from fivefold.tables.levels import hash_name
from fivefold.tables.rows import UNSEEN_LEVEL, Rows
from fivefold.tables.units import SECONDS_PER_DAY

HistogramMeasure = Literal["presence", "date", "value", "level", "length", "vocabulary"]

MIN_POINT_MASS_SHARE = 0.2  # one value this common would hide a change in the other values
# Sketching uses up budget, so it takes a sample. Shares are accurate to a few percentage points.
_MAX_SAMPLE_ROWS = 20_000
_MAX_SAMPLE_CELLS = 600_000
_MAX_SAMPLE_TEXTS = 1000  # shared among all the text columns
_MIN_TEXTS_PER_COLUMN = 200
_MAX_CHARS_PER_TEXT = 400
_MAX_COLUMNS = 300  # a wider table keeps its most important columns
_MAX_NUMERIC_BINS = 24
_MIN_ROWS_PER_BIN_OR_WORD = 5
_MAX_LEVEL_BINS = 2000  # the commonest levels get a bin each, and the others share one
RANGE_MARGIN_SHARE = 0.05  # values this share of the range beyond its ends get their own bins
_MAX_COMMON_WORDS = 100
_SECONDS_PER_COLUMN = 1.2e-3
_SECONDS_PER_TEXT_COLUMN = 0.03
_WORD_PATTERN = re.compile(r"\w+")


@dataclass(frozen=True, eq=False)
class Histogram:
    """Counts of one column's training values. The bins lie below, between and above the `edges`,
    and a last bin holds missing values.

    A category has a bin for unseen levels, one for each common level, and one for the rest. A date
    column has a bin for its training range and one for the start of 1970. File format 2 kept only
    whether a date was present.
    """

    position: int  # the column's position in the rows
    measure: HistogramMeasure
    edges: Array
    words: tuple[str, ...] = ()  # the common words, for "vocabulary"; hashed from file format 3
    counts: Array = field(default_factory=lambda: np.empty(0))  # of the training rows
    design_effect: float = 1.0  # how many rows are as informative as one independent row
    novelty: float = 0.0  # the share of new rows that is expected to have an unseen level

    def bin_indices(self, rows: Rows) -> Array:
        values = _measured_value_per_row(rows, self.position, self.measure, self.words)
        return np.where(np.isnan(values), len(self.edges) + 1, np.searchsorted(self.edges, values))

    def bin_counts(self, rows: Rows) -> Array:
        return np.bincount(self.bin_indices(rows), minlength=len(self.edges) + 2)

    @property
    def can_generate_example_values(self) -> bool:
        return self.measure in ("value", "level", "date") and len(self.edges) > 0

    def example_values(self, bins: Array, rows: Rows, rng: np.random.Generator) -> Array:
        """Returns an example value from each of these bins. For a numeric column, the value is
        taken from `rows` if any of them falls in the bin."""
        edges = self.edges
        low, high = (np.append(ends, np.nan) for ends in ([edges[0], *edges], [*edges, edges[-1]]))
        if self.measure == "date":
            return low[bins] + (high - low)[bins] * rng.random(len(bins))
        if self.measure == "level":
            return np.where(bins == 0, UNSEEN_LEVEL, np.ceil(low[bins]))
        values = (low + high) / 2
        values[self.bin_indices(rows)] = rows.values[:, self.position]
        return values[bins]


def build_drift_histograms(
    rows: Rows, units: Array, importance: Mapping[str, Any]
) -> tuple[Histogram, ...]:
    """Builds the histograms of the training rows. `units` gives each row's group of dependent rows,
    and `importance` lists the columns from the most important down."""
    sources = rows.positions_by_source()
    positions = [j for name in dict.fromkeys([*importance, *sources]) for j in sources[name]]
    positions = positions[:_MAX_COLUMNS]
    count = min(len(rows), _MAX_SAMPLE_ROWS, _MAX_SAMPLE_CELLS // len(positions))
    order = np.random.default_rng(0).choice(len(rows), count, replace=False)
    units = np.unique(units[order], return_inverse=True)[1]
    texts = max(
        _MAX_SAMPLE_TEXTS // max(len(rows.column_positions("text")), 1), _MIN_TEXTS_PER_COLUMN
    )
    sketch = []
    for position in positions:
        column = rows.columns[position]
        some = slice(texts if column.kind == "text" else None)
        sample = Rows((column,), rows.values[order[some], position, None], rows.texts)
        for empty in _empty_histograms(sample):
            bins = empty.bin_indices(sample)
            counts = np.bincount(bins, minlength=len(empty.edges) + 2)
            effect = _design_effect(bins, counts, units[some])
            novelty = (
                _unseen_level_rate(sample.values[:, 0], units) if empty.measure == "level" else 0.0
            )
            counted = replace(empty, counts=counts, design_effect=effect, novelty=novelty)
            sketch.append(replace(counted, position=position))
    return tuple(sketch)


def estimated_sketch_seconds(rows: Rows) -> float:
    """Estimates the time needed to sketch these rows, without measuring it."""
    return _SECONDS_PER_COLUMN * min(
        len(rows.columns), _MAX_COLUMNS
    ) + _SECONDS_PER_TEXT_COLUMN * len(rows.column_positions("text"))


def _empty_histograms(sample: Rows) -> Iterator[Histogram]:
    """Yields the histograms for a sample of one column, with bins but as yet no counts."""
    [column], values = sample.columns, sample.values[:, 0]
    if column.kind == "date":
        span = [np.nanmin(values), np.nanmax(values)] if np.isfinite(values).any() else [0, 0]
        earliest = span[0] - RANGE_MARGIN_SHARE * np.ptp(span) - SECONDS_PER_DAY
        yield Histogram(
            0,
            "date",
            np.unique([earliest, span[1] + SECONDS_PER_DAY, -SECONDS_PER_DAY, SECONDS_PER_DAY]),
        )
    elif column.kind == "category":
        yield Histogram(
            0, "level", UNSEEN_LEVEL / 2 + np.arange(min(len(column.levels), _MAX_LEVEL_BINS) + 1)
        )
    elif column.kind == "text":
        # Each text counts once, so that a repeated one cannot reveal its words.
        distinct = dict.fromkeys(sample.text_column(0))
        texts = Counter(word for text in distinct for word in sorted(set(_split_into_words(text))))
        common = texts.most_common(_MAX_COMMON_WORDS)
        words = tuple(
            sorted(hash_name(word) for word, count in common if count >= _MIN_ROWS_PER_BIN_OR_WORD)
        )
        yield Histogram(0, "length", _bin_edges(_measured_value_per_row(sample, 0, "length", ())))
        yield Histogram(
            0,
            "vocabulary",
            _bin_edges(_measured_value_per_row(sample, 0, "vocabulary", words)),
            words,
        )
    else:
        yield Histogram(0, "value", _bin_edges(values))


def _split_into_words(text: str) -> list[str]:
    return _WORD_PATTERN.findall(text[:_MAX_CHARS_PER_TEXT].lower())


def _measured_value_per_row(
    rows: Rows, position: int, measure: HistogramMeasure, words: tuple[str, ...]
) -> Array:
    values = rows.values[:, position]
    if measure == "length":
        sizes = [len(text) for text in rows.text_column(position)]
    elif measure == "vocabulary":
        texts, known = list(map(_split_into_words, rows.text_column(position))), set(words)
        common = {word for word in set().union(*texts) if word in known or hash_name(word) in known}
        sizes = [
            100 * sum(map(common.__contains__, text_words)) // max(len(text_words), 1)
            for text_words in texts
        ]
    else:
        return values
    return np.where(np.isnan(values), np.nan, sizes)


def _bin_edges(values: Array) -> Array:
    """Returns the edges of equal-count bins. A very common value gets a bin of its own, and so do
    the values beyond each end of the range."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if not len(distinct):
        return distinct
    margin = RANGE_MARGIN_SHARE * (np.ptp(distinct) or abs(distinct[0]) or 1)
    between = (distinct[:-1] + distinct[1:]) / 2
    edges = np.concatenate([[distinct[0] - margin], between, [distinct[-1] + margin]])
    chosen = [0, len(distinct)]
    if counts[pile := int(counts.argmax())] >= MIN_POINT_MASS_SHARE * counts.sum():
        chosen, counts[pile] = [*chosen, pile, pile + 1], 0
    bins = int(np.clip(counts.sum() // _MIN_ROWS_PER_BIN_OR_WORD, 1, _MAX_NUMERIC_BINS))
    after = np.searchsorted(counts.cumsum(), np.arange(1, bins) * counts.sum() / bins) + 1
    return edges[np.union1d(chosen, after)]


def _design_effect(bins: Array, counts: Array, units: Array) -> float:
    """Returns Kish's design effect: the variance of a share when rows come in groups, divided by
    its variance when rows are independent."""
    middle = int(np.searchsorted(counts.cumsum(), len(bins) / 2))
    effects = [1.0]
    for chosen in (bins < middle, bins <= middle, bins == len(counts) - 1):
        if 0 < (share := chosen.mean()) < 1:
            totals = np.bincount(units, chosen - share)
            effects.append(np.square(totals).sum() / (len(bins) * share * (1 - share)))
    return float(max(effects))


def _unseen_level_rate(codes: Array, units: Array) -> float:
    """Returns the Good-Turing estimate of how often a new row has an unseen level: the share of
    rows whose level occurs in no other group."""
    present = codes >= 0
    codes, units = codes[present].astype(np.intp), units[present]
    if not len(codes):
        return 1.0
    one_unit = np.zeros(codes.max() + 1, units.dtype)
    one_unit[codes] = units
    shared = np.bincount(codes, units != one_unit[codes]) > 0
    return float(1 - shared[codes].mean())
