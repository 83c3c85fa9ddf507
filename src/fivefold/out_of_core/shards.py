"""Where a table's shards are: one in this process, or one on each of a cluster's workers."""

from collections.abc import Callable
from shutil import disk_usage
from tempfile import gettempdir
from typing import Any, Protocol

import polars as pl

from fivefold.arrays import Array
from fivefold.kernels.threads import allowed
from fivefold.memory import LIBRARIES, memory_limit
from fivefold.out_of_core.parsing import Parser
from fivefold.out_of_core.pieces import numbered
from fivefold.out_of_core.shard import Shard
from fivefold.tables import Table
from fivefold.tables.sources import Source


class Shards(Protocol):
    threads: int  # of them all
    memory: float  # bytes that they may take, and on disk
    disk: float

    def read(self, parser: Parser, more: Table | None) -> list[tuple[int, dict[str, pl.DataFrame]]]:
        """`Shard.read`, by each of its own rows."""

    def each(self, method: Callable[..., Any], *arguments: Any) -> list[Any]:
        """What a method of `Shard` gives for each that has rows."""

    def start_boosting(self, start: Array | None) -> None:
        """`Shard.start`, with the settings by which each one's LightGBM finds the others."""

    def close(self) -> None: ...


def free_disk() -> float:
    return disk_usage(gettempdir()).free / 2


class Local:
    def __init__(self, source: Source) -> None:
        self.source, self.shard, self.threads = source, Shard(), allowed()
        self.memory, self.disk = max(memory_limit() - LIBRARIES, LIBRARIES) / 2, free_disk()

    def read(self, parser: Parser, more: Table | None) -> list[tuple[int, dict[str, pl.DataFrame]]]:
        return [self.shard.read(parser, numbered(self.source.short_batches()), more)]

    def each(self, method: Callable[..., Any], *arguments: Any) -> list[Any]:
        return [method(self.shard, *arguments)]

    def start_boosting(self, start: Array | None) -> None:
        self.shard.start(start, {})

    def close(self) -> None:
        self.shard.close()
