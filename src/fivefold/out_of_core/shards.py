"""The interface to all of a table's shards: one in this process, or one on each cluster worker."""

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
    threads: int  # summed over the shards
    memory: float  # how much memory, and disk space, the shards may use together
    disk: float

    def read(self, parser: Parser, more: Table | None) -> list[tuple[int, dict[str, pl.DataFrame]]]:
        """Calls `Shard.read` on each shard, with that shard's part of the table."""

    def each(self, method: Callable[..., Any], *arguments: Any) -> list[Any]:
        """Calls a method of `Shard` on each shard that has rows, and returns the results."""

    def start_boosting(self, start: Array | None) -> None:
        """Starts boosting on each shard, with settings that connect their LightGBM processes."""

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
