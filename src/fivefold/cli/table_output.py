"""Writes a table that arrives in batches, either completely or not at all."""

import io
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

import polars as pl

from fivefold.cli.destinations import mark_as_our_output
from fivefold.cli.formats import TableFormat
from fivefold.cli.terminal import print_lines
from fivefold.errors import InputError, escape_unprintable
from fivefold.storage import write_atomically

# A larger draft moves to an unnamed temporary file, which a crash cannot leave behind.
_MAX_IN_MEMORY_BYTES = 2**20


def write_table(batches: Iterable[pl.DataFrame], out: Path | None, kind: str) -> None:
    """Writes the batches to `out`, or else to standard output, once the last batch has been
    computed."""
    draft_folder = (
        str(out.resolve().parent) if out and (out.is_file() or not out.exists()) else None
    )
    form, lengths = TableFormat.from_path(out) if out else TableFormat(), []

    def counted() -> Iterator[pl.DataFrame]:
        for part in batches:
            lengths.append(len(part))
            yield part

    try:
        with tempfile.SpooledTemporaryFile(_MAX_IN_MEMORY_BYTES, dir=draft_folder) as draft:
            form.write(counted(), draft)
            draft.seek(0)
            content: IO[bytes] = draft
            if form == TableFormat() and (out.is_char_device() if out else sys.stdout.isatty()):
                lines = draft.read().decode().split("\n")  # a file or pipe gets the exact cells
                content = io.BytesIO("\n".join(map(escape_unprintable, lines)).encode())
            if out:
                write_atomically(out, content)
            else:
                shutil.copyfileobj(content, sys.stdout.buffer)
    except OSError as error:
        raise InputError(f"Cannot write {out or 'a temporary file'}: {error.strerror}.") from None
    if out:
        mark_as_our_output(out, kind)
        print_lines(f"Wrote {sum(lengths):,} rows to {out}.", to_stderr=True)
