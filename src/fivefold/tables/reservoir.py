"""A random sample of rows that pass by once: each draws a key, and those with the lowest stay.

A rare class keeps its own lowest too. So do the rows at both ends, where units and totals stand.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.tables import limits
from fivefold.tables.batches import stacked
from fivefold.tables.frames import simplified, spelt
from fivefold.tables.names import find
from fivefold.tables.nondata import FOOT_ROWS, HEADER_ROWS
from fivefold.tables.sources import Source

A_ROW, A_CELL = 64, 8  # bytes that a search needs beside a table's own
_RARE_SHARE, _FEWEST = 0.05, 20  # of an even share of the sample, and rows: what a class keeps
_SLACK = 1.25  # times the sample, that is held between two thinnings


@dataclass(frozen=True)
class Room:
    """A table of up to `whole` bytes is held. Of a larger, a `sample` of so many, or of `rows`."""

    whole: float
    sample: float
    rows: int | None = None

    def holds(self, rows: int, columns: int, size: int) -> bool:
        """`size` has at least `A_CELL` bytes for each cell."""
        most = limits.LIMITS
        allowed = rows <= most["rows"] and rows * columns <= most["cells"]
        allowed &= size <= most["bytes when unpacked"]
        return allowed and (rows <= self.rows if self.rows else size + A_ROW * rows <= self.whole)

    def sample_rows(self, rows: int, columns: int, size: int) -> int:
        wanted = self.rows or int(self.sample / (size / rows + A_ROW))
        return max(1, min(wanted, limits.LIMITS["rows"], limits.LIMITS["cells"] // columns))


@dataclass(frozen=True, eq=False)
class Drawn:
    source: Source
    positions: Array  # in the whole table, rising
    rows_read: int
    chances: Array  # that each row had of being drawn


def drawn(parts: Iterator[Source], targets: list[str], room: Room, seed: int) -> Drawn:
    """Every row, if there is room."""
    reservoir = _Reservoir(room, np.random.default_rng([seed, 3]))
    for part in parts:
        frame = pl.DataFrame(part.columns)
        reservoir.add(frame, [find(name, frame.columns) for name in targets], part.name)
    frame, positions, chances = reservoir.finished()
    empty = [name for name in part.unnamed if not frame[name].count()]
    columns, unnamed = frame.drop(empty).to_dict(), [n for n in part.unnamed if n not in empty]
    source = replace(part, columns=columns, unnamed=unnamed)
    return Drawn(source, positions, reservoir.rows, chances)


class _Reservoir:
    def __init__(self, room: Room, rng: np.random.Generator) -> None:
        self.room, self.rng, self.rows, self.size = room, rng, 0, 0
        self.most: int | None = None  # rows, once the table is known to be too large
        self.types = pl.DataFrame()  # no rows, in the types that suit every part
        self.frames: list[pl.DataFrame] = []
        self.marks: list[Array] = []  # for each row of each frame: its position, key and class
        self.classes: dict[int, int] | None = {}  # numbered by hash; None if there are too many
        self.bar, self.bars = 1.0, np.ones(0)  # that a key must be under, at all and in each class

    def add(self, frame: pl.DataFrame, targets: list[str], owner: str | None) -> None:
        count, start = len(frame), self.rows
        if frame.schema != self.types.schema:
            self.types = stacked(self.types, frame.clear(), owner) if self.frames else frame.clear()
        self.rows += count
        self.size += A_CELL * count * frame.width + _text_bytes(frame)
        classes = self._classes(frame, targets)
        marks = np.column_stack([np.arange(start, self.rows), self.rng.random(count), classes])
        self._keep(frame, marks)
        if self.most or not self.room.holds(self.rows, frame.width, self.size):
            wanted = self.room.sample_rows(self.rows, frame.width, self.size)
            self.most = min(self.most or wanted, wanted)
            if sum(map(len, self.marks)) > _SLACK * self.most:
                self._thin()

    def finished(self) -> tuple[pl.DataFrame, Array, Array]:
        if self.most:
            self._thin()
        positions, _, classes = np.concatenate(self.marks).T
        return self._joined().rechunk(), positions.astype(np.intp), self._bar_of(classes)

    def _joined(self) -> pl.DataFrame:
        return pl.concat([self.types, *self.frames], how="vertical_relaxed")

    def _classes(self, frame: pl.DataFrame, targets: list[str]) -> Array:
        if self.classes is None or not len(frame):
            return np.zeros(len(frame))
        cells = {name: spelt(simplified(frame[name].alias(""))) for name in targets}
        hashes, which = np.unique(pl.DataFrame(cells).hash_rows().to_numpy(), return_inverse=True)
        known = self.classes
        numbers = np.array([known.setdefault(one, len(known)) for one in hashes.tolist()])
        self.bars = np.append(self.bars, np.ones(len(known) - len(self.bars)))
        if len(known) > limits.LIMITS["classes"]:  # they are amounts
            self.classes = None
        return numbers[which]

    def _bar_of(self, classes: Array) -> Array:
        if not self.classes:
            return np.full(len(classes), self.bar)
        return np.maximum(self.bar, self.bars[classes.astype(np.intp)])

    def _thin(self) -> None:
        """Lowers the bars until the sample has its size."""
        assert self.most
        frame, marks = self._joined(), np.concatenate(self.marks)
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
        kept = ends | (keys < self._bar_of(classes))
        self.frames.append(frame if kept.all() else compacted(frame.filter(kept)))
        self.marks.append(marks[kept])


def _bar_for(keys: Array, count: int) -> float:
    return float(np.partition(keys, count)[count]) if len(keys) > count else 1.0


def _text_bytes(frame: pl.DataFrame) -> int:
    return sum(int(one.estimated_size()) for one in frame if not one.dtype.is_numeric())


def compacted(frame: pl.DataFrame) -> pl.DataFrame:
    """A copy of some rows, whose strings no longer keep their whole batch in memory."""
    return frame.rechunk().with_columns(pl.col(pl.String) + "")
