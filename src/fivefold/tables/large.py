"""Reads a table of any size for `fit`: whole if there is room, and otherwise a sample of it."""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import polars as pl

from fivefold.arrays import Array
from fivefold.errors import InputError
from fivefold.tables import forks, limits, parquet, streaming
from fivefold.tables.databases import Query, queried
from fivefold.tables.options import Reading
from fivefold.tables.reservoir import A_CELL, Room, drawn
from fivefold.tables.sources import NOT_TEXT, Origin, Source, counted, load, opened
from fivefold.tables.streaming import Stream
from fivefold.tables.table import Layout

_SPOOLED = 2**26  # bytes of a query's rows; more go to a file with no name


@dataclass(frozen=True, eq=False)
class Sample:
    """Where a table's rows lie in a larger one, and the way to the rest."""

    positions: Array
    chances: Array  # that each had of being drawn
    rows_read: int
    stream: Stream
    seconds: float  # that one pass took


def load_within(
    room: Room, source: Any, reading: Reading, targets: list[str], seed: int, stack: ExitStack
) -> tuple[Source, Sample | None]:
    """The sample's stream can be read until the `stack` is closed."""
    forks.check_threads()
    start, origin = time.perf_counter(), Origin()
    stream: Stream | None = None
    if isinstance(query := queried(source, reading.query), Query):
        spool = stack.enter_context(tempfile.SpooledTemporaryFile(_SPOOLED))  # noqa: SIM115
        stream = _Replayed(query, spool, origin)
    elif isinstance(source, str | os.PathLike) and not _fits(os.fsdecode(source), reading, room):
        stream = streaming.stream_of(source, Layout({}, {}, reading, origin, ()), targets)
    if stream is None:
        whole = load(source, reading, targets)
        if not room.rows or len(next(iter(whole.columns.values()), ())) <= room.rows:
            return whole, None
        stream = partial(iter, [whole])
    found = drawn(stream(), targets, room, seed)
    if len(found.positions) == found.rows_read:
        return found.source, None
    seconds = time.perf_counter() - start
    return found.source, Sample(found.positions, found.chances, found.rows_read, stream, seconds)


def _fits(name: str, reading: Reading, room: Room) -> bool:
    """A file is measured only until it is plain that it does not."""
    if not os.path.isfile(path := os.path.expanduser(name)):
        return not os.path.isdir(path)
    if streaming.is_parquet(path):
        return room.holds(*parquet.measured(path, name))
    with opened(name) as file:
        for number, (piece, size, rows, cells) in enumerate(counted(file, reading.separator, name)):
            if number == 0 and piece.startswith(NOT_TEXT):
                return True
            if not room.holds(rows, cells // max(rows, 1), size + A_CELL * cells):
                return False
    return True


class _Replayed:
    """Runs the query once, as a second run might give other rows or another order."""

    def __init__(self, query: Query, spool: Any, origin: Origin) -> None:
        self.query, self.spool, self.origin = query, spool, origin
        self.sizes: list[int] = []

    def __call__(self) -> Iterator[Source]:
        for frame in self._again() if self.sizes else self._first():
            yield Source(frame.to_dict(), self.query.name, origin=self.origin)

    def _first(self) -> Iterator[pl.DataFrame]:
        for frame in self.query.batches():
            limits.check("columns", frame.width, self.query.name)
            try:
                self.sizes.append(self.spool.write(frame.write_ipc(None).getbuffer()))
            except OSError as error:
                raise InputError(
                    f"Cannot keep the rows of {self.query.name} in a temporary file: "
                    f"{error.strerror}. Ask for fewer, or set TMPDIR."
                ) from None
            yield frame

    def _again(self) -> Iterator[pl.DataFrame]:
        self.spool.seek(0)
        return (pl.read_ipc(self.spool.read(size)) for size in self.sizes)
