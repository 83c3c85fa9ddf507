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
from fivefold.tables import columnar, forks, limits
from fivefold.tables.databases import Query, queried
from fivefold.tables.files import File
from fivefold.tables.frames import as_polars
from fivefold.tables.options import Reading
from fivefold.tables.raw import Origin, RawTable, joined

_SPOOLED = 2**26  # a larger query result goes to a temporary file


class Source:
    """A file, folder, query or data frame from which unparsed rows can be read repeatedly.

    `known` column names help to find the header. `fitted_format` is the separator and encoding of
    the table that the model was fitted on.
    """

    def __init__(
        self,
        given: Any,
        reading: Reading,
        known: Collection[str] = (),
        earlier: Origin | None = None,
    ) -> None:
        forks.check_threads()
        self.given = queried(given, reading.query)
        self.in_memory = not isinstance(self.given, str | os.PathLike | Query)
        self._hints = reading, known, earlier or Origin()
        self._spool: IO[bytes]
        self._spooled: list[int] = []  # in bytes, once the query has finished

    def batches(self, limited: bool = False) -> Iterator[RawTable]:
        """Yields at least one batch, from the start of the table.

        With `check_limits`, a file is checked against the size limits before the first batch.
        """
        given = self.given
        if self.in_memory:
            yield self._held
        elif isinstance(given, Query):
            yield from (RawTable(frame, given.name) for frame in self._answer(given))
        elif os.path.isdir(os.path.expanduser(given)):
            yield from columnar.folder(os.fsdecode(given))
        else:
            yield from self._file.batches(limited)

    def short_batches(self) -> Iterator[RawTable]:
        """Yields batches as `batches` does, but also splits a data frame, which is otherwise a
        single batch."""
        if not self.in_memory:
            yield from self.batches()
            return
        held = self._held
        size = limits.batch_bytes(held.frame.width) // (8 * held.frame.width) + 1
        yield from (replace(held, frame=own, nondata=()) for own in held.frame.iter_slices(size))

    def whole(self) -> RawTable:
        """Reads every row, and raises an error as soon as the rows are over a size limit."""
        if self.in_memory:
            return next(self.batches())
        frames, rows, size = [], 0, 0
        for batch in self.batches(limited=True):
            frames.append(batch.frame)
            rows, size = rows + len(batch.frame), size + int(batch.frame.estimated_size())
            limits.check_shape(rows, batch.frame.width, str(batch.name))
            limits.check("bytes when unpacked", size, str(batch.name))
        return joined(batch, frames)

    @cached_property
    def _held(self) -> RawTable:
        return self.given if isinstance(self.given, RawTable) else RawTable(as_polars(self.given))

    @cached_property
    def _file(self) -> File:
        return File(os.fsdecode(self.given), *self._hints)

    def _answer(self, query: Query) -> Iterator[pl.DataFrame]:
        """Yields a query's rows and caches them, since a second run might give other rows or
        another order."""
        if self._spooled:
            self._spool.seek(0)
            yield from (pl.read_ipc(self._spool.read(size)) for size in self._spooled)
            return
        self._spool = tempfile.SpooledTemporaryFile(_SPOOLED)  # noqa: SIM115
        weakref.finalize(self, self._spool.close)
        sizes = []
        for frame in query.batches():
            limits.check("columns", frame.width, query.name)
            try:
                sizes.append(self._spool.write(frame.write_ipc(None).getbuffer()))
            except OSError as error:
                raise InputError(
                    f"Cannot keep the rows of {query.name} in a temporary file: "
                    f"{error.strerror}. Ask for fewer, or set TMPDIR."
                ) from None
            yield frame
        self._spooled = sizes
