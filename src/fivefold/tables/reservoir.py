"""Reservoir sampling of a table in one pass: each row draws a random key, and the lowest keys are
kept.

Each class also keeps its own lowest keys, so that a rare class is not lost. The first and last rows
are always kept, since rows of units and totals are found there.
"""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.budget import Stopwatch
from fivefold.tables import limits
from fivefold.tables.frames import simplified, spelt
from fivefold.tables.names import find
from fivefold.tables.nondata import FOOT_ROWS, HEADER_ROWS
from fivefold.tables.raw import RawTable, joined, stacked
from fivefold.tables.sources import Source

# The memory that a search needs in addition to the table itself.
A_ROW = 64
A_CELL = 8
# Each class keeps at least this fraction of an equal share of the sample, and this many rows.
_RARE_SHARE = 0.05
_FEWEST = 20
_SLACK = 1.25  # the reservoir is thinned when it is this many times the sample's size


@dataclass(frozen=True)
class SampleLimits:
    """How large a table may be before it is sampled, and how large the sample may be."""

    whole: float
    sample: float
    rows: int | None = None  # the user's limit, which overrides the other four
    whole_rows: float = math.inf
    most_rows: float = math.inf

    def holds(self, rows: int, columns: int, size: int) -> bool:
        """Whether a table can be kept whole. `size` is in bytes, at least `BYTES_PER_CELL` for each
        cell."""
        most = limits.LIMITS
        allowed = rows <= most["rows"] and rows * columns <= most["cells"]
        allowed &= size <= most["bytes when unpacked"]
        if self.rows:
            return allowed and rows <= self.rows
        return allowed and rows <= self.whole_rows and size + A_ROW * rows <= self.whole

    def sample_rows(self, rows: int, columns: int, size: int) -> int:
        wanted = self.rows or int(min(self.sample / (size / rows + A_ROW), self.most_rows))
        return max(1, min(wanted, limits.LIMITS["rows"], limits.LIMITS["cells"] // columns))


@dataclass(frozen=True, eq=False)
class Sample:
    """Records which rows of a large table were sampled, and how to read the other rows."""

    positions: Array  # in the whole table, ascending
    chances: Array  # each sampled row's probability of being drawn
    rows_read: int
    source: Source | None  # None if the other rows cannot be read again
    reading_seconds: float  # the time of one pass over the source, without processing the rows
    extends: bool = False  # whether all rows are trained on after a search on the sample


def drawn(
    source: Source, targets: list[str], room: SampleLimits, seed: int
) -> tuple[RawTable, Sample | None]:
    """Returns the whole table and None if it is within the limits, or else a sample and its
    `Sample`.

    A data frame is already in memory, so it is sampled only if it has too many rows.
    """
    if source.in_memory and len(source.whole().frame) <= (room.rows or room.whole_rows):
        return source.whole(), None
    watch, reservoir = Stopwatch(), _Reservoir(targets, room, np.random.default_rng([seed, 3]))
    for batch in source.short_batches():
        with watch.paused():
            reservoir.add(batch)
    seconds = watch.elapsed()
    if not reservoir.most:
        return joined(batch, reservoir.waiting), None
    reservoir.thin(batch.name)
    positions, _, classes = np.concatenate(reservoir.marks).T
    chances = reservoir.bar_of(classes)
    sample = Sample(positions.astype(np.intp), chances, reservoir.rows, source, seconds)
    return joined(batch, reservoir.frames), sample if len(positions) < reservoir.rows else None


class _Reservoir:
    def __init__(self, targets: list[str], room: SampleLimits, rng: np.random.Generator) -> None:
        self.targets, self.room, self.rng, self.rows, self.size = targets, room, rng, 0, 0
        self.most: int | None = None  # set once the table is known to be too large
        self.waiting: list[pl.DataFrame] = []  # every batch so far, until then
        self.frames: list[pl.DataFrame] = []
        self.marks: list[Array] = []  # for each frame, [rows, 3]: position, key and class
        self.classes: dict[int, int] | None = {}  # by the label's hash; None if too many
        # A row is kept if its key is below the overall threshold, or below that of its class.
        self.bar, self.bars = 1.0, np.ones(0)

    def add(self, batch: RawTable) -> None:
        self.waiting.append(frame := batch.frame)
        self.rows += len(frame)
        self.size += A_CELL * len(frame) * frame.width + _text_bytes(frame)
        if not self.most and self.room.holds(self.rows, frame.width, self.size):
            return
        wanted = self.room.sample_rows(self.rows, frame.width, self.size)
        self.most, start = min(self.most or wanted, wanted), self.rows - sum(map(len, self.waiting))
        while self.waiting:
            count = len(frame := self.waiting.pop(0))
            positions, keys = np.arange(start, start := start + count), self.rng.random(count)
            self._keep(frame, np.column_stack([positions, keys, self._classes(frame)]))
        if sum(map(len, self.marks)) > _SLACK * self.most:
            self.thin(batch.name)

    def _classes(self, frame: pl.DataFrame) -> Array:
        if self.classes is None or not len(frame) or not self.targets:
            return np.zeros(len(frame))
        targets = (find(name, frame.columns) for name in self.targets)
        cells = {name: spelt(simplified(frame[name].alias(""))) for name in targets}
        hashes, which = np.unique(pl.DataFrame(cells).hash_rows().to_numpy(), return_inverse=True)
        known = self.classes
        numbers = np.array([known.setdefault(one, len(known)) for one in hashes.tolist()])
        self.bars = np.append(self.bars, np.ones(len(known) - len(self.bars)))
        if len(known) > limits.LIMITS["classes"]:  # the target is numeric, not classes
            self.classes = None
        return numbers[which]

    def bar_of(self, classes: Array) -> Array:
        if not self.classes:
            return np.full(len(classes), self.bar)
        return np.maximum(self.bar, self.bars[classes.astype(np.intp)])

    def thin(self, owner: str | None) -> None:
        """Lowers the key thresholds, and drops rows, until the sample has its intended size."""
        assert self.most
        frame, marks = stacked(self.frames, owner), np.concatenate(self.marks)
        _, keys, classes = marks.T
        self.bar = min(self.bar, _bar_for(keys, self.most))
        if self.classes:
            floor = max(_FEWEST, int(_RARE_SHARE * self.most / len(self.classes)))
            counts = np.bincount(classes.astype(np.intp), minlength=len(self.bars))
            each = np.split(keys[np.argsort(classes)], np.cumsum(counts)[:-1])
            self.bars = np.minimum(self.bars, [_bar_for(own, floor) for own in each])
        self.frames, self.marks = [], []
        self._keep(frame, marks)

    def _keep(self, frame: pl.DataFrame, marks: Array) -> None:
        positions, keys, classes = marks.T
        ends = (positions < HEADER_ROWS) | (positions >= self.rows - FOOT_ROWS)
        kept = ends | (keys < self.bar_of(classes))
        self.frames.append(frame if kept.all() else compacted(frame.filter(kept)))
        self.marks.append(marks[kept])


def _bar_for(keys: Array, count: int) -> float:
    return float(np.partition(keys, count)[count]) if len(keys) > count else 1.0


def _text_bytes(frame: pl.DataFrame) -> int:
    return sum(int(one.estimated_size()) for one in frame if not one.dtype.is_numeric())


def compacted(frame: pl.DataFrame) -> pl.DataFrame:
    """Copies a frame's strings, so that a few rows do not keep their whole batch in memory."""
    return frame.rechunk().with_columns(pl.col(pl.String) + "")
