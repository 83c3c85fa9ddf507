"""The interface to all of a table's shards: one in this process, or one on each cluster worker."""

from collections.abc import Callable
from shutil import disk_usage
from tempfile import gettempdir
from typing import Any, Protocol

import polars as pl

from fivefold.arrays import Array
from fivefold.kernels.threads import allowed_threads
from fivefold.memory import LIBRARY_OVERHEAD_BYTES, memory_limit
from fivefold.out_of_core.chunks import with_row_positions
from fivefold.out_of_core.parsing import ChunkParser
from fivefold.out_of_core.shard import Shard
from fivefold.tables import Table
from fivefold.tables.sources import Source


class Shards(Protocol):
    total_threads: int  # summed over the shards
    memory_limit_bytes: float  # how much memory, and disk space, the shards may use together
    disk_limit_bytes: float

    def parse_and_spool(
        self, parser: ChunkParser, test_rows: Table | None
    ) -> list[tuple[int, dict[str, pl.DataFrame]]]:
        """Calls `Shard.parse_and_spool` on each shard, with that shard's part of the table."""

    def call_on_each(self, method: Callable[..., Any], *arguments: Any) -> list[Any]:
        """Calls a method of `Shard` on each shard that has rows, and returns the results."""

    def start_boosting(self, start: Array | None) -> None:
        """Starts boosting on each shard, with settings that connect their LightGBM processes."""

    def close(self) -> None: ...


def usable_disk_bytes() -> float:
    return disk_usage(gettempdir()).free / 2


class LocalShards:
    def __init__(self, source: Source) -> None:
        self.source, self.shard, self.total_threads = source, Shard(), allowed_threads()
        self.memory_limit_bytes = (
            max(memory_limit() - LIBRARY_OVERHEAD_BYTES, LIBRARY_OVERHEAD_BYTES) / 2
        )
        self.disk_limit_bytes = usable_disk_bytes()

    def parse_and_spool(
        self, parser: ChunkParser, test_rows: Table | None
    ) -> list[tuple[int, dict[str, pl.DataFrame]]]:
        return [
            self.shard.parse_and_spool(
                parser, with_row_positions(self.source.batches_splitting_data_frames()), test_rows
            )
        ]

    def call_on_each(self, method: Callable[..., Any], *arguments: Any) -> list[Any]:
        return [method(self.shard, *arguments)]

    def start_boosting(self, start: Array | None) -> None:
        self.shard.start_boosting(start, {})

    def close(self) -> None:
        self.shard.close()
