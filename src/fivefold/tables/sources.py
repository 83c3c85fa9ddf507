"""Reads unparsed rows, in batches or whole, from a file, a folder, a database query or a data
frame."""

import os
import tempfile
import weakref
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property
from typing import IO, Any

import polars as pl

from fivefold.errors import InputError
from fivefold.tables import columnar, fork_safety, limits
from fivefold.tables.databases import Query, as_query_if_url
from fivefold.tables.files import TableFile
from fivefold.tables.frames import as_polars
from fivefold.tables.options import ReadSettings
from fivefold.tables.raw import RawTable, TextFileFormat, join_batches

_MAX_QUERY_MEMORY_BYTES = 2**26  # a larger query result goes to a temporary file


class Source:
    """A file, folder, query or data frame from which unparsed rows can be read repeatedly.

    `known` column names help to find the header. `fitted_format` is the separator and encoding of
    the table that the model was fitted on.
    """

    def __init__(
        self,
        given: Any,
        reading: ReadSettings,
        known: Collection[str] = (),
        fitted_format: TextFileFormat | None = None,
    ) -> None:
        fork_safety.check_polars_can_run()
        self.path_query_or_frame = as_query_if_url(given, reading.query)
        self.in_memory = not isinstance(self.path_query_or_frame, str | os.PathLike | Query)
        self._file_arguments = reading, known, fitted_format or TextFileFormat()
        self._query_cache: IO[bytes]
        self._cached_batch_sizes: list[int] = []  # in bytes, once the query has finished

    def batches(self, check_limits: bool = False) -> Iterator[RawTable]:
        """Yields at least one batch, from the start of the table.

        With `check_limits`, a file is checked against the size limits before the first batch.
        """
        given = self.path_query_or_frame
        if self.in_memory:
            yield self._in_memory_table
        elif isinstance(given, Query):
            yield from (RawTable(frame, given.name) for frame in self._cached_query_frames(given))
        elif os.path.isdir(os.path.expanduser(given)):
            yield from columnar.read_parquet_folder(os.fsdecode(given))
        else:
            yield from self._file.batches(check_limits)

    def batches_splitting_data_frames(self) -> Iterator[RawTable]:
        """Yields batches as `batches` does, but also splits a data frame, which is otherwise a
        single batch."""
        if not self.in_memory:
            yield from self.batches()
            return
        table = self._in_memory_table
        size = limits.batch_bytes(table.frame.width) // (8 * table.frame.width) + 1
        yield from (
            replace(table, frame=part, non_data_row_positions=())
            for part in table.frame.iter_slices(size)
        )

    def read_all(self) -> RawTable:
        """Reads every row, and raises an error as soon as the rows are over a size limit."""
        if self.in_memory:
            return next(self.batches())
        frames, rows, size = [], 0, 0
        for batch in self.batches(check_limits=True):
            frames.append(batch.frame)
            rows, size = rows + len(batch.frame), size + int(batch.frame.estimated_size())
            limits.check_shape(rows, batch.frame.width, str(batch.name))
            limits.check_limit("bytes when unpacked", size, str(batch.name))
        return join_batches(batch, frames)

    @cached_property
    def _in_memory_table(self) -> RawTable:
        return (
            self.path_query_or_frame
            if isinstance(self.path_query_or_frame, RawTable)
            else RawTable(as_polars(self.path_query_or_frame))
        )

    @cached_property
    def _file(self) -> TableFile:
        return TableFile(os.fsdecode(self.path_query_or_frame), *self._file_arguments)

    def _cached_query_frames(self, query: Query) -> Iterator[pl.DataFrame]:
        """Yields a query's rows and caches them, since a second run might give other rows or
        another order."""
        if self._cached_batch_sizes:
            self._query_cache.seek(0)
            yield from (
                pl.read_ipc(self._query_cache.read(size)) for size in self._cached_batch_sizes
            )
            return
        self._query_cache = tempfile.SpooledTemporaryFile(_MAX_QUERY_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._query_cache.close)
        sizes = []
        for frame in query.batches():
            limits.check_limit("columns", frame.width, query.name)
            try:
                sizes.append(self._query_cache.write(frame.write_ipc(None).getbuffer()))
            except OSError as error:
                raise InputError(
                    f"Cannot keep the rows of {query.name} in a temporary file: "
                    f"{error.strerror}. Ask for fewer, or set TMPDIR."
                ) from None
            yield frame
        self._cached_batch_sizes = sizes
