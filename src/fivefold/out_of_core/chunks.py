"""Chunks of a table's raw rows, with their positions in the table, sized for efficient parsing."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.budget import check_deadline
from fivefold.tables.raw import RawTable, concat_frames
from fivefold.tables.reservoir import copy_string_buffers

RawChunk: TypeAlias = tuple[RawTable, Array]
CELLS_PER_CHUNK = 1_000_000  # cells that are parsed, or encoded, together


def with_row_positions(batches: Iterable[RawTable], start: int = 0) -> Iterator[RawChunk]:
    for batch in batches:
        yield batch, np.arange(start, start := start + len(batch.frame))


def filtered_chunks(
    chunks: Iterable[RawChunk], wanted: Callable[[Array], Array]
) -> Iterator[RawChunk]:
    """Yields the rows whose positions `wanted` accepts, joined into chunks of about
    `CELLS_PER_CHUNK` cells."""
    waiting: list[tuple[pl.DataFrame, Array]] = []

    def joined() -> RawChunk:
        frames, positions = zip(*waiting, strict=True)
        waiting.clear()
        return replace(part, frame=concat_frames(frames, part.name).rechunk()), np.concatenate(
            positions
        )

    for part, positions in chunks:
        check_deadline()
        if (kept := wanted(positions)).any():
            frame = part.frame if kept.all() else copy_string_buffers(part.frame.filter(kept))
            waiting.append((frame, positions[kept]))
        if sum(len(places) for _, places in waiting) * part.frame.width >= CELLS_PER_CHUNK:
            yield joined()
    if waiting:
        yield joined()
