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
from fivefold.tables.levels import tag
from fivefold.tables.rows import UNSEEN, Rows
from fivefold.tables.units import DAY

Measure = Literal["presence", "date", "value", "level", "length", "vocabulary"]

PILE = 0.2  # one value this common would hide a change in the other values
# Sketching uses up budget, so it takes a sample. Shares are accurate to a few percentage points.
_ROWS = 20_000
_CELLS = 600_000
_TEXTS = 1000  # shared among all the text columns
_FEWEST_TEXTS = 200
_LETTERS = 400
_FEATURES = 300  # a wider table keeps its most important columns
_BINS = 24
_FEWEST = 5
_LEVELS = 2000  # the commonest levels get a bin each, and the others share one
MARGIN = 0.05  # values this share of the range beyond its ends get their own bins
_COMMON_WORDS = 100
_A_FEATURE = 1.2e-3
_A_TEXT = 0.03
_WORD = re.compile(r"\w+")


@dataclass(frozen=True, eq=False)
class Histogram:
    """Counts of one column's training values. The bins lie below, between and above the `edges`,
    and a last bin holds missing values.

    A category has a bin for unseen levels, one for each common level, and one for the rest. A date
    column has a bin for its training range and one for the start of 1970. File format 2 kept only
    whether a date was present.
    """

    position: int  # the column's position in the rows
    measure: Measure
    edges: Array
    words: tuple[str, ...] = ()  # the common words, for "vocabulary"; hashed from file format 3
    counts: Array = field(default_factory=lambda: np.empty(0))  # of the training rows
    design_effect: float = 1.0  # how many rows are as informative as one independent row
    novelty: float = 0.0  # the share of new rows that is expected to have an unseen level

    def bins(self, rows: Rows) -> Array:
        values = _measured(rows, self.position, self.measure, self.words)
        return np.where(np.isnan(values), len(self.edges) + 1, np.searchsorted(self.edges, values))

    def count(self, rows: Rows) -> Array:
        return np.bincount(self.bins(rows), minlength=len(self.edges) + 2)

    @property
    def has_examples(self) -> bool:
        return self.measure in ("value", "level", "date") and len(self.edges) > 0

    def examples(self, bins: Array, rows: Rows, rng: np.random.Generator) -> Array:
        """Returns an example value from each of these bins. For a numeric column, the value is
        taken from `rows` if any of them falls in the bin."""
        edges = self.edges
        low, high = (np.append(own, np.nan) for own in ([edges[0], *edges], [*edges, edges[-1]]))
        if self.measure == "date":
            return low[bins] + (high - low)[bins] * rng.random(len(bins))
        if self.measure == "level":
            return np.where(bins == 0, UNSEEN, np.ceil(low[bins]))
        values = (low + high) / 2
        values[self.bins(rows)] = rows.values[:, self.position]
        return values[bins]


def sketch_of(rows: Rows, units: Array, importance: Mapping[str, Any]) -> tuple[Histogram, ...]:
    """Builds the histograms of the training rows. `units` gives each row's group of dependent rows,
    and `importance` lists the columns from the most important down."""
    sources = rows.sources()
    positions = [j for name in dict.fromkeys([*importance, *sources]) for j in sources[name]]
    positions = positions[:_FEATURES]
    count = min(len(rows), _ROWS, _CELLS // len(positions))
    order = np.random.default_rng(0).choice(len(rows), count, replace=False)
    units = np.unique(units[order], return_inverse=True)[1]
    texts = max(_TEXTS // max(len(rows.positions("text")), 1), _FEWEST_TEXTS)
    sketch = []
    for position in positions:
        column = rows.columns[position]
        some = slice(texts if column.kind == "text" else None)
        sample = Rows((column,), rows.values[order[some], position, None], rows.texts)
        for blank in _histograms(sample):
            bins = blank.bins(sample)
            counts = np.bincount(bins, minlength=len(blank.edges) + 2)
            effect = _design_effect(bins, counts, units[some])
            novelty = _novelty(sample.values[:, 0], units) if blank.measure == "level" else 0.0
            counted = replace(blank, counts=counts, design_effect=effect, novelty=novelty)
            sketch.append(replace(counted, position=position))
    return tuple(sketch)


def sketch_seconds(rows: Rows) -> float:
    """Estimates the time needed to sketch these rows, without measuring it."""
    return _A_FEATURE * min(len(rows.columns), _FEATURES) + _A_TEXT * len(rows.positions("text"))


def _histograms(sample: Rows) -> Iterator[Histogram]:
    """Yields the histograms for a sample of one column, with bins but as yet no counts."""
    [column], values = sample.columns, sample.values[:, 0]
    if column.kind == "date":
        span = [np.nanmin(values), np.nanmax(values)] if np.isfinite(values).any() else [0, 0]
        earliest = span[0] - MARGIN * np.ptp(span) - DAY
        yield Histogram(0, "date", np.unique([earliest, span[1] + DAY, -DAY, DAY]))
    elif column.kind == "category":
        yield Histogram(0, "level", UNSEEN / 2 + np.arange(min(len(column.levels), _LEVELS) + 1))
    elif column.kind == "text":
        distinct = dict.fromkeys(sample.text(0))  # so a repeated text cannot reveal its words
        texts = Counter(word for text in distinct for word in sorted(set(_words(text))))
        common = texts.most_common(_COMMON_WORDS)
        words = tuple(sorted(tag(word) for word, count in common if count >= _FEWEST))
        yield Histogram(0, "length", _edges(_measured(sample, 0, "length", ())))
        yield Histogram(0, "vocabulary", _edges(_measured(sample, 0, "vocabulary", words)), words)
    else:
        yield Histogram(0, "value", _edges(values))


def _words(text: str) -> list[str]:
    return _WORD.findall(text[:_LETTERS].lower())


def _measured(rows: Rows, position: int, measure: Measure, words: tuple[str, ...]) -> Array:
    values = rows.values[:, position]
    if measure == "length":
        sizes = [len(text) for text in rows.text(position)]
    elif measure == "vocabulary":
        texts, known = list(map(_words, rows.text(position))), set(words)
        common = {word for word in set().union(*texts) if word in known or tag(word) in known}
        sizes = [100 * sum(map(common.__contains__, own)) // max(len(own), 1) for own in texts]
    else:
        return values
    return np.where(np.isnan(values), np.nan, sizes)


def _edges(values: Array) -> Array:
    """Returns the edges of equal-count bins. A very common value gets a bin of its own, and so do
    the values beyond each end of the range."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if not len(distinct):
        return distinct
    margin = MARGIN * (np.ptp(distinct) or abs(distinct[0]) or 1)
    between = (distinct[:-1] + distinct[1:]) / 2
    edges = np.concatenate([[distinct[0] - margin], between, [distinct[-1] + margin]])
    chosen = [0, len(distinct)]
    if counts[pile := int(counts.argmax())] >= PILE * counts.sum():
        chosen, counts[pile] = [*chosen, pile, pile + 1], 0
    bins = int(np.clip(counts.sum() // _FEWEST, 1, _BINS))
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


def _novelty(codes: Array, units: Array) -> float:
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
