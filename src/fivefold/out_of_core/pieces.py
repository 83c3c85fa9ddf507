"""Chunks of a table's raw rows, with their positions in the table, sized for efficient parsing."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.budget import check_deadline
from fivefold.tables.raw import RawTable, stacked
from fivefold.tables.reservoir import compacted

Piece: TypeAlias = tuple[RawTable, Array]
CELLS_AT_ONCE = 1_000_000  # cells that are parsed, or encoded, together


def numbered(batches: Iterable[RawTable], start: int = 0) -> Iterator[Piece]:
    for batch in batches:
        yield batch, np.arange(start, start := start + len(batch.frame))


def chosen(pieces: Iterable[Piece], wanted: Callable[[Array], Array]) -> Iterator[Piece]:
    """Yields the rows whose positions `wanted` accepts, joined into chunks of about
    `CELLS_PER_CHUNK` cells."""
    waiting: list[tuple[pl.DataFrame, Array]] = []

    def joined() -> Piece:
        frames, positions = zip(*waiting, strict=True)
        waiting.clear()
        return replace(part, frame=stacked(frames, part.name).rechunk()), np.concatenate(positions)

    for part, positions in pieces:
        check_deadline()
        if (kept := wanted(positions)).any():
            frame = part.frame if kept.all() else compacted(part.frame.filter(kept))
            waiting.append((frame, positions[kept]))
        if sum(len(own) for _, own in waiting) * part.frame.width >= CELLS_AT_ONCE:
            yield joined()
    if waiting:
        yield joined()
